"""ENVI: a text header beside a file of raw values. Either may name the pair."""

import warnings
from math import prod
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, BinaryIO

import numpy as np

from sparselens.io.files import Refused, writing
from sparselens.io.picture import Picture, Rows

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bsq", ".bil", ".bip", "")
_AXES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
_SHAPE = ("lines", "samples", "bands")
_LAYOUT = (*_SHAPE, "header offset", "file type", "data type", "interleave", "byte order")


def existing_pair(path: Path) -> list[Path]:
    """The header and the data file that `path` belongs to, as far as they exist."""
    if path.suffix.lower() == ".hdr":
        names = [path.stem + suffix for suffix in DATA_SUFFIXES]
    else:
        names = [f"{path.name}.hdr", f"{path.stem}.hdr"]
    beside = {file.name.casefold(): file for file in path.parent.glob("*") if file.is_file()}
    partner = [beside[name.casefold()] for name in names if name.casefold() in beside][:1]
    return [path, *partner] if path.suffix.lower() == ".hdr" else [*partner, path]


def pair_to_write(path: Path) -> list[Path]:
    if path.suffix.lower() != ".hdr":
        return [path.with_suffix(".hdr"), path]
    # An earlier data file is replaced, or a reader could pair the new header with it.
    pair = existing_pair(path) if path.exists() else []
    return pair if len(pair) == 2 else [path, path.with_suffix(".img")]


def read(path: Path, file: BinaryIO, variable: str | None) -> Picture:
    from spectral.io.envi import envi_to_dtype

    pair = existing_pair(path)
    if len(pair) < 2:
        missing = "data file" if path.suffix.lower() == ".hdr" else "header"
        raise Refused(f"there is no ENVI {missing} beside it")
    header = _read_header(pair[0])
    shape = [_count(header, key) for key in _SHAPE]
    offset, order = (_count(header, key, "0") for key in ("header offset", "byte order"))
    axes = _choose(header, "interleave", _AXES)
    dtype = np.dtype(_choose(header, "data type", envi_to_dtype)).newbyteorder("<>"[order > 0])
    needed, size = offset + prod(shape) * dtype.itemsize, pair[1].stat().st_size
    if size < needed:
        raise Refused(f"the data is shorter than its header says: {size} bytes of {needed}")
    cube = np.memmap(pair[1], dtype, "r", offset, tuple(shape[axis] for axis in axes))
    cube = cube.transpose(np.argsort(axes))

    wavelengths = [float(item) for item in np.ravel(header.pop("wavelength", [])) if item]
    if len(wavelengths) not in (0, shape[2]):
        raise Refused(f"its header gives {len(wavelengths)} wavelengths for {shape[2]} bands")
    no_data = header.pop("data ignore value", None)
    return Picture(
        cube[..., 0] if shape[2] == 1 else cube,
        wavelengths=np.array(wavelengths) if wavelengths else None,
        no_data=None if no_data is None else float(no_data),
        tags={"envi": {key: value for key, value in header.items() if key not in _LAYOUT}},
    )


def write(path: Path, rows: Rows, like: Picture) -> None:
    from spectral.io.envi import dtype_to_envi

    fields: dict[str, Any] = dict(zip(_SHAPE, (*rows.shape, 1), strict=False))
    layout = (0, "ENVI Standard", dtype_to_envi[rows.dtype.char], "bip", 0)
    fields |= dict(zip(_LAYOUT[3:], layout, strict=True)) | like.tags.get("envi", {})
    if like.wavelengths is not None:
        fields["wavelength"] = like.wavelengths.tolist()
    if like.no_data is not None:
        fields["data ignore value"] = f"{like.no_data:.17g}"
    lines = ["ENVI", *(f"{_plain(key)} = {_field(key, value)}" for key, value in fields.items())]
    header_path, data_path = pair_to_write(path)
    with writing(header_path) as header:
        header.write("\n".join([*lines, ""]).encode())
        header.flush()
        with writing(data_path) as data:
            for band in rows.bands:
                data.write(band.data)


def _read_header(path: Path) -> dict[str, Any]:
    from spectral.io.envi import read_envi_header

    # The library takes only a path, and fails on a byte-order mark or a Windows "µ".
    with (
        NamedTemporaryFile("w", errors="replace") as text,
        warnings.catch_warnings(action="ignore"),
    ):
        text.write(path.read_text("utf-8-sig", "replace").lstrip())
        text.flush()
        return read_envi_header(text.name)


def _count(header: dict[str, Any], key: str, default: str | None = None) -> int:
    if not (value := str(header.get(key, default))).isdecimal():
        raise Refused(f"its header needs a whole number for '{key}'; got {value!r}")
    return int(value)


def _choose(header: dict[str, Any], key: str, choices: dict[str, Any]) -> Any:
    if (value := str(header.get(key)).lower()) not in choices:
        raise Refused(f"its header's '{key}' must be one of {', '.join(choices)}; got {value}")
    return choices[value]


def _field(key: str, value: Any) -> str:
    if isinstance(value, list):
        separator = "," if key == "coordinate system string" else ", "
        return "{" + separator.join(map(_plain, value)) + "}"
    return "{" + _plain(value) + "}" if key == "description" else _plain(value)


def _plain(value: Any) -> str:
    """Text that cannot end its field or start another."""
    return " ".join(str(value).replace("{", "(").replace("}", ")").split())
