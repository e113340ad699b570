"""Compressed pictures: the frozen model, the search for a size, and the file."""
