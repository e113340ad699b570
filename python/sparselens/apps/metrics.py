"""How close a picture is to its reference."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import as_image
from sparselens.apps.plenoptic import crop_centre

_SSIM_WINDOW = 11


@dataclass(frozen=True)
class Comparison:
    psnr: float
    """In dB; infinite for equal pictures."""
    ssim: float


def compare(
    reference: ArrayLike, image: ArrayLike, *, crop: bool = False, peak: float | None = None
) -> Comparison:
    """PSNR, and SSIM with the Gaussian window of Wang et al. (2004).

    `crop` cuts the larger picture centrally to the size of the smaller, as `simulate` does.
    `peak` is full scale: by default 1, or the reference's largest value if that is above 2.
    If the reference lies between 0 and `peak`, the image is clipped to that range first.
    """
    from skimage.metrics import structural_similarity

    truth, result = as_image(reference, "reference"), as_image(image, "image")
    if crop:
        height, width = np.minimum(truth.shape[:2], result.shape[:2])
        truth, result = crop_centre(truth, height, width), crop_centre(result, height, width)
    if truth.shape != result.shape:
        hint = "; crop compares their centres" if truth.shape[2:] == result.shape[2:] else ""
        raise ValueError(f"the pictures differ in shape: {truth.shape} and {result.shape}{hint}")
    if min(truth.shape[:2]) < _SSIM_WINDOW:
        raise ValueError(f"SSIM needs {_SSIM_WINDOW} pixels each way; the shape is {truth.shape}")
    if peak is None:
        peak = float(truth.max()) if truth.max() > 2 else 1.0
    if not peak > 0:
        raise ValueError(f"peak must be positive; got {peak}")
    truth, result = truth.astype(np.float64), result.astype(np.float64)
    if truth.min() >= 0 and truth.max() <= peak:
        result = np.clip(result, 0, peak)

    error = float(np.mean((truth - result) ** 2))
    ssim = structural_similarity(
        truth,
        result,
        data_range=peak,
        channel_axis=2 if truth.ndim == 3 else None,
        gaussian_weights=True,
        use_sample_covariance=False,
    )
    return Comparison(float(10 * np.log10(peak**2 / error)) if error else np.inf, float(ssim))
