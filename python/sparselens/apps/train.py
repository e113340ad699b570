"""Train the models of `reconstruct` on pictures."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_image
from sparselens.apps.methods import check_camera
from sparselens.apps.plenoptic import CameraSource, response_of
from sparselens.inverse.prior import SparsePrior
from sparselens.io.models import Model, load_shipped
from sparselens.learn import LearnedDictionary, dlis
from sparselens.optics import Response

DEFAULT_STEPS = {"dlis": 100, "default": 2000}
_DLIS_SNR = 55
"""Atoms learned at the paper's 40 dB lack the detail that a quieter sensor shows."""
_DLIS_SETTINGS = ("delta", "snr", "alpha", "batch_size", "literal", "seed")
_MOST_VALUES = 1 << 27
_BLOCKS_A_BLOCK = 16
"""How many shifted, turned and mirrored blocks to take for each block's area of the pictures."""


def train_plenoptic(
    images: Iterable[ArrayLike] | Mapping[str, ArrayLike],
    *,
    camera: CameraSource = None,
    matrix: ArrayLike | None = None,
    method: str = "dlis",
    n_iter: int | None = None,
    n_atoms: int | None = None,
    from_scratch: bool = False,
    resume: Model | None = None,
    seed: int | None = None,
    callback: Callable[[int, Callable[[], Any]], None] | None = None,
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
        pictures, and needs PyTorch.
    n_iter : int, optional
        Batches in all, counting those of `resume`. By default 100 for "dlis", or else 2000.
    from_scratch : bool
        With "default", start from random weights. Without a camera, train for assorted ones.
    resume : model, optional
        What ``snapshot()`` returned in ``callback(steps_done, snapshot)`` during an earlier run.
        Its settings, the seed among them, are kept.
    """
    if method not in DEFAULT_STEPS:
        raise ValueError(
            f"only the methods {' and '.join(DEFAULT_STEPS)} have models; got {method!r}"
        )
    if resume and not isinstance(resume, LearnedDictionary if method == "dlis" else SparsePrior):
        raise ValueError(f"the model to resume is not for the method {method}")
    steps = DEFAULT_STEPS[method] if n_iter is None else n_iter
    if steps < 1:
        raise ValueError(f"n_iter must be at least 1; got {steps}")
    response = response_of(camera, matrix)
    size = response.block_size
    if not isinstance(images, Mapping):
        images = {f"picture {number}": image for number, image in enumerate(images)}
    pictures = [_grey(image, name, size) for name, image in images.items()]
    if not pictures:
        raise ValueError("there are no pictures to train on")

    if method == "dlis":
        dlis_options |= {} if seed is None else {"seed": seed}
        assert not isinstance(resume, SparsePrior)
        settings: dict[str, Any] = {"snr": _DLIS_SNR, "seed": 0} | _settings_of(
            resume, response, dlis_options
        )
        return dlis(
            sample_blocks(pictures, size, settings["seed"]),
            response.matrix,
            n_atoms or (len(resume.dictionary) if resume else size**2),
            n_iter=max(0, steps - (len(resume.history) if resume and resume.state else 0)),
            init=resume,
            callback=callback,
            n_threads=n_threads,
            **settings,
        )

    if dlis_options or n_atoms is not None:
        raise ValueError(f"{next(iter(dlis_options), 'n_atoms')} only applies to the method dlis")
    from sparselens.cnn.train_prior import assorted_responses, train_prior

    any_camera = from_scratch and camera is None and matrix is None
    init = resume or (None if from_scratch else load_shipped("prior"))
    assert not isinstance(init, LearnedDictionary)
    if seed is None:
        seed = resume.about["seed"] if resume else 0
    responses = assorted_responses() if any_camera else [(response, 1.0)]
    return train_prior(
        pictures, responses, steps, init=init, seed=seed, callback=callback, n_threads=n_threads
    )


def _settings_of(
    resume: LearnedDictionary | None, response: Response, given: dict[str, Any]
) -> dict[str, Any]:
    """The given settings, with those of the run to resume. The two must agree."""
    if resume is None:
        return given
    check_camera(resume, response, "the model to resume")
    stored = {name: resume.about[name] for name in _DLIS_SETTINGS}
    stored["snr"] = np.inf if stored["snr"] is None else stored["snr"]
    for name, value in given.items():
        if stored.get(name, value) != value:
            raise ValueError(f"the run to resume has {name} = {stored[name]}, not {value}")
    return given | stored


def sample_blocks(pictures: list[Floats], size: int, seed: int) -> Floats:
    """Random blocks of grey pictures as rows, each turned and mirrored at random."""
    rng = np.random.default_rng(seed)
    places = np.array([(p.shape[0] - size + 1) * (p.shape[1] - size + 1) for p in pictures])
    area = sum(picture.size for picture in pictures)
    count = min(
        max(_BLOCKS_A_BLOCK * area // size**2, 8 * size**2), _MOST_VALUES // size**2, 200_000
    )
    blocks = np.empty((count, size, size), np.float32)
    sources = rng.choice(len(pictures), count, p=places / places.sum())
    for block, source, (y, x, pose) in zip(blocks, sources, rng.random((count, 3)), strict=True):
        picture = pictures[source]
        top, left = (int(t * (n - size + 1)) for t, n in zip((y, x), picture.shape, strict=True))
        cut = picture[top : top + size, left : left + size]
        mirror_rows, mirror_columns, transpose = (int(8 * pose) >> bit & 1 for bit in range(3))
        block[:] = (cut.T if transpose else cut)[:: 1 - 2 * mirror_rows, :: 1 - 2 * mirror_columns]
    return blocks.reshape(count, -1)


def _grey(image: ArrayLike, name: str, size: int) -> Floats:
    picture = as_image(image, name)
    if min(picture.shape[:2]) < size:
        raise ValueError(
            f"{name} has shape {picture.shape}, smaller than a lenslet's {size}x{size}"
        )
    return (picture.mean(axis=2) if picture.ndim == 3 else picture).astype(np.float32)
