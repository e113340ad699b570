import json
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from skimage.metrics import structural_similarity
from sparselens.io import read_image, write_image

CAMERA = "--camera camera.toml"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, camera_file, camera, scene):
    monkeypatch.chdir(tmp_path)
    shutil.copy(camera_file, "camera.toml")
    write_image("scene.png", scene)
    np.save("sensor.npy", sl.simulate(scene, camera=camera, snr=50))


def test_demo(run):
    run("demo -o out")
    truth, lenslets, result = (read_image(f"out/{n}.png") for n in ("truth", "lenslets", "result"))
    assert read_image("out/sensor.png").shape == (572, 572)
    assert sl.compare(truth, result).psnr > 26 > 18 > sl.compare(truth, lenslets).psnr > 17


@pytest.mark.parametrize("suffix", ["png", "tif", "npy"])
def test_simulate_reconstruct_compare(run, suffix):
    write_image("colour.png", data.astronaut()[60:185, 160:290])
    run(f"simulate colour.png -o s.{suffix} {CAMERA} --snr 55")
    run(f"reconstruct s.{suffix} -o new/r.{suffix} {CAMERA}")
    score = json.loads(run(f"compare colour.png new/r.{suffix} --crop --json"))
    assert score["psnr"] > 29
    assert 0.85 < score["ssim"] < 1
    assert f"PSNR {score['psnr']:.2f} dB" in run(f"compare colour.png new/r.{suffix} --crop")


def test_a_png_sensor_has_sixteen_bits(run, camera, scene):
    run(f"simulate scene.png -o s.png {CAMERA}")
    counts = imagecodecs.imread("s.png")
    assert counts.dtype == np.uint16
    assert_allclose(counts, 65535 * sl.simulate(scene, camera=camera), atol=0.6)


def test_a_bright_matrix_is_not_clipped(run, rng, scene):
    np.save("matrix.npy", rng.random((25, 16)))
    run("simulate scene.png -o s.png --matrix matrix.npy")
    run("reconstruct s.png -o r.npy --matrix matrix.npy")
    assert sl.compare(scene, np.load("r.npy")).psnr > 45


def test_a_folder_goes_on_past_a_bad_file(run, camera):
    sensor = np.load("sensor.npy")
    for name in ("a.npy", "c.TIF"):
        write_image(f"in/{name}", sensor)
    Path("in/b.png").write_text("not a picture")
    Path("in/Thumbs.db").write_text("stray")
    Path("in/._a.npy").write_text("stray")
    assert run(f"reconstruct in -o out {CAMERA}", 1).splitlines()[-1].startswith("error: in/b.png")
    assert sorted(file.name for file in Path("out").iterdir()) == ["a.npy", "c.TIF"]
    assert_array_equal(np.load("out/a.npy"), sl.reconstruct(sensor, camera=camera))
    write_image("in/a.png", sensor)
    run(f"reconstruct in -o both {CAMERA} --format png", 1)
    assert sorted(file.name for file in Path("both").iterdir()) == ["a.npy.png", "a.png", "c.png"]


def test_training_resumes_after_ctrl_c_and_its_model_reconstructs(run, photo, scene):
    write_image("pictures/a.png", photo[250:])
    train = f"train plenoptic pictures {CAMERA} --atoms 60 --batch-size 100"
    command = f"-m sparselens {train} -o part.npz --iterations 1000000"
    with subprocess.Popen([sys.executable, *command.split()], stderr=subprocess.PIPE) as process:
        assert b"part.checkpoint.npz" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert not Path("part.npz").exists()

    assert "add --resume" in run(f"{train} -o part.npz", 1)
    assert "seed" in run(f"{train} -o part.npz --resume --seed 3", 1)
    run(f"{train} -o part.npz --iterations 30 --resume")
    run(f"{train} -o whole.npz --iterations 30")
    assert_array_equal(sl.load("part.npz").dictionary, sl.load("whole.npz").dictionary)
    assert not list(Path().glob("*checkpoint*"))

    run(f"reconstruct sensor.npy -o r.npy {CAMERA} --model whole.npz")
    assert sl.compare(scene, np.load("r.npy")).psnr > 22
    assert "another camera" in run("reconstruct sensor.npy -o r.npy --model whole.npz", 1)


@pytest.mark.parametrize(
    "what", ["atoms", "history", "atoms {prior}", "history {prior}", f"response {CAMERA}"]
)
def test_show(run, what):
    prior = Path(sl.__file__).parent / "models" / "prior.npz"
    run(f"show {what.format(prior=shlex.quote(str(prior)))} -o figure.png")
    assert read_image("figure.png").std() > 0.05


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("reconstruct scene.png", "scene.png: the sensor image is 120 pixels high and 144 wide"),
        ("reconstruct absent.png", "absent.png: No such file"),
        ("reconstruct empty.png", "empty.png: the file is empty"),
        ("reconstruct nothing.npy", "not be empty"),
        ("reconstruct complex.npy", "complex.npy is complex"),
        ("reconstruct cut.png", "cut.png: truncated"),
        ("reconstruct cut.npy", "cut.npy: truncated"),
        ("reconstruct cut.tif", "cut.tif: truncated"),
        ("reconstruct camera.toml", "cannot read this format"),
        ("reconstruct out.png", "out.png is also an input"),
        ("reconstruct sensor.npy --model foreign.npz", "foreign.npz: not a sparselens model"),
        ("reconstruct sensor.npy --model sensor.npy", "not a sparselens model"),
        ("reconstruct sensor.npy --camera misspelt.toml", "unknown key lenslets.pich_um"),
        ("reconstruct sensor.npy --camera scene.png", "must be TOML"),
        ("reconstruct sensor.npy --matrix scene.png", "square"),
        ("reconstruct sensor.npy --method magic", "unknown method"),
        (f"simulate scene.png {CAMERA} --snr nan", "snr"),
        ("simulate tiny.npy", "less than one lenslet"),
        ("train plenoptic tiny.npy", "tiny.npy has shape"),
        ("show atoms foreign.npz", "not a sparselens model"),
    ],
)
def test_bad_input_gets_one_line_and_spares_the_output(run, command, message):
    write_image("whole.tif", np.load("sensor.npy"))
    for source in ("scene.png", "sensor.npy", "whole.tif"):
        Path(f"cut{Path(source).suffix}").write_bytes(Path(source).read_bytes()[:3000])
    Path("empty.png").touch()
    Path("misspelt.toml").write_text(Path("camera.toml").read_text().replace("pitch", "pich"))
    np.save("nothing.npy", np.ones((0, 0)))
    np.save("complex.npy", np.ones((52, 52), complex))
    np.save("tiny.npy", np.ones((9, 9)))
    np.savez("foreign.npz", dictionary=np.eye(4))
    Path("out.png").write_text("earlier")

    (line,) = run(f"{command} -o out.png", 1).splitlines()

    assert message in line
    assert Path("out.png").read_text() == "earlier"


def test_ssim_is_scikit_images_however_the_rows_are_cut(rng):
    truth = rng.random((181, 2200, 2))
    image = np.clip(rng.normal(truth, 0.2), 0, 1)
    options = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False}
    expected = structural_similarity(truth, image, data_range=1, **options)
    assert sl.compare(truth, image).ssim == pytest.approx(expected, rel=1e-12)


def test_compare_names_both_shapes(run):
    assert "(120, 144) and (160, 192)" in run("compare scene.png sensor.npy", 1)
    assert run("compare scene.png scene.png") == "PSNR inf dB\nSSIM 1.0000\nPeak 65535\n"
