"""Stacks of planes, (depth, height, width), with their voxel size."""

from pathlib import Path

import numpy as np

from sparselens._arrays import Floats
from sparselens.io.files import FilePath, writing

_SUFFIXES = (".tif", ".tiff", ".npy")


def as_volume(image: Floats, path: FilePath) -> Floats:
    """From what `read_image` gives for this file, which has a TIFF's pages last."""
    values = np.atleast_3d(image)
    return values if Path(path).suffix.lower() == ".npy" else np.moveaxis(values, 2, 0)


def check_volume_path(path: FilePath) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise ValueError(f"{path}: a stack needs one of {', '.join(_SUFFIXES)}")


def write_volume(
    path: FilePath, volume: Floats, voxel_um: tuple[float, float] | None = None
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
        imwrite(
            file,
            planes.astype(np.float32, copy=False),
            imagej=True,
            resolution=(1 / voxel_um[1],) * 2 if voxel_um else None,
            metadata=metadata,
        )
