from pathlib import Path
from typing import BinaryIO

import numpy as np

from sparselens.io.files import writing
from sparselens.io.picture import Picture, Rows


def read(path: Path, file: BinaryIO, variable: str | None) -> Picture:
    return Picture(np.lib.format.open_memmap(path, "r"))


def write(path: Path, rows: Rows, like: Picture) -> None:
    header = {"descr": rows.dtype.str, "fortran_order": False, "shape": rows.shape}
    with writing(path) as file:
        np.lib.format.write_array_header_1_0(file, header)
        for band in rows.bands:
            file.write(band.data)
