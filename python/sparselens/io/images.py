"""Pictures and matrices. A file's extension picks its format, and floats have full scale 1."""

import struct
import zlib
from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_image, as_real
from sparselens.io.files import FilePath, Refused, reading, writing

MOST_VALUES = 1 << 30
_FULL_SCALE_KEY = "sparselens:full_scale"


def read_image(path: FilePath) -> Floats:
    """Read a picture upright, without alpha, as (height, width) or (height, width, channels)."""
    values = read_array(path)
    if values.dtype.kind == "u" and values.dtype.itemsize <= 2:
        values = np.divide(values, np.iinfo(values.dtype).max, dtype=np.float32)
    return as_image(values, str(path))


def read_array(path: FilePath) -> Array:
    """Read the values of a picture or a matrix in the type that the file has."""
    suffix = Path(path).suffix.lower()
    if suffix not in _READERS:
        Path(path).stat()
        raise ValueError(f"{path}: cannot read this format; use one of {', '.join(_READERS)}")
    with reading(path, f"a {suffix} file") as file:
        values = _READERS[suffix](file)
    return as_real(values, str(path))


def write_image(path: FilePath, image: ArrayLike, *, full_scale: float = 1.0) -> None:
    """Write unclipped floats to .npy and TIFF, 16 bits to PNG, and 8 bits to JPEG.

    A PNG's largest value stands for `full_scale`, which it records if that is not 1.
    """
    check_writable(path)
    values = as_image(image, "image")
    suffix = Path(path).suffix.lower()
    if suffix in (".png", ".jpg", ".jpeg"):
        if values.shape[2:] not in ((), (1,), (3,)):
            raise ValueError(f"{path}: {values.shape[2]} channels need .npy or .tif")
        values = values.squeeze(2) if values.shape[2:] == (1,) else values
    with writing(path) as file:
        _WRITERS[suffix](file, values, full_scale)


def check_writable(path: FilePath) -> None:
    if Path(path).suffix.lower() not in _WRITERS:
        raise ValueError(f"{path}: cannot write this format; use one of {', '.join(_WRITERS)}")


def images_in(folder: FilePath) -> list[Path]:
    """The pictures in a folder, by name. Hidden files and other formats are skipped."""
    files = [file for file in sorted(Path(folder).iterdir()) if not file.name.startswith(".")]
    images = [file for file in files if file.suffix.lower() in _READERS and not file.is_dir()]
    if not images:
        raise ValueError(f"{folder}: the folder has no {', '.join(_READERS)} files")
    return images


def _check_size(*shape: int) -> None:
    if prod(shape) > MOST_VALUES:
        raise Refused(f"its shape {shape} is past the limit of {MOST_VALUES} values")


def _without_alpha(pixels: Array) -> Array:
    if pixels.ndim == 2:
        return pixels
    return pixels[..., 0] if pixels.shape[2] <= 2 else pixels[..., :3]


def _upright(pixels: Array, orientation: int) -> Array:
    """Apply an EXIF or TIFF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[
        :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1
    ]


def _read_npy(file: BinaryIO) -> Array:
    mapped = np.lib.format.open_memmap(file.name, "r")
    _check_size(*mapped.shape)
    return np.lib.format.read_array(file, allow_pickle=False)


def _read_png(file: BinaryIO) -> Array:
    from imagecodecs import png_decode
    from PIL.PngImagePlugin import PngImageFile

    # Pillow reads the header, but would drop 16-bit colour to 8 bits.
    header = PngImageFile(file)
    _check_size(header.height, header.width, len(header.getbands()))
    orientation = header.getexif().get(0x0112, 1) if "exif" in header.info else 1
    file.seek(0)
    pixels = _upright(_without_alpha(png_decode(file.read())), orientation)
    if _FULL_SCALE_KEY in header.info:
        return pixels * np.float32(float(header.info[_FULL_SCALE_KEY]) / np.iinfo(pixels.dtype).max)
    return pixels


def _read_tiff(file: BinaryIO) -> Array:
    from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile

    with TiffFile(file) as tiff:
        series, page = tiff.series[0], tiff.pages.first
        _check_size(*series.shape)
        if set(series.axes) - set("YXSC") or series.ndim > 3:
            raise Refused(f"it is a stack of shape {series.shape}; give one picture a file")
        pixels = np.moveaxis(series.asarray(), [series.axes.index(axis) for axis in "YX"], [0, 1])
        orientation = page.tags.valueof("Orientation", 1)
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            return _upright(page.colormap.T[pixels], orientation)
    # The JPEG codec gives RGB.
    as_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if page.photometric > PHOTOMETRIC.RGB and not as_rgb:
        raise Refused("its colours are neither grey nor RGB; convert it first")
    if any(page.extrasamples):
        pixels = _without_alpha(pixels)
    if pixels.dtype.kind in "ub" and page.bitspersample <= 16:
        pixels = np.divide(pixels, 2**page.bitspersample - 1, dtype=np.float32)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            pixels = 1 - pixels
    return _upright(pixels, orientation)


def _read_with_pillow(file: BinaryIO) -> Array:
    from PIL import Image

    with Image.open(file, formats=["JPEG", "BMP"]) as picture:
        pixels = np.asarray(picture.convert("L" if picture.mode in ("1", "L") else "RGB"))
        return _upright(pixels, picture.getexif().get(0x0112, 1))


def _quantise(values: Floats, full_scale: float, dtype: type[np.uint8 | np.uint16]) -> Array:
    top = np.iinfo(dtype).max
    return np.clip(values * (top / full_scale) + 0.5, 0, top).astype(dtype, order="C")


def _write_npy(file: BinaryIO, values: Floats, full_scale: float) -> None:
    np.save(file, values)


def _write_tiff(file: BinaryIO, values: Floats, full_scale: float) -> None:
    from tifffile import imwrite

    colours = "rgb" if values.shape[2:] == (3,) else "minisblack"
    layout = "contig" if values.ndim == 3 and values.shape[2] > 1 else None
    imwrite(file, values.astype(np.float32, copy=False), photometric=colours, planarconfig=layout)


def _write_png(file: BinaryIO, values: Floats, full_scale: float) -> None:
    from imagecodecs import PNG, png_encode

    # The low bytes are noise, so searching for matches or filters would only cost time.
    pixels = _quantise(values, full_scale, np.uint16)
    data = png_encode(pixels, level=1, strategy=PNG.STRATEGY.HUFFMAN_ONLY, filter=PNG.FILTER.SUB)
    header_size = 33
    file.write(data[:header_size])
    if full_scale != 1:
        chunk = f"tEXt{_FULL_SCALE_KEY}\0{full_scale!r}".encode()
        file.write(struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)))
    file.write(data[header_size:])


def _write_jpeg(file: BinaryIO, values: Floats, full_scale: float) -> None:
    from PIL import Image

    Image.fromarray(_quantise(values, full_scale, np.uint8)).save(file, "JPEG", quality=95)


_READERS: dict[str, Callable[[BinaryIO], Array]] = {
    ".png": _read_png,
    ".tif": _read_tiff,
    ".tiff": _read_tiff,
    ".npy": _read_npy,
    ".jpg": _read_with_pillow,
    ".jpeg": _read_with_pillow,
    ".bmp": _read_with_pillow,
}
_WRITERS: dict[str, Callable[[BinaryIO, Floats, float], None]] = {
    ".png": _write_png,
    ".tif": _write_tiff,
    ".tiff": _write_tiff,
    ".npy": _write_npy,
    ".jpg": _write_jpeg,
    ".jpeg": _write_jpeg,
}
