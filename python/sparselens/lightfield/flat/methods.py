"""The methods of `reconstruct`, and the models that fit each."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sparselens.inverse.priors.network import SparsePrior
from sparselens.io.models import ModelSource, choose_model, load_shipped
from sparselens.learn import LearnedDictionary
from sparselens.learn.dlis_learning import sensing_sketch
from sparselens.lightfield.flat.block_lasso import apply_block_lasso
from sparselens.lightfield.flat.estimate import Estimate
from sparselens.lightfield.flat.system import Covariance, power_law, white
from sparselens.optics import Response

METHODS = {"default": SparsePrior, "dlis": LearnedDictionary, "wiener": None, "least-squares": None}

_SAME_CAMERA = 0.15
"""The most that two sketches of one camera's matrix differ, between simulators or measurements."""


@dataclass(frozen=True)
class Method:
    name: str
    model: SparsePrior | LearnedDictionary | None = None

    @property
    def covariance(self) -> Covariance:
        """Of the first, linear estimate."""
        return white if self.name == "least-squares" else power_law

    def refine(self, first: Estimate) -> None:
        if isinstance(self.model, SparsePrior):
            first.refine(self.model)
        elif self.model:
            apply_block_lasso(first, self.model)


def choose_method(name: str | None, source: ModelSource, response: Response) -> Method:
    """Refuses a model that is for another method or another camera."""
    name, model = choose_model(source, "plenoptic", METHODS, name)
    if name == "default":
        return Method(name, model or load_shipped("prior", SparsePrior))
    if name == "dlis":
        model = model or load_shipped("dlis", LearnedDictionary)
        check_camera(model, response, "the shipped dlis model" if source is None else "the model")
    return Method(name, model)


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
