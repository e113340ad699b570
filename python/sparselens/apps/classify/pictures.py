"""`classify` and its training: features of whole pictures, and a linear SVM."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_image, check_method, full_scale_for
from sparselens._model import Weights
from sparselens._notes import Progress
from sparselens._runtime import thread_count
from sparselens.apps.classify.pixels import label_pixels
from sparselens.apps.classify.svm import classifier_of, fit_svm, held_out_confusion, scores_of
from sparselens.imageops.colour import channels_of
from sparselens.imageops.resampling import resized
from sparselens.imageops.sampling import Images, named
from sparselens.io.models import ModelSource, choose_model
from sparselens.learn.hierarchy import PATHS, Hierarchy, Layer

METHODS = ("sparse", "cnn")
NETWORK = "microsoft/resnet-50"
_SIDES = {"sparse": 192, "cnn": 448}
_FOLDS, _PENALTY = 5, 30.0


def train_classify(
    classes: Mapping[str, Images],
    *,
    method: str | None = None,
    network: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Weights:
    """Learn to tell pictures or cubes apart, from a mapping of each class's name to its examples.

    `method` is "sparse", for multipath matching pursuit, or "cnn", for the pretrained `network`: a
    name on the Hugging Face Hub, or a folder. The model's ``about["confusion"]`` counts true
    classes (rows) by predicted ones, with each fifth of the pictures held out in turn.
    """
    method, threads = check_method(method, METHODS), thread_count(n_threads)
    if network is not None and method != "cnn":
        raise ValueError("network only applies to the method cnn")
    if len(classes) < 2:
        raise ValueError(f"there must be at least two classes; got {list(classes) or 'none'}")
    pictures, labels = [], []
    for number, (name, examples) in enumerate(classes.items()):
        own = named(examples, f"{name} picture")
        pictures += [prepared(image, label, method) for label, image in own.items()]
        labels += [number] * len(own)
    about: dict[str, Any] = {
        "job": "classify",
        "method": method,
        "classes": list(map(str, classes)),
    }
    if method == "cnn":
        about["network"], dictionaries = network or NETWORK, []
    else:
        about["paths"] = [[astuple(layer) for layer in path] for path in PATHS]
        some = np.random.default_rng(seed).permutation(len(pictures))[:100]
        dictionaries = Hierarchy.learned(
            [pictures[k] for k in some], PATHS, seed, threads
        ).dictionaries

    describe, rows = _describer(about, dictionaries, threads), []
    for picture in pictures:
        rows.append(describe(picture))
        if progress:
            progress(len(rows), len(pictures))
    features, targets = np.array(rows), np.array(labels)
    folds = (
        np.argsort(np.lexsort([np.random.default_rng(seed).random(len(targets)), targets])) % _FOLDS
    )
    splits = [(folds != fold, folds == fold) for fold in range(_FOLDS)]
    confusion = held_out_confusion(features, targets, splits, _PENALTY)
    return classifier_of([*dictionaries, fit_svm(features, targets, _PENALTY)], confusion, about)


def classify(
    images: ArrayLike | Sequence[ArrayLike], model: ModelSource, *, n_threads: int | None = None
) -> Array:
    """The class's name for a picture, or for each of a list of them.

    With a model from `train_pixels`, the label of each pixel of a cube.
    """
    name_of = classifier(model, thread_count(n_threads))
    if isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4:
        return np.array([name_of(image) for image in images])  # type: ignore[union-attr]
    return np.asarray(name_of(images))


def classifier(source: ModelSource, threads: int) -> Callable[[Any], Any]:
    if (model := choose_model(source, "classify", dict.fromkeys(METHODS, Weights))[1]) is None:
        raise ValueError("classify needs a model from `train classify`")
    if model.about["method"] == "pixels":
        return lambda cube: label_pixels(cube, model, threads)
    *dictionaries, svm = model.arrays
    describe = _describer(model.about, dictionaries, threads)

    def name_of(image: ArrayLike) -> str:
        features = describe(prepared(image, "image", model.about["method"]))
        return model.about["classes"][int(scores_of(features, svm).argmax())]

    return name_of


def prepared(image: ArrayLike, name: str, method: str = "sparse") -> Floats:
    """Between 0 and 1, and of a standard size; for sparse features, of three channels."""
    picture = as_image(image, name).astype(np.float32, copy=False)
    if picture.shape[2:] in ((2,), (4,)) and np.asarray(image).dtype == np.uint8:
        picture = picture[..., :-1]
    if full_scale_for(picture.max()) > 1 or np.atleast_3d(picture).shape[2] > 3:
        picture = picture / (np.abs(picture).max() or 1)
    planes = channels_of(picture)
    if method == "sparse":
        groups = np.array_split(planes, min(3, len(planes)))
        planes = np.array([groups[k % len(groups)].mean(axis=0) for k in range(3)])
    scale = _SIDES[method] / max(picture.shape[:2])
    height, width = (
        max(1, round(n * (min(scale, 1) if method == "cnn" else scale))) for n in picture.shape[:2]
    )
    return np.dstack([resized(plane, (height, width)) for plane in planes])


def _describer(
    about: dict[str, Any], dictionaries: list[Floats], threads: int
) -> Callable[[Floats], Floats]:
    if about["method"] == "cnn":
        from sparselens.cnn.features import Pretrained

        return Pretrained(about["network"], threads).describe
    paths = [tuple(Layer(*layer) for layer in path) for path in about["paths"]]
    return Hierarchy(paths, dictionaries, threads).describe
