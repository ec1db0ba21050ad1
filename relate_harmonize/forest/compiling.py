"""How every numba kernel is compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import event

from ..support.progress import explain_wait


class _Announcer(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("relate_harmonize."):
            explain_wait("compiling, on first use only")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, without the GIL, and cache on disk where any folder is writable.

    The cache misses edits to callees in other files, so a kernel calls only kernels of its own file.
    A kernel allocates no array: without numba's reference counting, trees grow a third faster.
    """
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "_nrt": False,
        "forceinline": True,
    }
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:
        return njit(**options)(function)
