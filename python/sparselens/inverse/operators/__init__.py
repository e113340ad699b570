"""Operators: what a measurement does to a picture."""
