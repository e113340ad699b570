"""`simulate`, `reconstruct` and `demo`."""

import sys
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import sparselens as sl
from sparselens._notes import collecting_notes, note
from sparselens.cli.commands.captures import (
    CalibrationFile,
    Dark,
    Depths,
    Frame,
    White,
    describe,
    read_calibration,
    read_range,
    step_of,
    write_across,
)
from sparselens.cli.options import (
    CameraFile,
    Channels,
    Failure,
    Image,
    MatrixFile,
    Output,
    Seed,
    Variable,
    read_optics,
)
from sparselens.cli.runner.batch import Batch, over_pictures

if TYPE_CHECKING:
    from sparselens.io.picture import Picture
    from sparselens.io.tasks import Task

_MOST_SAMPLES = 5
"""If none of a folder's first files has detail, each frame is fitted alone."""
_SNR = 60


@over_pictures
def simulate(
    batch: Batch,
    image: Image,
    output: Output,
    camera: CameraFile = None,
    matrix: MatrixFile = None,
    snr: Annotated[float | None, Option(help="Add white noise, at this many dB.")] = None,
    photon_noise: Annotated[
        bool, Option("--photon-noise", help="Make that noise Poisson's.")
    ] = False,
    depths: Depths = None,
    seed: Seed = 0,
    variable: Variable = None,
) -> None:
    """Simulate the sensor image of a picture, cropped centrally to whole lenslets."""
    import numpy as np

    from sparselens.io.images import joined, open_series
    from sparselens.io.picture import as_picture
    from sparselens.io.stacks import Result, as_bands, frame_by_frame, repeats_of
    from sparselens.io.volumes import as_volume, like_across

    optics, planes, threads = read_optics(camera, matrix), read_range(depths), batch.threads
    options: dict[str, Any] = {"snr": snr, "photon_noise": photon_noise, "depths": planes}

    def work(scene: "Picture", progress: Any) -> Result:
        # Each frame gets noise of its own.
        seeds = count(seed)

        def sensor_of(frame: "Picture", progress: Any) -> Any:
            values = frame.values()
            parts = list(np.moveaxis(values, 3, 0)) if values.ndim == 4 else [values]
            sensors = [
                sl.simulate(
                    part if planes is None else np.moveaxis(part, 2, 0),
                    camera=optics,
                    seed=next(seeds),
                    n_threads=threads,
                    **options,
                )
                for part in parts
            ]
            return np.dstack(sensors) if len(sensors) > 1 else sensors[0]

        repeats = repeats_of(scene) if planes is None else scene.shape[2 : scene.axes.index("Z")]
        sensors = frame_by_frame(sensor_of, scene, (), progress, repeats)
        has_channels = len(sensors.shape) > 2 + len(repeats)
        like = like_across(scene, scene.axes[2 : 2 + len(repeats)], "C" * has_channels)
        return Result(sensors, like if has_channels else replace(like, wavelengths=None))

    def job(task: "Task", progress: Any) -> None:
        with open_series(task.source, variable) as series:
            if planes is None:
                pages = "TZI" if getattr(optics, "filters", None) else ""
                series = [as_bands(as_picture(one, str(task.source)), pages) for one in series]
            else:
                series = [as_volume(one, task.source) for one in joined(series)]
            write_across(task.target, [work(one, progress) for one in series], keeps_white=True)

    batch.for_each_image(image, job)


@over_pictures
def reconstruct(
    batch: Batch,
    sensor: Frame,
    output: Output,
    camera: CameraFile = None,
    matrix: MatrixFile = None,
    model: Annotated[
        Path | None, Option(help="From `train plenoptic`. By default, a shipped one.")
    ] = None,
    method: Annotated[
        str | None,
        Option(help="default, dlis, wiener or least-squares; with depths, richardson-lucy."),
    ] = None,
    snr: Annotated[
        float | None, Option(help="The sensor's, in dB. By default it is measured.")
    ] = None,
    white: White = None,
    dark: Dark = None,
    calibration: CalibrationFile = None,
    depths: Depths = None,
    iterations: Annotated[
        int | None, Option(min=1, help="Passes, for a volume. By default it stops by itself.")
    ] = None,
    channels: Channels = None,
    variable: Variable = None,
) -> None:
    """Recover the full-resolution picture, or with depths a volume."""
    import numpy as np

    from sparselens.io.images import images_in
    from sparselens.io.stacks import Result
    from sparselens.io.streams import Stream
    from sparselens.io.volumes import check_volume_path, like_across, write_volume
    from sparselens.lightfield.reconstructor import Reconstructor

    planes, grid = read_range(depths), read_calibration(white, dark, calibration, variable)
    optics = read_optics(camera, matrix) if camera or matrix else None
    solver = Reconstructor(optics, grid, planes, method, model, snr, iterations, batch.threads)
    for file in images_in(sensor)[:_MOST_SAMPLES] if sensor.is_dir() else []:
        # A bad file is named in its turn.
        with suppress(*Failure), collecting_notes():
            if fitted := solver.fitted_to(_read(file, variable)[0]):
                solver = fitted
                break
    known = solver.calibration and solver.calibration.fit
    if known and known is not (grid and grid.fit):
        print(f"note: {describe(known)}", file=sys.stderr)

    def job(task: "Task", progress: Any) -> None:
        values, like = _read(task.source, variable)
        if planes is not None:
            check_volume_path(task.target)
        result = solver(values, progress, channels or like.channels)
        if (fit := result.fit) and (grid or not fit.is_as_drawn):
            table = "" if known and fit.camera == known.camera else f"{describe(fit)}\n"
            left = f"Unexplained in the frame, noise included: {result.unexplained:.2%}"
            note(UserWarning(table + left))
        if planes is not None:
            voxel = step_of(planes), solver.instrument.drawn.sample_um
            return write_volume(task.target, result.values, voxel, planes)
        if solver.layers and (filters := solver.instrument.drawn.filters):
            like = replace(like_across(like, "", "C"), wavelengths=np.array(filters.wavelengths_nm))
        if grid is None or grid.is_rectified:
            return sl.io.write_image(task.target, result.values, like=like)
        write_across(task.target, [Result(Stream.of(result.values), like)])

    batch.for_each_image(sensor, job, extension="tif" if solver.layers else None)


def _read(file: Path, variable: str | None) -> tuple[Any, Any]:
    """The values, and their wavelengths. Nothing else holds on the other side of a camera."""
    from sparselens.io.images import values_of
    from sparselens.io.volumes import like_across

    picture = sl.io.read_picture(file, variable)
    if set(picture.axes) & set("TZ") or picture.axes[3:]:
        raise ValueError(f"{file} is a stack with the axes {picture.layout}; give one frame a file")
    like = like_across(picture, "", "C" * (len(picture.shape) - 2))
    return values_of(picture, file), like


def demo(
    output: Annotated[Path, Option("--output", "-o", help="The folder to write to.")] = Path(
        "demo"
    ),
) -> None:
    """Simulate a sensor image of a sample picture, recover it, and write the pictures."""
    from skimage import data

    from sparselens.imageops.resampling import crop_centre
    from sparselens.io.figures import draw_pictures
    from sparselens.lightfield.simulate import one_value_a_lenslet

    print(f"Simulating the reference camera at {_SNR} dB. The first run also prepares its filters.")
    truth = crop_centre(data.camera() / 255, 440, 440)
    sensor = sl.simulate(truth, snr=_SNR)
    panels = {"truth": ("Truth", truth), "sensor": ("Sensor", sensor)}
    for name, title, picture in [
        ("lenslets", "One value a lenslet", one_value_a_lenslet(sensor)),
        ("result", "sparselens", sl.reconstruct(sensor)),
    ]:
        score = sl.compare(truth, picture)
        print(f"{title}: PSNR {score.psnr:.2f} dB, SSIM {score.ssim:.3f}")
        panels[name] = (f"{title}, {score.psnr:.1f} dB", picture)
    for name, (_, picture) in panels.items():
        sl.io.write_image(output / f"{name}.png", picture)
    draw_pictures(output / "comparison.png", dict(panels.values()))
    print(f"Wrote {', '.join(f'{name}.png' for name in panels)} and comparison.png to {output}")
