"""`compare` and `show`."""

import json
from math import isfinite
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from sparselens.cli.batch import for_each_file
from sparselens.cli.cubes import read_cube
from sparselens.cli.options import (
    CameraFile,
    MatrixFile,
    Output,
    Variable,
    Wavelengths,
    protect,
    response_from,
)

show = Typer(help="Draw a model's atoms or history, or a camera's response.", no_args_is_help=True)

ModelFile = Annotated[Path | None, Argument(help="By default, the shipped dlis model.")]


def compare(
    reference: Annotated[Path, Argument(help="The true picture, or a folder of them.")],
    image: Annotated[Path, Argument(help="The picture to score, or a folder of them.")],
    crop: Annotated[
        bool, Option("--crop", help="Cut the larger picture centrally to fit.")
    ] = False,
    peak: Annotated[
        float | None, Option(help="Full scale, for float files where it is not 1.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print a line of JSON for each. An infinite PSNR is null.")
    ] = False,
    plot: Annotated[
        Path | None, Option(help="Draw some spectra, and the error in each band, to this file.")
    ] = None,
    variable: Variable = None,
    wavelengths: Wavelengths = None,
) -> None:
    """Print the PSNR, SSIM and spectral angle of a picture against its reference."""
    import sparselens as sl
    from sparselens.io.images import images_in, partner_of

    if plot and image.is_dir():
        raise ValueError("--plot draws one pair; give files")
    references = images_in(reference) if reference.is_dir() else None

    def job(file: Path, progress: Any) -> None:
        truth = partner_of(file, references) if references else reference
        pictures = [read_cube(one, variable, wavelengths) for one in (truth, file)]
        first, second = (picture.masked() for picture in pictures)
        score = sl.compare(first, second, crop=crop, peak=peak)
        if plot:
            from sparselens.apps.metrics import aligned
            from sparselens.io.figures import draw_spectra

            protect(plot, truth, file)
            draw_spectra(plot, *aligned(first, second, crop), pictures[0].wavelengths)
        if as_json:
            record = {
                name: value if isfinite(value or 0) else None for name, value in vars(score).items()
            }
            print(json.dumps(record | ({"file": str(file)} if image.is_dir() else {})))
        else:
            lines = [f"PSNR {score.psnr:.2f} dB", f"SSIM {score.ssim:.4f}"]
            lines += [] if score.sam is None else [f"SAM {score.sam:.3f} degrees"]
            print(f"{file}: {', '.join(lines)}" if image.is_dir() else "\n".join(lines))

    for_each_file(images_in(image) if image.is_dir() else [image], job)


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
