"""`simulate` and `reconstruct`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sparselens.cli.batch import for_each_image
from sparselens.cli.options import (
    CameraFile,
    Format,
    MatrixFile,
    Output,
    Seed,
    Threads,
    response_from,
)


def simulate(
    image: Annotated[Path, Argument(help="A picture, or a folder of them.")],
    output: Output,
    camera: CameraFile = None,
    matrix: MatrixFile = None,
    snr: Annotated[float | None, Option(help="Add white noise, at this many dB.")] = None,
    seed: Seed = 0,
    extension: Format = None,
) -> None:
    """Simulate the sensor image of a picture, cropped centrally to whole lenslets."""
    import sparselens as sl

    response = response_from(camera, matrix)

    def job(file: Path, target: Path) -> None:
        sensor = sl.simulate(sl.io.read_image(file), camera=response, snr=snr, seed=seed)
        # A camera with more samples than pixels gathers more than full scale in a pixel.
        sl.io.write_image(target, sensor, full_scale=max(1.0, float(sensor.max())))

    for_each_image(image, output, extension, job, (camera, matrix))


def reconstruct(
    sensor: Annotated[Path, Argument(help="A rectified sensor image, or a folder of them.")],
    output: Output,
    camera: CameraFile = None,
    matrix: MatrixFile = None,
    model: Annotated[
        Path | None, Option(help="From `train plenoptic`. By default, a shipped one.")
    ] = None,
    method: Annotated[
        str | None,
        Option(help="default, dlis, wiener or least-squares. By default, the model's."),
    ] = None,
    snr: Annotated[
        float | None, Option(help="The sensor's, in dB. By default it is measured.")
    ] = None,
    extension: Format = None,
    threads: Threads = None,
) -> None:
    """Recover the full-resolution picture from a sensor image."""
    import sparselens as sl
    from sparselens.apps.methods import choose_method

    response = response_from(camera, matrix)
    loaded = None if model is None else sl.load(model)
    # A wrong method or model fails once, not for each file of a folder.
    choose_method(method, loaded, response)

    def job(file: Path, target: Path) -> None:
        picture = sl.reconstruct(
            sl.io.read_image(file),
            camera=response,
            model=loaded,
            method=method,
            snr=snr,
            n_threads=threads,
        )
        sl.io.write_image(target, picture)

    for_each_image(sensor, output, extension, job, (camera, matrix, model))
