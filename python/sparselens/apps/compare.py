"""How close a picture or a cube is to its reference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_real, full_scale_of
from sparselens.imageops.resampling import crop_centre
from sparselens.io.picture import Picture, as_picture
from sparselens.io.stacks import frames_of, range_of, white_of

_SSIM_WINDOW = 11


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    psnr : float
        The peak signal-to-noise ratio in dB. It is infinite for equal pictures.
    ssim : float
        The mean structural similarity, which is 1 for equal pictures. It is NaN for pictures less
        than 11 pixels high or wide, which is the size of its window.
    sam : float or None
        The spectral angle: the mean angle between the two spectra of a pixel, in degrees. It is
        None for grey pictures.
    peak : float
        The peak that the PSNR and the SSIM are for, in the units of the reference.

    Examples
    --------
    >>> import sparselens as sl
    >>> from skimage import data
    >>> image = data.camera()[:64, :64]
    >>> scores = sl.compare(image, image)
    >>> scores.psnr, round(scores.ssim, 3), scores.sam
    (inf, 1.0, None)
    """

    psnr: float
    ssim: float
    sam: float | None
    peak: float = 1.0


def compare(
    reference: ArrayLike | Picture,
    image: ArrayLike | Picture,
    *,
    crop: bool = False,
    peak: float | None = None,
) -> Comparison:
    """Score a picture, a cube or a stack against a reference, by PSNR, SSIM and spectral angle.

    uint8 values are divided by 255 and uint16 values by 65535. If only one of the two is divided,
    the other may be in its counts or in that scale, and is read in the way that brings the two
    closer. Masked values and NaN are left out.

    Parameters
    ----------
    reference : array_like or Picture, shape (height, width) or (height, width, channels)
        The true picture. A `Picture` may be a stack, whose frames are scored together.
    image : array_like or Picture, shape (height, width) or (height, width, channels)
        The picture to score. If the reference lies between 0 and `peak`, this is clipped to that
        range first.
    crop : bool, default False
        If the sizes differ, crop the pictures about their centres to the smaller height and width,
        as `simulate` crops its input.
    peak : float, optional
        The peak for PSNR and SSIM, in the reference's units. By default it is the one that its
        file states. Otherwise integers get the least ``2**n - 1`` that holds them, with n at least
        8. Floats get 1, or their largest value if that is above 1 or below 1/255, or if they are a
        spectral cube.

    Returns
    -------
    Comparison
        ``psnr``: in dB, and infinite for equal pictures. ``ssim``: with the Gaussian window of Wang
        et al., and NaN for pictures less than 11 pixels across. ``sam``: the mean spectral angle in
        degrees, or None for grey pictures. ``peak``: the peak that was used.

    Raises
    ------
    ValueError
        If the shapes differ, if the pictures have no valid value in common, or if `peak` is not
        positive.

    References
    ----------
    Z. Wang, A. C. Bovik, H. R. Sheikh and E. P. Simoncelli, "Image quality assessment: from error
    visibility to structural similarity", IEEE Transactions on Image Processing, 2004.

    Examples
    --------
    An error of one hundredth of full scale gives a PSNR of 40 dB.

    >>> import sparselens as sl
    >>> from skimage import data
    >>> reference = 0.9 * data.camera()[100:164, 200:264] / 255
    >>> scores = sl.compare(reference, reference + 0.01)
    >>> round(scores.psnr, 1), scores.ssim > 0.95, scores.sam
    (40.0, True, None)
    """
    first, second = as_picture(reference, "reference"), as_picture(image, "image")
    low, high = range_of(first)
    is_cube = first.channels == "spectral" and first.stored.dtype.kind == "f" and not first.divisor
    white = (
        white_of([first], peak)
        if peak is not None
        else high
        if is_cube and high > 0
        else first.peak_for(high)
    )
    squares, ssim, angles, count, pixels = 0.0, 0.0, 0.0, 0, 0
    for truth, result in aligned(first, second, crop):
        missing = np.isnan(truth)
        if not (valid := missing.size - int(np.count_nonzero(missing))):
            continue
        truth[missing] = result[missing] = 0
        if low >= 0 and high <= white * (1 + 1e-6):
            result = np.clip(result, 0, white)
        squares, count = squares + float(np.sum((truth - result) ** 2)), count + valid
        is_large = min(truth.shape[:2]) >= _SSIM_WINDOW
        ssim += valid * _ssim(truth, result, missing, white) if is_large else np.nan
        if truth.shape[2] > 1:
            found = _spectral_angles(truth, result)
            angles, pixels = angles + float(found.sum()), pixels + found.size
    if not count:
        raise ValueError("the pictures have no valid value in common")
    return Comparison(
        float(10 * np.log10(white**2 * count / squares)) if squares else np.inf,
        float(ssim / count),
        angles / max(pixels, 1) if truth.shape[2] > 1 else None,
        float(f"{white * first.count_scale:.12g}"),
    )


def aligned(reference: Picture, image: Picture, crop: bool) -> Iterator[tuple[Floats, Floats]]:
    """Each pair of frames as (height, width, channels) in the scale of the reference's values.

    Both have NaN where either has no data.
    """
    pictures = [reference, image]
    rests = [one.shape[2:] or (1,) for one in pictures]
    if rests[0] != rests[1] or not (crop or reference.shape[:2] == image.shape[:2]):
        hint = "; crop compares their centres" if rests[0] == rests[1] else ""
        raise ValueError(f"the pictures differ in shape: {reference.shape} and {image.shape}{hint}")
    if any("C" in one.axes or one.channels != "independent" for one in pictures):
        # One file may hold as pages what the other holds as channels.
        pictures = [replace(one, channels="spectral") for one in pictures]
    sides, gain = np.minimum(reference.shape[:2], image.shape[:2]), 0.0
    gains = _gains(reference, image)
    for pair in zip(*map(frames_of, pictures), strict=True):
        truth, result = (crop_centre(_values(frame), *sides) for frame in pair)
        missing = np.isnan(truth) | np.isnan(result)
        truth[missing] = result[missing] = np.nan
        gain = gain or _gain(truth, result, gains)
        yield truth, result if gain in (0, 1) else result * gain


def _values(frame: Picture) -> Floats:
    given = frame.masked()
    values = np.atleast_3d(as_real(given, "image") / np.float64(full_scale_of(given.dtype)))
    if np.isinf(values).any():
        raise ValueError("a picture has infinite values")
    return values


def _gains(reference: Picture, image: Picture) -> list[float]:
    """What could bring the image's values to the reference's scale."""
    tops = reference.count_scale, image.count_scale
    if tops[0] == tops[1]:
        return [1.0]
    if min(tops) == 1:
        return [1.0, tops[1] / tops[0]]
    # Eight bits beside twelve or fewer in sixteen. More bits than that may just be a dark picture.
    ratio = white_of([reference]) / white_of([image])
    return [1.0] if 1 / 16 < ratio < 16 else [1.0, ratio]


def _gain(truth: Floats, result: Floats, gains: list[float]) -> float:
    """The one that brings the result closest to the truth. 0 if these frames cannot tell."""
    if len(gains) == 1:
        return gains[0]
    wanted, found = (float(np.nansum(np.abs(one))) for one in (truth, result))
    return min(gains, key=lambda g: abs(np.log(g * found / wanted))) if wanted and found else 0.0


def _ssim(truth: Floats, result: Floats, missing: Array, peak: float) -> float:
    """In bands of rows that stay in the cache."""
    from skimage.metrics import structural_similarity

    options = {"data_range": peak, "gaussian_weights": True, "use_sample_covariance": False}
    local, reach = np.empty_like(truth), _SSIM_WINDOW // 2
    step = max(12 * reach, (1 << 17) // truth.shape[1])
    for first, channel in product(range(0, len(truth), step), range(truth.shape[2])):
        top = max(first - 2 * reach, 0)
        pair = (one[top : first + step + reach, :, channel].copy() for one in (truth, result))
        band = structural_similarity(*pair, full=True, **options)[1]
        local[first : first + step, :, channel] = band[first - top :][:step]
    return float((local[~missing] if missing.any() else local[reach:-reach, reach:-reach]).mean())


def _spectral_angles(truth: Floats, result: Floats) -> Floats:
    lengths = np.sqrt(np.vecdot(truth, truth)) * np.sqrt(np.vecdot(result, result))
    cosines = np.vecdot(truth, result)[lengths > 0] / lengths[lengths > 0]
    return np.degrees(np.arccos(np.clip(cosines, -1, 1)))
