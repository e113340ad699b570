"""scikit-learn transformers, with the parameter names of scikit-learn's own.

The coders share these parameters:

transform_algorithm : {"omp", "lasso"}
    "lasso_lars" and "lasso_cd" also mean the lasso.
transform_n_nonzero_coefs : int, optional
    For OMP. By default a tenth of the features, or the `n_nonzero_coefs` of `KSVD`.
transform_alpha : float, optional
    For the lasso; by default 1, or the `alpha` of `DictionaryLearning`. For OMP, it is the squared
    norm of the residual at which to stop, and replaces the count. scikit-learn documents that,
    but ignores it.
n_jobs : int, optional
    Threads. By default, every core that the process may use.
"""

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
        """The codes of X, as a dense array."""
        return self._codes(X)[1].toarray()

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The signals that codes stand for."""
        codes, atoms = check_array(X, accept_sparse="csr", dtype=_FLOATS), self._atoms()
        if codes.shape[1] != len(atoms):
            raise ValueError(f"the codes have shape {codes.shape} but there are {len(atoms)} atoms")
        return codes @ atoms.astype(codes.dtype, copy=False)

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """Minus the mean squared norm of the residuals, so that higher is better."""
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
    """Codes in a fixed dictionary, (n_components, n_features). By default, an overcomplete DCT."""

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
        """Only checks X. With a dictionary, `transform` also works without it."""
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
    """`sparselens.learn_dictionary`. `max_iter` counts mini-batches.

    `n_components` is by default the number of features. After fitting, ``components_`` holds the
    atoms, ``error_`` each step's objective, and ``model_`` what `sparselens.save` takes.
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
        signals = self._signals(X, reset=True)
        return self._learn(signals, self._start(signals) | {"n_iter": self.max_iter})

    def partial_fit(self, X: ArrayLike, y: Any = None) -> Self:
        """One step, on all of X."""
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
    """`sparselens.ksvd`, with the attributes of `DictionaryLearning`. `max_iter` counts passes.

    `n_nonzero_coefs` is by default a tenth of the features. Its OMP uses the forward rule.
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
        signals = self._signals(X, reset=True)
        options = self._start(signals)
        options.update(n_iter=self.max_iter, incoherence=self.incoherence)
        return self._keep(ksvd(signals, n_nonzero=self._defaults(signals.shape[1])[0], **options))

    def _defaults(self, n_features: int) -> tuple[int, float]:
        count, alpha = super()._defaults(n_features)
        return count if self.n_nonzero_coefs is None else self.n_nonzero_coefs, alpha
