"""Any operator, noise model and prior go together, in any solver."""

from dataclasses import replace

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose
from reference.quality import psnr
from scipy import ndimage, sparse
from sparselens.inverse.noise.models import PhotonNoise, WhiteNoise
from sparselens.inverse.operators.basic import Blur, Identity, Mask, Reduction
from sparselens.inverse.operators.mosaic import Mosaic
from sparselens.inverse.operators.wrapped import Wrapped, as_operator, dot_test
from sparselens.inverse.protocols import NoiseModel
from sparselens.inverse.solvers.half_quadratic import FOR_BLUR, half_quadratic
from sparselens.inverse.solvers.least_squares import data_step
from sparselens.inverse.solvers.richardson_lucy import OrderedSubsets
from sparselens.io.priors import METHODS, load_prior
from sparselens.lightfield.cube import _Bands
from sparselens.lightfield.flat.filters import filters_of
from sparselens.lightfield.flat.operator import LensletOperator
from sparselens.lightfield.flat.surface import _OnSurface
from sparselens.lightfield.volume.operator import PsfOperator
from sparselens.lightfield.volume.system import Layout, LightFieldSystem, layers_of
from sparselens.optics import Filters
from sparselens.optics.psf import Layer

SHAPE = (24, 28, 2)


def bands(camera, rng):
    camera = replace(camera, filters=Filters((450, 600)))
    system = LightFieldSystem(Layout(camera, layers_of(camera, None), (4, 4), 8), (5, 6), 1)
    return _Bands(system, np.float32(rng.random((64, 5, 6)) < 0.9), 1)


def layered(camera, is_apart=False):
    layout = Layout(
        camera, (Layer(0), Layer(9000)), (4,) if is_apart else (4, 2), 8, 2, is_apart=is_apart
    )
    return LightFieldSystem(layout, (5, 6), 1).subsets[1]


OPERATORS = {
    Identity: lambda camera, rng: Identity(SHAPE),
    Mask: lambda camera, rng: Mask(rng.random(SHAPE) < 0.5),
    Blur: lambda camera, rng: Blur(rng.dirichlet(np.ones(12)).reshape(3, 4), SHAPE, 1),
    Reduction: lambda camera, rng: Reduction(SHAPE[:2], 2),
    Mosaic: lambda camera, rng: Mosaic(rng.random((*SHAPE[:2], 9), np.float32), 3),
    Wrapped: lambda camera, rng: Wrapped(sparse.eye(30, 48, 3), (6, 8), (30,)),
    LensletOperator: lambda camera, rng: LensletOperator(
        filters_of(camera.response(), 45), (4, 5), 1
    ),
    PsfOperator: lambda camera, rng: layered(camera),
    _OnSurface: lambda camera, rng: _OnSurface(
        layered(camera, True), rng.random((2, 5, 6), np.float32)
    ),
    _Bands: bands,
}


def name_of(kind):
    return kind.__name__


def test_no_operator_is_left_out():
    own = {
        kind
        for kind in sl.Operator.__subclasses__()
        if kind.__module__.startswith("sparselens") and kind.__module__ != sl.Operator.__module__
    }
    assert own == set(OPERATORS)


@pytest.mark.parametrize("kind", OPERATORS, ids=name_of)
def test_every_operator_has_its_adjoint(kind, camera, rng):
    operator = OPERATORS[kind](camera, rng)
    dot_test(operator)
    image = rng.standard_normal(operator.shape, np.float32)
    seen = operator.forward(image)
    assert np.vdot(image, operator.adjoint(seen)) == pytest.approx(np.vdot(seen, seen), rel=1e-4)


@pytest.mark.parametrize("kind", [Identity, Mask, Blur, Reduction, Mosaic, Wrapped], ids=name_of)
def test_a_data_step_reaches_the_minimum(kind, camera, rng):
    operator = OPERATORS[kind](camera, rng)
    truth, near = rng.random((2, *operator.shape), np.float32)
    noise, fitted = WhiteNoise(operator.forward(truth), 0.1), near
    for _ in range(3):
        fitted = data_step(operator, noise, near, 0.3, fitted)
    pull = operator.adjoint(noise.measurements - operator.forward(fitted))
    assert_allclose(pull, 0.3 * (fitted - near), atol=1e-5)


def noisy(kind, clean, rng):
    if kind is WhiteNoise:
        return WhiteNoise(np.float32(rng.normal(clean, 0.04)), 0.04)
    return PhotonNoise(np.float32(0.004 * rng.poisson(clean / 0.004)), 0.004)


def by_splitting(operator, noise, prior, start):
    return half_quadratic(operator, noise, prior, start, float(start.std()), FOR_BLUR)


def by_richardson_lucy(operator, noise, prior, start):
    prior = prior.adapted_to(start, noise.sigma)
    solver = OrderedSubsets([operator], noise, np.maximum(start, 0.01))
    for turn in range(8):
        solver.run_pass()
        solver.denoise(prior, noise.sigma / 2, turn)
    return solver.estimate


@pytest.mark.parametrize("solve", [by_splitting, by_richardson_lucy])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", [WhiteNoise, PhotonNoise], ids=name_of)
def test_every_solver_takes_every_noise_model_and_prior(solve, method, kind, scene, rng):
    truth, box = scene[:64, 30:94, None], np.full((5, 5), 1 / 25)
    noise = noisy(kind, ndimage.convolve(truth, box[..., None]), rng)
    operator = Blur(box, truth.shape, 1)
    start = np.pad(noise.measurements, operator.padding, "symmetric")
    found = solve(operator, noise, load_prior(method), start)
    assert found.dtype == np.float32
    assert psnr(truth, found[operator.frame]) > psnr(truth, noise.measurements) + 1


def test_richardson_lucy_reaches_the_likeliest_picture(rng):
    matrix, start = rng.random((40, 24)), np.ones((4, 6), np.float32)
    counts = np.float32(rng.poisson(matrix @ rng.uniform(0.5, 1.5, 24)))
    solver = OrderedSubsets(
        [Wrapped(matrix, (4, 6), (40,))], PhotonNoise(counts, 1), start, momentum=False
    )
    for _ in range(3000):
        solver.run_pass()
    # At the likeliest picture, the textbook's factor is 1 wherever the picture is not zero.
    found = solver.estimate.ravel()
    factors = matrix.T @ (counts / (matrix @ found)) / matrix.sum(axis=0)
    assert factors.max() < 1.001
    assert_allclose(factors[found > 0.05], 1, atol=1e-3)


def test_a_noise_model_makes_the_data_step_trust_quiet_measurements():
    class Uneven(NoiseModel):
        measurements = np.float32([[1.0, 5.0]])

        def variance(self, predicted):
            return np.float32([[1.0, 100.0]])

    noise, fitted = Uneven(), np.zeros((1, 1), np.float32)
    twice = Wrapped(np.ones((2, 1)), (1, 1), (1, 2))
    for _ in range(30):
        fitted = data_step(twice, noise, fitted, 1e-6, fitted)
    # The quiet one counts as having the mean variance, of 50.5.
    assert fitted[0, 0] == pytest.approx(np.average([1, 5], weights=[1 / 50.5, 1 / 100]), rel=1e-3)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"shape": (4, 4)}, r"shape is \(4, 4\), but the picture's is \(4, 5\)"),
        ({"shape": None}, "shape is None"),
        ({"forward": lambda image: image[:2]}, r"forward gave shape \(2, 5\)"),
        ({"adjoint": lambda values: values + 0j}, "adjoint is complex"),
        ({"adjoint": lambda values: -values}, "fails the dot test"),
        ({"fit": lambda values, near, weight: np.nan * near}, "fit gave NaN"),
    ],
)
def test_a_faulty_subclass_is_refused(fault, message, rng):
    operator = Mask(rng.random((4, 5)) < 0.7)
    vars(operator).update(fault)
    with pytest.raises(ValueError, match=message):
        sl.restore(rng.random((4, 5)), operator, (4, 5))


def test_a_subclass_keeps_its_hints_to_the_solver():
    blur = Blur(np.full((3, 3), 1 / 9), SHAPE, 1)
    checked = as_operator(blur, blur.shape, SHAPE)
    assert (checked.cg_steps, checked.precondition) == (blur.cg_steps, blur.precondition)
