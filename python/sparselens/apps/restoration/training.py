"""Train a prior for `denoise`, `inpaint`, `deblur` and `restore` on pictures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sparselens._model import Model
from sparselens.coding import split_frequencies
from sparselens.imageops.colour import grey
from sparselens.imageops.sampling import Images, sample_blocks, training_pictures
from sparselens.inverse.priors.network import GREY, GUIDED, SparsePrior
from sparselens.io.images import read_image
from sparselens.io.models import ModelSource, choose_model, load_shipped
from sparselens.learn import LearnedDictionary, ksvd
from sparselens.learn.training import Callback, steps_left, steps_of

DEFAULT_STEPS = {"ksvd": 30, "default": 2000}
_PATCH, _ATOMS, _NONZERO = 8, 256, 5
_LENSLET_SHARE, _GREY_SHARE, _COLOUR_SHARE = 0.28, 0.55, 0.17
_MOST_BYTES = 256 << 20


def train_patches(
    images: Images,
    *,
    method: str = "ksvd",
    n_iter: int | None = None,
    n_atoms: int | None = None,
    init: ModelSource = None,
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
    start = choose_model(
        init, "patches", {"ksvd": LearnedDictionary, "default": SparsePrior}, method
    )[1]
    if seed is None:
        seed = start.about.get("seed", 0) if start else 0
    pictures = training_pictures(images, _PATCH)
    greys = [grey(picture) for picture in pictures]

    if method == "ksvd":
        patches = sample_blocks(greys, _PATCH, seed)
        patches -= patches.mean(axis=1, keepdims=True)
        return ksvd(
            patches,
            n_atoms or (len(start.dictionary) if start else _ATOMS),
            min(_NONZERO, n_atoms or _ATOMS),
            n_iter=steps_left(steps, start),
            init=start,
            seed=seed,
            callback=callback,
            n_threads=n_threads,
        )

    if n_atoms is not None:
        raise ValueError("n_atoms only applies to the method ksvd")
    from sparselens.cnn import tasks
    from sparselens.cnn.train_prior import train_prior
    from sparselens.lightfield.flat.training import assorted_responses, lenslet_task

    # The camera keeps its share, so that the result still serves `reconstruct`.
    shares = [
        (lenslet_task(greys, assorted_responses()), _LENSLET_SHARE),
        (tasks.grey_task(greys), _GREY_SHARE),
    ]
    if colours := [picture for picture in pictures if picture.shape[2:] == (3,)]:
        shares.append((tasks.colour_task(colours), _COLOUR_SHARE))
    start = start or load_shipped("prior", SparsePrior)
    n_heads = 1 + (GUIDED if colours else GREY)
    return train_prior(
        shares, n_heads, steps, init=start, seed=seed, callback=callback, n_threads=n_threads
    )


class DetailFiles(Sequence[Any]):
    """The high frequencies of picture files, to learn filters from more than fits in memory."""

    def __init__(self, files: list[Path], least: int, variable: str | None) -> None:
        self.files, self.least, self.variable = files, least, variable
        self.held: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: Any) -> Any:
        if index in self.held:
            return self.held[index]
        file = self.files[index]
        (picture,) = training_pictures({str(file): read_image(file, self.variable)}, self.least)
        detail = split_frequencies(grey(picture))[1]
        if detail.nbytes + sum(one.nbytes for one in self.held.values()) < _MOST_BYTES:
            self.held[index] = detail
        return detail
