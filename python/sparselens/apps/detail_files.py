"""The high frequencies of picture files, for learning filters from more than fits in memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sparselens.coding import split_frequencies
from sparselens.io.images import read_image
from sparselens.learn.pictures import grey, training_pictures

_MOST_BYTES = 256 << 20


class DetailFiles(Sequence[Any]):
    def __init__(self, files: list[Path], least: int, variable: str | None) -> None:
        self.files, self.least, self.variable = files, least, variable
        self.held: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: Any) -> Any:
        if index in self.held:
            return self.held[index]
        file = self.files[index]
        (picture,) = training_pictures({str(file): read_image(file, self.variable)}, self.least)
        detail = split_frequencies(grey(picture))[1]
        if detail.nbytes + sum(one.nbytes for one in self.held.values()) < _MOST_BYTES:
            self.held[index] = detail
        return detail
