"""What every model and calibration has, so that `io` can store it without knowing its class."""

from dataclasses import dataclass, field, fields
from math import prod
from typing import Any, ClassVar

import numpy as np

from sparselens._arrays import Array, Floats


class Model:
    """A frozen dataclass whose other fields are arrays. A file holds those under their names."""

    KIND: ClassVar[str]
    """What a file calls this class."""
    EXACT: ClassVar[tuple[str, ...]] = ()
    """The arrays that a compact file must not round."""
    __dataclass_fields__: ClassVar[dict[str, Any]]

    history: Array
    about: dict[str, Any]

    def __getstate__(self) -> dict[str, Any]:
        """Without the kernels that it caches, which are made again on use."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True, eq=False)
class Weights(Model):
    """Several arrays, end to end. ``about["job"]`` says what they are for."""

    KIND = "weights"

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
