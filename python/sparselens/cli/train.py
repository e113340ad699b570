"""`train`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from sparselens.cli.batch import progress_bar
from sparselens.cli.options import CameraFile, MatrixFile, Threads, protect

if TYPE_CHECKING:
    from sparselens.io.models import Model

app = Typer(help="Learn a model from your own pictures.", no_args_is_help=True)


@app.command()
def plenoptic(
    images: Annotated[list[Path], Argument(help="Sharp pictures, or folders of them.")],
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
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
    literal: Annotated[
        bool, Option("--literal", help="dlis: the paper's Algorithm 1 as written.")
    ] = False,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="default: start from random weights.")
    ] = False,
    resume: Annotated[
        bool, Option("--resume", help="Go on from the checkpoint, or else from the output.")
    ] = False,
    checkpoint_seconds: Annotated[float, Option(min=0, help="Time between checkpoints.")] = 30,
    compact: Annotated[
        bool, Option("--compact", help="Write float16, without the state that --resume needs.")
    ] = False,
    credit: Annotated[
        str | None, Option(help="Whose pictures these are; kept in the model.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="By default 0.")] = None,
    threads: Threads = None,
) -> None:
    """Learn a model for `reconstruct`."""
    import sparselens as sl
    from sparselens.apps.train import DEFAULT_STEPS
    from sparselens.io.images import images_in, read_array

    files = [file for path in images for file in (images_in(path) if path.is_dir() else [path])]
    protect(output, camera, matrix, *files)
    checkpoint = output.with_name(f"{output.stem}.checkpoint.npz")
    if checkpoint.exists() and not resume:
        raise ValueError(f"{checkpoint} holds an unfinished run; add --resume, or delete it")
    earlier = [file for file in (checkpoint, output) if resume and file.exists()]

    given = {"batch_size": batch_size, "delta": delta, "snr": snr, "literal": literal or None}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    with _monitor(
        iterations or DEFAULT_STEPS.get(method), checkpoint, checkpoint_seconds
    ) as callback:
        model = sl.train_plenoptic(
            {str(file): sl.io.read_image(file) for file in files},
            camera=camera,
            matrix=None if matrix is None else read_array(matrix),
            method=method,
            n_iter=iterations,
            n_atoms=atoms,
            from_scratch=from_scratch,
            resume=sl.load(earlier[0]) if earlier else None,
            seed=seed,
            callback=callback,
            n_threads=threads,
            **options,
        )
    if credit:
        model = replace(model, about=model.about | {"credit": credit})
    sl.save(model, output, compact=compact)
    checkpoint.unlink(missing_ok=True)
    print(f"Wrote {output} after {len(model.history)} iterations")


@contextmanager
def _monitor(
    total: int | None, checkpoint: Path, seconds: float
) -> Iterator[Callable[[int, Callable[[], "Model"]], None]]:
    """A learner's callback, which shows progress and writes checkpoints."""
    from sparselens.io.models import save

    progress = progress_bar()
    task = progress.add_task("Training", total=total)
    saved_at = -seconds

    def callback(done: int, snapshot: Callable[[], "Model"]) -> None:
        nonlocal saved_at
        progress.update(task, completed=done)
        progress.start()
        if monotonic() - saved_at >= seconds:
            save(snapshot(), checkpoint)
            print(f"Iteration {done} of {total}: wrote {checkpoint}", file=sys.stderr)
            saved_at = monotonic()

    try:
        yield callback
    finally:
        if progress.live.is_started:
            progress.stop()
