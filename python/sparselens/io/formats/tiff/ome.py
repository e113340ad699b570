"""OME-TIFF. An output has its input's document, with what a job changed."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from tifffile import OmeXml, TiffFile

from sparselens.io.files import Refused
from sparselens.io.picture import Picture
from sparselens.io.spacing import symbol_of

_STEPS = {"X": "PhysicalSizeX", "Y": "PhysicalSizeY", "Z": "PhysicalSizeZ", "T": "TimeIncrement"}
_UNITS = ("m", "in", "cm", "mm", "µm", "nm", "Å", "h", "min", "s", "ms", "µs")
_TYPES = {"float32": "float", "float64": "double"}


def files_of(document: str | None, path: Path) -> list[Path]:
    """Those that the document names, and those that a separate document names in turn."""
    root = ElementTree.fromstring(document or "<OME/>")
    if (link := root.find("{*}BinaryOnly")) is not None:
        separate = path.with_name(link.attrib["MetadataFile"])
        return [separate, *(files_of(_text_of(separate), path) if separate.is_file() else [])]
    # A file that was renamed is still known by its UUID.
    links = [one for one in root.iterfind(".//{*}UUID") if one.text != root.get("UUID")]
    names = dict.fromkeys(name for one in links if (name := one.get("FileName")))
    return [path.parent / name for name in names]


def document_of(tiff: TiffFile, path: Path) -> str | None:
    """The whole document, once every file that it names is found."""
    document = tiff.ome_metadata
    files = files_of(document, path)
    if missing := [file.name for file in files if not file.is_file()]:
        more = f" and {len(missing) - 1} more files" if len(missing) > 1 else ""
        raise Refused(f"part of it is in {missing[0]}{more}, which must lie beside it")
    return _text_of(files[0]) if document and "BinaryOnly" in document and files else document


def described(pictures: list[Picture], document: str) -> list[Picture]:
    images = _images(ElementTree.fromstring(document))
    if len(images) != len(pictures):
        raise Refused(f"it describes {len(images)} series, but holds {len(pictures)}")
    found = []
    for number, (picture, (_, pixels)) in enumerate(zip(pictures, images, strict=True)):
        spacing = {
            axis: (float(pixels.attrib[key]), pixels.get(f"{key}Unit", _usual_unit(axis)))
            for axis, key in _STEPS.items()
            if float(pixels.get(key, 0)) > 0
        }
        bits = int(pixels.get("SignificantBits", 0))
        is_part = picture.stored.dtype.kind == "u" and 0 < bits < 8 * picture.stored.dtype.itemsize
        own = {"document": document, "image": number, "rest": list(picture.shape[2:])}
        found.append(
            replace(
                picture,
                spacing={**picture.spacing, **spacing},
                peak=2**bits - 1 if is_part else picture.peak,
                tags={**picture.tags, "ome": own | {"stated": list(spacing)}},
            )
        )
    return found


def is_kept(like: Picture) -> bool:
    """Whether the input's document describes these planes too."""
    return like.tags.get("ome", {}).get("rest") == list(like.shape[2:])


def document_for(likes: list[Picture], pages: list[dict[str, Any]]) -> bytes:
    """`pages` has the arguments of `OmeXml.addimage` for each series."""
    old = likes[0].tags.get("ome", {})
    if is_old := all(map(is_kept, likes)):
        root = ElementTree.fromstring(old["document"])
        numbers = [like.tags["ome"]["image"] for like in likes]
    else:
        fresh, numbers = OmeXml(), list(range(len(likes)))
        for like, arguments in zip(likes, pages, strict=True):
            fresh.addimage(**arguments, **_names(like))
        root = ElementTree.fromstring(fresh.tostring())
    images, first = _images(root), 0
    for number, like, arguments in zip(numbers, likes, pages, strict=True):
        _update(images[number][1], like)
        count = arguments["storedshape"][0]
        if is_old:
            _point_at(images[number][1], first, count)
        first += count
    for number, (image, _) in enumerate(images):
        if number not in numbers:
            _remove(root, "ImageRef", image.get("ID"))
            root.remove(image)
    if old.get("rescaled"):
        # Regions are drawn in pixels.
        for name in ("ROI", "ROIRef"):
            _remove(root, name)
    root.attrib.pop("UUID", None)
    space = root.tag[: root.tag.find("}") + 1]
    for element in root.iter():
        element.tag = element.tag.removeprefix(space)
    root.set("xmlns", space.strip("{}"))
    return (
        b'<?xml version="1.0" encoding="UTF-8"?>' + ElementTree.tostring(root, "unicode").encode()
    )


def _text_of(file: Path) -> str:
    if file.suffix.lower() not in (".tif", ".tiff"):
        return file.read_text("utf-8-sig")
    with TiffFile(file) as tiff:
        return tiff.ome_metadata or ""


def _images(root: Element) -> list[tuple[Element, Element]]:
    """Those that have planes, each with its Pixels."""
    pairs = [(i, p) for i in root.iterfind("{*}Image") for p in i.iterfind("{*}Pixels")]
    return [(image, pixels) for image, pixels in pairs if pixels.find("{*}TiffData") is not None]


def _usual_unit(axis: str) -> str:
    return "s" if axis == "T" else "µm"


def _names(like: Picture) -> dict[str, Any]:
    """The name of a series that gets a new document."""
    if not (own := like.tags.get("ome")):
        return {}
    name = _images(ElementTree.fromstring(own["document"]))[own["image"]][0].get("Name")
    return {"Name": name} if name else {}


def _update(pixels: Element, like: Picture) -> None:
    dtype, own = like.stored.dtype, like.tags.get("ome")
    pixels.attrib |= {"SizeY": str(like.shape[0]), "SizeX": str(like.shape[1])}
    pixels.attrib |= {"Type": _TYPES.get(dtype.name, dtype.name), "BigEndian": "false"}
    pixels.attrib.pop("SignificantBits", None)
    if like.peak and dtype.kind == "u":
        pixels.set("SignificantBits", str(round(np.log2(like.peak + 1))))
    for axis, (step, unit) in like.spacing.items():
        # An OME-TIFF's resolution in dots per inch says nothing of its specimen.
        if axis in own["stated"] if own else symbol_of(unit) in _UNITS:
            pixels.set(_STEPS[axis], repr(float(step)))
            pixels.set(f"{_STEPS[axis]}Unit", symbol_of(unit))


def _point_at(pixels: Element, first: int, count: int) -> None:
    """The planes follow each other in this one file."""
    old = pixels.findall("{*}TiffData")
    new = Element(old[0].tag, {"IFD": str(first), "PlaneCount": str(count)})
    place = list(pixels).index(old[0])
    pixels[:] = [*pixels[:place], new, *(one for one in pixels[place:] if one.tag != new.tag)]


def _remove(root: Element, name: str, identity: str | None = None) -> None:
    for parent in list(root.iter()):
        for child in parent.findall("{*}" + name):
            if identity in (None, child.get("ID")):
                parent.remove(child)
