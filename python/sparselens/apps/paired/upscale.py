"""`upscale` and its training."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_count, check_method, full_scale_for
from sparselens._model import Model, Weights
from sparselens._notes import Progress
from sparselens._runtime import thread_count
from sparselens.apps.paired.training import fit_to_pieces, within
from sparselens.apps.paired.windows import Windows
from sparselens.imageops.colour import LUMA, luma
from sparselens.imageops.orientation import oriented
from sparselens.imageops.resampling import zoomed
from sparselens.imageops.sampling import Images, training_pictures
from sparselens.imageops.tiles import TiledImage, Window
from sparselens.inverse.noise.models import WhiteNoise
from sparselens.inverse.operators.basic import Reduction
from sparselens.inverse.solvers.half_quadratic import FOR_REDUCTION, half_quadratic
from sparselens.io.models import ModelSource, choose_model, load_shipped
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


def upscale(
    image: ArrayLike,
    scale: int,
    *,
    method: str | None = None,
    model: ModelSource = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Give a picture `scale` times the pixels each way.

    RGB gains detail in its luma; other pictures in every channel. `image` and `progress` are as for
    `denoise`.

    Parameters
    ----------
    method : {"default", "yang", "convolutional", "srcnn", "bicubic"}, optional
        "default" is anchored regression; "yang" is one stage of sparse coding (Yang et al., 2010);
        "convolutional" solves for the picture, with learned filters as its prior; "srcnn" is
        a small network, and needs PyTorch.
    model : CoupledModel or path of a model file, optional
        From `train_upscale`, or for "convolutional" from `learn_filters`. By default a shipped one.
    """
    tiled, threads = TiledImage(image), thread_count(n_threads)
    method, chosen = choose_upscaler(scale, method, model)

    sample = tiled.sample()
    spread, peak = float(sample.std()), full_scale_for(float(sample.max()))

    def enlarged(plane: Floats) -> Floats:
        if chosen is None:
            return zoomed(plane, scale)
        if isinstance(chosen, CoupledModel):
            return _projected(_enlarge(plane, chosen, method, threads), plane, scale)
        if isinstance(chosen, Weights):
            from sparselens.cnn.srcnn import correction

            bicubic = zoomed(plane, scale)
            return bicubic + peak * correction(chosen.arrays, bicubic / peak, threads)
        operator, prior = Reduction(plane.shape, scale), load_prior(method, chosen, threads)
        start, noise = zoomed(plane, scale), WhiteNoise(plane, 0)
        found = half_quadratic(operator, noise, prior, start, spread, FOR_REDUCTION)
        return operator.fit(plane, found, 1e-5)

    def work(window: Window) -> Floats:
        tile = tiled[window]
        if tile.shape[2] != 3:
            return np.dstack([enlarged(plane) for plane in np.moveaxis(tile, 2, 0)])
        luma = tile @ LUMA
        colours = np.dstack([zoomed(tile[..., c] - luma, scale) for c in range(3)])
        return colours + enlarged(luma)[..., None]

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
    """Learn to undo bicubic reduction by `scale`, from sharp pictures.

    The default model, of `n_atoms` atoms a stage, also serves "yang". With `method` "srcnn", a
    network with filters of these `sizes` is trained for `n_iter` batches, by default 7000.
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

        peak = full_scale_for(max(float(truth.max()) for truth in truths))
        scaled = [(poor / peak, good / peak) for poor, good in zip(estimates, truths, strict=True)]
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


def _enlarge(plane: Floats, model: CoupledModel, method: str, threads: int) -> Floats:
    windows = Windows(scale := model.about["scale"])
    estimate = zoomed(plane, scale)
    for stage, kind in enumerate(["sparse"] if method == "yang" else ["default"] * len(model)):
        estimate += windows.correction(estimate, model, stage, kind, threads)
    return estimate


def _projected(estimate: Floats, plane: Floats, scale: int) -> Floats:
    """Moved toward the pictures whose reduction is `plane`."""
    return estimate + zoomed(plane - zoomed(estimate, 1 / scale), scale)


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
