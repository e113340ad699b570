"""Read a blur kernel as people make them: computed, drawn on white, or photographed as a bead."""

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_real, require_finite

_REMEDY = "give it bright on a background of 0, with a border of zeros"


def as_kernel(kernel: ArrayLike) -> Floats:
    """The point spread function that an array shows, with unit sum. Its units play no part."""
    psf = np.atleast_2d(as_real(kernel, "kernel")).astype(float)
    if psf.ndim != 2 or psf.size == 0:
        raise ValueError(f"the kernel must have shape (height, width); it has {psf.shape}")
    require_finite(psf, "kernel")
    has_border = min(psf.shape) > 2 and not (psf[[0, -1]].any() or psf[:, [0, -1]].any())
    if max(psf.shape) >= 5 and np.ptp(psf) > 0 and not has_border:
        psf = _without_background(psf)
    if not psf.sum() > 1e-3 * np.abs(psf).sum():
        raise ValueError(f"a blur kernel must have a positive sum; this one's is {psf.sum():g}")
    return psf / psf.sum()


def _without_background(psf: Floats) -> Floats:
    from scipy import ndimage

    is_line = min(psf.shape) < 3
    rim = np.ones(psf.shape, bool)
    widths = [0 if n < 3 else max(1 + is_line, n // 16) for n in psf.shape]
    rim[tuple(slice(width, n - width) for width, n in zip(widths, psf.shape, strict=True))] = False
    level = float(np.median(psf[rim]))
    # A path may cross the rim, so the farthest values are left out.
    scatter = float(np.quantile(np.abs(psf[rim] - level), 0.75)) / 1.15
    # Noise differs from its neighbours and from its mirror image. Tails and lobes do not do both.
    others = psf[::-1, ::-1], *(np.roll(psf, 1, axis) for axis in (0, 1) if psf.shape[axis] > 2)
    noise = min(scatter, *(float(np.median(np.abs(psf - other)[rim])) / 0.95 for other in others))
    is_noisy = noise > 0.6 * scatter and np.count_nonzero(rim) >= 24
    above, below = psf.max() - level, level - psf.min()
    height = max(above, below)

    if below > 3 * above and level > 0:
        corners = psf[np.ix_([0, -1], [0, -1])]
        is_paper = np.mean(corners > level - 0.1 * below) >= 0.5 and scatter < 0.15 * below
        if not is_paper or psf[rim].mean() <= psf.mean():
            return psf
        if is_line:
            raise ValueError(f"the kernel may be two bright marks, or a dark one; {_REMEDY}")
        if not is_noisy:
            return psf.max() - psf if above < 0.1 * below else np.maximum(level - psf, 0)
        return _marks(level - psf, scatter)

    is_flat = np.mean(np.abs(psf - level) <= 0.05 * height + 2 * noise) > 1 / 3
    # A kernel's own tails fall across the rim by much of their height. A black level does not.
    is_raised = scatter**2 - noise**2 < (0.1 * level) ** 2 and abs(level) > 2 * scatter
    # Noise remains where a black level was taken off. Unlike lobes, it is as strong all round.
    is_level = psf[rim].std() < 1.25 * scatter and rim.sum() >= 48
    is_grainy = is_noisy and is_level and np.mean(psf[rim] <= 0) > 0.1
    if not (is_flat and scatter < 0.1 * height and (is_raised or is_grainy)):
        return psf
    if is_grainy:
        level, scatter = psf[rim].mean(), 1.2 * psf[rim].std()
    smooth = ndimage.uniform_filter(psf - level, 2)
    if is_raised and rim.sum() >= 24 and -smooth.min() > smooth.max() / 3:
        raise ValueError(f"the kernel has both bright and dark marks on grey; {_REMEDY}")
    return _centred(_marks(psf - level, scatter if is_noisy else noise))


def _marks(psf: Floats, noise: float) -> Floats:
    """What stands out of the noise. Over a large frame, the rest would outweigh it."""
    from scipy import ndimage

    smooth = ndimage.gaussian_filter(psf, 1)
    labels, count = ndimage.label(smooth > max(0.7 * noise, 1e-4 * smooth.max()), np.ones((3, 3)))
    masses = ndimage.sum_labels(psf, labels, np.arange(count + 1))
    masses[0] = 0
    if not masses.max() > 0:
        raise ValueError(f"nothing in the kernel stands out of its noise; {_REMEDY}")
    if np.count_nonzero(masses > max(masses.max() / 4, 30 * noise)) > 1:
        raise ValueError(
            f"the kernel may show several beads, or one blur in parts; crop it to one, or {_REMEDY}"
        )
    # Faint parts, such as Airy's rings, count if they hold more than noise or a warm pixel would.
    areas = np.bincount(labels.ravel())
    kept = (masses == masses.max()) | ((masses > masses.max() / 50) & (areas > 40))
    inside: Array = ndimage.binary_dilation(kept[labels])
    rest = psf[~ndimage.binary_dilation(labels > 0)]
    return (psf - (rest.mean() if noise and rest.size >= 24 else 0)) * inside


def _centred(psf: Floats) -> Floats:
    """Cut out a measured kernel. Where a bead lay in its frame says nothing of the blur."""
    from scipy import ndimage

    middle, places = np.array(psf.shape) // 2, np.argwhere(psf)
    core = np.maximum(psf - psf.max() / 10, 0)
    centre = np.array(ndimage.center_of_mass(core))
    mirrored = ndimage.affine_transform(core, -np.eye(2), 2 * centre, order=1)
    is_bead = np.vdot(core, mirrored) > 0.9 * np.linalg.norm(core) * np.linalg.norm(mirrored)
    # A lopsided path has no evident centre, so it keeps the frame's if it lies around that.
    is_around = np.all((places.min(axis=0) <= middle) & (middle <= places.max(axis=0)))
    is_even = np.all(np.abs(centre - (np.array(psf.shape) - 1) / 2) < 0.1)
    if is_even or (is_around and not is_bead):
        centre = middle
    if not is_bead or np.all(np.abs(centre - centre.round()) < 0.1):
        centre = centre.round()
    reach = np.ceil(np.abs(places - centre).max(axis=0)).astype(int)
    shape = tuple(2 * reach + 1)
    return ndimage.affine_transform(psf, np.eye(2), centre - reach, shape, mode="grid-constant")
