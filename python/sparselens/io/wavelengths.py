"""Wavelengths as users give them."""

import re
from pathlib import Path

import numpy as np

from sparselens._arrays import Floats
from sparselens.io.images import read_array


def read_wavelengths(given: str, count: int) -> Floats:
    """From FROM:TO, spread over `count` bands; FROM:TO:STEP; a list; or a file of numbers."""
    if given.lower().endswith((".npy", ".mat")):
        return read_array(given).astype(float).ravel()
    is_file = not re.fullmatch(r"[-+\d.,;:e\s]+", given)
    text = Path(given).read_text("utf-8-sig", "replace") if is_file else given
    words = re.findall(r"[^,;:\s]+", text)
    try:
        numbers = np.array([float(word.strip('"')) for word in words])
    except ValueError as error:
        raise ValueError(f"{given}: wavelengths must be numbers alone: {error}") from None
    if not np.all(np.isfinite(numbers) & (numbers > 0)):
        raise ValueError(f"{given}: wavelengths must be positive")
    if ":" not in text:
        return numbers
    if len(numbers) == 3:
        count = round(abs(numbers[1] - numbers[0]) / numbers[2]) + 1
    if len(numbers) not in (2, 3) or count > 1 << 20:
        raise ValueError(f"{given}: a range of wavelengths is FROM:TO or FROM:TO:STEP")
    return np.linspace(numbers[0], numbers[1], count)
