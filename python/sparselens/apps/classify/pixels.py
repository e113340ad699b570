"""Label each pixel of a cube, from its spectrum and the sparse codes of those around it."""

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_real, row_bands
from sparselens._model import Weights
from sparselens._runtime import thread_count
from sparselens.apps.classify.svm import classifier_of, fit_svm, held_out_confusion, scores_of
from sparselens.apps.units import require_same_units
from sparselens.coding import omp
from sparselens.io.picture import Picture, as_cube
from sparselens.learn import ksvd
from sparselens.learn.hierarchy import max_pooled

REACH = 1
"""A pixel's features see this many pixels around it."""
_COMPONENTS, _ATOMS, _NONZERO, _PENALTY = 24, 48, 3, 1.0
_MOST_PIXELS, _BLOCKS = 40_000, 6
_WHITENING = 0.3
"""A component is divided by this power of its variance. Stored models depend on it."""


def train_pixels(
    cube: ArrayLike | Picture, labels: ArrayLike, *, seed: int = 0, n_threads: int | None = None
) -> Weights:
    """Learn to label each pixel of a spectral cube, from a map of known labels.

    It fits a linear support vector machine, which needs scikit-learn. A pixel's features are the
    principal components of its spectrum, their mean over 3x3 pixels, and their sparse codes
    max-pooled over 3x3 pixels.

    Parameters
    ----------
    cube : array_like or Picture, shape (height, width, bands)
        The training cube. NaN marks missing data, which is left out.
    labels : array_like, shape (height, width)
        The class of each pixel as a positive whole number, or 0 for a pixel without a label. There
        must be from 2 to 255 classes. If more than 40,000 pixels have labels, about that many are
        chosen at random.
    seed : int, default 0
        Seed of the dictionary learning and of the choice of pixels.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    Weights
        The model for `classify`. Its ``about["classes"]`` lists the labels. Its
        ``about["confusion"]`` counts pixels by true class (rows) and predicted class (columns),
        from training and testing on areas of the cube that do not touch.

    Raises
    ------
    ValueError
        If the labels do not match the cube's height and width, are negative or fractional, or name
        too few or too many classes.

    Examples
    --------
    The left and right halves of this cube are of two materials, and no test pixel is confused.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> spectra = np.array([np.linspace(0, 1, 8), np.linspace(1, 0, 8)])
    >>> labels = np.repeat([[1, 2]], 16, axis=1).repeat(32, axis=0)
    >>> cube = np.random.default_rng(0).normal(spectra[labels - 1], 0.1)
    >>> model = sl.train_pixels(cube, labels)
    >>> model.about["classes"], model.about["confusion"]
    ([1, 2], [[288, 0], [0, 288]])
    """
    source, threads = as_cube(cube, "the cube"), thread_count(n_threads)
    marks = as_real(labels, "labels")
    if marks.shape != source.shape[:2]:
        raise ValueError(f"the labels have shape {marks.shape}, but the cube has {source.shape}")
    if np.any(marks % 1 != 0) or marks.min() < 0:
        raise ValueError("labels must be whole numbers, with 0 for none")
    classes = np.unique(marks[marks > 0])
    if not 2 <= len(classes) <= 255:
        raise ValueError(f"there must be from 2 to 255 labels; got {classes[:9].tolist()}")

    sample = source.spectra()
    bands = np.flatnonzero(np.isnan(sample).mean(axis=0) < 0.5)
    sample = sample[:, bands][~np.isnan(sample[:, bands]).any(axis=1)]
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(sample.T)))
    scales = np.maximum(variances, 1e-9 * variances[-1] + 1e-30) ** -_WHITENING * (
        variances[-1] + 1e-30
    ) ** (_WHITENING - 0.5)
    projection = np.zeros((source.shape[2] + 1, min(_COMPONENTS, len(axes))), np.float32)
    projection[bands] = (axes * scales)[:, ::-1][:, :_COMPONENTS]
    projection[-1] = -sample.mean(axis=0) @ projection[bands]
    signals = sample[:: 1 + len(sample) // 20_000] @ projection[bands] + projection[-1]
    atoms = ksvd(signals, _ATOMS, _NONZERO, n_iter=10, seed=seed, n_threads=n_threads).dictionary

    chosen = (marks > 0) & (
        np.random.default_rng(seed).random(marks.shape) < _MOST_PIXELS / np.count_nonzero(marks)
    )
    features = np.concatenate(
        [
            _features(source, rows, projection, atoms, threads)[chosen[rows]]
            for rows in row_bands(source.shape)
        ]
    )
    valid = ~np.isnan(features[:, 0])
    features, targets = features[valid], np.searchsorted(classes, marks[chosen])[valid]
    first, second = (area[chosen][valid] for area in separate_areas(marks.shape))
    confusion = held_out_confusion(features, targets, [(first, second), (second, first)], _PENALTY)
    about = {"job": "classify", "method": "pixels", "classes": classes.astype(int).tolist()}
    return classifier_of(
        [projection, atoms, fit_svm(features, targets, _PENALTY)], confusion, about
    )


def label_pixels(cube: ArrayLike | Picture, model: Weights, threads: int) -> Array:
    """0 where a pixel has no data."""
    source, (projection, atoms, svm) = as_cube(cube, "the cube"), model.arrays
    if source.shape[2] != len(projection) - 1:
        raise ValueError(
            f"the cube has {source.shape[2]} bands, but the model takes {len(projection) - 1}"
        )
    require_same_units(*_sizes(source.spectra(), projection))
    classes = np.array(model.about["classes"])
    labels = np.zeros(source.shape[:2], np.min_scalar_type(classes.max()))
    for rows in row_bands(source.shape):
        features = _features(source, rows, projection, atoms, threads)
        labels[rows] = classes[scores_of(features, svm).argmax(axis=2)] * ~np.isnan(
            features[..., 0]
        )
    return labels


def _sizes(sample: Floats, projection: Floats) -> tuple[float, float]:
    """The RMS of these spectra and of the training cube's, within the principal components.

    The projection holds the latter: its scales give the variances, and its last row the mean.
    """
    bands = projection[:-1].any(axis=1)
    axes, sample = projection[:-1][bands].astype(float), sample[:, bands]
    scales = np.linalg.norm(axes, axis=0)
    variances = (scales / scales[0]) ** (-1 / _WHITENING) / scales[0] ** 2
    usual = np.sum(variances + (projection[-1] / scales) ** 2)
    powers = np.sum(np.square(sample @ np.float32(axes / scales), dtype=float), axis=1)
    # This leaves out no-data, and a border of zeros.
    powers = powers[powers > 0]
    return np.sqrt(powers.sum() / max(len(powers), 1) / len(axes)), np.sqrt(usual / len(axes))


def separate_areas(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The two colours of a chessboard, too far apart for any features to share a pixel."""
    side = max(8, min(shape) // _BLOCKS)
    squares, inside = np.divmod(np.indices(shape), side)
    inner, odd = np.all(inside >= 2 * REACH, axis=0), squares.sum(axis=0) % 2 == 1
    return inner & ~odd, inner & odd


def _features(
    cube: Picture, rows: slice, projection: Floats, atoms: Floats, threads: int
) -> Floats:
    from scipy.ndimage import maximum_filter, uniform_filter

    values, inside = cube.with_margin(rows)
    values[..., ~projection[:-1].any(axis=1)] = 0
    spectra = values @ projection[:-1] + projection[-1]
    missing, grid = np.isnan(spectra[..., 0]), (len(spectra), spectra.shape[1])
    spectra[missing] = 0
    codes = omp(spectra.reshape(missing.size, -1), atoms, _NONZERO, n_threads=threads or None).codes
    window = (2 * REACH + 1, 2 * REACH + 1, 1)
    pooled = maximum_filter(max_pooled(codes, grid, grid), window)
    features = np.dstack([spectra, uniform_filter(spectra, window), pooled])
    features[missing] = np.nan
    return features[inside]
