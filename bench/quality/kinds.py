"""Deblur, inpaint and upscale, by kind of picture. Usage: python -m quality.kinds DATA [JOB...]

Nothing was trained on these pictures. Each figure is a gain in dB: over the input, or for
upscale over bicubic interpolation. Inputs are rounded to 8 bits, and no job is given an option.
"""

import io
import sys
from pathlib import Path

import numpy as np
import sparselens as sl
from common import print_row
from PIL import Image, ImageDraw, ImageFont
from reference.quality import psnr, with_noise
from scipy.ndimage import convolve, gaussian_filter
from skimage import data as bundled
from sparselens.imageops.resampling import crop_centre, resized

SIDE, AROUND = 168, 12
"""Each kind is a scene that reaches `AROUND` pixels beyond its picture."""
SCENE = SIDE + 2 * AROUND


def rounded(image):
    return np.uint8(255 * np.clip(image, 0, 1) + 0.5)


def drawn(paper, draw):
    """Drawn four times as large, so that its edges are smooth."""
    picture = Image.new("RGB", (4 * SCENE, 4 * SCENE), paper)
    draw(ImageDraw.Draw(picture))
    return np.array(picture.reduce(4))


def chart(draw):
    places = np.arange(0, 4 * SCENE, 8)
    for line in places[::12].tolist():
        draw.line([line, 0, line, 4 * SCENE], "grey", 3)
        draw.line([0, line, 4 * SCENE, line], "grey", 3)
    for period, colour in [(40, "navy"), (75, "darkorange")]:
        heights = 2 * SCENE + places / 3 * np.sin(places / period)
        draw.line(np.column_stack([places, heights]).ravel().tolist(), colour, 7)


def terminal(draw):
    lines = "$ sparselens upscale a.png\nWrote b.png (1536 x 1024)\n" * 7
    draw.multiline_text((0, 0), lines, "lime", ImageFont.load_default(56))


def flags(draw):
    for number, colour in enumerate(["red", "lime", "blue", "yellow", "magenta", "cyan"]):
        draw.regular_polygon((384, 384, 420 - 65 * number), 3 + number, 17 * number, colour)


def kinds(data):
    def read(name):
        return sl.io.read_image(Path(data, name))

    def bands(name, chosen):
        cube = np.load(Path(data, "spectral", name))[..., chosen] * 1.0
        return np.pad(cube / cube.max(), [(SCENE // 4 + 2,) * 2] * 2 + [(0, 0)], "symmetric")

    y, x = np.indices((SCENE, SCENE)) - SCENE / 2
    specks = np.random.default_rng(7).random(x.shape) < 0.002
    file = io.BytesIO()
    Image.fromarray(bundled.coffee()).save(file, "JPEG", quality=25)
    sprite = np.array(Image.fromarray(bundled.astronaut()).reduce(12).quantize(8).convert("RGB"))
    scenes = {
        "Portrait": bundled.astronaut()[20:220, 130:330],
        "Fur": bundled.chelsea(),
        "Buildings": read("images/bsd68/test021.png"),
        "Butterfly": read("images/set5/butterfly_GT.bmp"),
        "Striped cloth": read("images/set14/barbara.bmp")[250:, 450:],
        "Comic": read("images/set14/comic.bmp"),
        "Grass": bundled.grass(),
        "Bricks": bundled.brick(),
        "Scanned page": np.pad(bundled.page(), 1, "edge"),
        "Handwriting": np.pad(bundled.text(), 10, "symmetric"),
        "Text on black": drawn("black", terminal),
        "Chart": drawn("white", chart),
        "Silhouette": 1.0 * bundled.horse(),
        "Logo": bundled.logo()[:250, :250, :3],
        "Pixel art": sprite.repeat(5, 0).repeat(5, 1),
        "Saturated colours": drawn("black", flags),
        "Galaxies": bundled.hubble_deep_field(),
        "Beads on black": 12 * gaussian_filter(1.0 * specks, 1.5),
        "Confocal": read("fluorescence/fmd/truth/Confocal_BPAE_G.png"),
        "Two-photon, noisy": read("fluorescence/fmd/noisy/TwoPhoton_MICE_1.png"),
        "Histology": bundled.immunohistochemistry(),
        "Retina": bundled.retina(),
        "Phantom": bundled.shepp_logan_phantom()[::2, ::2],
        "Moon": bundled.moon(),
        "Aerial": bands("jasper.npy", [60, 30, 10]),
        "Noisy": with_noise(bundled.coins() / 255, 0.08),
        "JPEG": np.array(Image.open(file)),
        "Very dark": bundled.camera() / 255 / 20,
        "Already blurred": bundled.clock(),
        "Gradient": np.dstack([0.5 + x / 250, 0.5 + y / 400, 0.9 - np.hypot(x, y) / 200]),
        "Checkerboard": bundled.checkerboard(),
        "Siemens star": 0.5 + 0.4 * np.tanh(3 * np.sin(36 * np.arctan2(y, x))),
    }
    scenes = {name: crop_centre(scene, SCENE, SCENE) for name, scene in scenes.items()}
    scenes["Tiny"] = crop_centre(bundled.camera()[100:200, 180:280], *[24 + 2 * AROUND] * 2)
    return {
        name: np.atleast_3d(scene if scene.dtype == np.uint8 else rounded(scene)) / 255
        for name, scene in scenes.items()
    }


def framed(scene):
    return scene[AROUND:-AROUND, AROUND:-AROUND]


def gaussian(sigma, size):
    line = np.exp(-(((np.arange(size) - (size - 1) / 2) / sigma) ** 2) / 2)
    return np.outer(line, line)


def deblurring(kernel):
    def gain(scene):
        blurred = rounded(framed(convolve(scene, kernel[..., None] / kernel.sum())))
        return psnr(framed(scene), sl.deblur(blurred, kernel)) - psnr(framed(scene), blurred / 255)

    return gain


def inpainting(holes_at):
    """The input's holes are black."""

    def gain(scene):
        truth = framed(scene)
        observed = ~holes_at(*np.indices(truth.shape[:2]) * SIDE / len(truth))
        torn = rounded(truth * observed[..., None])
        return psnr(truth, sl.inpaint(torn, observed)) - psnr(truth, torn / 255)

    return gain


def upscaling(kind, scale):
    """Pillow's NEAREST is plain decimation, and its BOX is area averaging."""

    def gain(scene):
        truth = framed(scene)
        shape = (len(truth) // scale,) * 2
        small = rounded(np.dstack([resized(p, shape, kind) for p in np.moveaxis(truth, 2, 0)]))
        ours, bicubic = (sl.upscale(small, scale, method=method) for method in (None, "bicubic"))
        return psnr(truth, ours) - psnr(truth, bicubic)

    return gain


JOBS = {
    "deblur": {
        "Gaussian 0.6": deblurring(gaussian(0.6, 5)),
        "Gaussian 1.5, 10x10": deblurring(gaussian(1.5, 10)),
        "Gaussian 3": deblurring(gaussian(3, 19)),
        "Box, 4x4": deblurring(np.ones((4, 4))),
        "Motion, 11": deblurring(np.eye(11)),
    },
    "inpaint": {
        "70% missing": inpainting(lambda y, x: np.random.default_rng(0).random(x.shape) < 0.7),
        "Scratches": inpainting(lambda y, x: (y + 9 * np.sin(x / 14) + x / 3) % 42 < 4),
        "Large hole": inpainting(lambda y, x: np.hypot(y - 90, x - 75) < 32),
        "Edges and a corner": inpainting(lambda y, x: (x < 8) | (y < 3) | (x + y > 280)),
    },
    "upscale": {
        f"{kind.title()} x{scale}": upscaling(kind, scale)
        for kind in ("BICUBIC", "BOX", "LANCZOS", "NEAREST")
        for scale in (2, 3, 4)
    },
}


def main(data, *only):
    scenes = kinds(data)
    for job in only or JOBS:
        print(f"\n| {job} |", *(f"{name} |" for name in JOBS[job]))
        rows = []
        for name, scene in scenes.items():
            rows.append([gain(scene) for gain in JOBS[job].values()])
            print_row(name, rows[-1])
        print_row("Mean", np.mean(rows, axis=0))
        print_row("Worst", np.min(rows, axis=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
