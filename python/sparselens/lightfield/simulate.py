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
    """Compute the rectified sensor image that a plenoptic camera would record of an object.

    Parameters
    ----------
    image : array_like, shape (height, width) or (height, width, channels)
        The object, which is cropped about its centre to a whole number of lenslets. With `depths`
        it is a volume of shape (n_depths, height, width). A camera with filters takes a cube with
        one band per filter. uint8 values are divided by 255 and uint16 values by 65535.
    camera : Camera, Response or path, optional
        The camera, its `optics.Response`, or a camera file. By default, the reference camera.
    matrix : array_like, shape (n_pixels, n_samples), optional
        In place of `camera`, the matrix that maps the object samples under one lenslet to the
        sensor pixels behind it. Both are square, and flattened in row-major order.
    snr : float, optional
        The signal-to-noise ratio in dB: the RMS of the noise-free sensor image over the standard
        deviation of the noise. By default no noise is added.
    photon_noise : bool, default False
        Add Poisson noise in place of white Gaussian noise, with the same mean variance. It needs
        `snr`.
    depths : array_like, shape (n_depths,), optional
        The depth of each plane of a volume, in µm beyond the focus. By default the object is flat
        and in focus.
    seed : int, default 0
        Seed of the noise.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray, shape (sensor_height, sensor_width[, channels])
        The sensor image, with one superpixel per lenslet. A picture keeps its channels; a volume,
        or a cube seen through filters, gives one grey image. It is float32 if `image` is, and
        float64 otherwise.

    Raises
    ------
    ValueError
        If the object is smaller than one lenslet or not finite, if its planes do not match the
        depths or the filters, if both `camera` and `matrix` are given, or if `photon_noise` is
        given without `snr`.

    Examples
    --------
    Each lenslet of this camera covers 12x12 object samples and 16x16 sensor pixels.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> from sparselens.optics import Camera, Lenslets, MainLens, Sensor
    >>> camera = Camera(500, 12, Lenslets(48, 0.68), Sensor(3), MainLens(30, 2.2, 500))
    >>> scene = data.camera()[100:196, 200:296]
    >>> clean = sl.simulate(scene, camera=camera)
    >>> scene.shape, clean.shape
    ((96, 96), (128, 128))
    >>> noisy = sl.simulate(scene, camera=camera, snr=40)
    >>> round(20 * np.log10(np.linalg.norm(clean) / np.linalg.norm(noisy - clean)))
    40
    """
    if photon_noise and snr is None:
        raise ValueError("photon noise needs snr, which says how strong it is")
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
