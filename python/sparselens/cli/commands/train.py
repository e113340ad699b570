"""`train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from sparselens.cli.commands import classification, train_pairs
from sparselens.cli.options import CameraFile, MatrixFile, Threads, Variable
from sparselens.cli.runner.training import (
    CheckpointSeconds,
    Compact,
    Credit,
    ModelOutput,
    Resume,
    RunSeed,
    read_each,
    train_with_checkpoints,
    training_files,
)

app = Typer(
    help="Learn a model from your own pictures.", no_args_is_help=True, rich_markup_mode=None
)


@app.command()
def plenoptic(
    images: Annotated[list[Path], Argument(help="Sharp pictures, or folders of them.")],
    output: ModelOutput,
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
    variable: Variable = None,
    resume: Resume = False,
    checkpoint_seconds: CheckpointSeconds = 30,
    compact: Compact = False,
    credit: Credit = None,
    seed: RunSeed = None,
    threads: Threads = None,
) -> None:
    """Learn a model for `reconstruct`."""
    import sparselens as sl
    from sparselens.io.images import read_array
    from sparselens.lightfield.training import DEFAULT_STEPS

    files = training_files(images, output, camera, matrix)
    given = {"batch_size": batch_size, "delta": delta, "snr": snr, "p": p}
    given["literal"] = literal or None
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}

    def train(earlier: Any, callback: Any) -> Any:
        return sl.train_plenoptic(
            read_each(files, variable),
            camera=camera,
            matrix=None if matrix is None else read_array(matrix),
            method=method,
            n_iter=iterations,
            n_atoms=atoms,
            from_scratch=from_scratch,
            resume=earlier,
            seed=seed,
            callback=callback,
            n_threads=threads,
            **options,
        )

    total = iterations or DEFAULT_STEPS.get(method)
    train_with_checkpoints(train, total, output, resume, checkpoint_seconds, compact, credit)


@app.command()
def patches(
    images: Annotated[list[Path], Argument(help="Clean pictures, or folders of them.")],
    output: ModelOutput,
    method: Annotated[
        str, Option(help="ksvd, or default, which tunes the shipped prior and needs PyTorch.")
    ] = "ksvd",
    iterations: Annotated[
        int | None, Option(min=1, help="By default 30 passes for ksvd, or else 2000 batches.")
    ] = None,
    atoms: Annotated[int | None, Option(min=1, help="ksvd: by default 256.")] = None,
    init: Annotated[Path | None, Option(help="A model to start from.")] = None,
    variable: Variable = None,
    resume: Resume = False,
    checkpoint_seconds: CheckpointSeconds = 30,
    compact: Compact = False,
    credit: Credit = None,
    seed: RunSeed = None,
    threads: Threads = None,
) -> None:
    """Learn a prior for `denoise`, `inpaint` and `deblur`."""
    import sparselens as sl
    from sparselens.apps.restoration.training import DEFAULT_STEPS

    files = training_files(images, output, init)

    def train(earlier: Any, callback: Any) -> Any:
        return sl.train_patches(
            read_each(files, variable),
            method=method,
            n_iter=iterations,
            n_atoms=atoms,
            init=earlier or init,
            seed=seed,
            callback=callback,
            n_threads=threads,
        )

    total = iterations or DEFAULT_STEPS.get(method)
    train_with_checkpoints(train, total, output, resume, checkpoint_seconds, compact, credit)


@app.command()
def filters(
    images: Annotated[list[Path], Argument(help="Clean pictures, or folders of them.")],
    output: ModelOutput,
    count: Annotated[int, Option("--filters", min=1, max=1024, help="How many.")] = 64,
    size: Annotated[int, Option(min=2, max=64, help="Their side.")] = 8,
    alpha: Annotated[float, Option(help="The penalty, for pictures of full scale 1.")] = 0.05,
    iterations: Annotated[int, Option(min=1, help="Batches in all.")] = 200,
    variable: Variable = None,
    resume: Resume = False,
    checkpoint_seconds: CheckpointSeconds = 30,
    compact: Compact = False,
    credit: Credit = None,
    seed: RunSeed = None,
    threads: Threads = None,
) -> None:
    """Learn filters for `--method convolutional` and `fuse`. Pictures are read as needed."""
    import sparselens as sl
    from sparselens.apps.restoration.training import DetailFiles
    from sparselens.io.models import choose_model
    from sparselens.learn.training import steps_left

    pictures = DetailFiles(training_files(images, output), size, variable)

    def train(earlier: Any, callback: Any) -> Any:
        choose_model(earlier, "filters", {"convolutional": sl.LearnedFilters})
        return sl.learn_filters(
            pictures,
            count,
            size,
            alpha,
            n_iter=steps_left(iterations, earlier),
            init=earlier,
            seed=earlier.about["seed"] if earlier and seed is None else seed or 0,
            callback=callback,
            n_threads=threads,
        )

    train_with_checkpoints(train, iterations, output, resume, checkpoint_seconds, compact, credit)


for command in (train_pairs.upscale, train_pairs.spectral, train_pairs.enhance):
    app.command()(command)
app.command("classify")(classification.train)
