from pathlib import Path
from typing import BinaryIO

import numpy as np

from sparselens.io.files import writing
from sparselens.io.picture import Picture
from sparselens.io.stacks import Result


def read(path: Path, file: BinaryIO, variable: str | None) -> list[Picture]:
    return [Picture(np.lib.format.open_memmap(path, "r"))]


def write(path: Path, results: list[Result]) -> None:
    """Three axes are written as they would be read. A volume, and any more, keep their order."""
    values, like = results[0].values, results[0].like
    is_cube = len(like.axes) <= 3 and "volume" not in like.tags
    order = [like.axes.index(axis) for axis in (like.axes if is_cube else like.layout)]
    shape = tuple(values.shape[axis] for axis in order)
    # In Fortran's order, each page is one run of the file.
    is_paged = is_cube and not like.layout.startswith("YX")
    header = {"descr": values.dtype.str, "fortran_order": is_paged, "shape": shape}
    with writing(path) as file:
        np.lib.format.write_array_header_1_0(file, header)
        values.write(file, order[::-1] if is_paged else order)
