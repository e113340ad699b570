"""How close a picture or a cube is to its reference."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import (
    MOST_COLOURS,
    Array,
    Floats,
    as_real,
    full_scale_for,
    full_scale_of,
    require_finite,
    require_image,
)
from sparselens.imageops.resampling import crop_centre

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


def compare(
    reference: ArrayLike, image: ArrayLike, *, crop: bool = False, peak: float | None = None
) -> Comparison:
    """Score a picture or a cube against a reference, by PSNR, SSIM and spectral angle.

    uint8 values are divided by 255 and uint16 values by 65535. The exception is an integer picture
    compared with floats that are evidently on the same scale: then neither is divided. Masked
    values, and NaN in a cube of more than four bands, are left out.

    Parameters
    ----------
    reference : array_like, shape (height, width) or (height, width, channels)
        The true picture.
    image : array_like, shape (height, width) or (height, width, channels)
        The picture to score. If the reference lies between 0 and `peak`, this is clipped to that
        range first.
    crop : bool, default False
        If the sizes differ, crop the pictures about their centres to the smaller height and width,
        as `simulate` crops its input.
    peak : float, optional
        The peak value for PSNR and SSIM, after any division. By default it is 1, or the reference's
        largest value if that is above 2 or the reference has more than four bands.

    Returns
    -------
    Comparison
        ``psnr``: in dB, and infinite for equal pictures. ``ssim``: with the Gaussian window of Wang
        et al., and NaN for pictures less than 11 pixels across. ``sam``: the mean spectral angle in
        degrees, or None for grey pictures.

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
    truth, result = aligned(reference, image, crop)
    missing = np.isnan(truth)
    if missing.all():
        raise ValueError("the pictures have no valid value in common")
    truth[missing] = result[missing] = 0
    if peak is None:
        is_cube = truth.shape[2] > MOST_COLOURS
        peak = float(truth.max() if is_cube and truth.max() > 0 else full_scale_for(truth.max()))
    if not peak > 0:
        raise ValueError(f"peak must be positive; got {peak}")
    if truth.min() >= 0 and truth.max() <= peak:
        result = np.clip(result, 0, peak)

    error = float(np.mean((truth - result) ** 2, where=~missing))
    ssim = _ssim(truth, result, missing, peak) if min(truth.shape[:2]) >= _SSIM_WINDOW else np.nan
    return Comparison(
        float(10 * np.log10(peak**2 / error)) if error else np.inf,
        float(ssim),
        _spectral_angle(truth, result) if truth.shape[2] > 1 else None,
    )


def aligned(reference: ArrayLike, image: ArrayLike, crop: bool) -> tuple[Floats, Floats]:
    """Both as (height, width, channels) in the same units, with NaN where either has no data."""
    names, arrays, tops = ("reference", "image"), [], []
    for name, given in zip(names, (reference, image), strict=True):
        stored = as_real(np.ma.getdata(given), name)
        require_image(stored, name)
        values = np.atleast_3d(np.where(np.ma.getmask(given), np.nan, stored.astype(float)))
        may_lack = np.ma.is_masked(given) or values.shape[2] > MOST_COLOURS
        require_finite(np.where(np.isnan(values), 0, values) if may_lack else values, name)
        arrays.append(values)
        tops.append(full_scale_of(stored.dtype))
    # Floats beside integers are counts too, if their size says so.
    sizes = [np.nansum(np.abs(a)) / a.size for a in arrays]
    floats, counts = sizes if tops[0] == 1 else sizes[::-1]
    if min(tops) > 1 or floats <= max(2, counts / np.sqrt(max(tops))):
        arrays = [array / top for array, top in zip(arrays, tops, strict=True)]
    truth, result = arrays
    if crop:
        height, width = np.minimum(truth.shape[:2], result.shape[:2])
        truth, result = crop_centre(truth, height, width), crop_centre(result, height, width)
    if truth.shape != result.shape:
        hint = "; crop compares their centres" if truth.shape[2] == result.shape[2] else ""
        shapes = f"{np.shape(reference)} and {np.shape(image)}"
        raise ValueError(f"the pictures differ in shape: {shapes}{hint}")
    missing = np.isnan(truth) | np.isnan(result)
    truth[missing] = result[missing] = np.nan
    return truth, result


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


def _spectral_angle(truth: Floats, result: Floats) -> float:
    lengths = np.sqrt(np.vecdot(truth, truth)) * np.sqrt(np.vecdot(result, result))
    cosines = np.vecdot(truth, result)[lengths > 0] / lengths[lengths > 0]
    return float(np.degrees(np.arccos(np.clip(cosines, -1, 1))).mean()) if cosines.size else 0.0
