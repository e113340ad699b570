"""Calibration, volumes and cubes. Usage: python -m quality.captures DATA [JOB...]"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import sparselens as sl
from common import MICROSCOPE, print_row
from reference import captures as made
from reference.quality import psnr
from sparselens.io.images import images_in
from sparselens.optics import Camera, Filters


def grids(data):
    rng, errors = np.random.default_rng(100), []
    for number in range(12):
        pitch, degrees = rng.uniform(8, 50), rng.uniform(-5, 5)
        frame, nearest = made.white_frame((800, 1000), pitch, degrees, number % 2, rng)
        centres = sl.calibrate(frame).centres
        errors.append(np.sqrt(np.mean(np.sum((centres - nearest(centres)) ** 2, axis=1))))
    print(f"Centres, RMS in pixels: median {np.median(errors):.4f}, worst {max(errors):.4f}")


def volumes(data):
    """Richardson-Lucy gets the best of several counts of iterations."""
    print("| Volume | Richardson-Lucy | `default` |")
    rng, shape = np.random.default_rng(100), (11, 160, 160)
    options = {"camera": MICROSCOPE, "depths": np.arange(-5.0, 6)}
    beads, places = made.beads(shape, 36, rng)
    objects = {"filaments": made.filaments(shape, rng), "cells": made.cells(shape, rng)}
    for name, truth in (objects | {"beads": beads}).items():
        sensor = sl.simulate(truth, snr=20, photon_noise=True, **options)
        results = [
            sl.reconstruct(sensor, method="richardson-lucy", iterations=count, **options)
            for count in (25, 50, 100, 200, 400)
        ] + [sl.reconstruct(sensor, **options)]
        *standard, own = (psnr(truth / truth.max(), one / truth.max()) for one in results)
        print_row(name, [max(standard), own])
    print(f"Beads within one step: {np.mean(made.depth_errors(results[-1], places) <= 1):.0%}")


def cubes(data):
    camera = replace(Camera.reference(), filters=Filters((450, 520, 590, 660)))
    files = images_in(Path(data, "spectral", "cave_chart"))[5::7]
    truth = np.dstack([sl.io.read_image(file)[16:496, 16:496] for file in files])
    truth /= truth.max()
    sensor = sl.simulate(truth, camera=camera, snr=40)
    means = truth.reshape(12, 40, 12, 40, -1).mean(axis=(1, 3)).repeat(40, 0).repeat(40, 1)
    print("| Cube | The true mean of each lenslet | `default` |")
    print_row(
        "cave_chart", [psnr(truth, x) for x in (means, sl.reconstruct(sensor, camera=camera))]
    )


if __name__ == "__main__":
    for job in (grids, volumes, cubes):
        if job.__name__ in (sys.argv[2:] or [job.__name__]):
            job(sys.argv[1])
