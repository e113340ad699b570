"""Features of whole pictures, as a scikit-learn transformer."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from sparselens._arrays import Floats
from sparselens._runtime import thread_count
from sparselens.apps.classify.pictures import prepared
from sparselens.learn.hierarchy import PATHS, Hierarchy, Path


class MultipathFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn transformer that describes each image by one row of sparse-coding features.

    The method is multipath hierarchical matching pursuit. Each image is resized so that its longer
    side has 192 pixels, and is sent along several paths of one or more layers. A layer codes
    patches by orthogonal matching pursuit, and its max-pooled codes are the next layer's input. The
    last codes of each path are max-pooled over grids of 1x1, 2x2 and 4x4 cells.

    Parameters
    ----------
    paths : sequence of tuples of Layer, optional
        The layers of each path; by default there are four paths of one or two layers. Each layer is
        a ``sparselens.learn.hierarchy.Layer(size, stride, n_atoms, n_nonzero, cell, colour)``: the
        side of its patches and the step between them, the number of atoms in its dictionary and in
        each code, the side of the cells over which its codes are pooled for the next layer (by
        default 1), and whether a first layer sees colour (by default False).
    random_state : int, numpy.random.RandomState or None, default 0
        Seed of the choice of training patches and of the starting atoms.
    n_jobs : int, optional
        Number of threads. By default, or with -1, every core that the process may use.

    Attributes
    ----------
    dictionaries_ : list of ndarray
        The learned atoms of each layer, path by path.

    References
    ----------
    Bo, Ren and Fox, "Multipath sparse coding using hierarchical matching pursuit", CVPR, 2013.

    Examples
    --------
    One small layer gives 21 cells of 16 atoms, with positive and negative codes pooled apart.

    >>> from skimage import data
    >>> from sparselens.learn.hierarchy import Layer
    >>> from sparselens.sklearn import MultipathFeatures
    >>> describer = MultipathFeatures([(Layer(size=8, stride=4, n_atoms=16, n_nonzero=2),)])
    >>> features = describer.fit_transform([data.camera(), data.camera()[:200]])
    >>> features.shape == (2, 21 * 16 * 2)
    True
    """

    def __init__(
        self, paths: Sequence[Path] = PATHS, *, random_state: Any = 0, n_jobs: int | None = None
    ) -> None:
        self.paths = paths
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Iterable[ArrayLike], y: object = None) -> Self:
        """Learn each layer's dictionary by K-SVD, from patches of the images.

        Parameters
        ----------
        X : iterable of array_like, each of shape (height, width) or (height, width, channels)
            The images, which may be grey or colour, and may differ in size.
        y : None
            Ignored. It is accepted for the sake of pipelines.

        Returns
        -------
        Self
            This estimator, fitted.
        """
        pictures = [prepared(image, f"picture {k}") for k, image in enumerate(X)]
        seed = int(check_random_state(self.random_state).randint(2**31))
        learned = Hierarchy.learned(pictures, self.paths, seed, thread_count(self.n_jobs))
        self.dictionaries_ = learned.dictionaries
        return self

    def transform(self, X: Iterable[ArrayLike]) -> Floats:
        """Compute the features of images.

        Parameters
        ----------
        X : iterable of array_like, each of shape (height, width) or (height, width, channels)
            The images, which may be grey or colour, and may differ in size.

        Returns
        -------
        ndarray, shape (n_images, n_features)
            One row of unit norm per image, averaged over the image and its mirror image. Each path
            gives 42 features per atom of its last layer.
        """
        check_is_fitted(self)
        hierarchy = Hierarchy(self.paths, self.dictionaries_, thread_count(self.n_jobs))
        return np.array([hierarchy.describe(prepared(x, f"picture {k}")) for k, x in enumerate(X)])
