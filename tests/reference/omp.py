"""OMP by its definition, OMP batched for speed, and K-SVD's update."""

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csr_array


def by_definition(signal, dictionary, n_nonzero, max_error=0.0, rule="correlation", positive=False):
    norms = np.linalg.norm(dictionary, axis=1)
    atoms = dictionary / np.where(norms > 0, norms, 1)[:, None]
    support, values, residual = [], [], signal
    while len(support) < n_nonzero and np.linalg.norm(residual) > max_error:
        scores = atoms @ residual if positive else np.abs(atoms @ residual)
        if scores.max() < 1e-10:
            break
        if rule == "forward" and support:
            basis = np.linalg.qr(atoms[support].T)[0]
            scores = scores / np.maximum(
                np.linalg.norm(atoms - atoms @ basis @ basis.T, axis=1), 1e-5
            )
        support.append(np.argmax(scores))
        values = (nnls if positive else np.linalg.lstsq)(atoms[support].T, signal)[0]
        residual = signal - values @ atoms[support]
        support, values = list(np.compress(values != 0, support)), values[values != 0]
    code = np.zeros(len(atoms))
    code[support] = values / norms[support]
    return code


def batched(signals, dictionary, n_nonzero, batch=256):
    """The correlation rule for unit atoms, on batches that stay in cache."""
    dtype, features = signals.dtype, signals.shape[1]
    support = np.empty((len(signals), n_nonzero), np.int32)
    values = np.empty(support.shape, dtype)
    for first in range(0, len(signals), batch):
        residual = signals[first : first + batch].copy()
        basis = np.empty((len(residual), n_nonzero, features), dtype)
        inverse = np.zeros((len(residual), n_nonzero, n_nonzero), dtype)
        along = np.empty((len(residual), 1, n_nonzero), dtype)
        for k in range(n_nonzero):
            scores = residual @ dictionary.T
            chosen = support[first : first + batch, k] = np.abs(scores, out=scores).argmax(axis=1)
            new = dictionary[chosen]
            overlap = (basis[:, :k] @ new[:, :, None]).swapaxes(1, 2)
            new -= (overlap @ basis[:, :k])[:, 0]
            scale = np.einsum("ij,ij->i", new, new)[:, None] ** -0.5
            basis[:, k] = new * scale
            inverse[:, k] = -scale * (overlap @ inverse[:, :k])[:, 0]
            inverse[:, k, k] = scale[:, 0]
            along[:, 0, k] = np.einsum("ij,ij->i", residual, basis[:, k])
            residual -= along[:, :, k] * basis[:, k]
        values[first : first + batch] = (along @ inverse)[:, 0]
    offsets = np.arange(len(signals) + 1) * n_nonzero
    return csr_array((values.ravel(), support.ravel(), offsets), (len(signals), len(dictionary)))


def ksvd_pass(signals, dictionary, codes):
    """The atoms after one pass of approximate K-SVD over these sparse codes."""
    atoms, columns = dictionary.copy(), codes.tocsc()
    residuals = signals - codes @ atoms
    for k, atom in enumerate(atoms):
        used = slice(*columns.indptr[k : k + 2])
        rows, old = columns.indices[used], columns.data[used]
        if len(rows):
            errors = residuals[rows]
            new = old @ errors + (old @ old) * atom
            new /= np.linalg.norm(new)
            factors = np.stack([old, -(errors @ new + old * (atom @ new))], axis=1)
            errors += factors @ np.stack([atom, new])
            residuals[rows], atoms[k] = errors, new
    return atoms
