import numpy as np


def psnr(truth, image):
    return -10 * np.log10(np.mean((np.clip(image, 0, 1) - truth) ** 2))


def with_noise(image, sigma, seed=0):
    return image + np.random.default_rng(seed).normal(0, sigma, image.shape)
