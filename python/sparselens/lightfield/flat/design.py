"""What the flat solver derives from a camera's response. It is cached on disk."""

from collections.abc import Callable
from dataclasses import fields
from functools import lru_cache
from typing import Any, TypeVar

from sparselens._cache import cached
from sparselens.lightfield.flat.covariance import Covariance, power_law
from sparselens.lightfield.flat.system import ReducedSystem, reduce_system
from sparselens.lightfield.flat.wiener import WienerFilters, design_filters
from sparselens.optics import Response

_Stored = TypeVar("_Stored")


@lru_cache(maxsize=8)
def system_of(response: Response) -> ReducedSystem:
    """The response in the few hundred directions that carry a picture."""
    return _stored(
        ReducedSystem, f"{response.key} system", lambda: reduce_system(response.make_blocks())
    )


def filters_of(
    response: Response,
    level: int,
    covariance: Covariance = power_law,
    *,
    dark_outside: bool = True,
    thin: bool = False,
) -> WienerFilters:
    """The filters that invert the response at a nominal SNR of `level` dB."""
    system = system_of(response)
    return _stored(
        WienerFilters,
        f"{response.key} {level} {covariance.__name__} {dark_outside} {thin}",
        lambda: design_filters(
            system, covariance, system.noise_at(level), dark_outside=dark_outside, thin=thin
        ),
    )


def _stored(kind: type[_Stored], key: str, compute: Callable[[], Any]) -> _Stored:
    names = tuple(field.name for field in fields(kind))  # type: ignore[arg-type]
    return kind(**cached(key, names, lambda: vars(compute())))
