"""Independent jobs, such as draws and replicates, on this machine's threads or on the user's cluster."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from .progress import Advance
from .threads import serial_blas, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def job_map(
    work: Callable[[Item, Advance], Result], items: Iterable[Item], threads: int | None, advance: Advance
) -> list[Result]:
    """`work(item, advance)` for each item, in order, on the backend of `joblib.parallel_config` if one is set.

    Each finished job is one step of progress. Within a job, `advance(0)` offers a chance to cancel; it does
    nothing in another process, which a callback cannot reach.
    """
    workers = thread_count(threads)
    if workers == 1:
        finished: Iterable[Result] = (_run(work, item, advance) for item in items)
    else:
        backend = get_active_backend(prefer="threads")[0]
        inside = advance if getattr(backend, "supports_sharedmem", False) else _unreachable
        parallel = Parallel(workers, prefer="threads", return_as="generator")
        finished = parallel(delayed(_run)(work, item, inside) for item in items)
    results = []
    for result in finished:
        results.append(result)
        advance()
    return results


def _run(work: Callable[[Any, Advance], Result], item: Any, advance: Advance) -> Result:
    with serial_blas():
        return work(item, advance)


def _unreachable(steps: int = 1) -> None:
    pass
