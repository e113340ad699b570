"""`load`, which alone must know the models of every layer."""

from sparselens._model import Model, Weights
from sparselens.inverse.priors.network import SparsePrior
from sparselens.io.files import FilePath
from sparselens.io.models import read_model
from sparselens.learn import CoupledDictionary, CoupledModel, LearnedDictionary, LearnedFilters
from sparselens.optics import Calibration

KINDS = (
    Calibration,
    CoupledDictionary,
    CoupledModel,
    LearnedDictionary,
    LearnedFilters,
    SparsePrior,
    Weights,
)


def load(path: FilePath) -> Model:
    """Read a model that `save` wrote, in this release or any earlier one."""
    return read_model(path, KINDS, "this model is a {kind}; upgrade sparselens")
