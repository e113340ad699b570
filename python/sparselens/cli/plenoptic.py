"""`simulate` and `reconstruct`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sparselens.cli.batch import Batch, over_files
from sparselens.cli.captures import (
    CalibrationFile,
    Dark,
    Depths,
    Frame,
    White,
    read_calibration,
    read_range,
    step_of,
    write_visibly,
)
from sparselens.cli.options import (
    CameraFile,
    Format,
    Image,
    MatrixFile,
    Output,
    Seed,
    Variable,
    response_from,
)


@over_files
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
    extension: Format = None,
) -> None:
    """Simulate the sensor image of a picture, cropped centrally to whole lenslets."""
    import sparselens as sl
    from sparselens.io.volumes import as_volume

    optics, planes, threads = _optics(camera, matrix), read_range(depths), batch.threads

    def job(file: Path, target: Path, progress: Any) -> None:
        scene, like = _read(file, variable)
        sensor = sl.simulate(
            scene if planes is None else as_volume(scene, file),
            camera=optics,
            snr=snr,
            photon_noise=photon_noise,
            depths=planes,
            seed=seed,
            n_threads=threads,
        )
        like = like if sensor.ndim == 3 else None
        # A camera with more samples than pixels gathers more than full scale in a pixel.
        sl.io.write_image(target, sensor, like=like, full_scale=max(1.0, float(sensor.max())))

    batch.for_each_image(image, job)


@over_files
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
    iterations: Annotated[int | None, Option(min=1, help="For a volume.")] = None,
    variable: Variable = None,
    extension: Format = None,
) -> None:
    """Recover the full-resolution picture, or with depths a volume."""
    import numpy as np

    import sparselens as sl
    from sparselens.io.volumes import check_volume_path, write_volume
    from sparselens.lightfield.flat.methods import choose_method
    from sparselens.lightfield.simulate import is_layered, response_of

    optics, planes = _optics(camera, matrix), read_range(depths)
    loaded, grid = model and sl.load(model), read_calibration(white, dark, calibration, variable)
    if grid is None and not is_layered(optics, planes):
        # A wrong method or model fails once, not for each file of a folder.
        choose_method(method, loaded, response_of(optics, None))
    threads = batch.threads

    def job(file: Path, target: Path, progress: Any) -> None:
        values, like = _read(file, variable)
        if planes is not None:
            check_volume_path(target)
        result = sl.reconstruct(
            values,
            camera=optics,
            model=loaded,
            method=method,
            snr=snr,
            calibration=grid,
            depths=planes,
            iterations=iterations,
            progress=progress,
            n_threads=threads,
        )
        if planes is not None:
            return write_volume(target, result, (step_of(planes), optics.sample_um))
        if is_layered(optics, None):
            like = like.for_bands(np.array(optics.filters.wavelengths_nm))
        (write_visibly if grid else sl.io.write_image)(target, result, like=like)

    batch.for_each_image(sensor, job, extension="tif" if is_layered(optics, planes) else None)


def _optics(camera: Path | None, matrix: Path | None) -> Any:
    from sparselens.lightfield.simulate import camera_of

    return camera_of(camera) if matrix is None else response_from(camera, matrix)


def _read(file: Path, variable: str | None) -> tuple[Any, Any]:
    """The values, and their wavelengths. Nothing else holds on the other side of a camera."""
    import numpy as np

    from sparselens.io.images import Picture, read_picture, values_of

    picture = read_picture(file, variable)
    like = Picture(np.empty(0, np.float32), wavelengths=picture.wavelengths)
    return values_of(picture, file), like
