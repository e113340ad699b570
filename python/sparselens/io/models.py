"""Model files: one .npz that holds arrays under a kind, with a JSON header and never a pickle.

The classes belong to the layers that use them, which say which kinds they take.
"""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from sparselens import _native
from sparselens._arrays import Array, check_method
from sparselens._model import Model
from sparselens.codec.blocks import make_codec
from sparselens.io.files import FilePath, Refused, reading, writing

ModelSource = Model | FilePath | None
_Kind = TypeVar("_Kind", bound=Model)

FORMAT_VERSION = 1
_MOST_BYTES = 8 << 30


def save(model: Model, path: FilePath, *, compact: bool = False) -> None:
    """Write a model or a calibration to a file, which `load` reads.

    The file is in NumPy's ``.npz`` format, and holds no pickled objects. It replaces an existing
    file only once it has been written in full.

    Parameters
    ----------
    model : Model
        The result of a learner, of a training function or of `calibrate`.
    path : str or path-like
        The file to write. No extension is added, and missing folders are created.
    compact : bool, default False
        Round the weights to float16, and leave out the learner's state. The file is smaller, but
        training cannot resume from it exactly where it stopped.

    Raises
    ------
    TypeError
        If `model` is not a model; a plain array, for example.

    Examples
    --------
    >>> import os
    >>> import numpy as np
    >>> import sparselens as sl
    >>> model = sl.ksvd(np.random.default_rng(0).normal(size=(200, 16)), 32, 3, n_iter=2)
    >>> sl.save(model, "full.npz")
    >>> sl.save(model, "compact.npz", compact=True)
    >>> os.path.getsize("compact.npz") < os.path.getsize("full.npz")
    True
    >>> np.allclose(sl.load("compact.npz").dictionary, model.dictionary, atol=1e-3)
    True
    """
    if not isinstance(model, Model):
        raise TypeError(f"cannot save a {type(model).__name__}; give the result of a learner")
    arrays = {name: getattr(model, name) for name in _weight_names(type(model))}
    if compact:
        rounded = set(arrays) - set(model.EXACT)
        arrays |= {name: arrays[name].astype(np.float16) for name in rounded}
    else:
        arrays |= {f"state.{name}": array for name, array in getattr(model, "state", {}).items()}
    header = json.dumps({"kind": model.KIND, "about": model.about})
    with writing(path) as file:
        np.savez(
            file, format_version=FORMAT_VERSION, sparselens=header, history=model.history, **arrays
        )


def read_model(path: FilePath, kinds: Collection[type[_Kind]], refusal: str) -> _Kind:
    """A file of another kind gets the `refusal`, in which {kind} stands for that."""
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
            if not (kind := {one.KIND: one for one in kinds}.get(header["kind"])):
                raise Refused(refusal.format(kind=repr(header["kind"])))
            parts = {name: _weights(stored[name], name) for name in _weight_names(kind)}
            state = {n.removeprefix("state."): stored[n] for n in stored if n.startswith("state.")}
            if not stored["history"].dtype.names or not isinstance(header["about"], dict):
                raise ValueError("its history or header has the wrong form")
            extra = {"state": state} if state else {}
            return kind(**parts, **extra, history=stored["history"], about=header["about"])  # type: ignore[call-arg]


def as_model(source: ModelSource, kinds: Collection[type[_Kind]], refusal: str) -> _Kind | None:
    """A model of one of these kinds, given as itself or as the path of its file."""
    if isinstance(source, str | PathLike):
        return read_model(source, kinds, refusal)
    if source is not None and not isinstance(source, Model):
        raise TypeError(f"model must be a model or a path; got a {type(source).__name__}")
    if source is not None and type(source) not in kinds:
        raise ValueError(refusal.format(kind=repr(source.KIND)))
    return source  # type: ignore[return-value]


def choose_model(
    source: ModelSource,
    trainer: str,
    methods: Mapping[str, type[Model] | None],
    method: str | None = None,
    fits: Callable[[Any], bool] | None = None,
) -> tuple[str, Any]:
    """A job's method and the model given for it, if any. Every job checks its model here.

    `methods` has the kind of model that each takes, and the first is the default. `trainer` names
    the `train` command that makes such models, and `fits` is any further test of one.
    """
    chosen, advice = check_method(method, list(methods)), f"use one from `train {trainer}`"
    kinds, refusal = list(filter(None, methods.values())), f"the model is for another job; {advice}"
    if (model := as_model(source, kinds, refusal)) is None:
        return chosen, None
    if (job := model.about.get("job", trainer)) != trainer:
        raise ValueError(f"the model is for {job}, not {trainer}; {advice}")
    if fits and not fits(model):
        raise ValueError(refusal)
    fitting = [name for name, kind in methods.items() if kind is type(model)]
    if method not in (None, *fitting):
        raise ValueError(f"the model is for the method {fitting[0]}, not {method}")
    return method or fitting[0], model


@cache
def load_shipped(name: str, kind: type[_Kind]) -> _Kind:
    return read_model(shipped_file(name), [kind], "a shipped model has been replaced")


def shipped_file(name: str) -> Path:
    return Path(__file__).parents[1] / "models" / f"{name}.npz"


@cache
def load_codec(version: int) -> _native.Codec:
    """The frozen model of this version of compressed files."""
    with np.load(shipped_file(f"frozen/codec-v{version}")) as arrays:
        return make_codec(arrays)


@cache
def load_codec_filters(version: int) -> Array:
    with np.load(shipped_file(f"frozen/filters-v{version}")) as arrays:
        return arrays["dictionary"].astype(np.float32).reshape(-1, 8, 8)


def _weight_names(kind: type[Model]) -> list[str]:
    return [field.name for field in fields(kind) if field.name not in ("history", "about", "state")]


def _weights(array: Array, name: str) -> Array:
    weights = array.astype(np.promote_types(array.dtype, np.float32), copy=False)
    if not np.isfinite(weights).all():
        raise Refused(f"the model's {name} has NaN or infinity")
    return weights
