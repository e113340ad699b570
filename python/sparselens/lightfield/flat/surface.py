"""One picture of a scene whose depth varies, with every region in focus."""

from dataclasses import replace

import numpy as np

from sparselens._arrays import Floats
from sparselens.inverse.protocols import Operator, Prior
from sparselens.lightfield.flat.depth_map import DepthMap, blur_at
from sparselens.lightfield.volume.likelihood import Likelihood, Views
from sparselens.lightfield.volume.operator import PsfOperator
from sparselens.lightfield.volume.prior import OnPlanes, remove_lattice, remove_local_lattice
from sparselens.lightfield.volume.system import Layout, LightFieldSystem
from sparselens.optics import Camera
from sparselens.optics.psf import Layer

_SAMPLES, _ROUNDS, _MOST_LAYERS = 6, 8, 12
_DENOISING, _LATTICE_SHARE = 0.7, 0.7
_NO_SURFACE = 0.5
_PEDESTAL = 0.1
"""Light that is added for the solver, whose steps would otherwise vanish in the dark parts."""
_JUMP, _LEAST_TRUST = 0.2, 0.15
"""A lenslet across which the blur changes by this much sees two depths, and counts for less."""


class _OnSurface(Operator):
    """Each superpixel sees the picture as from its own depth, so an even picture has no seams."""

    def __init__(self, apart: PsfOperator, shares: Floats) -> None:
        self.apart, self.shares, self.shape = apart, shares, apart.shape
        self.part = apart.part[: len(apart.part) // len(shares)]

    def forward(self, planes: Floats) -> Floats:
        each = self.apart.forward(planes).reshape(len(self.shares), -1, *self.shares.shape[1:])
        return np.einsum("lij,lvij->vij", self.shares, each)

    def adjoint(self, views: Floats) -> Floats:
        return self.apart.adjoint((self.shares[:, None] * views).reshape(-1, *views.shape[1:]))


def recover_surface(
    views: Views, camera: Camera, depths: DepthMap, prior: Prior, threads: int
) -> tuple[Floats, float] | None:
    """The picture and the share that it leaves unexplained, or None if no surface fits."""
    from scipy.ndimage import morphological_gradient

    samples = min(_SAMPLES, camera.samples_per_lenslet)
    low, high = np.rint(np.percentile(depths.steps, [1, 99]))
    steps = np.unique(np.rint(np.linspace(low, high, _MOST_LAYERS))).astype(int)
    layers = tuple(Layer(camera.depth_of(float(blur_at(camera, step))) or 0.0) for step in steps)
    layout = Layout(camera, layers, (samples,), views.count, views.stride, is_apart=True)
    system = LightFieldSystem(layout, views.grid, threads)
    shares = np.array([np.interp(depths.steps, steps, steps == k) for k in steps], np.float32)

    jumps = morphological_gradient(blur_at(camera, depths.steps), 3)
    trust = np.maximum(1 / (1 + (jumps / _JUMP) ** 4), _LEAST_TRUST).astype(np.float32)
    pedestal = _PEDESTAL / float(views.white.mean())
    added = pedestal * views.white
    raised = replace(views, values=views.values + added, valid=views.valid * trust, floor=_PEDESTAL)
    likelihood = Likelihood(raised, with_haze=False)
    solver = likelihood.solver([_OnSurface(one, shares) for one in system.subsets], 1)
    contrast, misfit = float(views.values.mean(axis=0).std()), None
    for number in range(_ROUNDS):
        for _ in range(2):
            solver.run_pass()
            remove_lattice(solver.estimate, views.grid)
            remove_local_lattice(solver.estimate, _LATTICE_SHARE)
        misfit = likelihood.misfit(misfit)
        level = _DENOISING * (contrast * misfit.noise**0.5) ** 0.5 / float(views.white.mean())
        solver.denoise(OnPlanes(prior), level, number)
    if likelihood.misfit(misfit).distrust > _NO_SURFACE:
        return None
    picture = system.picture(solver.estimate - pedestal) * np.float32(views.unit)
    return picture, views.unexplained(likelihood.predicted - added)
