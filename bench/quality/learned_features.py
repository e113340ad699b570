"""Classes, pixels and SRCNN. Usage: python -m quality.learned_features DATA [JOB...]"""

import sys
import time
from pathlib import Path

import numpy as np
import sparselens as sl
from common import pictures, print_row
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sparselens.apps.classify.pixels import separate_areas
from sparselens.io.images import images_in

from quality.pairs import upscaling_score


def classes(data):
    """Trained on the first 18 files of each class, and tested on the other 42."""
    folders = sorted(Path(data, "classes").iterdir())
    images = {folder.name: list(map(sl.io.read_image, images_in(folder))) for folder in folders}
    for method in ("sparse", "cnn"):
        model = sl.train_classify({name: own[:18] for name, own in images.items()}, method=method)
        found = sl.classify([image for own in images.values() for image in own[18:]], model)
        print_row(f"`{method}`", [100 * np.mean(found == np.repeat(list(images), 42))])


def pixels(data):
    cube, labels = (
        sl.io.read_picture(Path(data, "spectral", f"salinas_a{end}.mat")).stored
        for end in ("", "_classes")
    )
    areas = [area & (labels > 0) for area in separate_areas(labels.shape)]
    right = []
    for seen, held in (areas, areas[::-1]):
        svm = make_pipeline(StandardScaler(), SVC(C=100)).fit(cube[seen], labels[seen])
        ours = sl.classify(cube, sl.train_pixels(cube, labels * seen))[held]
        right.append(np.c_[svm.predict(cube[held]), ours] == labels[held][:, None])
    print("| | RBF SVM on spectra | Ours |")
    print_row("salinas_a", 100 * np.vstack(right).mean(axis=0))


def srcnn(data):
    print("| Filters | Set5 x3 | Seconds |")
    for sizes in [(9, 1, 5), (9, 3, 5), (9, 5, 5), (11, 1, 7), (9, 1, 1, 5), (9, 3, 3, 5)]:
        start = time.process_time()
        model = sl.train_upscale(pictures(data, "t91"), 3, method="srcnn", sizes=sizes, n_iter=1000)
        seconds = time.process_time() - start
        score = np.mean([upscaling_score(p, 3, model=model) for p in pictures(data, "set5")])
        print_row("-".join(map(str, sizes)), [score, seconds])


if __name__ == "__main__":
    for job in (classes, pixels, srcnn):
        if job.__name__ in (sys.argv[2:] or [job.__name__]):
            job(sys.argv[1])
