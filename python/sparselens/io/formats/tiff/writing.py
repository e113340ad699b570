"""Write the kind of TIFF that was read. Each series is laid out first, and then filled."""

import json
import re
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, FILETYPE, TiffWriter

from sparselens.io.facts import facts_of
from sparselens.io.files import writing
from sparselens.io.formats.tiff import geo, imagej, ome
from sparselens.io.formats.tiff.reading import OWN, OWN_FACTS, UNITS
from sparselens.io.picture import Picture
from sparselens.io.spacing import density
from sparselens.io.stacks import Result
from sparselens.io.streams import Stream

_LARGE_BYTES, _STRIP_BYTES = 3 << 30, 1 << 18


def write(path: Path, results: list[Result]) -> None:
    kind = _kind_for(path, results)
    is_large = sum(prod(r.values.shape) * r.values.dtype.itemsize for r in results) > _LARGE_BYTES
    plans = [_plan(result, kind) for result in results]
    if kind == "ome":
        pages = [_for_ome(options, axes) for _, axes, options in plans]
        plans[0][2]["description"] = ome.document_for([one.like for one in results], pages)
    dialect = {"imagej": kind == "imagej", "ome": False, "bigtiff": is_large and kind != "imagej"}
    with writing(path) as file, TiffWriter(file, **dialect) as tiff:  # type: ignore[arg-type]
        for result, (order, _, options) in zip(results, plans, strict=True):
            # ImageJ reads no BigTIFF, and finds the planes of a large file from the first.
            only_first = is_large and kind == "imagej"
            start, _ = tiff.write(None, returnoffset=True, truncate=only_first, **options)  # type: ignore[misc]
            values, end = result.values, file.tell()
            if order[-2:] != [0, 1] and order[-3:-1] != [0, 1]:
                values = Stream.of(values.whole())
            file.seek(start)
            values.write(file, order)
            file.seek(end)
            if (mask := result.like.mask) is not None:
                tiff.write(mask, photometric="mask", subfiletype=FILETYPE.MASK, metadata=None)


def _kind_for(path: Path, results: list[Result]) -> str:
    like, dtype = results[0].like, results[0].values.dtype
    if "ome" in like.tags or path.stem.lower().endswith(".ome"):
        return "ome"
    fits = set(like.axes) <= set("YXTZKC") and dtype.char in imagej.TYPES and like.alpha is None
    return "imagej" if "imagej" in like.tags and fits and len(results) == 1 else "plain"


def _plan(result: Result, kind: str) -> tuple[list[int], str, dict[str, Any]]:
    """The order of the axes in the file, their letters there, and the options for tifffile."""
    like, values = result.like, result.values
    own, has_alpha = like.tags.get("tiff", {}), like.alpha is not None
    axes = like.axes + "C" * (len(values.shape) > len(like.axes))
    is_rgb = like.channels == "colour" or (own.get("rgb", False) and like.bands >= 3)
    layout = like.layout + "C" * (axes != like.axes)
    if kind == "imagej":
        is_rgb = like.channels == "colour" and values.dtype == np.uint8
        layout = "".join(a for a in ("TZKYXC" if is_rgb else "TZKCYX") if a in axes)
    elif kind == "ome" and not (ome.is_kept(like) or is_rgb or has_alpha):
        layout = re.sub("YXC$", "CYX", layout)
    shape = tuple(values.shape[axes.index(axis)] for axis in layout)
    is_planar = kind != "imagej" and layout.endswith("CYX") and (is_rgb or "planar" in own)
    has_samples = (is_planar or layout.endswith("YXC")) and values.shape[-1] > 1
    letters = (layout.replace("C", "S") if has_samples else layout).replace("K", "C")
    facts = facts_of(like, OWN_FACTS if kind != "plain" else ("divisor", "peak"))
    options: dict[str, Any] = {
        "shape": shape,
        "dtype": values.dtype,
        "photometric": "rgb" if is_rgb and has_samples else "minisblack",
        "planarconfig": ("separate" if is_planar else "contig") if has_samples else None,
        "iccprofile": like.profile,
        "extratags": geo.extra_tags(like),
        "software": OWN + json.dumps(facts) if facts else OWN.strip(),
        "metadata": None,
    }
    if has_samples and (extra := values.shape[-1] - (3 if is_rgb else 1)):
        last = EXTRASAMPLE.UNASSALPHA if has_alpha else EXTRASAMPLE.UNSPECIFIED
        options["extrasamples"] = [EXTRASAMPLE.UNSPECIFIED] * (extra - 1) + [last]
    colormap = np.array(own.get("colormap", []), np.uint16)
    if colormap.size == 3 * 256**values.dtype.itemsize and not has_samples:
        options |= {"photometric": "palette", "colormap": colormap}
    unit = like.spacing.get("X", (0, ""))[1]
    code = next((code for code in (1, 2) if UNITS[code] == unit), 3)
    if (pixels := density(like.spacing, UNITS[code])) and max(pixels) < 2**32:
        options |= {"resolution": pixels, "resolutionunit": code}
    if kind == "imagej":
        options |= imagej.options_for(like)
        options["metadata"] |= {"axes": letters}
    elif kind == "plain":
        options |= _for_plain(like, letters)
        row = prod(shape[layout.index("X") :]) * values.dtype.itemsize
        options["rowsperstrip"] = max(1, _STRIP_BYTES // row)
    return [axes.index(axis) for axis in layout], letters, options


def _for_plain(like: Picture, letters: str) -> dict[str, Any]:
    """tifffile's description holds the shape, and the axes if they have names."""
    own, described = like.tags.get("tiff", {}), facts_of(like, ["wavelengths"])
    if len(own.get("axes", "")) == len(letters):
        described["axes"] = own["axes"]
    elif set(letters) - set("YXSIabcdefghijklmnop"):
        described["axes"] = re.sub("[Ia-z]", "Q", letters)
    if "description" in own and not described:
        return {"description": own["description"].encode()}
    # GDAL would not look for a mask among the series that tifffile describes.
    is_bare = ("bare" in own or like.mask is not None) and not described
    return {"metadata": None if is_bare else own.get("shaped", {}) | described}


def _for_ome(options: dict[str, Any], letters: str) -> dict[str, Any]:
    shape, samples = options["shape"], 1
    if "S" in letters:
        samples = shape[letters.index("S")]
    sides = [shape[letters.index(axis)] for axis in "YX"]
    split = (samples, 1) if options["planarconfig"] == "separate" else (1, samples)
    stored = (prod(shape) // prod(sides) // samples, split[0], 1, *sides, split[1])
    # OME has no pages without a meaning, and its readers take them for slices.
    axes = letters if "Z" in letters else letters.replace("I", "Z")
    axes = re.sub("[Ia-z]", "Q", axes)
    return {"dtype": options["dtype"], "shape": shape, "storedshape": stored, "axes": axes}
