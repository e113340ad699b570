"""`reconstruct`: a picture, a volume or a cube, from a rectified sensor image or a raw frame."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_count, as_image, check_method, check_result
from sparselens._notes import Progress
from sparselens._runtime import thread_count
from sparselens.io.models import ModelSource
from sparselens.io.picture import as_picture
from sparselens.io.priors import load_prior
from sparselens.lightfield.calibrate import with_fit
from sparselens.lightfield.cameras import (
    CameraSource,
    deviation,
    optics_of,
    require_superpixels,
    response_of,
)
from sparselens.lightfield.cube import recover_cube
from sparselens.lightfield.flat.in_focus import InFocus
from sparselens.lightfield.flat.methods import choose_method
from sparselens.lightfield.grid import calibration_of
from sparselens.lightfield.instrument import Instrument, Result, instrument_of
from sparselens.lightfield.picture import recover_picture
from sparselens.lightfield.rectify import mean_of
from sparselens.lightfield.stack import fitted_to_stack, recover_stack
from sparselens.lightfield.volume.likelihood import Views
from sparselens.lightfield.volume.recover import recover_volume
from sparselens.lightfield.volume.system import VOLUME_METHODS, layers_of
from sparselens.optics import Calibration, Camera, Response
from sparselens.optics.psf import Layer


def reconstruct(
    sensor: ArrayLike,
    *,
    camera: CameraSource = None,
    matrix: ArrayLike | None = None,
    model: ModelSource = None,
    method: str | None = None,
    snr: float | None = None,
    white: ArrayLike | None = None,
    dark: ArrayLike | None = None,
    calibration: ModelSource = None,
    depths: ArrayLike | None = None,
    iterations: int | None = None,
    channels: str | None = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Recover a full-resolution picture, a volume or a cube from a plenoptic camera's frame.

    If the camera's nominal optics do not explain the frame, they are first fitted to it, which
    takes some seconds. For many frames, fit once with `calibrate` and pass its result as
    `calibration`.

    Parameters
    ----------
    sensor : array_like, shape (height, width) or (height, width, channels)
        A raw frame, with `white` or `calibration`. Without either, it is a rectified sensor image:
        a whole number of superpixels each way. For a volume or a cube, the frame must be grey.
    camera : Camera, Response or path, optional
        The camera, its light-field PSF, or a camera file. By default, the camera that `calibration`
        was fitted for, or else the reference camera. A camera with filters gives a cube.
    matrix : array_like, shape (n_pixels, n_samples), optional
        In place of `camera`, the matrix that maps the object samples under one lenslet to the
        sensor pixels behind it. Both are square, and flattened in row-major order.
    model : SparsePrior, LearnedDictionary or path, optional
        A model from `train_plenoptic`, or its file. By default, the shipped model of the method.
        The shipped "dlis" model fits only the reference camera.
    method : str, optional
        For a picture: "default" alternates Wiener filtering with a small convolutional network;
        "dlis" solves a lasso for each lenslet, in a dictionary learned for the camera; "wiener"
        gives the best linear estimate; and "least-squares" uses Tikhonov regularisation. For a
        volume: "default" or "richardson-lucy". For a cube: only "default". By default, the method
        that `model` is for, or else "default".
    snr : float, optional
        The signal-to-noise ratio of the sensor image in dB, for a picture only. By default it is
        measured.
    white : array_like, optional
        For a raw frame, an exposure of an evenly lit field, of the same shape.
    dark : array_like, optional
        For a raw frame, an exposure without light, of the same shape. It needs `white` or
        `calibration`.
    calibration : Calibration or path, optional
        In place of `white`, the result of `calibrate`, or its file.
    depths : array_like, shape (n_depths,), optional
        Recover a volume with planes at these depths, in µm beyond the focus and measured within the
        specimen.
    iterations : int, optional
        For a volume only, the number of passes through the views. By default, "default" stops by
        itself and "richardson-lucy" takes 30.
    channels : {"colour", "independent"}, optional
        What a frame's three channels are; by default, colour. Any other number are independent.
    progress : callable, optional
        For a volume, it is called as ``progress(done, total)`` with the number of passes finished
        and the number in all.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray
        A picture (height, width[, channels]), a volume (n_depths, height, width) or a cube (height,
        width, bands), with the camera's `samples_per_lenslet` samples across each lenslet. The
        values are not clipped. They are float32 if `sensor` is, and float64 otherwise.

    Raises
    ------
    ValueError
        If the frame or the model does not fit the camera, if the lenslet grid is hexagonal, or if
        an option does not apply to this kind of result.

    Warns
    -----
    CaptureWarning
        If the black level of a raw frame had to be corrected, if the calibration was fitted to
        another camera, or if a microscope's frame holds light from many depths and `depths` was not
        given.

    Examples
    --------
    The result is far sharper than one value per lenslet, which is all that ray optics allows.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> from sparselens.optics import Camera, Lenslets, MainLens, Sensor
    >>> camera = Camera(500, 12, Lenslets(48, 0.68), Sensor(3), MainLens(30, 2.2, 500))
    >>> scene = data.camera()[100:196, 200:296] / 255
    >>> sensor = sl.simulate(scene, camera=camera, snr=50)
    >>> picture = sl.reconstruct(sensor, camera=camera)
    >>> coarse = np.kron(scene.reshape(8, 12, 8, 12).mean(axis=(1, 3)), np.ones((12, 12)))
    >>> sl.compare(scene, picture).psnr > sl.compare(scene, coarse).psnr + 8
    True
    """
    camera = camera if matrix is None else optics_of(camera, matrix)
    grid = calibration_of(white, dark, calibration)
    job = Reconstructor(camera, grid, depths, method, model, snr, iterations, n_threads)
    return job(sensor, progress, channels).values


@dataclass
class Reconstructor:
    """The options of `reconstruct`, checked once. Call it on each frame."""

    camera: CameraSource
    calibration: Calibration | None
    depths: ArrayLike | None = None
    method: str | None = None
    model: ModelSource = None
    snr: float | None = None
    iterations: int | None = None
    n_threads: int | None = None

    def __post_init__(self) -> None:
        if self.iterations is not None and self.depths is None:
            raise ValueError("iterations are for a volume; give depths, or leave them out")
        if self.iterations is not None:
            as_count(self.iterations, "iterations", 1)
        if not self.layers:
            self._method = choose_method(self.method, self.model, response_of(self._optics))
            return
        kind = "cube" if self.depths is None else "volume"
        if self.snr is not None:
            raise ValueError(f"snr is for a flat picture; a {kind} measures its own noise")
        check_method(self.method, VOLUME_METHODS[: 1 if self.depths is None else 2])
        self._prior = load_prior(None, self.model, thread_count(self.n_threads))

    @property
    def instrument(self) -> Instrument:
        return instrument_of(self.camera, self.calibration)

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """Those of a volume or a cube. A flat picture has none."""
        return layers_of(self._optics, self.depths)

    def __call__(
        self, sensor: ArrayLike, progress: Progress | None = None, channels: str | None = None
    ) -> Result:
        frame, threads = as_image(sensor, "sensor"), thread_count(self.n_threads)
        if self.layers:
            result = self._stack(frame, threads, progress)
        elif as_picture(frame, "sensor", channels).channels != "colour" and frame.shape[2:] == (3,):
            parts = [self._for_channel(number)(frame[..., number]) for number in range(3)]
            result = replace(parts[0], values=np.dstack([part.values for part in parts]))
        elif isinstance(optics := self._optics, Camera):
            result = recover_picture(self.instrument, frame, self._method, self.snr, threads)
        else:
            require_superpixels(frame, optics.superpixel_size)
            noise = None if self.snr is None else deviation(frame, self.snr)
            solve = InFocus(np.atleast_3d(frame), optics, self._method, noise, threads)
            result = Result(solve.finish(is_doubtful=solve.is_wrong))
        values = result.values if self.layers or frame.ndim == 3 else result.values[..., 0]
        return replace(result, values=values.astype(frame.dtype, copy=False))

    def fitted_to(self, sensor: ArrayLike) -> "Reconstructor | None":
        """With a calibration that spares later frames the fit, if this frame needs one.

        None if the frame has no detail to tell by.
        """
        if isinstance(self._optics, Response):
            return self
        instrument, frame = self.instrument, as_image(sensor, "sensor")
        if instrument.saved and instrument.saved.scene:
            return self
        if not instrument.shows_detail(frame):
            return None
        threads, fit = thread_count(self.n_threads), None
        if self.layers:
            light = mean_of(instrument.light_fields(frame))
            if not (fit := instrument.white_fit(light, with_far=False)).is_as_drawn:
                fit = fitted_to_stack(instrument, light, fit, threads)
        else:
            fit = self(frame).fit
        if fit is None or fit.scene is None:
            return self
        return replace(self, camera=instrument.drawn, calibration=with_fit(instrument.grid, fit))

    @property
    def _optics(self) -> Camera | Response:
        if isinstance(self.camera, Response) and self.calibration is None:
            return self.camera
        return self.instrument.camera

    def _for_channel(self, number: int) -> "Reconstructor":
        if (grid := self.calibration) is None or grid.white.ndim < 3:
            return self
        white, dark = (x[..., number] if x.ndim == 3 else x for x in (grid.white, grid.dark))
        return replace(self, calibration=replace(grid, white=white, dark=dark))

    def _stack(self, frame: Floats, threads: int, progress: Progress | None) -> Result:
        if frame.shape[2:] not in ((), (1,)):
            option = "a camera with filters" if self.depths is None else "depths"
            raise ValueError(
                f"with {option}, the frame must be grey; it has {frame.shape[2]} channels or "
                "pages. Give each as a frame of its own, such as in a folder"
            )
        (light,) = self.instrument.light_fields(frame)
        samples = self.instrument.drawn.samples_per_lenslet
        check_result(len(self.layers), *(n * samples for n in light.values.shape[:2]))

        def solve(views: Views, camera: Camera) -> tuple[Floats, Floats]:
            if self.depths is None:
                return recover_cube(views, camera, self._prior, threads)
            prior = None if self.method == "richardson-lucy" else self._prior
            return recover_volume(
                views, camera, self.layers, prior, self.iterations, threads, progress
            )

        return recover_stack(self.instrument, light, solve, threads)
