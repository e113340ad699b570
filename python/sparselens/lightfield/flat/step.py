"""The data step for one plane of a lenslet sensor."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparselens import _native
from sparselens._arrays import Floats
from sparselens.inverse.prior import LENSLET, SparsePrior
from sparselens.inverse.solver import apply_prior
from sparselens.lightfield.flat.exposure import Exposure
from sparselens.lightfield.flat.wiener import WienerFilters

_STRAY_DEVIATIONS, _STRAY_SHARE = 4.0, 0.03
"""Light from outside must stand out from the noise, and from small errors of the model: it must
reach this share of the object's brightness."""
_FEWEST_LENSLETS = 6
"""With fewer across, a lattice cannot be told from the picture."""
_FAINT = 0.01
"""A lattice below this share of the brightness does not show."""
_LEAST_VALUES = 200
"""A few values can exceed their noise by chance."""
_LEAST_ERROR = 0.3
"""The prior was trained on estimates with more error than this. It cannot improve much better
ones, so its share of the result falls with their error."""


class LensletInverse:
    """Wiener filters with the kernel that applies them."""

    def __init__(self, filters: WienerFilters, noise: float) -> None:
        self.filters = f = filters
        self.noise = noise
        self.block_size = round(len(f.analysis) ** 0.5)
        self.kernel = _native.LensletInverse(
            f.projection, f.analysis, f.coupling, f.ranks.ravel(), f.filters, f.synthesis, f.errors
        )


class LensletStep:
    """Holds an estimate of the object, in units of its contrast, and corrects it toward the data.

    It starts as the Wiener estimate. `inverse_for` takes whether the object is dark outside its
    frame. If that cannot explain the superpixels at the border, as when the sensor image was cut
    from a larger one, the light from outside is estimated and removed.
    """

    head = LENSLET
    hint: Floats

    def __init__(
        self,
        sensor: Floats,
        grid: tuple[int, int],
        exposure: Exposure,
        inverse_for: Callable[[bool], LensletInverse],
        threads: int,
        is_lit_outside: bool | None = None,
    ) -> None:
        self.grid, self.threads = grid, threads
        self.inverse = inverse_for(not is_lit_outside)
        self._noise = max(self.inverse.noise, exposure.noise / exposure.contrast)
        self._residual: Floats | None = None
        measurements = self.inverse.kernel.measure(sensor, 1 / exposure.contrast, threads)
        self.measurements = measurements.reshape(*grid, -1)
        self.estimate = np.full(
            [n * self.inverse.block_size for n in grid],
            exposure.mean / exposure.contrast,
            np.float32,
        )
        self.correction = np.empty_like(self.estimate)

        border = np.ones(grid, bool)
        border[1:-1, 1:-1] = False
        residual = self._residual_of_flat()
        if is_lit_outside is None and (is_lit_outside := self._shows_stray_light(residual, border)):
            self.inverse = inverse_for(False)
        self.is_lit_outside = is_lit_outside
        self._apply(residual)
        if is_lit_outside:
            self.measurements[border] -= self.residual()[border]
            self.residual()[border] = 0

    def misfit(self) -> float:
        """The RMS of the inner superpixels' residual, over the noise. A right model leaves less."""
        inner = self.residual()[1:-1, 1:-1]
        return float(np.linalg.norm(inner) / max(inner.size, _LEAST_VALUES) ** 0.5 / self._noise)

    def lattice(self) -> float:
        """The share of the estimate's detail that repeats in every inner lenslet, beyond chance."""
        (rows, columns), size = self.grid, self.inverse.block_size
        step = 1 + rows // 16
        blocks = self.estimate.reshape(rows, size, columns, size)[1:-1:step, :, 1:-1]
        if min(self.grid) < _FEWEST_LENSLETS:
            return 0.0
        means = blocks.mean(axis=1).mean(axis=2)
        detail = blocks - means[:, None, :, None]
        # A picture that brightens toward one side does so within each lenslet too.
        ramp = np.linspace(-0.5, 0.5, size, dtype=np.float32)
        down = np.mean(means[-1] - means[0]) / max(step * (len(means) - 1), 1)
        across = np.mean(means[:, -1] - means[:, 0]) / max(columns - 3, 1)
        detail -= np.add.outer(down * ramp, across * ramp)[:, None]
        by_row, by_column = detail.mean(axis=2), detail.mean(axis=0).swapaxes(0, 1)
        # A straight edge repeats along a whole row or column.
        chance = sum(np.var(one, axis=0).mean() / len(one) for one in (by_row, by_column))
        common = np.mean(np.square(by_row.mean(axis=0))) - 1.5 * chance
        faint = (_FAINT * float(blocks[:, 0, :, 0].mean())) ** 2 + 1e-30
        return float(common / (np.vdot(detail, detail) / detail.size + faint))

    def residual(self) -> Floats:
        """(rows, columns, directions): what the estimate leaves unexplained."""
        if self._residual is None:
            left = self.inverse.kernel.residual(self.measurements, self.estimate, self.threads)
            self._residual = left.reshape(self.measurements.shape)
        return self._residual

    def correct(self) -> None:
        """Move the estimate toward the data."""
        self._apply(self.residual())

    def refine(self, prior: SparsePrior) -> None:
        """Improve the Wiener estimate. The hint is the standard deviation of its error."""
        self.hint = self.inverse.kernel.expected_error(*self.grid, self.threads)
        share = (float(self.hint.mean()) / _LEAST_ERROR) ** 2
        first = self.estimate.copy() if share < 1 else None
        apply_prior(self, prior)
        if first is not None:
            self.estimate[:] = first + share * (self.estimate - first)

    def _residual_of_flat(self) -> Floats:
        """A flat estimate lights all the inner superpixels alike, so three each way will do."""
        few = [min(n, 3) for n in self.grid]
        flat = self.estimate[tuple(slice(n * self.inverse.block_size) for n in few)]
        dark = np.zeros((*few, self.measurements.shape[2]), np.float32)
        unexplained = self.inverse.kernel.residual(dark, flat, 1).reshape(dark.shape)
        places = [np.minimum(np.arange(n), 1) + (np.arange(n) == max(n - 1, 2)) for n in self.grid]
        return self.measurements + unexplained[np.ix_(*places)]

    def _apply(self, residual: Floats) -> None:
        self.inverse.kernel.correct(residual, self.estimate, self.correction, self.threads)
        self._residual = None

    def _shows_stray_light(self, residual: Floats, border: Floats) -> bool:
        cells = np.nonzero(border)
        places = [(i == 0) + 2 * (i == n - 1) for i, n in zip(cells, self.grid, strict=True)]
        windows = sliding_window_view(np.pad(residual, [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1))
        tests = np.einsum("ckab,cabk->c", windows[cells], self.inverse.filters.stray[*places])
        faint = _STRAY_SHARE * abs(self.estimate[0, 0]) * self.inverse.filters.stray_gains[*places]
        return bool(np.mean(tests**2) > _STRAY_DEVIATIONS**2 + np.mean(faint**2))
