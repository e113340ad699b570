"""`enhance` and its training: a well-exposed picture from one that is too dark or too bright."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, row_bands
from sparselens._notes import Progress
from sparselens._runtime import thread_count
from sparselens.apps.frames import where_visible
from sparselens.apps.paired.training import METHODS, fit_to_pieces
from sparselens.imageops.resampling import interpolated
from sparselens.imageops.sampling import Images, named
from sparselens.imageops.tiles import TiledImage, Window
from sparselens.io.models import ModelSource, choose_model, load_shipped
from sparselens.io.picture import Picture, as_picture
from sparselens.io.stacks import frame_by_frame, plane_by_plane, range_of, white_of
from sparselens.io.streams import Stream
from sparselens.learn.coupled_fit import Design, Pairs, stacked
from sparselens.learn.coupled_model import CoupledModel

_SMALL, _TILE = 384, 512
_BLURS = (0.006, 0.025, 0.1)
"""The local means' standard deviations, as shares of the picture's longer side."""
_GOOD, _FAULTS = 0.48, (0.1, 0.2)
"""The references' brightness, and how far from it the correction begins and is complete."""
_BURNT = (0.04, 0.12)
"""The same for the share of values that are white."""
_PIXELS_A_PICTURE = 40_000
_THIRDS = np.full(3, 1 / 3, np.float32)


def enhance(
    image: ArrayLike | Picture,
    *,
    peak: float | None = None,
    method: str | None = None,
    model: ModelSource = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Turn a dark or an overexposed picture into a well-exposed one.

    The picture is moved toward the look of the model's training references. With the shipped
    models, one that is well exposed already stays as it is. Noise is brightened with the signal.

    Parameters
    ----------
    image : array_like or Picture, shape (height, width) or (height, width, 3)
        A grey or RGB picture, or a `Picture` of a stack of them. Masked values and NaN are NaN in
        the result.
    peak : float, optional
        The value of white, in the units of the array or the file. By default it is found as for
        `compare`.
    method : {"default", "sparse"}, optional
        How the model is applied: by anchored regression, which is the default, or by sparse coding.
    model : CoupledModel or path, optional
        A model from `train_enhance`, or its file. By default, the picture's brightness selects the
        shipped model for dark pictures or the one for bright pictures.
    progress : callable, optional
        Called as ``progress(done, total)`` with the number of tiles finished and the number in all.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray
        The enhanced picture, in the shape of `image`. It runs from 0 to 1 or, for a `Picture`, to
        its peak in the scale of its values. It is float32 if `image` is, and float64 otherwise.

    Raises
    ------
    ValueError
        If the picture is neither grey nor RGB, or if `model` is for another job.

    Examples
    --------
    >>> import sparselens as sl
    >>> from skimage import data
    >>> good = data.astronaut()[::4, ::4] / 255
    >>> dark = 0.1 * good
    >>> sl.compare(good, sl.enhance(dark)).psnr > sl.compare(good, dark).psnr + 8
    True
    """
    picture = as_picture(image, "image")
    white = white_of([picture], peak)
    result = enhanced(picture, white, method, model, progress, n_threads).whole()
    return result * white_after(picture, white, peak) if image is picture else result


def white_after(picture: Picture, white: float, peak: float | None) -> float:
    """Of the result. A picture may fill only a part of its type's range because it is dark."""
    is_known = peak or picture.peak or picture.top == 1 or range_of(picture)[1] == white
    return white if is_known else 1.0


def enhanced(
    picture: Picture,
    peak: float,
    method: str | None,
    model: ModelSource,
    progress: Progress | None,
    n_threads: int | None,
) -> Stream:
    """From 0 to 1, a frame at a time."""
    method, chosen = choose_model(model, "enhance", METHODS, method)
    threads = thread_count(n_threads)

    def work(frame: Picture, progress: Progress | None) -> Floats:
        values = frame.masked() if frame.alpha is None else frame.values()
        job = partial(_enhance, peak, method, chosen, threads, progress)
        return where_visible(job, values, frame.alpha)

    return frame_by_frame(work, picture, (), progress, plane_by_plane(picture))


def _enhance(
    peak: float, method: str, chosen: Any, threads: int, progress: Progress | None, image: Array
) -> Floats:
    tiled = TiledImage(image)
    tones, gain, share = _Tones(tiled, "image", peak), 1, 1.0
    if chosen is None:
        shipped = [load_shipped(f"enhance-{name}", CoupledModel) for name in ("dark", "bright")]
        chosen = min(shipped, key=lambda one: abs(one.about["brightness"] - tones.brightness))
        # The models have seen only bad exposures, and would spoil one that whole stops can mend.
        gain = 2 ** int(-np.log2(max(tones.largest, 1e-6)))
        share = float(np.interp(abs(gain * tones.brightness - _GOOD), _FAULTS, (0, 1)))
        share = max(share, float(np.interp(tones.burnt, _BURNT, (0, 1))))

    def work(window: Window) -> Floats:
        features = tones.features(window)
        good = chosen.apply(features.reshape(-1, features.shape[2]), 0, method, threads)
        good = good.reshape(*features.shape[:2], 3)
        if share < 1:
            good = share * good + (1 - share) * gain * tones.colours(window)
        return np.clip(good if tiled.shape[2] == 3 else good.mean(axis=2, keepdims=True), 0, 1)

    return tiled.by_tiles(work, _TILE, 8, progress)


def train_enhance(
    poor: Images,
    good: Images,
    *,
    n_atoms: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> CoupledModel:
    """Learn a model for `enhance` from pairs of badly exposed and well-exposed pictures.

    Parameters
    ----------
    poor : iterable of array_like, or mapping of str to array_like
        The badly exposed pictures, grey or RGB. The keys of a mapping name the pictures in error
        messages.
    good : iterable of array_like, or mapping of str to array_like
        The well-exposed reference for each, aligned with it and of the same height and width. The
        two are paired by their order, not by their keys.
    n_atoms : int, optional
        Number of atoms, by default 32.
    seed : int, default 0
        Seed of the random sampling.
    progress : callable, optional
        Called as ``progress(done, total)`` as the training advances.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    CoupledModel
        Pass it to `enhance` as `model`.

    Raises
    ------
    ValueError
        If the numbers of pictures or the sizes of a pair differ, or if a picture is neither grey
        nor RGB.

    Examples
    --------
    Train on one set of pixels of a picture, and test on another.

    >>> import sparselens as sl
    >>> from skimage import data
    >>> picture = data.astronaut() / 255
    >>> seen, new = picture[::8, ::8], picture[4::8, 4::8]
    >>> model = sl.train_enhance([0.2 * seen**2], [seen], n_atoms=8)
    >>> sl.compare(new, sl.enhance(0.2 * new**2, model=model)).psnr > 30
    True
    """
    poor, good = named(poor, "poor picture"), named(good, "good picture")
    if len(poor) != len(good):
        raise ValueError(f"there are {len(poor)} poor pictures, but {len(good)} good ones")
    rows, brightness = [], []
    for (name, shot), (other, wanted) in zip(poor.items(), good.items(), strict=True):
        tones, target = (
            _Tones(TiledImage(one), label, white_of([as_picture(one, label)]))
            for one, label in [(shot, name), (wanted, other)]
        )
        height, width = tones.tiled.shape[:2]
        if target.tiled.shape[:2] != (height, width):
            raise ValueError(
                f"{name} has shape {np.shape(shot)}, but {other} has shape {np.shape(wanted)}"
            )
        step = 1 + int(np.sqrt(height * width / _PIXELS_A_PICTURE))
        windows = [(band, slice(0, width)) for band in row_bands((height, width))]
        views = [
            (tones.features(w)[::step, ::step], target.colours(w)[::step, ::step]) for w in windows
        ]
        rows.append([np.concatenate(view) for view in zip(*views, strict=True)])
        brightness.append(tones.brightness)

    def pairs(index: int, part: int, parts: int) -> Pairs:
        features, colours = (np.array_split(view, parts)[part] for view in rows[index])
        return features.reshape(-1, features.shape[2]), colours.reshape(-1, 3)

    parts = -(-4 // len(rows))
    pieces = [partial(pairs, i, part, parts) for i in range(len(rows)) for part in range(parts)]
    design = Design(64, 6, 3, n_atoms or 32, 8, 8, whitening=0.3)
    stage = fit_to_pieces(pieces, design, None, seed, thread_count(n_threads), progress)
    return stacked([stage], job="enhance", brightness=float(np.mean(brightness)))


def _blurring(extent: int, sigma: float) -> Floats:
    """SciPy's Gaussian filter as a matrix, which is far quicker for so wide a one."""
    shifts = np.arange(-int(4 * sigma + 0.5), int(4 * sigma + 0.5) + 1)
    weights = np.exp(-0.5 * (shifts / sigma) ** 2)
    # Reflection at both ends repeats the picture after twice its length.
    around = np.bincount(shifts % (2 * extent), weights / weights.sum(), 2 * extent).astype(
        np.float32
    )
    rows = sliding_window_view(np.tile(around, 2), extent)
    return rows[2 * extent : extent : -1] + rows[1 : extent + 1]


class _Tones:
    """A pixel's colours, beside what the whole picture and its surroundings say of them."""

    def __init__(self, tiled: TiledImage, name: str, peak: float) -> None:
        if tiled.shape[2] not in (1, 3):
            raise ValueError(f"{name} must be grey or RGB; it has {tiled.shape[2]} channels")
        self.tiled, self.step = tiled, 1 + max(tiled.shape[:2]) // _SMALL
        self.peak = peak
        small = self.colours((slice(None, None, self.step),) * 2)
        self.brightness, self.largest = (
            float(small.mean()),
            min(float(tiled.stored.max()) / tiled.top / peak, 1),
        )
        self.burnt = float(np.mean(small > 0.99))
        self.centre, self.spread = float(np.median(small)), float(small.std()) + 0.01
        counts = np.bincount(self._level(small).ravel(), minlength=1024)
        # A level that many pixels share must not open a step in the ranks.
        smooth = _blurring(1024, max(4, 100 * self.spread)) @ counts.astype(np.float32)
        self.ranks = (np.cumsum(smooth, dtype=float) / smooth.sum()).astype(np.float32)
        own = np.moveaxis(self._own(small).reshape(*small.shape[:2], -1, 3) @ _THIRDS, 2, 0).copy()
        blurs = []
        for share in _BLURS:
            down, across = (_blurring(n, share * max(own.shape[1:])) for n in own.shape[1:])
            blurs.append(down @ own @ across.T)
        self.around = np.moveaxis(np.concatenate(blurs), 0, 2).copy()

    def colours(self, window: Window) -> Floats:
        tile = np.clip(self.tiled[window] / self.peak, 0, 1)
        return np.broadcast_to(tile, (*tile.shape[:2], 3))

    def features(self, window: Window) -> Floats:
        around: Floats = self.around
        for axis, span in enumerate(window):
            around = interpolated(around, np.arange(span.start, span.stop) / self.step, axis)
        return np.concatenate([self._own(self.colours(window)), around], axis=2)

    def _own(self, colours: Floats) -> Floats:
        relative = colours / (colours + np.float32(self.brightness + 0.004))
        standard = np.tanh((colours - np.float32(self.centre)) / np.float32(3 * self.spread))
        ranks = self.ranks[self._level(colours)]
        return np.concatenate([ranks, ranks * ranks * ranks, relative, standard], axis=2)

    def _level(self, colours: Floats) -> Floats:
        return (colours * 1023 + 0.5).astype(np.uint16)
