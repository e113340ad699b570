"""Plain operations on pictures: tiles, colour planes, flips and turns, resampling and patches."""
