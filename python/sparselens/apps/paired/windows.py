"""Coupled stages that correct a plane from the windows around a regular grid of its cells."""

import numpy as np

from sparselens._arrays import Floats
from sparselens.imageops.patches import assemble_patches, extract_patches, iter_patches
from sparselens.learn.coupled_fit import Pairs
from sparselens.learn.coupled_model import CoupledModel

_ROWS_AT_ONCE = 4608


class Windows:
    """Each cell sees two cells and a sample beyond itself, and corrects one cell beyond itself.

    Planes are a whole number of cells.
    """

    def __init__(self, cell: int) -> None:
        self.cell, self.seen = cell, 2 * cell + 1
        self.side = cell + 2 * self.seen

    def pairs(self, plane: Floats, wanted: Floats) -> Pairs:
        """Training rows, from the cells whose windows lie inside the plane."""
        cell = self.cell
        poor, good = (
            extract_patches(values[cut:-cut, cut:-cut], side, cell, n_threads=1)
            for values, side, cut in [(plane, self.side, cell - 1), (wanted, 3 * cell, 2 * cell)]
        )
        # A cell knows its own samples best. These weights of overlapping cells have a mean of one.
        taper = 2 * np.sin(np.pi * (np.arange(3 * cell, dtype=np.float32) + 0.5) / (3 * cell)) ** 2
        return poor, good * np.outer(taper, taper).ravel()

    def correction(
        self, plane: Floats, model: CoupledModel, stage: int, method: str, threads: int
    ) -> Floats:
        cell, n_threads = self.cell, threads or None
        padded = np.pad(plane, self.seen + cell, "symmetric")
        rows = iter_patches(padded, self.side, cell, batch_size=_ROWS_AT_ONCE, n_threads=n_threads)
        changes = (model.apply(batch, stage, method, threads) for batch in rows)
        shape = [extent + 4 * cell for extent in plane.shape]
        whole = assemble_patches(changes, shape, 3 * cell, cell, n_threads=n_threads)
        return whole[2 * cell : -2 * cell, 2 * cell : -2 * cell]

    def view(self) -> Floats:
        """Weighs a window as its first and second differences near the centre."""
        places = np.arange(self.side) - (self.side - 1) / 2
        fade = np.exp(-np.add.outer(places**2, places**2) / (2 * self.cell**2))
        points = np.eye(self.side**2).reshape(-1, self.side, self.side)
        firsts = np.gradient(points, axis=(1, 2))
        seconds = [self.cell * np.gradient(one, axis=a) for a, one in enumerate(firsts, 1)]
        rows = np.hstack([(one * fade).reshape(len(points), -1) for one in (*firsts, *seconds)])
        values, vectors = np.linalg.eigh(rows @ rows.T)
        return vectors * np.sqrt(np.maximum(values, 0))
