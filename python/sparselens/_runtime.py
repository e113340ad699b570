"""What this installation has: threads, instruction sets and optional packages."""

from importlib.util import find_spec
from operator import index

import threadpoolctl

from sparselens import _native
from sparselens._native import available_instruction_sets, default_threads, instruction_set

__all__ = ["available_instruction_sets", "default_threads", "instruction_set"]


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
