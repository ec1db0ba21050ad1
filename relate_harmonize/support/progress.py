"""Progress and cancelling for long work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from threading import Event, Lock

Progress = bool | Callable[[int, int, str], None]
"""True for a bar, False for silence, or a function of (done, total, label) that may raise `Cancelled`."""

Advance = Callable[..., None]


class Cancelled(Exception):
    """Raise this from a progress callback to stop the work. Its inputs are left as they were."""


def ignore(steps: int = 1) -> None:
    """An `advance` for work that reports to nobody."""


abandoned: ContextVar[tuple[Event, ...]] = ContextVar("abandoned", default=())
"""In a worker thread, an event for each pool above it, which is set once nobody waits for that pool's results."""

_waiting: list[Callable[[str], None]] = []


def explain_wait(reason: str) -> None:
    """Add a reason to the label of all work in progress, until its next step."""
    for tell in list(_waiting):
        with suppress(Cancelled):
            tell(reason)


@contextmanager
def tracking(progress: Progress, total: int, label: str) -> Iterator[Advance]:
    """Yield `advance(steps=1)`, which any thread may call. `advance(0)` only offers a chance to cancel."""
    from tqdm import tqdm

    done, shown, lock = 0, label, Lock()
    with tqdm(total=total, desc=label, disable=progress is not True, delay=1, leave=False) as bar:

        def advance(steps: int = 1) -> None:
            nonlocal done, shown
            if any(event.is_set() for event in abandoned.get()):
                raise Cancelled
            with lock:
                if steps:
                    done, shown, bar.desc = done + steps, label, label
                    bar.update(steps)
                if callable(progress):
                    progress(done, total, shown)

        def tell(reason: str) -> None:
            nonlocal shown
            shown, bar.delay = f"{label} ({reason})", 0
            bar.set_description_str(shown)
            advance(0)

        advance(0)
        _waiting.append(tell)
        try:
            yield advance
        finally:
            _waiting.remove(tell)
