"""Weights under which a real frame's errors look like the white noise that the filters expect.

Each pixel is weighted by its photon noise. Then the patterns that the model of 3x3 lenslets cannot
predict are turned down, each as far as it stands above that noise: a black level or glare, light
from farther lenslets, and what the fit left of the white superpixel.
"""

from functools import cached_property, lru_cache

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens._cache import digest
from sparselens.lightfield.flat.system import system_of
from sparselens.lightfield.noise import noise_law
from sparselens.optics import Fit, Response
from sparselens.optics.diffraction import all_blocks, distinct_blocks
from sparselens.optics.psf import Layer, far_light, point_images, white_superpixel

_READ_SHARES = np.array([0.1, 0.4, 1.6, 100])
"""The variance in the dark, over that which the mean light adds. Each has filters of its own."""
_LEAST_NOISE = 2.0**-13
_GLARE, _FAR_CONTRAST, _MISFIT_CONTRAST = 0.05, 0.15, 0.15
"""How much each pattern varies from lenslet to lenslet, as a share of the light that causes it."""
_MANY_LOST = 0.3
_FAR_REACH, _SECTORS, _MOST_DIRECTIONS = 4, 8, 120


def frame_noise(superpixels: Floats, valid: Array) -> tuple[float, float]:
    """`Fit.noise`, rounded so that like frames share their filters."""
    mean = float(np.mean(np.abs(superpixels), dtype=float)) + 1e-30
    gain, base = noise_law(superpixels / np.float32(mean), valid)
    share = _READ_SHARES[np.argmin(np.abs(np.log(_READ_SHARES * (gain + 1e-30) / (base + 1e-30))))]
    return 2.0 ** round(np.log2(max((gain + base) ** 0.5, _LEAST_NOISE))), float(share)


class Weighting:
    """The linear map ``values * weights``, and then less ``lost`` of each of ``directions``."""

    def __init__(self, fit: Fit, levels: tuple[float, float]) -> None:
        self.camera, (noise, share) = fit.camera, levels
        area, side = fit.camera.samples_per_lenslet**2, fit.camera.pixels_per_lenslet
        far = area * far_light(fit.camera)
        self.near = area * white_superpixel(fit.camera) - far
        light = self.near + fit.far * far
        self.pattern = light + fit.black * light.mean()
        """The superpixel of an object of ones."""
        self.weights = np.sqrt((1 + share) / (np.maximum(self.near, 0) / self.near.mean() + share))

        patterns = [np.full(side**2, max(_GLARE, abs(fit.black)) * light.mean()), far]
        if fit.far > 0:
            cells = point_images(fit.camera, Layer(), 1, side, reach=_FAR_REACH)[0, 0].swapaxes(
                1, 2
            )
            cells[_FAR_REACH - 1 : _FAR_REACH + 2, _FAR_REACH - 1 : _FAR_REACH + 2] = 0
            patterns += list(_FAR_CONTRAST * fit.far * area * cells.reshape(-1, side**2))
        if fit.measured.size and not fit.is_as_drawn:
            left = (fit.measured - fit.black - fit.model) * light.mean()
            angles = np.arctan2(*np.indices((side, side)).reshape(2, -1) - (side - 1) / 2)
            sectors = np.rint(angles / (2 * np.pi) * _SECTORS) % _SECTORS
            patterns += [_MISFIT_CONTRAST * left * (sectors == k) for k in range(_SECTORS)]
        scaled = np.array(patterns) * self.weights / (noise * light.mean())
        _, sizes, directions = np.linalg.svd(scaled, full_matrices=False)
        self.directions = directions[sizes > 0.3]
        self.lost = 1 - 1 / np.sqrt(1 + sizes[sizes > 0.3] ** 2)

    def of_blocks(self, blocks: Floats) -> Floats:
        """Applied along the pixels of (..., pixels, samples)."""
        weighted = blocks * self.weights[:, None]
        for block in weighted.reshape(-1, *blocks.shape[-2:]):
            block -= (self.directions.T * self.lost) @ (self.directions @ block)
        return weighted

    def before(self, rows: Floats) -> Floats:
        """Rows that act on weighted superpixels, as rows that act on plain ones."""
        return self._turned_down(rows) * self.weights

    @cached_property
    def response(self) -> Response:
        g = self.camera.geometry()
        key = f"{self.camera.response().key} {digest(self.weights, self.lost)}"
        return Response(
            key,
            g.pixels,
            g.samples,
            lambda: self.of_blocks(all_blocks(distinct_blocks(g, self.camera.spot))),
        )

    def __call__(self, superpixels: Floats, valid: Array) -> Floats:
        """The weighted superpixels, without the light that the response does not give."""
        brightness = superpixels.mean(dtype=float) / self.pattern.mean()
        values = superpixels - np.float32(brightness * (self.pattern - self.near))
        values *= np.float32(self.weights)
        if not valid.all():
            self._fill(values, valid)
        return self._turned_down(values.reshape(-1, len(self.weights))).reshape(values.shape)

    def _turned_down(self, rows: Floats) -> Floats:
        directions = self.directions.astype(rows.dtype)
        return rows - (rows @ directions.T * self.lost.astype(rows.dtype)) @ directions

    def _fill(self, values: Floats, valid: Array) -> None:
        """Bad pixels take what the model predicts from the rest of their superpixel."""
        system = system_of(self.response)
        count = min(_MOST_DIRECTIONS, values.shape[2] // 2, len(system.pixel_basis))
        basis = self._turned_down(system.pixel_basis[:count].astype(float))
        sample = values.reshape(-1, values.shape[2])[:: 1 + valid[..., 0].size // 400]
        powers = np.mean(np.square(sample @ basis.T), axis=0)
        kept = 1 - 1e-9 - np.minimum(powers.min() / (powers + 1e-30), 1)
        # The superpixel's precision is the identity less the square of these rows.
        rows = np.vstack(
            [
                np.sqrt(np.maximum(kept, 0))[:, None] * basis,
                np.sqrt(self.lost * (2 - self.lost))[:, None] * self.directions,
            ]
        )
        for cell in np.argwhere(~valid.all(axis=2) & (valid.mean(axis=2) > 0.2)):
            own, lost = values[*cell], ~valid[*cell]
            unseen, seen = rows[:, lost], rows @ np.where(lost, 0, own)
            if unseen.shape[1] < len(rows):
                found = np.linalg.solve(np.eye(unseen.shape[1]) - unseen.T @ unseen, seen @ unseen)
            else:
                found = np.linalg.solve(np.eye(len(rows)) - unseen @ unseen.T, seen) @ unseen
            # So many are lost only by saturation, and then the light was at least what was read.
            own[lost] = np.maximum(found, own[lost]) if lost.mean() > _MANY_LOST else found


weighting_of = lru_cache(maxsize=4)(Weighting)
