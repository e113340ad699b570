"""Self-calibration: fit a camera's optics to its frames."""
