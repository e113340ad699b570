"""`classify` and its training: features of whole pictures, and a linear SVM."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_image, check_method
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
    """Learn to tell classes of pictures or cubes apart, from examples of each.

    It fits a linear support vector machine (SVM) to features of the whole pictures, which needs
    scikit-learn. Learning the sparse features takes tens of seconds of processor time, however few
    the pictures are.

    Parameters
    ----------
    classes : mapping of str to iterable of array_like
        The name of each class, with its example pictures or cubes, which may differ in size. There
        must be at least two classes. The examples of a class may also be a mapping, whose keys name
        them in error messages.
    method : {"sparse", "cnn"}, optional
        The features. "sparse", the default, is multipath hierarchical matching pursuit, with
        dictionaries learned on the examples. "cnn" is the pooled output of a pretrained network,
        and needs PyTorch.
    network : str, optional
        For "cnn" only, the name of a network on the Hugging Face Hub, or a folder that holds one.
        By default "microsoft/resnet-50", which is downloaded on first use.
    seed : int, default 0
        Seed of the dictionary learning and of the cross-validation.
    progress : callable, optional
        Called as ``progress(done, total)`` with the number of pictures whose features have been
        computed and the number in all.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    Weights
        The model for `classify`. Its ``about["classes"]`` lists the names. Its
        ``about["confusion"]`` counts the examples by true class (rows) and predicted class
        (columns), under five-fold cross-validation of the SVM.

    Raises
    ------
    ValueError
        If there are fewer than two classes, if a class has no examples, or if `network` is given
        without "cnn".

    References
    ----------
    L. Bo, X. Ren and D. Fox, "Multipath sparse coding using hierarchical matching pursuit", CVPR,
    2013.

    Examples
    --------
    >>> import sparselens as sl
    >>> from skimage import data
    >>> brick, grass = data.brick(), data.grass()
    >>> classes = {"brick": [brick[:64, :192]], "grass": [grass[:64, :192]]}
    >>> model = sl.train_classify(classes)
    >>> sl.classify([grass[-64:, :192], brick[-64:, :192]], model).tolist()
    ['grass', 'brick']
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
        about["may_pool_tokens"] = True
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
    """Predict the class of a picture, or of each pixel of a cube.

    Parameters
    ----------
    images : array_like, or list of array_like
        One picture or cube, of shape (height, width) or (height, width, channels). A list, a tuple
        or a 4-D array holds several. With a model from `train_classify`, the units do not matter.
        With one from `train_pixels`, a cube must have the bands and the units of the training cube.
    model : Weights or path
        A model from `train_classify` or `train_pixels`, or its file.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray
        With a model from `train_classify`, the name of the class, as a 0-D array of str. With a
        model from `train_pixels`, a map of integer labels of shape (height, width), which is 0
        where a pixel has no data. Several inputs add a first axis.

    Raises
    ------
    ValueError
        If `model` is for another job, if a cube has the wrong number of bands, or if its values are
        so much larger or smaller than the training cube's that they must be in other units.

    Examples
    --------
    Learn two materials from one cube, and find them in a cube with another layout.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> rng = np.random.default_rng(0)
    >>> spectra = np.array([np.linspace(0, 1, 8), np.linspace(1, 0, 8)])
    >>> labels = np.repeat([[1, 2]], 16, axis=1).repeat(32, axis=0)
    >>> model = sl.train_pixels(rng.normal(spectra[labels - 1], 0.1), labels)
    >>> found = sl.classify(rng.normal(spectra[labels.T - 1], 0.1), model)
    >>> found.shape, bool(np.mean(found == labels.T) > 0.95)
    ((32, 32), True)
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
    """From 0 to 1, and of a standard size; for sparse features, of three channels."""
    picture = as_image(image, name)
    # A constant last channel, such as an opaque alpha, shows nothing.
    if picture.shape[2:] in ((2,), (4,)) and not np.ptp(picture[..., -1]):
        picture = picture[..., :-1]
    # So neither the units nor a black level change the features.
    picture = picture - picture.min()
    planes = channels_of((picture / (picture.max() or 1)).astype(np.float32))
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

        network = Pretrained(about["network"], threads)
        if network.lacks_pooler and not about.get("may_pool_tokens"):
            raise ValueError(
                f"the network {about['network']} has no weights for its pooler, and this model "
                "was trained on random ones; train it again"
            )
        return network.describe
    paths = [tuple(Layer(*layer) for layer in path) for path in about["paths"]]
    return Hierarchy(paths, dictionaries, threads).describe
