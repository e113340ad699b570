"""Recover a volume that is nowhere negative from views with photon noise."""

import numpy as np

from sparselens._arrays import Floats
from sparselens.inverse.denoisers import PlaneDenoiser, denoise_picture
from sparselens.inverse.tiles import Progress
from sparselens.lightfield.volume.operator import LayeredOperator

_PRIOR_EVERY, _PRIOR_LEVEL, _PRIOR_SHARE = 3, 0.75, 0.45
_DEPTH_SHARE = 0.05
"""How far each plane is drawn toward its neighbours, when the prior is applied."""


class Likelihood:
    """Poisson's, of the views plus `floor`, which stands for the noise of reading them."""

    def __init__(
        self, operator: LayeredOperator, views: Floats, valid: Floats, floor: float
    ) -> None:
        self.operator, self.floor = operator, np.float32(floor + 1e-6 * views.max() + 1e-30)
        self.counts = np.maximum(views + self.floor, 0) * valid
        seen = operator.adjoint(valid)
        self.gains = 1 / np.maximum(seen, 0.02 * seen.max() + 1e-30, out=seen)
        self.level = max(float(np.sum(views * valid)), 0) / float(np.sum(1 / self.gains))

    def start(self) -> Floats:
        return np.full(self.operator.shape, self.level, np.float32)

    def factors(self, volume: Floats) -> Floats:
        """What a step of expectation maximisation multiplies each voxel by."""
        # The operator's rounding can leave the dark parts just below zero.
        expected = np.maximum(self.operator.forward(volume), 0) + self.floor
        factors = np.maximum(self.operator.adjoint(self.counts / expected), 0)
        factors *= self.gains
        return factors


def richardson_lucy(likelihood: Likelihood, steps: int, progress: Progress | None) -> Floats:
    volume = likelihood.start()
    for step in range(steps):
        volume *= likelihood.factors(volume)
        if progress:
            progress(step + 1, steps)
    return volume


def with_sparse_prior(
    likelihood: Likelihood,
    denoiser: PlaneDenoiser,
    noise: float,
    steps: int,
    progress: Progress | None,
) -> Floats:
    """The same steps with momentum, and the prior in each plane.

    `noise` is that of the views, as a share of their RMS.
    """
    from scipy.ndimage import gaussian_filter1d

    volume, earlier = likelihood.start(), likelihood.start()
    least = np.float32(1e-6 * likelihood.level + 1e-30)
    for step in range(steps):
        # Momentum on the logarithm keeps every voxel positive.
        ahead = np.clip(volume / (earlier + least), 0.5, 2, out=earlier)
        ahead **= np.float32(step / (step + 4))
        ahead *= volume
        ahead *= likelihood.factors(ahead)
        earlier, volume = volume, ahead
        if step % _PRIOR_EVERY == _PRIOR_EVERY - 1:
            level = _PRIOR_LEVEL * float(
                np.sqrt(np.vdot(volume, volume) / volume.size * noise / 0.1)
            )
            change = 1 + _DEPTH_SHARE * (
                gaussian_filter1d(volume, 0.7, 0) / (volume + least) - 1
            ).clip(-1, 1)
            volume *= change
            earlier *= change
            for number, (plane, before) in enumerate(zip(volume, earlier, strict=True)):
                clean = denoise_picture(denoiser, plane[..., None], level, [step + number])[..., 0]
                change = 1 + _PRIOR_SHARE * (np.clip(clean / (plane + least), 0, 2) - 1)
                plane *= change
                before *= change
        if progress:
            progress(step + 1, steps)
    return volume
