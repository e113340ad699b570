"""Coding and learning on Dask and Zarr arrays.

They run where Dask runs anything: on the current ``distributed.Client``, or else on this machine.
"""

import lazy_loader

from sparselens._runtime import require_extra

require_extra("distributed", "Dask and Zarr", "distributed", "zarr")

# The commands need none of these, nor the arrays that they import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
