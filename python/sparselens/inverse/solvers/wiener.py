"""Wiener's estimate through any operator. Its Gaussian model of pictures also gives the noise."""

from collections.abc import Callable

import numpy as np

from sparselens._arrays import Floats
from sparselens.inverse.noise.models import WhiteNoise
from sparselens.inverse.operators.linear import conjugate_gradients
from sparselens.inverse.protocols import Operator
from sparselens.inverse.solvers.least_squares import data_step

_CORNER, _SLOPE = 1 / 16, 2.7
"""The spectrum falls as a power of the frequency, beyond this share of the highest."""
_STEPS = 80
_RATIOS = np.geomspace(1e-8, 1e2, 201)


def wiener_estimate(
    operator: Operator, measurements: Floats, sigma: float | None
) -> tuple[Floats, WhiteNoise]:
    """The Wiener estimate, and the likeliest noise unless `sigma` gives it."""
    from scipy.fft import dctn, idctn

    down, across = (np.arange(n) / n for n in operator.shape[:2])
    falling = (1 + np.add.outer(down**2, across**2) / _CORNER**2) ** (-_SLOPE / 2)
    spectrum = (falling / operator.gain).astype(np.float32)
    spectrum = spectrum[..., None] if len(operator.shape) == 3 else spectrum

    def spread(values: Floats) -> Floats:
        modes = dctn(operator.adjoint(values) / operator.gain, axes=(0, 1), norm="ortho")
        return idctn(spectrum * modes, axes=(0, 1), norm="ortho")

    def covariance(values: Floats) -> Floats:
        return operator.forward(spread(values))

    flat = operator.forward(np.ones(operator.shape, np.float32)).astype(float) / operator.gain
    mean = float(np.vdot(flat, measurements) / (np.vdot(flat, flat) + 1e-6))
    centred = (measurements - mean * flat).astype(np.float32)
    size = float(np.sqrt(np.mean(np.square(centred, dtype=float))))
    mean /= operator.gain
    if size == 0:
        return np.full(operator.shape, mean, np.float32), WhiteNoise(measurements, sigma or 0.0)

    probe = np.random.default_rng(0).standard_normal(centred.shape, np.float32)
    power = size**2 * _quadrature(covariance, centred / np.float32(size), np.reciprocal)
    if sigma is None:
        best = np.argmin(np.log(power) + _quadrature(covariance, probe, np.log))
        # The quadrature cannot see noise among very weak directions, but no picture can fit it.
        fitted = nothing = np.zeros(operator.shape, np.float32)
        for _ in range(3):
            fitted = data_step(
                operator, WhiteNoise(centred, 0), nothing, 1e-7 * operator.gain**2, fitted
            )
        misfit = np.mean(np.square(centred - operator.forward(fitted), dtype=float))
        sigma = float(np.sqrt(max(power[best] * _RATIOS[best], misfit)))
    best = np.argmin(np.abs(power * _RATIOS - sigma**2))
    ratio = np.float32(_RATIOS[best])
    weights = conjugate_gradients(lambda v: covariance(v) + ratio * v, centred, _STEPS, lambda v: v)
    return mean + spread(weights), WhiteNoise(measurements, sigma)


def _quadrature(
    matrix: Callable[[Floats], Floats], vector: Floats, function: Callable[[Floats], Floats]
) -> Floats:
    """``v' function(matrix + ratio) v`` at each ratio, for v of unit norm, by Lanczos."""
    from scipy.linalg import eigh_tridiagonal

    diagonal, beside = [], [0.0]
    earlier, current = np.zeros_like(vector), vector / np.linalg.norm(vector)
    for _ in range(min(_STEPS, vector.size)):
        following = matrix(current) - np.float32(beside[-1]) * earlier
        diagonal.append(float(np.vdot(current, following)))
        following -= np.float32(diagonal[-1]) * current
        beside.append(float(np.linalg.norm(following)))
        if beside[-1] < 1e-7:
            break
        earlier, current = current, following / np.float32(beside[-1])
    values, vectors = eigh_tridiagonal(diagonal, beside[1:-1])
    return function(np.add.outer(_RATIOS, np.maximum(values, 0))) @ vectors[0] ** 2
