"""Upscale, spectral, demosaic and enhance. Usage: python -m quality.pairs DATA [JOB...]"""

import sys
from pathlib import Path

import numpy as np
import sparselens as sl
from common import pictures, print_row
from PIL import Image
from reference.quality import psnr
from scipy.interpolate import CubicSpline
from sparselens.apps.paired.upscale import METHODS
from sparselens.imageops.colour import luma
from sparselens.inverse.operators.mosaic import band_at, spread_bands
from sparselens.io.images import images_in


def upscaling_score(picture, scale, **options):
    """The luma of YCbCr in 8 bits, reduced by Pillow's bicubic, less a border of `scale`."""
    truth = np.round(16 + 219 * luma(picture)) if picture.ndim == 3 else np.round(255 * picture)
    height, width = (n // scale for n in truth.shape)
    truth = truth[: height * scale, : width * scale].astype(np.uint8)
    small = Image.fromarray(truth).resize((width, height), Image.Resampling.BICUBIC)
    result = sl.upscale(np.asarray(small), scale, **options)
    return psnr(*(x[scale:-scale, scale:-scale] for x in (truth / 255, result)))


def upscale(data):
    cases = [(name, scale) for name in ("set5", "set14") for scale in (2, 3, 4)]
    print("| Method |", *(f"{name} x{scale} |" for name, scale in cases))
    for method in METHODS:
        run = cases[: 3 if method == "convolutional" else None]
        scores = [
            np.mean([upscaling_score(p, k, method=method) for p in pictures(data, name)])
            for name, k in run
        ]
        print_row(f"`{method}`", scores)


def cubes(data):
    folder, read = Path(data, "spectral"), sl.io.read_picture
    return {
        "jasper": read(folder / "jasper.npy").stored,
        "samson": read(folder / "samson.npy").stored,
        "paris_hyperion": read(folder / "paris_hyperion.mat", "HSim").stored,
        "salinas_a": read(folder / "salinas_a.mat").stored,
        "cave_chart": np.dstack([read(file).stored for file in images_in(folder / "cave_chart")]),
    }


def spectral(data):
    """The first 67 bands; trained on the left half and tested on the right."""
    print("| Scene | Cubic | Regression | `sparse` | `default` |")
    rows = []
    for name, whole in cubes(data).items():
        cube = whole[..., :67] / whole[..., :67].max()
        left, right = cube[:, : cube.shape[1] // 2], cube[:, cube.shape[1] // 2 :]
        bands = np.arange(cube.shape[2])
        for every in (2, 3, 4):
            seen, few = (np.dstack([x[..., ::every], np.ones(x.shape[:2])]) for x in (left, right))
            linear = np.linalg.lstsq(np.concatenate(seen), np.concatenate(left))[0]
            model = sl.train_spectral(left, every=every)
            results = [CubicSpline(bands[::every], few[..., :-1], 2)(bands), few @ linear]
            results += [sl.spectral(few[..., :-1], model, method=m) for m in ("sparse", "default")]
            rows.append([psnr(right, result) for result in results])
            print_row(f"{name} x{every}", rows[-1])
    print_row("Mean", np.mean(rows, axis=0))


def demosaic(data):
    print("| Mosaic | Bilinear | `demosaic` |")
    whole = cubes(data)["cave_chart"]
    for size in (4, 5):
        cube = whole[:510, :510, : size**2] / whole[:510, :510, : size**2].max()
        mosaic = np.take_along_axis(cube, band_at(cube.shape, size)[..., None], 2)[..., 0]
        print_row(
            f"{size}x{size}", [psnr(cube, f(mosaic, size)) for f in (spread_bands, sl.demosaic)]
        )


def enhance(data):
    print("| From | PSNR | SSIM x 100 |")
    for kind in ("dark", "bright"):
        sides = [images_in(Path(data, "exposures", "test", side)) for side in (kind, "reference")]
        pairs = zip(*(map(sl.io.read_image, side) for side in sides), strict=True)
        scores = [sl.compare(good, sl.enhance(poor)) for poor, good in pairs]
        print_row(kind, np.mean([(score.psnr, 100 * score.ssim) for score in scores], axis=0))


if __name__ == "__main__":
    for job in (upscale, spectral, demosaic, enhance):
        if job.__name__ in (sys.argv[2:] or [job.__name__]):
            job(sys.argv[1])
