"""Calibration, volumes, cubes and real captures. Usage: python -m quality.captures DATA [JOB...]"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import sparselens as sl
from common import MICROSCOPE, print_row
from reference import captures as made
from reference.quality import psnr
from scipy import ndimage
from sparselens.io.images import images_in
from sparselens.lightfield.frames import as_measured
from sparselens.lightfield.reconstructor import reconstruct
from sparselens.lightfield.rectify import Capture, rectify
from sparselens.lightfield.simulate import superpixels_of
from sparselens.lightfield.volume.operator import LayeredOperator
from sparselens.lightfield.volume.problem import LayeredProblem, layers_of
from sparselens.lightfield.volume.solver import Likelihood
from sparselens.optics import Camera, Filters, Lenslets, MainLens, Sensor

LETTERS = Camera(550, 16, Lenslets(300, 18.6), Sensor(6.45), MainLens(200, 6.1, 400))


def grids(data):
    rng, errors = np.random.default_rng(100), []
    for number in range(12):
        pitch, degrees = rng.uniform(8, 50), rng.uniform(-5, 5)
        frame, nearest = made.white_frame((800, 1000), pitch, degrees, number % 2, rng)
        centres = sl.calibrate(frame).centres
        errors.append(np.sqrt(np.mean(np.sum((centres - nearest(centres)) ** 2, axis=1))))
    print(f"Centres, RMS in pixels: median {np.median(errors):.4f}, worst {max(errors):.4f}")


def views_of(problem, sensor):
    values = superpixels_of(sensor, problem.side)
    return problem.views_of(Capture(values, values, np.ones(values.shape, bool)), False)


def volumes(data):
    print("| Volume | Richardson-Lucy | `default` |")
    rng, depths, shape = np.random.default_rng(100), np.arange(-5.0, 6), (11, 160, 160)
    problem = LayeredProblem(MICROSCOPE, layers_of(MICROSCOPE, depths), (20, 20), 0)
    beads, places = made.beads(shape, 36, rng)
    objects = {"filaments": made.filaments(shape, rng), "cells": made.cells(shape, rng)}
    for name, truth in (objects | {"beads": beads}).items():
        sensor = sl.simulate(truth, camera=MICROSCOPE, depths=depths, snr=20, photon_noise=True)
        views, valid = views_of(problem, sensor)
        likelihood = Likelihood(problem.operator, views, np.float32(valid), 0)
        estimate, best = likelihood.start(), 0
        for _ in range(400):
            estimate *= likelihood.factors(estimate)
            best = max(
                best, psnr(truth / truth.max(), problem.at_full_size(estimate) / truth.max())
            )
        result = reconstruct(sensor, camera=MICROSCOPE, depths=depths)
        print_row(name, [best, psnr(truth / truth.max(), result / truth.max())])
    print(f"Beads within one step: {np.mean(made.depth_errors(result, places) <= 1):.0%}")


def cubes(data):
    """Alone, a band has the same noise, solver and prior, and no light from the others."""
    camera = replace(Camera.reference(), filters=Filters((450, 520, 590, 660)))
    files = images_in(Path(data, "spectral", "cave_chart"))[5::7]
    truth = np.dstack([sl.io.read_image(file)[16:496, 16:496] for file in files])
    truth /= truth.max()
    problem = LayeredProblem(camera, layers_of(camera, None), (12, 12), 0)
    sensor = sl.simulate(truth, camera=camera, snr=40)
    noise = sensor - sl.simulate(truth, camera=camera)
    alone = []
    for band, taps in enumerate(problem.taps):
        one = LayeredOperator([taps], problem.samples, problem.pixels, (12, 12), 0)
        lit = sl.simulate(truth * (np.arange(4) == band), camera=camera)
        single = SimpleNamespace(operator=one, threads=0)
        alone.append(LayeredProblem.cube(single, *views_of(problem, lit + noise), None)[0])
    results = (
        np.moveaxis(problem.at_full_size(np.array(alone)), 0, 2),
        reconstruct(sensor, camera=camera),
    )
    print("| Cube | Each band alone | Jointly |")
    print_row("cave_chart", [psnr(truth, result) for result in results])


def by_refocusing(views, seen, wanted, offsets, slopes):
    """Each wanted view from the mean of the seen ones, shifted by each place's best slope."""

    def moved(view, shift):
        return ndimage.shift(view, shift, order=1, mode="nearest")

    stacks = np.array([[moved(views[k], -slope * offsets[k]) for k in seen] for slope in slopes])
    best = ndimage.gaussian_filter(stacks.var(axis=1), 1.2, axes=(1, 2)).argmin(axis=0)[None]
    planes = stacks.mean(axis=1)
    shifted = (
        [moved(p, s * offsets[k]) for p, s in zip(planes, slopes, strict=True)] for k in wanted
    )
    return np.array([np.take_along_axis(np.array(one), best, 0)[0] for one in shifted])


def real(data):
    """The SNR with which two opposite sectors of 45 degrees are predicted from the other six."""
    print("| Capture | Refocusing | One plane | Richardson-Lucy | `default` |")
    cases = [
        ("vesicle", "tif", MICROSCOPE, np.arange(-8.0, 9)),
        ("letters", "png", LETTERS, np.arange(-3, 4) * 1e4),
    ]
    for name, suffix, drawn, depths in cases:
        raw, white, dark = (
            sl.io.read_image(Path(data, "plenoptic", name, f"{part}.{suffix}"))
            for part in ("raw", "white", "dark")
        )
        grid = sl.calibrate(white, dark)
        camera = as_measured(drawn, grid)
        with warnings.catch_warnings(action="ignore"):
            (capture,) = rectify(raw, grid, camera.pixels_per_lenslet)
        deep, flat = (
            LayeredProblem(camera, layers_of(camera, z), capture.values.shape[:2], 0)
            for z in (depths, [0])
        )
        offsets = (
            np.indices([deep.pixels] * 2).reshape(2, -1).T - (deep.pixels - 1) / 2
        ) * deep.binning
        light = deep._binned(capture.white).mean(axis=(0, 1))
        lit, held = light > 0.6 * light.max(), (np.arctan2(*offsets.T) - 0.3) % np.pi < np.pi / 4
        seen, wanted = np.flatnonzero(lit & ~held), np.flatnonzero(lit & held)
        truth = deep._binned(capture.flattened(np.float32(1))).transpose(2, 0, 1) / deep.binning**2
        predictions = [
            by_refocusing(truth, seen, wanted, offsets, [camera.slope(z) for z in depths])
        ]
        for problem, method in [(flat, "default"), (deep, "richardson-lucy"), (deep, "default")]:
            views, valid = problem.views_of(capture, True)
            volume = problem.volume(views, valid & ~held[:, None, None], method, None, None, None)
            pattern = sum(np.bincount(t.pixel, t.weight, len(views)) for t in problem.taps)
            predictions.append(
                problem.operator.forward(volume)[wanted] / pattern[wanted, None, None]
            )
        inner = np.s_[:, 3:-3, 3:-3]
        errors = [np.mean((one - truth[wanted])[inner] ** 2) for one in predictions]
        print_row(name, 10 * np.log10(np.mean(truth[wanted][inner] ** 2) / errors))


if __name__ == "__main__":
    for job in (grids, volumes, cubes, real):
        if job.__name__ in (sys.argv[2:] or [job.__name__]):
            job(sys.argv[1])
