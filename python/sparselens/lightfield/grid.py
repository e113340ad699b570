"""Find the grid of lenslets in a white frame."""

from dataclasses import replace
from math import pi

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_image
from sparselens.io.models import ModelSource, as_model
from sparselens.optics import Calibration

_LEAST_LENSLETS, _LEAST_PITCH = 4, 3
_DIMMEST, _BRIGHTEST = 5e-5, 50
"""The range of a frame's light over the white frame's, beyond which their units must differ."""
_HARMONICS = 80
_CLEAR = 12
"""The grid's peaks must stand this many times above the spectrum at their frequency."""


def find_grid(white: ArrayLike, dark: ArrayLike | None = None) -> Calibration:
    """Find the square or hexagonal grid in a picture of an evenly lit field."""
    frame = as_image(white, "white").astype(np.float32)
    offset = np.zeros(1, np.float32) if dark is None else as_image(dark, "dark").astype(np.float32)
    if dark is not None:
        require_alike("dark", offset, frame)
    frame = frame - offset
    grey = np.atleast_3d(frame).mean(axis=2)
    # Hot pixels would spread over the whole spectrum.
    grey = np.minimum(grey, 1.5 * np.percentile(grey[::3, ::3], 99.5))
    waves = np.array(_strongest_waves(grey))
    contrast = _windowed(grey, 1 / np.linalg.norm(waves[0]))
    for orders in [np.eye(2, dtype=int)] * 4 + [_harmonics(waves)] * 2:
        waves, phases = _refined(contrast, waves, orders)
    steps = np.linalg.inv(waves).T
    origin = (np.array(grey.shape) - 1) / 2 - phases / (2 * pi) @ steps

    near = np.array([[i, j] for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]) @ steps
    lengths = np.linalg.norm(near, axis=1)
    near = near[lengths < 1.15 * lengths.min()]
    if len(near) not in (4, 6):
        raise ValueError(
            f"the white frame's pattern is neither square nor hexagonal: it repeats every "
            f"{np.linalg.norm(steps[0]):.1f} and {np.linalg.norm(steps[1]):.1f} pixels"
        )
    right = near[np.argmax(near[:, 1])]
    down = near[np.argmax(near @ [right[1], -right[0]] + 0.1 * near @ right)]
    return Calibration(origin, np.array([down, right]), frame, offset)


def require_alike(name: str, frame: Array, white: Array, dark: Array | None = None) -> None:
    """Frames in different units differ by far more than two exposures do."""
    if frame.shape != white.shape:
        raise ValueError(
            f"the {name} frame has shape {frame.shape}, but the white frame {white.shape}"
        )
    peak, black = float(frame.max()), 0.0 if dark is None else float(dark.mean())
    # A dark frame may be as dim as it likes, but a raw one holds at least the black level.
    least = 0.0 if dark is None else max(_DIMMEST * float(white.max()), black / _BRIGHTEST)
    if 0 < peak < least or frame.mean() > _BRIGHTEST * (white.mean() + black) > 0:
        raise ValueError(
            f"the {name} frame reaches {peak:.3g} and the white frame {white.max() + black:.3g}. "
            "uint8 and uint16 have full scale 1, and other types keep their counts, so give the "
            "frames the same type"
        )


def _windowed(grey: Floats, period: float) -> Floats:
    """The frame over its local mean, less one, and faded toward the edges."""
    from scipy.ndimage import gaussian_filter, zoom

    step = max(1, int(period / 4))
    rows, columns = (n // step for n in grey.shape)
    small = (
        grey[: rows * step, : columns * step].reshape(rows, step, columns, step).mean(axis=(1, 3))
    )
    means = gaussian_filter(small, 1.2 * period / step)
    means = zoom(means, np.divide(grey.shape, means.shape), order=1, mode="nearest", grid_mode=True)
    contrast = (grey - means) / (np.abs(means) + 0.05 * np.abs(means).max() + 1e-30)
    return contrast * np.outer(*(_window(n) for n in grey.shape))


def _strongest_waves(grey: Floats) -> list[Floats]:
    """The grid's two fundamental waves, in cycles a pixel."""
    from scipy import fft, ndimage

    side = np.minimum(grey.shape, 2048)
    top, left = (grey.shape - side) // 2
    cut = grey[top : top + side[0], left : left + side[1]]
    spectrum = np.abs(fft.rfft2(_windowed(cut, side.min() / 8)))
    waves = np.stack(np.meshgrid(fft.fftfreq(side[0]), fft.rfftfreq(side[1]), indexing="ij"), 2)
    frequency = np.linalg.norm(waves, axis=2)
    allowed = (frequency > (_LEAST_LENSLETS - 0.3) / side.min()) & (frequency < 1.2 / _LEAST_PITCH)
    peaks = allowed & (spectrum == ndimage.maximum_filter(spectrum, 3, mode=("wrap", "mirror")))
    strongest = spectrum[peaks].max(initial=0)
    found: list[Floats] = []
    candidates = np.argwhere(peaks & (spectrum > 0.3 * strongest))
    clearest = 0.0
    for place in candidates[np.argsort(frequency[*candidates.T])][:40]:
        ring = np.abs(frequency / frequency[*place] - 1) < 0.15
        clearness = spectrum[*place] / (np.median(spectrum[ring]) + 1e-4 * side.prod())
        wave, clearest = waves[*place], max(clearest, clearness)
        if clearness > _CLEAR and not any(_parallel(wave, other) for other in found):
            found.append(wave)
        if len(found) == 2:
            return found
    raise ValueError(
        f"the white frame shows no grid of at least {_LEAST_LENSLETS}x{_LEAST_LENSLETS} lenslets: "
        f"{len(found)} of its 2 waves stand {_CLEAR} times above their surroundings, "
        f"and the clearest stands {clearest:.1f}"
    )


def _parallel(one: Floats, other: Floats) -> bool:
    return bool(abs(one @ other) > 0.8 * np.linalg.norm(one) * np.linalg.norm(other))


def _refined(contrast: Floats, waves: Floats, orders: Array) -> tuple[Floats, Floats]:
    """A Gauss-Newton step on the two waves, from these harmonics; and their central phases."""
    y, x = (np.arange(n) - (n - 1) / 2 for n in contrast.shape)
    down, across = (
        np.exp(-2j * pi * np.outer(*pair)) for pair in zip((y, x), (orders @ waves).T, strict=True)
    )
    both = np.hstack([across, x[:, None] * across]).astype(np.complex64)
    plain, tilted = np.split((contrast @ both.view(np.float32)).view(np.complex64), 2, axis=1)
    amplitudes = np.sum(down * plain, axis=0)
    moments = np.array([y @ (down * plain), np.sum(down * tilted, axis=0)])
    spreads = [np.average(places**2, weights=_window(len(places))) for places in (y, x)]
    errors = (moments / amplitudes).imag.T / spreads / (2 * pi)
    weights = np.abs(amplitudes)[:, None]
    # The fundamentals are bright at a centre. A harmonic may be dark there, which is half a turn.
    first = np.angle(amplitudes[:2])
    turns = (np.angle(amplitudes) - orders @ first + pi / 2) % pi - pi / 2
    steps = np.linalg.lstsq(weights * orders, weights * np.c_[errors, turns])[0]
    return waves + steps[:, :2], first + steps[:, 2]


def _harmonics(waves: Floats) -> Array:
    """The fundamentals, then the lowest others that the pixels sample well. They hold the rims."""
    others = np.array(
        [(i, j) for i in range(9) for j in range(-8, 9) if (i, j) > (0, 1) and (i, j) != (1, 0)]
    )
    frequencies = np.linalg.norm(others @ waves, axis=1)
    lowest = np.argsort(frequencies)[: min(_HARMONICS, np.count_nonzero(frequencies < 0.3))]
    return np.vstack([np.eye(2, dtype=int), others[lowest]])


def _window(extent: int) -> Floats:
    return np.sin(pi * (np.arange(extent, dtype=np.float32) + 0.5) / extent) ** 1.5


def calibration_of(
    white: ArrayLike | None, dark: ArrayLike | None, source: ModelSource
) -> Calibration | None:
    """None stands for a sensor image that is already rectified."""
    if white is not None and source is not None:
        raise ValueError("give a white frame or a calibration, not both")
    if white is not None:
        return find_grid(white, dark)
    calibration = as_model(
        source, [Calibration], "the calibration must come from `calibrate`; this is a model"
    )
    if calibration is None and dark is not None:
        raise ValueError("a dark frame needs a white frame or a calibration beside it")
    if calibration is None or dark is None:
        return calibration
    if calibration.is_rectified:
        raise ValueError("dark is for raw frames, but the calibration is for rectified ones")
    offset = as_image(dark, "dark").astype(np.float32)
    require_alike("dark", offset, calibration.white)
    white = calibration.white if calibration.dark.any() else calibration.white - offset
    return replace(calibration, white=white, dark=offset)
