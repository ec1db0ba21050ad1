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
        return list(pool.map(serial_blas()(work) if serial_blas.callers else work, items))
    finally:
        over.set()
        pool.shutdown(cancel_futures=True)


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (scipy's own BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _limit() -> Any:
    return _controller().limit(limits=1, user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while anyone needs it, since its sums depend on how it splits them.

    OpenBLAS has one limit for the process, which threadpoolctl lets only one living thread change. So a
    keeper thread sets it for the first caller, and restores it after the last.
    """

    def __init__(self) -> None:
        self.lock, self.callers = Lock(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.callers:
                self.keeper = ThreadPoolExecutor(1)
                self.limits = self.keeper.submit(_limit).result()
            self.callers += 1
        try:
            # Other libraries, such as MKL, have a limit for each thread.
            with _limit():
                yield
        finally:
            with self.lock:
                self.callers -= 1
                if not self.callers:
                    self.keeper.submit(self.limits.restore_original_limits).result()
                    self.keeper.shutdown()


serial_blas = _SerialBlas()
