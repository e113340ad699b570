"""Train the model of `spectral` on full cubes."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_count, as_matrix, require_finite, row_bands
from sparselens._notes import Progress, note
from sparselens._runtime import thread_count
from sparselens.apps.paired.spectral import (
    few_bands,
    in_nanometres,
    require_same_wavelengths,
    with_neighbours,
)
from sparselens.apps.paired.training import fit_to_pieces
from sparselens.imageops.sampling import named
from sparselens.io.picture import Picture, as_cube
from sparselens.learn.coupled_fit import Design, Pairs, stacked
from sparselens.learn.coupled_model import CoupledModel

_IMEC_NM = np.linspace(400, 1000, 601)
_MOST_FEATURES, _PIXELS_AN_ATOM = 256, 200
_Cube = ArrayLike | Picture


def train_spectral(
    cubes: _Cube | Iterable[_Cube] | Mapping[str, _Cube],
    *,
    every: int | None = None,
    responses: ArrayLike | None = None,
    wavelengths: ArrayLike | None = None,
    response_wavelengths: ArrayLike | None = None,
    n_atoms: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> CoupledModel:
    """Learn a model for `spectral`, which recovers full spectra from a few bands.

    Describe the sensor that measures the few bands by either `every` or `responses`.

    Parameters
    ----------
    cubes : ndarray or Picture, or an iterable or mapping of them
        The full training cubes, each of shape (height, width, bands), with the same bands and
        units. Missing data is left out. The keys of a mapping name the cubes in error messages.
    every : int, optional
        The sensor keeps the bands 0, `every`, ``2 * every`` and so on. At least 2.
    responses : array_like, shape (n_filters, n_samples), optional
        The response curves of the sensor's filters. With one sample per band and no
        `response_wavelengths`, the sensor measures ``cube @ responses.T``. Otherwise the curves are
        resampled at the cubes' wavelengths, and each is scaled to a sum of 1.
    wavelengths : array_like, shape (bands,), optional
        The wavelengths of the cubes' bands, in nm or µm. By default, those of a `Picture`.
    response_wavelengths : array_like, shape (n_samples,), optional
        The wavelengths at which `responses` is sampled, in nm or µm. By default, curves of 601
        samples are assumed to be IMEC's, from 400 to 1000 nm, with a warning.
    n_atoms : int, optional
        Number of atoms. By default one per 200 training pixels, but from 16 to 128.
    seed : int, default 0
        Seed of the random sampling.
    progress : callable, optional
        Called as ``progress(done, total)`` as the training advances.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    CoupledModel
        Pass it to `spectral` as `model`.

    Raises
    ------
    ValueError
        If not exactly one of `every` and `responses` is given, if the cubes differ in their bands,
        if curves must be resampled but wavelengths are lacking, or if there is too little valid
        data.

    Examples
    --------
    Train for a sensor with four broad filters, each of which averages four of 16 bands.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> spectra = np.exp(-(((np.arange(16) - np.c_[[2, 8, 13]]) / 4) ** 2))
    >>> scene = data.astronaut()[::8, ::8] / 255 @ spectra
    >>> responses = np.kron(np.eye(4), np.full(4, 0.25))
    >>> model = sl.train_spectral(scene[:32], responses=responses)
    >>> many = sl.spectral(scene[32:] @ responses.T, model)
    >>> sl.compare(scene[32:], many).psnr > 40
    True
    """
    sources: Any = [cubes] if isinstance(cubes, np.ndarray | Picture) else cubes
    checked = {name: as_cube(c, name, wavelengths) for name, c in named(sources, "cube").items()}
    first_name, first = next(iter(checked.items()))
    for name, cube in checked.items():
        if cube.shape[2] != first.shape[2]:
            raise ValueError(
                f"{first_name} has {first.shape[2]} bands, but {name} has {cube.shape[2]}"
            )
        require_same_wavelengths(first.wavelengths, first_name, cube.wavelengths, name)
    about = _sensor(first, every, responses, response_wavelengths)

    sample = np.concatenate([cube.spectra() for cube in checked.values()])
    sample = sample[~np.isnan(sample).all(axis=1)]
    absent = np.count_nonzero(np.isnan(sample), axis=0) > len(sample) / 2
    about["absent"] = np.flatnonzero(absent).tolist()
    few = few_bands(np.where(absent, 0, sample)[None], about)[0].astype(float)
    few = few[~np.isnan(few).any(axis=1)]
    if len(few) < 2:
        raise ValueError("the cubes hold next to nothing but no-data")
    about |= {
        "mean": few.mean(axis=0).tolist(),
        "covariance": np.atleast_2d(np.cov(few.T)).tolist(),
    }

    def pairs(cube: Picture, rows: slice) -> Pairs:
        many, inside = cube.with_margin(rows)
        many[..., absent] = 0
        whole = ~np.isnan(many[inside]).any(axis=2)
        return with_neighbours(few_bands(many, about))[inside][whole], many[inside][whole]

    pieces = [
        partial(pairs, cube, rows)
        for cube in checked.values()
        for rows in row_bands(cube.shape, min(1 << 20, cube.stored.size // 16))
    ]
    pixels = sum(cube.shape[0] * cube.shape[1] for cube in checked.values())
    atoms = n_atoms or int(np.clip(pixels // _PIXELS_AN_ATOM, 16, 128))
    design = Design(_MOST_FEATURES, 8, 64, atoms, 4, 4, whitening=0, n_certain=about["few"])
    stage = fit_to_pieces(pieces, design, None, seed, thread_count(n_threads), progress)
    return stacked([stage], job="spectral", **about)


def _sensor(
    cube: Picture, every: int | None, responses: ArrayLike | None, samples_at: ArrayLike | None
) -> dict[str, Any]:
    """What the few bands are."""
    if (every is None) == (responses is None):
        raise ValueError("give either every or responses")
    bands, centres = cube.shape[2], cube.wavelengths
    about: dict[str, Any] = {"many": bands, "every": every and int(every), "few_at": None}
    about["many_at"] = None if centres is None else centres.tolist()
    if every is not None:
        if as_count(every, "every") < 2 or bands < 2:
            raise ValueError(f"every and the bands must be at least 2; got {every} and {bands}")
        return about | {
            "few": -(-bands // every),
            "few_at": about["many_at"] and about["many_at"][::every],
        }

    assert responses is not None
    curves = as_matrix(responses, "responses").astype(float)
    require_finite(curves, "responses")
    if curves.shape[1] != bands or samples_at is not None:
        curves = _resampled(curves, _IMEC_NM if samples_at is None else samples_at, cube)
        if samples_at is None:
            message = "the responses have no wavelengths, so IMEC's 400 to 1000 nm were assumed"
            note(UserWarning(message), stacklevel=3)
    return about | {"few": len(curves), "responses": curves.tolist()}


def _resampled(curves: Floats, samples_at: ArrayLike, cube: Picture) -> Floats:
    samples = in_nanometres(samples_at)
    if cube.wavelengths is None or samples.shape != curves.shape[1:]:
        raise ValueError(
            f"the responses have shape {curves.shape} and the cube has {cube.shape[2]} bands; "
            "give one column a band, or the wavelengths of both"
        )
    centres, order = in_nanometres(cube.wavelengths), np.argsort(samples)
    weights = np.array([np.interp(centres, samples[order], c[order], 0, 0) for c in curves])
    if not (weights.sum(axis=1) > 0).all():
        raise ValueError(
            f"a filter passes none of the bands: the responses span {samples.min():g} to "
            f"{samples.max():g} nm, and the cube {centres.min():g} to {centres.max():g} nm"
        )
    return weights / weights.sum(axis=1, keepdims=True)
