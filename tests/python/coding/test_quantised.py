import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from reference.synthetic import middles, sparse_codes, unit_rows

EYE = np.eye(256)


@pytest.fixture
def problem(rng):
    truth, sensing = unit_rows(sparse_codes(rng, 60, 256, 8)), rng.standard_normal((128, 256))
    return truth, sensing, truth @ sensing.T


def test_quantise_gives_the_bins():
    lower, upper = sl.quantise([-9, -1, -0.5, 0, 1.5, 9], 2, limit=2)
    assert_array_equal(lower, [-np.inf, -1, -1, 0, 1, 1])
    assert_array_equal(upper, [-1, 0, 0, 1, np.inf, np.inf])
    assert_array_equal(sl.quantise([-3, 4], 1), [[-np.inf, 0], [0, np.inf]])
    assert_array_equal(sl.quantise([2], edges=[1, 5]), [[1], [5]])


@pytest.mark.parametrize(("bits", "gain"), [(1, 1.5), (2, 3), (3, 3), (4, 3)])
def test_intervals_beat_treating_the_values_as_exact(problem, bits, gain):
    truth, sensing, measured = problem
    lower, upper = sl.quantise(measured, bits, limit=2.4)
    exact = sl.omp(
        middles(lower, upper, 4.8 / 2**bits), EYE, 8, sensing=sensing, rule="forward"
    ).codes
    exact = unit_rows(exact.toarray()) if bits == 1 else exact.toarray()

    codes = sl.recover_quantised(lower, upper, EYE, 8, sensing=sensing).codes

    assert np.diff(codes.indptr).max() == 8
    assert 20 * np.log10(np.linalg.norm(exact - truth) / np.linalg.norm(codes - truth)) > gain
    if bits == 1:
        assert_allclose(np.linalg.norm(codes.toarray(), axis=1), 1)


def test_one_bit_with_known_thresholds_keeps_the_scale(problem, rng):
    truth, sensing, measured = problem
    thresholds = rng.normal(0, 5, measured.shape)
    above = 5 * measured > thresholds
    bounds = np.where(above, thresholds, -np.inf), np.where(above, np.inf, thresholds)
    codes = sl.recover_quantised(*bounds, sensing.T, 8).codes
    assert np.linalg.norm(codes - 5 * truth) < 0.5 * np.linalg.norm(5 * truth)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_exact_missing_and_clipped_values_together(problem, scale):
    truth, sensing, measured = problem
    lower, upper = np.minimum(measured, 1), np.where(measured > 1, np.inf, measured)
    lower[:, :10], upper[:, :10] = -np.inf, np.inf
    codes = sl.recover_quantised(scale * lower, scale * upper, sensing.T, 8).codes / scale
    assert np.median(np.linalg.norm(codes - truth, axis=1)) < 1e-5


def test_nothing_known_and_no_signals():
    unknown = np.full((1, 4), np.inf, np.float32)
    codes = sl.recover_quantised(-unknown, unknown, np.eye(4, dtype=np.float32), 2).codes
    assert (codes.nnz, codes.dtype) == (0, np.float32)
    assert sl.recover_quantised(unknown[:0], unknown[:0], np.eye(4), 2).codes.shape == (0, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sl.recover_quantised([0, 2], [1, 1], np.eye(2), 1), "row 0, column 1"),
        (lambda: sl.recover_quantised([np.nan, 0], [1, 1], np.eye(2), 1), "row 0, column 0"),
        (
            lambda: sl.recover_quantised([0, 0], np.ones((2, 2)), np.eye(2), 1),
            r"\(1, 2\).*\(2, 2\)",
        ),
        (lambda: sl.quantise([1], 0), "bits"),
        (lambda: sl.quantise([1], edges=[2, 1]), "rising"),
        (lambda: sl.quantise([np.nan], 2), "NaN"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
