"""GeoTIFF's and GDAL's tags: the place on the map, no-data, masks and the scale of the values."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import TiffPage, imread

from sparselens._arrays import Array
from sparselens.io.formats.tiff.pages import Series
from sparselens.io.picture import Picture
from sparselens.io.tags import GEO_KEYS, PIXEL_SCALE, RPC, TIE_POINTS, TRANSFORM

_METADATA, _NO_DATA, _TEXT = 42112, 42113, 2
_CREDITS = (269, 271, 272, 306, 315, 33432)
"""The document's name, the camera's make and model, the date, the artist and the copyright."""
_COPIED = (PIXEL_SCALE, TIE_POINTS, TRANSFORM, GEO_KEYS, 34736, 34737, RPC, *_CREDITS)
_ROLES = {"gains": ("scale", 1.0), "offsets": ("offset", 0.0)}


def described(page: TiffPage) -> tuple[dict[str, Any], dict[str, Any]]:
    """Fields for a `Picture`, and tags for it to keep."""
    found = [page.tags[code] for code in _COPIED if code in page.tags]
    copied = [
        [tag.code, int(tag.dtype), np.array(tag.value).tolist()]
        for tag in found
        if not isinstance(tag.value, bytes)
    ]
    items = list(ElementTree.fromstring(page.tags.valueof(_METADATA) or "<GDALMetadata/>"))
    fields: dict[str, Any] = {}
    for field, (role, usual) in _ROLES.items():
        for item in [item for item in items if item.get("role") == role]:
            numbers = fields.setdefault(field, np.full(page.samplesperpixel, usual))
            if (band := int(item.get("sample", 0))) < len(numbers):
                numbers[band] = float(item.text or usual)
            items.remove(item)
    if no_data := page.tags.valueof(_NO_DATA):
        fields["no_data"] = float(no_data.replace(",", "."))
    # Statistics would not hold for an output.
    kept = [[i.attrib, i.text] for i in items if not i.get("name", "").startswith("STATISTICS_")]
    return fields, {"map": copied, "gdal": kept}


def extra_tags(like: Picture) -> list[tuple[Any, ...]]:
    own, root = like.tags.get("tiff", {}), ElementTree.Element("GDALMetadata")
    items = list(own.get("gdal", []))
    for field, (role, _) in _ROLES.items():
        if (numbers := getattr(like, field)) is not None:
            items += [
                ({"name": role.upper(), "sample": str(band), "role": role}, repr(float(number)))
                for band, number in enumerate(np.resize(numbers, max(like.bands, len(numbers))))
            ]
    for attributes, text in items:
        ElementTree.SubElement(root, "Item", attributes).text = text
    tags = list(own.get("map", []))
    if items:
        tags.append([_METADATA, _TEXT, ElementTree.tostring(root, "unicode")])
    if like.no_data is not None:
        tags.append([_NO_DATA, _TEXT, f"{like.no_data:.17g}"])
    return [
        (code, kind, np.size(value), value.encode() if kind == _TEXT else value, True)
        for code, kind, value in tags
    ]


def mask_file(path: Path) -> Path:
    """Where GDAL keeps a mask that is not in the file."""
    return path.with_name(f"{path.name}.msk")


def mask_of(masks: list[Series], path: Path) -> Array | None:
    if masks:
        return masks[0].page(0) > 0
    return imread(mask_file(path), key=0) > 0 if mask_file(path).is_file() else None
