"""What the priors share: each denoises one plane at a time, turned and shifted."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from sparselens._arrays import Floats
from sparselens.imageops.colour import from_planes, to_planes
from sparselens.imageops.orientation import oriented
from sparselens.inverse.protocols import Prior

_SHIFTS = [(0, 0), (2, 2), (1, 3), (3, 1), (0, 2), (2, 0), (1, 1), (3, 3)]


class PlanePrior(Prior):
    @abstractmethod
    def denoise_plane(self, noisy: Floats, guide: Floats | None) -> Floats:
        """Its noise has unit variance. For a plane of colour, `guide` is the clean brightness."""

    def denoise(self, image: Floats, sigma: Floats | float, turns: Sequence[int]) -> Floats:
        """Colour has less to gain than brightness, and takes only the first of the turns."""
        planes = to_planes(np.atleast_3d(image))
        clean = np.empty_like(planes)
        for k, level in enumerate(np.broadcast_to(sigma, len(planes))):
            guide, used = (clean[0], turns[:1]) if k else (None, turns)
            clean[k] = self._mean_over(used, planes[k], guide, float(level))
        return from_planes(clean).reshape(image.shape)

    def _mean_over(
        self, turns: Sequence[int], plane: Floats, guide: Floats | None, sigma: float
    ) -> Floats:
        # Noise that float32 can barely hold is not worth removing.
        if sigma <= 1e-6 * max(plane.max(), -plane.min()):
            return plane
        noisy = (plane - plane.mean()) / np.float32(sigma)
        guide = None if guide is None else guide / np.float32(sigma)
        change = np.zeros_like(noisy)
        for turn in turns:
            clean = self.denoise_plane(
                _moved(noisy, turn), None if guide is None else _moved(guide, turn)
            )
            turned, (top, left) = oriented(change, turn + turn // 8), _SHIFTS[turn % 8]
            turned += clean[top:, left:]
        change /= len(turns)
        change -= noisy
        change *= sigma
        change += plane
        return change


def _moved(plane: Floats, turn: int) -> Floats:
    padding = [(shift, 0) for shift in _SHIFTS[turn % 8]]
    return np.pad(oriented(plane, turn + turn // 8), padding, "reflect").copy("C")
