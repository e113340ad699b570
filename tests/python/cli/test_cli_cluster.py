import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
from reference.cluster import loopback_cluster
from sparselens.io import write_image
from sparselens.learn.hierarchy import Layer

CAMERA = "--camera camera.toml"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, camera_file, camera, photo, rng):
    monkeypatch.chdir(tmp_path)
    shutil.copy(camera_file, "camera.toml")
    np.save("kernel.npy", np.ones((3, 3)))
    for k, name in enumerate(["a.png", "b.tif", "c.hdr"]):
        picture = photo[100 + 40 * k :, 200:][:36, :48]
        write_image(f"in/{name}", picture)
        write_image(f"masks/{name[0]}.png", rng.random(picture.shape) < 0.7)
        write_image(f"sensors/{name}", sl.simulate(picture, camera=camera, snr=50))


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def many_pictures(photo, count):
    for k in range(count):
        np.save(f"in/{k:02}.npy", np.roll(photo, k, axis=0))


@contextmanager
def running(command, until):
    """Start a command, and wait for it to write a file."""
    arguments = [sys.executable, "-m", "sparselens", *command.split()]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        while not Path(until).exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        yield process
        process.stderr.read()


@pytest.mark.parametrize(
    "command",
    [
        f"simulate in {CAMERA} --snr 40",
        f"reconstruct sensors {CAMERA}",
        f"views sensors {CAMERA} --format npy",
        f"refocus sensors {CAMERA} --format tif",
        "denoise in --sigma 0.05",
        "inpaint in --mask masks",
        "deblur in --kernel kernel.npy",
        "upscale in --scale 2",
        "enhance in",
        "demosaic in --size 2",
        "compress in",
    ],
)
def test_a_cluster_writes_what_one_machine_does(run, cluster, command):
    run(f"{command} -o here")
    run(f"{command} -o there --scheduler {cluster.address}")
    assert len(contents("here")) >= 3
    assert contents("there") == contents("here")


def test_commands_that_print_or_write_more(run, cluster, monkeypatch):
    monkeypatch.setattr("sparselens.apps.classify.pictures.PATHS", [(Layer(8, 4, 16, 2),)])
    run("compress in -o packed")
    for name in "ab":
        shutil.copytree("in" if name == "a" else "sensors", f"classes/{name}")
    run("train classify classes -o classes.npz")
    printed = []
    for out, where in [("here", ""), ("there", f"--scheduler {cluster.address}")]:
        run(f"decompress packed -o {out} {where}")
        run(f"refocus sensors/c.hdr {CAMERA} -o {out}/s.png --depth-map {out}/d.hdr {where}")
        printed += [
            run(f"compare in masks {where}") + run(f"classify in --model classes.npz {where}")
        ]
    assert "in/c.hdr,a" in printed[0]
    assert printed[1] == printed[0]
    assert contents("there") == contents("here")


@pytest.mark.parametrize("source", ["few/a.npy -o {}/a.hdr", "few -o {}"])
def test_cubes_go_by_rows_or_whole(run, cluster, photo, source, monkeypatch):
    monkeypatch.setattr("sparselens.apps.paired.spectral._SENT_VALUES", 5000)
    cube = np.float32(photo[:90, 150:220, None] ** np.linspace(0.5, 2, 9))
    sl.save(sl.train_spectral(cube, every=4), "bands.npz")
    Path("centres.txt").write_text("400 500 600")
    for name in "ab":
        write_image(f"few/{name}.npy", cube[..., ::4])
    command = f"spectral --model bands.npz --wavelengths centres.txt {source}"
    run(command.format("here"))
    run(f"{command.format('there')} --scheduler {cluster.address}")
    assert contents("there") == contents("here")


def test_errors_and_notes_name_the_users_files(run, cluster):
    Path("in/b.tif").write_text("not a picture")
    Path("in/gone.png").symlink_to("nowhere")
    pixels = np.full((20, 20), 99, np.uint8)
    write_image("in/alpha.png", pixels, like=sl.io.Picture(pixels, alpha=pixels))
    errors = run(f"denoise in -o out --format npy --scheduler {cluster.address}", 1)
    assert "note: in/alpha.png: out/alpha.npy has no alpha" in errors
    assert "error: in/b.tif: truncated" in errors
    assert "error: in/gone.png: No such file" in errors
    assert sorted(contents("out")) == ["a.npy", "alpha.npy", "c.npy"]


def test_an_unreachable_scheduler_is_named(run, monkeypatch):
    monkeypatch.setattr("sparselens.distributed.cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address in (
            f"127.0.0.1:{unused.getsockname()[1]}",
            "nonsense://127.0.0.1:1",
            "127.0.0.1:abc",
            "",
        ):
            (line,) = run(f"denoise in -o out --scheduler '{address}'", 1).splitlines()
            assert f"cannot reach a Dask scheduler at {address}" in line
    assert not Path("out").exists()


def test_workers_of_another_version_are_named(run, cluster, monkeypatch):
    monkeypatch.setattr("sparselens.distributed.cluster.__version__", "99")
    errors = run(f"denoise in -o out --scheduler {cluster.address}", 1)
    assert f"has sparselens {sl.__version__}; install 99 there" in errors


def test_losing_a_worker_then_all_of_them_then_the_scheduler(run, photo, monkeypatch):
    many_pictures(photo, 12)
    run("denoise in -o here --sigma 0.1")
    with loopback_cluster(2) as cluster:
        command = f"denoise in --sigma 0.1 --scheduler {cluster.address} -o"
        with running(f"{command} there", until="there/00.npy") as process:
            cluster.processes[1].kill()
        assert process.returncode == 0
        assert contents("there") == contents("here")

        cluster.processes[2].kill()
        monkeypatch.setattr("sparselens.distributed.cluster._IDLE_SECONDS", 1)
        assert "has had no workers" in run(f"{command} again", 1)

        cluster.add_workers(1)
        with running(f"{command} again", until="again/01.npy") as process:
            cluster.scheduler.kill()
            errors = process.stderr.read()
        assert errors.splitlines()[-1] == f"error: lost the scheduler at {cluster.address}"
        assert "Traceback" not in errors
    first = Path("again/00.npy").stat().st_mtime_ns
    run("denoise in -o again --sigma 0.1")
    assert Path("again/00.npy").stat().st_mtime_ns == first
    assert contents("again") == contents("here")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_an_interrupted_folder_resumes_unless_something_changed(run, photo, stop):
    many_pictures(photo, 9)
    with running("denoise in -o out --sigma 0.1", until="out/04.npy") as process:
        process.send_signal(stop)
    assert process.returncode in (130, -signal.SIGKILL)
    assert all(sl.io.read_image(file).shape == photo.shape for file in Path("out").iterdir())

    np.save("in/01.npy", photo.T)
    Path("out/02.npy").write_text("overwritten")
    before = Path("out/00.npy").stat().st_mtime_ns
    run("denoise in -o out --sigma 0.1 --threads 1")
    assert Path("out/00.npy").stat().st_mtime_ns == before
    run("denoise in -o whole --sigma 0.1")
    assert contents("out") == contents("whole")


def test_other_settings_or_another_kernel_do_not_resume(run):
    Path("in/bad.png").touch()
    command = "deblur in --kernel kernel.npy -o out --sigma"
    run(f"{command} 0.01", 1)
    assert "Resuming: 3 of 4" in run(f"{command} 0.01", 1)
    assert "Resuming" not in run(f"{command} 0.02", 1)
    np.save("kernel.npy", np.eye(3))
    assert "Resuming" not in run(f"{command} 0.02", 1)
