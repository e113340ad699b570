from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from reference.coupled import Admm, anchored
from sparselens import _native
from sparselens.learn.coupled_fit import Design, fit_stage

FIXTURES = Path(__file__).parents[2] / "fixtures"
PENALTIES = (0.3, 0.5, 0.9)


@pytest.fixture
def views(rng):
    codes = rng.standard_normal((3300, 12)) * (rng.random((3300, 12)) < 0.2)
    return codes @ rng.standard_normal((12, 7)) / 3, codes @ rng.standard_normal((12, 19)) / 4


@pytest.mark.parametrize("name", ["wh", "wl", "p", "q", "dh", "dl"])
def test_each_update_minimises_the_augmented_lagrangian(views, rng, name):
    low, high = (view[:40] for view in views)
    admm = Admm(low, high, low[:9] + 0.1, high[:9] + 0.1, 0.1, PENALTIES)
    for _ in range(3):
        admm.step()
    before = admm.lagrangian()
    getattr(admm, f"update_{name}")()
    assert admm.lagrangian() < before
    for _ in range(50):
        moved = deepcopy(admm)
        # Atoms are updated in turn, so the last is the one at its minimum, within the unit ball.
        part = getattr(moved, name)[-1:] if name[0] == "d" else getattr(moved, name)
        part += 1e-4 * rng.standard_normal(part.shape) * (rng.random(part.shape) < 0.2)
        if name[0] == "d":
            part /= max(1, np.linalg.norm(part))
        assert moved.lagrangian() >= admm.lagrangian() - 1e-12


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 2e-3)])
@pytest.mark.parametrize("n_atoms", [5, 70])
def test_the_kernel_takes_those_steps(views, dtype, tolerance, n_atoms):
    start = sl.learn_coupled(*views, n_atoms, 0.1, n_iter=0)
    options = {"n_iter": 6, "penalties": PENALTIES, "init": (start.low, start.high)}
    result = sl.learn_coupled(*(view.astype(dtype) for view in views), n_atoms, 0.1, **options)
    admm = Admm(*views, start.low, start.high, 0.1, PENALTIES)
    for record in result.history:
        old = deepcopy(admm)
        admm.step()
        gaps = [admm.p - admm.wh, admm.q - admm.wl, admm.wh - admm.wl]
        moves = np.array([admm.p - old.p, admm.q - old.q, admm.wl - old.wl]).T * PENALTIES
        expected = [
            admm.objective() / 3300,
            *(np.linalg.norm(x) / 3300**0.5 for x in (gaps, moves)),
        ]
        assert_allclose(record.tolist()[:3], expected, rtol=tolerance)
    assert result.low.dtype == dtype
    assert_allclose(result.low, admm.dl, atol=tolerance)
    assert_allclose(result.high, admm.dh, atol=tolerance)


def test_it_converges_resumes_and_ignores_threads(views, tmp_path):
    whole = sl.learn_coupled(*views, 16, 0.05, n_iter=150, n_threads=1)
    for name in ("primal", "dual"):
        assert whole.history[name][-1] < 0.05 * whole.history[name][0]
    codes = sl.lasso(views[0], whole.low, 0.02).codes
    assert np.std(codes @ whole.high - views[1]) < 0.6 * np.std(views[1])
    sl.save(sl.learn_coupled(*views, 16, 0.05, n_iter=50), tmp_path / "part.npz")
    resumed = sl.learn_coupled(*views, 16, 0.05, n_iter=100, init=sl.load(tmp_path / "part.npz"))
    assert_array_equal(resumed.high, whole.high)
    assert_array_equal(resumed.history, whole.history)


@pytest.mark.parametrize("signals", [np.zeros((30, 4)), np.ones((30, 4)), np.eye(4)[:2]])
def test_degenerate_signals_give_finite_atoms(signals):
    result = sl.learn_coupled(signals, signals[:, :3], 9, 0.1)
    norms = np.linalg.norm(result.low, axis=1)
    assert np.all((norms > 0) & (norms <= 1 + 1e-9))


def test_bad_input_is_named(views):
    with pytest.raises(ValueError, match=r"\(3300, 7\).*\(5, 19\)"):
        sl.learn_coupled(views[0], views[1][:5], 4, 0.1)
    with pytest.raises(ValueError, match="penalties"):
        sl.learn_coupled(*views, 4, 0.1, penalties=(1, 0, 1))
    views[1][7, 2] = np.nan
    with pytest.raises(ValueError, match="high has NaN or infinity in row 7"):
        sl.learn_coupled(*views, 4, 0.1)


@pytest.mark.parametrize("symmetric", [False, True])
def test_a_model_learns_what_no_linear_map_can(rng, symmetric):
    poor = rng.standard_normal((24_000, 5), np.float32)
    good = poor[:, :3] * np.abs(poor[:, 1:4]) / np.linalg.norm(poor, axis=1, keepdims=True)
    batches = list(zip(np.split(poor[4000:], 4), np.split(good[4000:], 4), strict=True))
    model = fit_stage(batches[0], batches, Design(5, 5, 3, 70, 2, 2, 0, symmetric))
    poor, good = poor[:4000], good[:4000]
    linear = np.std(poor @ np.linalg.lstsq(poor, good)[0] - good)
    assert np.std(model.apply(poor) - good) < 0.6 * linear
    assert_allclose(model.apply(poor), anchored(model, poor), atol=1e-5)


def test_the_last_anchor_repeats_where_no_more_lean_toward_a_row():
    # Three anchors leave spare lanes in a vector of any width.
    unit, regressors = np.eye(3, dtype=np.float32), np.zeros((3, 4, 1), np.float32)
    kernel = _native.AnchoredMap(unit, unit, regressors, np.zeros((5, 1), np.float32), False)
    rows = np.float32([[-1, 1, 2], [-1, -1, 1], [-1, -1, -1]])
    assert kernel.nearest(rows, 3, 1)[1].tolist() == [[2, 1, 1], [2, 2, 2], [0, 0, 0]]


def test_models_of_format_1_open_whole():
    pair, model = (sl.load(FIXTURES / f"coupled-{kind}-v1.npz") for kind in ("dictionary", "model"))
    with np.load(FIXTURES / "coupled-results-v1.npz") as stored:
        resumed = sl.learn_coupled(stored["low"], stored["high"], 4, 0.1, n_iter=1, init=pair)
        assert_allclose(resumed.high, stored["resumed"], atol=1e-9)
        assert_allclose(sl.spectral(stored["few"], model), stored["many"], atol=1e-4)
