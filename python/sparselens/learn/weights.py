"""Models that are little more than their weights."""

from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from sparselens._arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class Weights:
    """Several arrays, end to end. ``about["job"]`` says what they are for."""

    values: Floats
    history: Array
    about: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.values.shape != (sum(map(prod, self.about["shapes"])),):
            raise ValueError("the model's weights do not fit their shapes")

    @classmethod
    def of(cls, arrays: list[Floats], history: Array, **about: Any) -> "Weights":
        values = np.concatenate([array.ravel() for array in arrays], dtype=np.float32)
        return cls(values, history, about | {"shapes": [list(array.shape) for array in arrays]})

    @property
    def arrays(self) -> list[Floats]:
        shapes = self.about["shapes"]
        parts = np.split(self.values, np.cumsum([prod(shape) for shape in shapes])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
