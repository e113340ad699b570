"""`calibrate`, `views` and `refocus`, and the options of raw frames."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import sparselens as sl
from sparselens._notes import collecting_notes, note
from sparselens.cli.options import CameraFile, Output, Threads, Variable
from sparselens.cli.runner.batch import Batch, over_pictures
from sparselens.cli.runner.folders import plot_beside, protect

if TYPE_CHECKING:
    from sparselens._arrays import Floats
    from sparselens.io.picture import Picture
    from sparselens.io.stacks import Result
    from sparselens.io.tasks import Task
    from sparselens.optics import Calibration, Fit

Frame = Annotated[
    Path, Argument(help="A raw frame, or else a rectified sensor image; or a folder of them.")
]
White = Annotated[Path | None, Option(help="For a raw frame: a picture of an evenly lit field.")]
Dark = Annotated[Path | None, Option(help="A picture without light, at the same exposure.")]
CalibrationFile = Annotated[
    Path | None, Option("--calibration", help="In place of --white, what `calibrate` wrote.")
]
Depths = Annotated[
    str | None, Option(help="FROM:TO:STEP in µm, away from the lens, as in --depths=-5:5:0.5.")
]


def calibrate(
    output: Annotated[Path, Option("--output", "-o", help="The calibration file to write.")],
    white: Annotated[
        Path | None,
        Argument(help="A picture of an evenly lit field. Leave it out for rectified frames."),
    ] = None,
    dark: Dark = None,
    camera: Annotated[
        Path | None, Option(help="A camera's TOML file, whose optics to fit.")
    ] = None,
    sample: Annotated[
        Path | None, Option(help="A frame of a scene with some detail, to fit the pupil's phase.")
    ] = None,
    plot: Annotated[
        Path | None,
        Option(help="Where to draw the grid and the fit. By default, beside the output."),
    ] = None,
    variable: Variable = None,
    threads: Threads = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures, and every centre.")] = False,
) -> None:
    """Measure the grid of lenslets, and with a camera fit its optics."""
    from sparselens.io.frames import read_first, read_mean
    from sparselens.io.plots import draw_calibration

    plot = plot_beside(output, "grid" if white else "fit", plot)
    protect((output, plot), white, dark, camera, sample)
    lit, unlit = (read_mean(path, variable) if path else None for path in (white, dark))
    scene = read_first(sample, variable) if sample else None
    with collecting_notes() as notes:
        found = sl.calibrate(lit, unlit, camera=camera, sample=scene, n_threads=threads)
    # The sample is read more than once.
    for one in {str(one): one for one in notes}.values():
        note(one)
    draw_calibration(plot, found)
    sl.save(found, output)
    facts: dict[str, Any] = {}
    lines = []
    if white:
        kind = "hexagonal" if found.hexagonal else "square"
        facts = {name: getattr(found, name) for name in ("pitch", "rotation", "vignetting")}
        facts |= {"grid": kind, "dark": float(found.dark.mean()), "centres": found.centres.tolist()}
        lines += [
            f"A {kind} grid of {len(found.centres)} lenslets: pitch {found.pitch:.3f} pixels, "
            f"rotation {found.rotation:.3f} degrees",
            f"The dimmest have {found.vignetting:.0%} of the brightest's light",
        ]
    if fit := found.fit:
        drawn, fitted = ({key: pair[k] for key, pair in fit.values().items()} for k in (0, 1))
        facts |= {
            "drawn": drawn,
            "fitted": fitted,
            "black": fit.black,
            "unexplained": fit.unexplained,
        }
        lines.append(describe(fit))
        if fit.scene is None:
            lines.append(
                "Only a frame with detail shows the pupil's phase, so each frame will be fitted "
                "for it. Give one as --sample to do that once."
            )
    print(json.dumps(facts) if as_json else "\n".join([*lines, f"Wrote {output} and {plot}"]))


def describe(fit: "Fit") -> str:
    found = "are as drawn" if fit.is_as_drawn else "were fitted"
    return f"The optics {found}:\n{fit}"


@over_pictures
def views(
    batch: Batch,
    frame: Frame,
    output: Output,
    white: White = None,
    dark: Dark = None,
    calibration: CalibrationFile = None,
    camera: CameraFile = None,
    count: Annotated[int, Option(help="Views across the aperture.")] = 9,
    variable: Variable = None,
) -> None:
    """Write the views through the aperture side by side, or to .npy as one array."""
    import numpy as np

    from sparselens.io.images import open_series
    from sparselens.lightfield.cameras import camera_of

    grid = read_calibration(white, dark, calibration, variable)
    optics = camera and camera_of(camera)

    def job(task: "Task", progress: Any) -> None:
        is_array = task.target.suffix.lower() == ".npy"

        def views_of(raw: "Floats") -> "Floats":
            found = sl.views(raw, calibration=grid, camera=optics, count=count)
            if is_array:
                return np.moveaxis(found, (0, 1), (2, 3))
            return np.concatenate([np.hstack(list(row)) for row in found])

        with open_series(task.source, variable) as series:
            made = "uv" if is_array else ""
            write_across(task.target, [_across(views_of, one, made, progress) for one in series])

    batch.for_each_image(frame, job)


@over_pictures
def refocus(
    batch: Batch,
    frame: Frame,
    output: Annotated[
        Path,
        Option("--output", "-o", help=".tif or .npy gets the stack; others the all-sharp picture."),
    ],
    white: White = None,
    dark: Dark = None,
    calibration: CalibrationFile = None,
    camera: CameraFile = None,
    depths: Depths = None,
    shifts: Annotated[
        str | None, Option(help="In place of depths: lenslets at the rim. By default -4:4:0.33.")
    ] = None,
    zoom: Annotated[int, Option(help="Samples a lenslet.")] = 4,
    depth_map: Annotated[
        Path | None, Option(help="Write the depth map too. A PNG spans the planes in grey.")
    ] = None,
    variable: Variable = None,
) -> None:
    """Make a focal stack and a depth map, by shifting and adding the views."""
    import numpy as np

    from sparselens.io.images import check_writable, open_series
    from sparselens.io.output import write_results
    from sparselens.io.storage import FOR_VIEWING
    from sparselens.lightfield.cameras import camera_of

    grid = read_calibration(white, dark, calibration, variable)
    optics = camera and camera_of(camera)
    planes: dict[str, Any] = {"depths": read_range(depths), "shifts": read_range(shifts)}
    if depth_map and (frame.is_dir() or depth_map.resolve() == output.resolve()):
        raise ValueError("--depth-map is for one frame, and needs a file of its own")
    if depth_map:
        protect([depth_map], frame, white, dark, calibration, camera)
        check_writable(depth_map)

    def job(task: "Task", progress: Any) -> None:
        def stack_of(raw: "Floats") -> "Floats":
            found = sl.refocus(raw, calibration=grid, camera=optics, zoom=zoom, **planes)
            if task.extra:
                shades = (found.depth_map - found.focuses.min()) / (np.ptp(found.focuses) or 1)
                is_picture = check_writable(task.extra) in FOR_VIEWING
                maps.append(shades if is_picture else found.depth_map)
            return np.moveaxis(found.stack, 0, 2) if is_stack else found.sharp

        maps: list[Floats] = []
        is_stack, voxel = task.target.suffix.lower() in (".tif", ".tiff", ".npy"), None
        if is_stack and depths:
            drawn = optics or (grid.fit.drawn if grid and grid.fit else camera_of(None))
            voxel = step_of(planes["depths"]), drawn.sample_um * drawn.samples_per_lenslet / zoom
        with open_series(task.source, variable) as series:
            if task.extra and len(series) > 1:
                raise ValueError(f"--depth-map is for one series, but this has {len(series)}")
            made, scale = "Z" * is_stack, (voxel, planes["depths"])
            results = [_across(stack_of, one, made, progress, *scale) for one in series]
            write_across(task.target, results)
            if task.extra:
                later = iter(maps)
                write_results(task.extra, [_across(lambda _: next(later), series[0], "", None)])

    batch.for_each_image(frame, job, extra=depth_map)


def _across(
    work: Callable[["Floats"], "Floats"], raw: "Picture", made: str, progress: Any, *scale: Any
) -> "Result":
    """``work(values)`` of each frame. It makes the axes `made`, which any channels follow."""
    from sparselens.io.picture import as_picture
    from sparselens.io.stacks import Result, frame_by_frame, repeats_of
    from sparselens.io.volumes import like_across

    picture = as_picture(raw, "the frame")
    values = frame_by_frame(lambda one, progress: work(one.values()), picture, (), progress)
    kept = picture.axes[2 : 2 + len(repeats_of(picture))]
    # To ImageJ, any stack has slices. Frames that each give a volume are times.
    kept = re.sub("[ZI]", "K" if "T" in kept else "T", kept) if "Z" in made else kept
    made += "C" * (len(values.shape) > 2 + len(kept + made))
    return Result(values, like_across(picture, kept, made, *scale))


def write_across(target: Path, results: list["Result"], keeps_white: bool = False) -> None:
    """A frame may be any share as bright as its white frame, so a PNG spans what is there."""
    from sparselens.io.images import check_writable
    from sparselens.io.output import write_results
    from sparselens.io.storage import FOR_VIEWING

    values, like = results[0].values, results[0].like
    if check_writable(target) not in FOR_VIEWING or len(results) > 1 or like.axes[2:3] not in "C":
        write_results(target, results)
        return
    picture = values.whole()
    white = max(float(picture.max()), 1e-30)
    sl.io.write_image(target, picture, full_scale=like.peak_for(white) if keeps_white else white)


def read_calibration(
    white: Path | None, dark: Path | None, file: Path | None, variable: str | None
) -> "Calibration | None":
    from sparselens.io.frames import read_mean
    from sparselens.lightfield.grid import calibration_of

    frames = [None if path is None else read_mean(path, variable) for path in (white, dark)]
    return calibration_of(frames[0], frames[1], file)


def read_range(text: str | None) -> "Floats | None":
    import numpy as np

    if text is None:
        return None
    try:
        first, last, step = map(float, text.split(":") if ":" in text else [text, text, "1"])
        count = int(abs((last - first) / step) + 1e-6) + 1
    except (ValueError, ArithmeticError):
        count = 0
    if not 1 <= count <= 10_000:
        raise ValueError(f"a range is FROM:TO:STEP, such as -5:5:0.5; got {text}")
    return first + np.copysign(step, last - first) * np.arange(count)


def step_of(depths: "Floats") -> float:
    return float(abs(depths[1] - depths[0])) if len(depths) > 1 else 1.0
