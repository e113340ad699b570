"""The data and the peers that the benchmarks share."""

import io
from functools import cache
from pathlib import Path

import numpy as np
import sparselens as sl
from PIL import Image
from sparselens.imageops.resampling import crop_centre
from sparselens.imageops.sampling import sample_blocks
from sparselens.io.images import images_in
from sparselens.optics import Camera, Lenslets, Objective, Sensor

MICROSCOPE = Camera(
    593, 8, Lenslets(100, 2.5), Sensor(6.5), objective=Objective(60, 1.2, 1.35, 200)
)
SIZES = [(6, 100, 4), (8, 256, 8), (11, 500, 12), (16, 1024, 16)]
"""The side of a patch, the atoms, and the non-zeros of OMP."""


@cache
def pictures(data, name):
    return [sl.io.read_image(file).astype(float) for file in images_in(Path(data, "images", name))]


def held_out_objects(data):
    """The central 440x440 of Set12's images 08 to 12."""
    return [crop_centre(image, 440, 440) for image in pictures(data, "set12")[7:]]


@cache
def training_blocks(data, size):
    return sample_blocks(pictures(data, "train400"), size, seed=0)


@cache
def unit_patches(data, name, size, count):
    """Patches without their means, of unit norm."""
    patches = sample_blocks(pictures(data, name), size, seed=1).astype(float)
    patches -= patches.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(patches, axis=1)
    return (patches[norms > 1e-3] / norms[norms > 1e-3, None])[:count]


@cache
def patch_dictionary(data, size, n_atoms):
    """Learned by SPAMS, so that it does not favour us."""
    import spams

    signals = unit_patches(data, "train400", size, 20_000).T
    return spams.trainDL(signals, K=n_atoms, lambda1=0.1, iter=40, verbose=False).T.copy()


def spams_lasso(signals, dictionary, alpha, threads):
    """Like `spams_omp`, it returns one column a signal, so that no conversion is timed."""
    import spams

    return spams.lasso(signals.T, D=dictionary.T, lambda1=alpha, mode=2, numThreads=threads)


def spams_omp(signals, dictionary, n_nonzero, threads):
    import spams

    # Without `eps`, its float32 version can stop at any error, and return zeros.
    return spams.omp(signals.T, dictionary.T, L=n_nonzero, eps=0.0, lambda1=0.0, numThreads=threads)


def bm3d_call(noisy, sigma, threads):
    import bm3d

    profile = bm3d.BM3DProfile()
    profile.num_threads = threads
    return lambda: bm3d.bm3d(noisy, sigma, profile)


def print_row(name, figures, digits=2):
    print(f"| {name} |", *(f"{figure:.{digits}f} |" for figure in figures), flush=True)


def to_jpeg_2000(image, bpp):
    file, options = io.BytesIO(), {"irreversible": True, "no_jp2": True}
    Image.fromarray(image).save(file, "JPEG2000", quality_layers=[8 / bpp], **options)
    return file.getvalue()


def from_jpeg_2000(file):
    return np.asarray(Image.open(io.BytesIO(file)))
