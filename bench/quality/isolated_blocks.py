"""The DLIS paper's Table 1, on blocks without crosstalk.

Usage: python -m quality.isolated_blocks DATA [PART OF A TRAINING'S NAME]
"""

import sys

import numpy as np
import sparselens as sl
from common import held_out_objects, training_blocks
from reference.quality import psnr
from sparselens._arrays import from_blocks, to_blocks
from sparselens.optics import Camera, Response

SNRS, DRAWS, ITERATIONS = (40, 50, 60, 70), 10, 100
MATRIX = Camera.reference().response().matrix


def block_lasso(dictionary, free_mean):
    """The paper's reconstruction: one lasso for each block, given the true noise."""
    atoms = np.vstack([np.ones(1600), dictionary]) if free_mean else dictionary
    weights = np.r_[1 - free_mean, np.ones(len(atoms) - 1)]
    basis = np.linalg.svd(MATRIX, full_matrices=False)[0][:, :700]
    prepared = sl.PreparedDictionary(atoms, basis.T @ MATRIX)

    def solve(sensor, noise):
        codes = prepared.lasso(
            to_blocks(sensor, 52).reshape(121, -1) @ basis, 8 * noise**2, weights=weights
        ).codes
        return from_blocks((codes @ atoms).reshape(11, 11, -1), 40)

    return solve


def block_wiener(blocks):
    """With the covariance of the training blocks, given the true noise."""
    mean, covariance = blocks.mean(), np.cov(blocks.T)
    values, basis = np.linalg.eigh(MATRIX @ covariance @ MATRIX.T)
    back = basis.T @ MATRIX @ covariance

    def solve(sensor, noise):
        seen = (to_blocks(sensor, 52).reshape(121, -1) - mean * MATRIX.sum(axis=1)) @ basis
        return from_blocks((mean + seen / (values + noise**2) @ back).reshape(11, 11, -1), 40)

    return solve


def print_scores(name, solve, objects, isolated):
    """Image 08 over many draws of noise, and the mean of all five over one."""
    cells = []
    clean = [isolated.forward(truth) for truth in objects]
    for snr in SNRS:

        def score(image, seed, snr=snr):
            noise = np.sqrt(np.mean(clean[image] ** 2)) * 10 ** (-snr / 20)
            sensor = np.random.default_rng(seed).normal(clean[image], noise)
            return psnr(objects[image], solve(sensor, noise))

        first = [score(0, seed) for seed in range(DRAWS)]
        mean = np.mean([first[0]] + [score(image, 0) for image in range(1, len(objects))])
        cells.append(f"{np.mean(first):.2f} ± {np.std(first, ddof=1):.2f} ({mean:.2f}) |")
    print(f"| {name} |", *cells, flush=True)


def main(data, only=""):
    blocks, objects = training_blocks(data, 40), held_out_objects(data)
    isolated = Response.from_matrix(MATRIX)
    unit = MATRIX / np.linalg.norm(MATRIX, axis=1, keepdims=True)
    solvers = {"Wiener, with the blocks' covariance": block_wiener(blocks)}

    print("| Training | Coherence | ‖AΦ‖ | Unused atoms |\n|---|---|---|---|")
    for name, options in {
        "Stable, δ = 0.001": {},
        "Stable, δ = 0": {"delta": 0},
        "Stable, δ = 0.001, p = 4": {"p": 4},
        "Literal, δ = 0.001": {"literal": True},
        "Literal, δ = 0": {"literal": True, "delta": 0},
    }.items():
        if only not in name:
            continue
        before, after = (
            sl.dlis(blocks, MATRIX, 1600, n_iter=n, **options) for n in (0, ITERATIONS)
        )
        coherence = " → ".join(f"{sl.coherence(MATRIX, m.dictionary):.2f}" for m in (before, after))
        norm = " → ".join(f"{np.linalg.norm(m.dictionary @ unit.T):.0f}" for m in (before, after))
        print(f"| {name} | {coherence} | {norm} | {after.history['unused'][-1]} |", flush=True)
        solvers[name] = block_lasso(after.dictionary, "literal" not in options)
    for method in ("wiener", "dlis", "default"):
        solvers[f"`--method {method}`"] = lambda sensor, _, method=method: sl.reconstruct(
            sensor, camera=isolated, method=method
        )

    print("\n| Method |", *(f"{snr} dB |" for snr in SNRS), "\n" + "|---" * (len(SNRS) + 1) + "|")
    for name, solve in solvers.items():
        print_scores(name, solve, objects, isolated)


if __name__ == "__main__":
    main(*sys.argv[1:])
