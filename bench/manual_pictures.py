"""Draw the manual's pictures, from scikit-image's samples."""

from pathlib import Path

import numpy as np
import sparselens as sl
from PIL import Image
from scipy import ndimage
from skimage import data
from sparselens.io.figures import draw_pictures

FOLDER = Path(__file__).parents[1] / "docs" / "images"


def panels():
    rng = np.random.default_rng(0)
    face, cup = data.astronaut()[30:270, 100:340] / 255, data.coffee()[20:380, 110:470] / 255
    noisy = rng.normal(face, 0.1)
    yield "denoise", {"Noise of 0.1": noisy, "denoise": sl.denoise(noisy)}
    kept = rng.random(face.shape[:2]) < 0.3
    yield (
        "inpaint",
        {"30% of the pixels": face * kept[..., None], "inpaint": sl.inpaint(face, kept)},
    )
    kernel = np.eye(11)
    shaken = rng.normal(ndimage.convolve(face, kernel[..., None] / 11), 0.005)
    yield "deblur", {"Shaken over 11 pixels": shaken, "deblur": sl.deblur(shaken, kernel)}
    yield "compress", {"Original": cup, "0.25 bits a pixel": sl.decompress(sl.compress(cup, 0.25))}
    small = np.asarray(Image.fromarray(data.astronaut()[30:270, 100:340]).resize((80, 80)))
    yield (
        "upscale",
        {"Bicubic": sl.upscale(small, 3, method="bicubic"), "upscale": sl.upscale(small, 3)},
    )
    dark, bright = 0.35 * cup, np.clip(2.2 * cup, 0, 1)
    yield "enhance", {"Too dark": 0.2 * face, "enhance": sl.enhance(0.2 * face)}
    yield "fuse", {"Dark": dark, "Bright": bright, "fuse": sl.fuse([dark, bright])}


for name, pictures in panels():
    draw_pictures(FOLDER / f"{name}.jpg", pictures)
