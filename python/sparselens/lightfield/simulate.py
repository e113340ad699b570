"""`simulate`: the frame that a camera would give of a picture, a volume or a cube."""

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_image, to_blocks
from sparselens._runtime import thread_count
from sparselens.imageops.colour import channels_of
from sparselens.imageops.resampling import crop_centre
from sparselens.lightfield.cameras import CameraSource, camera_of, deviation, optics_of, response_of
from sparselens.lightfield.rectify import as_sensor
from sparselens.lightfield.volume.operator import as_planes
from sparselens.lightfield.volume.system import Layout, LightFieldSystem, layers_of, resampled
from sparselens.optics import Camera
from sparselens.optics.psf import Layer

_MOST_SAMPLES = 12


def simulate(
    image: ArrayLike,
    *,
    camera: CameraSource = None,
    matrix: ArrayLike | None = None,
    snr: float | None = None,
    photon_noise: bool = False,
    depths: ArrayLike | None = None,
    seed: int = 0,
    n_threads: int | None = None,
) -> Floats:
    """The rectified sensor image of `image`, cropped centrally to whole lenslets.

    Parameters
    ----------
    image : array_like, shape (height, width) or (height, width, channels)
    camera : Camera, Response or path of a camera file, optional
        By default, the reference camera.
    matrix : array_like, shape (pixels, samples), optional
        In place of a camera, the response of one block on its own superpixel.
    snr : float, optional
        The RMS of the clean sensor image over the standard deviation of white noise, in dB.
        Without it there is no noise.
    photon_noise : bool
        Make that noise Poisson's, of the same mean variance.
    depths : array_like, optional
        In µm. `image` is then a volume, (depths, height, width). A camera with filters takes a
        cube with their bands.
    """
    scene, optics = as_image(image, "image"), optics_of(camera, matrix)
    if layers := layers_of(optics, depths):
        optics = camera_of(optics)
        cube = np.atleast_3d(
            scene if depths is None or scene.ndim == 2 else np.moveaxis(scene, 0, 2)
        )
        stack = np.moveaxis(crop_to_blocks(cube, optics.samples_per_lenslet), 2, 0)
        sensor = _of_layers(stack, optics, layers, thread_count(n_threads))
    else:
        response = response_of(optics)
        planes = channels_of(crop_to_blocks(scene, response.block_size))
        sensor = np.stack([response.forward(plane) for plane in planes], axis=2)
        sensor = sensor.reshape(sensor.shape[: scene.ndim])
    rng = np.random.default_rng(seed)
    if snr is not None and photon_noise and sensor.mean() > 0:
        photon = deviation(sensor, snr) ** 2 / sensor.mean()
        sensor = photon * rng.poisson(np.maximum(sensor, 0) / photon)
    elif snr is not None:
        sensor = sensor + rng.normal(0, deviation(sensor, snr), sensor.shape)
    return sensor.astype(scene.dtype, copy=False)


def _of_layers(stack: Floats, camera: Camera, layers: tuple[Layer, ...], threads: int) -> Floats:
    """The rectified sensor image of (layers, height, width), which is whole lenslets."""
    if len(stack) != len(layers):
        raise ValueError(f"the object has {len(stack)} layers, but there are {len(layers)} to fill")
    full = camera.samples_per_lenslet
    samples, rows, columns = min(full, _MOST_SAMPLES), *(n // full for n in stack.shape[1:])
    layout = Layout(camera, layers, (samples,) * len(layers), camera.pixels_per_lenslet)
    system = LightFieldSystem(layout, (rows, columns), threads)
    planes = np.zeros(system.shape, np.float32)
    for layer, picture in zip(system.layers(planes), stack, strict=True):
        layer[:, :rows, :columns] = as_planes(resampled(picture, samples, full), samples) * full**2
    return as_sensor(np.moveaxis(system.subsets[0].forward(planes), 0, 2))


def one_value_a_lenslet(sensor: Floats) -> Floats:
    """What ray optics gives for the reference camera: each superpixel's total, over its block."""
    response = Camera.reference().response()
    totals = to_blocks(sensor, response.superpixel_size).sum(axis=2) / response.blocks.sum()
    return np.kron(totals, np.ones((response.block_size, response.block_size)))


def crop_to_blocks(image: Floats, size: int) -> Floats:
    height, width = image.shape[:2]
    if min(height, width) < size:
        raise ValueError(
            f"the image is {height} samples high and {width} wide, "
            f"which is less than one lenslet of {size}x{size}"
        )
    return crop_centre(image, height - height % size, width - width % size)
