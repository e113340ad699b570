"""The package with NumPy, SciPy and SPAMS in place of its kernels. As a module, its command line.

Most imaging jobs have no peer of their quality, so this is what they race.
"""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from reference import coupled, reconstruct


def prior_kernel(prior):
    def start(head, height, width):
        run = SimpleNamespace(stage=0, features=0)

        def improve(*planes):
            run.features = reconstruct.improve(
                prior, head, run.stage, run.features, planes[:3], reconstruct.correlate_by_winograd
            )
            run.stage += 1

        return SimpleNamespace(improve=improve)

    return SimpleNamespace(stages=len(prior.analysis), start=start)


def recover_picture(instrument, frame, *_):
    """For a grey frame that the drawing explains."""
    import sparselens as sl
    from sparselens.io.models import load_shipped
    from sparselens.lightfield.instrument import Result

    response, prior = instrument.camera.response(), load_shipped("prior", sl.SparsePrior)
    picture = reconstruct.reconstruct(frame, response, prior, reconstruct.correlate_by_winograd)
    return Result(picture[..., None])


def extract_patches(image, size, stride=1, **_):
    windows = np.moveaxis(sliding_window_view(np.atleast_3d(image), (size, size), (0, 1)), 2, 4)
    starts = [np.unique([*range(0, n - size, stride), n - size]) for n in image.shape[:2]]
    return windows[np.ix_(*starts)].reshape(len(starts[0]) * len(starts[1]), -1)


def iter_patches(image, size, stride, batch_size, **_):
    """For a plane of whole cells."""
    windows = sliding_window_view(image, (size, size))[::stride, ::stride]
    step = max(1, batch_size // windows.shape[1])
    return (windows[top : top + step].reshape(-1, size**2) for top in range(0, len(windows), step))


def assemble_patches(batches, shape, size, stride, **_):
    """For patches of whole cells. Only where all of them overlap is it their mean."""
    cells, (rows, columns) = size // stride, ((n - size) // stride + 1 for n in shape)
    patches = np.concatenate(list(batches)).reshape(rows, columns, cells, stride, cells, stride)
    sums = np.zeros((shape[0] // stride, stride, shape[1] // stride, stride), np.float32)
    for i, j in np.ndindex(cells, cells):
        sums[i : i + rows, :, j : j + columns] += patches[:, :, i, :, j].swapaxes(1, 2)
    return sums.reshape(shape) / cells**2


class FourierResponse:
    """One stored matrix for each frequency."""

    def __init__(self, plane, view, down, across, weight, planes, views):
        self.taps, self.shape, self.matrices = (
            (down, across, view, plane, weight),
            (views, planes),
            None,
        )

    def apply(self, spectra, rows, adjoint, threads):
        if self.matrices is None:
            *places, weights = self.taps
            reach = max(np.abs(places[0]).max(), np.abs(places[1]).max())
            shifts = np.arange(-reach, reach + 1)
            boxes = np.zeros((len(shifts), len(shifts), *self.shape), np.complex64)
            boxes[places[0] + reach, places[1] + reach, *places[2:]] = weights
            down, across = (
                np.exp(-2j * np.pi * np.outer(range(count), shifts) / n).astype(np.complex64)
                for count, n in zip(spectra.shape[1:], (rows, spectra.shape[2]), strict=True)
            )
            halfway = np.tensordot(down, boxes, 1).reshape(len(down), len(shifts), -1)
            self.matrices = (across @ halfway).reshape(*spectra.shape[1:], *self.shape)
        vectors = np.moveaxis(spectra, 0, 2).copy()
        if adjoint:
            return np.moveaxis(
                (vectors.conj()[..., None, :] @ self.matrices)[..., 0, :].conj(), 2, 0
            )
        return np.moveaxis((self.matrices @ vectors[..., None])[..., 0], 2, 0)


def spams_codes(hierarchy, number, patches, layer):
    from common import spams_omp

    atoms = hierarchy.dictionaries[number]
    return spams_omp(patches, atoms, layer.n_nonzero, hierarchy.n_threads or -1).T


_PRIOR = {"inverse.priors.network.SparsePrior.kernel": property(prior_kernel)}
_COUPLED = {
    "learn.coupled_model.CoupledModel.apply": lambda m, x, stage, *_: coupled.anchored(m, x, stage)
}
_LAYERED = {"_native.LayeredResponse": FourierResponse}
KERNELS = dict.fromkeys(["denoise", "inpaint", "deblur", "demosaic", "restore"], _PRIOR) | {
    "reconstruct": _PRIOR
    | _LAYERED
    | {"lightfield.reconstructor.recover_picture": recover_picture},
    "enhance": _COUPLED,
    "spectral": _COUPLED,
    "upscale": _COUPLED
    | {
        "apps.paired.windows.iter_patches": iter_patches,
        "apps.paired.windows.assemble_patches": assemble_patches,
    },
    "classify": {
        "learn.hierarchy.extract_patches": extract_patches,
        "learn.hierarchy.Hierarchy.code": spams_codes,
    },
}


@contextmanager
def numpy_kernels(command):
    from sparselens.lightfield.volume.system import _kernels

    with ExitStack() as stack:
        # Neither side may find the other's kernels there.
        _kernels.cache_clear()
        stack.callback(_kernels.cache_clear)
        for name, twin in KERNELS[command].items():
            stack.enter_context(patch(f"sparselens.{name}", twin))
        yield


if __name__ == "__main__":
    import sys

    from sparselens.cli import main

    with numpy_kernels(sys.argv[1]):
        main()
