"""`spectral`: many bands from few."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, float_type, row_bands
from sparselens._notes import Progress
from sparselens._runtime import thread_count
from sparselens.apps.paired.training import METHODS
from sparselens.apps.units import require_same_units
from sparselens.io.models import ModelSource, choose_model
from sparselens.io.picture import Picture, as_cube
from sparselens.io.streams import Stream
from sparselens.io.tags import unit_in_nm
from sparselens.learn.coupled_model import CoupledModel

_SENT_VALUES = 1 << 23


def spectral(
    cube: ArrayLike | Picture,
    model: ModelSource,
    *,
    wavelengths: ArrayLike | None = None,
    method: str | None = None,
    reduce: bool = False,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Recover a cube of many spectral bands from a cube of few.

    Parameters
    ----------
    cube : array_like or Picture, shape (height, width, bands)
        The measured bands, in the units of the model's training cubes. Integers are not scaled. NaN
        and masked values are missing data. A pixel's missing bands, and dead (constant) bands, are
        estimated from its other bands; a pixel with no valid band is NaN in the result.
    model : CoupledModel or path
        A model from `train_spectral`, or its file.
    wavelengths : array_like, shape (bands,), optional
        The wavelengths of the cube's bands, in nm or µm, which are checked against the model's. By
        default, those of a `Picture`.
    method : {"default", "sparse"}, optional
        How the model is applied: by anchored regression, which is the default, or by sparse coding.
    reduce : bool, default False
        Go the other way: take a full cube, and return the few bands that the model's sensor would
        measure.
    progress : callable, optional
        For a large cube, it is called as ``progress(done, total)`` with the number of rows finished
        and the number in all.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray, shape (height, width, n_output_bands)
        The full cube, or with `reduce` the few bands, in the units of `cube`. A band that was
        missing in training is NaN in a full cube. It is float32 if `cube` is, and float64
        otherwise.

    Raises
    ------
    ValueError
        If the cube's bands or wavelengths differ from the model's, or if its values are so much
        larger or smaller that they must be in other units.

    Examples
    --------
    This scene mixes three materials with smooth spectra. Recover its 16 bands from four.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> spectra = np.exp(-(((np.arange(16) - np.c_[[2, 8, 13]]) / 4) ** 2))
    >>> scene = data.astronaut()[::8, ::8] / 255 @ spectra
    >>> model = sl.train_spectral(scene[:32], every=4)
    >>> few = sl.spectral(scene[32:], model, reduce=True)
    >>> many = sl.spectral(few, model)
    >>> few.shape, many.shape
    ((32, 64, 4), (32, 64, 16))
    >>> sl.compare(scene[32:], many).psnr > 40
    True
    """
    source = as_cube(cube, "the cube", wavelengths)
    rows = spectral_rows(source, model, method, reduce, progress, thread_count(n_threads))[0]
    return replace(rows, dtype=np.dtype(float_type(source.stored))).whole()


def spectral_rows(
    cube: Picture,
    source: ModelSource,
    method: str | None,
    reduce: bool,
    progress: Progress | None,
    threads: int,
    each: Callable[..., Iterator[Floats]] | None = None,
) -> tuple[Stream, Floats | None]:
    """The result as a stream, and its wavelengths. `each` maps over parts, on other machines."""
    method, model = choose_model(source, "spectral", METHODS, method)
    if model is None:
        raise ValueError("spectral needs a model; make one with `train spectral`")
    about = model.about
    taken, given = ("many", "few") if reduce else ("few", "many")
    if cube.shape[2] != about[taken]:
        raise ValueError(
            f"the cube has {cube.shape[2]} bands, but the model maps {about['few']} bands "
            f"to {about['many']}"
        )
    require_same_wavelengths(cube.wavelengths, "the cube", about[f"{taken}_at"], "the model")
    shape = (*cube.shape[:2], about[given])
    dead = None if reduce else _dead_bands(cube.spectra(), about)

    def bands() -> Iterator[Floats]:
        parts = row_bands(shape, _SENT_VALUES) if each and not reduce else row_bands(shape)
        results: Iterator[Floats]
        if reduce:
            results = (few_bands(cube.rows(rows), about) for rows in parts)
        else:
            work = partial(_many_bands, dead=dead, model=model, method=method, threads=threads)
            results = (each or map)(work, map(cube.with_margin, parts))
        for rows, result in zip(parts, results, strict=True):
            yield result
            if progress and rows.stop - rows.start < shape[0]:
                progress(rows.stop, shape[0])

    centres = None if about[f"{given}_at"] is None else np.array(about[f"{given}_at"])
    return Stream.of_rows(shape, np.dtype(np.float32), bands), centres


def few_bands(many: Floats, about: dict[str, Any]) -> Floats:
    if about["every"]:
        return many[..., :: about["every"]]
    present = np.delete(np.arange(many.shape[2]), about["absent"])
    return many[..., present] @ np.array(about["responses"], np.float32).T[present]


def _dead_bands(sample: Floats, about: dict[str, Any]) -> Floats:
    """Those that are constant here, though others are not, and that varied in training."""
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    spread = np.sqrt(np.diag(about["covariance"]))
    size, usual = np.fmax.reduce(np.abs([low, high]), None), np.max(np.abs(about["mean"]) + spread)
    require_same_units(size, usual)
    return (low == high) & (spread > 0) & (np.count_nonzero(low < high) > len(low) / 2)


def _many_bands(
    part: tuple[Floats, slice], dead: Any, model: CoupledModel, method: str, threads: int
) -> Floats:
    (given, inside), about = part, model.about
    few = _imputed(np.where(dead, np.nan, given) if dead.any() else given.copy(), about)
    rows = with_neighbours(few)[inside]
    empty = np.isnan(rows[..., 0])
    rows[empty] = 0
    many = model.apply(rows.reshape(-1, rows.shape[2]), 0, method, threads).reshape(
        *empty.shape, -1
    )
    many[empty] = many[..., about["absent"]] = np.nan
    if about["every"]:
        many[..., :: about["every"]] = given[inside]
    return many


def _imputed(few: Floats, about: dict[str, Any]) -> Floats:
    """Missing bands take their Gaussian expectation, given those that the pixel has."""
    spectra = few.reshape(-1, few.shape[2])
    missing = np.isnan(spectra)
    if not missing.any():
        return few
    partly = np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1))
    if not len(partly):
        return few
    mean, covariance = np.array(about["mean"]), np.array(about["covariance"])
    covariance += (1e-7 * np.trace(covariance) / len(mean) + 1e-30) * np.eye(len(mean))
    precision = np.linalg.inv(covariance)
    patterns = np.packbits(missing[partly], axis=1)
    kinds = np.unique(patterns.view(f"V{patterns.shape[1]}").ravel(), return_inverse=True)[1]
    for pixels in np.split(partly[np.argsort(kinds)], np.cumsum(np.bincount(kinds))[:-1]):
        lost = missing[pixels[0]]
        weights = np.linalg.solve(precision[np.ix_(lost, lost)], precision[np.ix_(lost, ~lost)])
        known = spectra[np.ix_(pixels, ~lost)] - mean[~lost]
        spectra[np.ix_(pixels, lost)] = mean[lost] - known @ weights.T
    return spectra.reshape(few.shape)


def with_neighbours(few: Floats) -> Floats:
    """Each pixel's bands, and how the mean of the 3x3 around it differs, no-data aside."""
    rows = np.empty((*few.shape[:2], 2, few.shape[2]), few.dtype)
    rows[:, :, 0], missing = few, np.isnan(few)
    present = ~missing if missing.any() else np.ones((*few.shape[:2], 1), bool)
    steps = np.where(missing, 0, few) if missing.any() else few
    steps = _sum_around(steps) - steps * _sum_around(present.astype(few.dtype))
    np.divide(steps, 9, out=rows[:, :, 1])
    return rows.reshape(*few.shape[:2], -1)


def _sum_around(values: Floats) -> Floats:
    for axis in (0, 1):
        given = values.swapaxes(0, axis)
        sums = given.copy("K")
        sums[1:] += given[:-1]
        sums[:-1] += given[1:]
        values = sums.swapaxes(0, axis)
    return values


def in_nanometres(wavelengths: ArrayLike) -> Floats:
    values = np.asarray(wavelengths, float)
    return values * unit_in_nm(values)


def require_same_wavelengths(
    first: ArrayLike | None, first_name: str, second: ArrayLike | None, second_name: str
) -> None:
    """Where both are known, each band must lie within a third of the usual spacing."""
    if first is None or second is None:
        return
    one, other = in_nanometres(first), in_nanometres(second)
    slack = max(1, np.median(np.abs(np.diff(other))) / 3) if len(other) > 1 else 1
    if not np.abs(one - other)[band := np.argmax(np.abs(one - other))] <= slack:
        raise ValueError(
            f"the wavelengths differ: band {band} is at {one[band]:g} nm in {first_name}, "
            f"and at {other[band]:g} nm in {second_name}"
        )
