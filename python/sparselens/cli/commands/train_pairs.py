"""The `train` commands of the jobs that are learned from pairs."""

import re
from decimal import Decimal
from os.path import isfile
from pathlib import Path
from typing import Annotated, Any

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
        Path | None, Option(help="Or: a sensor's filter responses, as a table or an array.")
    ] = None,
    response_wavelengths: Annotated[
        str | None,
        Option(help="Of those samples. By default the file's, the bands', or IMEC's 400:1000."),
    ] = None,
    wavelengths: Wavelengths = None,
    atoms: Atoms = None,
    seed: Seed = 0,
) -> None:
    """Learn a model for `spectral`."""
    from sparselens.io.frames import cubes_in
    from sparselens.io.settings import wavelengths_from, with_wavelengths

    lists = [Path(one) for one in (wavelengths, response_wavelengths) if one and isfile(one)]
    pictures: dict[str, sl.io.Picture] = {}
    for source in cubes:
        files = input_files([source], job.output, responses, *lists)
        found = {name: cube for file in files for name, cube in cubes_in(file, job.variable)}
        pictures |= _as_one_cube(source, found)
    centres_for = wavelengths_from(wavelengths)
    pictures = {name: with_wavelengths(picture, centres_for) for name, picture in pictures.items()}
    first = next(iter(pictures.values()))
    sensor = _filters(responses, response_wavelengths, first) if responses else {}
    job.run(sl.train_spectral, pictures, every=every, n_atoms=atoms, seed=seed, **sensor)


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


def _filters(file: Path, wavelengths: str | None, cube: "sl.io.Picture") -> dict[str, Any]:
    import numpy as np

    from sparselens.apps.paired.spectral import in_nanometres
    from sparselens.io.settings import read_responses, wavelengths_from

    curves, own = read_responses(file, bands := (*cube.stored.shape, 1)[2])
    if wavelengths is not None:
        own = wavelengths_from(wavelengths)(curves.shape[1])
    elif own is not None and len(own) == bands:
        # Wavelengths that only repeat the bands' own must not change the result.
        centres = np.sort(own) if cube.wavelengths is None else cube.wavelengths
        if len(centres) == bands and np.allclose(in_nanometres(own), in_nanometres(centres), 1e-3):
            own = None
    return {"responses": curves, "response_wavelengths": own}


def _by_number(files: list[str]) -> list[str]:
    """0.45um comes before 0.5um, and 900nm before 1.1um; but scan2.9 comes before scan2.10."""
    number = re.compile(r"([0-9]+)(?:[.,]([0-9]+))?(?:[ _]?([nuµμ])m)?", re.I)
    found = {file: number.findall(Path(file).stem) for file in files}
    # Decimals are padded with zeros to one length, or not at all. Anything else is a counter.
    counters = set()
    for place, numbers in enumerate(zip(*found.values(), strict=False)):
        parts = [part for whole, part, unit in numbers if int(whole) and not unit]
        if len(set(map(len, parts))) > 1 and any(part[1:].endswith("0") for part in parts):
            counters.add(place)

    def value(place: int, whole: str, part: str, unit: str) -> tuple[Decimal | int, int]:
        if place in counters:
            return int(whole), int(part or 0)
        is_nano = unit.lower() == "n"
        if is_nano and len(whole) < 3 and len(part) == 3:
            return int(whole + part), 0
        return Decimal(f"{whole}.{part}") * (1000 if unit and not is_nano else 1), 0

    return sorted(files, key=lambda file: [value(k, *one) for k, one in enumerate(found[file])])


def _as_one_cube(folder: Path, pictures: dict[str, "sl.io.Picture"]) -> dict[str, "sl.io.Picture"]:
    """Grey pictures of one size are the bands of a cube, in the order of their numbers."""
    import numpy as np

    shapes = {picture.stored.shape for picture in pictures.values()}
    if len(pictures) < 2 or len(shapes) > 1 or len(shapes.pop()) > 2:
        return pictures
    names = _by_number(list(pictures))
    return {str(folder): sl.io.Picture(np.dstack([pictures[name].stored for name in names]))}
