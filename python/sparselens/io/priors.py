"""The prior that a method names, from a user's model file or from a shipped one."""

from math import isqrt

import numpy as np

from sparselens._arrays import Floats
from sparselens.inverse.priors.dictionaries import ConvolutionalPrior, DictionaryPrior, KsvdPrior
from sparselens.inverse.priors.network import GREY, NetworkPrior, SparsePrior
from sparselens.inverse.protocols import Prior
from sparselens.io.models import ModelSource, choose_model, load_shipped
from sparselens.learn import LearnedDictionary, LearnedFilters

METHODS = {"default": SparsePrior, "ksvd": LearnedDictionary, "convolutional": LearnedFilters}


def load_prior(
    method: str | None = None, source: ModelSource = None, threads: int = 0, stride: int = 3
) -> Prior:
    """Refuses a model that is for another job. `stride` is that of the patches of "ksvd"."""
    method, model = choose_model(source, "patches", METHODS, method, is_prior)
    if method == "default":
        return NetworkPrior(model or load_shipped("prior", SparsePrior), threads)
    if method == "convolutional":
        return ConvolutionalPrior(load_filters(model), threads)
    if model is None:
        return KsvdPrior(stride, threads)
    return DictionaryPrior(model.dictionary, stride, threads)


def load_filters(source: ModelSource) -> Floats:
    model = choose_model(source, "filters", {"convolutional": LearnedFilters}, fits=is_prior)[1]
    return (model or load_shipped("filters", LearnedFilters)).filters.astype(np.float32)


def is_prior(model: SparsePrior | LearnedDictionary) -> bool:
    """Whether it can denoise a grey picture."""
    if isinstance(model, SparsePrior):
        return model.n_heads > GREY
    if isinstance(model, LearnedFilters):
        return model.filters.ndim == 3
    features = model.dictionary.shape[1]
    return model.about.get("learner") != "dlis" and isqrt(features) ** 2 == features > 4
