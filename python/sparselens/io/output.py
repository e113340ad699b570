"""Write results. An extension picks the format."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import as_real, full_scale_of, require_image
from sparselens.io.files import FilePath
from sparselens.io.images import check_writable, module_of
from sparselens.io.picture import Picture
from sparselens.io.rounding import Biased
from sparselens.io.stacks import Result
from sparselens.io.storage import FOR_VIEWING, to_store
from sparselens.io.streams import Stream


def write_image(
    path: FilePath,
    image: ArrayLike,
    *,
    like: Picture | Sequence[Picture] | None = None,
    full_scale: float | None = None,
) -> None:
    """Write a picture, a cube or a stack, in the format that the file's extension names.

    An existing file is replaced only once the new one has been written in full.

    Parameters
    ----------
    path : str or path-like
        A PNG, JPEG, TIFF, NPY, MAT or ENVI (``.hdr``) file. Missing folders are created. A name
        that ends in ``.ome.tif`` gets an OME-TIFF.
    image : array_like or Picture, shape (height, width, ...)
        The values. uint8 values are divided by 255 and uint16 values by 65535 first. Masked values
        and NaN are written as no-data. PNG and JPEG hold only one or three channels.
    like : Picture or sequence of Picture, optional
        A picture from `read_picture`, whose units, type, axes, calibration, alpha and tags are
        kept where the format can hold them. Values beyond the range of its type are clipped. If
        `image` is a whole number of times as large, the calibration is scaled. Without it, PNG gets
        16 bits, JPEG gets 8, and the other formats get unclipped floats. NPY always gets floats.
        With the list from `read_series`, `image` is a list too, and a TIFF gets every series.
    full_scale : float, optional
        The value that white stands for in a PNG or a JPEG; values above it or below 0 are clipped.
        By default, values that the range of `like` or else 0 to 1 does not suit are scaled to fit.
        The file records its scale, so that `read_image` restores the values.

    Raises
    ------
    ValueError
        If the format is unknown, or cannot hold the picture's axes, channels or missing data.

    Examples
    --------
    A 16-bit PNG keeps values above 1, because it records their full scale.

    >>> import numpy as np
    >>> from sparselens.io import read_image, read_picture, write_image
    >>> ramp = np.linspace(0, 500, 24).reshape(4, 6)
    >>> write_image("ramp.png", ramp)
    >>> picture = read_picture("ramp.png")
    >>> picture.stored.dtype.name, picture.full_scale
    ('uint16', 500.0)
    >>> np.allclose(read_image("ramp.png"), ramp, atol=0.01)
    True
    """
    like = image if like is None and isinstance(image, Picture) else like
    images: Any = image if isinstance(like, Sequence) else [image]
    likes = like if isinstance(like, Sequence) else [like]
    if len(images) != len(likes):
        raise ValueError(f"there are {len(images)} images, but {len(likes)} pictures in like")
    is_viewed = check_writable(path) in FOR_VIEWING
    pairs = zip(images, likes, strict=True)
    write_results(path, [_result(*pair, full_scale, is_viewed) for pair in pairs])


def write_results(path: FilePath, results: list[Result]) -> Picture:
    """One for each series. Returns what the file says of the first."""
    name = check_writable(path)
    if len(results) > 1 and name != "tiff":
        raise ValueError(f"{path}: {len(results)} series need .tif")

    def write(unrounded: bool) -> Picture:
        stored = [to_store(path, name, one, unrounded) for one in results]
        module_of(name).write(Path(path), stored)
        return stored[0].like

    try:
        return write(False)
    except Biased:
        # A file has one type, and a stack's frames are gone once they are written.
        return write(True)


@contextmanager
def gathered(results: Iterable[Result]) -> Iterator[list[Result]]:
    """Each series computes a frame to find its shape. All but the first's wait on disk."""
    with ExitStack() as stack:
        found: list[Result] = []
        for result in results:
            if len(found) == 1:
                scratch = stack.enter_context(TemporaryFile())
            found.append(replace(result, values=result.values.parked(scratch)) if found else result)
        yield found


def like_labels(path: FilePath, dtype: Any, source: Picture) -> Picture:
    """What holds for whole numbers at the place on the map of the picture that they label."""
    if check_writable(path) == "jpeg":
        raise ValueError(f"{path}: JPEG would change the labels; use .png or .tif")
    like = source.for_bands(None).without_units().of_type(dtype)
    return replace(like, alpha=None, no_data=None, mask=None)


def _result(
    image: ArrayLike, like: Picture | None, full_scale: float | None, is_viewed: bool
) -> Result:
    values = image if isinstance(image, np.ma.MaskedArray) else as_real(image, "image")
    if like is None or len(like.axes) < 4 or not values.size:
        require_image(values, "image")
    floats, top = np.result_type(values.dtype, np.float32), full_scale_of(values.dtype)
    plain = as_real(values, "image")
    stream = Stream.of(plain if plain.dtype == floats else plain / floats.type(top))
    if like is None:
        like = Picture(np.empty(0, np.float32))
        if is_viewed and top > 1:
            like = Picture(values) if top > 255 else like.shown_up_to(1.0)
    if full_scale is None:
        return Result(stream, like)
    if not is_viewed:
        return Result(stream, like if full_scale == 1 else like.as_floats())
    clipped = stream.map(lambda _, block: np.clip(block, 0, full_scale))
    return Result(clipped, like.shown_up_to(full_scale))
