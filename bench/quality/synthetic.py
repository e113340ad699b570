"""Recovery of planted atoms, and of codes from few bits. Usage: python -m quality.synthetic"""

import numpy as np
import sparselens as sl
from reference.synthetic import middles, planted, recovered, sparse_codes, unit_rows

LIMITS = {1: 1.6, 2: 2.0, 3: 2.34, 4: 2.68}
"""The range of the best uniform quantiser for unit Gaussian values."""


def quantised_row(measurements, noise):
    rng = np.random.default_rng(100)
    truth, atoms = (
        unit_rows(sparse_codes(rng, 500, 256, 8)),
        rng.standard_normal((256, measurements)),
    )
    measured = rng.normal(truth @ atoms, noise)
    cells = []
    for bits, limit in LIMITS.items():
        bounds = sl.quantise(measured, bits, limit=limit)
        exact = sl.omp(
            middles(*bounds, 2 * limit / 2**bits), atoms, 8, rule="forward"
        ).codes.toarray()
        estimates = (
            unit_rows(exact) if bits == 1 else exact,
            sl.recover_quantised(*bounds, atoms, 8).codes,
        )
        before, after = (
            -10 * np.log10(np.sum(np.square(x - truth)) / len(truth)) for x in estimates
        )
        cells.append(f"{after:.1f} (+{after - before:.1f}) |")
    print(f"| {measurements} | {noise} |", *cells)


def main():
    trials = [planted(seed) for seed in range(100, 150)]
    shares = [recovered(atoms, sl.ksvd(x, 50, 3, n_iter=80).dictionary) for x, atoms in trials]
    print(f"K-SVD recovers {np.mean(shares):.2%} of the atoms, and {min(shares):.0%} at worst\n")
    print("| Measurements | Noise |", *(f"{bits} bits |" for bits in LIMITS))
    for measurements, noise in [(64, 0), (128, 0), (256, 0), (128, 0.1)]:
        quantised_row(measurements, noise)


if __name__ == "__main__":
    main()
