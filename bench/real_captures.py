"""The real captures, and the frames of the built instruments."""

from pathlib import Path

import numpy as np
import sparselens as sl
import tifffile
from common import MICROSCOPE
from sparselens.optics import Camera, Lenslets, MainLens, Sensor

MICROSCOPES = {
    "medaka": (np.s_[228:988, 95:855], np.arange(-100.0, 101, 10)),
    "worm": (np.s_[:, :], np.arange(-24.0, 25, 3)),
    "seaurchin": (np.s_[730:1370, 665:1305], np.arange(-90.0, 91, 10)),
    "vesicle": (np.s_[:, :], np.arange(-8.0, 9)),
}
"""The part of each frame that is used, and its depths."""
_CAMERAS = {
    "vesicle": MICROSCOPE,
    "letters": Camera(550, 16, Lenslets(300, 18.6), Sensor(6.45), MainLens(200, 6.1, 400)),
}


def real_capture(data, name, *, whole=False):
    """The frame, and the options of `reconstruct` for it."""
    folder = Path(data, "plenoptic", name)
    part, depths = MICROSCOPES.get(name, (..., None))
    frames = {
        file.stem: sl.io.read_image(file)[... if whole else part]
        for stem in ("raw", "white", "dark", "rectified")
        for file in folder.glob(f"{stem}.*")
    }
    camera = _CAMERAS.get(name) or sl.io.read_camera(folder / "camera.toml")
    options = {"camera": camera, "depths": depths}
    if "rectified" in frames:
        return frames["rectified"], options
    return frames["raw"], options | {"calibration": sl.calibrate(frames["white"], frames["dark"])}


def built_camera(data, shots):
    """The frames of Set12's 08 to 12, the white frame and the dark one."""
    *frames, white, dark = (
        sl.io.read_image(Path(data, "built", "camera", shots, f"{name}.png"))
        for name in ("08", "09", "10", "11", "12", "white", "dark")
    )
    return frames, white, dark


def built_microscope(data, name):
    """The frame of a specimen, the options of `reconstruct` for it, and the true volume."""
    folder = Path(data, "built", "microscope")
    frame, truth = (tifffile.imread(folder / f"{name}{end}.tif") for end in ("", "_truth"))
    return frame, {"camera": folder / "camera.toml", "depths": np.arange(-50.0, 51, 5)}, truth
