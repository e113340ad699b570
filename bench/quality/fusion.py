"""`fuse` beside OpenCV's Mertens fusion. Usage: python -m quality.fusion DATA PICTURE"""

import sys
from pathlib import Path

import cv2
import numpy as np
import sparselens as sl
from common import print_row
from sparselens.io.images import images_in


def gradients(image):
    return np.array(np.gradient(image.mean(axis=2)))


def main(data, output):
    shots = [sl.io.read_image(file) for file in images_in(Path(data, "exposures", "house"))]
    slopes = np.array([gradients(shot) for shot in shots])
    strongest = np.linalg.norm(slopes, axis=1).argmax(axis=0)[None, None]
    best = np.take_along_axis(slopes, strongest, 0)[0]
    mertens = cv2.createMergeMertens(1, 1, 1).process([255 * shot for shot in shots])
    results = {"Mertens": mertens.clip(0, 1), "`fuse`": sl.fuse(shots)}
    print("| Method | Detail kept, % | Edges reversed, % | Clipped, % |")
    for name, result in results.items():
        along, size = np.sum(gradients(result) * best, axis=0), np.sum(best**2, axis=0)
        reversed_share = np.mean(along[size > 1e-4] < 0)
        kept = np.sum(along / np.sqrt(size + 1e-12)) / np.sum(np.sqrt(size))
        print_row(name, 100 * np.array([kept, reversed_share, np.mean(result % 1 == 0)]))
    sl.io.write_image(output, np.hstack(list(results.values())))


if __name__ == "__main__":
    main(*sys.argv[1:])
