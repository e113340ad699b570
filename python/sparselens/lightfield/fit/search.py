"""Fit what a white frame cannot show to a scene: the pupil's phase, and the sensor's distance.

A white superpixel fixes the size of the pupil's image, which is the aperture times the distance. It
shows how far the sensor is out of focus only faintly, and not to which side.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparselens._arrays import Floats
from sparselens.lightfield.fit.white import widest_opening
from sparselens.optics import Camera

Cost = Callable[[Camera], float]
"""The size of what a camera leaves unexplained. It grows as the square of a small error."""

_MOST_DISTANCE = 0.08
_SIGNIFICANT = 0.015
"""The share by which a fit must lower the cost."""


@dataclass(frozen=True)
class Search:
    """The first steps in defocus and spherical aberration, in waves, and in the distance's log."""

    defocus: float
    spherical: float
    distance: float
    most_trials: int
    precision: float
    """As a share of those steps."""
    pulls: tuple[float, float, float]
    """What one such step from the start adds to the cost, as a share of it."""


def fit_to_scene(
    camera: Camera, cost: Cost, search: Search, is_raw: bool, guesses: Sequence[Camera] = ()
) -> Camera:
    """The search begins at the best of `camera` and `guesses`. It keeps `camera` if in doubt."""
    from scipy.optimize import minimize

    costs = {one: cost(one) for one in dict.fromkeys([camera, *guesses])}
    start = min(costs, key=costs.__getitem__)
    steps = np.array([search.defocus, search.spherical, search.distance])
    free = steps > 0
    if not costs[start] > 0:
        return camera

    def moved_by(amounts: Floats) -> Camera:
        changes = np.zeros(3)
        changes[free] = amounts * steps[free]
        defocus, spherical, distance = changes
        return moved(start, defocus, spherical, distance, is_raw) if changes.any() else start

    def relative(amounts: Floats) -> float:
        if (trial := moved_by(amounts)) not in costs:
            costs[trial] = cost(trial)
        return costs[trial] / costs[start] * (1 + float(np.array(search.pulls)[free] @ amounts**2))

    reach = np.array([4, 4, _MOST_DISTANCE])[free] / steps[free]
    options = {"maxfev": search.most_trials, "final_tr_radius": search.precision}
    found = minimize(
        relative, 0 * reach, method="COBYQA", bounds=np.c_[-reach, reach], options=options
    )
    is_better = found.fun * costs[start] < (1 - _SIGNIFICANT) * costs[camera]
    return moved_by(found.x) if is_better else camera


def moved(
    camera: Camera, defocus: float, spherical: float, distance: float, is_raw: bool
) -> Camera:
    """With these changes, and the pupil's image as large as it was."""
    factor, old = float(np.exp(max(distance, -widest_opening(camera)))), camera.aberration
    result = replace(
        camera.opened(1 / factor),
        sensor=replace(camera.sensor, distance_mm=factor * camera.distance_mm),
        aberration=replace(
            old,
            defocus_waves=old.defocus_waves + float(defocus),
            spherical_waves=old.spherical_waves + float(spherical),
        ),
    )
    return result.with_pitch(camera.pitch_in_pixels) if is_raw else result


def mirrored(camera: Camera, is_raw: bool) -> Camera:
    """With the sensor as far out of focus to the other side, which gives the same white frame."""
    g = camera.geometry()
    other = 1 / (2 * (1 / g.focal_length - g.curvature) - 1 / g.distance)
    is_near = abs(np.log(other / g.focal_length)) < _MOST_DISTANCE
    return moved(camera, 0, 0, np.log(other / g.distance), is_raw) if is_near else camera
