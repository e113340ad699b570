"""Mean PSNR of each method on whole sensors. Usage: python -m quality.whole_sensor DATA"""

import sys

import numpy as np
import sparselens as sl
from common import held_out_objects, pictures
from reference.quality import psnr
from sparselens.lightfield.flat.methods import METHODS
from sparselens.lightfield.simulate import crop_to_blocks
from sparselens.optics import Camera, Lenslets, MainLens, Objective, Sensor

SNRS = (40, 50, 60, 70)
UNSEEN = {
    "24 samples, 30 pixels": Camera(550, 24, Lenslets(120, 1.5), Sensor(4), MainLens(50, 4, 900)),
    "microscope, 15 samples": Camera(
        593, 15, Lenslets(100, 2.5), Sensor(6.5), objective=Objective(60, 1.2, 1.35, 200)
    ),
}


def print_rows(title, objects, camera, methods):
    objects = [crop_to_blocks(x, camera.samples_per_lenslet) for x in objects]
    scores = np.zeros((len(methods), len(SNRS)))
    for column, snr in enumerate(SNRS):
        for seed, truth in enumerate(objects):
            sensor = sl.simulate(truth, camera=camera, snr=snr, seed=seed)
            for row, method in enumerate(methods):
                scores[row, column] += psnr(
                    truth, sl.reconstruct(sensor, camera=camera, method=method)
                )
    for method, row in zip(methods, scores / len(objects), strict=True):
        print(f"| {title} | `{method}` |", *(f"{score:.2f} |" for score in row), flush=True)


def main(data):
    print("| Pictures and camera | Method |", *(f"{snr} dB |" for snr in SNRS))
    print("|---" * (len(SNRS) + 2) + "|")
    print_rows("Set12, reference", held_out_objects(data), Camera.reference(), METHODS)
    print_rows(
        "BSD68, reference", pictures(data, "bsd68"), Camera.reference(), ("default", "wiener")
    )
    for name, camera in UNSEEN.items():
        print_rows(f"Set12, {name}", held_out_objects(data), camera, ("default", "wiener"))


if __name__ == "__main__":
    main(sys.argv[1])
