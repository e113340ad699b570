"""The size of a pixel, in the units that each format wants."""

from collections.abc import Mapping, Sequence

Spacing = Mapping[str, tuple[float, str]]

_METRES = {"m": 1.0, "in": 0.0254, "cm": 1e-2, "mm": 1e-3, "µm": 1e-6, "nm": 1e-9, "Å": 1e-10}
_SPELLINGS = {
    "µm": ("um", "μm", "micron", "microns", "micrometer", "micrometre"),
    "in": ("inch", "inches"),
    "m": ("meter", "metre"),
    "s": ("sec", "second", "seconds"),
    "ms": ("msec",),
    "h": ("hr", "hour"),
}


def symbol_of(unit: str) -> str:
    return next((symbol for symbol, names in _SPELLINGS.items() if unit.lower() in names), unit)


def step_in(spacing: Spacing, axis: str, unit: str) -> float | None:
    """None unless the axis has a step in that unit, or in another length."""
    step, own = spacing.get(axis, (None, unit))
    if step is None or own == unit:
        return step
    own = symbol_of(own)
    return step * _METRES[own] / _METRES[unit] if own in _METRES and unit in _METRES else None


def density(spacing: Spacing, unit: str) -> tuple[float, float] | None:
    """Pixels per unit, across and down."""
    across, down = (step_in(spacing, axis, unit) for axis in "XY")
    return (1 / across, 1 / down) if across and down else None


def from_density(pixels: Sequence[float], unit: str, orientation: int = 1) -> Spacing:
    """From pixels per unit, across and down before the picture is turned upright."""
    axes = "YX" if 5 <= orientation <= 8 else "XY"
    return {axis: (1 / float(n), unit) for axis, n in zip(axes, pixels, strict=True) if n > 0}
