"""`compare` and `show`."""

import json
from dataclasses import replace
from math import isfinite
from os.path import isfile
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import sparselens as sl
from sparselens.cli.commands.captures import Depths, read_range
from sparselens.cli.options import (
    CameraFile,
    Channels,
    MatrixFile,
    Peak,
    Variable,
    Wavelengths,
    read_optics,
)
from sparselens.cli.runner.batch import Batch, over_files
from sparselens.cli.runner.folders import protect
from sparselens.cli.runner.loop import Loop

Output = Annotated[Path, Option("--output", "-o", help="The picture to write.")]
show = Typer(
    help="Draw a model's atoms or history, a camera's response, or a volume.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

ModelFile = Annotated[Path | None, Argument(help="By default, the shipped dlis model.")]


@over_files
def compare(
    batch: Batch,
    reference: Annotated[Path, Argument(help="The true picture, or a folder of them.")],
    image: Annotated[Path, Argument(help="The picture to score, or a folder of them.")],
    crop: Annotated[
        bool, Option("--crop", help="Cut the larger picture centrally to fit.")
    ] = False,
    peak: Peak = None,
    as_json: Annotated[
        bool, Option("--json", help="Print a line of JSON for each. An infinite PSNR is null.")
    ] = False,
    plot: Annotated[
        Path | None, Option(help="Draw some spectra, and the error in each band, to this file.")
    ] = None,
    channels: Channels = None,
    variable: Variable = None,
    wavelengths: Wavelengths = None,
) -> None:
    """Print the PSNR, SSIM and spectral angle of a picture against its reference."""
    from sparselens.io.images import files_in, images_in, joined, open_series, partner_of
    from sparselens.io.picture import as_picture
    from sparselens.io.settings import wavelengths_from, with_wavelengths
    from sparselens.io.stacks import arranged_as
    from sparselens.io.tasks import Task

    if plot and image.is_dir():
        raise ValueError("--plot draws one pair; give files")
    references = images_in(reference) if reference.is_dir() else None
    centres_for = wavelengths_from(wavelengths)

    def task_of(file: Path) -> Task:
        truth = partner_of(file, references) if references else reference
        if plot:
            protect(
                [plot],
                truth,
                file,
                Path(wavelengths) if wavelengths and isfile(wavelengths) else None,
            )
        return Task(file, partner=truth, extra=plot)

    def score_of(task: Task, truth: Any, result: Any) -> Any:
        truth, result = arranged_as(truth, result), arranged_as(result, truth)
        first, second = (
            with_wavelengths(as_picture(one, str(path), channels), centres_for)
            for one, path in zip((truth, result), task.inputs[::-1], strict=True)
        )
        score = sl.compare(first, second, crop=crop, peak=peak)
        if task.extra:
            from sparselens.apps.compare import aligned
            from sparselens.io.figures import draw_spectra
            from sparselens.io.stacks import as_bands

            cubes = next(aligned(as_bands(first), as_bands(second), crop))
            draw_spectra(task.extra, *cubes, first.wavelengths)
        return score

    def job(task: Task, progress: Any) -> Any:
        with (
            open_series(task.inputs[1], variable) as truths,
            open_series(task.source, variable) as results,
        ):
            if len(truths) != len(results):
                truths, results = joined(truths), joined(results)
            if len(truths) != len(results):
                raise ValueError(f"it has {len(results)} series, but {task.partner} {len(truths)}")
            return [score_of(task, *pair) for pair in zip(truths, results, strict=True)]

    def show(task: Task, scores: Any) -> None:
        for number, score in enumerate(scores):
            names: dict[str, Any] = {"file": str(task.source)} if image.is_dir() else {}
            names |= {"series": number} if len(scores) > 1 else {}
            if as_json:
                figures = {k: v if isfinite(v or 0) else None for k, v in vars(score).items()}
                print(json.dumps(figures | names))
                continue
            lines = [f"PSNR {score.psnr:.2f} dB", f"SSIM {score.ssim:.4f}"]
            lines += [] if score.sam is None else [f"SAM {score.sam:.3f} degrees"]
            lines.append(f"Peak {score.peak:g}")
            label = f"{task.source} [series={number}]" if len(scores) > 1 else task.source
            print(f"{label}: {', '.join(lines)}" if names else "\n".join(lines))

    Loop(files_in([image]), task_of).run(job, batch.cluster, show)


@show.command()
def atoms(
    output: Output,
    model: ModelFile = None,
    count: Annotated[int, Option(min=1, max=4096, help="The most atoms to draw.")] = 144,
) -> None:
    """Draw a model's atoms."""
    from sparselens.io import figures, models

    protect([output], model)
    figures.draw_atoms(output, sl.load(model or models.shipped_file("dlis")), count)


@show.command()
def history(output: Output, model: ModelFile = None) -> None:
    """Plot how a model's training went."""
    from sparselens.io import figures, models

    protect([output], model)
    figures.draw_history(output, sl.load(model or models.shipped_file("dlis")))


@show.command()
def response(output: Output, camera: CameraFile = None, matrix: MatrixFile = None) -> None:
    """Draw what points of the object give on the sensor, and the response's singular values."""
    from sparselens.io import figures
    from sparselens.lightfield.cameras import response_of

    protect([output], camera, matrix)
    figures.draw_response(output, response_of(read_optics(camera, matrix)).blocks)


@show.command()
def volume(
    stack: Annotated[Path, Argument(help="A TIFF stack, or a .npy of (depth, height, width).")],
    output: Output,
    camera: Annotated[Path | None, Option(help="For the scale, if the file has none.")] = None,
    depths: Depths = None,
) -> None:
    """Draw a volume's projections along its three axes, coloured by depth."""
    from sparselens.io import plots, read_camera, volumes

    protect([output], stack, camera)
    found = volumes.read_volume(stack)
    if (planes := read_range(depths)) is not None:
        if len(planes) != len(found.values):
            raise ValueError(f"--depths has {len(planes)} planes, but {stack} {len(found.values)}")
        found = replace(found, depths_um=planes)
    plots.draw_volume(
        output, replace(found, side_um=read_camera(camera).sample_um) if camera else found
    )
