"""The lasso's objective and optimality conditions, and a batched solver."""

import numpy as np


def objective(signals, dictionary, codes, alpha):
    residual = signals - codes @ dictionary
    return 0.5 * np.sum(residual**2, axis=1) + alpha * np.asarray(abs(codes).sum(axis=1))


def violation(signals, dictionary, codes, bounds, *, l2=0.0, positive=False, mask=True):
    """The most by which any code breaks the conditions that make it optimal."""
    residual = np.where(mask, signals - codes @ dictionary, 0)
    correlation = residual @ dictionary.T - l2 * codes
    bounds = np.broadcast_to(bounds, codes.shape)
    used = codes != 0
    outside = (correlation if positive else np.abs(correlation)) - bounds
    off_bound = np.abs(correlation[used] - bounds[used] * np.sign(codes[used]))
    return max(outside.max(initial=0), off_bound.max(initial=0), -codes.min() * positive)


def admm(signals, dictionary, alpha, target, most_steps=5000):
    """All signals at once, until the mean objective reaches `target`.

    Of the methods that NumPy can batch, this converged soonest; FISTA is several times slower.
    """
    rho = dictionary.dtype.type(8 * alpha)
    small = dictionary.T @ dictionary + rho * np.eye(dictionary.shape[1], dtype=dictionary.dtype)
    back = np.linalg.solve(small, dictionary.T)
    codes = np.zeros((len(signals), len(dictionary)), signals.dtype)
    dual = np.zeros_like(codes)
    for step in range(1, most_steps + 1):
        point = codes - dual
        point += (signals - point @ dictionary) @ back
        point -= codes
        point *= 1.8
        codes += point
        codes += dual
        np.clip(codes, -alpha / rho, alpha / rho, out=dual)
        codes -= dual
        if step % 10 == 0 and objective(signals, dictionary, codes, alpha).mean() <= target:
            break
    return codes
