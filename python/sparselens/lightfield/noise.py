"""The noise of real superpixels, and the values that their bad pixels should have had."""

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens.lightfield.flat.system import ReducedSystem

_MOST_ROWS, _MOST_DIRECTIONS = 2000, 120


def noise_law(superpixels: Floats, valid: Array) -> tuple[float, float]:
    """`gain` and `base` of ``variance = gain * value + base``.

    The noise is what the superpixels' own principal components leave.
    """
    rows, kept = (x.reshape(-1, x.shape[2]) for x in (superpixels, valid))
    step = 1 + len(rows) // _MOST_ROWS
    rows, kept = rows[::step].astype(float), kept[::step]
    rank = max(1, min(*rows.shape, 6 * _MOST_DIRECTIONS) // 6)
    scales = np.sqrt(np.abs(rows).mean(axis=0) + 0.05 * np.abs(rows).mean() + 1e-30)
    left, values, right = np.linalg.svd(rows / scales, full_matrices=False)
    fitted = (left[:, :rank] * values[:rank]) @ right[:rank] * scales
    freedom = (1 - rank / rows.shape[0]) * (1 - rank / rows.shape[1]) + 1e-9
    order = np.argsort(fitted[kept])
    if len(order) < 16:
        return 0.0, 0.0
    level, variance = (
        np.array([part.mean() for part in np.array_split(x[kept][order], 12)])
        for x in (fitted, (rows - fitted) ** 2 / freedom)
    )
    from scipy.optimize import nnls

    design = np.stack([np.maximum(level, 0), np.ones(12)], 1)
    weights = 1 / (variance + 0.1 * variance.mean() + 1e-30)
    gain, base = nnls(design * weights[:, None], variance * weights)[0]
    return float(gain), float(base)


def fill_invalid(superpixels: Floats, valid: Array, system: ReducedSystem, noise: float) -> Floats:
    """Bad pixels take what the camera's model predicts from the rest of their superpixel."""
    basis = system.pixel_basis[: min(_MOST_DIRECTIONS, superpixels.shape[2] // 2)].astype(float)
    filled = superpixels.copy()
    codes = superpixels.reshape(-1, basis.shape[1]) @ basis.T
    ridge = np.diag((noise**2 + 1e-30) / (np.mean(codes**2, axis=0) + 1e-30) + 1e-9)
    for cell in np.argwhere(~valid.all(axis=2) & (valid.mean(axis=2) > 0.2)):
        values, lost = filled[*cell], ~valid[*cell]
        unseen = basis[:, lost]
        gram = np.eye(len(basis)) - unseen @ unseen.T + ridge
        values[lost] = np.linalg.solve(gram, basis @ np.where(lost, 0, values)) @ unseen
    return filled
