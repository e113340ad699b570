"""`spectral` and `demosaic`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sparselens.cli.batch import Batch, over_files
from sparselens.cli.options import Format, Output, Variable, Wavelengths
from sparselens.cli.outputs import write_like
from sparselens.cli.restoration import PriorFile

_LARGE_BYTES = 8 << 20

PairMethod = Annotated[
    str | None, Option("--method", help="default, which is anchored regression, or sparse.")
]


@over_files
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
    extension: Format = None,
) -> None:
    """Recover many bands from few."""
    from sparselens.apps.bands import Cube, in_nanometres
    from sparselens.apps.coupled import model_for
    from sparselens.apps.spectra import spectral_rows
    from sparselens.io.images import files_in, files_read, read_picture, write_rows
    from sparselens.io.wavelengths import wavelengths_from, with_wavelengths

    loaded, threads, each = model_for("spectral", model), batch.threads or 0, None
    centres_for = wavelengths_from(wavelengths)
    if cluster := batch.cluster:
        sizes = [sum(part.stat().st_size for part in files_read(f)) for f in files_in([cube])]
        if len(sizes) == 1 or max(sizes) > _LARGE_BYTES:
            # The workers share each cube by its rows, and none of them holds it whole.
            batch, each = replace(batch, cluster=None), cluster.map

    def job(file: Path, target: Path, progress: Any) -> None:
        picture = with_wavelengths(read_picture(file, variable), centres_for)
        source = Cube(picture, None, str(file))
        rows, centres = spectral_rows(source, loaded, method, reduce, progress, threads, each)
        # The header's unit of wavelength is the input's.
        if centres is not None and picture.wavelengths is not None:
            centres = in_nanometres(centres) / (1000 if picture.wavelengths.max() < 100 else 1)
        like = picture.for_bands(centres)
        if loaded and (loaded.about["absent"] or not loaded.about["every"]):
            like = like.as_floats()
        write_rows(target, rows, like, counts=True)

    batch.for_each_image(cube, job)


@over_files
def demosaic(
    batch: Batch,
    image: Annotated[Path, Argument(help="A raw mosaic, or a folder of them.")],
    output: Output,
    size: Annotated[int, Option(help="The side of the mosaic's tile, such as 4 or 5.")] = 5,
    model: PriorFile = None,
    variable: Variable = None,
    wavelengths: Wavelengths = None,
    extension: Annotated[
        str | None, Option("--format", help="For a folder, the outputs' extension. By default tif.")
    ] = None,
) -> None:
    """Recover the cube behind a snapshot spectral mosaic."""
    import sparselens as sl
    from sparselens.io.images import values_of
    from sparselens.io.models import resolved
    from sparselens.io.wavelengths import wavelengths_from

    loaded, threads = resolved(model), batch.threads
    centres = wavelengths_from(wavelengths)(size**2)
    if centres is not None and len(centres) != size**2:
        raise ValueError(f"there are {len(centres)} wavelengths for {size**2} bands")

    def job(file: Path, target: Path, progress: Any) -> None:
        picture = sl.io.read_picture(file, variable)
        mosaic = values_of(picture, file)
        cube = sl.demosaic(mosaic, size, model=loaded, progress=progress, n_threads=threads)
        write_like(target, cube, picture.for_bands(centres))

    batch.for_each_image(image, job, extension="tif")
