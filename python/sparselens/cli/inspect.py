"""`compare` and `show`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from sparselens.cli.options import CameraFile, MatrixFile, Output, protect, response_from

show = Typer(help="Draw a model's atoms or history, or a camera's response.", no_args_is_help=True)

ModelFile = Annotated[Path | None, Argument(help="By default, the shipped dlis model.")]


def compare(
    reference: Annotated[Path, Argument(help="The true picture.")],
    image: Annotated[Path, Argument(help="The picture to score.")],
    crop: Annotated[
        bool, Option("--crop", help="Cut the larger picture centrally to fit.")
    ] = False,
    peak: Annotated[
        float | None, Option(help="Full scale, for float files where it is not 1.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print JSON. An infinite PSNR is null.")
    ] = False,
) -> None:
    """Print the PSNR and SSIM of a picture against its reference."""
    import sparselens as sl

    score = sl.compare(sl.io.read_image(reference), sl.io.read_image(image), crop=crop, peak=peak)
    if as_json:
        print(
            json.dumps(
                {"psnr": None if score.psnr == float("inf") else score.psnr, "ssim": score.ssim}
            )
        )
    else:
        print(f"PSNR {score.psnr:.2f} dB\nSSIM {score.ssim:.4f}")


@show.command()
def atoms(
    output: Output,
    model: ModelFile = None,
    count: Annotated[int, Option(min=1, max=4096, help="The most atoms to draw.")] = 144,
) -> None:
    """Draw a model's atoms."""
    from sparselens.io import figures, models

    protect(output, model)
    figures.draw_atoms(output, models.load(model) if model else models.load_shipped("dlis"), count)


@show.command()
def history(output: Output, model: ModelFile = None) -> None:
    """Plot how a model's training went."""
    from sparselens.io import figures, models

    protect(output, model)
    figures.draw_history(output, models.load(model) if model else models.load_shipped("dlis"))


@show.command()
def response(output: Output, camera: CameraFile = None, matrix: MatrixFile = None) -> None:
    """Draw what points of the object give on the sensor, and the response's singular values."""
    from sparselens.io import figures

    protect(output, camera, matrix)
    figures.draw_response(output, response_from(camera, matrix).blocks)
