"""TIFF. The pages of a stack are the bands of a cube."""

import logging
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, imwrite

from sparselens._arrays import Array, full_scale_of
from sparselens.imageops.orientation import upright
from sparselens.io.files import Refused, writing
from sparselens.io.picture import Picture, Rows, check_size, split_alpha
from sparselens.io.tags import PIXEL_SCALE, TIE_POINTS, TRANSFORM

_NO_DATA = 42113
_MAP_TAGS = (PIXEL_SCALE, TIE_POINTS, TRANSFORM, 34735, 34736, 34737)
"""GeoTIFF's."""

# It logs the oddities of files that it reads correctly.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def read(path: Path, file: BinaryIO, variable: str | None) -> Picture:
    with TiffFile(file) as tiff:
        series, page = tiff.series[0], tiff.pages.first
        check_size(*series.shape)
        axes = [series.axes.index(axis) for axis in "YX"]
        pixels = np.moveaxis(series.asarray(), axes, [0, 1])
        if len(tiff.series) > 1 and all(s.shape == page.shape[:2] for s in tiff.series):
            check_size(len(tiff.series), *series.shape)
            pixels = np.stack([one.asarray() for one in tiff.series], axis=2)
        paged = pixels.size > page.size
        pixels = upright(_as_shown(pixels, page), page.tags.valueof("Orientation", 1))
        if pixels.ndim > 3:
            raise Refused(f"it is a stack of shape {series.shape}; give one picture a file")
        wavelengths = (tiff.shaped_metadata or [{}])[0].get("wavelengths")
        no_data, profile = page.tags.valueof(_NO_DATA), page.iccprofile
        found = [page.tags[code] for code in _MAP_TAGS if code in page.tags]
        map_tags = [[tag.code, int(tag.dtype), np.array(tag.value).tolist()] for tag in found]

    alpha = None
    # A cube's bands are extra samples too, of no stated kind.
    if page.extrasamples and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED:
        pixels, alpha = split_alpha(pixels)
        if page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA:
            pixels = _without_opacity(pixels, alpha)
    return Picture(
        pixels,
        alpha,
        wavelengths=None if wavelengths is None else np.array(wavelengths, float),
        no_data=None if no_data is None else float(no_data),
        profile=profile,
        tags={"tiff": {"paged": paged, "map": map_tags}} if paged or map_tags else {},
    )


def write(path: Path, rows: Rows, like: Picture) -> None:
    tags = like.tags.get("tiff", {})
    extra = [(code, kind, np.size(value), value, True) for code, kind, value in tags.get("map", [])]
    if like.no_data is not None:
        extra.append((_NO_DATA, 2, 0, f"{like.no_data:.17g}", True))
    channels = prod(rows.shape[2:])
    paged = tags.get("paged", False) and channels > 1
    options: dict[str, Any] = {
        "photometric": "rgb" if channels == 3 and not paged else "minisblack"
    }
    if paged:
        options["data"] = np.moveaxis(rows.whole(), 2, 0)
    elif like.alpha is not None:
        kinds = [0] * (0 if channels == 3 else channels - 1) + [EXTRASAMPLE.UNASSALPHA]
        options |= {"data": rows.whole(like.alpha), "planarconfig": "contig", "extrasamples": kinds}
    else:
        options |= {
            "data": (row.tobytes() for band in rows.bands for row in band),
            "shape": rows.shape if channels > 1 else rows.shape[:2],
            "dtype": rows.dtype,
            "rowsperstrip": 1,
            "planarconfig": "contig" if channels > 1 else None,
        }
    with writing(path) as file:
        imwrite(
            file,
            bigtiff=prod(rows.shape) * rows.dtype.itemsize > 3 << 30,
            metadata={} if like.wavelengths is None else {"wavelengths": like.wavelengths.tolist()},
            iccprofile=like.profile,
            extratags=extra,
            **options,
        )


def _as_shown(pixels: Array, page: TiffPage) -> Array:
    """Grey or RGB that rises to the largest value of its type."""
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = page.colormap.T
        if np.all((palette % 257 == 0) | (palette % 256 == 0)):
            palette = (palette >> 8).astype(np.uint8)
        is_grey = np.all(palette == palette[:, :1])
        return (palette[:, 0] if is_grey else palette)[pixels.astype(np.uint16)]
    # The JPEG codec gives RGB.
    as_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if page.photometric > PHOTOMETRIC.RGB and not as_rgb:
        raise Refused("its colours are neither grey nor RGB; convert it first")
    if pixels.dtype.kind in "ub" and page.bitspersample < 16 and page.bitspersample != 8:
        dtype = np.dtype(np.uint8 if page.bitspersample < 8 else np.uint16)
        pixels = np.rint(pixels * (full_scale_of(dtype) / (2**page.bitspersample - 1))).astype(
            dtype
        )
    if pixels.dtype.kind == "u" and page.photometric == PHOTOMETRIC.MINISWHITE:
        np.invert(np.atleast_3d(pixels)[..., 0], out=np.atleast_3d(pixels)[..., 0])
    return pixels


def _without_opacity(pixels: Array, alpha: Array) -> Array:
    top = full_scale_of(pixels.dtype)
    colours = (pixels.T * np.float32(top) / np.maximum(alpha.T, np.float32(1e-6))).T
    return (np.minimum(colours + 0.5, top) if top > 1 else colours).astype(pixels.dtype)
