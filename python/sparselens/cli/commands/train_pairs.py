"""The `train` commands of the jobs that are learned from pairs."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sparselens as sl
from sparselens.cli.options import Scale, Seed, Wavelengths
from sparselens.cli.runner.folders import input_files
from sparselens.cli.runner.training import Compactable, trains

Atoms = Annotated[int | None, Option(min=1, max=8192, help="By default, what suits the job.")]


@trains
def upscale(
    job: Compactable,
    images: Annotated[list[Path], Argument(help="Sharp pictures, or folders of them.")],
    scale: Scale,
    method: Annotated[str | None, Option(help="default, or srcnn, which needs PyTorch.")] = None,
    sizes: Annotated[str, Option(help="srcnn: the side of each layer's filters.")] = "9-3-5",
    iterations: Annotated[int | None, Option(min=1, help="srcnn: by default 7000.")] = None,
    atoms: Atoms = None,
    seed: Seed = 0,
) -> None:
    """Learn a model for `upscale`."""
    pictures = job.read(input_files(images, job.output))
    sides = [int(size) for size in sizes.replace(",", "-").split("-")]
    options = {"method": method, "sizes": sides, "n_iter": iterations, "n_atoms": atoms}
    job.run(sl.train_upscale, pictures, scale, seed=seed, **options)


@trains
def spectral(
    job: Compactable,
    cubes: Annotated[
        list[Path], Argument(help="Full cubes, folders of them, or folders of one picture a band.")
    ],
    every: Annotated[int | None, Option(help="The few bands are 0, N, 2N and so on.")] = None,
    responses: Annotated[
        Path | None, Option(help="Or: a sensor's filter responses, (filters, samples).")
    ] = None,
    response_wavelengths: Annotated[
        str | None, Option(help="Of those samples. By default the bands', or IMEC's 400:1000.")
    ] = None,
    wavelengths: Wavelengths = None,
    atoms: Atoms = None,
    seed: Seed = 0,
) -> None:
    """Learn a model for `spectral`."""
    from sparselens.io.images import read_array
    from sparselens.io.settings import wavelengths_from, with_wavelengths

    pictures: dict[str, sl.io.Picture] = {}
    for source in cubes:
        files = input_files([source], job.output, responses)
        found = {str(file): sl.io.read_picture(file, job.variable) for file in files}
        pictures |= _as_one_cube(source, found)
    curves = None if responses is None else read_array(responses)
    samples_at = (
        None if curves is None else wavelengths_from(response_wavelengths)(curves.shape[-1])
    )
    centres_for = wavelengths_from(wavelengths)
    pictures = {name: with_wavelengths(picture, centres_for) for name, picture in pictures.items()}
    sensor = {"every": every, "responses": curves, "response_wavelengths": samples_at}
    job.run(sl.train_spectral, pictures, n_atoms=atoms, seed=seed, **sensor)


@trains
def enhance(
    job: Compactable,
    poor: Annotated[Path, Argument(help="A folder of shots that are too dark, or too bright.")],
    good: Annotated[Path, Argument(help="The same scenes well exposed, under the same names.")],
    atoms: Atoms = None,
    seed: Seed = 0,
) -> None:
    """Learn a model for `enhance`."""
    from sparselens.io.images import partner_of

    shots, wanted = input_files([poor], job.output), input_files([good], job.output)
    if len(shots) != len(wanted):
        raise ValueError(f"{poor} has {len(shots)} pictures, but {good} has {len(wanted)}")
    if len(shots) > 1:
        wanted = [partner_of(shot, wanted) for shot in shots]
    job.run(sl.train_enhance, job.read(shots), job.read(wanted), n_atoms=atoms, seed=seed)


def _as_one_cube(folder: Path, pictures: dict[str, "sl.io.Picture"]) -> dict[str, "sl.io.Picture"]:
    """Grey pictures of one size are the bands of a cube, in the order of their numbers."""
    import numpy as np

    shapes = {picture.stored.shape for picture in pictures.values()}
    if len(pictures) < 2 or len(shapes) > 1 or len(shapes.pop()) > 2:
        return pictures
    names = sorted(pictures, key=lambda name: [int(n) for n in re.findall(r"[0-9]+", name)])
    return {str(folder): sl.io.Picture(np.dstack([pictures[name].stored for name in names]))}
