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
    """Learn a model for `reconstruct` from sharp pictures, for one plenoptic camera.

    Parameters
    ----------
    images : iterable of array_like, or mapping of str to array_like
        The training pictures, each at least one lenslet in size. Colour is converted to grey. The
        keys of a mapping name the pictures in error messages.
    camera : Camera, Response or path, optional
        The camera, its light-field PSF, or a camera file. By default, the reference camera.
    matrix : array_like, shape (n_pixels, n_samples), optional
        In place of `camera`, the matrix that maps the object samples under one lenslet to the
        sensor pixels behind it. Both are square, and flattened in row-major order.
    method : {"dlis", "default"}, default "dlis"
        "dlis" learns a dictionary with `dlis`. "default" fine-tunes the default prior, a small
        convolutional network, to the camera and the pictures. That needs PyTorch, and the tuned
        prior serves only `reconstruct`.
    n_iter : int, optional
        Total number of batches, counting those that `resume` has had. By default 100 for "dlis" and
        2000 for "default".
    n_atoms : int, optional
        For "dlis" only, the number of atoms. By default as many as `resume` has, or else as many as
        there are object samples under one lenslet.
    from_scratch : bool, default False
        With "default", start from random weights in place of the shipped ones. If neither `camera`
        nor `matrix` is given, the network is then trained for an assortment of cameras.
    resume : LearnedDictionary, SparsePrior or path, optional
        A snapshot of an earlier run to continue, or its file. Its settings, the seed among them,
        are kept.
    seed : int, optional
        Seed of the random sampling. By default that of `resume`, or else 0.
    callback : callable, optional
        Called after each step as ``callback(steps_done, snapshot)``, where ``snapshot()`` returns
        the model so far.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.
    **dlis_options : dict
        For "dlis" only, further keyword arguments of `dlis`: ``delta``, ``snr``, ``alpha``,
        ``batch_size``, ``literal`` and ``p``. Here ``snr`` is 55 dB by default.

    Returns
    -------
    LearnedDictionary or SparsePrior
        A dictionary for "dlis", or a network for "default". Pass it to `reconstruct` as `model`.

    Raises
    ------
    ValueError
        If a picture is too small, if an option does not apply to the method, or if `resume` was
        trained with another method, camera or settings.

    References
    ----------
    I. Tošić, S. A. Shroff and K. Berkner, "Dictionary learning for incoherent sampling with
    application to plenoptic imaging", ICASSP, 2013.

    Examples
    --------
    >>> import sparselens as sl
    >>> from skimage import data
    >>> from sparselens.optics import Camera, Lenslets, MainLens, Sensor
    >>> camera = Camera(500, 12, Lenslets(48, 0.68), Sensor(3), MainLens(30, 2.2, 500))
    >>> model = sl.train_plenoptic([data.astronaut()[:128, 128:256]], camera=camera, n_iter=5)
    >>> model.dictionary.shape
    (144, 144)
    >>> scene = data.camera()[100:196, 200:296]
    >>> sensor = sl.simulate(scene, camera=camera, snr=50)
    >>> sl.compare(scene, sl.reconstruct(sensor, camera=camera, model=model)).psnr > 23
    True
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
