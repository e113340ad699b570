import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose
from reference.lasso import objective, violation
from reference.synthetic import unit_rows
from skimage import data, util

EYE = np.eye(4)
Y = np.array([3, -2, 0.5, 0])


def dense(*arguments, **options):
    result = sl.lasso(*arguments, **options)
    assert result.converged
    assert result.codes.has_canonical_format
    return result.codes.toarray()


@pytest.fixture
def problem(rng):
    return rng.standard_normal((100, 16)), unit_rows(rng.standard_normal((40, 16)))


@pytest.mark.parametrize("seed", range(150))
def test_codes_are_optimal_for_any_mix_of_options(seed):
    rng = np.random.default_rng(seed)
    count, features, atoms = rng.choice([1, 3, 60]), rng.integers(1, 40), rng.integers(1, 150)
    dictionary = rng.standard_normal((atoms, features)) + rng.choice([0, 0, 5])
    signals = rng.standard_normal((count, features))
    if rng.random() < 0.3:  # Small whole numbers are full of ties and dependent atoms.
        dictionary, signals = np.round(dictionary), np.round(signals)
    dictionary *= rng.lognormal(0, rng.choice([0, 1]), (atoms, 1))
    weights = rng.choice([0, 0.5, 1, 2, np.inf], atoms, p=[0.03, 0.2, 0.5, 0.2, 0.07])
    weights = weights if rng.random() < 0.5 else np.ones(atoms)
    options = {"l2": rng.choice([0, 0, 0.1]), "positive": rng.random() < 0.3}
    if rng.random() < 0.3:
        options["mask"] = rng.random(signals.shape) < 0.7
    scale = np.abs(signals @ dictionary.T).max() + 1
    alpha = scale * 10 ** rng.uniform(-4, 0)

    codes = dense(signals, dictionary, alpha, weights=weights, **options)

    assert violation(signals, dictionary, codes, alpha * weights, **options) < 1e-9 * scale


@pytest.mark.parametrize("alpha", [1.0, 0.1, 1e-3, 1e-5])
def test_the_gap_of_float32_codes_bounds_their_excess(problem, alpha):
    signals, dictionary = (array.astype(np.float32) for array in problem)
    exact = (signals.astype(float), dictionary.astype(float))
    least = objective(*exact, dense(*exact, alpha), alpha)

    result = sl.lasso(signals, dictionary, alpha)

    assert result.converged
    assert result.codes.dtype == np.float32
    reached = objective(*exact, result.codes.toarray().astype(float), alpha)
    assert np.all(reached - least <= result.gap + 1e-13)
    assert np.all(result.gap <= 1e-4 * reached + 1e-10)


@pytest.mark.parametrize(
    ("signal", "alpha", "options", "expected"),
    [
        ([1, 1, 1, 1], 0.25, {}, [0.75] * 4),
        (Y, 1, {"weights": [0, 1, 1, 1]}, [3, -1, 0, 0]),
        (Y, 1, {"weights": [np.inf, 1, 1, 1]}, [0, -1, 0, 0]),
        (Y, 1, {"positive": True}, [2, 0, 0, 0]),
        (Y, 1, {"l2": 1}, [1, -0.5, 0, 0]),
        (Y, 0, {}, Y),
        (Y, 1e300, {}, [0] * 4),
        (Y, None, {"max_error": 1.5}, [2, -1, 0, 0]),
        (Y, None, {"max_error": 4}, [0] * 4),
        (Y, None, {"max_error": 0}, Y),
        (Y, None, {"max_error": 3, "weights": [0, 1, 1, 1]}, [3, 0, 0, 0]),
        ([0, 0, 0, 0], 1, {}, [0] * 4),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_known_answers(signal, alpha, options, expected, dtype):
    result = sl.lasso(np.array(signal, dtype), EYE.astype(dtype), alpha, **options)
    assert_allclose(result.codes.toarray(), [expected], atol=1e-6)
    assert result.codes.nnz == np.count_nonzero(expected)
    assert 0 <= result.gap[0] < (1e-4 if dtype == np.float32 else 1e-12)


@pytest.mark.parametrize(("dtype", "slack"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_repeated_and_negated_atoms(problem, dtype, slack):
    signals, dictionary = problem
    repeated = np.vstack([dictionary, dictionary[:20], -dictionary[10:]])
    codes = dense(signals.astype(dtype), repeated.astype(dtype), 0.1)
    assert violation(signals, repeated, codes, 0.1) < slack


@pytest.mark.parametrize("alpha", [0.1, 1e-3])
def test_flat_and_symmetric_patches(alpha):
    patches = util.view_as_blocks(data.shepp_logan_phantom(), (8, 8)).reshape(-1, 64)
    dictionary = sl.dct_dictionary(8, 256)
    assert violation(patches, dictionary, dense(patches, dictionary, alpha), alpha) < 1e-10


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(np.float64, s) for s in (1e-9, 1e9, 1e-150, 1e150)]
    + [(np.float32, s) for s in (1e-9, 1e9, 1e-25, 1e25)],
)
def test_scale_does_not_matter(problem, dtype, scale):
    signals, dictionary = problem
    expected = dense(signals, dictionary, 0.3)
    scaled_signals = dense((signals * scale).astype(dtype), dictionary.astype(dtype), 0.3 * scale)
    scaled_atoms = dense(signals.astype(dtype), (dictionary * scale).astype(dtype), 0.3 * scale)
    tolerance = 1e-3 if dtype == np.float32 else 1e-10
    assert_allclose(scaled_signals / scale, expected, atol=tolerance)
    assert_allclose(scaled_atoms * scale, expected, atol=tolerance)


@pytest.mark.parametrize("options", [{}, {"positive": True}, {"l2": 0.01}])
@pytest.mark.parametrize("max_error", [3.0, 0.5])
def test_max_error_is_met_by_a_lasso_solution(rng, options, max_error):
    signals, dictionary = rng.standard_normal((100, 16)), unit_rows(rng.standard_normal((150, 16)))
    result = sl.lasso(signals, dictionary, max_error=max_error, **options)
    codes = result.codes.toarray()
    errors = np.linalg.norm(signals - codes @ dictionary, axis=1)
    assert_allclose(errors, np.minimum(max_error, np.linalg.norm(signals, axis=1)), rtol=1e-7)
    assert errors.max() <= max_error
    assert violation(signals, dictionary, codes, result.alpha[:, None], **options) < 1e-10


def test_basis_pursuit_recovers_sparse_codes(rng):
    dictionary = unit_rows(rng.standard_normal((80, 40)))
    truth = rng.standard_normal((30, 80)) * (rng.random((30, 80)) < 0.05)
    assert_allclose(dense(truth @ dictionary, dictionary, max_error=0), truth, atol=1e-6)


def test_an_unreachable_max_error_warns_and_gives_the_best_fit():
    with pytest.warns(sl.ConvergenceWarning, match="max_error.*1 of 1"):
        result = sl.lasso(Y, EYE[:2], max_error=0.1)
    assert not result.converged
    assert_allclose(result.codes.toarray(), [[3, -2]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_codes_through_a_camera_are_certified(camera, photo, dtype):
    sensing = camera.response().matrix
    blocks = util.view_as_blocks(photo[:504, :504], (12, 12)).reshape(-1, 144)
    dictionary, measured = unit_rows(blocks[::4]).astype(dtype), blocks[1::16] @ sensing.T
    result = sl.lasso(measured.astype(dtype), dictionary, 1e-6, sensing=sensing)
    assert result.converged
    assert result.codes.dtype == dtype
    slack = 1e-12 if dtype == np.float64 else 1e-4
    assert violation(measured, dictionary @ sensing.T, result.codes.toarray(), 1e-6) < slack


def test_a_zero_atom_is_not_used_even_without_a_penalty():
    dictionary = np.vstack([np.zeros(4), EYE])
    assert_allclose(dense(Y, dictionary, 1, weights=[0, 1, 1, 1, 1]), [[0, 2, -1, 0, 0]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of alpha and max_error"),
        ({"alpha": 1, "max_error": 1}, "exactly one of alpha and max_error"),
        ({"alpha": -1}, "alpha"),
        ({"alpha": np.nan}, "alpha"),
        ({"alpha": 1, "l2": -1}, "l2"),
        ({"alpha": 1, "weights": [1, 1]}, "weights.*4 atoms"),
        ({"alpha": 1, "weights": [1, -1, 1, 1]}, "weights.*index 1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sl.lasso(Y, EYE, **options)
