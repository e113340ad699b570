"""The `train` commands of the jobs that are learned from pairs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sparselens.cli.options import Scale, Seed, Threads, Variable, Wavelengths
from sparselens.cli.runner.progress import showing_progress
from sparselens.cli.runner.training import (
    Compact,
    Credit,
    ModelOutput,
    read_each,
    training_files,
    write_model,
)

if TYPE_CHECKING:
    from sparselens.io import Picture

Atoms = Annotated[int | None, Option(min=1, max=8192, help="By default, what suits the job.")]


def upscale(
    images: Annotated[list[Path], Argument(help="Sharp pictures, or folders of them.")],
    scale: Scale,
    output: ModelOutput,
    method: Annotated[str | None, Option(help="default, or srcnn, which needs PyTorch.")] = None,
    sizes: Annotated[str, Option(help="srcnn: the side of each layer's filters.")] = "9-3-5",
    iterations: Annotated[int | None, Option(min=1, help="srcnn: by default 7000.")] = None,
    variable: Variable = None,
    atoms: Atoms = None,
    compact: Compact = False,
    credit: Credit = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Learn a model for `upscale`."""
    import sparselens as sl

    pictures = read_each(training_files(images, output), variable)
    with showing_progress("Training") as progress:
        model = sl.train_upscale(
            pictures,
            scale,
            method=method,
            sizes=[int(size) for size in sizes.replace(",", "-").split("-")],
            n_iter=iterations,
            n_atoms=atoms,
            seed=seed,
            progress=progress,
            n_threads=threads,
        )
    write_model(model, output, compact, credit)


def spectral(
    cubes: Annotated[
        list[Path], Argument(help="Full cubes, folders of them, or folders of one picture a band.")
    ],
    output: ModelOutput,
    every: Annotated[int | None, Option(help="The few bands are 0, N, 2N and so on.")] = None,
    responses: Annotated[
        Path | None, Option(help="Or: a sensor's filter responses, (filters, samples).")
    ] = None,
    response_wavelengths: Annotated[
        str | None, Option(help="Of those samples. By default the bands', or IMEC's 400:1000.")
    ] = None,
    variable: Variable = None,
    wavelengths: Wavelengths = None,
    atoms: Atoms = None,
    compact: Compact = False,
    credit: Credit = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Learn a model for `spectral`."""
    import sparselens as sl
    from sparselens.io.images import read_array
    from sparselens.io.settings import wavelengths_from, with_wavelengths

    pictures: dict[str, Picture] = {}
    for source in cubes:
        files = training_files([source], output, responses)
        found = {str(file): sl.io.read_picture(file, variable) for file in files}
        pictures |= _as_one_cube(source, found)
    curves = None if responses is None else read_array(responses)
    samples_at = (
        None if curves is None else wavelengths_from(response_wavelengths)(curves.shape[-1])
    )
    centres_for = wavelengths_from(wavelengths)
    with showing_progress("Training") as progress:
        model = sl.train_spectral(
            {name: with_wavelengths(picture, centres_for) for name, picture in pictures.items()},
            every=every,
            responses=curves,
            response_wavelengths=samples_at,
            n_atoms=atoms,
            seed=seed,
            progress=progress,
            n_threads=threads,
        )
    write_model(model, output, compact, credit)


def enhance(
    poor: Annotated[Path, Argument(help="A folder of shots that are too dark, or too bright.")],
    good: Annotated[Path, Argument(help="The same scenes well exposed, under the same names.")],
    output: ModelOutput,
    variable: Variable = None,
    atoms: Atoms = None,
    compact: Compact = False,
    credit: Credit = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Learn a model for `enhance`."""
    import sparselens as sl
    from sparselens.io.images import partner_of

    shots, wanted = training_files([poor], output), training_files([good], output)
    if len(shots) != len(wanted):
        raise ValueError(f"{poor} has {len(shots)} pictures, but {good} has {len(wanted)}")
    if len(shots) > 1:
        wanted = [partner_of(shot, wanted) for shot in shots]
    sides = [read_each(side, variable) for side in (shots, wanted)]
    with showing_progress("Training") as progress:
        model = sl.train_enhance(
            sides[0], sides[1], n_atoms=atoms, seed=seed, progress=progress, n_threads=threads
        )
    write_model(model, output, compact, credit)


def _as_one_cube(folder: Path, pictures: dict[str, "Picture"]) -> dict[str, "Picture"]:
    """Grey pictures of one size are the bands of a cube, in the order of their numbers."""
    import re

    import numpy as np

    from sparselens.io import Picture

    shapes = {picture.stored.shape for picture in pictures.values()}
    if len(pictures) < 2 or len(shapes) > 1 or len(shapes.pop()) > 2:
        return pictures
    names = sorted(pictures, key=lambda name: [int(n) for n in re.findall(r"[0-9]+", name)])
    return {str(folder): Picture(np.dstack([pictures[name].stored for name in names]))}
