"""SPORCO stops within 0.1% of the optimum, which it is told. We stop on our own certificate."""

from functools import cache

import numpy as np
import pytest
import sparselens as sl
from common import pictures
from sporco.admm import cbpdn
from sporco.dictlrn import cbpdndl
from sporco.pgm import cbpdn as pgm

ALPHA = 0.05
TARGETS = {}


def details(data, name):
    return [sl.split_frequencies(p.astype(np.float32))[1] for p in pictures(data, name)]


@cache
def filters_of(data, count, size):
    return sl.learn_filters(details(data, "train400"), count, size, ALPHA, n_iter=20).filters


def sporco_until(solver, image, filters, target):
    options = {"MaxMainIter": 2000, "RelStopTol": 0}
    options["Callback"] = lambda solving: solving.itstat[-1].ObjFun <= target
    if solver is cbpdn:
        options |= {"AuxVarObj": True}
    else:
        options |= {"L": np.sum(np.abs(np.fft.fft2(filters, image.shape)) ** 2, axis=0).max()}
    solving = solver.ConvBPDN(
        filters.transpose(1, 2, 0), image, ALPHA, solver.ConvBPDN.Options(options), dimK=0
    )
    solving.solve()
    return solving.itstat[-1].ObjFun


@pytest.mark.parametrize(
    "runner", ["Python", "SPORCO ADMM", "SPORCO PGM", "our admm", "our proximal"]
)
@pytest.mark.parametrize(
    ("side", "count", "size"),
    [(128, 64, 8), (128, 36, 12), (256, 32, 5), (256, 64, 8), (720, 32, 8)],
)
def bench_coding(race, data, threads, side, count, size, runner):
    if runner in ("SPORCO PGM", "our admm", "our proximal") and (side, size) != (128, 8):
        pytest.skip("the slower solvers run at one size")
    large = details(data, "set12")[8:]
    image = np.block([large[:2], large[2:]])[-side:, -side:].copy()
    filters, group = filters_of(data, count, size), f"conv {side}x{side}, {count} of {size}x{size}"
    if runner.startswith("SPORCO"):
        solver = cbpdn if runner.endswith("ADMM") else pgm
        target = TARGETS[group]
        assert (
            race(group, runner, lambda: sporco_until(solver, image, filters, target), rounds=1)
            <= target
        )
        return
    options = {
        "boundary": "periodic",
        "solver": runner.replace("Python", "working-set").split()[-1],
    }
    result = race(group, runner, lambda: sl.conv_lasso(image, filters, ALPHA, **options), rounds=1)
    assert result.converged
    if runner == "Python":
        race.native(group, "conv", [image, filters.reshape(count, -1)], [size, ALPHA], rounds=1)
    TARGETS.setdefault(group, 1.001 * result.objective)


@pytest.mark.parametrize("runner", ["SPORCO", "Python"])
def bench_learning(race, data, threads, runner):
    images = np.array([image[:128, :128] for image in details(data, "train400")[::80]])
    start = np.random.default_rng(0).standard_normal((32, 8, 8), np.float32)
    group = "filter learning, 32 of 8x8"

    def loss(filters):
        held_out = [image[:128, :128] for image in details(data, "bsd68")[::12]]
        return sum(sl.conv_lasso(image, filters, ALPHA, tol=0.02).objective for image in held_out)

    def peer():
        options = cbpdndl.ConvBPDNDictLearn.Options(
            {"MaxMainIter": 100, "CBPDN": {"rho": 50 * ALPHA + 0.5}, "CCMOD": {"rho": 10.0}},
            dmethod="cns",
        )
        stack = images.transpose(1, 2, 0)
        learner = cbpdndl.ConvBPDNDictLearn(
            start.transpose(1, 2, 0), stack, ALPHA, options, dmethod="cns"
        )
        return learner.solve().squeeze().transpose(2, 0, 1)

    if runner == "SPORCO":
        TARGETS[group] = loss(race(group, runner, peer, rounds=1))
        return
    model = sl.learn_filters(images, 32, 8, ALPHA, n_iter=0, init=start)
    while loss(model.filters) > TARGETS[group]:
        model = sl.learn_filters(images, 32, 8, ALPHA, n_iter=4, init=model)
        assert len(model.history) < 400
    steps = len(model.history)
    race(group, runner, lambda: sl.learn_filters(images, 32, 8, ALPHA, n_iter=steps, init=start))
