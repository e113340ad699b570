"""Wiener's estimate of one plane of a picture, and the signs in it of a wrong model."""

from functools import cached_property, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparselens._arrays import Floats
from sparselens.inverse.noise.models import WhiteNoise
from sparselens.inverse.priors.network import LENSLET, SparsePrior
from sparselens.inverse.solvers.unrolled import unrolled
from sparselens.lightfield.flat.filters import filters_of
from sparselens.lightfield.flat.operator import LensletOperator
from sparselens.lightfield.flat.snr import Levels
from sparselens.lightfield.flat.system import Covariance, system_of
from sparselens.optics import Response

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
"""The prior was trained on estimates with more error than this. On cleaner ones it adds nothing,
so its share of the result falls with their error."""


class Estimate:
    """Holds `picture`, in units of its contrast. It starts as Wiener's estimate.

    The object is taken to be dark outside its frame. If that cannot explain the superpixels at the
    border, as when the sensor image was cut from a larger one, the light from outside is estimated
    and removed. `is_lit_outside` settles that in advance.
    """

    def __init__(
        self,
        sensor: Floats,
        response: Response,
        levels: Levels,
        covariance: Covariance,
        threads: int,
        is_lit_outside: bool | None = None,
    ) -> None:
        rows, columns = (n // response.superpixel_size for n in sensor.shape)
        self.grid, self.noise = (rows, columns), system_of(response).noise_at(levels.level)
        self._noise = max(self.noise, levels.noise / levels.contrast)
        filters = partial(filters_of, response, levels.level, covariance, thin=min(self.grid) == 1)
        self.operator = LensletOperator(
            filters(dark_outside=not is_lit_outside), self.grid, threads
        )
        measurements = self.operator.filters.kernel.measure(sensor, 1 / levels.contrast, threads)
        self.measurements = measurements.reshape(*self.grid, -1)
        self.picture: Floats = np.full(
            self.operator.shape, levels.mean / levels.contrast, np.float32
        )

        border = np.ones(self.grid, bool)
        border[1:-1, 1:-1] = False
        residual = self._residual_of_flat()
        if is_lit_outside is None and (is_lit_outside := self._shows_stray_light(residual, border)):
            self.operator = LensletOperator(filters(dark_outside=False), self.grid, threads)
        self.is_lit_outside = is_lit_outside
        self.operator.correct(self.picture, residual)
        if is_lit_outside:
            self.measurements[border] -= self.residual[border]
            self.residual[border] = 0

    @cached_property
    def residual(self) -> Floats:
        """(rows, columns, directions): what Wiener's estimate leaves unexplained."""
        return self.operator.residual(self.measurements, self.picture)

    def misfit(self) -> float:
        """The RMS of the inner superpixels' residual, over the noise. A right model leaves less."""
        inner = self.residual[1:-1, 1:-1]
        return float(np.linalg.norm(inner) / max(inner.size, _LEAST_VALUES) ** 0.5 / self._noise)

    def lattice(self) -> float:
        """The share of the estimate's detail that repeats in every inner lenslet, beyond chance."""
        (rows, columns), size = self.grid, self.operator.block_size
        step = 1 + rows // 16
        blocks = self.picture.reshape(rows, size, columns, size)[1:-1:step, :, 1:-1]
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

    def refine(self, network: SparsePrior) -> None:
        """Improve it by the network, whose hint is the standard deviation of its error."""
        operator, threads, first = self.operator, self.operator.threads, self.picture
        hint = operator.filters.kernel.expected_error(*self.grid, threads)
        share = (float(hint.mean()) / _LEAST_ERROR) ** 2
        start = first.copy() if share < 1 else first
        correction = operator.correct(start, self.residual)
        problem = operator, WhiteNoise(self.measurements, self.noise), network.kernel
        better = unrolled(*problem, LENSLET, self.noise**2, start, correction, hint, threads)
        self.picture = first + share * (better - first) if share < 1 else better

    def _residual_of_flat(self) -> Floats:
        """A flat estimate lights all the inner superpixels alike, so three each way will do."""
        few = LensletOperator(
            self.operator.filters, (min(self.grid[0], 3), min(self.grid[1], 3)), 1
        )
        lit = few.forward(self.picture[tuple(map(slice, few.shape))])
        places = [np.minimum(np.arange(n), 1) + (np.arange(n) == max(n - 1, 2)) for n in self.grid]
        return self.measurements - lit[np.ix_(*places)]

    def _shows_stray_light(self, residual: Floats, border: Floats) -> bool:
        cells = np.nonzero(border)
        places = [(i == 0) + 2 * (i == n - 1) for i, n in zip(cells, self.grid, strict=True)]
        windows = sliding_window_view(np.pad(residual, [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1))
        tests = np.einsum("ckab,cabk->c", windows[cells], self.operator.filters.stray[*places])
        faint = _STRAY_SHARE * abs(self.picture[0, 0]) * self.operator.filters.stray_gains[*places]
        return bool(np.mean(tests**2) > _STRAY_DEVIATIONS**2 + np.mean(faint**2))
