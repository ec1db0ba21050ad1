"""Independent jobs, such as draws and replicates, on this machine's threads or on the user's cluster."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from .progress import Advance, ignore
from .threads import serial_blas, thread_map

Item = TypeVar("Item")
Result = TypeVar("Result")


def job_map(
    work: Callable[[Item, Advance], Result], items: Iterable[Item], threads: int | None, advance: Advance
) -> list[Result]:
    """`work(item, advance)` for each item, in order, on the backend of `joblib.parallel_config` if one is set.

    Each finished job is one step of progress. Within a job, `advance(0)` offers a chance to cancel; it does
    nothing in another process, which a callback cannot reach.
    """
    if threads == 1 or getattr(get_active_backend(prefer="threads")[0], "supports_sharedmem", False):

        def counted(item: Item) -> Result:
            result = _run(work, item, advance)
            advance()
            return result

        return thread_map(counted, items, threads)
    results = []
    for result in Parallel(threads or -1, return_as="generator")(
        delayed(_run)(work, i, ignore) for i in items
    ):
        results.append(result)
        advance()
    return results


def _run(work: Callable[[Any, Advance], Result], item: Any, advance: Advance) -> Result:
    with serial_blas():
        return work(item, advance)
