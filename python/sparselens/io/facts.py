"""What a `Picture` knows that a format may have no field for, as values for JSON."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sparselens.io.picture import Picture

OF_VALUES = ("full_scale", "zero", "gains", "offsets")
_DEFAULTS = {"full_scale": 1, "zero": 0}
_LISTS = ("wavelengths", "gains", "offsets")


def facts_of(picture: Picture, names: Iterable[str]) -> dict[str, Any]:
    """Those that differ from their defaults."""
    facts = {name: np.asarray(getattr(picture, name)).tolist() for name in names}
    return {name: fact for name, fact in facts.items() if fact != _DEFAULTS.get(name)}


def fields_of(facts: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Arguments for `Picture`."""
    return {
        name: np.array(facts[name], float) if name in _LISTS else float(facts[name])
        for name in names
        if name in facts
    }
