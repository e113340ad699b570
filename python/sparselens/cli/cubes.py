"""`spectral` and `demosaic`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sparselens.cli.batch import for_each_image, write_like
from sparselens.cli.options import Format, Output, Threads, Variable, Wavelengths
from sparselens.cli.restoration import PriorFile

if TYPE_CHECKING:
    from sparselens.io import Picture

PairMethod = Annotated[
    str | None, Option("--method", help="default, which is anchored regression, or sparse.")
]


def spectral(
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
    threads: Threads = None,
) -> None:
    """Recover many bands from few."""
    from sparselens.apps.bands import Cube, in_nanometres
    from sparselens.apps.coupled import model_for
    from sparselens.apps.spectra import spectral_rows
    from sparselens.io.images import write_rows

    loaded = model_for("spectral", model)

    def job(file: Path, target: Path, progress: Any) -> None:
        picture = read_cube(file, variable, wavelengths)
        source = Cube(picture, None, str(file))
        rows, centres = spectral_rows(source, loaded, method, reduce, progress, threads or 0)
        # The header's unit of wavelength is the input's.
        if centres is not None and picture.wavelengths is not None:
            centres = in_nanometres(centres) / (1000 if picture.wavelengths.max() < 100 else 1)
        like = picture.for_bands(centres)
        if loaded and (loaded.about["absent"] or not loaded.about["every"]):
            like = like.as_floats()
        write_rows(target, rows, like, counts=True)

    for_each_image(cube, output, extension, job, (model,))


def demosaic(
    image: Annotated[Path, Argument(help="A raw mosaic, or a folder of them.")],
    output: Output,
    size: Annotated[int, Option(help="The side of the mosaic's tile, such as 4 or 5.")] = 5,
    model: PriorFile = None,
    variable: Variable = None,
    wavelengths: Wavelengths = None,
    extension: Annotated[
        str | None, Option("--format", help="For a folder, the outputs' extension. By default tif.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Recover the cube behind a snapshot spectral mosaic."""
    import sparselens as sl
    from sparselens.io.images import values_of
    from sparselens.io.wavelengths import read_wavelengths

    centres = None if wavelengths is None else read_wavelengths(wavelengths, size**2)
    if centres is not None and len(centres) != size**2:
        raise ValueError(f"there are {len(centres)} wavelengths for {size**2} bands")

    def job(file: Path, target: Path, progress: Any) -> None:
        picture = sl.io.read_picture(file, variable)
        mosaic = values_of(picture, file)
        cube = sl.demosaic(mosaic, size, model=model, progress=progress, n_threads=threads)
        write_like(target, cube, picture.for_bands(centres))

    for_each_image(image, output, extension or ("tif" if image.is_dir() else None), job, (model,))


def read_cube(file: Path, variable: str | None, wavelengths: str | None) -> "Picture":
    from sparselens.io.images import read_picture

    return with_wavelengths(read_picture(file, variable), wavelengths)


def with_wavelengths(picture: "Picture", wavelengths: str | None) -> "Picture":
    from sparselens.io.wavelengths import read_wavelengths

    if wavelengths is None:
        return picture
    return replace(
        picture, wavelengths=read_wavelengths(wavelengths, (*picture.stored.shape, 1)[2])
    )
