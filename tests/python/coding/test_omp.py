import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from reference import omp as reference
from reference.synthetic import sparse_codes, unit_rows
from skimage import data

EYE = np.eye(4)
Y = np.array([3, -2, 0.5, 0])
RULES = ["correlation", "forward"]


@pytest.mark.parametrize("seed", range(120))
def test_codes_follow_the_definition_for_any_mix_of_options(seed):
    rng = np.random.default_rng(seed)
    count, features, atoms = rng.choice([1, 20]), rng.integers(8, 40), rng.integers(1, 200)
    dictionary = rng.standard_normal((atoms, features)) * rng.lognormal(0, 1, (atoms, 1))
    signals = rng.standard_normal((count, features))
    mask = rng.random(signals.shape) < 0.85 if rng.random() < 0.3 else None
    n_nonzero, max_error = rng.integers(1, features // 2), rng.choice([0, 2.0])
    options = {"rule": rng.choice(RULES), "positive": rng.random() < 0.4}

    result = sl.omp(signals, dictionary, n_nonzero, max_error=max_error, mask=mask, **options)

    assert result.codes.has_canonical_format
    for i, code in enumerate(result.codes.toarray()):
        seen = slice(None) if mask is None else mask[i]
        signal, atoms = signals[i, seen], dictionary[:, seen]
        assert_allclose(
            code, reference.by_definition(signal, atoms, n_nonzero, max_error, **options), atol=1e-9
        )
        assert result.error[i] == pytest.approx(np.linalg.norm(signal - code @ atoms), abs=1e-9)


@pytest.mark.parametrize("rule", RULES)
def test_positive_codes_reach_the_non_negative_fit(rng, rule):
    signals, dictionary = rng.standard_normal((200, 12)) + 1, rng.standard_normal((30, 12)) + 1
    codes = sl.omp(signals, dictionary, 30, positive=True, rule=rule).codes
    correlations = (signals - codes @ dictionary) @ dictionary.T
    assert codes.data.min() > 0
    assert correlations.max() < 1e-9
    assert np.abs(correlations[codes.nonzero()]).max() < 1e-9


@pytest.mark.parametrize(
    ("signal", "dictionary", "options", "expected"),
    [
        ([1, 2], np.diag([10, 1]), {"n_nonzero": 1}, [0, 2]),
        (Y, EYE, {"n_nonzero": 2, "positive": True}, [3, 0, 0.5, 0]),
        (Y, EYE, {"n_nonzero": 0}, [0, 0, 0, 0]),
        (Y, EYE, {"n_nonzero": 99}, Y),
        (Y, EYE, {"max_error": 4}, [0, 0, 0, 0]),
        (Y, EYE, {"max_error": 0.6}, [3, -2, 0, 0]),
        (Y, EYE, {"max_error": 0}, Y),
        ([1, 1, 1, 1], EYE, {"n_nonzero": 2}, [1, 1, 0, 0]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rule", RULES)
def test_known_answers(signal, dictionary, options, expected, dtype, rule):
    result = sl.omp(np.array(signal, dtype), dictionary.astype(dtype), rule=rule, **options)
    assert_allclose(result.codes.toarray(), [expected], atol=1e-6)
    assert (result.codes.nnz, result.codes.dtype) == (np.count_nonzero(expected), dtype)
    assert result.converged


@pytest.mark.parametrize("rule", RULES)
def test_more_atoms_than_the_rank_stop_at_the_least_squares_fit(rng, rule):
    dictionary = rng.standard_normal((60, 5)) @ rng.standard_normal((5, 20))
    dictionary = np.vstack([dictionary, -dictionary])
    signals = rng.standard_normal((300, 20))
    result = sl.omp(signals, dictionary, 15, rule=rule)
    assert np.diff(result.codes.indptr).max() == 5
    assert_allclose(
        result.codes @ dictionary, signals @ np.linalg.pinv(dictionary) @ dictionary, atol=1e-9
    )


@pytest.mark.parametrize(("dtype", "slack"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("rule", RULES)
def test_an_exact_fit_reports_its_true_error(rng, dtype, slack, rule):
    dictionary, truth = unit_rows(rng.standard_normal((100, 64))), sparse_codes(rng, 100, 100, 3)
    result = sl.omp((truth @ dictionary).astype(dtype), dictionary.astype(dtype), 8, rule=rule)
    assert_allclose(result.codes.toarray(), truth, atol=slack)
    assert result.error.max() < slack


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rule", RULES)
def test_flat_patches_and_nearly_parallel_atoms(rng, dtype, rule):
    patches = sl.extract_patches(data.shepp_logan_phantom(), 8, 8).astype(dtype)
    for dictionary in (sl.dct_dictionary(8, 256), 1 + 1e-3 * rng.standard_normal((90, 64))):
        dictionary = dictionary.astype(dtype)
        result = sl.omp(patches, dictionary, 10, rule=rule)
        true_error = np.linalg.norm(patches - result.codes.astype(float) @ dictionary, axis=1)
        assert_allclose(result.error, true_error, atol=2e-3 if dtype == np.float32 else 1e-8)
        assert np.all(result.error <= sl.omp(patches, dictionary, 3, rule=rule).error + 1e-5)


@pytest.mark.parametrize("scale", [1e-4, 1e-9, 1e9, 1e-25])
def test_float32_codes_scale_with_their_signals(rng, scale):
    signals, dictionary = (rng.standard_normal((50, 16), np.float32) for _ in range(2))
    expected = sl.omp(signals, dictionary, 5).codes
    codes = sl.omp(signals * np.float32(scale), dictionary, 5).codes
    assert_array_equal(codes.indices, expected.indices)
    assert_allclose(codes.data / scale, expected.data, rtol=1e-4)


def test_an_unreachable_max_error_warns_unless_a_count_was_given():
    with pytest.warns(sl.ConvergenceWarning, match="max_error for 1 of 1"):
        result = sl.omp(Y, EYE[:2], max_error=0.1)
    assert (result.converged, result.error[0]) == (False, pytest.approx(0.5))
    assert not sl.omp(Y, EYE, 1, max_error=0.1).converged


def test_the_batched_reference_agrees(rng):
    signals, dictionary = rng.standard_normal((300, 16)), unit_rows(rng.standard_normal((50, 16)))
    expected = reference.batched(signals, dictionary, 6).toarray()
    assert_allclose(sl.omp(signals, dictionary, 6).codes.toarray(), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "n_nonzero, max_error or both"),
        ({"n_nonzero": -1}, "n_nonzero"),
        ({"n_nonzero": 2.5}, "n_nonzero"),
        ({"max_error": -1}, "max_error"),
        ({"n_nonzero": 1, "rule": "best"}, "rule.*'best'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sl.omp(Y, EYE, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("option", [{}, {"positive": True}, {"mask": np.arange(1024) % 9 > 0}])
def test_a_signal_that_is_an_atom_does_not_get_it_twice(rng, dtype, option):
    # Sums of many equal products round one way, and the signals differ from atoms by rounding.
    atoms = rng.uniform(0.5, 2, (60, 1)) * rng.choice([-1, 1], (60, 1024))
    atoms += (rng.random(atoms.shape) < 0.02) * rng.standard_normal(atoms.shape)
    signals = np.float32(atoms * rng.uniform(0.1, 3, (60, 1))).astype(dtype)
    codes = sl.omp(signals, atoms.astype(dtype), 4, rule="forward", **option).codes
    assert np.isin(codes.indices, np.arange(60)).all()
    assert all(np.all(np.diff(row) > 0) for row in np.split(codes.indices, codes.indptr[1:-1]))
    assert_allclose(codes @ atoms, signals, atol=1e-4)
