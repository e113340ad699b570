import os
import shutil

import dask.array as da
import numpy as np
import pytest
import sparselens as sl
import zarr
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from reference.cluster import loopback_cluster
from scipy.sparse import csr_array
from sparselens import distributed

RNG = np.random.default_rng(0)
SIGNALS, ATOMS = RNG.standard_normal((13_000, 12)), RNG.standard_normal((30, 12))


@pytest.fixture
def client(cluster):
    with Client(cluster.address) as client:
        yield client


def assert_same_codes(found, expected):
    assert isinstance(found, csr_array)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(found.indices, expected.indices)
    assert_allclose(found.data, expected.data, rtol=1e-9)


@pytest.mark.parametrize("chunks", [-1, (5000, 5), (333, 1), ((1, 0, 9000, 3999), (7, 5))], ids=str)
@pytest.mark.parametrize(("solver", "amount"), [("lasso", 1.0), ("omp", 4)])
def test_any_chunks_give_one_machines_codes(client, solver, amount, chunks):
    codes = getattr(distributed, solver)(da.from_array(SIGNALS, chunks), ATOMS, amount)
    assert codes.shape == (len(SIGNALS), len(ATOMS))
    assert_same_codes(codes.compute(), getattr(sl, solver)(SIGNALS, ATOMS, amount).codes)


@pytest.mark.parametrize("rows", [0, 1, 9000])
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_without_a_cluster_they_run_here(dtype, rows):
    signals, atoms = (10 * SIGNALS[:rows]).astype(dtype), np.float32(ATOMS)
    for given in (signals, da.from_array(signals, 500)):
        assert_same_codes(
            distributed.omp(given, atoms, 3).compute(), sl.omp(signals, atoms, 3).codes
        )


def test_zarr_arrays_their_paths_and_filtered_rows(client, tmp_path):
    stored = zarr.create_array(tmp_path / "signals.zarr", data=SIGNALS, chunks=(3000, 4))
    expected, kept = sl.lasso(SIGNALS, ATOMS, 2.0).codes, SIGNALS[:, 0] > 0
    for given in (stored, tmp_path / "signals.zarr"):
        assert_same_codes(distributed.lasso(given, ATOMS, 2.0).compute(), expected)
    lazy = da.from_zarr(stored)
    assert_same_codes(distributed.lasso(lazy[lazy[:, 0] > 0], ATOMS, 2.0).compute(), expected[kept])


def test_a_store_that_the_workers_cannot_see_is_not_read_as_zeros(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zarr.save_array("relative.zarr", SIGNALS)
    codes = distributed.omp(zarr.open_array("relative.zarr"), ATOMS, 3)
    assert_same_codes(codes.compute(), sl.omp(SIGNALS, ATOMS, 3).codes)
    codes = distributed.omp("relative.zarr", ATOMS, 3)
    shutil.rmtree("relative.zarr")
    with pytest.raises(FileNotFoundError, match="every worker must be able to read it"):
        codes.compute()
    in_memory = zarr.array(SIGNALS[:99])
    assert_same_codes(
        distributed.omp(in_memory, ATOMS, 3).compute(), sl.omp(SIGNALS[:99], ATOMS, 3).codes
    )


@pytest.mark.parametrize("shared", [False, True])
def test_masks_and_sensing(client, rng, shared):
    sensing = rng.standard_normal((9, 12))
    mask = rng.random(9 if shared else (len(SIGNALS), 9)) < 0.8
    measured = np.where(mask, SIGNALS @ sensing.T, np.nan)
    options = {"max_error": 3.0, "sensing": sensing, "rule": "forward"}
    codes = distributed.omp(
        da.from_array(measured, 4100), ATOMS, 5, mask=da.from_array(mask, 7000), **options
    )
    assert_same_codes(codes.compute(), sl.omp(measured, ATOMS, 5, mask=mask, **options).codes)


def test_bad_arguments_fail_before_any_work():
    lazy = da.from_array(SIGNALS, 5000)
    for call, message in [
        (lambda: distributed.lasso(lazy, ATOMS, -1), "alpha"),
        (lambda: distributed.omp(lazy, ATOMS.T, 2), "same number of columns"),
        (lambda: distributed.omp(lazy, ATOMS, max_error=SIGNALS[:, 0]), "one number"),
        (lambda: distributed.omp(lazy * 1j, ATOMS, 2), "complex"),
        (lambda: distributed.omp(lazy[None], ATOMS, 2), "2 dimensions"),
        (lambda: distributed.omp(lazy, ATOMS, 2, mask=lazy[:5] > 0), "mask has shape"),
        (lambda: distributed.learn_dictionary(lazy[:0], 4, 0.1), "empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_bad_row_is_named_by_its_place_in_the_whole(client):
    lazy = da.from_array(SIGNALS, 5000)
    lazy[11_111, 3] = np.nan
    with pytest.raises(ValueError, match="row 11111"):
        distributed.lasso(lazy, ATOMS, 1.0).compute()
    with pytest.raises(ValueError, match="row 11111"):
        distributed.learn_dictionary(lazy, 20, 1.0, n_iter=2)


def test_a_workers_warning_reaches_the_user(client):
    with pytest.warns(sl.ConvergenceWarning, match="max_error"):  # noqa: PT031
        distributed.omp(SIGNALS, ATOMS[:3], max_error=0.01).compute()
        client.nthreads()


@pytest.mark.parametrize(
    ("batch_size", "dtype"), [(None, "f8"), (9000, "f8"), (9000, "f4"), (20_000, "f8")]
)
def test_learning_takes_one_machines_steps(client, batch_size, dtype):
    # Many rows are twins, so that atoms get replaced.
    signals = np.vstack([SIGNALS[:9000], np.tile(SIGNALS[0], (4000, 1))]).astype(dtype)
    options = {"batch_size": batch_size, "seed": 3}
    lazy = da.from_array(signals, (2500, 5))
    part = distributed.learn_dictionary(lazy, 40, 2.5, n_iter=3, **options)
    found = distributed.learn_dictionary(lazy, 40, 2.5, n_iter=5, init=part, **options)
    expected = sl.learn_dictionary(signals, 40, 2.5, n_iter=8, **options)
    tolerance = 1e-4 if dtype == "f4" else 1e-9
    assert found.dictionary.dtype == dtype
    assert_allclose(found.dictionary, expected.dictionary, atol=tolerance)
    assert_allclose(found.history.tolist(), expected.history.tolist(), rtol=10 * tolerance)
    assert found.about == expected.about


def test_learning_replaces_the_atoms_that_one_machine_would():
    start = (
        np.vstack([ATOMS[:, :6], np.zeros((30, 6))])
        .reshape(2, 30, 6)
        .transpose(1, 0, 2)
        .reshape(30, 12)
    )
    start[20:] = np.roll(start[20:], 6, axis=1)
    signals = SIGNALS * (np.arange(12) < 6)
    found = distributed.learn_dictionary(signals, 30, 0.5, n_iter=4, init=start)
    assert found.history["replaced"].sum() >= 10
    expected = sl.learn_dictionary(signals, 30, 0.5, n_iter=4, init=start)
    assert_allclose(found.dictionary, expected.dictionary, atol=1e-9)


def test_a_killed_worker_changes_nothing():
    with loopback_cluster(2) as cluster, Client(cluster.address) as client:
        lazy = da.from_array(SIGNALS, 4096)
        codes = distributed.lasso(lazy, ATOMS, 1.0).persist()
        codes.compute()

        def kill_one(done, snapshot):
            if done == 2:
                holder = next(address for address, keys in client.has_what().items() if keys)
                pid = client.run(os.getpid, workers=[holder])[holder]
                next(one for one in cluster.processes if one.pid == pid).kill()

        options = {"n_iter": 5, "batch_size": 12_500}
        found = distributed.learn_dictionary(lazy, 20, 1.0, callback=kill_one, **options)
        assert len(client.nthreads()) == 1
        assert_same_codes(codes.compute(), sl.lasso(SIGNALS, ATOMS, 1.0).codes)
    expected = sl.learn_dictionary(SIGNALS, 20, 1.0, **options)
    assert_allclose(found.dictionary, expected.dictionary, atol=1e-9)
