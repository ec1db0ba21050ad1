"""Long work off the kernel's thread, so that the page stays live and can cancel it."""

from __future__ import annotations

import time
from collections.abc import Callable
from threading import Lock, RLock, Thread
from typing import Any

from ..support.progress import Cancelled

# The Jupyter server drops messages that come too fast.
SECONDS_BETWEEN_UPDATES = 0.25
SECONDS_TO_JUDGE_PACE = 2.0


class Job:
    """One piece of work, and how far it has come."""

    def __init__(self, title: str, on_progress: Callable[[], None]) -> None:
        self.title = self.label = title
        self.done = self.total = 0
        self.cancelled = False
        self._on_progress = on_progress
        self._paced_from = (time.monotonic(), 0)
        self._shown = 0.0

    def progress(self, done: int, total: int, label: str) -> None:
        """The callback that the stages take."""
        if self.cancelled:
            raise Cancelled
        now, new_phase = time.monotonic(), label != self.label or done < self.done
        # The pace counts from the first step, which may also have paid for compiling.
        if new_phase or self.done == 0:
            self._paced_from = (now, done)
        self.done, self.total, self.label = done, total, label
        if new_phase or now - self._shown >= SECONDS_BETWEEN_UPDATES:
            self._shown = now
            self._on_progress()

    def pause(self, seconds: float) -> None:
        """Let a quick run of edits end, each of which would cancel this job."""
        time.sleep(seconds)
        self.progress(self.done, self.total, self.label)

    def time_left(self) -> str:
        """In words, or nothing while the pace is unknown."""
        since, done_then = self._paced_from
        elapsed = time.monotonic() - since
        if elapsed < SECONDS_TO_JUDGE_PACE or not done_then < self.done < self.total:
            return ""
        seconds = elapsed * (self.total - self.done) / (self.done - done_then)
        return f"about {seconds / 60:.0f} min left" if seconds > 90 else f"about {max(seconds, 1):.0f} s left"


class Worker:
    """Runs jobs one after another. `job` is the latest, until it ends or is cancelled.

    `lock` is the one that guards the page, which is held while a job's outcome is delivered.
    """

    def __init__(self, lock: RLock, on_progress: Callable[[], None] = lambda: None) -> None:
        self.job: Job | None = None
        self._lock, self._on_progress = lock, on_progress
        self._turn = Lock()

    def start(self, title: str, work: Callable[[Job], Any], then: Callable[[Any], None]) -> Thread:
        """Call `work`, and then `then` with its result or its exception, unless it was cancelled."""
        self.cancel()
        self.job = job = Job(title, self._on_progress)
        thread = Thread(target=self._run, args=(job, work, then), name=f"Workbench: {title}", daemon=True)
        thread.start()
        return thread

    def cancel(self) -> None:
        """Free the page at once, even during compiling. The thread stops at its next progress call."""
        job, self.job = self.job, None
        if job:
            job.cancelled = True

    def _run(self, job: Job, work: Callable[[Job], Any], then: Callable[[Any], None]) -> None:
        with self._turn:
            try:
                job.progress(0, 0, job.title)
                outcome = work(job)
            except BaseException as error:  # A panic in polars is not an Exception.
                outcome = error
        with self._lock:
            if job is self.job:
                self.job = None
                then(outcome)
