"""Each imaging job, at its defaults, against what a user would pick instead: time and quality.

Peers are tuned on other data: train400, exposures/train, and the microscope's filaments.
"""

from dataclasses import astuple
from functools import partial

import cv2
import numpy as np
import peers
import pytest
import sparselens as sl
from common import bm3d_call, from_jpeg_2000, held_out_objects, pictures, to_jpeg_2000
from measures import best_time
from PIL import Image
from quality.pairs import cubes
from quality.restoration import BOX, as_bytes, scattered
from real_captures import built_microscope
from reference.quality import psnr, snr_at_best_scale, with_noise
from scipy.interpolate import CubicSpline
from scipy.ndimage import convolve
from skimage import exposure, img_as_float, metrics, restoration
from sklearn.linear_model import LinearRegression
from sklearn.svm import LinearSVC


def decibels(truths, results):
    return f"{np.mean(list(map(psnr, truths, map(img_as_float, results)))):.2f} dB"


def read_all(folder):
    return [sl.io.read_image(file) for file in sorted(folder.iterdir())]


@pytest.fixture
def contest(record, threads):
    """Times each runner on all the inputs, which are its arguments, and scores the results."""
    cv2.setNumThreads(threads)

    def run(job, runners, truths, *inputs, score=decibels):
        for name, runner in runners.items():
            seconds, results = best_time(lambda runner=runner: list(map(runner, *inputs)))
            record(job, name, seconds, score(truths, results))

    return run


def bench_denoise(contest, data, threads):
    truths, sigma = pictures(data, "set12"), 25 / 255
    runners = {
        "Python": partial(sl.denoise, sigma=sigma),
        **peers.ffdnets(data / "peers" / "ffdnet_grey.npz", sigma, threads),
        "OpenCV, non-local means": lambda x: cv2.fastNlMeansDenoising(
            as_bytes(x.clip(0, 1)), h=22, templateWindowSize=5
        ),
        "scikit-image, non-local means": partial(
            restoration.denoise_nl_means, patch_size=5, patch_distance=6, h=0.6 * sigma, sigma=sigma
        ),
        "scikit-image, total variation": partial(restoration.denoise_tv_chambolle, weight=0.08),
    }
    noisy = [with_noise(x, sigma) for x in truths]
    contest("denoise", runners, truths, noisy)
    runners = {"Python": runners["Python"], "bm3d": lambda x: bm3d_call(x, sigma, threads)()}
    contest("denoise, the small pictures", runners, truths[:7], noisy[:7])


def bench_inpaint(contest, data):
    truths = pictures(data, "set12")[:3]
    mask = scattered(truths[0].shape, 0.5)
    opencv = partial(cv2.inpaint, inpaintMask=np.uint8(~mask), inpaintRadius=2)
    runners = {
        "Python": partial(sl.inpaint, mask=mask),
        "OpenCV, Telea": partial(opencv, flags=cv2.INPAINT_TELEA),
        "OpenCV, Navier-Stokes": partial(opencv, flags=cv2.INPAINT_NS),
        "OpenCV, fast FSR": partial(peers.frequency_selective, mask=mask),
        "scikit-image, biharmonic": partial(restoration.inpaint_biharmonic, mask=~mask),
    }
    contest("inpaint", runners, truths, [as_bytes(x * mask) for x in truths])


def bench_deblur(contest, data):
    truths, sigma = pictures(data, "set12")[:7], 2 / 255
    runners = {
        "Python": partial(sl.deblur, kernel=BOX, sigma=sigma),
        "scikit-image, Wiener": partial(
            peers.mirrored, lambda x: restoration.wiener(x, BOX, 0.007)
        ),
        "scikit-image, unsupervised Wiener": partial(
            peers.mirrored, lambda x: restoration.unsupervised_wiener(x, BOX, rng=0)[0]
        ),
        "scikit-image, Richardson-Lucy": partial(
            peers.mirrored, lambda x: restoration.richardson_lucy(x, BOX, 40), margin=32
        ),
    }
    contest("deblur", runners, truths, [with_noise(convolve(x, BOX), sigma) for x in truths])


def bench_upscale(contest, data):
    truths = [x[: len(x) // 3 * 3, : x.shape[1] // 3 * 3] for x in pictures(data, "set14")]
    large = [Image.fromarray(as_bytes(x)) for x in truths]
    small = [x.resize((x.width // 3, x.height // 3), Image.Resampling.BICUBIC) for x in large]
    opencv = partial(cv2.resize, dsize=None, fx=3, fy=3)
    runners = {
        "Python": partial(sl.upscale, scale=3),
        "OpenCV, bicubic": partial(opencv, interpolation=cv2.INTER_CUBIC),
        "OpenCV, Lanczos": partial(opencv, interpolation=cv2.INTER_LANCZOS4),
    }
    contest("upscale", runners, truths, list(map(np.asarray, small)))


@pytest.mark.filterwarnings("ignore:This might be a color image")  # One curve serves all three.
def bench_exposures(contest, data):
    dark, bright, truths = (
        read_all(data / "exposures" / "test" / kind) for kind in ("dark", "bright", "reference")
    )
    dark, bright = (list(map(as_bytes, shots)) for shots in (dark, bright))
    runners = {
        "Python": sl.enhance,
        "OpenCV, CLAHE": partial(peers.clahe, limit=20, tiles=1),
        "scikit-image, equalised histogram": exposure.equalize_hist,
        "scikit-image, gamma": partial(exposure.adjust_gamma, gamma=0.25),
    }
    contest("enhance", runners, truths, dark)
    runners = {"Python": sl.fuse, "OpenCV, Mertens": cv2.createMergeMertens().process}
    contest("fuse", runners, truths, list(zip(dark, bright, strict=True)))


def bench_codec(record, data):
    """Each of our files may have as many bytes as the peer's."""
    truths = pictures(data, "set12")
    images = list(map(as_bytes, truths))
    rates = [8 * len(to_jpeg_2000(x, 0.5)) / x.size for x in images]
    for name, encode, decode, bpps in [
        ("Python", sl.compress, sl.decompress, rates),
        ("JPEG 2000", to_jpeg_2000, from_jpeg_2000, [0.5] * len(images)),
    ]:
        encoding, files = best_time(lambda f=encode, bpps=bpps: list(map(f, images, bpps)))
        decoding, results = best_time(lambda f=decode, files=files: list(map(f, files)))
        record("compress", name, encoding, decibels(truths, results))
        record("decompress", name, decoding, decibels(truths, results))


def bench_compare(contest, data):
    def scikit_image(truth, image):
        options = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False}
        ssim = metrics.structural_similarity(truth, image, **options)
        return metrics.peak_signal_noise_ratio(truth, image, data_range=1), ssim

    def means(_, results):
        return "{:.2f} dB, SSIM {:.4f}".format(*np.mean(results, axis=0))

    truths = pictures(data, "set12")
    noisy = [with_noise(x, 25 / 255).clip(0, 1) for x in truths]
    runners = {"Python": lambda *pair: astuple(sl.compare(*pair))[:2], "scikit-image": scikit_image}
    contest("compare", runners, truths, truths, noisy, score=means)


def bench_demosaic(contest, data):
    cube = cubes(data)["cave_chart"][:510, :510, :16]
    cube, phases = cube / cube.max(), np.arange(510) % 4
    mosaic = np.take_along_axis(cube, np.add.outer(4 * phases, phases)[..., None], 2)[..., 0]
    runners = {"Python": sl.demosaic, "SciPy, bilinear": peers.bilinear_bands}
    contest("demosaic", runners, [cube], [mosaic], [4])


def bench_spectral(contest, data):
    """Trained on the left half of each scene, which is not timed, and tested on the right."""
    scenes = [x[..., :67] / x[..., :67].max() for x in cubes(data).values()]
    lefts, truths = zip(*(np.split(x, [x.shape[1] // 2], axis=1) for x in scenes), strict=True)
    few = [x[..., ::4].copy() for x in truths]
    bands = [np.arange(x.shape[2]) for x in truths]
    lines = [LinearRegression().fit(np.vstack(x[..., ::4]), np.vstack(x)) for x in lefts]
    models = [sl.train_spectral(x, every=4) for x in lefts]

    def regression(x, line):
        return line.predict(x.reshape(-1, x.shape[2])).reshape(*x.shape[:2], -1)

    for name, runner, learned in [
        ("Python", sl.spectral, models),
        ("scikit-learn, linear regression", regression, lines),
        ("SciPy, cubic spline", lambda x, at: CubicSpline(at[::4], x, 2)(at), bands),
    ]:
        contest("spectral", {name: runner}, truths, few, learned)


def bench_classify(contest, data):
    """Trained on the first 6 pictures of each class, which is not timed, and tested on 14 more."""

    def accuracy(truths, results):
        return f"{np.mean(results[0] == truths):.1%}"

    classes = {folder.name: read_all(folder) for folder in sorted((data / "classes").iterdir())}
    seen = {name: own[:6] for name, own in classes.items()}
    features = [peers.hog_features(x) for own in seen.values() for x in own]
    svm = LinearSVC().fit(features, np.repeat(list(seen), 6))
    runners = {
        "Python": partial(sl.classify, model=sl.train_classify(seen)),
        "scikit-image's HOG, linear SVM": lambda x: svm.predict(list(map(peers.hog_features, x))),
    }
    images = [x for own in classes.values() for x in own[18::3]]
    contest("classify", runners, np.repeat(list(classes), 14), [images], score=accuracy)


def bench_picture(contest, data):
    truths = held_out_objects(data)
    white = sl.simulate(np.ones_like(truths[0])).mean()
    runners = {
        "Python": sl.reconstruct,
        "OpenCV, lenslet means enlarged": lambda x: peers.lenslet_means(x, 52, 40) / white,
    }
    contest("reconstruct a picture", runners, truths, [sl.simulate(x, snr=60) for x in truths])


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")  # pyolaf's.
def bench_volume(record, data, monkeypatch, tmp_path):
    """The middle 21x21 lenslets, of which the outer three rings are not scored.

    A first frame includes our fit, or pyolaf's operators; a later one has them at hand.
    """
    monkeypatch.setenv("SPARSELENS_CACHE", str(tmp_path))
    frame, options, truth = built_microscope(data, "nuclei")
    frame, truth = np.float32(frame[105:420, 105:420]), truth[:, 80:200, 80:200]

    def enter(which, name, seconds, volume):
        snr = snr_at_best_scale(truth, volume[:, 24:-24, 24:-24])
        record(f"reconstruct a volume, {which} frame", name, seconds, f"SNR {snr:.2f} dB")

    ours = partial(sl.reconstruct, frame, **options)
    enter("first", "Python", *best_time(ours, rounds=1))
    camera = sl.io.read_camera(options["camera"])
    prepare = partial(peers.pyolaf_solver, camera, options["depths"], frame.shape, tmp_path)
    preparing, solve = best_time(prepare, rounds=1)
    solving, volume = best_time(partial(solve, frame, 16))
    enter("first", "pyolaf", preparing + solving, volume)
    enter("later", "pyolaf", solving, volume)
    ours = partial(ours, calibration=sl.calibrate(camera=camera, sample=frame))
    enter("later", "Python", *best_time(ours))
    enter("later", "Our own Richardson-Lucy", *best_time(partial(ours, method="richardson-lucy")))
