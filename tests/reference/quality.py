import numpy as np


def psnr(truth, image):
    return -10 * np.log10(np.mean((np.clip(image, 0, 1) - truth) ** 2))


def with_noise(image, sigma, seed=0):
    return image + np.random.default_rng(seed).normal(0, sigma, image.shape)


def snr_at_best_scale(truth, result):
    truth, result = (np.ravel(x).astype(float) for x in (truth, result))
    return -10 * np.log10(1 - (result @ truth) ** 2 / (result @ result) / (truth @ truth))


def lattice(volume, samples):
    """How much of the light follows the lenslets: the contrast of each plane's mean lenslet."""
    depth, height, _ = volume.shape
    means = volume.reshape(depth, height // samples, samples, -1, samples).mean(axis=(1, 3))
    return means.std(axis=(1, 2)).sum() / means.mean(axis=(1, 2)).sum()


def focal_share(volume, depths):
    """The light in the focal plane, over the mean of its two neighbours."""
    focus, light = np.abs(depths).argmin(), volume.sum(axis=(1, 2))
    return 2 * light[focus] / (light[focus - 1] + light[focus + 1])
