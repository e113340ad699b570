"""Train a prior for `denoise`, `inpaint`, `deblur` and `restore` on pictures."""

from sparselens.inverse.prior import GREY, GUIDED, SparsePrior
from sparselens.io.models import Model, load_shipped
from sparselens.learn import LearnedDictionary, ksvd
from sparselens.learn.pictures import (
    Callback,
    Pictures,
    grey,
    sample_blocks,
    steps_of,
    training_pictures,
)
from sparselens.learn.training import steps_left

DEFAULT_STEPS = {"ksvd": 30, "default": 2000}
_PATCH, _ATOMS, _NONZERO = 8, 256, 5
_LENSLET_SHARE, _GREY_SHARE, _COLOUR_SHARE = 0.28, 0.55, 0.17


def train_patches(
    images: Pictures,
    *,
    method: str = "ksvd",
    n_iter: int | None = None,
    n_atoms: int | None = None,
    init: Model | None = None,
    seed: int | None = None,
    callback: Callback | None = None,
    n_threads: int | None = None,
) -> Model:
    """Learn a prior from clean pictures.

    Parameters
    ----------
    images : pictures, or a mapping to them from the names that errors should use
    method : {"ksvd", "default"}
        "ksvd" learns `n_atoms` atoms of 8x8, by default 256. "default" tunes the shipped prior,
        which gives better pictures, takes longer and needs PyTorch.
    n_iter : int, optional
        By default 30 passes for "ksvd", or else 2000 batches.
    init : model, optional
        Where to start. What ``snapshot()`` returned in ``callback(steps_done, snapshot)`` goes on
        with its run and its seed, until it has had `n_iter` steps.
    """
    steps = steps_of(method, DEFAULT_STEPS, n_iter)
    if init and not isinstance(init, LearnedDictionary if method == "ksvd" else SparsePrior):
        raise ValueError(f"the model to start from is not for the method {method}")
    if seed is None:
        seed = init.about.get("seed", 0) if init else 0
    pictures = training_pictures(images, _PATCH)
    greys = [grey(picture) for picture in pictures]

    if method == "ksvd":
        assert init is None or isinstance(init, LearnedDictionary)
        patches = sample_blocks(greys, _PATCH, seed)
        patches -= patches.mean(axis=1, keepdims=True)
        return ksvd(
            patches,
            n_atoms or (len(init.dictionary) if init else _ATOMS),
            min(_NONZERO, n_atoms or _ATOMS),
            n_iter=steps_left(steps, init),
            init=init,
            seed=seed,
            callback=callback,
            n_threads=n_threads,
        )

    if n_atoms is not None:
        raise ValueError("n_atoms only applies to the method ksvd")
    from sparselens.cnn import tasks
    from sparselens.cnn.train_prior import train_prior
    from sparselens.lightfield.flat.task import assorted_responses, lenslet_task

    # The camera keeps its share, so that the result still serves `reconstruct`.
    shares = [
        (lenslet_task(greys, assorted_responses()), _LENSLET_SHARE),
        (tasks.grey_task(greys), _GREY_SHARE),
    ]
    if colours := [picture for picture in pictures if picture.shape[2:] == (3,)]:
        shares.append((tasks.colour_task(colours), _COLOUR_SHARE))
    start = init or load_shipped("prior")
    assert isinstance(start, SparsePrior)
    n_heads = 1 + (GUIDED if colours else GREY)
    return train_prior(
        shares, n_heads, steps, init=start, seed=seed, callback=callback, n_threads=n_threads
    )
