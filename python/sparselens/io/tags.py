"""How the tags of a format change when a job changes the grid or the bands."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_OF_BANDS = ("fwhm", "bbl", "band names", "default bands", "data gain values", "data offset values")
_OF_PIXELS = ("geo points", "pixel size")
PIXEL_SCALE, TIE_POINTS, TRANSFORM = 33550, 33922, 34264
"""GeoTIFF's tags that depend on the grid."""


def rescaled(tags: Mapping[str, Any], scale: float) -> dict[str, Any]:
    rules = {"envi": _envi_rescaled, "tiff": _tiff_rescaled}
    return {name: rules[name](own, scale) if name in rules else own for name, own in tags.items()}


def _envi_rescaled(header: dict[str, Any], scale: float) -> dict[str, Any]:
    moved = {key: value for key, value in header.items() if key not in _OF_PIXELS}
    if info := list(header.get("map info", [])):
        # A pixel, counted from 1; its place on the map; and the size of a pixel.
        info[1:3] = [f"{(float(n) - 1) * scale + 1:.15g}" for n in info[1:3]]
        info[5:7] = [f"{float(size) / scale:.15g}" for size in info[5:7]]
        moved["map info"] = info
    return moved


def without_bands(header: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in header.items() if key not in _OF_BANDS}


def _tiff_rescaled(tags: dict[str, Any], scale: float) -> dict[str, Any]:
    factors: dict[int, list[float]] = {
        PIXEL_SCALE: [1 / scale, 1 / scale, 1],
        TIE_POINTS: [scale, scale, 1, 1, 1, 1],
        TRANSFORM: [1 / scale, 1 / scale, 1, 1],
    }
    moved = [list(tag) for tag in tags["map"]]
    for tag in moved:
        if tag[0] in factors:
            tag[2] = (np.resize(factors[tag[0]], len(tag[2])) * tag[2]).tolist()
    return tags | {"map": moved}
