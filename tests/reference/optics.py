"""A brute-force camera that shares no code with the product: one point at a time, by midpoints."""

import numpy as np
from scipy.special import j1


def midpoints(width, count):
    return ((np.arange(count) + 0.5) / count - 0.5) * width


def blocks(camera, per_sample=8, per_pixel=6):
    """(3, 3, pixels, samples), for a camera with a main lens."""
    wavelength, lens = camera.wavelength_nm / 1e3, camera.main_lens
    z = 1e3 / (1 / lens.focal_length_mm - 1 / lens.focus_distance_mm)
    f, pitch = 1e3 * camera.lenslets.focal_length_mm, camera.lenslets.pitch_um
    samples, pixel = camera.samples_per_lenslet, camera.sensor.pixel_um
    pixels = round(pitch / pixel)
    cutoff = 1e3 * lens.aperture_mm / (2 * wavelength * z)

    x = midpoints(3 * pitch, 3 * samples * per_sample)
    centre = pitch * np.round(x / pitch)
    window = midpoints(pixels * pixel, pixels * per_pixel)
    u = np.concatenate([window + k * pitch * (1 + f / z) for k in (-1, 0, 1)])
    path = x**2 / z - (x - centre) ** 2 / f + (x - u[:, None]) ** 2 / f
    kernel = np.exp(1j * np.pi / wavelength * path) * (x[1] - x[0]) / np.sqrt(wavelength * f)

    result = np.empty((3, 3, pixels**2, samples**2))
    points = midpoints(pitch, samples)
    for i, j in np.ndindex(samples, samples):
        t = 2 * np.pi * cutoff * np.hypot.outer(x - points[i], x - points[j]) + 1e-12
        intensity = np.abs(kernel @ (np.sqrt(np.pi) * cutoff * 2 * j1(t) / t) @ kernel.T) ** 2
        binned = intensity.reshape(3, pixels, per_pixel, 3, pixels, per_pixel).mean(axis=(2, 5))
        result[..., i * samples + j] = binned.swapaxes(1, 2).reshape(3, 3, -1) * pixel**2
    return result


def sensor_image(blocks, image):
    pixels, samples = (round(n**0.5) for n in blocks.shape[2:])
    rows, columns = (n // samples for n in image.shape)
    sensor = np.zeros((rows + 2, pixels, columns + 2, pixels))
    for i, j in np.ndindex(rows, columns):
        block = image[i * samples : (i + 1) * samples, j * samples : (j + 1) * samples]
        light = (blocks @ block.ravel()).reshape(3, 3, pixels, pixels)
        sensor[i : i + 3, :, j : j + 3] += light.swapaxes(1, 2)
    return sensor[1:-1, :, 1:-1].reshape(rows * pixels, -1)
