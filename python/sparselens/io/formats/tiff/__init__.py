"""TIFF, and the three dialects that say more of its pages: GeoTIFF, ImageJ and OME."""

from sparselens.io.formats.tiff.reading import companions, read
from sparselens.io.formats.tiff.writing import write

__all__ = ["companions", "read", "write"]
