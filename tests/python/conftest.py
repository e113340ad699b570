import os
import shlex
import sys

import numpy as np
import pytest
import sparselens as sl
from skimage import data
from sparselens.cli import main

# PyTorch's idle threads spin, which on a busy machine makes its tests a hundred times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# So do those of NumPy's BLAS. This reaches the processes that run tests side by side.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

SMALL_CAMERA = """\
wavelength_nm = 500
samples_per_lenslet = 12

[main_lens]
focal_length_mm = 30
aperture_mm = 2.2
focus_distance_mm = 500

[lenslets]
pitch_um = 48
focal_length_mm = 0.68

[sensor]
pixel_um = 3
"""


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """The processes that run tests side by side share it, so each camera is prepared once."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARSELENS_CACHE", str(folder))
        yield folder


@pytest.fixture(scope="session")
def camera_file(tmp_path_factory):
    """A camera that no shipped model has seen: 12x12 samples and 16x16 pixels a lenslet."""
    path = tmp_path_factory.mktemp("camera") / "small.toml"
    path.write_text(SMALL_CAMERA)
    return path


@pytest.fixture(scope="session")
def camera(camera_file):
    return sl.io.read_camera(camera_file)


@pytest.fixture(scope="session")
def photo():
    return data.camera() / 255


@pytest.fixture(scope="session")
def scene(photo):
    """10x12 lenslets of the small camera."""
    return photo[90:210, 170:314]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run a command in an empty folder. Returns what it printed, or on failure its errors."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        monkeypatch.setattr(sys, "argv", ["sparselens", *shlex.split(command)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.err if status else printed.out

    return run


@pytest.fixture(scope="session")
def cluster(cache_folder):
    """Two worker processes of two threads."""
    from reference.cluster import loopback_cluster

    with loopback_cluster(2, threads=2) as cluster:
        yield cluster
