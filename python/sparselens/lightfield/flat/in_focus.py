"""A picture that lies in one plane, near the focus: Wiener's estimate, and then the method's."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from sparselens._arrays import Floats
from sparselens.imageops.colour import channel_mixing, from_planes
from sparselens.lightfield.flat.estimate import Estimate
from sparselens.lightfield.flat.methods import Method
from sparselens.lightfield.flat.snr import LEVEL_STEP, Levels, coarse_contrast, measure_levels
from sparselens.lightfield.flat.system import system_of
from sparselens.optics import Response

_EXPLAINED, _UNBIASED = 1.0, 3.0
"""The most that `Estimate.misfit` and `Levels.bias` reach when the model is right."""
_FINEST = 2.1
"""No picture, however fine, gives a right model this misfit."""
_LATTICE, _WILD = 0.03, 10
"""Few have this lattice, and none this many times the contrast that their lenslets' means imply."""
_USUAL_MISFIT, _HIDDEN = 0.85, 5.0
"""For each part of an error that shows in the residual, this many pass for detail."""


class InFocus:
    """The solve of a sensor image, (height, width, channels). Three channels are RGB.

    It stops after the first estimate of the brightness, which shows whether the response is right.
    """

    def __init__(
        self,
        sensor: Floats,
        response: Response,
        method: Method,
        noise: float | None,
        threads: int,
        is_real: bool = False,
        is_lit_outside: bool | None = None,
    ) -> None:
        self.sensor, self.response, self.method = sensor, response, method
        self.noise, self.threads, self.is_real = noise, threads, is_real
        self.is_lit_outside = is_lit_outside
        self._first = self._measure(0)
        self.is_biased = self._first[1].bias > _UNBIASED

    @cached_property
    def _start(self) -> Estimate:
        """Its filters may take seconds to design, and a biased response needs none to be judged."""
        return self._estimate(*self._first, self.is_lit_outside)

    @cached_property
    def _misfit(self) -> float:
        return self._start.misfit()

    @property
    def level(self) -> int:
        """In dB, the SNR with the model's error counted as noise."""
        return _honest(self._first[1], self._misfit).level

    @property
    def left(self) -> float:
        """The RMS of what is not explained, noise included."""
        return max(self._misfit, 1) * self._first[1].noise

    @property
    def is_explained(self) -> bool:
        """It can be false for a right model too, if the picture is unusually fine."""
        return not self.is_biased and self._misfit < _EXPLAINED

    @property
    def is_wrong(self) -> bool:
        if self.is_biased or self._misfit > _FINEST:
            return True
        # Few pixels can take light that is out of focus for wild detail.
        plane, levels = self._first
        is_large = min(plane.shape) > 2 * self.response.superpixel_size
        return is_large and levels.contrast > _WILD * coarse_contrast(
            plane, system_of(self.response)
        )

    @property
    def has_lattice(self) -> bool:
        """A wrong white superpixel can be explained in full, by a pattern in the picture."""
        return self._start.lattice() > _LATTICE

    def finish(self, *, is_doubtful: bool) -> Floats:
        """The picture, (height, width, channels). It is softer if the response is doubtful."""
        planes = []
        for number in range(self.sensor.shape[2]):
            plane, levels = self._measure(number) if number else self._first
            estimate = self._estimate(plane, levels, self.is_lit_outside) if number else self._start
            if is_doubtful or self.is_real:
                honest = _honest(levels, estimate.misfit() if number else self._misfit)
                if honest != levels:
                    estimate = self._estimate(plane, honest, estimate.is_lit_outside)
            self.method.refine(estimate)
            estimate.picture *= levels.contrast
            planes.append(estimate.picture)
        if len(planes) == 3:
            return from_planes(np.array(planes))
        return planes[0][..., None] if len(planes) == 1 else np.dstack(planes)

    def _measure(self, number: int) -> tuple[Floats, Levels]:
        if self.sensor.shape[2] == 3:
            plane = np.einsum("ijc,c->ij", self.sensor, channel_mixing(3)[number])
        else:
            plane = self.sensor[..., number]
        plane = np.ascontiguousarray(plane, np.float32)
        system = system_of(self.response)
        return plane, measure_levels(plane, system, self.noise, self.threads, self.is_real)

    def _estimate(self, plane: Floats, levels: Levels, is_lit_outside: bool | None) -> Estimate:
        covariance = self.method.covariance
        return Estimate(plane, self.response, levels, covariance, self.threads, is_lit_outside)


def _honest(levels: Levels, misfit: float) -> Levels:
    """What the model cannot explain counts as noise."""
    loss = 10 * np.log10(1 + _HIDDEN * max(misfit**2 - _USUAL_MISFIT**2, 0))
    return replace(levels, level=max(levels.level - LEVEL_STEP * round(loss / LEVEL_STEP), 0))
