"""Progress and cancelling for long work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

Progress = bool | Callable[[int, int, str], None]
"""True for a bar, False for silence, or a function of (done, total, label) that may raise `Cancelled`."""

Advance = Callable[..., None]


class Cancelled(Exception):
    """Raise this from a progress callback to stop the work. Its inputs are left as they were."""


def ignore(steps: int = 1) -> None:
    """An `advance` for work that reports to nobody."""


@contextmanager
def tracking(progress: Progress, total: int, label: str) -> Iterator[Advance]:
    """Yield `advance(steps=1)`, which any thread may call. `advance(0)` only offers a chance to cancel."""
    from tqdm import tqdm

    done, lock = 0, Lock()
    with tqdm(total=total, desc=label, disable=progress is not True, delay=1, leave=False) as bar:

        def advance(steps: int = 1) -> None:
            nonlocal done
            with lock:
                done += steps
                if steps:
                    bar.update(steps)
                if callable(progress):
                    progress(done, total, label)

        advance(0)
        yield advance
