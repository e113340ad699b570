"""The operators of denoising, inpainting, deblurring and enlarging."""

from collections.abc import Callable

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens.imageops.resampling import resized
from sparselens.inverse.operators.linear import conjugate_gradients
from sparselens.inverse.protocols import Operator


class Identity(Operator):
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape

    def forward(self, image: Floats) -> Floats:
        return image

    def adjoint(self, measurements: Floats) -> Floats:
        return measurements

    def fit(self, measurements: Floats, near: Floats, weight: float) -> Floats:
        return (measurements - near) * (1 / (1 + weight)) + near


class Mask(Operator):
    gain = 1.0

    def __init__(self, observed: Array) -> None:
        self.observed, self.shape = observed, observed.shape

    def forward(self, image: Floats) -> Floats:
        return np.where(self.observed, image, np.float32(0))

    def adjoint(self, measurements: Floats) -> Floats:
        return self.forward(measurements)

    def fit(self, measurements: Floats, near: Floats, weight: float) -> Floats:
        return near + self.forward(measurements - near) / np.float32(1 + weight)


class Blur(Operator):
    """Convolution with a kernel of unit sum.

    The picture is larger than its blurred copy, by what the kernel brings in from outside the
    frame. So nothing is assumed of the borders.
    """

    cg_steps, gain = 6, 1.0

    def __init__(self, kernel: Floats, blurred_shape: tuple[int, ...], threads: int) -> None:
        from scipy import fft

        sides = list(zip(blurred_shape, kernel.shape, strict=False))
        self.shape = (*(fft.next_fast_len(n + k + 7, True) for n, k in sides), blurred_shape[2])
        self.padding = [
            ((size - n) // 2, (size - n + 1) // 2)
            for size, n in zip(self.shape, blurred_shape, strict=True)
        ]
        self.frame = tuple(
            slice(before, before + n)
            for (before, _), (n, _) in zip(self.padding, sides, strict=False)
        )
        centred = np.zeros(self.shape[:2], np.float32)
        centred[: kernel.shape[0], : kernel.shape[1]] = kernel
        centred = np.roll(centred, [-(k // 2) for k in kernel.shape], (0, 1))
        self.response, self.workers = fft.rfft2(centred)[..., None], threads
        self.power = np.abs(self.response) ** 2

    def forward(self, image: Floats) -> Floats:
        return self._filter(image, self.response)[self.frame]

    def adjoint(self, measurements: Floats) -> Floats:
        return self._filter(np.pad(measurements, self.padding), self.response.conj())

    def fit(
        self, measurements: Floats, near: Floats, weight: float, ignored: Array | None = None
    ) -> Floats:
        """By conjugate gradients on the measurements' side (Craig's method).

        There each step brings the picture nearer to the answer, so a few are safe. On the picture's
        side, they leave stripes along the borders, at the frequencies that the kernel suppresses.
        """
        power = self.power + np.float32(weight)

        def heeded(values: Floats) -> Floats:
            return values if ignored is None else values * ~ignored

        def within_frame(function: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
            return lambda values: heeded(function(np.pad(values, self.padding))[self.frame])

        pull = conjugate_gradients(
            within_frame(lambda values: self._filter(values, power)),
            heeded(measurements - self.forward(near)),
            self.cg_steps,
            within_frame(lambda values: self.precondition(values, weight)),
            tolerance=1e-6,
        )
        return near + self.adjoint(pull)

    def precondition(self, residual: Floats, weight: float) -> Floats:
        return self._filter(residual, 1 / (self.power + np.float32(weight)))

    def _filter(self, image: Floats, response: Array) -> Floats:
        from scipy import fft

        spectrum = fft.rfft2(image, axes=(0, 1), workers=self.workers)
        spectrum *= response
        return fft.irfft2(spectrum, self.shape[:2], (0, 1), overwrite_x=True, workers=self.workers)


class Reduction(Operator):
    """Bicubic reduction to a plane of `shape`. It is separable, so its data step is exact."""

    def __init__(self, shape: tuple[int, ...], scale: int) -> None:
        self.shape = tuple(n * scale for n in shape)
        self.matrices = [resized(np.eye(n), (n // scale, n)) for n in self.shape]
        (rows, self.left), (columns, self.right) = (np.linalg.eigh(m @ m.T) for m in self.matrices)
        self.power = np.outer(rows, columns)
        self.gain = float(np.sqrt(self.power.max()))

    def forward(self, image: Floats) -> Floats:
        return self.matrices[0] @ image @ self.matrices[1].T

    def adjoint(self, measurements: Floats) -> Floats:
        return self.matrices[0].T @ measurements @ self.matrices[1]

    def fit(self, measurements: Floats, near: Floats, weight: float) -> Floats:
        modes = self.left.T @ (measurements - self.forward(near)) @ self.right
        return near + self.adjoint(self.left @ (modes / (self.power + weight)) @ self.right.T)
