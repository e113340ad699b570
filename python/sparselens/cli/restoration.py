"""`denoise`, `inpaint` and `deblur`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sparselens.cli.batch import Batch, over_files
from sparselens.cli.options import Format, Image, Output, Variable

if TYPE_CHECKING:
    from sparselens._arrays import Array

Sigma = Annotated[
    float | None,
    Option(help="The noise, as a fraction of full scale, such as 0.1. By default it is measured."),
]
Method = Annotated[
    str | None,
    Option(help="default, ksvd (learned on the picture) or convolutional."),
]
PriorFile = Annotated[
    Path | None, Option("--model", help="From `train patches`. By default, a shipped one.")
]


@over_files
def denoise(
    batch: Batch,
    image: Image,
    output: Output,
    sigma: Sigma = None,
    method: Method = None,
    model: PriorFile = None,
    passes: Annotated[
        int | None, Option(min=1, help="1 is fastest; more are a little better. By default 2.")
    ] = None,
    variable: Variable = None,
    extension: Format = None,
) -> None:
    """Remove noise."""
    import sparselens as sl

    options = _prior_options(method, model, batch.threads)

    def improve(values: Any, progress: Any) -> Any:
        return sl.denoise(values, sigma, passes=passes, progress=progress, **options)

    batch.improve_each(image, improve)


@over_files
def inpaint(
    batch: Batch,
    image: Image,
    mask: Annotated[
        Path,
        Option(help="White where the picture is good and black where it is not; or a folder."),
    ],
    output: Output,
    sigma: Annotated[float, Option(help="The noise of the good pixels, to remove too.")] = 0,
    method: Method = None,
    model: PriorFile = None,
    variable: Variable = None,
    extension: Format = None,
) -> None:
    """Fill missing pixels."""
    import sparselens as sl
    from sparselens.io.images import images_in, partner_of

    options = _prior_options(method, model, batch.threads)
    masks = images_in(mask) if mask.is_dir() else None
    shared = None if masks else _read_plain(mask, "mask")

    def improve(values: Any, *rest: Any) -> Any:
        observed = _read_plain(rest[0], "mask") if shared is None else shared
        return sl.inpaint(values, observed, sigma=sigma, progress=rest[-1], **options)

    batch.improve_each(image, improve, lambda file: [partner_of(file, masks)] if masks else [])


@over_files
def deblur(
    batch: Batch,
    image: Image,
    kernel: Annotated[Path, Option(help="The blur, centred, as a picture or .npy.")],
    output: Output,
    sigma: Sigma = None,
    method: Method = None,
    model: PriorFile = None,
    variable: Variable = None,
    extension: Format = None,
) -> None:
    """Undo a known blur."""
    import sparselens as sl

    options, taps = _prior_options(method, model, batch.threads), _read_plain(kernel, "kernel")

    def improve(values: Any, progress: Any) -> Any:
        return sl.deblur(values, taps, sigma, progress=progress, **options)

    batch.improve_each(image, improve)


def _prior_options(method: str | None, model: Path | None, threads: int | None) -> dict[str, Any]:
    from sparselens.io.models import resolved
    from sparselens.io.priors import choose_prior

    loaded = resolved(model)
    # A wrong method or model fails once, not for each file of a folder.
    choose_prior(method, loaded, 1)
    return {"method": method, "model": loaded, "n_threads": threads}


def _read_plain(path: Path, kind: str) -> "Array":
    """A mask or a kernel. Paint programs save those in colour, which says nothing."""
    from sparselens._arrays import full_scale_of
    from sparselens.io.images import read_picture

    picture = read_picture(path)
    if picture.alpha is not None and picture.alpha.min() < full_scale_of(picture.alpha.dtype):
        raise ValueError(f"{path}: a transparent {kind} is ambiguous; save it as white on black")
    is_painted = picture.stored.shape[2:] == (3,) and path.suffix.lower() not in (".npy", ".mat")
    return picture.stored.mean(axis=2) if is_painted else picture.stored
