"""`classify` and `train classify`."""

import csv
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import sparselens as sl
from sparselens.cli.options import Seed, Variable
from sparselens.cli.runner.batch import Batch, over_files
from sparselens.cli.runner.folders import input_files, plot_beside, protect
from sparselens.cli.runner.loop import Loop
from sparselens.cli.runner.series import for_each_series
from sparselens.cli.runner.training import Training, trains


@over_files
def classify(
    batch: Batch,
    images: Annotated[list[Path], Argument(help="Pictures or cubes, or folders of them.")],
    model: Annotated[Path, Option(help="From `train classify`.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="With a model of pixels: the map of labels.")
    ] = None,
    variable: Variable = None,
) -> None:
    """Print path,label as CSV; or label the pixels of a cube."""
    from sparselens.apps.classify.pictures import classifier
    from sparselens.io.frames import read_frames
    from sparselens.io.images import files_in
    from sparselens.io.output import like_labels
    from sparselens.io.stacks import Result, frame_by_frame
    from sparselens.io.tasks import Task

    loaded, files = sl.load(model), files_in(images)
    label_of, of_pixels = classifier(loaded, batch.threads or 0), loaded.about["method"] == "pixels"
    if of_pixels != (output is not None) or (of_pixels and len(files) > 1):
        raise ValueError("a model of pixels takes one cube and -o; a model of pictures takes no -o")
    table = csv.writer(sys.stdout, lineterminator="\n")

    def label_pixels(task: Task, progress: Any) -> None:
        def work(picture: Any, progress: Any) -> Result:
            labels = frame_by_frame(lambda one, progress: label_of(one), picture, (), progress)
            like = like_labels(task.target, labels.dtype, picture)
            return Result(labels.map(lambda _, one: one.astype("float32")), like, in_counts=True)

        for_each_series(work, variable, task, progress, needs_bands=True)

    def label_picture(task: Task, progress: Any) -> Any:
        frames = read_frames(task.source, variable, whole_cubes=True)
        return [(place, label_of(frame.values())) for place, frame in frames]

    def show(task: Task, labels: list[tuple[str, str]]) -> None:
        table.writerows(map(_as_text, [f"{task.source}{place}", label]) for place, label in labels)

    if output is None:
        return Loop(files, Task).run(label_picture, batch.cluster, show)
    protect([output], *files, model)
    batch.write_each(Loop(files, lambda file: Task(file, output)), label_pixels)


@trains
def train(
    job: Training,
    source: Annotated[Path, Argument(help="A folder with one subfolder a class; or a cube.")],
    method: Annotated[str | None, Option(help="sparse, or cnn, which needs PyTorch.")] = None,
    network: Annotated[
        str | None, Option(help="cnn: a name on the Hugging Face Hub, or a folder.")
    ] = None,
    labels: Annotated[
        Path | None, Option(help="For a cube: each pixel's class as a number, or 0 for none.")
    ] = None,
    plot: Annotated[
        Path | None, Option(help="Where to draw the confusion. By default, beside the output.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Learn a model for `classify`, and report its held-out accuracy."""
    from sparselens.io.figures import draw_confusion
    from sparselens.io.frames import Frames
    from sparselens.io.images import read_labels

    plot = plot_beside(job.output, "confusion", plot)
    if labels is not None:
        if method == "cnn" or network:
            raise ValueError("the pixels of a cube are labelled by sparse features alone")
        protect((job.output, plot), source, labels)
        cube = sl.io.read_picture(source, job.variable)
        model = sl.train_pixels(cube, read_labels(labels), seed=seed, n_threads=job.threads)
        job.write(model)
    else:
        folders = [
            f
            for f in sorted(source.iterdir())
            if f.is_dir() and f.name[0] != "." and f.name != "__MACOSX"
        ]
        classes = {
            f.name: Frames(input_files([f], job.output), job.variable, whole_cubes=True)
            for f in folders
        }
        protect([plot], *(file for frames in classes.values() for file in frames.files))
        model = job.run(sl.train_classify, classes, method=method, network=network, seed=seed)
    draw_confusion(plot, model.about["confusion"], model.about["classes"])
    print(f"Held-out accuracy {model.history['accuracy'][0]:.1%}; the confusion is in {plot}")


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
