"""K-SVD, online learning, and what holds for every learner."""

from functools import partial

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from reference.lasso import objective
from reference.omp import ksvd_pass
from reference.synthetic import planted, recovered, unit_rows

SENSING = np.random.default_rng(0).standard_normal((20, 36))
LEARNERS = {
    "dlis": partial(sl.dlis, sensing=SENSING, batch_size=64),
    "ksvd": partial(sl.ksvd, n_nonzero=3),
    "incoherent ksvd": partial(sl.ksvd, n_nonzero=3, incoherence=0.1),
    "online": partial(sl.learn_dictionary, alpha=0.05, batch_size=64),
}


@pytest.fixture(scope="module")
def patches(photo):
    patches = sl.extract_patches(photo, 6, 4)
    return patches - patches.mean(axis=1, keepdims=True)


@pytest.fixture(params=LEARNERS)
def learn(request):
    return LEARNERS[request.param]


@pytest.mark.parametrize("kind", ["usual", "few", "constant", "zero", "twins", "unused"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_atoms_are_distinct_and_of_unit_norm(learn, patches, kind, dtype):
    signals = {"few": patches[:3], "constant": np.ones((50, 36)), "zero": np.zeros((50, 36))}
    init = {"twins": np.tile(patches[:2], (10, 1)), "unused": np.zeros((20, 36))}.get(kind)
    atoms = learn(
        signals.get(kind, patches).astype(dtype), n_atoms=20, n_iter=5, init=init
    ).dictionary
    assert atoms.dtype == dtype
    assert_allclose(np.linalg.norm(atoms, axis=1), 1, rtol=1e-6)
    assert np.abs(np.triu(atoms @ atoms.T, 1)).max() < 0.9901


def test_an_atom_that_no_signal_uses_is_replaced(learn, patches):
    # The patches have no mean, so a constant atom is of no use.
    init = np.vstack([np.ones(36), patches[:9000:1000]])
    options = {"alpha": 0.5, "sensing": np.eye(36)} if learn.func is sl.dlis else {}
    atoms = learn(patches, n_atoms=10, n_iter=8, init=init, **options).dictionary
    assert np.abs(atoms.sum(axis=1)).max() < 1


@pytest.mark.parametrize("learn", [*LEARNERS.values(), partial(LEARNERS["dlis"], literal=True)])
def test_stopping_saving_and_resuming_equals_one_run_on_any_threads(learn, patches, tmp_path):
    learn = partial(learn, patches.astype(np.float32), n_atoms=40, seed=5)

    def checkpoint(done, snapshot):
        if done == 4:
            sl.save(snapshot(), tmp_path / "part.npz")

    whole = learn(n_iter=9, callback=checkpoint, n_threads=1)
    resumed = learn(n_iter=5, init=sl.load(tmp_path / "part.npz"), n_threads=3)
    assert_array_equal(resumed.dictionary, whole.dictionary)
    assert_array_equal(resumed.history, whole.history)
    assert not np.array_equal(learn(n_iter=9, seed=6).dictionary, whole.dictionary)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"signals": np.where(np.eye(5, 36, -3), np.nan, 1)}, "signals .* row 3"),
        ({"signals": np.ones((0, 36))}, "signals is empty"),
        ({"signals": np.ones((5, 36), complex)}, "signals is complex"),
        ({"signals": np.full((5, 36), 1e30, np.float32)}, "rescale"),
        ({"n_atoms": 0}, "n_atoms"),
        ({"n_iter": -1}, "n_iter"),
        ({"init": np.ones((36, 6))}, r"init .*\(36, 6\).*\(6, 36\).*atoms are rows"),
    ],
)
def test_bad_input_is_named(learn, change, message):
    with pytest.raises(ValueError, match=message):
        learn(**{"signals": np.ones((5, 36)), "n_atoms": 6} | change)


def test_a_pass_of_ksvd_matches_numpy(patches):
    start = sl.ksvd(patches, 12, 3, n_iter=10).dictionary
    codes = sl.omp(patches, start, 3, rule="forward").codes
    model = sl.ksvd(patches, 12, 3, n_iter=1, init=start)
    assert model.history["replaced"][0] == 0
    assert_allclose(model.dictionary, ksvd_pass(patches, start, codes), atol=1e-10)
    assert model.history["error"][0] == pytest.approx(
        np.sum((patches - codes @ start) ** 2) / len(patches)
    )


def test_ksvd_recovers_planted_atoms():
    trials = [planted(seed) for seed in range(10)]
    shares = [
        recovered(atoms, sl.ksvd(signals, 50, 3, n_iter=80).dictionary) for signals, atoms in trials
    ]
    assert np.mean(shares) >= 0.99


def test_incoherence_trades_error_for_smaller_cosines(patches):
    models = [sl.ksvd(patches[::4], 60, 3, n_iter=15, incoherence=w) for w in (0, 0.3, 3)]
    cosines = [
        np.abs(m.dictionary @ m.dictionary.T)[~np.eye(60, dtype=bool)].mean() for m in models
    ]
    assert cosines[0] > 1.1 * cosines[1] > 1.21 * cosines[2]
    for model in models:
        assert model.history["objective"][-1] < 0.9 * model.history["objective"][0]


@pytest.mark.parametrize("positive", [False, True])
def test_online_learning_reaches_a_stationary_dictionary(patches, positive):
    signals = unit_rows(patches[::20] + 1e-4)
    model = sl.learn_dictionary(signals, 70, 0.2, n_iter=1000, batch_size=10_000, positive=positive)
    atoms = model.dictionary
    codes = sl.lasso(signals, atoms, 0.2, positive=positive).codes
    pull = codes.T @ (signals - codes @ atoms)
    sideways = pull - np.sum(pull * atoms, axis=1, keepdims=True) * atoms
    assert np.linalg.norm(sideways) < 0.02 * np.linalg.norm(pull)
    assert model.history["objective"][-1] == pytest.approx(
        objective(signals, atoms, codes, 0.2).mean(), rel=1e-3
    )


def test_a_stream_recovers_planted_atoms_and_resumes():
    signals, atoms = planted(0)
    batches = np.split(np.tile(signals, (60, 1)), 300)
    whole = sl.learn_dictionary(iter(batches), 50, 0.2)
    assert len(whole.history) == 300
    assert recovered(atoms, whole.dictionary) >= 0.9

    stream = iter([np.empty((0, 20)), *batches])
    part = sl.learn_dictionary(stream, 50, 0.2, n_iter=100)
    assert_array_equal(sl.learn_dictionary(stream, 50, 0.2, init=part).dictionary, whole.dictionary)
    assert_array_equal(sl.learn_dictionary(batches, 50, 0.2).dictionary, whole.dictionary)


def test_a_bad_stream_is_named():
    with pytest.raises(ValueError, match="stream has no rows"):
        sl.learn_dictionary(iter([]), 3, 0.1)
    with pytest.raises(ValueError, match=r"\(2, 5\).*\(3, 4\)"):
        sl.learn_dictionary([np.eye(4), np.ones((2, 5))], 3, 0.1)
