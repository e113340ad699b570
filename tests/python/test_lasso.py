import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from reference.lasso import objective, violation
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from skimage import data, util

EYE = np.eye(4)
Y = np.array([3, -2, 0.5, 0])


def dense(*arguments, **options):
    result = sl.lasso(*arguments, **options)
    assert result.converged
    assert result.codes.has_canonical_format
    return result.codes.toarray()


def unit_rows(matrix):
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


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
    waves = np.cos(np.outer(np.arange(16), np.arange(8)) * np.pi / 16)
    waves[1:] -= waves[1:].mean(axis=1, keepdims=True)
    dictionary = unit_rows(np.kron(waves, waves))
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


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, aslinearoperator])
def test_sensing_of_every_kind(problem, rng, kind):
    signals, dictionary = problem
    sensing = rng.standard_normal((9, 16))
    codes = dense(signals @ sensing.T, dictionary, 0.2, sensing=kind(sensing))
    assert violation(signals @ sensing.T, dictionary @ sensing.T, codes, 0.2) < 1e-10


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


def test_masked_values_are_as_if_absent(problem, rng):
    signals, dictionary = problem
    mask = rng.random(signals.shape) < 0.6
    mask[0] = False
    codes = dense(np.where(mask, signals, np.nan), dictionary, 0.2, mask=mask)
    assert not codes[0].any()
    for signal, seen, code in zip(signals[1:10], mask[1:], codes[1:], strict=False):
        assert_allclose(code, dense(signal[seen], dictionary[:, seen], 0.2)[0], atol=1e-10)
    shared = dense(signals, dictionary, 0.2, mask=mask[1])
    assert_allclose(shared, dense(signals[:, mask[1]], dictionary[:, mask[1]], 0.2), atol=1e-10)


def test_zero_atom_no_signals_and_one_signal():
    dictionary = np.vstack([np.zeros(4), EYE])
    assert_allclose(dense(Y, dictionary, 1, weights=[0, 1, 1, 1, 1]), [[0, 2, -1, 0, 0]])
    empty = sl.lasso(np.empty((0, 4)), dictionary, 1)
    assert (empty.codes.shape, empty.gap.shape, empty.converged) == ((0, 5), (0,), True)


def test_every_kind_of_array_gives_the_same_codes(rng, tmp_path):
    signals, dictionary = rng.integers(0, 9, (7, 6)), rng.integers(0, 9, (10, 6))
    expected = dense(signals.astype(float), dictionary.astype(float), 2)

    def mapped(array):
        path = tmp_path / f"{len(array)}.npy"
        np.save(path, array.astype(float))
        return np.load(path, mmap_mode="r")

    for convert in [
        lambda a: np.asfortranarray(a, float),
        lambda a: np.repeat(a, 2, axis=1).astype(float)[:, ::2],
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(np.float16),
        np.ndarray.tolist,
        mapped,
    ]:
        inputs = convert(signals), convert(dictionary)
        assert_array_equal(dense(*inputs, 2), expected, strict=True)
        assert_array_equal(inputs[0], signals)
        assert_array_equal(inputs[1], dictionary)


def spoiled(array, row, value):
    array = np.array(array, float)
    array[row, 1] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((spoiled(np.ones((900, 4)), [702, 850], np.nan), EYE, 1), {}, "signals .* row 702"),
        ((spoiled(EYE, 3, np.inf), EYE), {"max_error": 1}, "signals .* row 3"),
        ((Y, spoiled(EYE, 2, -np.inf), 1), {}, "dictionary .* row 2"),
        ((Y, EYE, 1), {"sensing": spoiled(EYE, 1, np.nan)}, "sensing .* row 1"),
        ((Y + 0j, EYE, 1), {}, "signals is complex"),
        ((Y, EYE * 1j, 1), {}, "dictionary is complex"),
        ((Y, EYE, 1), {"sensing": sparse.eye(4) * 1j}, "sensing is complex"),
        ((Y, np.ones((4, 9)), 1), {}, r"\(1, 4\).*\(4, 9\).*atoms are rows"),
        ((Y, np.ones((0, 4)), 1), {}, "dictionary is empty"),
        ((Y, EYE, 1), {"sensing": np.ones((3, 4))}, r"\(1, 4\).*\(3, 4\)"),
        ((np.ones((2, 2, 4)), EYE, 1), {}, r"\(2, 2, 4\)"),
        ((Y, EYE), {}, "exactly one of alpha and max_error"),
        ((Y, EYE, 1), {"max_error": 1}, "exactly one of alpha and max_error"),
        ((Y, EYE, -1), {}, "alpha"),
        ((Y, EYE, np.nan), {}, "alpha"),
        ((Y, EYE, 1), {"l2": -1}, "l2"),
        ((Y, EYE, 1), {"weights": [1, 1]}, "weights.*4 atoms"),
        ((Y, EYE, 1), {"weights": [1, -1, 1, 1]}, "weights.*index 1"),
        ((Y, EYE, 1), {"mask": [True] * 3}, r"mask.*\(3,\)"),
        ((Y, EYE, 1), {"mask": [0, 1, 2, 3]}, "mask"),
        ((Y, EYE, 1), {"n_threads": 0}, "n_threads"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        sl.lasso(*arguments, **options)
