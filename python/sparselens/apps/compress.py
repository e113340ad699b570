"""`compress` and `decompress`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, check_method, full_scale_of
from sparselens._runtime import default_threads, thread_count
from sparselens.codec import container
from sparselens.codec.blocks import deblock
from sparselens.codec.maps import MapEncoder, decode_maps
from sparselens.codec.rate import fit_budget
from sparselens.imageops.colour import from_planes, to_planes
from sparselens.imageops.tiles import TiledImage, Window, by_tiles
from sparselens.io.extras import pack_extras, unpack_extras
from sparselens.io.models import load_codec, load_codec_filters
from sparselens.io.picture import Picture, as_picture

_DEFAULT_BPP = 1.0
_SAMPLED = 7
"""A large picture finds its first step on one stream in so many."""


def compress(
    image: ArrayLike | Picture,
    bpp: float | None = None,
    *,
    method: str | None = None,
    n_threads: int | None = None,
) -> bytes:
    """Compress a picture or a cube, with loss, to a given number of bits per pixel.

    Parameters
    ----------
    image : array_like or Picture, shape (height, width) or (height, width, channels)
        The picture. A `Picture`, from `sparselens.io.read_picture`, keeps its axes, calibration,
        alpha and tags exactly. The places of missing data are kept too.
    bpp : float, optional
        The largest size of the whole result, header included, in bits per pixel for all channels
        together. By default the pixel values get one bit per pixel for every three channels,
        rounded up, and the header, alpha and tags come on top of that.
    method : {"default", "convolutional"}, optional
        "default", which is used if none is given, codes blocks sparsely in learned orthonormal
        dictionaries. "convolutional" stores convolutional sparse codes; it is slower and gives a
        poorer picture.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    bytes
        The contents of a ``.splz`` file, which `decompress` reads.

    Raises
    ------
    ValueError
        If `bpp` is not positive, or is too small for this picture. The message then says how much
        to ask for.

    Examples
    --------
    >>> import sparselens as sl
    >>> from skimage import data
    >>> image = data.camera()[64:192, 192:320]
    >>> packed = sl.compress(image, bpp=1)
    >>> 8 * len(packed) <= image.size
    True
    >>> sl.compare(image, sl.decompress(packed)).psnr > 33
    True
    """
    if bpp is not None and not 0 < bpp < np.inf:
        raise ValueError(f"bpp must be a positive number; got {bpp}")
    picture = as_picture(image, "image")
    if len(picture.shape) > 3 or (picture.alpha is not None and picture.alpha.ndim > 2):
        raise ValueError(
            f"a compressed file holds one picture, cube or stack of grey planes, and cannot keep "
            f"the axes {picture.layout}; compress each part alone"
        )
    picture = picture.loaded()
    stored = replace(picture, full_scale=1, zero=0, divisor=None).masked()
    tiled = TiledImage(stored)
    low, high = (float(f(tiled.stored)) / tiled.top for f in (np.min, np.max))
    header = container.Header(
        stored.shape,
        stored.dtype.name if stored.dtype.name in container.TYPES else "float64",
        low,
        high - low,
        1.0,
        pack_extras(picture, tiled.no_data),
        check_method(method, container.METHODS),
    )
    codec, span = load_codec(container.VERSION), header.span or 1
    encoder: Any = codec.encoder
    if header.method == "convolutional":
        encoder = partial(MapEncoder, codec, load_codec_filters(container.VERSION))
    encoders = [
        encoder(np.ascontiguousarray(plane))
        for window in header.windows
        for plane in to_planes((tiled[window] - low) / span - 0.5)
    ]
    pixels = tiled.shape[0] * tiled.shape[1]
    fixed = len(container.pack(header, [b""] * len(encoders)))
    if bpp is None:
        budget = (
            fixed + 4 * len(encoders) + int(_DEFAULT_BPP * ceil(tiled.shape[2] / 3) * pixels / 8)
        )
    else:
        budget = int(bpp * pixels / 8)
    room = max(budget - fixed, 0) + 1
    # Finer steps than this would not change a stored value.
    finest = 0.3 / (tiled.top * span) if stored.dtype.kind in "iu" else 0
    finest, step = max(finest, 1e-6), 0.03 * (pixels / 8 / room) ** 0.7

    with ThreadPoolExecutor(thread_count(n_threads) or default_threads()) as pool:
        if len(encoders) >= 4 * _SAMPLED and tiled.shape[2] % _SAMPLED:
            step = fit_budget(
                encoders[::_SAMPLED],
                lambda streams: (_SAMPLED * sum(map(len, streams)) + 1) / room,
                step,
                finest,
                pool.map,
            )[0]
        step, streams = fit_budget(
            encoders,
            lambda streams: (len(container.pack(header, streams)) - fixed + 1) / room,
            step,
            finest,
            pool.map,
        )
    data = container.pack(replace(header, step=step), streams)
    if len(data) > budget and bpp is not None:
        kept = " with its alpha and tags" if header.extras else ""
        raise ValueError(
            f"{bpp:g} bits a pixel allow {budget} bytes, but this picture needs {len(data)}{kept}; "
            f"ask for more than {8 * len(data) / pixels:.3g}"
        )
    return data


def decompress(data: bytes, *, n_threads: int | None = None) -> Floats:
    """Decode a picture or a cube that `compress` encoded.

    Parameters
    ----------
    data : bytes
        The result of `compress`, or the contents of a ``.splz`` file.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray
        The picture in its original shape, without alpha, and with NaN for missing data. A picture
        that was uint8 or uint16 comes back with full scale 1, and any other in its own units. It is
        float32 if the original was, and float64 otherwise.

    Raises
    ------
    ValueError
        If the data is damaged, or is not a compressed picture that this release can read.

    Examples
    --------
    >>> import sparselens as sl
    >>> from skimage import data
    >>> image = data.astronaut()[64:128, 192:256]
    >>> decoded = sl.decompress(sl.compress(image, bpp=2))
    >>> decoded.shape, decoded.dtype.name
    ((64, 64, 3), 'float64')
    >>> sl.compare(image / 255, decoded).psnr > 30
    True
    """
    image, like = decompress_picture(data, n_threads=n_threads)
    return image if like.stored.dtype == np.float32 else image.astype(float)


def decompress_picture(data: bytes, *, n_threads: int | None = None) -> tuple[Floats, Picture]:
    """The values as float32, and what `sparselens.io.write_image` should keep with them."""
    version, header, streams = container.unpack(bytes(data))
    like, holes = unpack_extras(header.extras, header.shape, header.dtype)
    codec, threads = load_codec(version), thread_count(n_threads)
    planes = np.empty((header.channels, *header.shape[:2]), np.float32)

    def decode(place: tuple[Window, int], stream: bytes) -> None:
        tile = planes[place[1]][place[0]]
        try:
            if header.method == "convolutional":
                filters = load_codec_filters(version)
                tile[:] = decode_maps(codec, filters, stream, tile.shape, header.step)
            else:
                codes = np.frombuffer(stream, np.uint8)
                tile[:] = codec.decode(codes, len(tile), tile.shape[1], header.step)
        except ValueError as error:
            raise ValueError(f"damaged: {error}") from None
        if not np.abs(tile).max() < 1e6:
            raise ValueError("damaged: it holds values that no picture has")

    with ThreadPoolExecutor(threads or default_threads()) as pool:
        places = [(window, k) for window in header.windows for k in range(header.channels)]
        list(pool.map(decode, places, streams))

    def finish(window: Window) -> Floats:
        smooth = np.array([deblock(plane[window], header.step, threads) for plane in planes])
        return np.clip(from_planes(smooth) + 0.5, 0, 1)

    image = np.zeros((*header.shape[:2], header.channels), np.float32)
    by_tiles(finish, image, max(64, 1024 // header.channels), 16)
    scale = like.full_scale * full_scale_of(like.stored.dtype) / like.top
    image *= header.span * scale
    image += header.low * scale + like.zero
    image = image.reshape(header.shape)
    if holes is not None:
        image[holes] = np.nan
    return image, like
