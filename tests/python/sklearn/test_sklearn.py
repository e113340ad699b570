import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference.synthetic import unit_rows
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier, orthogonal_mp
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sparselens.sklearn.coders import KSVD, DictionaryLearning, SparseCoder

CHECK_ALL = """
from sklearn.utils.estimator_checks import check_estimator
from sparselens.sklearn.coders import KSVD, DictionaryLearning, SparseCoder

lasso = SparseCoder(transform_algorithm="lasso", positive_code=True)
for estimator in (SparseCoder(), lasso, DictionaryLearning(), KSVD()):
    assert {result["status"] for result in check_estimator(estimator)} == {"passed"}
"""


def test_every_estimator_check_passes_and_none_is_skipped():
    # One check only runs if SciPy is imported with this variable set.
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    run = subprocess.run(
        [sys.executable, "-c", CHECK_ALL], env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    "estimator", [SparseCoder(), DictionaryLearning(max_iter=5), KSVD(max_iter=2)]
)
def test_data_frames_and_feature_names(estimator):
    name = type(estimator).__name__
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)
    estimator_checks.check_transformer_get_feature_names_out(name, estimator)
    estimator_checks.check_set_output_transform(name, estimator)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"transform_n_nonzero_coefs": 5},
        {"transform_algorithm": "lasso_lars", "transform_alpha": 0.5},
        {"transform_algorithm": "lasso_cd"},
        {"transform_algorithm": "lasso_cd", "positive_code": True},
    ],
)
def test_the_coder_agrees_with_scikit_learns(rng, options):
    signals, dictionary = rng.standard_normal((20, 30)), unit_rows(rng.standard_normal((50, 30)))
    expected = decomposition.SparseCoder(dictionary, **options).transform(signals)
    assert_allclose(SparseCoder(dictionary, **options).transform(signals), expected, atol=1e-3)


def test_transform_alpha_is_the_tolerance_of_omp(rng):
    signals, dictionary = rng.standard_normal((20, 30)), unit_rows(rng.standard_normal((50, 30)))
    expected = orthogonal_mp(dictionary.T, signals.T, tol=4.0).T
    assert_allclose(SparseCoder(dictionary, transform_alpha=4.0).transform(signals), expected)


@pytest.mark.parametrize("learner", [DictionaryLearning(max_iter=30), KSVD(max_iter=8)])
def test_a_pipeline_in_a_grid_search(learner):
    digits, labels = load_digits(return_X_y=True)
    pipeline = make_pipeline(learner.set_params(random_state=0), RidgeClassifier())
    name = f"{pipeline.steps[0][0]}__n_components"
    search = GridSearchCV(pipeline, {name: [3, 80]}, cv=2, n_jobs=2).fit(digits, labels)
    assert search.best_params_ == {name: 80}
    assert search.best_score_ > 0.8


def test_partial_fit_improves_the_score():
    digits = load_digits().data
    learner = DictionaryLearning(40, alpha=5, transform_algorithm="lasso", random_state=0)
    scores = [
        learner.partial_fit(batch).score(digits[1500:]) for batch in np.split(digits[:1500], 10)
    ]
    assert scores[0] < scores[-1] < 0
    restored = learner.inverse_transform(learner.transform(digits[1500:]))
    assert np.sum((restored - digits[1500:]) ** 2, axis=1).mean() == pytest.approx(-scores[-1])
