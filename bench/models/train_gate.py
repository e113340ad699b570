"""How the gate of `upscale` is learned. Usage: python -m models.train_gate DATA OUTPUT

It learns from photographs, fluorescence and drawn pictures, each reduced in one of several ways.
The loss is the gain over bicubic interpolation in dB, with a penalty wherever that is negative.
"""

import io
import sys
from pathlib import Path

import numpy as np
import sparselens as sl
import torch
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter, median_filter
from sparselens._model import Weights
from sparselens.apps.paired.gate import PATCH, Shares, described, peaks_of
from sparselens.apps.paired.upscale import choose_upscaler, estimate_by_stages
from sparselens.imageops.colour import LUMA, luma
from sparselens.imageops.orientation import oriented
from sparselens.imageops.resampling import resized, zoomed
from sparselens.io.images import images_in
from torch.nn import functional

CREDIT = (
    "Trained on the Berkeley segmentation set (Martin et al.), the 91 pictures of Yang et al., "
    "W2S (Zhou et al.), and drawn pictures"
)
PATCHES, WIDTH, CHOICES, FAVOUR = 512, 32, 10, 25
REDUCTIONS = {"BICUBIC": 0.32, "BOX": 0.18, "LANCZOS": 0.18, "NEAREST": 0.2, "corner": 0.12}
FOLDERS = ["images/train400", "images/t91", "fluorescence/w2s/truth", "fluorescence/w2s/noisy"]


def photograph(rng, side, pictures):
    picture = pictures[rng.integers(len(pictures))]
    zoom = max(rng.choice([0.7, 1, 1, 1, 1, 1.4]), side / min(picture.shape[:2]))
    extent = min(round(side / zoom), *picture.shape[:2])
    top, left = (rng.integers(n - extent + 1) for n in picture.shape[:2])
    return reduced(picture[top : top + extent, left : left + extent], side, "LANCZOS")


def drawing(rng, side):
    """Text, lines or flat shapes, with smooth edges or hard ones."""
    fine, kind, pure = rng.choice([1, 3]), rng.integers(3), rng.random() < 0.3

    def colour():
        return tuple((255 * rng.integers(0, 2, 3) if pure else rng.integers(0, 256, 3)).tolist())

    picture, ink = Image.new("RGB", (fine * side,) * 2, colour()), colour()
    draw, size = ImageDraw.Draw(picture), int(fine * 8 * 6 ** rng.random())
    if kind == 0:
        font = ImageFont.load_default(size)
        for top in range(0, fine * side, size * 4 // 3):
            line = "".join(rng.choice(list("abcdefghiklmnoprstuw  AEHT"), 2 * fine * side // size))
            draw.text((1, top), line, ink, font)
    for _ in range(rng.integers(2, 16) if kind else 0):
        corners = rng.integers(0, fine * side, (3, 2))
        box, width = np.sort(corners[:2], 0).ravel().tolist(), int(rng.integers(1, 4) * fine)
        options = {"outline": ink, "width": width} if kind == 1 else {"fill": colour()}
        shape = rng.choice([draw.rectangle, draw.ellipse, draw.polygon])
        shape(corners.ravel().tolist() if shape == draw.polygon else box, **options)
    return np.array(picture.resize((side, side), Image.Resampling.BOX)) / 255


def pattern(rng, side):
    y, x = np.indices((side, side)) + rng.integers(0, 12, (2, 1, 1))
    noise, cell, angle = rng.normal(size=x.shape), rng.integers(1, 17), rng.uniform(0, np.pi)
    along = x * np.cos(angle) + y * np.sin(angle)
    specks = (rng.random(x.shape) < 10 ** rng.uniform(-3, -1.5)) * noise**2
    makers = [
        lambda: gaussian_filter(noise, 0.3 * 15 ** rng.random(2)),
        lambda: gaussian_filter(noise, rng.uniform(1, 8)) > 0,
        lambda: gaussian_filter(specks, 0.4 * 8 ** rng.random()),
        lambda: along + rng.normal() * (x - side / 3) ** 2 / side,
        lambda: (x // cell + rng.integers(2) * (y // cell)) % 2,
        lambda: np.sin(2 * np.pi * along / (3 * 8 ** rng.random())),
        lambda: np.cos((x**2 + y**2) / side / rng.uniform(1, 8)),
        lambda: median_filter(rng.integers(0, 6, (side + 12,) * 2), 2)[y // cell, x // cell],
    ]
    values = rng.choice(makers)().astype(float)
    margin = rng.choice([0, 0.15])
    return margin + (1 - 2 * margin) * (values - values.min()) / (np.ptp(values) or 1)


def spoiled(rng, picture):
    """Blurred, darkened, noisy or compressed, each now and then."""
    if rng.random() < 0.25:
        picture = gaussian_filter(picture, 0.4 * 8 ** rng.random(), axes=(0, 1))
    if rng.random() < 0.2:
        picture = picture * 30 ** -rng.random()
    if rng.random() < 0.3:
        picture = rng.normal(picture, 0.001 * 100 ** rng.random())
    if rng.random() < 0.15:
        file, stored = io.BytesIO(), np.uint8(255 * picture.clip(0, 1) + 0.5)
        Image.fromarray(stored).save(file, "JPEG", quality=int(rng.integers(10, 90)))
        picture = np.array(Image.open(file)) / 255
    return picture


def reduced(picture, side, how):
    planes = [resized(plane, (side, side), how) for plane in np.atleast_3d(picture).T]
    return np.stack(planes).T.reshape(side, side, *picture.shape[2:])


def any_example(rng, sets):
    scale, source = int(rng.integers(2, 5)), rng.choice(6, p=[0.22, 0.2, 0.06, 0.04, 0.2, 0.28])
    side = rng.choice([6, 12, 24, 180 // scale], p=[0.04, 0.06, 0.15, 0.75])
    if source < len(sets):
        truth = photograph(rng, side * scale, sets[source])
    else:
        truth = (drawing, pattern)[source - len(sets)](rng, side * scale)
    plain = source < 2 and rng.random() < 0.5
    truth = truth if plain else spoiled(rng, truth)
    return example(rng, truth, scale, plain and side > 24, PATCHES) or any_example(rng, sets)


def large_example(rng, sets):
    """Most of a photograph, seen through as many patches as in use."""
    pictures, scale = sets[rng.integers(2)], int(rng.choice([2, 2, 3, 4]))
    picture = pictures[rng.integers(len(pictures))]
    side = int(min(*picture.shape[:2], 300) * rng.uniform(0.8, 1)) // scale * scale
    top, left = (rng.integers(n - side + 1) for n in picture.shape[:2])
    return example(rng, picture[top : top + side, left : left + side], scale, True, 4 * PATCHES)


def example(rng, truth, scale, plain, count):
    """The gate's inputs; the products of bicubic's error and the terms; and whether it is usual."""
    truth, side = oriented(truth, rng.integers(8)), len(truth) // scale
    levels = 255 if rng.random() < 0.85 else 65535
    truth = np.atleast_3d(luma(truth) if rng.random() < 0.5 else truth)
    truth = np.round(levels * truth.clip(0, 1)) / levels
    how = rng.choice(list(REDUCTIONS), p=list(REDUCTIONS.values()))
    small = truth[::scale, ::scale] if how == "corner" else reduced(truth, side, how)
    small = np.float32(np.round(levels * small.clip(0, 1)) / levels)

    planes = np.moveaxis(small, 2, 0)
    plane = small @ LUMA if len(planes) == 3 else planes[0]
    model, start = choose_upscaler(scale, None, None)[1], zoomed(plane, scale)
    estimate, peaks = estimate_by_stages(start, model, "default", 1), peaks_of(plane)
    linear = plane - zoomed(estimate, 1 / scale), peaks, peaks_of(peaks)
    terms = [term[None] for term in (estimate - start, *(zoomed(x, scale) for x in linear))]
    terms.append(np.stack([zoomed(peaks_of(one - plane), scale) for one in planes]))
    bicubic, truth = np.stack([zoomed(one, scale) for one in planes]), np.moveaxis(truth, 2, 0)
    # Overshoot beyond black and white is clipped, and costs nothing.
    counted = ~((truth == 0) & (bicubic < 0) | (truth == 1) & (bicubic > 1))
    rows = np.stack([(counted * x).ravel() for x in (bicubic - truth, *terms)])
    products, (patches, facts) = rows @ rows.T, described(small, scale, count)
    if products[0, 0] < 1e-8 or not patches.any():
        return None
    patches = np.resize(patches, (count, PATCH**2)).astype(np.float16)
    return patches, facts, products / products[0, 0], plain and how == "BICUBIC"


def pooled(weights, patches, facts):
    """The first half of `shares_for`, for a batch of pictures."""
    filters, inner, inner_bias = weights[:3]
    norms = patches.norm(dim=2)
    sizes = (patches / (norms[..., None] + 1e-20) @ filters).abs()
    votes = functional.normalize(torch.stack([norms, norms**2], 1), 1, 2, 1e-30)
    means = [(votes @ sizes**2 + 1e-6).log(), votes @ (sizes @ inner + inner_bias).relu()]
    return torch.cat([torch.cat(means, 1).flatten(1), facts], 1)


def new_head(inputs):
    """Its choices start on the way from bicubic interpolation to the model's own result."""
    width, choices = 3 * WIDTH, 0.1 * torch.randn(CHOICES, len(Shares._fields))
    choices[:, :2] += torch.linspace(0, 1, CHOICES)[:, None]
    hidden = [0.03 * torch.randn(inputs, width), torch.full((width,), 0.2)]
    return [*hidden, 0.03 * torch.randn(width, CHOICES), torch.zeros(CHOICES), choices]


def fit(weights, inputs_of, products, usual, steps, batch, favour):
    """Adam on `weights`, which end with the head. Usual pictures count `favour` times more."""
    optimiser = torch.optim.AdamW([w.requires_grad_() for w in weights], weight_decay=0.05)
    outer, outer_bias, last, last_bias, choices = weights[-5:]
    history = []
    for step in range(steps):
        rows = torch.randint(len(products), (batch,))
        scores = (inputs_of(rows) @ outer + outer_bias).relu() @ last + last_bias
        shares = scores.softmax(1) @ choices
        mix = functional.pad(shares, (1, 0), value=1).double()
        gains = -10 * torch.einsum("bi,bij,bj->b", mix, products[rows], mix).log10()
        harm = functional.softplus(-gains, 15)
        loss = 8 * harm + 3 * harm**2 - (1 + favour * usual[rows]) * gains.clamp(max=6)
        optimiser.zero_grad()
        loss.mean().backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimiser.param_groups[0]["lr"] = 4e-3 * min(1, (step + 1) / 200) * (1 - step / steps)
        optimiser.step()
        history.append(gains.mean().item())
    return [w.detach() for w in weights], history


def tensors(examples):
    return [torch.tensor(np.array(part)) for part in zip(*examples, strict=True)]


def train_filters(examples):
    patches, facts, products, usual = tensors(examples)
    # Cosines are a start from which the shape of the spectrum can be read.
    cosines = torch.tensor(sl.dct_dictionary(PATCH, PATCH**2)[1:], dtype=torch.float32)
    filters = 3 * cosines[torch.randperm(len(cosines))[:WIDTH]].T.clone()
    weights = [filters, 0.3 * torch.randn(WIDTH, WIDTH), torch.zeros(WIDTH)]
    weights += new_head(4 * WIDTH + facts.shape[1])

    def inputs_of(rows):
        return pooled(weights, patches[rows].float(), facts[rows])

    return fit(weights, inputs_of, products, usual, 6000, 64, 4)[0][:3]


def train_head(filters, examples):
    """Once the filters are fixed, steps are cheap and the head's inputs can be standardised."""
    inputs, products, usual = tensors(
        (pooled(filters, *(x.float() for x in tensors([one[:2]])))[0].numpy(), *one[2:])
        for one in examples
    )
    mean, spread = inputs.mean(0), inputs.std(0) + 1e-3
    inputs, head = (inputs - mean) / spread, new_head(inputs.shape[1])

    def inputs_of(rows):
        return functional.dropout(inputs[rows], 0.03)

    head, history = fit(head, inputs_of, products, usual, 8000, 384, FAVOUR)
    head[:2] = head[0] / spread[:, None], head[1] - (mean / spread) @ head[0]
    history = np.array(history[::100], [("gain_db", np.float32)])
    return Weights.of([w.numpy() for w in (*filters, *head)], history, job="gate", credit=CREDIT)


def read_sets(data):
    sets = [list(map(sl.io.read_image, images_in(Path(data, name)))) for name in FOLDERS]
    return [[np.float32(picture / max(1, picture.max())) for picture in one] for one in sets]


def main(data, output):
    rng, sets = np.random.default_rng(0), read_sets(data)
    torch.manual_seed(0)
    examples = [any_example(rng, sets) for _ in range(20_000)]
    filters = train_filters(examples)
    examples += [large_example(rng, sets) for _ in range(8000)]
    sl.save(train_head(filters, examples), output)


if __name__ == "__main__":
    main(*sys.argv[1:])
