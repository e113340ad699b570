"""Mean PSNR of denoise, inpaint, deblur and compress. Usage: python -m quality.restoration DATA"""

import sys

import numpy as np
import sparselens as sl
from common import from_jpeg_2000, pictures, print_row, to_jpeg_2000
from reference.quality import psnr, with_noise
from scipy.ndimage import convolve
from skimage.restoration import inpaint_biharmonic

BOX = np.full((9, 9), 1 / 81)
MOTION = np.eye(13) + np.eye(13, k=1) / 2
MOTION[6, :8] = 1
MOTION /= MOTION.sum()


def scattered(shape, share):
    return np.random.default_rng(0).random(shape) < share


def holes(shape):
    """Squares of 16x16, a ninth of the picture."""
    return ~np.logical_and.outer(*(np.arange(n) % 48 // 16 == 1 for n in shape))


def denoising(sigma, told=True, **options):
    sigma /= 255
    return lambda x: sl.denoise(with_noise(x, sigma), sigma if told else None, **options)


def deblurring(kernel, told=True, **options):
    sigma = 2 / 255 if told else None
    return lambda x: sl.deblur(with_noise(convolve(x, kernel), 2 / 255), kernel, sigma, **options)


def compressing(bpp, **options):
    return lambda x: np.round(255 * sl.decompress(sl.compress(as_bytes(x), bpp, **options))) / 255


def jpeg_2000(bpp):
    return lambda x: from_jpeg_2000(to_jpeg_2000(as_bytes(x), bpp)) / 255


def as_bytes(image):
    return np.round(255 * image).astype(np.uint8)


JOBS = {
    **{f"Denoise, noise {sigma}": denoising(sigma) for sigma in (5, 15, 25, 50)},
    "Denoise, noise 25, measured": denoising(25, told=False),
    "Denoise, noise 25, `--passes 1`": denoising(25, passes=1),
    "Denoise, noise 25, `--passes 8`": denoising(25, passes=8),
    "Inpaint, half missing": lambda x: sl.inpaint(x, scattered(x.shape, 0.5)),
    "Inpaint, 16x16 holes": lambda x: sl.inpaint(x, holes(x.shape)),
    "The same, biharmonic": lambda x: inpaint_biharmonic(x, ~holes(x.shape)),
    "Deblur, 9x9 box": deblurring(BOX),
    "Deblur, 9x9 box, noise measured": deblurring(BOX, told=False),
    "Deblur, motion": deblurring(MOTION),
    **{f"Compress, {bpp} bpp": compressing(bpp) for bpp in (0.25, 0.5, 1)},
    **{f"JPEG 2000, {bpp} bpp": jpeg_2000(bpp) for bpp in (0.25, 0.5, 1)},
}
OTHER_METHODS = {
    "Denoise, noise 25, `ksvd`": denoising(25, method="ksvd"),
    "Inpaint, half missing, `convolutional`": lambda x: sl.inpaint(
        x, scattered(x.shape, 0.5), method="convolutional"
    ),
    "Deblur, 9x9 box, `convolutional`": deblurring(BOX, method="convolutional"),
    "Compress, 0.5 bpp, `convolutional`": compressing(0.5, method="convolutional"),
}


def main(data, only=""):
    print("| Job | Set12 | BSD68, every fourth |\n|---|---|---|")
    for name, job in (JOBS | OTHER_METHODS).items():
        sets = [pictures(data, "set12"), pictures(data, "bsd68")[::4]][: 1 + (name in JOBS)]
        if only in name:
            print_row(name, [np.mean([psnr(x, job(x)) for x in images]) for images in sets])


if __name__ == "__main__":
    main(*sys.argv[1:])
