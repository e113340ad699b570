"""Draw the manual's pictures from scikit-image's samples, and given DATA the real capture's too."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import sparselens as sl
from PIL import Image
from real_captures import MICROSCOPES, real_capture
from scipy import ndimage
from skimage import data
from sparselens.io.figures import draw_pictures
from sparselens.io.plots import draw_volume
from sparselens.io.volumes import Volume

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


def sea_urchin(data):
    """The raw frame beside what `show volume` draws."""
    frame, options = real_capture(data, "seaurchin", whole=True)
    volume = sl.reconstruct(frame, **options)
    with TemporaryDirectory() as folder:
        path = Path(folder, "volume.png")
        draw_volume(path, Volume(volume, options["depths"], options["camera"].sample_um))
        drawn = Image.open(path).convert("RGB")
    part = frame[MICROSCOPES["seaurchin"][0]]
    raw = Image.fromarray(np.uint8(255 * np.clip(part / np.percentile(part, 99.8), 0, 1) ** 0.8))
    sheet = Image.new("RGB", (drawn.height + drawn.width, drawn.height), "white")
    sheet.paste(raw.resize((drawn.height - 20,) * 2, Image.Resampling.LANCZOS), (0, 10))
    sheet.paste(drawn, (drawn.height, 0))
    sheet.thumbnail((1500, 1500))
    sheet.save(FOLDER / "seaurchin.jpg", quality=85)


if __name__ == "__main__":
    for name, pictures in panels():
        draw_pictures(FOLDER / f"{name}.jpg", pictures)
    if sys.argv[1:]:
        sea_urchin(sys.argv[1])
