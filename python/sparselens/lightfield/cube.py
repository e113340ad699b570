"""A spectral cube, from a camera with colour filters in its aperture."""

import numpy as np

from sparselens._arrays import Floats
from sparselens.inverse.protocols import Operator, Prior
from sparselens.inverse.solvers.half_quadratic import FOR_BLUR, half_quadratic
from sparselens.inverse.solvers.wiener import wiener_estimate
from sparselens.lightfield.volume.likelihood import Views
from sparselens.lightfield.volume.operator import as_picture, as_planes
from sparselens.lightfield.volume.system import SAMPLES, Layout, LightFieldSystem, layers_of
from sparselens.optics import Camera


class _Bands(Operator):
    """From (height, width, bands) to the views. With a margin, the scene goes on past the frame."""

    def __init__(self, system: LightFieldSystem, valid: Floats, margin: int) -> None:
        self.system, self.valid, self.margin = system, valid, margin
        self.samples = system.layout.samples[0]
        self.size = [n + 2 * margin for n in system.grid]
        self.shape = (*(n * self.samples for n in self.size), len(system.layout.layers))
        rows, columns = (np.arange(n) - margin for n in self.size)
        self._places = np.s_[:, rows[:, None], columns]

    def planes(self, cube: Floats) -> Floats:
        planes = np.zeros(self.system.shape, np.float32)
        for layer, band in zip(self.system.layers(planes), np.moveaxis(cube, 2, 0), strict=True):
            layer[self._places] = as_planes(band, self.samples)
        return planes

    def forward(self, image: Floats) -> Floats:
        return self.valid * self.system.subsets[0].forward(self.planes(image))

    def adjoint(self, measurements: Floats) -> Floats:
        layers = self.system.layers(self.system.subsets[0].adjoint(self.valid * measurements))
        return np.dstack([as_picture(layer[self._places]) for layer in layers])


def recover_cube(views: Views, camera: Camera, prior: Prior, threads: int) -> tuple[Floats, Floats]:
    """(height, width, bands), all at once so that they share their detail; and its views."""
    layers, samples = layers_of(camera, None), min(SAMPLES, camera.samples_per_lenslet)
    layout = Layout(camera, layers, (samples,) * len(layers), views.count)
    system = LightFieldSystem(layout, views.grid, threads)
    operator = _Bands(system, views.valid, int(not views.is_as_drawn))
    # The noise is all that no cube could explain, and so includes the model's error.
    start, noise = wiener_estimate(operator, views.valid * views.values, None)
    found = half_quadratic(operator, noise, prior, start, float(start.std()), FOR_BLUR)
    bands = [system.picture(layer) for layer in system.layers(operator.planes(found))]
    return np.dstack(bands) * np.float32(views.unit), operator.forward(found)
