"""Classifiers given other units, and networks that lack weights."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from sparselens.apps.classify.pictures import prepared

FIXTURES = Path(__file__).parents[2] / "fixtures"
CLASSES = {
    name: [texture[:64, k : k + 64] for k in (0, 100, 200)]
    for name, texture in {"brick": data.brick(), "grass": data.grass()}.items()
}


@pytest.mark.parametrize("unit", [1e-6, 1, 10_000])
@pytest.mark.parametrize("mean", [0, 5])
def test_a_pixel_classifier_refuses_other_units(rng, unit, mean):
    labels = np.repeat([[1, 2]], 16, axis=1).repeat(32, axis=0)
    spectra = mean + np.array([np.linspace(-1, 1, 40), np.linspace(1, -1, 40)])
    cube = unit * rng.normal(spectra[labels - 1], 0.1)
    cube[3, 4] = cube[..., 7] = np.nan
    model = sl.train_pixels(cube, labels)
    assert np.mean(sl.classify(cube, model) == labels) > 0.95
    for usable in (cube / 10, cube * 10, cube * 0, cube * np.nan):
        sl.classify(usable, model)
    for factor in (100, 1 / 100, 10_000):
        with pytest.raises(ValueError, match="same units"):
            sl.classify(cube * factor, model)


@pytest.mark.parametrize("factor", [255, 1 / 255])
def test_so_does_one_of_format_1(factor):
    with np.load(FIXTURES / "weights-results-v1.npz") as stored:
        cube = stored["cube"] * factor
    with pytest.raises(ValueError, match="same units"):
        sl.classify(cube, FIXTURES / "weights-v1.npz")


@pytest.mark.parametrize("method", ["sparse", "cnn"])
@pytest.mark.parametrize("channels", [[0], [0, 1, 2], [0, 1, 2, 0], [0, 1, 2, 0, 1]])
def test_features_do_not_depend_on_a_pictures_units(method, channels):
    picture = data.astronaut()[::8, ::8, channels] // 2
    counts = picture.astype(np.uint16) * 16
    for other in (counts, counts + 100, picture * 1e-6, picture / 100, counts.astype(np.int32)):
        assert_allclose(prepared(other, "", method), prepared(picture, "", method), atol=1e-5)


@pytest.mark.parametrize("scale", [np.uint8(1), 1 / 255])
def test_an_opaque_alpha_is_left_out(scale):
    picture = data.astronaut()[::8, ::8]
    opaque = np.dstack([picture, np.full(picture.shape[:2], 255, np.uint8)]) * scale
    assert_allclose(prepared(opaque, ""), prepared(picture, ""), atol=1e-5)


@pytest.fixture
def vit(tmp_path):
    """A checkpoint for classification, which has no pooler."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.ViTConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16
    )
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path)
    return tmp_path


def test_a_network_without_a_pooler_gives_the_same_features_on_each_load(vit):
    first, second = (sl.train_classify(CLASSES, method="cnn", network=str(vit)) for _ in range(2))
    assert_array_equal(first.values, second.values)
    pictures = [own[0] for own in CLASSES.values()]
    assert sl.classify(pictures, first).tolist() == list(CLASSES)
    about = {key: value for key, value in first.about.items() if key != "may_pool_tokens"}
    with pytest.raises(ValueError, match="trained on random ones; train it again"):
        sl.classify(pictures, replace(first, about=about))


@pytest.mark.parametrize(
    ("old", "new"),
    [('layers": 1', 'layers": 2'), ('intermediate_size": 16', 'intermediate_size": 8')],
)
def test_a_network_that_lacks_other_weights_is_refused(vit, old, new):
    (vit / "config.json").write_text((vit / "config.json").read_text().replace(old, new))
    with pytest.raises(ValueError, match=r"lacks \d+ of its weights"):
        sl.train_classify(CLASSES, method="cnn", network=str(vit))
