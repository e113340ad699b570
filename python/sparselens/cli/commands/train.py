"""`train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import sparselens as sl
from sparselens.cli.commands import classification, train_pairs
from sparselens.cli.options import CameraFile, MatrixFile
from sparselens.cli.runner.folders import input_files
from sparselens.cli.runner.training import Resumable, trains

app = Typer(
    help="Learn a model from your own pictures.", no_args_is_help=True, rich_markup_mode=None
)


@app.command()
@trains
def plenoptic(
    job: Resumable,
    images: Annotated[list[Path], Argument(help="Sharp pictures, or folders of them.")],
    camera: CameraFile = None,
    matrix: MatrixFile = None,
    method: Annotated[
        str, Option(help="dlis, or default, which tunes the shipped prior and needs PyTorch.")
    ] = "dlis",
    iterations: Annotated[
        int | None, Option(min=1, help="Batches in all. By default 100 for dlis, or else 2000.")
    ] = None,
    atoms: Annotated[
        int | None, Option(min=1, help="dlis: by default, one a sample of a block.")
    ] = None,
    batch_size: Annotated[int | None, Option(min=1, help="dlis: by default, four an atom.")] = None,
    delta: Annotated[
        float | None, Option(help="dlis: the coherence penalty. By default 0.001.")
    ] = None,
    snr: Annotated[
        float | None, Option(help="dlis: of the simulated measurements. By default 55.")
    ] = None,
    p: Annotated[float | None, Option(help="dlis: the penalty's norm. By default 2.")] = None,
    literal: Annotated[
        bool, Option("--literal", help="dlis: the paper's Algorithm 1 as written.")
    ] = False,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="default: start from random weights.")
    ] = False,
) -> None:
    """Learn a model for `reconstruct`."""
    from sparselens.io.tables import read_numbers
    from sparselens.lightfield.training import DEFAULT_STEPS

    files, earlier = input_files(images, job.output, camera, matrix), job.earlier
    given = {"batch_size": batch_size, "delta": delta, "snr": snr, "p": p}
    given["literal"] = literal or None
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    options |= {"camera": camera, "matrix": matrix and read_numbers(matrix), "method": method}
    options |= {"n_iter": iterations, "n_atoms": atoms, "from_scratch": from_scratch}
    total = iterations or DEFAULT_STEPS.get(method)
    job.run_steps(
        total, sl.train_plenoptic, job.read(files), resume=earlier, seed=job.seed, **options
    )


@app.command()
@trains
def patches(
    job: Resumable,
    images: Annotated[list[Path], Argument(help="Clean pictures, or folders of them.")],
    method: Annotated[
        str, Option(help="ksvd, or default, which tunes the shipped prior and needs PyTorch.")
    ] = "ksvd",
    iterations: Annotated[
        int | None, Option(min=1, help="By default 30 passes for ksvd, or else 2000 batches.")
    ] = None,
    atoms: Annotated[int | None, Option(min=1, help="ksvd: by default 256.")] = None,
    init: Annotated[Path | None, Option(help="A model to start from.")] = None,
) -> None:
    """Learn a prior for `denoise`, `inpaint` and `deblur`."""
    from sparselens.apps.restoration.training import DEFAULT_STEPS

    files, start = input_files(images, job.output, init), job.earlier or init
    options = {"method": method, "n_iter": iterations, "n_atoms": atoms, "seed": job.seed}
    total = iterations or DEFAULT_STEPS.get(method)
    job.run_steps(total, sl.train_patches, job.read(files), init=start, **options)


@app.command()
@trains
def filters(
    job: Resumable,
    images: Annotated[list[Path], Argument(help="Clean pictures, or folders of them.")],
    count: Annotated[int, Option("--filters", min=1, max=1024, help="How many.")] = 64,
    size: Annotated[int, Option(min=2, max=64, help="Their side.")] = 8,
    alpha: Annotated[float, Option(help="The penalty, for pictures of full scale 1.")] = 0.05,
    iterations: Annotated[int, Option(min=1, help="Batches in all.")] = 200,
) -> None:
    """Learn filters for `--method convolutional` and `fuse`. Pictures are read as needed."""
    from sparselens.apps.restoration.training import DetailFiles
    from sparselens.io.models import choose_model
    from sparselens.learn.training import steps_left

    pictures = DetailFiles(input_files(images, job.output), size, job.variable)
    earlier = choose_model(job.earlier, "filters", {"convolutional": sl.LearnedFilters})[1]
    seed = earlier.about["seed"] if earlier and job.seed is None else job.seed or 0
    options = {"n_iter": steps_left(iterations, earlier), "init": earlier, "seed": seed}
    job.run_steps(iterations, sl.learn_filters, pictures, count, size, alpha, **options)


for command in (train_pairs.upscale, train_pairs.spectral, train_pairs.enhance):
    app.command()(command)
app.command("classify")(classification.train)
