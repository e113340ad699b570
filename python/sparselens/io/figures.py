"""Figures for people to look at. The extension picks the format, such as PNG, PDF or SVG."""

from collections.abc import Mapping
from math import ceil, isqrt, prod, sqrt
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sparselens._arrays import Floats
from sparselens._model import Model, Weights
from sparselens.inverse.priors.network import CELL, SparsePrior
from sparselens.io.files import FilePath, writing
from sparselens.learn import CoupledDictionary, CoupledModel, LearnedDictionary
from sparselens.optics import Calibration


def draw_pictures(path: FilePath, pictures: Mapping[str, Floats]) -> None:
    """Pictures side by side, under their titles."""
    figure = Figure((3.2 * len(pictures), 3.5), layout="constrained")
    for axes, (title, picture) in zip(
        figure.subplots(1, len(pictures)), pictures.items(), strict=True
    ):
        axes.imshow(np.clip(picture, 0, 1), cmap="gray", vmin=0, vmax=1)
        axes.set_title(title)
        axes.set_axis_off()
    save_figure(figure, path)


def draw_atoms(path: FilePath, model: Model, count: int) -> None:
    """A mosaic of atoms, each at full contrast. A prior's are drawn as they reach the picture."""
    if isinstance(model, Calibration) or model.about.get("method") == "cnn":
        raise ValueError("this file has no atoms to draw")
    if isinstance(model, SparsePrior):
        cells = np.einsum("slabkf,sfp->slkabp", model.synthesis, model.readout[0])
        atoms = cells.reshape(-1, 3, 3, CELL, CELL).swapaxes(2, 3).reshape(-1, 9 * CELL**2)
    elif isinstance(model, Weights):
        atoms = model.arrays[0].reshape(len(model.arrays[0]), -1)
    elif isinstance(model, CoupledModel):
        atoms = model.high[0] @ model.synthesis[0, -model.high.shape[2] :]
    else:
        assert isinstance(model, CoupledDictionary | LearnedDictionary)
        atoms = model.high if isinstance(model, CoupledDictionary) else model.dictionary
    shown = atoms[np.linspace(0, len(atoms) - 1, min(count, len(atoms))).astype(int)]
    shown = shown / (np.abs(shown).max(axis=1, keepdims=True) + 1e-30)
    side = isqrt(shown.shape[1])
    figure = Figure((8, 8.3), layout="constrained")
    axes = figure.subplots()
    tile = model.about.get("shape", [side, side])
    if prod(tile) == shown.shape[1]:
        tiles = shown.reshape(len(shown), *tile[:2], -1).mean(axis=3)
        axes.imshow(_mosaic(tiles), cmap="gray", interpolation="nearest")
        axes.set_axis_off()
    else:
        axes.imshow(shown, cmap="gray", interpolation="nearest", aspect="auto")
        axes.set(xlabel="feature", ylabel="atom")
    axes.set_title(f"{len(shown)} of {len(atoms)} atoms")
    save_figure(figure, path)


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
    save_figure(figure, path)


def draw_spectra(path: FilePath, truth: Floats, result: Floats, centres: Floats | None) -> None:
    """The spectra of three pixels, chosen by their error, and the error in each band."""
    truth, result = (np.ma.masked_invalid(x.reshape(-1, x.shape[2])) for x in (truth, result))
    bands = np.arange(truth.shape[1]) if centres is None else centres
    squares = (truth - result) ** 2
    errors = squares.mean(axis=1)
    order = np.ma.argsort(errors)[: errors.count()]
    figure = Figure((12, 4.2), layout="constrained")
    spectra, by_band = figure.subplots(1, 2)
    for colour, (name, rank) in enumerate(
        {"median": 0.5, "99th centile": 0.99, "worst": 1}.items()
    ):
        pixel = order[round(rank * (len(order) - 1))]
        spectra.plot(bands, truth[pixel], f"C{colour}", label=f"{name} pixel")
        spectra.plot(bands, result[pixel], f"C{colour}.", markersize=4)
    spectra.set_title("Reference (lines) and result (dots)")
    spectra.legend()
    by_band.plot(bands, np.ma.sqrt(squares.mean(axis=0)), marker=".")
    by_band.set(title="RMS error", ylim=0)
    for axes in (spectra, by_band):
        axes.set_xlabel("band" if centres is None else "wavelength")
    save_figure(figure, path)


def draw_confusion(path: FilePath, counts: list[list[int]], classes: list[str]) -> None:
    side = min(24, 4 + 0.35 * len(classes))
    figure = Figure((side, side), layout="constrained")
    axes, table = figure.subplots(), np.array(counts)
    axes.imshow(table / np.maximum(table.sum(axis=1, keepdims=True), 1), cmap="Blues", vmax=1.6)
    for row, column in np.argwhere(table):
        axes.text(column, row, str(table[row, column]), ha="center", va="center")
    names = [str(name) for name in classes]
    axes.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true", title="Held out")
    save_figure(figure, path)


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
    save_figure(figure, path)


def _mosaic(tiles: Floats) -> Floats:
    """Tiles in a near-square grid, with blank lines between them."""
    columns = ceil(sqrt(len(tiles)))
    spare = -len(tiles) % columns
    padded = np.pad(tiles, [(0, spare), (0, 1), (0, 1)], constant_values=np.nan)
    grid = padded.reshape(-1, columns, *padded.shape[1:]).swapaxes(1, 2)
    return grid.reshape(-1, columns * padded.shape[2])[:-1, :-1]


def save_figure(figure: Figure, path: FilePath) -> None:
    with writing(path) as file:
        figure.savefig(file, format=Path(path).suffix.lstrip(".").lower() or "png", dpi=110)
