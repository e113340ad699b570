"""Figures for people to look at. The extension picks the format, such as PNG, PDF or SVG."""

from collections.abc import Mapping
from math import ceil, isqrt, sqrt
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sparselens._arrays import Floats
from sparselens.inverse.prior import CELL, SparsePrior
from sparselens.io.files import FilePath, writing
from sparselens.io.models import Model


def draw_pictures(path: FilePath, pictures: Mapping[str, Floats]) -> None:
    """Grey pictures side by side, under their titles."""
    figure = Figure((3.2 * len(pictures), 3.5), layout="constrained")
    for axes, (title, picture) in zip(
        figure.subplots(1, len(pictures)), pictures.items(), strict=True
    ):
        axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title)
        axes.set_axis_off()
    _save(figure, path)


def draw_atoms(path: FilePath, model: Model, count: int) -> None:
    """A mosaic of atoms, each at full contrast. A prior's are drawn as they reach the picture."""
    if isinstance(model, SparsePrior):
        cells = np.einsum("slabkf,sfp->slkabp", model.synthesis, model.readout)
        atoms = cells.reshape(-1, 3, 3, CELL, CELL).swapaxes(2, 3).reshape(-1, 9 * CELL**2)
    else:
        atoms = model.dictionary
    shown = atoms[np.linspace(0, len(atoms) - 1, min(count, len(atoms))).astype(int)]
    shown = shown / (np.abs(shown).max(axis=1, keepdims=True) + 1e-30)
    side = isqrt(shown.shape[1])
    figure = Figure((8, 8.3), layout="constrained")
    axes = figure.subplots()
    if side**2 == shown.shape[1]:
        axes.imshow(_mosaic(shown.reshape(-1, side, side)), cmap="gray", interpolation="nearest")
        axes.set_axis_off()
    else:
        axes.imshow(shown, cmap="gray", interpolation="nearest", aspect="auto")
        axes.set(xlabel="feature", ylabel="atom")
    axes.set_title(f"{len(shown)} of {len(atoms)} atoms")
    _save(figure, path)


def draw_history(path: FilePath, model: Model) -> None:
    names = model.history.dtype.names or ()
    figure = Figure((7, 1 + 1.8 * len(names)), layout="constrained")
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    # Long runs are noisy from batch to batch, so draw the means of groups.
    steps = np.arange(1, len(model.history) + 1)
    groups = np.array_split(steps, min(len(steps), 300)) if len(steps) else []
    for axes, name in zip(panels, names, strict=True):
        means = [model.history[name][group - 1].mean() for group in groups]
        axes.plot([group.mean() for group in groups], means, marker=".", markersize=3)
        axes.set_ylabel(name)
    panels[-1].set_xlabel("iteration")
    _save(figure, path)


def draw_response(path: FilePath, blocks: Floats) -> None:
    """The light of three points on the 3x3 superpixels, and the own superpixel's spectrum."""
    pixels, samples = map(isqrt, blocks.shape[2:])
    middle, last = samples // 2, samples - 1
    points = {"centre": (middle, middle), "right edge": (middle, last), "corner": (last, last)}
    figure = Figure((14, 3.6), layout="constrained")
    *panels, spectrum = figure.subplots(1, len(points) + 1)
    for axes, (name, (i, j)) in zip(panels, points.items(), strict=True):
        light = (
            np.abs(blocks[..., i * samples + j]).reshape(9, pixels, pixels) / np.abs(blocks).max()
        )
        drawn = axes.imshow(_mosaic(np.maximum(light, 1e-6)), norm="log", vmin=1e-6, vmax=1)
        axes.set_title(f"A point at a lenslet's {name}")
        axes.set_axis_off()
    figure.colorbar(drawn, ax=panels, label="relative intensity")
    values = np.linalg.svd(blocks[1, 1], compute_uv=False)
    spectrum.loglog(np.arange(1, len(values) + 1), values)
    spectrum.set(title="Singular values, own superpixel", xlabel="index")
    _save(figure, path)


def _mosaic(tiles: Floats) -> Floats:
    """Square tiles in a near-square grid, with blank lines between them."""
    columns = ceil(sqrt(len(tiles)))
    spare = -len(tiles) % columns
    padded = np.pad(tiles, [(0, spare), (0, 1), (0, 1)], constant_values=np.nan)
    side = padded.shape[1]
    return (
        padded.reshape(-1, columns, side, side).swapaxes(1, 2).reshape(-1, columns * side)[:-1, :-1]
    )


def _save(figure: Figure, path: FilePath) -> None:
    with writing(path) as file:
        figure.savefig(file, format=Path(path).suffix.lstrip(".").lower() or "png", dpi=110)
