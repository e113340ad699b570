"""Classify whole pictures, or the pixels of a cube."""
