"""Text that users write: camera files, lists of wavelengths and filter responses."""

import re
import tomllib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparselens._arrays import Floats, as_matrix
from sparselens.io.files import FilePath
from sparselens.io.images import read_array
from sparselens.io.picture import Picture
from sparselens.io.tables import (
    WAVELENGTH,
    Table,
    is_monotonic,
    is_table,
    parse_table,
    read_numbers,
    read_text,
)
from sparselens.optics import Camera

Centres = Callable[[int], Floats | None]
"""The wavelengths of a cube of so many bands, if any were given."""
_IMEC_SAMPLES = 601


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
    centres = centres_for(picture.shape[-1] if picture.shape[2:] else 1)
    return picture if centres is None else replace(picture, wavelengths=centres)


def wavelengths_from(given: str | None) -> Centres:
    """From FROM:TO, spread over the bands; FROM:TO:STEP; a list; or a file of numbers."""
    if given is None:
        return lambda bands: None
    if given.lower().endswith((".npy", ".mat")):
        stored = read_array(given).astype(float).ravel()
        return lambda bands: stored
    is_typed = re.fullmatch(r"([-+\d.,;:e\s]|(?<=[\d ])[nuµμ]m)+", given)
    text = given if is_typed else read_text(given)
    is_range = re.fullmatch(r"[^:\n]*\d *[a-zµμ]* *(: *[-+.\d][^:\n]*)+", text.strip())
    table = parse_table(text.replace(":", "\t") if is_range else text, given, is_list=True)
    numbers = table.values[0] if is_range else _listed(table, given)
    if not np.all(numbers > 0):
        raise ValueError(f"{given}: wavelengths must be positive")
    if not is_range:
        return lambda bands: numbers
    count = round(abs(numbers[1] - numbers[0]) / numbers[2]) + 1 if len(numbers) == 3 else 0
    if len(numbers) not in (2, 3) or count > 1 << 20:
        raise ValueError(f"{given}: a range of wavelengths is FROM:TO or FROM:TO:STEP")
    return lambda bands: np.linspace(numbers[0], numbers[1], count or bands)


def _named(table: Table) -> list[int]:
    """The columns that are headed as wavelengths."""
    return [k for k, heading in enumerate(table.headings) if WAVELENGTH.search(heading)]


def _listed(table: Table, name: str) -> Floats:
    """The column that is headed as wavelengths, or else all the numbers, line by line."""
    values = table.values[:, named[:1]] if (named := _named(table)) else table.values
    numbers = values[~np.isnan(values)]
    # A list that wraps over lines rises, but for a few steps where two detectors overlap.
    if min(values.shape) > 1 and abs(np.sign(np.diff(numbers)).mean()) < 0.8:
        raise ValueError(f"{name}: it has several columns; head one of them with 'wavelength'")
    for low, high in np.sort(np.c_[numbers[:-1], numbers[1:]]):
        if low < 100 <= high and high > 5 * low:
            raise ValueError(
                f"{name}: {low:g} stands beside {high:g}; give all the wavelengths in one unit, "
                "with decimal points, and write 1030.5 for 1,030.5"
            )
    return numbers


def read_responses(path: FilePath, bands: int) -> tuple[Floats, Floats | None]:
    """Curves as (filters, samples), and the wavelengths of the samples if the file has them."""
    if is_table(path):
        table = parse_table(read_text(path), str(path))
    else:
        table = Table(as_matrix(read_numbers(path), str(path)).astype(float), [])
    if table.down is None and len(named := _named(table)) == 1:
        return np.delete(table.values, named, 1).T, table.values[:, named[0]]
    for curves, labels in (table.values, table.across), (table.values.T, table.down):
        # Labels along the shorter side are the filters' own wavelengths.
        if labels is not None and curves.shape[1] >= len(curves):
            return curves, labels
    rows, columns = table.values.shape
    if rows == columns and any(table.headings):
        raise ValueError(
            f"{path}: the filters may be its {rows} rows or its {rows} columns; "
            "add a first column headed 'wavelength'"
        )
    # A curve has more samples than there are filters, unless it has one for each band.
    is_by_rows = columns >= rows or (columns == bands and rows != _IMEC_SAMPLES)
    curves = table.values if is_by_rows else table.values.T
    return (curves[1:], curves[0]) if _begins_with_wavelengths(curves) else (curves, None)


def _begins_with_wavelengths(curves: Floats) -> bool:
    """Without a heading. No filter's curve is as regular, and none starts as far above zero."""
    first, steps = curves[0], np.diff(curves[0])
    if len(curves) < 2 or len(first) < 3 or not is_monotonic(first) or first.min() < 0.2:
        return False
    return bool(first.min() > curves[1:].max() or np.allclose(steps, steps[0], rtol=0.1))
