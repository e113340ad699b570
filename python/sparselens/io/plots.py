"""Figures of a light-field instrument's calibration, and of its volumes."""

from math import isqrt

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure, SubFigure
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from sparselens._arrays import Floats
from sparselens.io.figures import save_figure
from sparselens.io.files import FilePath
from sparselens.io.volumes import Volume
from sparselens.optics import Calibration, Fit

_DEPTH_COLOURS = colormaps["turbo"](np.linspace(0.08, 0.92, 256))
_WHITE_POINT = 99.8
"""The percentile of a projection that is shown at full brightness."""


def draw_calibration(path: FilePath, calibration: Calibration) -> None:
    """The grid, if there is a white frame; and below it the fit, if there is one."""
    heights = [8] * (not calibration.is_rectified) + [3.4] * (calibration.fit is not None)
    figure = Figure((12, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    if not calibration.is_rectified:
        _draw_grid(parts[0], calibration)
    if calibration.fit:
        _draw_fit(parts[-1], calibration.fit)
    save_figure(figure, path)


def _draw_grid(figure: SubFigure, calibration: Calibration) -> None:
    """The centres over the white frame, whole and in two corners."""
    white = np.atleast_3d(calibration.white).mean(axis=2)
    panels = figure.subplot_mosaic("AAB;AAC")
    for name, axes in panels.items():
        axes.imshow(white, cmap="gray")
        axes.plot(*calibration.centres.T[::-1], "r+", markersize=2 if name == "A" else 9)
    (height, width), reach = white.shape, 5 * calibration.pitch
    panels["A"].set_title(f"Pitch {calibration.pitch:.3f} px, rotation {calibration.rotation:.3f}°")
    panels["B"].set(xlim=(-0.5, reach), ylim=(reach, -0.5))
    panels["C"].set(xlim=(width - reach, width - 0.5), ylim=(height - 0.5, height - reach))


def _draw_fit(figure: SubFigure, fit: Fit) -> None:
    if not fit.model.any():
        figure.suptitle("The frame has no clear mean superpixel to fit")
        return
    side = isqrt(fit.model.size)
    measured, fitted = (x.reshape(side, side) for x in (fit.measured, fit.model + fit.black))
    first, second, left, profile = figure.subplots(1, 4)
    for axes, title, values in [(first, "Mean superpixel", measured), (second, "Fitted", fitted)]:
        axes.imshow(values, cmap="gray", vmin=0, vmax=measured.max())
        axes.set_title(title)
    most = np.abs(measured - fitted).max()
    figure.colorbar(
        left.imshow(measured - fitted, cmap="RdBu_r", vmin=-most, vmax=most), ax=left, shrink=0.8
    )
    left.set_title(f"Unexplained: {fit.unexplained:.2%}")
    profile.plot(np.diagonal(measured), ".", label="measured")
    profile.plot(np.diagonal(fitted), label="fitted")
    profile.set(title="Along the diagonal", xlabel="pixel")
    profile.legend()


def draw_volume(path: FilePath, volume: Volume) -> None:
    """The brightest voxel along each axis, coloured by its depth."""
    values, side = volume.values, volume.side_um or 1.0
    depths = np.arange(len(values), dtype=float) if volume.depths_um is None else volume.depths_um
    step = float(depths[1] - depths[0]) if len(depths) > 1 else side
    ends = depths[0] - step / 2, depths[-1] + step / 2
    height, width = (n * side for n in values.shape[1:])
    # To scale, unless the sides would then be too thin or too thick to read.
    deep = float(np.clip(abs(ends[1] - ends[0]), 0.15 * max(height, width), max(height, width)))
    inches = 8 / (max(height, width) + deep)
    figure = Figure(
        ((width + deep) * inches + 2.2, (height + deep) * inches + 1.1), layout="constrained"
    )
    panels = figure.subplot_mosaic(
        "TS;F.", width_ratios=[width, deep], height_ratios=[height, deep]
    )

    scale = Normalize(*sorted(ends))
    colours = _DEPTH_COLOURS[np.rint(255 * scale(depths).data).astype(int), :3]
    top = values.max(axis=0)
    full = float(np.percentile(top, _WHITE_POINT))
    full = full if full > 0.1 * top.max() else float(top.max()) or 1.0

    def show(axes: Axes, light: Floats, hues: Floats, extent: tuple[float, ...]) -> None:
        picture = np.clip(light / full, 0, 1)[..., None] ** 0.8 * hues
        axes.imshow(picture, extent=extent, aspect="auto")  # type: ignore[arg-type]

    show(panels["T"], top, colours[values.argmax(axis=0)], (0, width, height, 0))
    show(panels["S"], values.max(axis=2).T, colours[None], (*ends, height, 0))
    show(panels["F"], values.max(axis=1), colours[:, None], (0, width, *ends[::-1]))
    unit = "µm" if volume.side_um else "pixels"
    label = "depth (plane)" if volume.depths_um is None else "depth (µm)"
    panels["T"].set(xticks=[], ylabel=f"y ({unit})")
    panels["S"].set(yticks=[], xlabel=label)
    panels["F"].set(xlabel=f"x ({unit})", ylabel=label)
    power = 10 ** np.floor(np.log10(width / 4))
    length = max(n * power for n in (1, 2, 5) if n * power <= width / 4)
    bar = AnchoredSizeBar(
        panels["T"].transData,
        length,
        f"{length:g} {unit}",
        "lower right",
        color="white",
        frameon=False,
        size_vertical=height / 150,
    )
    panels["T"].add_artist(bar)
    key = ScalarMappable(scale, ListedColormap(_DEPTH_COLOURS))
    figure.colorbar(key, ax=list(panels.values()), label=label, shrink=0.7)
    save_figure(figure, path)
