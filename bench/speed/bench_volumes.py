"""One iteration of Richardson-Lucy, beside the same in the Fourier domain with SciPy."""

import numpy as np
import pytest
from common import MICROSCOPE
from scipy import fft
from sparselens.apps.layered import LayeredProblem, layers_of
from sparselens.inverse.counts import Likelihood


def by_fourier(problem, grid, threads):
    """Transforms over the grid of lenslets, and one matrix for each frequency."""
    shape = [fft.next_fast_len(n + problem.operator.margin, True) for n in grid]
    matrices = []
    for taps in problem.taps:
        response = np.zeros((*shape, problem.pixels**2, problem.samples**2), np.float32)
        response[taps.down, taps.across, taps.pixel, taps.sample] = taps.weight
        matrices.append(fft.rfft2(response, axes=(0, 1)))
    matrices = np.concatenate(matrices, axis=3)

    def through(planes, product):
        spectra = product(fft.rfft2(planes, shape, (0, 1), workers=threads))
        return fft.irfft2(spectra, shape, (0, 1), workers=threads)[: grid[0], : grid[1]]

    def iterate(volume, views):
        ratios = views / (through(volume, lambda x: (matrices @ x[..., None])[..., 0]) + 1e-6)
        return volume * through(
            ratios, lambda y: (y.conj()[..., None, :] @ matrices)[..., 0, :].conj()
        )

    volume, views = (np.ones((*grid, n), np.float32) for n in matrices.shape[:1:-1])
    return lambda: iterate(volume, views)


@pytest.mark.parametrize("runner", ["sparselens", "SciPy"])
@pytest.mark.parametrize("lenslets", [28, 64])
def bench_richardson_lucy(race, threads, lenslets, runner):
    grid = (lenslets, lenslets)
    problem = LayeredProblem(MICROSCOPE, layers_of(MICROSCOPE, np.arange(-5, 6)), grid, threads)
    ones = np.ones(problem.operator.views, np.float32)
    likelihood = Likelihood(problem.operator, ones, ones, 0)
    call = (
        by_fourier(problem, grid, threads)
        if runner == "SciPy"
        else lambda: likelihood.factors(likelihood.start())
    )
    race(f"Richardson-Lucy, {lenslets}x{lenslets} lenslets, 11 depths", runner, call)
