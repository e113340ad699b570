import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose
from reference import dlis as reference
from scipy.linalg import solve_sylvester
from skimage.util import view_as_windows
from sparselens.learn import dlis_gradient, dlis_update


@pytest.fixture(scope="module")
def blocks(photo):
    return view_as_windows(photo, (12, 12), 7).reshape(-1, 144)


@pytest.fixture(scope="module")
def sensing(camera):
    return camera.response().matrix


def random_problem(rng, measurements):
    codes = rng.standard_normal((60, 11)) * (rng.random((60, 11)) < 0.4)
    shapes = (60, 8), (11, 8), (measurements, 8)
    signals, dictionary, sensing = (rng.standard_normal(shape) for shape in shapes)
    return signals, codes, dictionary, sensing


def test_the_gradient_matches_finite_differences(rng):
    signals, codes, dictionary, sensing = random_problem(rng, 5)
    numeric = np.zeros_like(dictionary)
    for index in np.ndindex(dictionary.shape):
        nudge = np.zeros_like(dictionary)
        nudge[index] = 1e-5
        up, down = (
            reference.objective(signals, codes, dictionary + sign * nudge, sensing, 0.3)
            for sign in (1, -1)
        )
        numeric[index] = (up - down) / 2e-5
    assert_allclose(dlis_gradient(signals, codes, dictionary, sensing, 0.3), numeric, atol=1e-7)


@pytest.mark.parametrize("measurements", [3, 8, 20])
@pytest.mark.parametrize("delta", [0, 1e-3, 5])
def test_the_gradient_vanishes_after_the_learning_step(rng, measurements, delta):
    signals, codes, dictionary, sensing = random_problem(rng, measurements)
    updated = dlis_update(signals, codes, dictionary, sensing, delta)
    assert_allclose(dlis_gradient(signals, codes, updated, sensing, delta), 0, atol=1e-10)


def test_an_unused_atom_needs_damping(rng):
    signals, codes, dictionary, sensing = random_problem(rng, 5)
    codes[:, 4] = 0
    gram, right = (
        codes.T @ codes / 60 + 0.01 * np.eye(11),
        codes.T @ signals / 60 + 0.01 * dictionary,
    )
    expected = solve_sylvester(gram, 0.2 * sensing.T @ sensing, right)
    assert_allclose(dlis_update(signals, codes, dictionary, sensing, 0.2, damping=0.01), expected)
    with pytest.raises(ValueError, match="damping"):
        dlis_update(signals, codes, dictionary, sensing, 0.2)


def test_coherence_is_the_largest_cosine():
    assert sl.coherence([[3, 0], [0, 0]], [[0, 2], [-3, 4]]) == pytest.approx(0.6)
    with pytest.raises(ValueError, match=r"\(1, 3\).*\(1, 2\)"):
        sl.coherence([[1, 0]], [[1, 0, 0]])


def test_a_step_matches_numpy(blocks, sensing):
    # The batches differ, so this compares two estimates of the same step.
    start = sl.dlis(blocks, sensing, 24, n_iter=0).dictionary
    twin = reference.Learner(blocks, sensing, start, lambda *a: sl.lasso(*a).codes)
    error = twin.step(40_000)
    model = sl.dlis(blocks, sensing, 24, n_iter=1, batch_size=40_000, init=start)
    assert model.history["error"][0] == pytest.approx(error, rel=0.05)
    moved = np.linalg.norm(twin.atoms - start)
    assert np.linalg.norm(model.dictionary - twin.atoms) < 0.15 * moved


def test_learning_improves_recovery_from_measurements(blocks, sensing, rng):
    train, held_out = blocks[:3500], blocks[3500::4]
    measured = held_out @ sensing.T + rng.normal(0, 3e-3, (len(held_out), len(sensing)))

    def error(model):
        atoms = np.vstack([np.ones(144), model.dictionary])
        codes = sl.lasso(measured, atoms, 1e-4, sensing=sensing, weights=[0] + [1] * 100).codes
        return np.mean((codes @ atoms - held_out) ** 2)

    learned = sl.dlis(train, sensing, 100, n_iter=40)
    assert error(learned) < 0.9 * error(sl.dlis(train, sensing, 100, n_iter=0))
    assert len(learned.history) == 40


def test_the_penalty_lowers_the_norm_that_it_penalises(blocks, sensing):
    unit = sensing / np.linalg.norm(sensing, axis=1, keepdims=True)
    norms = [
        np.linalg.norm(sl.dlis(blocks, sensing, 30, delta=delta, n_iter=15).dictionary @ unit.T)
        for delta in (0, 1e-3, 1e-2)
    ]
    assert norms[0] > norms[1] > norms[2]


def test_units_do_not_matter(blocks, sensing):
    usual = sl.dlis(blocks, sensing, 20, n_iter=4).dictionary
    assert_allclose(sl.dlis(256 * blocks, sensing / 64, 20, n_iter=4).dictionary, usual, atol=1e-6)


def test_the_literal_algorithm_never_replaces_the_atoms_that_it_loses(blocks, sensing):
    literal = sl.dlis(blocks, sensing, 100, n_iter=20, literal=True)
    stable = sl.dlis(blocks, sensing, 100, n_iter=20)
    assert not literal.history["replaced"].any()
    assert literal.history["unused"][-1] > 2 * stable.history["unused"][-1]
    assert_allclose(np.linalg.norm(literal.dictionary, axis=1), 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sensing": np.ones((4, 3))}, r"\(5, 4\).*\(4, 3\)"),
        ({"delta": -1}, "delta"),
        ({"snr": np.nan}, "snr"),
        ({"batch_size": 0}, "batch_size"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"signals": np.ones((5, 4)), "sensing": np.ones((3, 4)), "n_atoms": 6} | change
    with pytest.raises(ValueError, match=message):
        sl.dlis(**arguments)


def test_the_lp_penalty_extends_the_frobenius_one_and_lowers_the_coherence(rng):
    signals, sensing = rng.standard_normal((600, 24)), rng.standard_normal((10, 24))
    models = {p: sl.dlis(signals, sensing, 30, delta=0.02, p=p, n_iter=25) for p in (2, 2.0001, 8)}
    first = [models[p].history["objective"][:2] for p in (2, 2.0001)]
    assert_allclose(first[1], first[0], rtol=2e-3)
    unit = sensing / np.linalg.norm(sensing, axis=1, keepdims=True)
    frobenius, higher = (np.abs(models[p].dictionary @ unit.T) for p in (2, 8))
    assert higher.max() < frobenius.max()
    assert higher.max() / higher.mean() < 0.85 * frobenius.max() / frobenius.mean()
