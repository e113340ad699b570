"""How a version's codec model is learned. Usage: python -m models.train_codec DATA OUTPUT

Stored files depend on a released model, so the output is only for a new version of the format.
"""

import sys

import numpy as np
import sparselens as sl
from common import pictures
from numpy.lib.stride_tricks import sliding_window_view
from sparselens.codec.blocks import make_codec
from sparselens.codec.rate import BIT_WORTH
from sparselens.imageops.colour import grey, to_planes

SIZES = {4: (16, 16, 16), 8: (32, 64, 64), 16: (16, 128, 200), 32: (4, 128, 256)}
"""By side: the classes, the atoms of each, and the cosines that they are made of."""
BUSYNESS = {4: (0.5, 1), 8: (0.3, 1), 16: (0.1, 0.85), 32: (0, 0.6)}
"""The quantiles of contrast between which the encoder tends to choose each size."""
BLOCKS, ROUNDS, STEP = 120_000, 16, 0.07


def examples(planes, side, rng):
    """Borders and the low cosine codes of blocks, less the border's mean, in steps."""
    count = BLOCKS // (2 if side == 32 else 1)
    squares = []
    for plane in planes:
        for pose in range(8):
            windows = sliding_window_view(
                np.rot90(plane.T if pose > 3 else plane, pose), [side + 2] * 2
            )
            n = 1 + count // (8 * len(planes))
            squares.append(
                windows[rng.integers(len(windows), size=n), rng.integers(windows.shape[1], size=n)]
            )
    squares = np.concatenate(squares)
    squares /= STEP * rng.lognormal(0, 0.4, (len(squares), 1, 1))
    contrast = squares.std(axis=(1, 2))
    low, high = np.quantile(contrast, BUSYNESS[side])
    squares = squares[(low <= contrast) & (contrast <= high)]
    outside = np.ones((side + 2, side + 2), bool)
    outside[2:, 2:] = False
    borders = squares[:, outside]
    # The decoder's borders hold the errors of quantisation.
    borders += rng.normal(0, 0.12, borders.shape) + rng.normal(0, 0.04, (len(borders), 1))
    means = borders.mean(axis=1, keepdims=True)
    order = np.argsort(np.add.outer(np.arange(side) ** 1.3, np.arange(side) ** 1.3).ravel())
    cosines = sl.dct_dictionary(side, side**2)[order[: SIZES[side][2]]].astype(np.float32)
    return borders - means, (squares[:, ~outside] - means) @ cosines.T, cosines


def fit_class(borders, blocks, n_atoms):
    weights = 1 / (0.3 + np.sqrt(np.mean(blocks**2, axis=1, keepdims=True))) ** 0.7
    borders, blocks = borders * weights, blocks * weights
    gram = borders.T @ borders
    ridge = (1 + 1e-4 * np.trace(gram) / len(gram)) * np.eye(len(gram), dtype=np.float32)
    predictor = np.linalg.solve(gram + ridge, borders.T @ blocks)
    missed = blocks - borders @ predictor
    covariance = missed.T @ missed
    covariance += len(covariance) / len(blocks) * np.diag(np.diag(covariance))
    atoms = np.linalg.eigh(covariance)[1].T[::-1][:n_atoms]
    return predictor @ atoms.T, atoms


def cost(borders, blocks, predictor, atoms):
    """The encoder's rough cost, less the blocks' energy."""
    codes = blocks @ atoms.T
    sizes = np.abs(codes - borders @ predictor)
    bits = 2.5 + 2.4 * np.sqrt(sizes) + 0.25 * np.sqrt(np.arange(len(atoms), dtype=np.float32))
    return np.sum(np.minimum(sizes**2, 0.06 + BIT_WORTH * bits) - codes**2, axis=1)


def learn_classes(planes, side, rng):
    """Lloyd's algorithm, from classes of equal size by the direction of the blocks' gradients."""
    count, n_atoms, _ = SIZES[side]
    borders, blocks, cosines = examples(planes, side, rng)
    down, across = np.gradient((blocks @ cosines).reshape(-1, side, side), axis=(1, 2))
    moments = np.sum((across + 1j * down) ** 2, axis=(1, 2))
    directed = np.abs(moments) > 0.25 * np.sum(down**2 + across**2, axis=(1, 2))
    ranks = np.argsort(np.argsort(np.angle(moments[directed] * np.exp(0.3j))))
    kinds = np.zeros(len(blocks), int)
    kinds[directed] = 1 + ranks * (count - 1) // len(ranks)
    for _ in range(ROUNDS):
        classes = [
            fit_class(borders[kinds == k], blocks[kinds == k], n_atoms) for k in range(count)
        ]
        kinds = np.argmin([cost(borders, blocks, *one) for one in classes], axis=0)
    predictors, atoms = map(np.array, zip(*classes, strict=True))
    return {f"predictors{side}": predictors, f"atoms{side}": atoms @ cosines}


def learn_odds(arrays, planes, rng):
    for _ in range(4):
        codec, counts = make_codec(arrays), 0
        for index in rng.choice(len(planes), 120, replace=False):
            encoder = codec.encoder(np.ascontiguousarray(planes[index]))
            encoder.encode(STEP * rng.lognormal(0, 0.6), BIT_WORTH, True)
            counts = counts + encoder.counts()
        arrays["odds"] = np.clip(65536 * (counts[:, 0] + 1) / (counts.sum(axis=1) + 2), 256, 65280)
    return arrays["odds"].astype(np.uint16)


def main(data, output):
    rng, colours = np.random.default_rng(0), pictures(data, "t91")
    planes = [grey(p).astype(np.float32) - 0.5 for p in pictures(data, "train400") + colours]
    arrays = {"odds": np.zeros(0)}
    for side in SIZES:
        arrays |= {k: v.astype(np.float16) for k, v in learn_classes(planes, side, rng).items()}
    arrays["odds"] = learn_odds(arrays, planes + [to_planes(p)[1] for p in colours[::2]], rng)
    credit = "Trained on Berkeley crops (Martin et al.) and the 91 images of Yang et al."
    np.savez(output, credit=credit, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
