"""What this installation has: threads, instruction sets and optional packages."""

from importlib.util import find_spec
from operator import index

import threadpoolctl

from sparselens import _native
from sparselens._native import default_threads

__all__ = ["available_instruction_sets", "default_threads", "instruction_set"]


def instruction_set() -> str:
    """Return the name of the instruction set that the compiled kernels use.

    It is the fastest one available, unless the environment variable ``SPARSELENS_ISA`` names
    another. The choice is made once per process, on first use.

    Returns
    -------
    str
        "baseline", "avx2" or "avx512".

    Raises
    ------
    ValueError
        If ``SPARSELENS_ISA`` names an instruction set that is not available.

    Examples
    --------
    >>> import sparselens as sl
    >>> sl.instruction_set() in sl.available_instruction_sets()
    True
    """
    return _native.instruction_set()


def available_instruction_sets() -> list[str]:
    """List the instruction sets that this installation has and this processor can run.

    Returns
    -------
    list of str
        The values that ``SPARSELENS_ISA`` may take, slowest first.

    Examples
    --------
    >>> import sparselens as sl
    >>> set(sl.available_instruction_sets()) <= {"baseline", "avx2", "avx512"}
    True
    """
    return _native.available_instruction_sets()


def thread_count(n_threads: int | None) -> int:
    """The number to give a kernel, where 0 stands for the default. As in joblib, so does -1."""
    if n_threads is None or n_threads == -1:
        return 0
    if index(n_threads) < 1:
        raise ValueError(f"n_threads must be at least 1; got {n_threads}")
    return n_threads


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """Lets ``threadpoolctl.threadpool_limits`` limit the default number of threads."""

    user_api = internal_api = "sparselens"
    filename_prefixes = ("libsparselens.",)

    def get_num_threads(self) -> int:
        return _native.default_threads()

    def set_num_threads(self, num_threads: int) -> None:
        _native.set_default_threads(num_threads)

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)


def require_extra(extra: str, product: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise ImportError(
            f'this needs {product}: run `pip install ".[{extra}]"` in the sparselens folder'
        )
