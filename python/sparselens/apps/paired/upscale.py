"""`upscale` and its training."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_count, check_method
from sparselens._model import Model, Weights
from sparselens._notes import Progress
from sparselens._runtime import thread_count
from sparselens.apps.frames import over_frames
from sparselens.apps.paired.gate import Shares, peaks_of, shares_for
from sparselens.apps.paired.training import fit_to_pieces, within
from sparselens.apps.paired.windows import Windows
from sparselens.imageops.colour import LUMA, luma, spread_of
from sparselens.imageops.orientation import oriented
from sparselens.imageops.resampling import zoomed
from sparselens.imageops.sampling import Images, training_pictures
from sparselens.imageops.tiles import TiledImage, Window
from sparselens.inverse.noise.models import WhiteNoise
from sparselens.inverse.operators.basic import Reduction
from sparselens.inverse.solvers.half_quadratic import FOR_REDUCTION, half_quadratic
from sparselens.io.models import ModelSource, choose_model, load_shipped
from sparselens.io.picture import Picture
from sparselens.io.priors import load_prior
from sparselens.learn import LearnedFilters
from sparselens.learn.coupled_fit import Design, Pairs, stacked
from sparselens.learn.coupled_model import CoupledModel

METHODS = {
    "default": CoupledModel,
    "yang": CoupledModel,
    "convolutional": LearnedFilters,
    "srcnn": Weights,
    "bicubic": CoupledModel,
}
SHIPPED_SCALES = (2, 3, 4)

_TILE, _MARGIN, _MOST_SCALE = 512, 16, 8
_STAGES, _ATOMS, _BATCHES = 4, 272, 7000
_CELLS, _ZOOMS = 4_000_000, (1.0, 0.8)
"""Training takes up to this many cells, from the pictures turned every way and at these sizes."""
_USUAL_SPREAD = 0.19
"""SRCNN's biases depend on the units, so it sees every picture with this standard deviation."""


@over_frames
def upscale(
    image: ArrayLike | Picture,
    scale: int,
    *,
    method: str | None = None,
    model: ModelSource = None,
    channels: str | None = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Enlarge a picture by a whole factor, with sharper detail than interpolation gives.

    The models are trained to undo bicubic downsampling. The default method holds back where a
    picture looks aliased, noisy or merely rounded; the others do not. An RGB picture gains new
    detail in its luma only; any other gains it in every channel.

    Parameters
    ----------
    image : array_like or Picture, shape (height, width) or (height, width, channels)
        uint8 values are divided by 255 and uint16 values by 65535; other types are taken as they
        are. Masked values and NaN are missing data, and are NaN in the result. A `Picture` may be a
        stack, whose frames are processed one at a time.
    scale : int
        The factor for the height and the width, from 2 to 8. Models are shipped for 2, 3 and 4.
        Other factors need a `model`, or the method "convolutional" or "bicubic".
    method : {"default", "yang", "convolutional", "srcnn", "bicubic"}, optional
        "default" is anchored regression. "yang" is one stage of sparse coding in a coupled
        dictionary. "convolutional" inverts the downsampling, with convolutional sparse coding as
        its prior. "srcnn" is a small convolutional network, and needs PyTorch. "bicubic" only
        interpolates. By default, the method that `model` is for, or else "default".
    model : CoupledModel, Weights, LearnedFilters or path, optional
        A model from `train_upscale` or, for "convolutional", from `learn_filters`; or its file. By
        default, a shipped one.
    channels : {"colour", "spectral", "independent"}, optional
        What the channels are. Independent ones are processed one at a time. By default a `Picture`
        says; an array's are colour if there are three, and spectral if there are more than four.
    progress : callable, optional
        Called as ``progress(done, total)`` with the number of tiles finished and the number in all.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray, shape (scale * height, scale * width[, channels])
        The enlarged picture, which is not clipped. It is float32 if `image` is, and float64
        otherwise.

    Raises
    ------
    ValueError
        If there is no model for `scale`, or if `model` is for another scale, method or job.

    References
    ----------
    J. Yang, J. Wright, T. S. Huang and Y. Ma, "Image super-resolution via sparse representation",
    IEEE Transactions on Image Processing, 2010.

    C. Dong, C. C. Loy, K. He and X. Tang, "Image super-resolution using deep convolutional
    networks", IEEE Transactions on Pattern Analysis and Machine Intelligence, 2016.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> from PIL import Image
    >>> from skimage import data
    >>> truth = data.camera()[100:196, 200:296]
    >>> small = np.array(Image.fromarray(truth).resize((48, 48), Image.Resampling.BICUBIC))
    >>> large, bicubic = sl.upscale(small, 2), sl.upscale(small, 2, method="bicubic")
    >>> large.shape, sl.compare(truth, large).psnr > sl.compare(truth, bicubic).psnr + 1
    ((96, 96), True)
    """
    tiled, threads = TiledImage(image), thread_count(n_threads)
    method, chosen = choose_upscaler(scale, method, model)

    sample = tiled.sample()
    spread = spread_of(sample)
    # Without the gate, a coupled model's detail is followed by one step of back-projection.
    shares = Shares(detail=1, misfit=1, peaks=0, finest=0, colour=0)
    if method == "default":
        shares = shares_for(tiled.stored, scale, load_shipped("upscale-gate", Weights).arrays)

    def enlarged(plane: Floats) -> Floats:
        start = zoomed(plane, scale)
        if chosen is None or spread == 0:
            return start
        if isinstance(chosen, CoupledModel):
            estimate, peaks = estimate_by_stages(start, chosen, method, threads), peaks_of(plane)
            linear = shares.misfit * (plane - zoomed(estimate, 1 / scale))
            linear += shares.peaks * peaks + shares.finest * peaks_of(peaks)
            return start + shares.detail * (estimate - start) + zoomed(linear, scale)
        if isinstance(chosen, Weights):
            from sparselens.cnn.srcnn import correction

            unit = spread / _USUAL_SPREAD
            return start + unit * correction(chosen.arrays, start / unit, threads)
        operator, prior = Reduction(plane.shape, scale), load_prior(method, chosen, threads)
        found = half_quadratic(operator, WhiteNoise(plane, 0), prior, start, spread, FOR_REDUCTION)
        return operator.fit(plane, found, 1e-5)

    def work(window: Window) -> Floats:
        tile = tiled[window]
        if channels != "colour":
            return np.dstack([enlarged(plane) for plane in np.moveaxis(tile, 2, 0)])
        luma = tile @ LUMA
        colours = [tile[..., c] - luma for c in range(3)]
        if shares.colour:
            colours = [one + shares.colour * peaks_of(one) for one in colours]
        return np.dstack([zoomed(one, scale) for one in colours]) + enlarged(luma)[..., None]

    return tiled.by_tiles(work, _TILE, _MARGIN, progress, scale)


def choose_upscaler(
    scale: int, method: str | None, source: ModelSource
) -> tuple[str, Model | None]:
    method, model = choose_model(source, "upscale", METHODS, method)
    as_count(scale, "scale", 2, _MOST_SCALE)
    if method == "convolutional":
        return method, model or load_shipped("filters", LearnedFilters)
    if model is not None and model.about["scale"] != scale:
        raise ValueError(f"the model is for scale {model.about['scale']}, not {scale}")
    if method == "bicubic":
        return method, None
    if model is None and scale not in SHIPPED_SCALES:
        raise ValueError(
            f"there is no model for scale {scale}: the shipped ones are for 2, 3 and 4; "
            f"make one with `train upscale --scale {scale}`"
        )
    name = "srcnn" if method == "srcnn" else "upscale"
    return method, model or load_shipped(f"{name}{scale}", METHODS[method])


def train_upscale(
    images: Images,
    scale: int,
    *,
    method: str | None = None,
    n_atoms: int | None = None,
    sizes: Sequence[int] = (9, 3, 5),
    n_iter: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> CoupledModel | Weights:
    """Learn a model for `upscale`, which undoes bicubic downsampling, from sharp pictures.

    Parameters
    ----------
    images : iterable of array_like, or mapping of str to array_like
        The training pictures, each at least ``12 * scale`` pixels high and wide. Only the luma of a
        colour picture is used. The keys of a mapping name the pictures in error messages.
    scale : int
        The factor of enlargement, from 2 to 8.
    method : {"default", "yang", "srcnn"}, optional
        "default", which is used if none is given, and "yang" learn the same four stages of coupled
        dictionaries, which serve both methods of `upscale`. "srcnn" trains a small convolutional
        network, and needs PyTorch.
    n_atoms : int, optional
        Number of atoms in each stage, by default 272. Not for "srcnn".
    sizes : sequence of int, default (9, 3, 5)
        For "srcnn", the width of the filters in each layer: at least two odd numbers.
    n_iter : int, optional
        For "srcnn" only, the number of batches, by default 7000.
    seed : int, default 0
        Seed of the random sampling.
    progress : callable, optional
        Called as ``progress(done, total)`` as the training advances.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    CoupledModel or Weights
        The coupled dictionaries, or for "srcnn" the weights of the network. Pass it to `upscale` as
        `model`.

    Raises
    ------
    ValueError
        If a picture is too small, or if `n_atoms` or `n_iter` does not apply to the method.

    Examples
    --------
    Even a tiny model, learned from another picture, beats bicubic interpolation.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from PIL import Image
    >>> from skimage import data
    >>> model = sl.train_upscale([data.astronaut()[64:128, 192:256]], 2, n_atoms=8)
    >>> truth = data.camera()[100:196, 200:296]
    >>> small = np.array(Image.fromarray(truth).resize((48, 48), Image.Resampling.BICUBIC))
    >>> large, bicubic = sl.upscale(small, 2, model=model), sl.upscale(small, 2, method="bicubic")
    >>> sl.compare(truth, large).psnr > sl.compare(truth, bicubic).psnr
    True
    """
    is_network = check_method(method, ("default", "yang", "srcnn")) == "srcnn"
    if len(sizes) < 2 or any(as_count(size, "sizes") % 2 == 0 for size in sizes):
        raise ValueError(f"sizes must be at least two odd numbers; got {sizes}")
    if (n_atoms if is_network else n_iter) is not None:
        raise ValueError("atoms are for the default method, and iterations for srcnn")
    as_count(scale, "scale", 2, _MOST_SCALE)
    threads, windows = thread_count(n_threads), Windows(scale)
    truths = _varied([luma(p) for p in training_pictures(images, 12 * scale)], scale, seed)
    estimates = [zoomed(zoomed(truth, 1 / scale), scale) for truth in truths]
    if is_network:
        from sparselens.cnn.srcnn import train

        unit = float(np.mean([truth.std() for truth in truths])) / _USUAL_SPREAD or 1
        scaled = [(poor / unit, good / unit) for poor, good in zip(estimates, truths, strict=True)]
        weights, gains = train(scaled, sizes, n_iter or _BATCHES, seed, progress, threads)
        history = np.array(gains, [("gain_db", np.float32)])
        return Weights.of(weights, history, job="upscale", scale=int(scale))
    design = Design(32, 12, 24, n_atoms or _ATOMS, 2, 2, whitening=0.3, symmetric=True)

    def pairs(index: int) -> Pairs:
        return windows.pairs(estimates[index], truths[index] - estimates[index])

    stages: list[CoupledModel] = []
    view = windows.view()
    for stage in range(_STAGES):
        for estimate in estimates if stage else ():
            estimate += windows.correction(estimate, stages[-1], 0, "default", threads)
        pieces = [partial(pairs, index) for index in range(len(truths))]
        part = within(progress, stage, _STAGES)
        stages.append(fit_to_pieces(pieces, design, view, seed + stage, threads, part))
    return stacked(stages, job="upscale", scale=int(scale))


def estimate_by_stages(bicubic: Floats, model: CoupledModel, method: str, threads: int) -> Floats:
    windows, estimate = Windows(model.about["scale"]), bicubic
    for stage, kind in enumerate(["sparse"] if method == "yang" else ["default"] * len(model)):
        estimate = estimate + windows.correction(estimate, model, stage, kind, threads)
    return estimate


def _varied(planes: list[Floats], scale: int, seed: int) -> list[Floats]:
    """Turned, shifted and shrunk copies, of whole cells. Those of a picture stay together."""
    rng = np.random.default_rng(seed)
    copies = _CELLS * scale**2 / sum(plane.size for plane in planes)
    varied: list[Floats] = []
    for plane in planes:
        for number in range(min(max(round(copies), 1), 32)):
            zoom = _ZOOMS[(number + number // 8) % 2] if number else 1
            copy = oriented(zoomed(plane, zoom), number + len(varied) // 8)
            side = scale * int(np.sqrt(_CELLS / len(planes)) + 12)
            shape = [min(side, (n - scale + 1) // scale * scale) for n in copy.shape]
            top, left = (rng.integers(n - m + 1) for n, m in zip(copy.shape, shape, strict=True))
            varied.append(copy[top : top + shape[0], left : left + shape[1]])
    return varied
