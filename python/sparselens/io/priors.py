"""The methods of `denoise`, `inpaint`, `deblur` and `restore`, and the models that fit each."""

from collections.abc import Callable
from math import isqrt

import numpy as np

from sparselens._arrays import Floats, check_method
from sparselens.inverse.convolutional import with_filters
from sparselens.inverse.denoisers import (
    PlaneDenoiser,
    learn_on_plane,
    with_cascade,
    with_dictionary,
)
from sparselens.inverse.planes import to_planes
from sparselens.inverse.prior import GREY, SparsePrior
from sparselens.io.models import ModelSource, load_shipped, resolved
from sparselens.learn import LearnedDictionary, LearnedFilters

METHODS = ("default", "ksvd", "convolutional")

Prior = Callable[[Floats, float], PlaneDenoiser]
"""Gives the denoiser for a tile, from a first estimate of it and that estimate's noise."""


def choose_prior(method: str | None, source: ModelSource, threads: int, stride: int = 1) -> Prior:
    """Refuses a model that is for another job. `stride` is that of the patches of "ksvd"."""
    check_method(method, METHODS)
    model = resolved(source)
    if model is None and method == "ksvd":
        return lambda image, sigma: with_dictionary(
            learn_on_plane(to_planes(image)[0], sigma, threads), stride, threads
        )

    model = model or load_shipped("filters" if method == "convolutional" else "prior")
    if isinstance(model, LearnedFilters):
        fitting, denoiser = "convolutional", with_filters(filters_of(model), threads)
    elif isinstance(model, SparsePrior) and model.n_heads > GREY:
        fitting, denoiser = "default", with_cascade(model, threads)
    elif isinstance(model, LearnedDictionary) and _is_of_patches(model):
        fitting, denoiser = "ksvd", with_dictionary(model.dictionary, stride, threads)
    else:
        raise ValueError("the model is for another job; this one takes those of `train patches`")
    if method not in (None, fitting):
        raise ValueError(f"the model is for the method {fitting}, not {method}")
    return lambda image, sigma: denoiser


def filters_of(source: ModelSource) -> Floats:
    model = resolved(source) or load_shipped("filters")
    if not isinstance(model, LearnedFilters) or model.filters.ndim != 3:
        raise ValueError("the model is for another job; this one takes those of `train filters`")
    return model.filters.astype(np.float32)


def _is_of_patches(model: LearnedDictionary) -> bool:
    features = model.dictionary.shape[1]
    return model.about.get("learner") != "dlis" and isqrt(features) ** 2 == features > 4
