"""Pictures, cubes and matrices. An extension picks the format, and floats have full scale 1."""

from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from math import prod
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import (
    Array,
    Floats,
    as_real,
    full_scale_for,
    full_scale_of,
    require_image,
    row_bands,
)
from sparselens.imageops.resampling import resized
from sparselens.io.files import FilePath, Refused, reading
from sparselens.io.formats import envi
from sparselens.io.picture import Picture as Picture
from sparselens.io.picture import Rows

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
_FOR_VIEWING = ("png", "jpeg")
_WITH_ALPHA = ("png", "tiff")


def read_picture(path: FilePath, variable: str | None = None) -> Picture:
    """Read a picture or a cube in its stored type, with its alpha, wavelengths and tags.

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
    Picture
        The stored values and their metadata. Its ``values()`` gives floats, and `write_image` takes
        it as `like` to keep the metadata.

    Raises
    ------
    ValueError
        If the format is unknown, or if the file is damaged or too large.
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
    Path(path).stat()
    name = _format_of(path)
    if name is None and len(envi.existing_pair(Path(path))) < 2:
        raise ValueError(f"{path}: cannot read this format; use one of {', '.join(_FORMATS)}")
    with reading(path, f"a {Path(path).suffix.lower()} file") as file:
        picture: Picture = _module(name or "envi").read(Path(path), file, variable)
    as_real(picture.stored, str(path))
    return picture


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
    ndarray, shape (height, width) or (height, width, channels)
        The values. uint8 and uint16 are scaled to between 0 and 1, or to the full scale that a PNG
        from `write_image` records; other types keep their values. It is float32, unless the stored
        type needs float64. If the file declares a no-data value, it is a masked array.

    Raises
    ------
    ValueError
        If the format is unknown, if the file is damaged or too large, or if its array is not 2-D or
        3-D.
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


def values_of(picture: Picture, path: FilePath) -> Floats:
    require_image(picture.stored, str(path))
    try:
        return picture.values()
    except Refused as error:
        raise ValueError(f"{path}: {error}") from None


def write_image(
    path: FilePath,
    image: ArrayLike,
    *,
    like: Picture | None = None,
    full_scale: float | None = None,
) -> None:
    """Write a picture or a cube, in the format that the file's extension names.

    An existing file is replaced only once the new one has been written in full.

    Parameters
    ----------
    path : str or path-like
        A PNG, JPEG, TIFF, NPY, MAT or ENVI (``.hdr``) file. Missing folders are created.
    image : array_like, shape (height, width) or (height, width, channels)
        The values. uint8 values are divided by 255 and uint16 values by 65535 first. Masked values
        and NaN are written as no-data. PNG and JPEG hold only one or three channels.
    like : Picture, optional
        A picture from `read_picture`, whose bit depth, alpha, wavelengths and tags are kept where
        the format can hold them. Without it, PNG gets 16 bits, JPEG gets 8, and the other formats
        get unclipped floats. NPY always gets floats.
    full_scale : float, optional
        The value that white stands for in a PNG or a JPEG; larger values are clipped. A PNG records
        it if it is not 1, so that `read_image` restores the values. By default it is that of
        `like`, or else 1, and is raised to the picture's largest value if that is above 2.

    Raises
    ------
    ValueError
        If the format is unknown, or cannot hold the picture's channels, its missing data or its
        large negative values.

    Examples
    --------
    A 16-bit PNG keeps values above 1, because it records their full scale.

    >>> import numpy as np
    >>> from sparselens.io import read_image, read_picture, write_image
    >>> ramp = np.linspace(0, 500, 24).reshape(4, 6)
    >>> write_image("ramp.png", ramp)
    >>> picture = read_picture("ramp.png")
    >>> picture.stored.dtype.name, picture.full_scale
    ('uint16', 500.0)
    >>> np.allclose(read_image("ramp.png"), ramp, atol=0.01)
    True
    """
    values = image if isinstance(image, np.ma.MaskedArray) else as_real(image, "image")
    require_image(values, "image")
    top = full_scale_of(values.dtype)
    floats = np.result_type(values.dtype, np.float32)
    bands = (as_real(values[rows], "image") / floats.type(top) for rows in row_bands(values.shape))
    if full_scale is None:
        full_scale = like.full_scale if like else 1.0
        if (
            _format_of(path) in _FOR_VIEWING
            and (peak := full_scale_for(float(np.max(values)) / top)) > 1
        ):
            full_scale = max(full_scale, peak)
            if np.min(values) < -0.2 * peak:
                raise ValueError(f"{path}: cannot hold values down to {np.min(values):g}; use .tif")
    like = replace(like or Picture(np.empty(0, np.float32)), full_scale=full_scale)
    write_rows(path, Rows(values.shape, floats, bands), like)


def write_rows(path: FilePath, rows: Rows, like: Picture, *, counts: bool = False) -> None:
    """Write floats band by band. With `counts` they are in the units of ``like.stored``."""
    name, channels = check_writable(path), prod(rows.shape[2:])
    if name in _FOR_VIEWING and channels not in (1, 3):
        raise ValueError(f"{path}: {channels} channels need .tif, .npy, .hdr or .mat")
    if counts and name in _FOR_VIEWING and full_scale_of(like.stored.dtype) == 1:
        return write_image(path, rows.whole(), like=like)
    dtype = _stored_type(name, like, rows.dtype)
    gain = 1.0
    if full_scale_of(dtype) > 1:
        gain = full_scale_of(dtype) / (
            full_scale_of(like.stored.dtype) if counts else like.full_scale
        )
    no_data = like.no_data if name in ("tiff", "envi") else None
    if no_data is not None and dtype.kind == "f" and like.stored.dtype.kind != "f":
        no_data = np.nan

    def stored(bands: Iterable[Floats], gain: float, no_data: float | None) -> Iterable[Array]:
        return (_convert(band, dtype, gain, no_data, path) for band in bands)

    alpha = None
    if like.alpha is not None and name in _WITH_ALPHA:
        opacity: Floats = like.alpha / np.float32(full_scale_of(like.alpha.dtype))
        if opacity.shape != rows.shape[:2]:
            opacity = resized(opacity, rows.shape, "BILINEAR")
        alpha = _convert(opacity, dtype, full_scale_of(dtype), None, path)
    _module(name).write(
        Path(path),
        Rows(rows.shape, dtype, stored(rows.bands, gain, no_data)),
        replace(like, alpha=alpha, no_data=no_data),
    )


def write_labels(path: FilePath, labels: Array, source: Picture) -> None:
    """Whole numbers as they are, at the place on the map of the picture that they label."""
    if check_writable(path) == "jpeg":
        raise ValueError(f"{path}: JPEG would change the labels; use .png or .tif")
    like = replace(source.for_bands(None), stored=labels, alpha=None, no_data=None, full_scale=1)
    write_rows(
        path, Rows(labels.shape, labels.dtype, [labels.astype(np.float32)]), like, counts=True
    )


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


def is_picture(path: FilePath) -> bool:
    return _format_of(path) is not None


def holds_alpha(path: FilePath) -> bool:
    return _format_of(path) in _WITH_ALPHA


def files_read(path: Path) -> list[Path]:
    return envi.existing_pair(path) if _format_of(path) in ("envi", None) else [path]


def files_written(path: Path) -> list[Path]:
    is_envi = path.suffix.lower() in (".hdr", *filter(None, envi.DATA_SUFFIXES))
    return envi.pair_to_write(path) if is_envi else [path]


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


def _module(name: str) -> ModuleType:
    return import_module(f"sparselens.io.formats.{name}")


def _stored_type(name: str, like: Picture, floats: np.dtype[Any]) -> np.dtype[Any]:
    source = like.stored.dtype.newbyteorder("=")
    if name in _FOR_VIEWING:
        return np.dtype(np.uint8 if name == "jpeg" or source == np.uint8 else np.uint16)
    # Only a PNG can say what its largest value stands for, and MAT has no no-data value but NaN.
    lacks_no_data = name == "mat" and like.no_data is not None
    if name == "npy" or like.full_scale != 1 or lacks_no_data or source.kind == "b":
        return floats
    return np.promote_types(source, np.float32 if source.kind == "f" else np.uint8)


def _convert(
    values: Floats, dtype: np.dtype[Any], gain: float, no_data: float | None, path: FilePath
) -> Array:
    missing = np.isnan(values)
    if dtype.kind != "f":
        if no_data is None and missing.any():
            raise ValueError(f"{path}: cannot hold NaN or no-data; use .tif or .hdr")
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = np.clip(np.rint(values * gain), low, high)
        if no_data is not None:
            # A real value must not turn into the one that stands for none.
            values[values == no_data] += 1 if no_data < high else -1
    if no_data is not None:
        values = np.where(missing, no_data, values)
    return np.ascontiguousarray(values, dtype)
