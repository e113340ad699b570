"""Coding and learning on Dask and Zarr arrays.

They run where Dask runs anything: on the current ``distributed.Client``, or else on this machine.
"""

from importlib.util import find_spec

import lazy_loader

if not all(map(find_spec, ["distributed", "zarr"])):
    raise ImportError('running on Dask needs an extra: pip install ".[distributed]" in the clone')

# The commands need none of these, nor the arrays that they import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
