"""Noise models, and how to measure noise."""
