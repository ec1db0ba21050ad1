"""Thread pools whose results do not depend on their size."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Event, Lock
from typing import Any, TypeVar

from .errors import require_count
from .progress import abandoned

Item = TypeVar("Item")
Result = TypeVar("Result")

_lock = Lock()
_limiters: list[Any] = []


def thread_count(threads: int | None) -> int:
    """The number of threads to use: every available core unless the caller chose."""
    if threads is None:
        from joblib import cpu_count

        return int(cpu_count())
    require_count(threads, "threads")
    return threads


def thread_map(work: Callable[[Item], Result], items: Iterable[Item], threads: int | None) -> list[Result]:
    """Map in order. An error or an interrupt drops the other items, at their next report of progress."""
    items = list(items)
    workers = min(thread_count(threads), len(items))
    if workers <= 1:
        return [work(item) for item in items]
    over = Event()
    pool = ThreadPoolExecutor(workers, initializer=abandoned.set, initargs=((*abandoned.get(), over),))
    try:
        return list(pool.map(work, items))
    finally:
        over.set()
        pool.shutdown(cancel_futures=True)


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (scipy's own BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread, since its sums depend on how it splits them.

    The limit is process-wide, so overlapping callers undo it last in, first out.
    """
    with _lock:
        _limiters.append(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _limiters.pop().restore_original_limits()
