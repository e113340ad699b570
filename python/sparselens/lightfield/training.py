"""Train the models of `reconstruct` on pictures."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens._model import Model
from sparselens.imageops.colour import grey
from sparselens.imageops.sampling import Images, sample_blocks, training_pictures
from sparselens.inverse.priors.network import SparsePrior
from sparselens.io.models import ModelSource, choose_model, load_shipped
from sparselens.learn import LearnedDictionary, dlis
from sparselens.learn.training import Callback, steps_left, steps_of
from sparselens.lightfield.cameras import CameraSource, response_of
from sparselens.lightfield.flat.methods import METHODS, check_camera
from sparselens.optics import Response

DEFAULT_STEPS = {"dlis": 100, "default": 2000}
_DLIS_SNR = 55
"""Atoms learned at the paper's 40 dB lack the detail that a quieter sensor shows."""
_DLIS_SETTINGS = ("delta", "snr", "alpha", "batch_size", "literal", "p", "seed")


def train_plenoptic(
    images: Images,
    *,
    camera: CameraSource = None,
    matrix: ArrayLike | None = None,
    method: str = "dlis",
    n_iter: int | None = None,
    n_atoms: int | None = None,
    from_scratch: bool = False,
    resume: ModelSource = None,
    seed: int | None = None,
    callback: Callback | None = None,
    n_threads: int | None = None,
    **dlis_options: Any,
) -> Model:
    """Learn a model from sharp pictures, for a camera given as for `simulate`.

    Parameters
    ----------
    images : pictures, or a mapping to them from the names that errors should use
    method : {"dlis", "default"}
        "dlis" learns `n_atoms` atoms, by default one a sample of a block, and passes
        `dlis_options` to `sparselens.dlis`. "default" tunes the shipped prior to the camera and the
        pictures, for `reconstruct` alone, and needs PyTorch.
    n_iter : int, optional
        Batches in all, counting those of `resume`. By default 100 for "dlis", or else 2000.
    from_scratch : bool
        With "default", start from random weights. Without a camera, train for assorted ones.
    resume : model, optional
        What ``snapshot()`` returned in ``callback(steps_done, snapshot)`` during an earlier run.
        Its settings, the seed among them, are kept.
    """
    steps = steps_of(method, DEFAULT_STEPS, n_iter)
    earlier = choose_model(resume, "plenoptic", METHODS, method)[1]
    response = response_of(camera, matrix)
    size = response.block_size
    pictures = [grey(picture) for picture in training_pictures(images, size)]

    if method == "dlis":
        dlis_options |= {} if seed is None else {"seed": seed}
        settings: dict[str, Any] = {"snr": _DLIS_SNR, "seed": 0}
        settings |= _settings_of(earlier, response, dlis_options)
        return dlis(
            sample_blocks(pictures, size, settings["seed"]),
            response.matrix,
            n_atoms or (len(earlier.dictionary) if earlier else size**2),
            n_iter=steps_left(steps, earlier),
            init=earlier,
            callback=callback,
            n_threads=n_threads,
            **settings,
        )

    if dlis_options or n_atoms is not None:
        raise ValueError(f"{next(iter(dlis_options), 'n_atoms')} only applies to the method dlis")
    from sparselens.cnn.train_prior import train_prior
    from sparselens.lightfield.flat.training import assorted_responses, lenslet_task

    any_camera = from_scratch and camera is None and matrix is None
    init = earlier or (None if from_scratch else load_shipped("prior", SparsePrior))
    if seed is None:
        seed = earlier.about["seed"] if earlier else 0
    responses = assorted_responses() if any_camera else [(response, 1.0)]
    tasks = [(lenslet_task(pictures, responses), 1.0)]
    return train_prior(
        tasks, 1, steps, init=init, seed=seed, callback=callback, n_threads=n_threads
    )


def _settings_of(
    resume: LearnedDictionary | None, response: Response, given: dict[str, Any]
) -> dict[str, Any]:
    """The given settings, with those of the run to resume. The two must agree."""
    if resume is None:
        return given
    check_camera(resume, response, "the model to resume")
    stored = {name: resume.about[name] for name in _DLIS_SETTINGS if name in resume.about}
    stored["snr"] = np.inf if stored["snr"] is None else stored["snr"]
    for name, value in given.items():
        if stored.get(name, value) != value:
            raise ValueError(f"the run to resume has {name} = {stored[name]}, not {value}")
    return given | stored
