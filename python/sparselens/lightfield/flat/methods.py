"""The methods of `reconstruct`, and the models that fit each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from sparselens._arrays import check_method
from sparselens.inverse.prior import SparsePrior
from sparselens.io.models import ModelSource, load_shipped, resolved
from sparselens.learn import LearnedDictionary
from sparselens.learn.incoherent import sensing_sketch
from sparselens.lightfield.flat.block_lasso import apply_block_lasso
from sparselens.lightfield.flat.covariance import Covariance, power_law, white
from sparselens.lightfield.flat.step import LensletStep
from sparselens.optics import Response

METHODS = ("default", "dlis", "wiener", "least-squares")

_SAME_CAMERA = 0.15
"""The most that two sketches of one camera's matrix differ, between simulators or measurements."""


@dataclass(frozen=True)
class Method:
    covariance: Covariance
    """Of the first, linear estimate."""
    refine: Callable[[LensletStep], None]
    is_default: bool = False


def choose_method(name: str | None, source: ModelSource, response: Response) -> Method:
    """Refuses a model that is for another method or another camera."""
    check_method(name, METHODS)
    model = resolved(source)
    if model is not None:
        if not isinstance(model, SparsePrior | LearnedDictionary):
            raise ValueError("the model is for another job; use one from `train plenoptic`")
        fitting = "default" if isinstance(model, SparsePrior) else "dlis"
        if name not in (None, fitting):
            raise ValueError(f"the model is for the method {fitting}, not {name}")
        name = fitting
    if name in ("wiener", "least-squares"):
        return Method(power_law if name == "wiener" else white, lambda step: None)

    model = model or load_shipped("dlis" if name == "dlis" else "prior")
    if isinstance(model, SparsePrior):
        return Method(power_law, partial(LensletStep.refine, prior=model), is_default=True)
    assert isinstance(model, LearnedDictionary)
    check_camera(model, response, "the shipped dlis model" if source is None else "the model")
    return Method(power_law, partial(apply_block_lasso, model=model))


@lru_cache(maxsize=2)
def check_camera(model: LearnedDictionary, response: Response, name: str) -> None:
    if model.about.get("learner") != "dlis":
        raise ValueError(f"{name} was not trained for a camera: it comes from another learner")
    trained, shape = tuple(model.about["sensing_shape"]), response.blocks.shape[2:]
    advice = (
        "train one for this camera with `sparselens train plenoptic`, or use the default method"
    )
    if trained != shape:
        raise ValueError(
            f"{name} is for another camera, with {trained[0]} pixels and {trained[1]} samples a "
            f"lenslet, where this one has {shape[0]} and {shape[1]}; {advice}"
        )
    difference = np.linalg.norm(
        sensing_sketch(response.blocks[1, 1]) - model.about["sensing_sketch"]
    )
    if difference > _SAME_CAMERA:
        raise ValueError(
            f"{name} is for another camera, whose response differs by {difference:.0%}; {advice}"
        )
