import csv
import io
import sys
from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from reference.quality import psnr
from scipy import ndimage, sparse
from skimage import data
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sparselens.apps.classify.pixels import REACH, separate_areas
from sparselens.imageops.resampling import zoomed
from sparselens.io import read_image, read_picture, write_image
from sparselens.learn.hierarchy import Layer, max_pooled
from sparselens.sklearn.features import MultipathFeatures

FIXTURES = Path(__file__).parents[2] / "fixtures"
TEXTURES = {"brick": data.brick(), '=grass, "long"': data.grass(), "gravel": data.gravel()}
SMALL_PATHS = [(Layer(6, 3, 24, 2),), (Layer(5, 2, 12, 2, cell=3), Layer(2, 1, 24, 3))]


def cuts(texture, count, top):
    """Of mixed sizes, and grey beside colour."""
    pictures = [texture[top : top + 90 + 5 * k, 60 * k : 60 * k + 100] for k in range(count)]
    return [np.dstack([p] * 3) if k % 2 else p for k, p in enumerate(pictures)]


@pytest.fixture
def folder(run):
    for name, texture in TEXTURES.items():
        for k, picture in enumerate(cuts(texture, 5, 0)):
            write_image(f"classes/{name}/{k}.png", picture)
        write_image(f"{name}.jpg", cuts(texture, 1, 300)[0])
    Path("classes/brick/Thumbs.db").write_text("stray")
    Path("classes/notes.txt").write_text("stray")


def test_max_pooling_keeps_each_sign(rng):
    codes = rng.standard_normal((6, 4, 5)) * (rng.random((6, 4, 5)) < 0.3)
    signed = np.stack([codes, -codes], axis=3).clip(0).reshape(2, 3, 2, 2, 10)
    pooled = max_pooled(sparse.csr_array(codes.reshape(24, 5)), (6, 4), (2, 2))
    assert_allclose(pooled, signed.max(axis=(1, 3)), rtol=1e-6)


def test_the_transformer_works_in_a_pipeline():
    seen, new = ([p for t in TEXTURES.values() for p in cuts(t, 4, top)] for top in (0, 300))
    labels = np.repeat(list(TEXTURES), 4)
    pipeline = make_pipeline(MultipathFeatures(SMALL_PATHS), LinearSVC(C=10)).fit(seen, labels)
    assert pipeline.score(new, labels) > 0.9
    assert np.isfinite(pipeline[0].transform([np.zeros((1, 400)), np.ones((3, 3, 3))])).all()


def test_names_stay_text_and_a_bad_file_does_not_stop_the_rest(run, folder):
    assert "Held-out accuracy 100.0%" in run("train classify classes -o model.npz")
    assert read_image("model.confusion.png").std() > 0.05
    rows = list(
        csv.reader(io.StringIO(run("classify *.jpg --model model.npz".replace("*.jpg", "."))))
    )
    assert rows[0] == ['\'=grass, "long".jpg', '\'=grass, "long"']
    assert rows[1:3] == [["brick.jpg", "brick"], ["gravel.jpg", "gravel"]]
    assert sl.classify(read_image("brick.jpg"), "model.npz") == "brick"
    Path("bad.png").write_text("not a picture")
    assert "bad.png" in run("classify bad.png brick.jpg --model model.npz", 1)


def test_faulty_classes_are_named(run, folder):
    Path("classes/gravel/9.png").write_text("not a picture")
    assert "classes/gravel/9.png" in run("train classify classes -o model.npz", 1)
    Path("classes/empty").mkdir()
    assert "classes/empty: the folder has no" in run("train classify classes -o model.npz", 1)
    write_image("one/only/a.png", np.eye(9))
    assert "two classes; got ['only']" in run("train classify one -o model.npz", 1)


def test_a_pretrained_network_by_name_for_pictures_and_cubes(run, folder):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=32, hidden_sizes=[64], depths=[1])
    transformers.ResNetModel(config).save_pretrained("network")
    write_image("classes/brick/cube.npy", np.dstack([cuts(TEXTURES["brick"], 1, 99)[0] / 255] * 7))
    run("train classify classes --method cnn --network network -o model.npz")
    model = sl.load("model.npz")
    assert (model.arrays[0].shape, np.sum(model.about["confusion"])) == ((65, 3), 16)
    assert run("classify brick.jpg --model model.npz") == "brick.jpg,brick\n"


def test_without_pytorch_the_message_says_how_to_get_it(run, folder, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("sparselens.cnn")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr("sparselens._runtime.find_spec", lambda name: None)
    for command in (
        "train classify classes --method cnn",
        "upscale brick.jpg --scale 3 --method srcnn",
    ):
        assert 'pip install ".[torch]"' in run(f"{command} -o out.png", 1)


def test_the_pixels_of_a_cube(run, rng):
    truth = np.add.outer(np.arange(50), np.arange(60)) // 37 * 3 + 2
    cube = rng.normal(1000 + 60 * np.sin(truth[..., None] * np.linspace(0, 2, 20)), 70)
    cube[7, 9] = cube[..., 4] = np.nan
    np.save("cube.npy", cube)
    np.save("labels.npy", truth * (np.arange(60) < 45))
    assert "Held-out accuracy 9" in run("train classify cube.npy --labels labels.npy -o model.npz")
    run("classify cube.npy --model model.npz -o labels.png")
    found = read_picture("labels.png").stored
    assert np.mean(found == truth) > 0.96
    assert found[7, 9] == 0
    with pytest.raises(ValueError, match="has 5 bands, but the model takes 20"):
        sl.classify(cube[..., :5], "model.npz")
    first, second = separate_areas(truth.shape)
    assert not np.any(ndimage.maximum_filter(first, 4 * REACH + 1) & second)


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_srcnn_beats_bicubic(photo, scale):
    pytest.importorskip("torch")
    truth = photo[80:224, 170:314]
    srcnn, bicubic = (
        sl.upscale(zoomed(truth, 1 / scale), scale, method=m) for m in ("srcnn", "bicubic")
    )
    assert psnr(truth, srcnn) > psnr(truth, bicubic) + 1.2


def test_srcnn_trains(run, photo):
    pytest.importorskip("torch")
    write_image("a.png", photo[80:224, 170:314])
    run("train upscale a.png --scale 3 --method srcnn --sizes 5-1-1-3 --iterations 80 -o model.npz")
    assert sl.load("model.npz").history["gain_db"][-10:].mean() > 0.4
    run("upscale a.png --scale 3 --model model.npz -o b.png")
    assert "for the method srcnn, not yang" in run(
        "upscale a.png --scale 3 --model model.npz --method yang -o b.png", 1
    )


def test_weights_of_format_1_open_whole():
    with np.load(FIXTURES / "weights-results-v1.npz") as stored:
        assert_array_equal(
            sl.classify(stored["cube"], FIXTURES / "weights-v1.npz"), stored["labels"]
        )
