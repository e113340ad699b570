"""Stacks of planes, (depth, height, width), with their voxel size."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sparselens._arrays import Array, Floats, require_finite
from sparselens._notes import note
from sparselens.io.files import FilePath
from sparselens.io.images import open_series
from sparselens.io.output import write_results
from sparselens.io.picture import Picture, check_size
from sparselens.io.spacing import step_in
from sparselens.io.stacks import Result
from sparselens.io.streams import Stream

_SUFFIXES = (".tif", ".tiff", ".npy")


@dataclass(frozen=True)
class Volume:
    values: Array
    """(depth, height, width)."""
    depths_um: Floats | None = None
    side_um: float | None = None


def as_volume(picture: Picture, path: FilePath) -> Picture:
    """With an axis Z. A bare array has its depth first, and other files their pages or bands."""
    if Path(path).suffix.lower() == ".npy" and len(picture.shape) in (3, 4):
        stored = np.moveaxis(picture.stored, 0, 2)
        return Picture(stored, axes="YXZC"[: stored.ndim], channels="independent")
    if "Z" in picture.axes:
        return picture
    if picture.axes in ("YXI", "YXC"):
        layout = picture.layout.replace(picture.axes[2], "Z")
        return replace(picture, axes="YXZ", layout=layout, channels="independent", wavelengths=None)
    if len(picture.shape) != 2:
        raise ValueError(
            f"{path}: a volume needs an axis of depth, but its axes are {picture.layout}"
        )
    return replace(picture, stored=np.atleast_3d(picture.stored), axes="YXZ", alpha=None)


def read_volume(path: FilePath) -> Volume:
    """The first volume of a file. Its channels are averaged."""
    check_volume_path(path)
    with open_series(path) as series:
        first = series[0]
        is_picture = first.channels == "colour" and first.tags and first.axes == "YXC"
        if is_picture or (len(first.shape) < 3 and "Z" not in first.spacing) or 0 in first.shape:
            raise ValueError(
                f"{path}: a volume is (depth, height, width), but this has shape {first.shape}"
            )
        picture = as_volume(first, path)
        if len(series) > 1 or picture.axes not in ("YXZ", "YXZC"):
            note(UserWarning(f"{path} has several volumes, and this is the first"))
        key = tuple(slice(None) if axis in "YXZC" else 0 for axis in picture.axes)
        check_size(
            *(n for n, axis in zip(picture.shape, picture.axes, strict=True) if axis in "YXZC")
        )
        values = np.moveaxis(picture.stored[key], 2, 0)
    values = values.mean(axis=3) if values.ndim == 4 else values
    require_finite(values, str(path))
    step, side = (step_in(picture.spacing, axis, "µm") for axis in "ZX")
    if step is None and side and "imagej" in picture.tags and picture.spacing["X"][1] != "in":
        # ImageJ leaves out a spacing of one unit.
        step = side / picture.spacing["X"][0]
    if step is None:
        return Volume(values)
    own = picture.tags.get("imagej", {})
    planes = np.arange(len(values)) - own.get("zorigin", 0)
    return Volume(values, planes * step * own.get("zdirection", 1), side)


def check_volume_path(path: FilePath) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise ValueError(f"{path}: a stack needs one of {', '.join(_SUFFIXES)}")


def like_across(
    source: Picture,
    kept: str,
    made: str,
    voxel_um: tuple[float, float] | None = None,
    depths: Floats | None = None,
) -> Picture:
    """What holds on the other side of a camera: the axes `kept`, and the kind of file.

    The axes `made` follow them. A voxel is (depth, side).
    """
    axes = "YX" + kept + made
    spacing = {axis: source.spacing[axis] for axis in kept if axis in source.spacing}
    is_stack = "Z" in made or ("imagej" in source.tags and kept)
    tags: dict[str, Any] = {"imagej": {}} if is_stack else {}
    tags |= {"volume": True} if "Z" in made else {}
    if "ome" in source.tags:
        tags["ome"] = source.tags["ome"] | {"rest": None, "stated": list("XYZT")}
    if voxel_um:
        spacing |= {"Z": (voxel_um[0], "um"), "Y": (voxel_um[1], "um"), "X": (voxel_um[1], "um")}
    if voxel_um and depths is not None:
        # ImageJ puts plane k at (k - zorigin) * spacing, and has no key for the other way.
        direction = 1 if depths[-1] >= depths[0] else -1
        tags["imagej"]["zorigin"] = float(-direction * depths[0] / voxel_um[0]) + 0.0
        tags["imagej"] |= {} if direction > 0 else {"zdirection": direction}
    if made.endswith("ZC"):
        tags["imagej"]["mode"] = "composite"
    layout = axes[2:].removesuffix("C") + "YX" + "C" * axes.endswith("C")
    blank = np.empty((0,) * len(axes), np.float32)
    like = Picture(
        blank, None, source.wavelengths, axes=axes, layout=layout, spacing=spacing, tags=tags
    )
    return replace(like, channels=source.channels if source.axes[2:] else "spectral")


def write_volume(
    path: FilePath,
    volume: Floats,
    voxel_um: tuple[float, float] | None = None,
    depths: Floats | None = None,
) -> None:
    """To .npy, or to a TIFF that ImageJ and Fiji open as a stack. A voxel is (depth, side)."""
    check_volume_path(path)
    like = like_across(Picture(volume[0]), "", "ZC"[: volume.ndim - 2], voxel_um, depths)
    write_results(path, [Result(Stream.of(np.moveaxis(volume, 0, 2)), like)])
