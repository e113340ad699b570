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
    """Read a file with its alpha, wavelengths and tags. `variable` names an array in a MAT file."""
    Path(path).stat()
    name = _format_of(path)
    if name is None and len(envi.existing_pair(Path(path))) < 2:
        raise ValueError(f"{path}: cannot read this format; use one of {', '.join(_FORMATS)}")
    with reading(path, f"a {Path(path).suffix.lower()} file") as file:
        picture: Picture = _module(name or "envi").read(Path(path), file, variable)
    as_real(picture.stored, str(path))
    return picture


def read_image(path: FilePath, variable: str | None = None) -> Floats:
    """Read a picture upright, without alpha, as (height, width) or (height, width, channels)."""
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
    """Write a picture with the bit depth, alpha, wavelengths and tags of `like`, where they fit.

    Without `like`, PNG gets 16 bits, JPEG 8, and the others unclipped floats, which .npy always
    gets. A PNG's largest value stands for `full_scale`, which it records if that is not 1. By
    default that is 1, or the picture's largest value if that is above 2. Masked values and NaN are
    written as no-data.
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
