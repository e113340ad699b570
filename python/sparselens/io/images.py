"""Read pictures, cubes and stacks, and find their files. An extension picks the format."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from sparselens._arrays import Array, Floats, as_count, as_real
from sparselens.io.files import FilePath, Refused, naming, opening
from sparselens.io.formats import envi
from sparselens.io.picture import Picture, as_picture

_FORMATS = {
    ".png": "png",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".npy": "npy",
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
    ".mat": "mat",
    ".hdr": "envi",
    ".bmp": "jpeg",
}
_READ_ONLY = ".bmp"


def read_picture(
    path: FilePath, variable: str | None = None, *, series: int | None = None
) -> Picture:
    """Read a picture, a cube or a stack in its stored type, with its axes, units and metadata.

    Parameters
    ----------
    path : str or path-like
        A PNG, JPEG, BMP, TIFF, NPY, MAT or ENVI file. The extension selects the format. For ENVI,
        give either the header or the data file.
    variable : str, optional
        The name of the array to read from a MAT file. By default, the file's only 3-D array or, if
        it has none, its only matrix.
    series : int, optional
        Which series to read, counted from 0, of a TIFF that has several. `read_series` reads all.

    Returns
    -------
    Picture
        The stored values and their metadata. Its ``values()`` gives floats, the imaging jobs take
        it as it is, and `write_image` takes it as `like` to keep the metadata.

    Raises
    ------
    ValueError
        If the format is unknown, if the file is damaged, incomplete or too large, or if it has
        several series and none is chosen.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> import numpy as np
    >>> from PIL import Image
    >>> from sparselens.io import read_picture
    >>> Image.new("RGBA", (6, 4), (255, 0, 0, 128)).save("red.png")
    >>> picture = read_picture("red.png")
    >>> picture.shape, picture.stored[0, 0].tolist(), np.unique(picture.alpha).tolist()
    ((4, 6, 3), [255, 0, 0], [128])
    """
    with open_series(path, variable) as found, naming(path, "a picture"):
        if series is not None:
            return found[as_count(series, "series", 0, len(found) - 1 or None)].loaded()
        if len(found := joined(found)) > 1:
            raise Refused(
                f"it has {len(found)} series; choose one with series=, or use read_series"
            )
        return found[0].loaded()


def read_series(path: FilePath, variable: str | None = None) -> list[Picture]:
    """Read every series of a file, such as the stage positions of an OME-TIFF.

    Parameters
    ----------
    path : str or path-like
        A file that `read_picture` can read. Only a TIFF can have more than one series.
    variable : str, optional
        The name of the array to read from a MAT file.

    Returns
    -------
    list of Picture
        In the file's order. `write_image` takes the list as `like`, with a list of results.

    Examples
    --------
    >>> import numpy as np
    >>> import tifffile
    >>> from sparselens.io import read_series, write_image
    >>> with tifffile.TiffWriter("wells.ome.tif") as file:
    ...     for side in (8, 6):
    ...         _ = file.write(np.ones((5, side, side), np.uint16), metadata={"axes": "TYX"})
    >>> wells = read_series("wells.ome.tif")
    >>> [(well.axes, well.shape) for well in wells]
    [('YXT', (8, 8, 5)), ('YXT', (6, 6, 5))]
    >>> write_image("copy.ome.tif", [well.values() for well in wells], like=wells)
    """
    with open_series(path, variable) as found, naming(path, "a picture"):
        return [picture.loaded() for picture in found]


@contextmanager
def open_series(path: FilePath, variable: str | None = None) -> Iterator[list[Picture]]:
    """Within this, a stack stays in its file, and only the frames asked for are read."""
    Path(path).stat()
    name = _format_of(path)
    if name is None and len(envi.existing_pair(Path(path))) < 2:
        raise ValueError(f"{path}: cannot read this format; use one of {', '.join(_FORMATS)}")
    with opening(path) as file:
        with naming(path, f"a {Path(path).suffix.lower()} file"):
            found: list[Picture] = module_of(name or "envi").read(Path(path), file, variable)
        for picture in found:
            as_real(np.empty(0, picture.stored.dtype), str(path))
        yield found


def joined(series: list[Picture]) -> list[Picture]:
    """Grey pages of one size that were saved one by one, as one stack."""
    first = series[0]
    kinds = {(one.shape, one.stored.dtype, "ome" in one.tags) for one in series}
    if len(series) == 1 or kinds != {(first.shape[:2], first.stored.dtype, False)}:
        return series
    stored = np.stack([one.stored for one in series], axis=2)
    return [replace(first, stored=stored, alpha=None, axes="YXI", layout="IYX")]


def read_image(path: FilePath, variable: str | None = None) -> Floats:
    """Read a picture or a cube as an array of floats, upright and without its alpha channel.

    Parameters
    ----------
    path : str or path-like
        A PNG, JPEG, BMP, TIFF, NPY, MAT or ENVI file. The extension selects the format. For ENVI,
        give either the header or the data file.
    variable : str, optional
        The name of the array to read from a MAT file. By default, the file's only 3-D array or, if
        it has none, its only matrix.

    Returns
    -------
    ndarray, shape (height, width, ...)
        The values, with any time, depth and channels after height and width, in that order. uint8
        and uint16 are scaled to between 0 and 1, or to the scale that a file from `write_image`
        records; other types keep their values. It is float32, unless the stored type needs float64.
        If the file has a way to mark no-data, it is a masked array.

    Raises
    ------
    ValueError
        If the format is unknown, if the file is damaged, incomplete or too large, if it has several
        series, or if its array has more than three axes and does not name them.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> from PIL import Image
    >>> from sparselens.io import read_image
    >>> Image.new("RGB", (6, 4), (255, 0, 0)).save("red.png")
    >>> image = read_image("red.png")
    >>> image.shape, image.dtype.name, image[0, 0].tolist()
    ((4, 6, 3), 'float32', [1.0, 0.0, 0.0])
    """
    return values_of(read_picture(path, variable), path)


def read_array(path: FilePath) -> Array:
    """Read the values of a picture or a matrix in the type that the file has."""
    return np.asarray(read_picture(path).stored)


def read_labels(path: FilePath) -> Array:
    """Whole numbers, and 0 for no-data. A palette only says how to show them."""
    picture = read_picture(path)
    return (
        np.ma.filled(picture.masked(), 0)
        if picture.indices is None
        else np.asarray(picture.indices)
    )


def values_of(picture: Picture, path: FilePath) -> Floats:
    as_picture(picture, str(path))
    with naming(path, "a picture"):
        return picture.values()


def files_in(sources: list[Path]) -> list[Path]:
    """The files named, and the pictures in the folders named."""
    return [file for path in sources for file in (images_in(path) if path.is_dir() else [path])]


def check_writable(path: FilePath) -> str:
    """The name of the format that `path` would be written in."""
    suffix = Path(path).suffix.lower()
    name = "envi" if suffix and suffix in envi.DATA_SUFFIXES else _FORMATS.get(suffix)
    if name is None or suffix == _READ_ONLY:
        choices = ", ".join(known for known in _FORMATS if known != _READ_ONLY)
        raise ValueError(f"{path}: cannot write this format; use one of {choices}")
    return name


def may_be_stack(path: FilePath) -> bool:
    return _format_of(path) == "tiff"


def is_picture(path: FilePath) -> bool:
    return _format_of(path) is not None


def files_read(path: Path) -> list[Path]:
    if _format_of(path) == "tiff":
        return [path, *module_of("tiff").companions(path)]
    return envi.existing_pair(path) if _format_of(path) in ("envi", None) else [path]


def files_written(path: Path) -> list[Path]:
    is_envi = path.suffix.lower() in (".hdr", *filter(None, envi.DATA_SUFFIXES))
    return envi.files_to_write(path) if is_envi else [path]


def images_in(folder: FilePath, suffixes: Iterable[str] = _FORMATS) -> list[Path]:
    """The pictures in a folder, by name. Hidden files and other formats are skipped."""
    files = [file for file in sorted(Path(folder).iterdir()) if not file.name.startswith(".")]
    images = [file for file in files if file.suffix.lower() in suffixes and not file.is_dir()]
    if not images:
        raise ValueError(f"{folder}: the folder has no {', '.join(suffixes)} files")
    return images


def partner_of(file: Path, others: list[Path]) -> Path:
    """The one among the files of another folder that has the same name, or else the same stem."""
    for part in ("name", "stem"):
        if len(found := [o for o in others if getattr(o, part) == getattr(file, part)]) == 1:
            return found[0]
    raise ValueError(f"{file}: {others[0].parent} needs one file named {file.stem}")


def _format_of(path: FilePath) -> str | None:
    return _FORMATS.get(Path(path).suffix.lower())


def module_of(name: str) -> ModuleType:
    return import_module(f"sparselens.io.formats.{name}")
