"""What the JupyterLab extension calls in the kernel of a Workbench tab.

The tab's project is copied to a recovery file as it changes, so that it outlives its kernel.
"""

import json
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from IPython.display import display
from jupyter_core.paths import jupyter_data_dir

from ..project import Project
from ..support.errors import HarmonizeError
from ..support.files import replacing
from .workbench import Workbench
from .worker import Job, Worker

SECONDS_BEFORE_COPYING = 0.3
# After each of its polars calls, a click waits out a busy worker's turn. Python's usual 5 ms add up.
SECONDS_PER_TURN = 0.0002


class Tab:
    def __init__(self, key: str, file: str) -> None:
        self.recovery = Path(jupyter_data_dir(), "relate-harmonize", f"{Path(key).name}.json")
        self.bench = bench = Workbench(*([file] if file else []))
        self.writer = Worker(bench.desk.lock)
        if self.recovery.exists():
            bench.desk.guard(self._recover)
        self._kept = bench.project, bench.path, bench.is_unsaved
        bench.desk.on_change.append(self._keep)

    def _recover(self) -> None:
        kept = json.loads(self.recovery.read_bytes())
        if kept["path"]:
            with suppress(HarmonizeError):
                self.bench.open(Path(kept["path"]))
        if kept["unsaved"]:
            self.bench.desk.reset(Project.from_contents(kept["project"], self.recovery))
        self.bench.desk.say("info", "Your project was recovered. Run its steps again to see their results.")

    def _keep(self) -> None:
        project, path, unsaved = self.bench.project, self.bench.path, self.bench.is_unsaved

        def write(job: Job) -> None:
            job.pause(SECONDS_BEFORE_COPYING)
            contents = project.contents(self.recovery.parent, link_map=False)
            with replacing(self.recovery) as scratch:
                scratch.write_text(
                    json.dumps({"path": path and str(path), "unsaved": unsaved, "project": contents})
                )

        if (project, path, unsaved) != self._kept:
            self._kept = project, path, unsaved
            self.writer.start("Keeping a recovery copy", write, self.bench.desk.delivering(lambda _: None))


@cache
def _tab(key: str, file: str) -> Tab:
    return Tab(key, file)


def show(key: str, file: str) -> None:
    sys.setswitchinterval(SECONDS_PER_TURN)
    display(_tab(key, file).bench)


def forget(key: str, file: str) -> None:
    """The user closed the tab, and has saved or discarded its project."""
    tab = _tab(key, file)
    tab.bench.desk.worker.cancel()
    tab.writer.start(
        "Forgetting", lambda _: tab.recovery.unlink(missing_ok=True), lambda outcome: None
    ).join()
