"""scikit-learn transformers, with the parameter names of scikit-learn's own."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from sparselens._arrays import Floats, as_rows
from sparselens.coding import PreparedDictionary, dct_dictionary
from sparselens.learn import LearnedDictionary, ksvd, learn_dictionary

_FLOATS = [np.float64, np.float32]
_ALGORITHMS = ("omp", "lasso", "lasso_lars", "lasso_cd")


class _Coder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    components_: Floats
    transform_algorithm: str
    transform_n_nonzero_coefs: int | None
    transform_alpha: float | None
    positive_code = False
    n_jobs: int | None
    _rule = "correlation"

    def transform(self, X: ArrayLike) -> Floats:
        """Find the sparse codes of signals, by `transform_algorithm`.

        Parameters
        ----------
        X : array_like, shape (n_samples, n_features)
            The signals, one per row.

        Returns
        -------
        ndarray, shape (n_samples, n_components)
            The codes, as a dense array.
        """
        return self._codes(X)[1].toarray()

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """Reconstruct signals from their codes.

        Parameters
        ----------
        X : array_like or sparse matrix, shape (n_samples, n_components)
            The codes, one per row.

        Returns
        -------
        ndarray, shape (n_samples, n_features)
            The product of the codes and the atoms.
        """
        codes, atoms = check_array(X, accept_sparse="csr", dtype=_FLOATS), self._atoms()
        if codes.shape[1] != len(atoms):
            raise ValueError(f"the codes have shape {codes.shape} but there are {len(atoms)} atoms")
        return codes @ atoms.astype(codes.dtype, copy=False)

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """Measure how well signals are reconstructed from their codes.

        Parameters
        ----------
        X : array_like, shape (n_samples, n_features)
            The signals, one per row.
        y : None
            Ignored. It is accepted for the sake of pipelines.

        Returns
        -------
        float
            Minus the mean squared norm of the residuals, so that higher is better.
        """
        signals, codes = self._codes(X)
        return -float(np.mean(np.sum((signals - codes @ self._atoms()) ** 2, axis=1)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _atoms(self) -> Floats:
        check_is_fitted(self, "components_")
        return self.components_

    def _defaults(self, n_features: int) -> tuple[int, float]:
        """The count of OMP and the alpha of the lasso."""
        return max(1, n_features // 10), 1.0

    def _signals(self, X: ArrayLike, *, reset: bool) -> Floats:
        if self.transform_algorithm not in _ALGORITHMS:
            raise ValueError(
                f"transform_algorithm must be 'omp' or 'lasso'; got {self.transform_algorithm!r}"
            )
        return validate_data(self, X, dtype=_FLOATS, reset=reset)

    def _codes(self, X: ArrayLike) -> tuple[Floats, Any]:
        atoms, signals = self._atoms(), self._signals(X, reset=False)
        prepared = PreparedDictionary(atoms.astype(signals.dtype, copy=False))
        count, alpha = self._defaults(signals.shape[1])
        options: dict[str, Any] = {"positive": self.positive_code, "n_threads": self.n_jobs}
        given = self.transform_alpha
        if given is not None and not given >= 0:
            raise ValueError(f"transform_alpha must not be negative; got {given}")
        if self.transform_algorithm != "omp":
            return signals, prepared.lasso(
                signals, alpha if given is None else given, **options
            ).codes
        if given is not None:
            options["max_error"] = given**0.5
        else:
            chosen = self.transform_n_nonzero_coefs
            options["n_nonzero"] = count if chosen is None else chosen
        return signals, prepared.omp(signals, rule=self._rule, **options).codes


class SparseCoder(_Coder):
    """A scikit-learn transformer that finds sparse codes in a fixed dictionary.

    Parameters
    ----------
    dictionary : array_like, shape (n_components, n_features), optional
        The atoms, one per row. By default, `fit` makes a one-dimensional overcomplete DCT with
        twice as many atoms as features.
    transform_algorithm : {"omp", "lasso", "lasso_lars", "lasso_cd"}, default "omp"
        How `transform` finds the codes: by orthogonal matching pursuit (OMP) or by the lasso. The
        last three names all select the same lasso solver.
    transform_n_nonzero_coefs : int, optional
        For OMP, the largest number of atoms per signal. By default a tenth of the number of
        features, and at least 1.
    transform_alpha : float, optional
        For the lasso, the weight of the l1 penalty, by default 1. For OMP, the squared norm of the
        residual at which to stop, which then replaces `transform_n_nonzero_coefs`.
    positive_code : bool, default False
        Constrain the codes to be non-negative.
    n_jobs : int, optional
        Number of threads. By default, or with -1, every core that the process may use.

    Attributes
    ----------
    components_ : ndarray, shape (n_components, n_features)
        The atoms in use, after `fit`.
    n_features_in_ : int
        Number of features seen in fitting.

    Examples
    --------
    >>> import numpy as np
    >>> from sparselens.sklearn import SparseCoder
    >>> coder = SparseCoder(np.eye(3), transform_n_nonzero_coefs=2)
    >>> coder.transform([[3.0, -0.5, -2.0]]).round(3)
    array([[ 3.,  0., -2.]])
    """

    def __init__(
        self,
        dictionary: ArrayLike | None = None,
        *,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        positive_code: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.dictionary = dictionary
        self.transform_algorithm = transform_algorithm
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.transform_alpha = transform_alpha
        self.positive_code = positive_code
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Check the signals against the dictionary, or make the default dictionary.

        Nothing is learned. If a dictionary was given, `transform` also works without this call.

        Parameters
        ----------
        X : array_like, shape (n_samples, n_features)
            The signals, one per row.
        y : None
            Ignored. It is accepted for the sake of pipelines.

        Returns
        -------
        Self
            This estimator, fitted.
        """
        signals = self._signals(X, reset=True)
        self.components_ = (
            dct_dictionary(signals.shape[1:]) if self.dictionary is None else self._atoms()
        )
        PreparedDictionary(self.components_).omp(signals[:1], 0)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self.dictionary is not None or hasattr(self, "components_")

    @property
    def _n_features_out(self) -> int:
        return len(self._atoms())

    def _atoms(self) -> Floats:
        return (
            super()._atoms() if self.dictionary is None else as_rows(self.dictionary, "dictionary")
        )


class _Learner(_Coder):
    n_components: int | None
    dict_init: ArrayLike | None
    random_state: Any

    def _start(self, signals: Floats) -> dict[str, Any]:
        count = signals.shape[1] if self.dict_init is None else np.shape(self.dict_init)[0]
        return {
            "n_atoms": count if self.n_components is None else self.n_components,
            "init": self.dict_init,
            "seed": int(check_random_state(self.random_state).randint(2**31)),
            "n_threads": self.n_jobs,
        }

    def _keep(self, model: LearnedDictionary) -> Self:
        self.model_ = model
        self.components_ = model.dictionary
        self.error_ = model.history["objective"]
        self.n_iter_ = len(model.history)
        return self


class DictionaryLearning(_Learner):
    """A scikit-learn transformer that learns a dictionary for the lasso, online.

    It is fitted by `sparselens.learn_dictionary`.

    Parameters
    ----------
    n_components : int, optional
        Number of atoms to learn. By default, the number of rows of `dict_init` if that is given,
        and otherwise the number of features.
    alpha : float, default 1.0
        Weight of the l1 penalty during learning, not scaled by the number of features.
    max_iter : int, default 500
        Number of mini-batches that `fit` runs. It does not count passes over the data.
    batch_size : int, optional
        Number of signals per mini-batch in `fit`. By default ``2 * n_components``, and at least
        512.
    dict_init : array_like, shape (n_components, n_features), optional
        The starting atoms. By default they are drawn from the signals.
    transform_algorithm : {"omp", "lasso", "lasso_lars", "lasso_cd"}, default "omp"
        How `transform` finds the codes: by orthogonal matching pursuit (OMP) or by the lasso. The
        last three names all select the same lasso solver.
    transform_n_nonzero_coefs : int, optional
        For OMP, the largest number of atoms per signal. By default a tenth of the number of
        features, and at least 1.
    transform_alpha : float, optional
        For the lasso, the weight of the l1 penalty, by default `alpha`. For OMP, the squared norm
        of the residual at which to stop, which then replaces `transform_n_nonzero_coefs`.
    positive_code : bool, default False
        Constrain the codes to be non-negative, both in learning and in `transform`.
    random_state : int or numpy.random.RandomState, optional
        Seed of the random choices. By default it is drawn from NumPy's global random state.
    n_jobs : int, optional
        Number of threads. By default, or with -1, every core that the process may use.

    Attributes
    ----------
    components_ : ndarray, shape (n_components, n_features)
        The learned atoms, one per row, each of unit norm.
    error_ : ndarray, shape (n_iter_,)
        The objective at each step, as a mean over that step's signals.
    n_iter_ : int
        Number of steps run.
    model_ : LearnedDictionary
        The learner's whole result, which `sparselens.save` can write.
    n_features_in_ : int
        Number of features seen in fitting.

    Examples
    --------
    Each signal is a multiple of one of six atoms, so one learned atom reconstructs it.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from sparselens.sklearn import DictionaryLearning
    >>> rng = np.random.default_rng(0)
    >>> true = sl.dct_dictionary((16,), 16)[:6]
    >>> signals = true[rng.integers(6, size=500)] * rng.normal(size=(500, 1))
    >>> learner = DictionaryLearning(6, alpha=0.1, max_iter=50, random_state=0).fit(signals)
    >>> learner.transform(signals).shape, learner.score(signals) > -0.01
    ((500, 6), True)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1.0,
        max_iter: int = 500,
        batch_size: int | None = None,
        dict_init: ArrayLike | None = None,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        positive_code: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.dict_init = dict_init
        self.transform_algorithm = transform_algorithm
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.transform_alpha = transform_alpha
        self.positive_code = positive_code
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn the dictionary from the start, in `max_iter` mini-batches.

        Parameters
        ----------
        X : array_like, shape (n_samples, n_features)
            The signals, one per row.
        y : None
            Ignored. It is accepted for the sake of pipelines.

        Returns
        -------
        Self
            This estimator, fitted.
        """
        signals = self._signals(X, reset=True)
        return self._learn(signals, self._start(signals) | {"n_iter": self.max_iter})

    def partial_fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Update the dictionary by one step, with all of `X` as the mini-batch.

        It continues from any earlier call of `fit` or `partial_fit`.

        Parameters
        ----------
        X : array_like, shape (n_samples, n_features)
            The signals, one per row.
        y : None
            Ignored. It is accepted for the sake of pipelines.

        Returns
        -------
        Self
            This estimator, fitted.
        """
        started = hasattr(self, "model_")
        signals = self._signals(X, reset=not started)
        options = self._start(signals)
        if started:
            options |= {"init": self.model_, "seed": self.model_.about["seed"]}
        return self._learn([signals], options)

    def _learn(self, signals: Any, options: dict[str, Any]) -> Self:
        options |= {"batch_size": self.batch_size, "positive": self.positive_code}
        return self._keep(learn_dictionary(signals, alpha=self.alpha, **options))

    def _defaults(self, n_features: int) -> tuple[int, float]:
        return super()._defaults(n_features)[0], self.alpha


class KSVD(_Learner):
    """A scikit-learn transformer that learns a dictionary by K-SVD.

    It is fitted by `sparselens.ksvd`. Both in learning and in `transform`, its OMP uses the forward
    rule, which adds the atom that lowers the residual most.

    Parameters
    ----------
    n_components : int, optional
        Number of atoms to learn. By default, the number of rows of `dict_init` if that is given,
        and otherwise the number of features.
    n_nonzero_coefs : int, optional
        Largest number of atoms per signal during learning. By default a tenth of the number of
        features, and at least 1.
    max_iter : int, default 40
        Number of passes over the signals.
    incoherence : float, default 0.0
        Weight of the penalty on the mean absolute cosine between two atoms.
    dict_init : array_like, shape (n_components, n_features), optional
        The starting atoms. By default they are drawn from the signals.
    transform_algorithm : {"omp", "lasso", "lasso_lars", "lasso_cd"}, default "omp"
        How `transform` finds the codes: by orthogonal matching pursuit (OMP) or by the lasso. The
        last three names all select the same lasso solver.
    transform_n_nonzero_coefs : int, optional
        For OMP, the largest number of atoms per signal. By default, the number used in learning.
    transform_alpha : float, optional
        For the lasso, the weight of the l1 penalty, by default 1. For OMP, the squared norm of the
        residual at which to stop, which then replaces `transform_n_nonzero_coefs`.
    random_state : int or numpy.random.RandomState, optional
        Seed of the random choices. By default it is drawn from NumPy's global random state.
    n_jobs : int, optional
        Number of threads. By default, or with -1, every core that the process may use.

    Attributes
    ----------
    components_ : ndarray, shape (n_components, n_features)
        The learned atoms, one per row, each of unit norm.
    error_ : ndarray, shape (n_iter_,)
        The objective at each step, as a mean over that step's signals.
    n_iter_ : int
        Number of steps run.
    model_ : LearnedDictionary
        The learner's whole result, which `sparselens.save` can write.
    n_features_in_ : int
        Number of features seen in fitting.

    Examples
    --------
    Each signal is a multiple of one of six atoms, so one learned atom reconstructs it.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from sparselens.sklearn import KSVD
    >>> rng = np.random.default_rng(0)
    >>> true = sl.dct_dictionary((16,), 16)[:6]
    >>> signals = true[rng.integers(6, size=500)] * rng.normal(size=(500, 1))
    >>> learner = KSVD(6, n_nonzero_coefs=1, max_iter=10, random_state=0)
    >>> codes = learner.fit_transform(signals)
    >>> np.allclose(learner.inverse_transform(codes), signals, atol=1e-3)
    True
    """

    _rule = "forward"

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_nonzero_coefs: int | None = None,
        max_iter: int = 40,
        incoherence: float = 0.0,
        dict_init: ArrayLike | None = None,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_nonzero_coefs = n_nonzero_coefs
        self.max_iter = max_iter
        self.incoherence = incoherence
        self.dict_init = dict_init
        self.transform_algorithm = transform_algorithm
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.transform_alpha = transform_alpha
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn the dictionary from the start, in `max_iter` passes over the signals.

        Parameters
        ----------
        X : array_like, shape (n_samples, n_features)
            The signals, one per row.
        y : None
            Ignored. It is accepted for the sake of pipelines.

        Returns
        -------
        Self
            This estimator, fitted.
        """
        signals = self._signals(X, reset=True)
        options = self._start(signals)
        options.update(n_iter=self.max_iter, incoherence=self.incoherence)
        return self._keep(ksvd(signals, n_nonzero=self._defaults(signals.shape[1])[0], **options))

    def _defaults(self, n_features: int) -> tuple[int, float]:
        count, alpha = super()._defaults(n_features)
        return count if self.n_nonzero_coefs is None else self.n_nonzero_coefs, alpha
