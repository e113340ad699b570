"""What holds for either solver."""

import pickle
from functools import partial

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

EYE = np.eye(4)
Y = np.array([3, -2, 0.5, 0])


@pytest.fixture(params=[("lasso", 0.4), ("omp", 3)], ids=["lasso", "omp"])
def method(request):
    return request.param


@pytest.fixture
def solve(method):
    return lambda x, d, **options: getattr(sl, method[0])(
        x, d, method[1], **options
    ).codes.toarray()


@pytest.fixture
def problem(rng):
    return rng.standard_normal((100, 16)), rng.standard_normal((40, 16))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, aslinearoperator])
def test_sensing_of_every_kind(solve, problem, rng, kind):
    signals, dictionary = problem
    sensing = rng.standard_normal((9, 16))
    codes = solve(signals @ sensing.T, dictionary, sensing=kind(sensing))
    assert_allclose(codes, solve(signals @ sensing.T, dictionary @ sensing.T), atol=1e-10)


def test_masked_values_are_as_if_absent(solve, problem, rng):
    signals, dictionary = problem
    mask = rng.random(signals.shape) < 0.7
    mask[0] = False
    codes = solve(np.where(mask, signals, np.nan), dictionary, mask=mask)
    assert not codes[0].any()
    for signal, seen, code in zip(signals[1:], mask[1:], codes[1:], strict=True):
        assert_allclose(code, solve(signal[seen], dictionary[:, seen])[0], atol=1e-10)
    shared = solve(signals, dictionary, mask=mask[1].astype(int))
    assert_allclose(shared, solve(signals[:, mask[1]], dictionary[:, mask[1]]), atol=1e-10)


def test_zero_atom_zero_signal_no_signals_and_one_signal(solve):
    dictionary = np.vstack([np.zeros(4), EYE])
    assert_array_equal(solve(Y, dictionary) != 0, [[False, True, True, True, False]])
    assert not solve(np.zeros((2, 4)), dictionary).any()
    assert solve(np.empty((0, 4)), dictionary).shape == solve([], dictionary).shape == (0, 5)


def test_every_kind_of_array_gives_the_same_codes(solve, rng, tmp_path):
    signals, dictionary = rng.integers(0, 9, (7, 6)), rng.integers(0, 9, (10, 6))
    expected = solve(signals.astype(float), dictionary.astype(float))

    def mapped(array):
        path = tmp_path / f"{len(array)}.npy"
        np.save(path, array.astype(float))
        return np.load(path, mmap_mode="r")

    def unaligned(array):
        return np.frombuffer(b"\0" + array.astype(float).tobytes(), offset=1).reshape(array.shape)

    for convert in [
        partial(np.asfortranarray, dtype=float),
        lambda a: np.repeat(a, 2, axis=1).astype(float)[:, ::2],
        *(partial(np.asarray, dtype=dtype) for dtype in (">f8", np.uint8, np.float16)),
        np.ndarray.tolist,
        mapped,
        unaligned,
    ]:
        inputs = convert(signals), convert(dictionary)
        assert_array_equal(solve(*inputs), expected, strict=True)
        assert_array_equal(inputs[0], signals)
        assert_array_equal(inputs[1], dictionary)


def test_signals_that_are_copied_in_parts(solve, problem, monkeypatch):
    signals, dictionary = np.asfortranarray(problem[0]), problem[1]
    monkeypatch.setattr("sparselens.coding.prepared._VALUES_AT_ONCE", 16 * 7)
    assert_allclose(solve(signals, dictionary), solve(*problem), atol=1e-12)
    signals[93, 2] = np.nan
    with pytest.raises(ValueError, match="signals has NaN or infinity in row 93"):
        solve(signals, dictionary)


def test_a_prepared_dictionary_gives_the_same_codes_before_and_after_its_gram(method, solve, rng):
    signals, dictionary = rng.standard_normal((120, 16)), rng.standard_normal((700, 16))
    expected = solve(signals, dictionary)
    prepared = sl.PreparedDictionary(dictionary)
    dictionary[:] = 0
    for copy in (prepared, pickle.loads(pickle.dumps(prepared))):
        one_by_one = [getattr(copy, method[0])(x, method[1]).codes for x in signals]
        assert_allclose(sparse.vstack(one_by_one).toarray(), expected, atol=1e-10)


def test_a_dictionary_too_large_for_a_gram_matrix(solve, rng):
    dictionary = rng.standard_normal((200_000, 24))
    dictionary /= np.linalg.norm(dictionary, axis=1, keepdims=True)
    codes = solve(5 * dictionary[[7, 199_999]], dictionary)
    assert_array_equal(np.nonzero(codes), [[0, 1], [7, 199_999]])


def test_results_do_not_share_arrays(method):
    first, second = (getattr(sl, method[0])(Y, EYE, method[1]).codes for _ in range(2))
    first.check_format()
    first *= 0
    first.eliminate_zeros()
    assert (first.nnz, second.nnz) == (0, 3)


def spoiled(array, row, value):
    array = np.array(array, float)
    array[row, 1] = value
    return array


@pytest.mark.parametrize(
    ("signals", "dictionary", "options", "message"),
    [
        (spoiled(np.ones((900, 4)), [702, 850], np.nan), EYE, {}, "signals .* row 702"),
        (spoiled(EYE, 3, np.inf), EYE, {"mask": EYE < 2}, "signals .* row 3"),
        (np.ma.masked_less(EYE, 1), EYE, {}, "signals .* row 0"),
        (Y, spoiled(EYE, 2, -np.inf), {}, "dictionary .* row 2"),
        (Y, EYE, {"sensing": spoiled(EYE, 1, np.nan)}, "sensing .* row 1"),
        (Y + 0j, EYE, {}, "signals is complex"),
        (Y, EYE * 1j, {}, "dictionary is complex"),
        (Y, EYE, {"sensing": sparse.eye(4) * 1j}, "sensing is complex"),
        (["a"] * 4, EYE, {}, "signals must hold numbers"),
        (Y, np.ones((4, 9)), {}, r"\(1, 4\).*\(4, 9\).*atoms are rows"),
        (Y, np.ones((0, 4)), {}, "dictionary is empty"),
        (Y, EYE, {"sensing": np.ones((3, 4))}, r"\(1, 4\).*\(3, 4\)"),
        (np.ones((2, 2, 4)), EYE, {}, r"\(2, 2, 4\)"),
        (Y, EYE, {"mask": [True] * 3}, r"mask.*\(3,\)"),
        (Y, EYE, {"mask": [0, 1, 2, 3]}, "mask"),
        (Y, EYE, {"n_threads": 0}, "n_threads"),
    ],
)
def test_bad_input_is_named(solve, signals, dictionary, options, message):
    with pytest.raises(ValueError, match=message):
        solve(signals, dictionary, **options)
