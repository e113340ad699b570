"""A camera as an operator from layers, (layers, height, width), to views, (pixels, rows, columns).

A view holds one pixel of every superpixel.
"""

from collections.abc import Sequence

import numpy as np

from sparselens import _native
from sparselens._arrays import Floats
from sparselens._runtime import default_threads
from sparselens.optics.psf import LayerTaps


class LayeredOperator:
    def __init__(
        self,
        layers: Sequence[LayerTaps],
        samples: int,
        pixels: int,
        grid: tuple[int, int],
        threads: int,
    ) -> None:
        from scipy.fft import next_fast_len

        self.samples, self.grid, self.threads = samples, grid, threads or default_threads()
        self.shape = (len(layers), grid[0] * samples, grid[1] * samples)
        self.views = (pixels**2, *grid)
        plane = np.concatenate([np.int32(k * samples**2) + t.sample for k, t in enumerate(layers)])
        view, down, across, weight = (
            np.concatenate([getattr(taps, name) for taps in layers])
            for name in ("pixel", "down", "across", "weight")
        )
        self.margin = int(max(np.abs(down).max(), np.abs(across).max()))
        self.padded = [2 * next_fast_len(-(-(n + self.margin) // 2)) for n in grid]
        self.kernel = _native.LayeredResponse(
            plane, view, down, across, weight, len(layers) * samples**2, pixels**2
        )

    def forward(self, layers: Floats) -> Floats:
        split = layers.reshape(-1, self.grid[0], self.samples, self.grid[1], self.samples)
        return self._through(split.transpose(0, 2, 4, 1, 3).reshape(-1, *self.grid), False)

    def adjoint(self, views: Floats) -> Floats:
        planes = self._through(views, True).reshape(-1, self.samples, self.samples, *self.grid)
        return planes.transpose(0, 3, 1, 4, 2).reshape(self.shape)

    def _through(self, planes: Floats, adjoint: bool) -> Floats:
        from scipy import fft

        (rows, columns), workers = self.padded, self.threads
        spectra = fft.rfft(planes.astype(np.float32, copy=False), rows, 1, workers=workers)
        spectra = fft.fft(spectra, columns, workers=workers)
        spectra = self.kernel.apply(spectra, rows, adjoint, workers)
        spectra = fft.ifft(spectra, overwrite_x=True, workers=workers)[..., : self.grid[1]]
        return fft.irfft(spectra, rows, 1, workers=workers)[:, : self.grid[0]]
