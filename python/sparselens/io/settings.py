"""Text that users write: camera files, and lists of wavelengths."""

import re
import tomllib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparselens._arrays import Floats
from sparselens.io.files import FilePath
from sparselens.io.images import read_array
from sparselens.io.picture import Picture
from sparselens.optics import Camera

Centres = Callable[[int], Floats | None]
"""The wavelengths of a cube of so many bands, if any were given."""


def read_camera(path: FilePath) -> Camera:
    """Read the description of a plenoptic camera or a light-field microscope from a TOML file.

    Parameters
    ----------
    path : str or path-like
        The camera file, in UTF-8. Its keys and tables are the fields of `optics.Camera`.

    Returns
    -------
    Camera
        The camera that the file describes.

    Raises
    ------
    ValueError
        If the file is not valid TOML, or if a key is missing, unknown or out of range. The message
        names the line or the key at fault.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sparselens.io import read_camera
    >>> text = '''
    ... wavelength_nm = 500
    ... samples_per_lenslet = 12
    ... main_lens = { focal_length_mm = 30, aperture_mm = 2.2, focus_distance_mm = 500 }
    ... lenslets = { pitch_um = 48, focal_length_mm = 0.68 }
    ... sensor = { pixel_um = 3 }
    ... '''
    >>> _ = Path("camera.toml").write_text(text)
    >>> read_camera("camera.toml").pixels_per_lenslet
    16
    """
    try:
        return Camera.from_dict(tomllib.loads(Path(path).read_text("utf-8-sig")))
    except UnicodeDecodeError:
        raise ValueError(f"{path}: a camera file must be TOML text, saved as UTF-8") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def with_wavelengths(picture: Picture, centres_for: Centres) -> Picture:
    centres = centres_for((*picture.stored.shape, 1)[2])
    return picture if centres is None else replace(picture, wavelengths=centres)


def wavelengths_from(given: str | None) -> Centres:
    """From FROM:TO, spread over the bands; FROM:TO:STEP; a list; or a file of numbers."""
    if given is None:
        return lambda bands: None
    if given.lower().endswith((".npy", ".mat")):
        stored = read_array(given).astype(float).ravel()
        return lambda bands: stored
    is_file = not re.fullmatch(r"[-+\d.,;:e\s]+", given)
    text = Path(given).read_text("utf-8-sig", "replace") if is_file else given
    words = re.findall(r"[^,;:\s]+", text)
    try:
        numbers = np.array([float(word.strip('"')) for word in words])
    except ValueError as error:
        raise ValueError(f"{given}: wavelengths must be numbers alone: {error}") from None
    if not np.all(np.isfinite(numbers) & (numbers > 0)):
        raise ValueError(f"{given}: wavelengths must be positive")
    if ":" not in text:
        return lambda bands: numbers
    count = round(abs(numbers[1] - numbers[0]) / numbers[2]) + 1 if len(numbers) == 3 else 0
    if len(numbers) not in (2, 3) or count > 1 << 20:
        raise ValueError(f"{given}: a range of wavelengths is FROM:TO or FROM:TO:STEP")
    return lambda bands: np.linspace(numbers[0], numbers[1], count or bands)
