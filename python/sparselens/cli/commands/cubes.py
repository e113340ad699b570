"""`spectral` and `demosaic`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import sparselens as sl
from sparselens.cli.commands.restoration import PriorFile
from sparselens.cli.options import Output, Variable, Wavelengths
from sparselens.cli.runner.batch import Batch, over_pictures
from sparselens.cli.runner.series import for_each_series

if TYPE_CHECKING:
    from sparselens.io.picture import Picture
    from sparselens.io.stacks import Result

_LARGE_BYTES = 8 << 20

PairMethod = Annotated[
    str | None, Option("--method", help="default, which is anchored regression, or sparse.")
]


@over_pictures
def spectral(
    batch: Batch,
    cube: Annotated[Path, Argument(help="A cube of few bands, or a folder of them.")],
    model: Annotated[Path, Option(help="From `train spectral`.")],
    output: Output,
    method: PairMethod = None,
    reduce: Annotated[
        bool, Option("--reduce", help="Go the other way, from a full cube to the few bands.")
    ] = False,
    variable: Variable = None,
    wavelengths: Wavelengths = None,
) -> None:
    """Recover many bands from few."""
    from sparselens.apps.paired.spectral import in_nanometres, spectral_rows
    from sparselens.apps.paired.training import METHODS
    from sparselens.io.images import files_in, files_read
    from sparselens.io.models import choose_model
    from sparselens.io.picture import as_cube
    from sparselens.io.settings import wavelengths_from, with_wavelengths
    from sparselens.io.stacks import Result, frame_by_frame, repeats_of
    from sparselens.io.tags import unit_in_nm

    loaded = choose_model(model, "spectral", METHODS, method)[1]
    threads, each = batch.threads or 0, None
    centres_for = wavelengths_from(wavelengths)
    if cluster := batch.cluster:
        sizes = [sum(part.stat().st_size for part in files_read(f)) for f in files_in([cube])]
        if len(sizes) == 1 or max(sizes) > _LARGE_BYTES:
            # The workers share each cube by its rows, and none of them holds it whole.
            batch, each = replace(batch, cluster=None), cluster.map

    def work(picture: "Picture", progress: Any) -> "Result":
        picture = with_wavelengths(picture, centres_for)

        def rows_of(frame: "Picture", progress: Any) -> Any:
            source = as_cube(frame, "the cube")
            return spectral_rows(source, loaded, method, reduce, progress, threads, each)

        rows, centres = rows_of(picture.frame((0,) * len(repeats_of(picture))), progress)
        if repeats_of(picture):
            rows = frame_by_frame(
                lambda one, progress: rows_of(one, progress)[0].whole(), picture, (), progress
            )
        # The header's unit of wavelength is the input's.
        if centres is not None and picture.wavelengths is not None:
            centres = in_nanometres(centres) / unit_in_nm(picture.wavelengths)
        like = picture.for_bands(centres)
        if loaded.about["absent"] or not loaded.about["every"]:
            like = like.as_floats()
        return Result(rows, like, in_counts=True)

    batch.for_each_image(cube, partial(for_each_series, work, variable, needs_bands=True))


@over_pictures
def demosaic(
    batch: Batch,
    image: Annotated[Path, Argument(help="A raw mosaic, or a folder of them.")],
    output: Output,
    size: Annotated[int, Option(help="The side of the mosaic's tile, such as 4 or 5.")] = 5,
    model: PriorFile = None,
    variable: Variable = None,
    wavelengths: Wavelengths = None,
) -> None:
    """Recover the cube behind a snapshot spectral mosaic."""
    from sparselens.io.settings import wavelengths_from
    from sparselens.io.stacks import Result, frame_by_frame

    loaded, threads = sl.load(model) if model else None, batch.threads
    centres = wavelengths_from(wavelengths)(size**2)
    if centres is not None and len(centres) != size**2:
        raise ValueError(f"there are {len(centres)} wavelengths for {size**2} bands")

    def cube_of(frame: "Picture", progress: Any) -> Any:
        return sl.demosaic(frame.values(), size, model=loaded, progress=progress, n_threads=threads)

    def work(picture: "Picture", progress: Any) -> "Result":
        return Result(frame_by_frame(cube_of, picture, (), progress), picture.for_bands(centres))

    batch.for_each_image(image, partial(for_each_series, work, variable), extension="tif")
