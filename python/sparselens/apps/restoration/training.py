"""Train a prior for `denoise`, `inpaint`, `deblur` and `restore` on pictures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sparselens._model import Model
from sparselens.coding import split_frequencies
from sparselens.imageops.colour import grey
from sparselens.imageops.sampling import Images, sample_blocks, training_pictures
from sparselens.inverse.priors.network import GREY, GUIDED, SparsePrior
from sparselens.io.frames import Frames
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
    """Learn a prior for `denoise`, `inpaint`, `deblur` and `restore` from clean pictures.

    Parameters
    ----------
    images : iterable of array_like, or mapping of str to array_like
        The training pictures, grey or colour, each at least 8x8 pixels. The keys of a mapping name
        the pictures in error messages.
    method : {"ksvd", "default"}, default "ksvd"
        "ksvd" learns a dictionary of grey 8x8 patches. "default" fine-tunes the default prior, a
        small convolutional network, which restores better but takes longer to train and needs
        PyTorch.
    n_iter : int, optional
        Total number of steps, counting those of a run that `init` continues. By default 30 passes
        over the patches for "ksvd", and 2000 batches for "default".
    n_atoms : int, optional
        For "ksvd" only, the number of atoms. By default as many as `init` has, or else 256.
    init : LearnedDictionary, SparsePrior or path, optional
        The model to start from, or its file. A snapshot of an earlier run continues that run, until
        it has had `n_iter` steps.
    seed : int, optional
        Seed of the random sampling. By default that of `init`, or else 0.
    callback : callable, optional
        Called after each step as ``callback(steps_done, snapshot)``, where ``snapshot()`` returns
        the model so far.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    LearnedDictionary or SparsePrior
        A dictionary for "ksvd", or a network for "default". Pass it to a job as `model`.

    Raises
    ------
    ValueError
        If a picture is too small, if `n_atoms` is given with "default", or if `init` is for another
        method.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> model = sl.train_patches([data.astronaut()[:128, 128:256]], n_atoms=64, n_iter=5)
    >>> model.dictionary.shape
    (64, 64)
    >>> clean = data.camera()[100:164, 200:264] / 255
    >>> noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)
    >>> denoised = sl.denoise(noisy, 0.1, model=model)
    >>> sl.compare(clean, denoised).psnr > sl.compare(clean, noisy).psnr + 5
    True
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
        self.frames, self.least = Frames(files, variable), least
        self.names = list(self.frames)
        self.held: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: Any) -> Any:
        if index in self.held:
            return self.held[index]
        name = self.names[index]
        (picture,) = training_pictures({name: self.frames[name]}, self.least)
        detail = split_frequencies(grey(picture))[1]
        if detail.nbytes + sum(one.nbytes for one in self.held.values()) < _MOST_BYTES:
            self.held[index] = detail
        return detail
