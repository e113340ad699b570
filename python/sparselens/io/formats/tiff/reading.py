"""A `Picture` for each series of a TIFF."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from sparselens._arrays import Array, full_scale_of
from sparselens.imageops.orientation import upright
from sparselens.io.facts import fields_of
from sparselens.io.files import Refused, naming
from sparselens.io.formats.tiff import geo, imagej, ome
from sparselens.io.formats.tiff.pages import Series, refusing_loss, series_of
from sparselens.io.picture import Picture, check_size
from sparselens.io.spacing import from_density
from sparselens.io.streams import Key, Lazy

OWN, OWN_FACTS = "sparselens ", ("divisor", "peak", "wavelengths")
"""The Software tag holds, as JSON, what no other tag can."""
UNITS = {1: "", 2: "in", 3: "cm", 4: "mm", 5: "µm"}
"""Of the resolution."""
_NOT_THE_USERS = ("shape", "axes", "truncated", "wavelengths")


def read(path: Path, file: BinaryIO, variable: str | None) -> list[Picture]:
    with refusing_loss():
        # Micro-Manager's files are OME-TIFF too.
        tiff = TiffFile(file, is_mmstack=False)
        document = ome.document_of(tiff, path)
        if document != tiff.ome_metadata:
            file.seek(0)
            tiff = TiffFile(file, is_mmstack=False, omexml=document)
        found = series_of(tiff)
    masks = [series for series in found if series.first.is_mask]
    found = [series for series in found if not series.first.is_mask]

    @lru_cache(1)
    def page(series: int, number: int) -> Array:
        with naming(path, "a TIFF file"):
            return _as_shown(found[series].page(number), found[series].first)

    pictures = [
        _described(_pixels(one, partial(page, k), len(found) > 1), one)
        for k, one in enumerate(found)
    ]
    if not pictures:
        raise Refused("it holds no picture")
    mask = geo.mask_of(masks, path) if len(pictures) == 1 else None
    if mask is not None and mask.shape == pictures[0].shape[:2]:
        pictures = [replace(pictures[0], mask=mask)]
    if document:
        return ome.described(pictures, document)
    return [imagej.described(one, tiff) for one in pictures] if tiff.is_imagej else pictures


def companions(path: Path) -> list[Path]:
    """The other files that hold a part of it, and exist."""
    files = [geo.mask_file(path)]
    # The reader names what is wrong with a file.
    with suppress(Exception), TiffFile(path) as tiff:
        files += ome.files_of(tiff.ome_metadata, path)
    return [file for file in files if file != path and file.is_file()]


def _pixels(series: Series, page: Callable[[int], Array], is_one_of_many: bool) -> Picture:
    """Its values and their axes, with any alpha apart and any palette applied."""
    first, layout, shape = series.first, _letters(series.axes), series.shape
    check_size(*first.shape)

    def array(pick: Callable[[Array], Array]) -> Any:
        return _array(lambda n: pick(page(n)), layout, shape, _turn(first), is_one_of_many)

    pick: Callable[[Array], Array] = np.asarray
    alpha = indices = None
    if first.photometric == PHOTOMETRIC.PALETTE and not _holds_indices(series):
        indices, palette = array(pick), _palette(first)
        layout, shape, pick = (
            layout + "C" * (palette.ndim - 1),
            shape + palette.shape[1:],
            palette.__getitem__,
        )
    # A cube's bands are extra samples too, of no stated kind.
    elif (
        "S" in series.axes
        and first.extrasamples
        and first.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED
    ):
        axis, take = layout.index("C"), partial(np.take, axis=first.axes.index("S"))
        whole, count = layout, shape[axis] - 1
        layout, shape = layout.replace("C", ""), shape[:axis] + shape[axis + 1 :]
        alpha, pick = array(partial(take, indices=-1)), partial(take, indices=0)
        if count > 1:
            layout, shape = whole, (*shape[:axis], count, *shape[axis:])
            pick = partial(take, indices=np.arange(count))
    return Picture(array(pick), alpha, axes=_in_order(layout), layout=layout, indices=indices)


def _described(picture: Picture, series: Series) -> Picture:
    """With what the tags of its first page say."""
    first, layout = series.first, picture.layout
    is_painted = picture.indices is not None and picture.bands == 3
    is_rgb = is_painted or first.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    own = json.loads(first.software[len(OWN) :]) if first.software.startswith(OWN + "{") else {}
    described = json.loads(text) if (text := first.shaped_description or "").startswith("{") else {}
    facts = fields_of(described, ["wavelengths"]) | _bit_depth(first) | fields_of(own, OWN_FACTS)
    if "wavelengths" in facts and len(layout) == 3:
        layout = layout.replace("I", "C")
    fields, tags = geo.described(first)
    tags |= {
        "axes": series.axes if "axes" in described else None,
        "shaped": text and {k: v for k, v in described.items() if k not in _NOT_THE_USERS},
        "description": not (text or first.is_imagej or first.is_ome) and first.description,
        "bare": not text,
        "planar": first.samplesperpixel > 1 and first.planarconfig == 2,
        "rgb": is_rgb,
        "colormap": _holds_indices(series)
        and first.colormap is not None
        and first.colormap.tolist(),
    }
    has_samples = "S" in series.axes or is_painted
    bands = picture.shape[-1] if "C" in layout else 1
    is_spectral = bands > 1 and ("wavelengths" in facts or (has_samples and bands > 4))
    is_colour = is_rgb and has_samples and bands == 3
    resolution = first.resolution if first.resolution != (1, 1) else (0, 0)
    return replace(
        picture,
        axes=_in_order(layout),
        layout=layout,
        channels="spectral" if is_spectral else "colour" if is_colour else "independent",
        spacing=from_density(resolution, UNITS.get(first.resolutionunit, ""), _turn(first)),
        profile=first.iccprofile,
        tags={"tiff": {key: tag for key, tag in tags.items() if tag}},
        **facts | fields,
    )


def _letters(axes: str) -> str:
    """A different one for each axis. Samples are channels, and channels of those are pages."""
    letters = axes.replace("C", "K").replace("S", "C") if "S" in axes else axes
    if "Y" not in letters or "X" not in letters:
        raise Refused(f"its axes are {axes}, but a picture needs Y and X")
    spare = iter("abcdefghijklmnop")
    letters = letters.replace("Q", "I")
    return "".join(next(spare) if a in letters[k + 1 :] else a for k, a in enumerate(letters))


def _in_order(layout: str) -> str:
    """As a `Picture` has them."""
    return "".join(sorted(layout, key=lambda a: "YXTZ?C".index(a if a in "YXTZC" else "?")))


def _array(
    page: Callable[[int], Array], layout: str, shape: tuple[int, ...], turn: int, must_wait: bool
) -> Array | Lazy:
    """Upright, and with its axes in order. It stays in the file if its pages are planes."""
    axes, size, dtype = _in_order(layout), page(0).size, page(0).dtype
    # The first axes count pages, and the others lie within each page.
    split = next(k for k in range(len(shape) + 1) if prod(shape[k:]) <= size)
    numbers = np.arange(prod(shape[:split])).reshape(shape[:split])

    def read(key: Key) -> Array:
        index = [(slice(None), slice(None), *key)[axes.index(axis)] for axis in layout]
        chosen = np.asarray(numbers[tuple(index[:split])])
        planes = (page(int(n)).reshape(shape[split:])[tuple(index[split:])] for n in chosen.flat)
        values = next(planes)
        if chosen.ndim:
            check_size(chosen.size, values.size)
            stack = np.empty((chosen.size, *values.shape), dtype)
            stack[0] = values
            for k, plane in enumerate(planes, 1):
                stack[k] = plane
            values = stack.reshape(*chosen.shape, *values.shape)
        left = [axis for axis, one in zip(layout, index, strict=True) if isinstance(one, slice)]
        return upright(values.transpose([left.index(a) for a in axes if a in left]), turn)

    turned = upright(np.broadcast_to(0, [shape[layout.index(a)] for a in axes]), turn)
    lazy = Lazy(turned.shape, dtype, read)
    has_planes = split <= layout.index("Y") and re.search("YXC?$", layout)
    return lazy if (numbers.size > 1 or must_wait) and has_planes else np.asarray(lazy)


def _turn(page: TiffPage) -> int:
    return page.tags.valueof("Orientation", 1)


def _holds_indices(series: Series) -> bool:
    """ImageJ's colour table, and one that a whole stack shares, only says how to show counts."""
    first = series.first
    is_stack = prod(series.shape) > first.size
    is_counts = first.is_imagej or first.is_ome or first.bitspersample > 8
    return first.photometric == PHOTOMETRIC.PALETTE and (
        is_stack or is_counts or first.colormap is None
    )


def _palette(page: Any) -> Array:
    """The colour of each index, or its grey."""
    palette = page.colormap.T
    if np.all((palette % 257 == 0) | (palette % 256 == 0)):
        palette = (palette >> 8).astype(np.uint8)
    return palette[:, 0] if np.all(palette == palette[:, :1]) else palette


def _bit_depth(page: TiffPage) -> dict[str, Any]:
    """Packed samples keep their counts, and full scale is the largest of those."""
    bits = page.bitspersample
    if page.dtype is None or page.dtype.kind != "u" or page.photometric == PHOTOMETRIC.PALETTE:
        return {}
    if bits == 8 * page.dtype.itemsize:
        return {}
    return {"peak": 2**bits - 1, "divisor": 2**bits - 1 if bits < 16 else None}


def _as_shown(pixels: Array, page: TiffPage) -> Array:
    """Grey or RGB that rises with the light, and is not multiplied by its opacity."""
    # The JPEG codec gives RGB.
    as_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if page.photometric > PHOTOMETRIC.PALETTE and not as_rgb:
        raise Refused("its colours are neither grey nor RGB; convert it first")
    top = 2**page.bitspersample - 1
    if pixels.dtype == bool:
        top = 1 if page.photometric == PHOTOMETRIC.PALETTE else 255
        pixels = pixels * np.uint8(top)
    samples = np.moveaxis(pixels, page.axes.index("S"), 0) if "S" in page.axes else pixels[None]
    if pixels.dtype.kind == "u" and page.photometric == PHOTOMETRIC.MINISWHITE:
        samples[0] = top - samples[0]
    if page.extrasamples and page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA:
        top = full_scale_of(pixels.dtype)
        colours = samples[:-1] * np.float32(top) / np.maximum(samples[-1], np.float32(1e-6))
        samples[:-1] = np.minimum(colours + 0.5, top) if top > 1 else colours
    return pixels
