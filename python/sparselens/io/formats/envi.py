"""ENVI: a text header beside a file of raw values. Either may name the pair."""

import warnings
from contextlib import ExitStack
from math import prod
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, BinaryIO

import numpy as np

from sparselens._arrays import Floats
from sparselens.io.files import Refused, writing
from sparselens.io.picture import Picture
from sparselens.io.stacks import Result
from sparselens.io.tags import unit_of

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".sli", ".bin", ".hyspex", "")
_AXES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
_SHAPE = ("lines", "samples", "bands")
_LAYOUT = (*_SHAPE, "header offset", "file type", "data type", "interleave", "byte order")
_UNREAD = ("major frame offsets", "minor frame offsets", "file compression")
_OF_BANDS = {
    "wavelengths": "wavelength",
    "gains": "data gain values",
    "offsets": "data offset values",
    "good_bands": "bbl",
}
_REFLECTANCE, _DIVISOR = "reflectance scale factor", "sparselens divisor"


def existing_pair(path: Path) -> list[Path]:
    """The header and the data file that `path` belongs to, as far as they exist."""
    if path.suffix.lower() == ".hdr":
        return [path, *_data_of(path)[:1]]
    return [*_beside(path, [f"{path.name}.hdr", f"{path.stem}.hdr"])[:1], path]


def files_to_write(path: Path) -> list[Path]:
    """The header, any older one that readers would prefer to it, and last the data file."""
    is_header = path.suffix.lower() == ".hdr"
    header = (
        path if is_header else [*_beside(path, [f"{path.stem}.hdr"]), path.with_suffix(".hdr")][0]
    )
    claimants, data = _data_of(header), path
    if is_header:
        own = path.with_suffix("" if path.with_suffix("").suffix in DATA_SUFFIXES[:-1] else ".img")
        data = claimants[0] if claimants and path.exists() else own
    if others := [file for file in claimants if file != data]:
        raise ValueError(
            f"{path}: {header.name} would be the header of {others[0].name} too; give another name"
        )
    return [*dict.fromkeys([header, *_beside(data, [f"{data.name}.hdr"])]), data]


def read(path: Path, file: BinaryIO, variable: str | None) -> list[Picture]:
    from spectral.io.envi import envi_to_dtype

    pair = existing_pair(path)
    if len(pair) < 2:
        missing = "data file" if path.suffix.lower() == ".hdr" else "header"
        raise Refused(f"there is no ENVI {missing} beside it")
    header = _read_header(pair[0])
    for key in _UNREAD:
        if _numbers(header.pop(key, [])).any():
            raise Refused(f"its header sets '{key}', which is not supported; convert it with GDAL")
    shape = [_count(header, key) for key in _SHAPE]
    offset, order = (_count(header, key, "0") for key in ("header offset", "byte order"))
    axes = _choose(header, "interleave", _AXES)
    dtype = np.dtype(_choose(header, "data type", envi_to_dtype)).newbyteorder("<>"[order > 0])
    needed, size = offset + prod(shape) * dtype.itemsize, pair[1].stat().st_size
    if size < needed:
        raise Refused(f"the data is shorter than its header says: {size} bytes of {needed}")
    cube = np.memmap(pair[1], dtype, "r", offset, tuple(shape[axis] for axis in axes))
    cube = cube.transpose(np.argsort(axes))
    if "library" in str(header.get("file type")).lower():
        # Each line of a spectral library is one spectrum.
        cube = cube.swapaxes(1, 2)

    lists: dict[str, Any] = {}
    for field, key in _OF_BANDS.items():
        if len(numbers := _numbers(header.pop(key, []))) not in (0, cube.shape[2]):
            name = "wavelengths" if field == "wavelengths" else f"'{key}' entries"
            raise Refused(f"its header gives {len(numbers)} {name} for {cube.shape[2]} bands")
        if len(numbers):
            lists[field] = numbers != 0 if field == "good_bands" else numbers
    if "gains" not in lists and (gain := _reflectance_gain(header)):
        lists["gains"] = np.array([gain])
    no_data = header.pop("data ignore value", None)
    colours = [name.lower() for name in np.ravel(header.get("band names", []))]
    is_colour = colours == ["red", "green", "blue"] or "default bands" in header
    is_plain = cube.shape[2] == 3 and "wavelengths" not in lists
    picture = Picture(
        cube[..., 0] if cube.shape[2] == 1 else cube,
        divisor=float(header.pop(_DIVISOR, 0)) or None,
        no_data=None if no_data is None else float(no_data),
        tags={"envi": {key: value for key, value in header.items() if key not in _LAYOUT}},
        channels="independent" if is_plain and not is_colour else "",
        **lists,
    )
    return [picture]


def write(path: Path, results: list[Result]) -> None:
    from spectral.io.envi import dtype_to_envi

    values, like = results[0].values, results[0].like
    fields: dict[str, Any] = dict(zip(_SHAPE, (*values.shape, 1), strict=False))
    interleave = "bip" if like.layout.startswith("YX") else "bsq"
    layout = (0, "ENVI Standard", dtype_to_envi[values.dtype.char], interleave, 0)
    fields |= dict(zip(_LAYOUT[3:], layout, strict=True)) | like.tags.get("envi", {})
    if "classes" in fields and values.dtype.kind != "f":
        fields["file type"] = "ENVI Classification"
    if like.wavelengths is not None and "envi" not in like.tags:
        fields["wavelength units"] = unit_of(like.wavelengths)
    if like.channels == "colour":
        fields.setdefault("default bands", [1, 2, 3])
    for field, key in _OF_BANDS.items():
        numbers = getattr(like, field)
        if numbers is not None and not (
            field == "gains" and np.array_equal(numbers, [_reflectance_gain(fields)])
        ):
            fields[key] = np.broadcast_to(numbers * 1, fields["bands"]).tolist()
    if like.divisor:
        fields[_DIVISOR] = like.divisor
    if like.no_data is not None:
        fields["data ignore value"] = f"{like.no_data:.17g}"
    lines = ["ENVI", *(f"{_plain(key)} = {_field(key, value)}" for key, value in fields.items())]
    *headers, data = files_to_write(path)
    with ExitStack() as stack:
        for name in headers:
            header = stack.enter_context(writing(name))
            header.write("\n".join([*lines, ""]).encode())
            header.flush()
        order = _AXES[interleave][: len(values.shape)]
        values.write(stack.enter_context(writing(data)), order)


def _beside(path: Path, names: list[str]) -> list[Path]:
    """Those of these files that lie in its folder, in upper or lower case."""
    found = {file.name.casefold(): file for file in path.parent.glob("*")}
    return [file for name in names if (file := found.get(name.casefold())) and file.is_file()]


def _data_of(header: Path) -> list[Path]:
    """The files that it may describe. One with a header of its own is not among them."""
    files = _beside(header, [header.stem + suffix for suffix in DATA_SUFFIXES])
    free = [file for file in files if _beside(file, [f"{file.name}.hdr"]) in ([], [header])]
    return free or [file for file in files if header.exists()][:1]


def _numbers(items: Any) -> Floats:
    return np.array([float(item) for item in np.ravel(items) if item])


def _reflectance_gain(header: dict[str, Any]) -> float:
    factor = _numbers(header.get(_REFLECTANCE, []))
    return 1 / float(factor[0]) if factor.any() else 0.0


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
