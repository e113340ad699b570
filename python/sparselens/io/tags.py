"""How the tags of a format change when a job changes the grid, the bands or the units."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from sparselens._arrays import Floats

Tags = Mapping[str, Any]

PIXEL_SCALE, TIE_POINTS, TRANSFORM, GEO_KEYS, RPC = 33550, 33922, 34264, 34735, 50844
"""GeoTIFF's tags that depend on the grid."""
_OF_GRID = (PIXEL_SCALE, TIE_POINTS, TRANSFORM, RPC)
_PIXEL_IS_POINT = [1025, 0, 1, 2]
_OF_PLACE = (
    *("map info", "projection info", "coordinate system string"),
    *("pixel size", "geo points", "rpc info"),
)
_OF_BANDS = {
    "envi": (
        "default bands",
        "band names",
        "fwhm",
        "bbl",
        "data gain values",
        "data offset values",
    ),
    "imagej": ("Labels", "LUTs", "Ranges", "mode"),
}
_OF_UNITS = {
    "envi": (
        *("reflectance scale factor", "data units", "default stretch", "z plot range"),
        *("data reflectance gain values", "data reflectance offset values"),
    ),
    "imagej": ("min", "max", "Ranges", "vunit", "cf", "c0", "c1", "c2", "c3", "c4"),
    "tiff": ("gdal",),
}
_LENGTHS = ("micro", "nano", "um", "µm", "nm", "unk", "index")


def rescaled(tags: Tags, scale: float) -> dict[str, Any]:
    rules = {
        "envi": _envi_rescaled,
        "tiff": _tiff_rescaled,
        "imagej": _imagej_rescaled,
        "ome": lambda own, _: own | {"rescaled": True},
    }
    return {name: rules[name](own, scale) if name in rules else own for name, own in tags.items()}


def for_bands(tags: Tags, count: int, wavelengths: Floats | None) -> dict[str, Any]:
    """Without what described each of `count` bands, and with the unit of the new wavelengths."""
    kept = _without(tags, _OF_BANDS | {"tiff": ("colormap", "rgb")})
    if "gdal" in kept.get("tiff", {}):
        kept["tiff"]["gdal"] = [item for item in tags["tiff"]["gdal"] if "sample" not in item[0]]
    if header := kept.get("envi"):
        lists = [key for key, one in header.items() if isinstance(one, list) and len(one) == count]
        kept["envi"] = header = {k: header[k] for k in header if k in _OF_PLACE or k not in lists}
        unit = header.pop("wavelength units", "unknown")
        if wavelengths is not None:
            length = unit_of(wavelengths)
            header["wavelength units"] = length if unit.lower().startswith(_LENGTHS) else unit
    return kept


def unit_in_nm(wavelengths: Floats) -> int:
    """No camera sees light of under 100 nm, or of over 100 µm."""
    return 1000 if wavelengths.max() < 100 else 1


def unit_of(wavelengths: Floats) -> str:
    return "Nanometers" if unit_in_nm(wavelengths) == 1 else "Micrometers"


def has_classes(tags: Tags) -> bool:
    return "classes" in tags.get("envi", {})


def without_units(tags: Tags) -> dict[str, Any]:
    return _without(tags, _OF_UNITS)


def has_map(tags: Tags, name: str) -> bool:
    """Whether the tags of this format give a place on the Earth."""
    own = tags.get(name, {})
    return "map info" in own or any(tag[0] in (TIE_POINTS, TRANSFORM) for tag in own.get("map", []))


def _without(tags: Tags, keys: Mapping[str, Collection[str]]) -> dict[str, Any]:
    return {
        name: {key: own[key] for key in own if key not in keys[name]} if name in keys else own
        for name, own in tags.items()
    }


def _envi_rescaled(header: dict[str, Any], scale: float) -> dict[str, Any]:
    # Of each list: where it has pixels, which ENVI counts from 1, and where their size.
    points = [k for k in range(len(header.get("geo points", []))) if k % 4 < 2]
    places = {"map info": ([1, 2], [5, 6]), "pixel size": ([], [0, 1]), "geo points": (points, [])}
    moved = {key: value for key, value in header.items() if key != "rpc info"}
    for key in places.keys() & header.keys():
        pixels, sizes = places[key]
        moved[key] = items = list(header[key])
        for k, item in enumerate(items):
            if k in pixels or k in sizes:
                number = (float(item) - 1) * scale + 1 if k in pixels else float(item) / scale
                items[k] = f"{number:.15g}"
    return moved


def _imagej_rescaled(own: dict[str, Any], scale: float) -> dict[str, Any]:
    origins = {key: own[key] * scale for key in ("xorigin", "yorigin") if key in own}
    return {key: own[key] for key in own if key not in ("ROI", "Overlays")} | origins


def _tiff_rescaled(own: dict[str, Any], scale: float) -> dict[str, Any]:
    found = {code: value for code, _, value in own.get("map", [])}
    # Where pixels are points, they are counted from the first one's centre, which moves.
    shift = (scale - 1) / 2
    is_point = _PIXEL_IS_POINT in np.reshape(found.get(GEO_KEYS, []), (-1, 4)).tolist()
    moved = {code: np.array(found[code], float) for code in found if code in _OF_GRID}
    if PIXEL_SCALE in moved:
        moved[PIXEL_SCALE][:2] /= scale
    if TIE_POINTS in moved:
        pixels = moved[TIE_POINTS].reshape(-1, 6)[:, :2]
        pixels[:] = pixels * scale + shift * is_point
    if TRANSFORM in moved:
        matrix = moved[TRANSFORM].reshape(4, 4)
        matrix[:, :2] /= scale
        matrix[:, 3] -= matrix[:, :2].sum(axis=1) * shift * is_point
    if RPC in moved:
        moved[RPC][2:4] = moved[RPC][2:4] * scale + shift
        moved[RPC][7:9] *= scale
    tags = [[c, kind, moved[c].tolist() if c in moved else v] for c, kind, v in own.get("map", [])]
    return own | {"map": tags}
