"""Instruments as they are built. Usage: python -m quality.instruments DATA [JOB...]"""

import sys
import warnings
from dataclasses import replace

import numpy as np
import sparselens as sl
from common import held_out_objects, print_row
from real_captures import MICROSCOPES, built_camera, built_microscope, real_capture
from reference.quality import focal_share, lattice, psnr, snr_at_best_scale
from scipy import ndimage
from sparselens.io.priors import load_prior
from sparselens.lightfield.focus import pupil_places
from sparselens.lightfield.reconstructor import Reconstructor
from sparselens.lightfield.volume.recover import recover_volume
from sparselens.lightfield.volume.system import layers_of


def camera(data):
    """The outer ring of lenslets is left out."""
    print("| Frames | Each fitted alone | Fitted once, to the first |")
    inner = np.s_[40:-40, 40:-40]
    for shots in ("one_shot", "hundred_shots"):
        frames, white, dark = built_camera(data, shots)
        scores = [
            [
                psnr(truth[inner], sl.reconstruct(frame, calibration=grid)[inner])
                for frame, truth in zip(frames, held_out_objects(data), strict=True)
            ]
            for grid in (sl.calibrate(white, dark), sl.calibrate(white, dark, sample=frames[0]))
        ]
        print_row(shots, np.mean(scores, axis=1))


def rectified(data):
    """Errors of a sensor at 60 dB, for the reference camera."""
    errors = {
        "None": lambda x: x,
        "Shifted by 0.1 pixel, cubic": lambda x: ndimage.shift(x, 0.1, mode="nearest"),
        "Shifted one way, linear": lambda x: ndimage.shift(x, (0, 0.1), order=1, mode="nearest"),
        "Lifted by 2% of its peak": lambda x: x + 0.02 * x.max(),
        "Blurred by 0.35 pixel": lambda x: ndimage.gaussian_filter(x, 0.35),
    }
    truths = held_out_objects(data)
    sensors = [sl.simulate(truth, snr=60) for truth in truths]
    for name, error in errors.items():
        scores = [psnr(t, sl.reconstruct(error(s))) for t, s in zip(truths, sensors, strict=True)]
        print_row(name, [np.mean(scores), *scores])


def microscope(data):
    print("| Specimen | Richardson-Lucy | `default` |")
    rows = []
    for name in ("nuclei", "filaments", "membranes"):
        frame, options, truth = built_microscope(data, name)
        volumes = (sl.reconstruct(frame, method=m, **options) for m in ("richardson-lucy", None))
        rows.append([snr_at_best_scale(truth, volume) for volume in volumes])
        print_row(name, rows[-1])
    print_row("Mean", np.mean(rows, axis=0))


def left_out_snrs(frame, options):
    """How well two opposite sectors of 45 degrees are predicted from the other six.

    The optics are fitted to the whole frame, and are the same for both methods.
    """
    job = Reconstructor(options["camera"], options.get("calibration"), options["depths"])
    instrument = job.fitted_to(frame).instrument
    fit = instrument.saved
    views = instrument.views(instrument.light_fields(frame)[0], fit)
    held = (np.arctan2(*pupil_places(fit.camera, views.count).T) - 0.3) % np.pi < np.pi / 4
    wanted = held & (views.white.ravel() > 0.6 * views.white.max())
    held = held[:, None, None]
    usual = views.white * views.values.sum(axis=0, where=~held) / views.white[~held].sum()
    given = replace(views, values=np.where(held, usual, views.values), valid=views.valid * ~held)
    layers, inner = layers_of(fit.camera, options["depths"]), np.s_[wanted, 3:-3, 3:-3]
    truth = views.values[inner]
    for prior in (None, load_prior()):
        predicted = recover_volume(given, fit.camera, layers, prior, None, 0)[1][inner]
        yield 10 * np.log10(np.mean(truth**2) / np.mean((predicted - truth) ** 2))


def real(data):
    print("| Capture | Lattice | Focal share | Left out, Richardson-Lucy | Left out, `default` |")
    for name in MICROSCOPES:
        frame, options = real_capture(data, name)
        volume = sl.reconstruct(frame, **options)
        figures = [
            lattice(volume, options["camera"].samples_per_lenslet),
            focal_share(volume, options["depths"]),
        ]
        print_row(name, [*figures, *left_out_snrs(frame, options)], digits=3)


if __name__ == "__main__":
    # The vesicle's dark frame is too bright, which is corrected and reported.
    warnings.simplefilter("once", sl.CaptureWarning)
    for job in (camera, rectified, microscope, real):
        if job.__name__ in (sys.argv[2:] or [job.__name__]):
            job(sys.argv[1])
