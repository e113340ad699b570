"""Remove white noise from a picture's planes, with either kind of prior."""

from collections.abc import Callable, Sequence

import numpy as np

from sparselens._arrays import Floats
from sparselens.coding import PreparedDictionary, dct_dictionary
from sparselens.inverse.planes import from_planes, to_planes
from sparselens.inverse.poses import in_pose
from sparselens.inverse.prior import GUIDED, SparsePrior
from sparselens.inverse.solver import apply_prior
from sparselens.inverse.white_noise import WhiteNoiseStep
from sparselens.learn import ksvd
from sparselens.patches import extract_patches, map_patches

PlaneDenoiser = Callable[[Floats, Floats | None], Floats]
"""From a plane with noise of unit variance, and the clean brightness if it is one of colour."""

_SHIFTS = [(0, 0), (2, 2), (1, 3), (3, 1), (0, 2), (2, 0), (1, 1), (3, 3)]

_FAINT = 22
"""The cascade was trained on noise above about 1/22 of the step between neighbouring samples. Its
own error would exceed fainter noise, so it fades out there."""

_PATCH, _ATOMS, _PASSES, _MOST_PATCHES = 8, 256, 10, 40_000
_ERROR_GAIN = 1.15
"""Elad and Aharon (2006) code each patch to this multiple of the noise's norm."""


def with_cascade(prior: SparsePrior, threads: int) -> PlaneDenoiser:
    def denoise(noisy: Floats, guide: Floats | None) -> Floats:
        step = WhiteNoiseStep(noisy, guide if prior.n_heads > GUIDED else None, threads)
        apply_prior(step, prior)
        contrast = np.std(np.diff(noisy[::4], prepend=noisy[::4, :1]))
        if contrast < _FAINT / 4:
            return step.estimate
        return noisy + (step.estimate - noisy) / np.float32(1 + (contrast / _FAINT) ** 4)

    return denoise


def with_dictionary(atoms: Floats, stride: int, threads: int) -> PlaneDenoiser:
    """The mean of the sparse approximations of overlapping patches."""
    side = round(atoms.shape[1] ** 0.5)
    atoms = atoms.astype(np.float32)
    prepared, n_threads = PreparedDictionary(atoms), threads or None

    def approximate(patches: Floats) -> Floats:
        means = patches.mean(axis=1, keepdims=True)
        found = prepared.omp(
            patches - means, max_error=_ERROR_GAIN * side, rule="forward", n_threads=n_threads
        )
        return found.codes @ atoms + means

    def denoise(noisy: Floats, guide: Floats | None) -> Floats:
        padded = np.pad(noisy, [(0, max(0, side - n)) for n in noisy.shape], "symmetric")
        clean = map_patches(approximate, padded, side, stride, n_threads=n_threads)
        return clean[: noisy.shape[0], : noisy.shape[1]]

    return denoise


def learn_on_plane(noisy: Floats, sigma: float, threads: int) -> Floats:
    """The classic K-SVD denoiser's atoms, learned on the noisy plane itself from the DCT."""
    start = dct_dictionary(_PATCH, _ATOMS + 1)[1:]
    if min(noisy.shape) < 4 * _PATCH or sigma == 0:
        return start
    stride = max(1, round((noisy.size / _MOST_PATCHES) ** 0.5))
    patches = extract_patches(noisy / np.float32(sigma), _PATCH, stride)
    patches -= patches.mean(axis=1, keepdims=True)
    return ksvd(
        patches,
        _ATOMS,
        _PATCH**2 // 2,
        n_iter=_PASSES,
        max_error=_ERROR_GAIN * _PATCH,
        init=start,
        n_threads=threads or None,
    ).dictionary


def denoise_picture(
    denoiser: PlaneDenoiser, image: Floats, sigmas: Floats | float, poses: Sequence[int]
) -> Floats:
    """Denoise (height, width, channels), given the noise of each of its planes.

    The brightness is the mean over `poses`. Colour has less to gain, and takes the first.
    """
    planes = to_planes(image)
    clean = np.empty_like(planes)
    for k, sigma in enumerate(np.broadcast_to(sigmas, len(planes))):
        guide, used = (clean[0], poses[:1]) if k else (None, poses)
        clean[k] = _denoise_plane(denoiser, planes[k], guide, float(sigma), used)
    return from_planes(clean)


def _denoise_plane(
    denoiser: PlaneDenoiser, plane: Floats, guide: Floats | None, sigma: float, poses: Sequence[int]
) -> Floats:
    # Noise that float32 can barely hold is not worth removing.
    if sigma <= 1e-6 * max(plane.max(), -plane.min()):
        return plane
    noisy = (plane - plane.mean()) / np.float32(sigma)
    guide = None if guide is None else guide / np.float32(sigma)
    change = np.zeros_like(noisy)
    for pose in poses:
        turned, padding = (
            in_pose(change, pose + pose // 8),
            [(shift, 0) for shift in _SHIFTS[pose % 8]],
        )
        shifted = [
            None
            if one is None
            else np.pad(in_pose(one, pose + pose // 8), padding, "reflect").copy("C")
            for one in (noisy, guide)
        ]
        turned += denoiser(*shifted)[padding[0][0] :, padding[1][0] :]  # type: ignore[arg-type]
    change /= len(poses)
    change -= noisy
    change *= sigma
    change += plane
    return change
