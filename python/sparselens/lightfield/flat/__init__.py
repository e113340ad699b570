"""A flat picture, from a camera whose light stays within 3x3 superpixels."""
