"""Instruments as built: a simulator with the errors of real hardware, sharing no code with ours.

It propagates each point by FFTs on a fine grid, where the product integrates by quadrature.
Lengths are in microns.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage


@dataclass(frozen=True)
class Errors:
    """The first three are factors on the drawing. Phases are in waves, and the rest in pixels."""

    aperture: float = 1.0
    distance: float = 1.0
    wavelength: float = 1.0
    defocus: float = 0.0
    spherical: float = 0.0
    crosstalk: float = 0.0
    shift: tuple = (0.0, 0.0)


class Built:
    """A drawn camera with errors. A point's light is followed over `cells` lenslets each way."""

    def __init__(self, camera, errors, cells=7):
        self.camera, self.errors, self.cells = camera, errors, cells
        self.pitch, self.pixel = camera.lenslets.pitch_um, camera.sensor.pixel_um
        self.wavelength = errors.wavelength * camera.wavelength_nm / 1e3
        focal = 1e3 * camera.lenslets.focal_length_mm
        distance = errors.distance * focal
        if lens := camera.main_lens:
            z = 1e3 / (1 / lens.focal_length_mm - 1 / lens.focus_distance_mm)
            aperture, stretch = 500 * lens.aperture_mm / z, 1 + distance / z
        else:
            aperture = camera.objective.numerical_aperture / camera.objective.magnification
            stretch = 1
        self.period = self.pitch * stretch / self.pixel
        cutoff = errors.aperture * aperture / self.wavelength
        cycles = self.pitch * (cutoff + self.pitch / (2 * self.wavelength * focal))
        nodes = fft.next_fast_len(int(5 * cycles))
        self.frequencies = fft.fftfreq(cells * nodes, self.pitch / nodes)
        radial = np.hypot.outer(self.frequencies, self.frequencies)
        self.radius = np.minimum(radial / cutoff, 1)
        self.opening = np.clip((cutoff - radial) * cells * self.pitch + 0.5, 0, 1) ** 0.5
        within = np.tile((np.arange(nodes) + 0.5) / nodes - 0.5, cells) * self.pitch
        self.lenslets = np.exp(
            -1j * np.pi * np.add.outer(within**2, within**2) / self.wavelength / focal
        ).astype("F")
        # A diverging beam goes as a parallel one does over a shorter way, magnified.
        self.gap = np.exp(-1j * np.pi * self.wavelength * distance / stretch * radial**2).astype(
            "F"
        )
        self.first_node = (0.5 / nodes - cells / 2) * self.pitch

    def pupil(self, depth):
        e, r = self.errors, self.radius
        waves, amplitude = -e.defocus * r**2 - e.spherical * (r**4 - r**2), self.opening
        if lens := self.camera.main_lens:
            focus, rim = 1e3 * lens.focus_distance_mm, 500 * e.aperture * lens.aperture_mm
            path = (rim * r) ** 2 / 2 * (1 / (focus + depth) - 1 / focus)
        else:
            lens = self.camera.objective
            index = lens.sample_index or lens.immersion_index
            cosine = np.sqrt(1 - (r * e.aperture * lens.numerical_aperture / index) ** 2)
            path, amplitude = depth * index * cosine, amplitude / np.sqrt(cosine)
        field = amplitude * np.exp(2j * np.pi * (waves + path / self.wavelength))
        return (field / np.linalg.norm(field)).astype("F")

    def readout(self, places):
        """From the fine grid to pixels centred at these places, in pixels, behind each lenslet."""
        size = self.pitch / self.period
        lenslets = (np.arange(self.cells) - self.cells // 2) * self.pitch
        at = np.add.outer(lenslets, places * size).ravel() - self.first_node
        f = self.frequencies
        blur = np.sinc(f * size) * np.exp(-2 * (np.pi * f * size * self.errors.crosstalk) ** 2)
        matrix = fft.fft(np.exp(2j * np.pi * np.outer(at, f)) * blur, axis=1).real
        return np.float32(matrix * size / self.pitch / self.cells)

    def light(self, scenes, depths, down, across):
        """Of (scenes, depths, height, width): (scenes, rows * len(down), columns * len(across))."""
        samples, cells, side = self.camera.samples_per_lenslet, self.cells, len(down)
        count, rows, columns = len(scenes), *(n // samples for n in scenes.shape[2:])
        down, across = self.readout(down), self.readout(across)
        points = ((np.arange(samples) + 0.5) / samples - 0.5) * self.pitch - self.first_node
        ramps = np.exp(-2j * np.pi * np.outer(points, self.frequencies)).astype("F")
        total = np.zeros((count, rows + cells - 1, columns + cells - 1, side, side), "f")
        for planes, depth in zip(scenes.swapaxes(0, 1), depths, strict=True):
            pupil, images = self.pupil(depth), []
            for y, x in np.ndindex(samples, samples):
                field = fft.ifft2(pupil * np.outer(ramps[y], ramps[x]), norm="ortho")
                field = fft.ifft2(fft.fft2(field * self.lenslets) * self.gap)
                images.append(down @ (field.real**2 + field.imag**2) @ across.T)
            images = np.reshape(images, (samples**2, cells, side, cells, side))
            blocks = np.float32(planes).reshape(count, rows, samples, columns, samples)
            blocks = blocks.swapaxes(2, 3).reshape(-1, samples**2)
            for a, b in np.ndindex(cells, cells):
                sent = blocks @ images[:, a, :, b].reshape(samples**2, -1)
                total[:, a : a + rows, b : b + columns] += sent.reshape(
                    count, rows, columns, side, side
                )
        inner = total[:, cells // 2 :, cells // 2 :][:, :rows, :columns]
        return inner.swapaxes(2, 3).reshape(count, rows * side, columns * side)

    def rectified(self, scenes, depths=(0,), margin=0):
        """Superpixels side by side, without the `margin` lenslets around them."""
        side = self.camera.pixels_per_lenslet
        places = np.arange(side) - (side - 1) / 2
        frames = self.light(scenes, depths, *(places - shift for shift in self.errors.shift))
        kept = slice(margin * side, -margin * side or None)
        return frames[:, kept, kept]

    def raw(self, scenes, depths=(0,), margin=2, degrees=0.3):
        """Frames of a turned sensor, which sees a fifth of a lenslet of the margin."""
        fine = int(2 * self.period)
        places = ((np.arange(fine) + 0.5) / fine - 0.5) * self.period
        frames = self.light(scenes, depths, places, places)
        extent = np.array(frames.shape[1:])
        shape = ((extent / fine - 2 * margin + 0.4) * self.period).astype(int)
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        matrix = np.array([[cos, -sin], [sin, cos]]) * fine / self.period
        offset = (extent - 1) / 2 - matrix @ ((shape - 1) / 2 + self.errors.shift)
        return np.array(
            [ndimage.affine_transform(f, matrix, offset, shape, order=5) for f in frames]
        )


def exposed(light, electrons, rng, read=2.0):
    """With the noise of this many electrons at a value of 1, and that of reading them."""
    return rng.normal(rng.poisson(np.maximum(light, 0) * float(electrons)), read) / electrons


def uneven_gain(shape, rng, pixels=0.005):
    """Vignetting, and each pixel's own gain."""
    y, x = (np.linspace(-1, 1, n) for n in shape)
    return (1 - 0.08 * np.add.outer((y - 0.2) ** 2, x**2)) * rng.normal(1, pixels, shape)


def specimen(kind, shape, voxel, rng):
    """Nuclei, membranes or filaments that fill (depth, height, width); `voxel` is its size."""
    size, volume = np.multiply(shape, voxel), np.zeros(shape, "f")
    if kind == "filaments":
        for _ in range(max(3, round(size[1] / 16))):
            turns = ndimage.gaussian_filter1d(rng.standard_normal((3, 4000)), 300, mode="wrap")
            steps = turns * [[0.5], [1], [1]]
            path = (
                rng.random(3) * size + 0.08 * np.cumsum(steps / np.linalg.norm(steps, axis=0), 1).T
            )
            np.add.at(volume, tuple((path % size / voxel).astype(int).T), rng.uniform(0.4, 1))
        return ndimage.gaussian_filter(volume, np.divide([1.8, 1.1, 1.1], voxel))
    axes = np.ix_(*((np.arange(n) + 0.5) * step for n, step in zip(shape, voxel, strict=True)))
    count, radii = (
        (size.prod() / 7e4, (2.5, 5.5)) if kind == "nuclei" else (size.prod() / 5e5, (9, 22))
    )
    for _ in range(max(2, round(count))):
        centre, radius = rng.random(3) * size, rng.uniform(*radii) * rng.uniform(0.85, 1.15, 3)
        r = np.sqrt(
            sum(np.float32((a - c) / s) ** 2 for a, c, s in zip(axes, centre, radius, strict=True))
        )
        edge = (r - 1) * radius.mean()
        shade = (
            0.5 - 0.5 * np.tanh(edge / 0.7) if kind == "nuclei" else np.exp(-((edge / 1.3) ** 2))
        )
        volume += rng.uniform(0.3, 1) * shade
    return volume
