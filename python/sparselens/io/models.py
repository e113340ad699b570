"""Model files: one .npz that holds arrays and a JSON header, and never a pickle."""

import json
from dataclasses import fields
from functools import cache
from os import PathLike
from pathlib import Path

import numpy as np

from sparselens import _native
from sparselens._arrays import Array
from sparselens.codec.model import make_codec
from sparselens.inverse.prior import SparsePrior
from sparselens.io.files import FilePath, Refused, reading, writing
from sparselens.learn import CoupledDictionary, CoupledModel, LearnedDictionary, LearnedFilters
from sparselens.learn.weights import Weights
from sparselens.optics import Calibration

Model = LearnedDictionary | SparsePrior | CoupledDictionary | CoupledModel | Calibration | Weights
ModelSource = Model | FilePath | None

FORMAT_VERSION = 1
_KINDS: dict[str, type[Model]] = {
    "calibration": Calibration,
    "weights": Weights,
    "filters": LearnedFilters,
    "dictionary": LearnedDictionary,
    "prior": SparsePrior,
    "coupled dictionary": CoupledDictionary,
    "coupled model": CoupledModel,
}
_MOST_BYTES = 8 << 30
_SHIPPED = Path(__file__).parents[1] / "models"


def save(model: Model, path: FilePath, *, compact: bool = False) -> None:
    """Write a model. `compact` rounds it to float16 and drops the state that resuming needs."""
    kinds = [name for name, kind in _KINDS.items() if isinstance(model, kind)]
    if not kinds:
        raise TypeError(f"cannot save a {type(model).__name__}; give the result of a learner")
    arrays = {name: getattr(model, name) for name in _weight_names(type(model))}
    if compact:
        rounded = set(arrays) - set(getattr(model, "EXACT", ()))
        arrays |= {name: arrays[name].astype(np.float16) for name in rounded}
    elif isinstance(model, LearnedDictionary | CoupledDictionary):
        arrays |= {f"state.{name}": array for name, array in model.state.items()}
    header = json.dumps({"kind": kinds[0], "about": model.about})
    with writing(path) as file:
        np.savez(
            file, format_version=FORMAT_VERSION, sparselens=header, history=model.history, **arrays
        )


def load(path: FilePath) -> Model:
    """Read a model that `save` wrote, in this release or any earlier one."""
    with reading(path, "a sparselens model") as file:
        if file.read(2) != b"PK":
            raise Refused("not a sparselens model, which is an .npz file")
        file.seek(0)
        with np.load(file, allow_pickle=False) as stored:
            if "sparselens" not in stored:
                raise Refused("not a sparselens model: another program wrote it")
            if (version := int(stored["format_version"])) > FORMAT_VERSION:
                raise Refused(f"this model has format version {version}; upgrade sparselens")
            if sum(member.file_size for member in stored.zip.infolist()) > _MOST_BYTES:
                raise Refused(f"a model may hold at most {_MOST_BYTES >> 30} GB")
            header = json.loads(stored["sparselens"].item())
            if header["kind"] not in _KINDS:
                raise Refused(f"this model is a {header['kind']!r}; upgrade sparselens")
            kind = _KINDS[header["kind"]]
            parts = {name: _weights(stored[name], name) for name in _weight_names(kind)}
            state = {n.removeprefix("state."): stored[n] for n in stored if n.startswith("state.")}
            if not stored["history"].dtype.names or not isinstance(header["about"], dict):
                raise ValueError("its history or header has the wrong form")
            extra = {"state": state} if state else {}
            return kind(**parts, **extra, history=stored["history"], about=header["about"])  # type: ignore[arg-type]


def resolved(source: ModelSource) -> Model | None:
    """A model given as itself, or as the path of its file."""
    if source is None or isinstance(source, Model):
        return source
    if not isinstance(source, str | PathLike):
        raise TypeError(f"model must be a model or a path; got a {type(source).__name__}")
    return load(source)


@cache
def load_shipped(name: str) -> Model:
    return load(_SHIPPED / f"{name}.npz")


@cache
def load_codec(version: int) -> _native.Codec:
    """The frozen model of this version of compressed files."""
    with np.load(_SHIPPED / "frozen" / f"codec-v{version}.npz") as arrays:
        return make_codec(arrays)


@cache
def load_codec_filters(version: int) -> Array:
    with np.load(_SHIPPED / "frozen" / f"filters-v{version}.npz") as arrays:
        return arrays["dictionary"].astype(np.float32).reshape(-1, 8, 8)


def _weight_names(kind: type[Model]) -> list[str]:
    return [field.name for field in fields(kind) if field.name not in ("history", "about", "state")]


def _weights(array: Array, name: str) -> Array:
    weights = array.astype(np.promote_types(array.dtype, np.float32), copy=False)
    if not np.isfinite(weights).all():
        raise Refused(f"the model's {name} has NaN or infinity")
    return weights
