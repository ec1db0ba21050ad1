"""The Workbench: every panel over one project."""

import os
from pathlib import Path
from typing import Any

from markupsafe import Markup

from ..project import SUFFIX, Project
from ..project.inputs import file_stamp
from .analysing import AnalysePanel, EvaluatePanel
from .clickable import Clickable
from .controls import action, set_class, show
from .exporting import ExportPanel
from .frame import Frame
from .imputing import ImputePanel
from .joining import JoinPanel
from .mapping import MapPanel
from .markup import button, join, tag
from .panel import Panel, Shown, desk_for
from .picker import Picker
from .relating import RelatePanel
from .studies import StudiesPanel

PANELS = (
    StudiesPanel,
    MapPanel,
    JoinPanel,
    RelatePanel,
    ImputePanel,
    EvaluatePanel,
    AnalysePanel,
    ExportPanel,
)
MARKS = {"done": ("✓", "done"), "stale": ("!", "out of date"), "faulty": ("!", "has errors")}


class Workbench(Shown):
    """Go from the studies' files to a report by clicks.

    Parameters
    ----------
    *inputs
        Nothing; the path of a project or a map; a `Project`; or your own objects, in any order: a dict of
        sources, a map, `Cohorts`, and the results of `relate` and `impute`.

    Attributes
    ----------
    project, vmap
        What has been chosen so far.
    cohorts, related, imputed, checked, table_one, pooled
        The results. Each is None until its step has run, and while it is out of date.

    Examples
    --------
    >>> bench = Workbench()
    >>> bench.project.sources, bench.cohorts
    ({}, None)
    """

    def __init__(self, *inputs: Any) -> None:
        files = [Path(value) for value in inputs if isinstance(value, str | os.PathLike)]
        self.desk = desk = desk_for([value for value in inputs if not isinstance(value, str | os.PathLike)])
        self.path: Path | None = None
        self._saved, self._stamp = desk.project.state, file_stamp(Path())
        self.panels: dict[str, Panel] = {panel.title: panel(desk) for panel in PANELS}
        self.panel = self.panels["Join" if desk.results.given else "Studies"]
        self.top = Clickable(desk.guard, self.go, self.choose_project, self.save, self.save_as)
        self.next = action(desk, "Next", lambda: self.go(self._following()))
        desk.on_change.append(self.refresh)
        self.frame = Frame(desk, lambda: self.panel.advice(), (self.top.add_class("rh-top"),), self.next)
        desk.guard(*((self.open, files[0]) if files else (desk.look_at_files,)))

    @property
    def is_unsaved(self) -> bool:
        return self.project.state != self._saved

    def go(self, title: str) -> None:
        self.desk.close_dialog()
        self.desk.look_at_files()
        self.panel = self.panels[title]

    def open(self, path: Path) -> None:
        """Open a project, or start one on a map."""
        is_project = path.suffix.lower() == SUFFIX
        project = Project.open(path) if is_project else Project(self.project.sources, map_file=path)
        self.desk.reset(project)
        self.desk.folder = path.absolute().parent
        self.mark_saved(project, path.absolute() if is_project else None)
        self.go("Studies" if is_project else "Map")

    def choose_project(self) -> None:
        def choose() -> None:
            self.desk.dialog = Picker(self.desk, "Open a project", "one", self.open, suffixes=[SUFFIX]).widget

        if self.is_unsaved:
            detail = "This project has changes that are not saved."
            self.desk.ask("Discard your changes?", detail, "Discard", choose)
        else:
            choose()

    def save(self) -> None:
        if (path := self.path) is None:
            self.save_as()
        elif path.exists() and file_stamp(path) != self._stamp:
            detail = f"{path.name} has changed on disk since it was opened here."
            self.desk.ask("Replace the newer file?", detail, "Replace", lambda: self._write(path))
        else:
            self._write(path)

    def save_as(self) -> None:
        def write(path: Path) -> None:
            self.desk.write([path], lambda: self._write(path))

        name = self.path.name if self.path else f"project{SUFFIX}"
        self.desk.dialog = Picker(
            self.desk, "Save the project", "save", write, suffixes=[SUFFIX], name=name
        ).widget

    def _write(self, path: Path) -> None:
        self.project.save(path)
        self.mark_saved(self.project, path)
        self.desk.say("good", f"Saved {path.name}: the choice of files, the map, the settings and the seed.")

    def mark_saved(self, project: Project, path: Path | None) -> None:
        self.path, self._saved, self._stamp = path, project.state, file_stamp(path or Path())

    def _following(self) -> str:
        titles = [*self.panels, ""]
        return titles[titles.index(self.panel.title) + 1]

    def refresh(self) -> None:
        # Panels stay in the page once built, so that going back to one is instant.
        body, widget = self.frame.body, self.panel.widget
        for other in body.children:
            show(other, other is widget)
        self.panel.refresh()
        if widget not in body.children:
            body.children += (widget,)
        self.next.description = f"Next: {self._following()}"
        show(self.next, self._following() and not self.desk.dialog)
        set_class(self.frame.widget, "unsaved", self.is_unsaved)
        steps = (self._step(number, panel) for number, panel in enumerate(self.panels.values(), 1))
        project = [
            tag("span.hint", "Unsaved" if self.is_unsaved else "Saved" if self.path else None),
            button("Open", "choose_project", aria_label="Open a project"),
            button("Save", "save", aria_label="Save the project", title=self.path),
            button("Save as", "save_as") if self.path else None,
        ]
        self.top.value = join([tag("nav", *steps, aria_label="Steps"), tag("div.project", *project)])

    def _step(self, number: int, panel: Panel) -> Markup:
        state = panel.state()
        mark, words = MARKS.get(state, (number, "to do"))
        return button(
            join([tag(f"span.mark.{state}", mark), panel.title]),
            *("go", panel.title),
            kind="step",
            aria_label=f"{panel.title}: {words}",
            title=words,
            aria_current="step" if panel is self.panel else None,
        )
