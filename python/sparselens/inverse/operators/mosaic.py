"""A snapshot spectral mosaic as an operator on a few principal components of the spectra."""

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens.imageops.colour import channel_mixing
from sparselens.imageops.resampling import interpolated
from sparselens.inverse.protocols import Operator

_COMPONENTS, _POWER = 4, 0.12


class Mosaic(Operator):
    """Its pictures' planes are the components, scaled so that all may count as equally noisy."""

    gain = 1.0

    def __init__(self, cube: Floats, size: int) -> None:
        spectra = cube[::2, ::2].reshape(-1, cube.shape[2]).astype(float)
        variances, axes = np.linalg.eigh(spectra.T @ spectra)
        kept = min(_COMPONENTS, len(axes))
        weights = np.maximum(variances[::-1][:kept] / (variances[-1] + 1e-30), 1e-8) ** _POWER
        components = (axes[:, ::-1][:, :kept] * weights).T
        components /= np.sqrt(np.mean(np.sum(components**2, axis=0)))
        self.to_bands = (channel_mixing(kept).T @ components).astype(np.float32)
        self.shape = (*cube.shape[:2], kept)
        self.seen = self.to_bands.T[band_at(cube.shape, size)]
        self.strength = np.sum(self.seen**2, axis=2)

    def from_bands(self, cube: Floats) -> Floats:
        return cube @ np.linalg.pinv(self.to_bands)

    def forward(self, image: Floats) -> Floats:
        return np.einsum("ijk,ijk->ij", image, self.seen)

    def adjoint(self, measurements: Floats) -> Floats:
        return measurements[..., None] * self.seen

    def fit(self, measurements: Floats, near: Floats, weight: float) -> Floats:
        missed = measurements - self.forward(near)
        return near + self.adjoint(missed / (self.strength + np.float32(weight)))


def band_at(shape: tuple[int, ...], size: int) -> Array:
    return np.add.outer(np.arange(shape[0]) % size * size, np.arange(shape[1]) % size)


def spread_bands(mosaic: Floats, size: int) -> Floats:
    """Each band interpolated linearly between its own samples."""

    def along(extent: int, first: int, samples: Floats) -> Floats:
        return interpolated(samples, (np.arange(extent) - first) / size, 0)

    height, width = mosaic.shape
    bands = [
        along(height, i, along(width, j, mosaic[i::size, j::size].T).T)
        for i, j in np.ndindex(size, size)
    ]
    return np.stack(bands, axis=2)


def first_estimate(mosaic: Floats, size: int) -> Floats:
    """The mean of each neighbourhood's bands, plus each band's interpolated difference from it."""
    from scipy.ndimage import convolve1d

    box = np.convolve(np.ones(size), [1] if size % 2 else [0.5, 0.5]) / size
    means = convolve1d(convolve1d(mosaic, box, 0, mode="mirror"), box, 1, mode="mirror")
    return means[..., None] + spread_bands(mosaic - means, size)
