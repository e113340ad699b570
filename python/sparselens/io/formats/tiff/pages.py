"""The series of a TIFF, checked to be whole, and read a page at a time."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import groupby
from math import prod
from typing import Any

from tifffile import TiffFile, TiffPage, TiffPageSeries

from sparselens._arrays import Array
from sparselens.io.files import Refused

_DESCRIBED = ("shaped", "ome", "imagej", "lsm", "stk", "ndtiff", "fluoview", "sis", "svs", "ndpi")
"""The kinds of file that say how their pages are arranged."""
_LOSS = re.compile(
    r"page offset|offset to (first )?page|corrupted tag list|circular|value offset \d\d"
    r"|(ImageJ|OME) series|missing|incompletely|Strip\w+ count"
)
"""What tifffile logs when it goes on without some of a file. All else that it logs is about a tag
that it skips or mends, or about a shape in a description that no longer fits the pages."""
_logged: ContextVar[list[str]] = ContextVar("logged")


class _Listener(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _logged.get([]).append(record.getMessage())


logging.getLogger("tifffile").addHandler(_Listener(logging.WARNING))


@dataclass(frozen=True)
class Series:
    first: TiffPage
    shape: tuple[int, ...]
    axes: str
    page: Callable[[int], Array]
    """The values of a page, by its number in the series."""


@contextmanager
def refusing_loss() -> Iterator[None]:
    """tifffile reads a file that is cut short as fewer planes, or as zeros, and only logs it."""
    token = _logged.set(logged := [])  # type: ignore[var-annotated]
    try:
        yield
    finally:
        _logged.reset(token)
    for message in logged:
        # A message begins with what it is about, which has the file's name.
        if _LOSS.search(cause := re.sub(r"^<tifffile.*?> ", "", message)):
            raise Refused(f"truncated or damaged, so some of it is missing ({cause})")


def series_of(tiff: TiffFile) -> list[Series]:
    """With any masks, and without reduced copies."""
    is_described = any(getattr(tiff, f"is_{kind}") for kind in _DESCRIBED)
    if is_described and tiff.series[0].kind != "generic":
        found = [_described(series) for series in tiff.series]
        # Pages may follow the last series, or be cut off there.
        len(tiff.pages)
    else:
        # tifffile would sort the pages by size, and take one of half the size for a reduced copy.
        tiff.pages.useframes = False
        runs = groupby(
            range(len(tiff.pages)), lambda number: _kind(tiff.pages.get(number).aspage())
        )
        found = [_plain(tiff, list(numbers)) for _, numbers in runs]
    return [series for series in found if not series.first.is_reduced] or found


def _kind(page: TiffPage) -> tuple[Any, ...]:
    palette = None if page.colormap is None else page.colormap.tobytes()
    return page.shape, page.dtype, page.photometric, page.bitspersample, page.subfiletype, palette


def _plain(tiff: TiffFile, numbers: Sequence[int]) -> Series:
    def page(number: int) -> TiffPage:
        return tiff.pages.get(numbers[number]).aspage()

    first, is_stack = page(0), len(numbers) > 1
    shape, axes = (len(numbers),) * is_stack + first.shape, "I" * is_stack + first.axes
    return Series(first, shape, axes, lambda number: _values(page(number)))


def _described(series: TiffPageSeries) -> Series:
    first, start = series.keyframe, series.dataoffset
    file, count = first.parent.filehandle, prod(series.shape) // first.size
    if start is None:
        whole = sum(page is not None for page in series)
    else:
        whole = (file.size - start) // first.nbytes
    if whole < count:
        raise Refused(f"truncated: it has {whole} of its {count} planes")

    def page(number: int) -> Array:
        if start is None or file.closed:
            return _values(series[number])
        # Large ImageJ files describe only their first page.
        file.seek(start + number * first.nbytes)
        dtype = series.dtype.newbyteorder(first.parent.byteorder)
        return file.read_array(dtype, first.size).reshape(first.shape)

    return Series(first, series.shape, series.axes, page)


def _values(page: Any) -> Array:
    file = page.parent.filehandle
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    if max(ends, default=file.size + 1) > file.size and page.keyframe.compression != 1:
        raise Refused("truncated: a page ends beyond the end of the file")
    # The other files of an OME-TIFF stay closed, as they may be thousands.
    is_closed = file.closed
    file.open()
    try:
        return page.asarray()
    finally:
        if is_closed:
            file.close()
