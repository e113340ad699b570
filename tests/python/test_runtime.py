import multiprocessing
import os
import platform
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal

FIXTURES = Path(__file__).parents[1] / "fixtures"

EVERY_KERNEL = """
import sys
import numpy as np
from skimage import data
import sparselens as sl

rng = np.random.default_rng(0)
signals, atoms = rng.standard_normal((300, 21)), rng.standard_normal((75, 21))
mask, sensing = rng.random(signals.shape) < 0.8, rng.standard_normal((13, 21))
sensor = sl.simulate(data.camera()[100:196, 200:284], camera=sys.argv[1], snr=50)
np.savez(
    sys.argv[2],
    level=sl.instruction_set(),
    lasso=sl.lasso(signals, atoms, 1.0).codes.toarray(),
    masked=sl.lasso(signals, atoms, max_error=1.0, mask=mask).codes.toarray(),
    dlis=sl.dlis(signals, sensing, 30, n_iter=3, alpha=0.5).dictionary,
    omp=sl.omp(signals, atoms, 9, rule="forward", mask=mask).codes.toarray(),
    ksvd=sl.ksvd(signals, 30, 3, n_iter=3).dictionary,
    online=sl.learn_dictionary(signals, 30, 0.5, n_iter=3).dictionary,
    quantised=sl.recover_quantised(*sl.quantise(signals, 3), atoms, 3).codes.toarray(),
    omp32=sl.omp(np.float32(signals[:20]), np.float32(atoms), 5).codes.toarray(),
    lasso32=sl.lasso(np.float32(signals), np.float32(atoms), 3.0).codes.toarray(),
    coupled=sl.learn_coupled(signals[:, :5], signals, 19, 0.1, n_iter=3).high,
    conv=sl.conv_lasso(signals, atoms[:5, :12].reshape(5, 3, 4), 9.0, tol=0, max_iter=2).maps,
    denoise32=sl.denoise(np.float32(signals), 1.0),
    decompress32=np.float32(sl.decompress(open(sys.argv[3], "rb").read())),
    volume32=sl.reconstruct(np.float32(sensor), camera=sys.argv[1], depths=[0, 900], iterations=3),
    incoherent=sl.ksvd(signals, 30, 3, n_iter=1, incoherence=0.1).dictionary,
    upscale32=sl.upscale(np.float32(data.camera()[:24, :30] / 255), 4),
    reconstruct32=sl.reconstruct(np.float32(sensor), camera=sys.argv[1]),
)
"""


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def assert_same_answers(found, expected):
    for name in set(found) - {"level"}:
        tolerance = 1e-3 if found[name].dtype == np.float32 else 1e-8
        assert_allclose(found[name], expected[name], atol=tolerance, err_msg=name)


def some_codes(n_threads=None):
    rng = np.random.default_rng(0)
    signals, atoms = rng.standard_normal((3000, 24)), rng.standard_normal((200, 24))
    return sl.lasso(signals, atoms, 2.0, n_threads=n_threads).codes.toarray()


def test_every_instruction_set_gives_the_same_answers(camera_file, tmp_path):
    results, stored_picture = [], FIXTURES / "picture-v1.splz"
    for level in sl.available_instruction_sets():
        run = python(
            EVERY_KERNEL, camera_file, tmp_path / level, stored_picture, SPARSELENS_ISA=level
        )
        assert run.returncode == 0, run.stderr
        with np.load(tmp_path / f"{level}.npz") as stored:
            results.append(dict(stored))
        assert results[-1]["level"] == level
    for result in results[1:]:
        assert_same_answers(result, results[0])


def test_an_unknown_instruction_set_is_refused():
    run = python("import sparselens as sl; sl.lasso([1], [1], 1)", SPARSELENS_ISA="sse9")
    assert "ValueError: SPARSELENS_ISA is 'sse9'" in run.stderr


def test_results_do_not_depend_on_threads():
    expected = some_codes(1)
    with ThreadPoolExecutor(4) as pool:
        for codes in pool.map(some_codes, [2, 3, 7, None]):
            assert_array_equal(codes, expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_hang():
    expected = some_codes(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(some_codes, (2,)).get(60), expected)


def test_threadpoolctl_limits_the_default():
    def default():
        (ours,) = threadpoolctl.ThreadpoolController().select(user_api="sparselens").info()
        return ours["num_threads"]

    some_codes()
    before = default()
    with threadpoolctl.threadpool_limits(1):
        assert default() == 1
    assert default() == before


def test_a_signal_stops_a_long_call(rng):
    # Left alone, this would reach the NaN at the end and raise a ValueError.
    signals, atoms = rng.standard_normal((30_000, 100)), rng.standard_normal((1000, 100))
    signals[-1] = np.nan
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            sl.lasso(signals, atoms, 0.1, n_threads=2)
    finally:
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.skipif(
    not shutil.which("qemu-x86_64") or platform.machine() != "x86_64",
    reason="needs qemu-user on x86-64",
)
def test_a_processor_without_avx_gets_the_baseline_kernels(camera_file, tmp_path):
    # NumPy's own wheels need SSE4.2, which Nehalem has.
    arguments = "-c", EVERY_KERNEL, camera_file, tmp_path / "old", FIXTURES / "picture-v1.splz"
    assert python(*arguments[1:3], tmp_path / "new", arguments[-1]).returncode == 0
    subprocess.run(["qemu-x86_64", "-cpu", "Nehalem", sys.executable, *arguments], check=True)
    with np.load(tmp_path / "old.npz") as old, np.load(tmp_path / "new.npz") as new:
        assert old["level"] == "baseline"
        assert_same_answers(old, new)
