"""Read a blur kernel as people make them: computed, drawn on white, or photographed as a bead."""

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_real, require_finite
from sparselens.inverse.noise.blurred import finest_detail

_REMEDY = "give it bright on a background of 0, with a border of zeros"


def as_kernel(kernel: ArrayLike) -> Floats:
    """The point spread function that an array shows, with unit sum. Its units play no part."""
    psf = np.atleast_2d(as_real(kernel, "kernel")).astype(float)
    if psf.ndim != 2 or psf.size == 0:
        raise ValueError(f"the kernel must have shape (height, width); it has {psf.shape}")
    require_finite(psf, "kernel")
    has_border = min(psf.shape) > 2 and not (psf[[0, -1]].any() or psf[:, [0, -1]].any())
    if max(psf.shape) >= 5 and np.ptp(psf) > 0 and not has_border:
        psf = _levelled(psf)
        # A shift leaves zeros along some edges, which hide the black level.
        filled = psf[np.ix_(psf.any(axis=1), psf.any(axis=0))]
        shown = filled if min(filled.shape) >= 9 and filled.min() > 0 else psf
        if (cleaned := _without_background(shown)) is not shown:
            psf = cleaned
    if not psf.sum() > 1e-3 * np.abs(psf).sum():
        raise ValueError(f"a blur kernel must have a positive sum; this one's is {psf.sum():g}")
    return psf / psf.sum()


def _levelled(psf: Floats) -> Floats:
    """A measured kernel on an even background: without tilt, glow, or the zeros of a shift."""
    from scipy import ndimage

    if min(psf.shape) < 9 or np.array_equal(psf, psf[::-1, ::-1]):
        return psf
    blank = ndimage.binary_dilation(psf == 0, np.ones((3, 3)))
    if blank.mean() > 0.6 or psf[~blank].min() < np.median(psf[~blank]) / 4:
        blank[:] = False
    marks = np.abs(ndimage.median_filter(~blank * (psf - _surface(psf, ~blank, 1)), 2))
    core = marks > 0.15 * marks.max()
    if not 0 < core.mean() < 1 / 3:
        return psf
    distance = ndimage.distance_transform_edt(~core)
    reach = 1 + 1.2 * ndimage.distance_transform_edt(core).max()
    around = ~blank & (distance > min(reach, np.quantile(distance[~blank], 0.6)))
    if around.sum() < 40:
        return psf
    # A close crop shows too little of a glow to say how it goes on beneath the bead.
    ground = _surface(psf, around, [1, 3, 6][np.digitize(distance.max() / reach, [1.2, 2.5])])
    rest, level = psf - ground, float(np.median(ground[around]))
    centre = 2 * np.array(ndimage.center_of_mass(marks * core))
    # A bead's own tails are the same on opposite sides.
    odd = ground - ndimage.affine_transform(ground, -np.eye(2), centre, order=1, cval=np.nan)
    lopsided = np.nan_to_num(odd)[around].std() / 2
    noise = _noise(psf, rest, around & (psf != 0))
    # Computed speckle is about as strong as its mean. A black level is higher, or was taken off.
    if noise and (level > 6 * noise or (psf.min() <= 0 and lopsided > noise)):
        # To leave out a true halo costs a little sharpness. To undo a false one ruins the picture.
        glow = np.mean(ground - np.quantile(ground[around], 0.1)) / np.mean(np.abs(rest) * core)
        is_uneven = blank.any() or (glow > 0.05 and lopsided > 0.3 * noise) or glow > 0.5
    else:
        rest = psf - (plane := _surface(psf, around, 1))
        is_uneven = plane.min() > 0 and np.quantile(np.abs(rest[around]), 0.9) < plane.std() / 15
    if not is_uneven:
        return psf
    rest[blank] = np.resize(rest[around], blank.sum())
    return rest + max(level, 10 * noise, marks.max() / 10)


def _noise(psf: Floats, rest: Floats, where: Array) -> float:
    """The scatter of `rest` if it is noise, and 0 if it may be computed tails or their rounding."""
    if where[1:-1, 1:-1].sum() < 12:
        return 0
    scatter, most = np.quantile(np.abs(rest[where]), [0.5, 0.9]) / [0.675, 1.645]
    detail = finest_detail(psf[None])[0]
    inner, step = where[1:-1, 1:-1], max(np.diff(np.unique(psf)).min(), 1e-5 * np.ptp(psf))
    is_strong = np.median(np.abs(detail[inner])) > max(0.18 * scatter, 0.3 * step)
    # The finest detail of noise changes sign from pixel to pixel, and is as strong all round.
    turns = sum(np.sign(detail * np.roll(detail, 1, axis))[inner].mean() for axis in (0, 1))
    return float(scatter) * (is_strong and turns < 0 and step < most < 1.5 * scatter)


def _surface(psf: Floats, where: Array, degree: int) -> Floats:
    """The polynomial that fits the values `where`, but for those that stand out."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in psf.shape), indexing="ij", sparse=True)
    terms = np.dstack([y**i * x**j for i in range(degree + 1) for j in range(degree + 1 - i)])
    kept = where
    for _ in range(4):
        surface = terms @ np.linalg.lstsq(terms[kept], psf[kept], rcond=None)[0]
        errors = np.abs(psf - surface)
        kept = where & (errors <= 4.5 * np.median(errors[where]))
    return surface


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
    # Faint parts, such as Airy's rings, count if they hold more than noise or a warm pixel would.
    areas = np.bincount(labels.ravel())
    kept = (masses == masses.max()) | ((masses > masses.max() / 50) & (areas > 40))
    is_bright = np.bincount(labels[smooth > smooth.max() / 8], minlength=count + 1) > 0
    if np.count_nonzero((kept & is_bright) | (masses > max(masses.max() / 4, 30 * noise))) > 1:
        raise ValueError(
            f"the kernel may show several beads, or one blur in parts; crop it to one, or {_REMEDY}"
        )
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
