"""Design of the Wiener filters that invert a 3x3 block convolution.

Each block is estimated from the 3x3 superpixels around it, under a model of every block that
lights them. That is within about 0.1 dB of solving the whole sensor as one system, needs no
iteration, and treats the borders exactly: a block at a border has filters of its own.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

import numpy as np

from sparselens import _native
from sparselens._arrays import Array, Floats
from sparselens._cache import cached_as
from sparselens.lightfield.flat.system import (
    Covariance,
    ReducedSystem,
    between_blocks,
    power_law,
    system_of,
)
from sparselens.optics import Response

Offset = tuple[int, int]

_WEAKEST_USEFUL = 0.2
"""A direction is dropped when its signal is below this share of the noise."""
_SHARED_COMPONENTS = 96
"""Only a neighbour's strongest components are modelled as correlated with other blocks."""

_AROUND = list(product(range(-2, 3), range(-2, 3)))
"""The blocks that light the 3x3 superpixels around a block."""
PLACES = ((-1, 0, 1), (0, 1), (-1, 0), (0,))
"""Along one axis, the recorded neighbours of a block that is inside, first, last or alone."""


@dataclass(frozen=True, eq=False)
class WienerFilters:
    """Everything that the data step needs at one noise level, as matrices that act on rows."""

    projection: Floats
    """(pixels, directions): a superpixel to its measurements."""
    analysis: Floats
    """(samples, components): a block to its components."""
    coupling: Floats
    """(3, 3, components, directions): components to the measurements around the block."""
    ranks: Array
    """(3, 3): how many measurements of each superpixel around a block the filters read."""
    filters: Floats
    """(places, places, ranks.sum(), terms): those measurements to terms of the block."""
    synthesis: Floats
    """(terms, samples)."""
    errors: Floats
    """(places, places, samples): the standard deviation of the error, in units of contrast."""
    stray: Floats
    """(places, places, 3, 3, directions): a test for light from outside, of unit variance."""
    stray_gains: Floats
    """(places, places): what the test gives when the outside holds ones."""

    @cached_property
    def kernel(self) -> _native.LensletInverse:
        ahead = self.projection, self.analysis, self.coupling, self.ranks.ravel()
        return _native.LensletInverse(*ahead, self.filters, self.synthesis, self.errors)


def design_filters(
    system: ReducedSystem, covariance: Covariance, noise: float, *, dark_outside: bool, thin: bool
) -> WienerFilters:
    """Design filters for a ratio `noise` of the noise's standard deviation to the contrast.

    `dark_outside` says that no light comes from beyond the recorded blocks. `thin` adds the
    filters for a sensor that is one superpixel high or wide.
    """
    from scipy.linalg import cholesky, eigh, solve_triangular

    model = _WindowModel(system, covariance, noise)
    places = PLACES if thin else PLACES[:3]
    synthesis: Floats = np.empty(0)
    filters, errors, stray, stray_gains = [], [], [], []
    for rows, columns in product(places, places):
        cells = list(product(rows, columns))
        blocks = list(product(_reach(rows, dark_outside), _reach(columns, dark_outside)))
        among_cells, with_centre = model.covariances(cells, blocks)
        factor = cholesky(among_cells, lower=True, overwrite_a=True, check_finite=False)
        explained = solve_triangular(factor, with_centre, lower=True, check_finite=False)
        if not synthesis.size:
            # The strongest directions of a block that its measurements explain.
            rank = min(model.components + _SHARED_COMPONENTS // 2, *explained.shape)
            last = explained.shape[1] - 1
            synthesis = eigh(explained.T @ explained, subset_by_index=(last + 1 - rank, last))[1].T
        weights = np.zeros((model.starts[-1], len(synthesis)), np.float32)
        weights[model.rows_of(cells)] = solve_triangular(
            factor, explained @ synthesis.T, lower=True, trans="T", check_finite=False
        )
        filters.append(weights)
        errors.append(np.sqrt(np.maximum(model.variance - np.sum(explained**2, axis=0), 0)))

        outside = [block for block in _AROUND if block not in blocks]
        glow = solve_triangular(
            factor, model.lit_by(cells, outside), lower=True, check_finite=False
        )
        test = solve_triangular(factor, glow, lower=True, trans="T", check_finite=False)
        stray_gains.append(np.linalg.norm(glow))
        stray.append(model.by_superpixel(cells, test / (stray_gains[-1] or 1)))

    grid = (len(places), len(places))
    return WienerFilters(
        projection=system.pixel_basis[: model.directions].T.copy(),
        analysis=system.analysis[: model.components].T.copy(),
        coupling=model.coupling.swapaxes(2, 3).astype(np.float32, order="C"),
        ranks=model.ranks,
        filters=np.reshape(filters, grid + filters[0].shape),
        synthesis=synthesis.astype(np.float32, order="C"),
        errors=np.reshape(errors, (*grid, -1)).astype(np.float32),
        stray=np.reshape(stray, (*grid, 3, 3, -1)).astype(np.float32),
        stray_gains=np.reshape(stray_gains, grid),
    )


def _reach(recorded: tuple[int, ...], dark_outside: bool) -> range:
    """Along one axis, the blocks that may light the recorded superpixels."""
    ends = (recorded[0], recorded[-1])
    first, last = (0 if dark_outside and end == 0 else 1 for end in ends)
    return range(ends[0] - first, ends[1] + last + 1)


class _WindowModel:
    """Second moments of the measurements around a block, and of that block."""

    def __init__(self, system: ReducedSystem, covariance: Covariance, noise: float) -> None:
        def count(gains: Floats) -> int:
            return max(1, int(np.count_nonzero(gains > _WEAKEST_USEFUL * noise)))

        self.noise = noise
        self.directions = min(count(system.pixel_gains), system.coupling.shape[2])
        self.components = count(system.analysis_gains)
        self.coupling = system.coupling[:, :, : self.directions, : self.components].astype(float)
        # A neighbour's fine detail says little about this block.
        shares = np.array([[4, 2, 4], [2, 1, 2], [4, 2, 4]])
        self.ranks = np.maximum(self.directions // shares, min(self.directions, 32))
        self.starts = np.concatenate([[0], np.cumsum(self.ranks)])

        analysis = system.analysis[: self.components].astype(float)
        self.ones = analysis.sum(axis=1)
        shared = analysis[:_SHARED_COMPONENTS]
        own = between_blocks(covariance, system.block_size)
        self.variance = own[0, 0]
        self.with_samples = {(0, 0): analysis @ own}
        self.own = self.with_samples[0, 0] @ analysis.T
        self.cross = {}
        for offset in _AROUND:
            if offset != (0, 0):
                lagged = between_blocks(covariance, system.block_size, *offset) @ shared.T
                self.with_samples[offset] = lagged.T
                self.cross[offset] = analysis @ lagged

    def rows_of(self, cells: list[Offset]) -> Array:
        """Where the measurements of these superpixels lie among those of all nine."""
        return np.concatenate([np.arange(*self.starts[3 * i + j + 4 :][:2]) for i, j in cells])

    def by_superpixel(self, cells: list[Offset], values: Floats) -> Floats:
        """One value a measurement of these superpixels, as (9, directions)."""
        spread = np.zeros(self.starts[-1])
        spread[self.rows_of(cells)] = values
        parts = np.split(spread, self.starts[1:-1])
        return np.array([np.pad(part, (0, self.directions - len(part))) for part in parts])

    def lit_by(self, cells: list[Offset], blocks: list[Offset]) -> Floats:
        """The cells' measurements when these blocks hold ones."""
        nothing = np.zeros(len(self.rows_of(cells)))
        return sum((self._response(cells, block) @ self.ones for block in blocks), nothing)

    def covariances(self, cells: list[Offset], blocks: list[Offset]) -> tuple[Floats, Floats]:
        """Covariance of the cells' measurements with themselves and with the central block."""
        responses = {block: self._response(cells, block) for block in blocks}
        among_cells = self.noise**2 * np.eye(len(responses[0, 0]))
        near = [block for block in blocks if max(map(abs, block)) <= 1]
        for block, response in responses.items():
            lit = np.flatnonzero(response.any(axis=1))
            # The outer blocks are not estimated, so whatever the prior, they vary as natural ones.
            weighted = response[lit] @ self.own if block in near else response[lit]
            among_cells[np.ix_(lit, lit)] += weighted @ response[lit].T

        shared = np.hstack([responses[block][:, : len(self.with_samples[block])] for block in near])
        cross = np.block([[self._between(a, b) for b in near] for a in near])
        among_cells += shared @ cross @ shared.T
        return among_cells, shared @ np.vstack([self.with_samples[block] for block in near])

    def _response(self, cells: list[Offset], block: Offset) -> Floats:
        parts = []
        for i, j in cells:
            a, b, rank = i - block[0] + 1, j - block[1] + 1, self.ranks[i + 1, j + 1]
            reaches = 0 <= a < 3 and 0 <= b < 3
            parts.append(
                self.coupling[a, b, :rank] if reaches else np.zeros((rank, self.components))
            )
        return np.vstack(parts)

    def _between(self, a: Offset, b: Offset) -> Floats:
        """Covariance of the correlated components of two blocks; zero for a block with itself."""
        rows = len(self.with_samples[a])
        if a == b:
            return np.zeros((rows, rows))
        if b == (0, 0):
            return self._between(b, a).T
        return self.cross[b[0] - a[0], b[1] - a[1]][:rows]


@lru_cache(maxsize=8)
def filters_of(
    response: Response,
    level: int,
    covariance: Covariance = power_law,
    *,
    dark_outside: bool = True,
    thin: bool = False,
) -> WienerFilters:
    """The filters that invert the response at a nominal SNR of `level` dB."""
    system = system_of(response)
    return cached_as(
        WienerFilters,
        f"{response.key} {level} {covariance.__name__} {dark_outside} {thin}",
        lambda: design_filters(
            system, covariance, system.noise_at(level), dark_outside=dark_outside, thin=thin
        ),
    )
