"""A model of spectra holds only for cubes in the units that it was trained in."""

_OTHER_UNITS = 50
"""A cube this many times brighter or darker than the training cubes must be in other units."""


def require_same_units(size: float, usual: float) -> None:
    if size > 0 and not 1 / _OTHER_UNITS < size / (usual or 1) < _OTHER_UNITS:
        raise ValueError(
            f"the cube's values reach {size:.3g}, but the model's were about {usual:.3g}; "
            "give both in the same units"
        )
