"""ImageJ's hyperstacks: their calibration, colour tables and labels."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from tifffile import TiffFile

from sparselens.io.picture import Picture

TYPES = "BHhf"
_OF_LAYOUT = ("images", "channels", "slices", "frames", "hyperstack", "order", "SCIFIO")
_DRAWINGS = ("ROI", "Overlays", "Plot")
_BINARY = ("Info", "Labels", "Ranges", "LUTs", "Properties", *_DRAWINGS)
"""These have a tag of their own. The other keys are lines of the description."""


def described(picture: Picture, tiff: TiffFile) -> Picture:
    own = {k: v for k, v in (tiff.imagej_metadata or {}).items() if k not in _OF_LAYOUT}
    unit, spacing = _unescaped(own.pop("unit", "")), dict(picture.spacing)
    if unit:
        # A pixel of exactly one unit looks like no resolution at all.
        spacing = {axis: (spacing.get(axis, (1.0,))[0], unit) for axis in "XY"}
        spacing["Y"] = spacing["Y"][0], _unescaped(own.pop("yunit", unit))
    if "spacing" in own:
        spacing["Z"] = own.pop("spacing"), _unescaped(own.pop("zunit", unit))
    if "finterval" in own:
        spacing["T"] = own.pop("finterval"), _unescaped(own.pop("tunit", "sec"))
    if "LUTs" in own:
        own["LUTs"] = np.reshape(own["LUTs"], (-1, 3, 256)).tolist()
    for key in own.keys() & _DRAWINGS:
        own[key] = [one.hex() for one in (own[key] if isinstance(own[key], list) else [own[key]])]
    own = {key: value for key, value in own.items() if not isinstance(value, bytes)}
    if own.get("cf") == 0 and "c0" in own and "c1" in own:
        picture = replace(picture, offsets=np.array([own["c0"]]), gains=np.array([own["c1"]]))
    # To ImageJ, a stack that says nothing else has slices.
    axes, layout = (
        one if "Z" in one else one.replace("I", "Z") for one in (picture.axes, picture.layout)
    )
    tags = {**picture.tags, "imagej": own}
    return replace(picture, axes=axes, layout=layout, spacing=spacing, tags=tags)


def options_for(like: Picture) -> dict[str, Any]:
    """For tifffile's writer, but for the axes."""
    own, spacing = dict(like.tags["imagej"]), like.spacing
    if "LUTs" in own:
        own["LUTs"] = list(np.array(own["LUTs"], np.uint8))
    own |= {key: list(map(bytes.fromhex, own[key])) for key in own.keys() & _DRAWINGS}
    unit = spacing.get("X", spacing.get("Z", (0, "")))[1]
    for axis, step, name, usual in [
        ("X", None, "unit", ""),
        ("Y", None, "yunit", unit),
        ("Z", "spacing", "zunit", unit),
        ("T", "finterval", "tunit", "sec"),
    ]:
        if axis in spacing:
            own |= {step: spacing[axis][0]} if step else {}
            own |= {name: spacing[axis][1]} if spacing[axis][1] != usual else {}
    own |= {"unit": unit} if unit else {}
    own |= {k: _escaped(v) for k, v in own.items() if isinstance(v, str) and k not in _BINARY}
    has_steps = all(axis in spacing for axis in "XY")
    resolution = [1 / spacing[axis][0] for axis in "XY"] if has_steps else None
    return {"metadata": own, "resolution": resolution, "resolutionunit": 1}


def _unescaped(text: Any) -> str:
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(text))


def _escaped(text: str) -> str:
    """ASCII on one line, as ImageJ writes it."""
    return re.sub(r"[^ -~]", lambda letter: f"\\u{ord(letter[0]):04X}", text)
