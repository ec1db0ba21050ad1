"""What the panels share: the project, its results, the worker, the message and the open dialog."""

import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Any

from ipywidgets import DOMWidget
from markupsafe import Markup

from ..mapping import VariableMap
from ..project import Project, Results
from ..project.inputs import require_not_input
from ..support.errors import HarmonizeError, listing
from .clickable import Clickable
from .controls import action, column, row
from .markup import NOTHING, notice, section, tag
from .worker import Job, Worker

MOST_UNDOS = 200


class Desk:
    """Every click and every finished job passes through `guard`, after which the page is redrawn."""

    def __init__(self, project: Project, given: Mapping[str, Any] | None = None) -> None:
        self.results = Results(project, given)
        self.folder = Path.cwd()
        self.message = NOTHING
        self.dialog: DOMWidget | None = None
        self.on_change: list[Callable[[], None]] = []
        self.on_progress: list[Callable[[], None]] = []
        self.lock = RLock()
        self.worker = Worker(self.lock, self._progressed)
        self.earlier_maps: list[VariableMap | None] = []
        self._untaken: dict[str, Mapping[str, Any]] = {}

    @property
    def project(self) -> Project:
        return self.results.project

    @project.setter
    def project(self, project: Project) -> None:
        self.results = self.following(project)

    def following(self, project: Project) -> Results:
        """A step that another needs is taken with the settings that its panel shows."""
        results = self.results.following(project)
        for step in results.pipeline.calls.keys() - project.settings.keys():
            if self._untaken.get(step):
                return self.following(project.with_step(step, self._untaken[step]))
        return results

    def reset(self, project: Project) -> None:
        """Start afresh on another project."""
        self.worker.cancel()
        self.results, self._untaken, self.earlier_maps = Results(project), {}, []

    def change(self, **fields: Any) -> None:
        self.project = replace(self.project, **fields)

    def edit_map(self, vmap: VariableMap) -> None:
        self.earlier_maps = [*self.earlier_maps[1 - MOST_UNDOS :], self.project.vmap]
        self.change(vmap=vmap)

    def undo_map(self) -> None:
        vmap = self.earlier_maps.pop()
        self.change(vmap=vmap, map_file=vmap and self.project.map_file)

    def look_at_files(self) -> None:
        """Notice a study's file that changed on disk."""
        self.results = self.results.following(self.project)

    def settings(self, step: str) -> Mapping[str, Any]:
        return self.project.settings.get(step, self._untaken.get(step, {}))

    def configure(self, step: str, settings: Mapping[str, Any]) -> None:
        """Trying out a step's settings does not yet make it part of the project."""
        self._untaken[step] = settings
        if step in self.project.settings or step in self.results.pipeline.calls:
            self.take(step, settings)

    def take(self, step: str, settings: Mapping[str, Any] | None = None) -> None:
        self.project = self.project.with_step(step, self.settings(step) if settings is None else settings)

    def leave_out(self, step: str) -> None:
        self._untaken[step] = self.settings(step)
        results = self.following(self.project.with_step(step, None))
        if step in results.pipeline.calls:
            raise HarmonizeError("A later step builds on this one. Change that step, or leave it out first.")
        self.results = results

    def guard(self, do: Callable[..., object], *arguments: Any) -> None:
        """Do what the user asked, in place of the last message."""
        with self.lock:
            self.message = NOTHING
            self._attempt(partial(do, *arguments))

    def _attempt(self, do: Callable[[], object]) -> None:
        for step in (do, *self.on_change):
            try:
                step()
            except Exception as error:
                self.message = explain(error)

    def start(self, title: str, work: Callable[[Job], Any], then: Callable[[Any], object]) -> None:
        """Do long work, with progress and a Cancel button."""
        if self.worker.job:
            raise HarmonizeError(f"{self.worker.job.title} is still under way. Wait for it, or cancel it.")
        self.worker.start(title, work, self.delivering(then))

    def delivering(self, then: Callable[[Any], object]) -> Callable[[Any], None]:
        """What a worker calls with a job's outcome."""

        def deliver(outcome: Any) -> None:
            if isinstance(outcome, BaseException):
                self.message = explain(outcome)
            self._attempt(lambda: isinstance(outcome, BaseException) or then(outcome))

        return deliver

    def cancel(self) -> None:
        self.worker.cancel()
        self.say("info", "Cancelled. Earlier results are as they were.")

    def say(self, kind: str, *content: object) -> None:
        self.message = notice(kind, *content)

    def ask(self, question: str, detail: str, verb: str, then: Callable[[], object]) -> None:
        def agree() -> None:
            self.close_dialog()
            then()

        text = Clickable(self.guard)
        text.value = tag(
            "div",
            tag("h2", question, tabindex=-1, data_focus=""),
            tag("p", detail),
            role="alertdialog",
            aria_label=question,
        )
        self.dialog = column(
            text, row(action(self, verb, agree, True), action(self, "Cancel", self.close_dialog))
        )

    def write(self, paths: Iterable[Path], then: Callable[[], object]) -> None:
        """Go on to write these files, once the user has agreed to replace any that exist."""
        paths = list(paths)
        for path in paths:
            require_not_input(path, self.project.sources)
        if existing := [path for path in paths if path.exists()]:
            detail = f"{existing[0].parent} already holds {listing(path.name for path in existing)}."
            self.ask("Replace what is there?", detail, "Replace", then)
        else:
            then()

    def close_dialog(self) -> None:
        self.dialog = None

    def _progressed(self) -> None:
        with self.lock:
            for listener in self.on_progress:
                listener()


def explain(error: BaseException) -> Markup:
    if isinstance(error, HarmonizeError):
        return notice("error", str(error))
    details = section("Details", tag("pre", "".join(traceback.format_exception(error))), opened=False)
    words = f"This failed unexpectedly, and your work is intact. {type(error).__name__}: {error}"
    return notice("error", words, details)
