"""Stacks of planes, (depth, height, width), with their voxel size."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparselens._arrays import Array, Floats, as_real, require_finite
from sparselens.io.files import FilePath, Refused, reading, writing
from sparselens.io.picture import check_size

_SUFFIXES = (".tif", ".tiff", ".npy")
_MICRONS = ("um", "micron", "microns", "µm", "\\u00B5m")


def as_volume(image: Floats, path: FilePath) -> Floats:
    """From what `read_image` gives for this file, which has a TIFF's pages last."""
    values = np.atleast_3d(image)
    return values if Path(path).suffix.lower() == ".npy" else np.moveaxis(values, 2, 0)


@dataclass(frozen=True)
class Volume:
    values: Array
    """(depth, height, width)."""
    depths_um: Floats | None = None
    side_um: float | None = None


def read_volume(path: FilePath) -> Volume:
    """A stack that `write_volume` or ImageJ wrote. Its channels are averaged."""
    from tifffile import TiffFile

    check_volume_path(path)
    depths = side = None
    with reading(path, "a stack") as file:
        if Path(path).suffix.lower() == ".npy":
            values = as_real(np.lib.format.open_memmap(path, "r"), "the stack")
            check_size(*values.shape)
            axes = "ZYXC"[: values.ndim]
        else:
            with TiffFile(file) as tiff:
                check_size(*tiff.series[0].shape)
                values, axes = tiff.series[0].asarray(), tiff.series[0].axes.replace("S", "C")
                metadata = tiff.imagej_metadata or {}
                if axes == "YX" and "spacing" in metadata:
                    values, axes = values[None], "ZYX"
                if metadata.get("unit") in _MICRONS and "Z" in axes:
                    planes = np.arange(values.shape[axes.index("Z")]) - metadata.get("zorigin", 0)
                    depths = planes * metadata.get("spacing", 1.0) * metadata.get("zdirection", 1)
                    side = 1 / tiff.pages.first.resolution[0]
        if values.ndim == 4 and "C" in axes:
            values = values.mean(axis=axes.index("C"))
        if values.ndim != 3 or not values.size or axes == "YXC":
            raise Refused(f"a volume is (depth, height, width), but this has shape {values.shape}")
    require_finite(values, str(path))
    return Volume(values, depths, side)


def check_volume_path(path: FilePath) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise ValueError(f"{path}: a stack needs one of {', '.join(_SUFFIXES)}")


def write_volume(
    path: FilePath,
    volume: Floats,
    voxel_um: tuple[float, float] | None = None,
    depths: Floats | None = None,
) -> None:
    """To .npy, or to a TIFF that ImageJ and Fiji open as a stack. A voxel is (depth, side)."""
    from tifffile import imwrite

    check_volume_path(path)
    with writing(path) as file:
        if Path(path).suffix.lower() == ".npy":
            return np.save(file, volume)
        planes = np.moveaxis(volume, 3, 1) if volume.ndim == 4 else volume[:, None]
        metadata: dict[str, object] = {
            "axes": "ZCYX",
            "mode": "composite" if volume.ndim == 4 else "grayscale",
        }
        if voxel_um:
            metadata |= {"spacing": voxel_um[0], "unit": "um"}
        if voxel_um and depths is not None:
            # ImageJ puts plane k at (k - zorigin) * spacing, and has no key for the other way.
            direction = 1 if depths[-1] >= depths[0] else -1
            metadata["zorigin"] = float(-direction * depths[0] / voxel_um[0]) + 0.0
            metadata |= {} if direction > 0 else {"zdirection": direction}
        imwrite(
            file,
            planes.astype(np.float32, copy=False),
            imagej=True,
            resolution=(1 / voxel_um[1],) * 2 if voxel_um else None,
            metadata=metadata,
        )
