"""Coding and learning on Dask and Zarr arrays.

They run where Dask runs anything: on the current ``distributed.Client``, or else on this machine.
"""

try:
    import distributed  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        'running on Dask needs an extra: pip install ".[distributed]" in the clone'
    ) from error

from sparselens.distributed.coding import lasso, omp
from sparselens.distributed.learning import learn_dictionary

__all__ = ["lasso", "learn_dictionary", "omp"]
