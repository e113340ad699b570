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
    """Read a model or a calibration that `save` wrote, in this release or an earlier one.

    Nothing in the file is unpickled, so loading it runs no code from it.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    Model
        An object of the class that was saved, such as `LearnedDictionary`, `SparsePrior` or
        `optics.Calibration`.

    Raises
    ------
    ValueError
        If the file is damaged, is not a sparselens model, or needs a later release.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> model = sl.ksvd(np.random.default_rng(0).normal(size=(200, 16)), 32, 3, n_iter=2)
    >>> sl.save(model, "atoms.npz")
    >>> loaded = sl.load("atoms.npz")
    >>> type(loaded).__name__, np.array_equal(loaded.dictionary, model.dictionary)
    ('LearnedDictionary', True)
    """
    return read_model(path, KINDS, "this model is a {kind}; upgrade sparselens")
