import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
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


def assert_healthy(dictionary):
    assert_allclose(np.linalg.norm(dictionary, axis=1), 1, rtol=1e-6)
    assert np.abs(np.triu(dictionary @ dictionary.T, 1)).max() < 0.9901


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
    assert_healthy(learned.dictionary)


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


@pytest.mark.parametrize("literal", [False, True])
def test_stopping_saving_and_resuming_equals_one_run(blocks, sensing, tmp_path, literal):
    options = {"batch_size": 64, "seed": 5, "literal": literal}
    signals = blocks.astype(np.float32)

    def checkpoint(done, snapshot):
        if done == 4:
            sl.save(snapshot(), tmp_path / "part.npz")

    whole = sl.dlis(signals, sensing, 40, n_iter=9, callback=checkpoint, n_threads=1, **options)
    part = sl.load(tmp_path / "part.npz")
    resumed = sl.dlis(signals, sensing, 40, n_iter=5, init=part, n_threads=3, **options)
    assert_array_equal(resumed.dictionary, whole.dictionary, strict=True)
    assert_array_equal(resumed.history, whole.history)
    assert whole.dictionary.dtype == np.float32


@pytest.mark.parametrize("kind", ["few", "constant", "zero", "twins"])
def test_poor_signals_still_give_distinct_unit_atoms(blocks, sensing, kind):
    signals = {"few": blocks[:3], "constant": np.ones((50, 144)), "zero": np.zeros((50, 144))}
    init = np.tile(blocks[:2], (10, 1)) if kind == "twins" else None
    assert_healthy(sl.dlis(signals.get(kind, blocks), sensing, 20, n_iter=5, init=init).dictionary)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"signals": np.full((3, 4), np.nan)}, "signals .* row 0"),
        ({"signals": np.ones((0, 4))}, "number of signals"),
        ({"sensing": np.ones((4, 3))}, r"\(5, 4\).*\(4, 3\)"),
        ({"n_atoms": 0}, "n_atoms"),
        ({"delta": -1}, "delta"),
        ({"snr": np.nan}, "snr"),
        ({"batch_size": 0}, "batch_size"),
        ({"n_iter": -1}, "n_iter"),
        ({"init": np.ones((4, 6))}, r"init .*\(4, 6\).*\(6, 4\)"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"signals": np.ones((5, 4)), "sensing": np.ones((3, 4)), "n_atoms": 6} | change
    with pytest.raises(ValueError, match=message):
        sl.dlis(**arguments)
