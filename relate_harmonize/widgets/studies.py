"""The Studies panel: which files there are, and what they hold."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ipywidgets import DOMWidget
from markupsafe import Markup

from ..cohorts.lists import code_key
from ..project import Project
from ..project.example import FOLDER, example_project
from ..project.inputs import stamp
from ..reading import SUFFIXES, open_source
from ..support.errors import HarmonizeError
from . import edits
from .clickable import Clickable
from .controls import action, column, row, show
from .fields import Choice, Entry, Settings
from .markup import MOST_ROWS, NOTHING, button, count, join, left_out, notice, rows_table, tag
from .panel import Panel, State
from .picker import Picker
from .worker import Worker


class StudiesPanel(Panel):
    """Choose the studies' files. `StudiesPanel(sources)` starts from a dict of them."""

    title = "Studies"
    purpose = "Each study is one file, or one folder of files. They are only read, never changed."

    def build(self) -> list[DOMWidget]:
        desk = self.desk
        self.study: str | None = None
        self.table: Settings = {}
        self.tables: list[str] = []
        self._described: object = None
        self.reader = Worker(desk.lock)
        self.example = action(desk, "Load the simulated example", self.load_example)
        self.listing = Clickable(desk.guard, self.look, self.remove)
        self.columns = Clickable(desk.guard)
        name = self.fields(
            lambda: {"name": self.study}, self.rename, Entry("Study name, as in the map", "name")
        )
        tables = Choice("Table", lambda: {name: {"table": name} for name in self.tables})
        self.chooser = self.fields(lambda: self.table, lambda table: setattr(self, "table", table), tables)
        self.details = column(row(name, self.chooser), self.columns).add_class("rh-card")
        return [
            row(action(desk, "Add studies", self.choose, primary=True), self.example),
            self.listing,
            self.details,
        ]

    def state(self) -> State:
        return "done" if self.project.sources else "open"

    def advice(self) -> str:
        if self.project.sources:
            return "Check each study's name and columns, then go on to Map."
        return "Add your studies' files, or try the example."

    def choose(self) -> None:
        title = "Choose the studies: one file or one folder for each"
        self.desk.dialog = Picker(
            self.desk, title, "several", self.add, suffixes=SUFFIXES, folders=True
        ).widget

    def add(self, *paths: Path) -> None:
        sources = dict(self.project.sources)
        new = [path for path in paths if path not in [s for s in sources.values() if isinstance(s, Path)]]
        for name, path in zip(study_names(new), new, strict=True):
            open_source(path)
            spellings = (
                name,
                f"{path.parent.name} {name}",
                *(f"{name} {n + 2}" for n in range(len(sources))),
            )
            sources[next(spelling for spelling in spellings if spelling not in sources)] = path
        self.desk.change(sources=sources)

    def load_example(self) -> None:
        def use(example: Project) -> None:
            self.desk.reset(example)
            self.desk.say("info", f"Two simulated studies and their map are in {FOLDER}. Go on to Map.")

        folder = self.desk.folder / FOLDER
        self.desk.start("Simulating two studies", lambda job: example_project(folder), use)

    def look(self, study: str) -> None:
        self.study, self.table = study, {}

    def remove(self, study: str) -> None:
        self.desk.change(sources={name: s for name, s in self.project.sources.items() if name != study})

    def rename(self, values: Settings) -> None:
        old, new = self.study, values.get("name")
        if not new or new in self.project.sources:
            raise HarmonizeError("Each study needs a name of its own. Type another.")
        self.desk.change(
            sources={new if name == old else name: s for name, s in self.project.sources.items()}
        )
        self.study = new
        named = set(map(code_key, edits.named_studies(self.vmap))) if self.vmap else set()
        if code_key(str(old)) in named and code_key(new) not in named:
            self.desk.edit_map(edits.with_study_name(self.vmap, str(old), new))

    def refresh(self) -> None:
        sources = self.project.sources
        if self.study not in sources:
            self.study, self.table = next(iter(sources), None), {}
        lines = [self._line(study, source) for study, source in sources.items()]
        self.listing.value = rows_table(["Study", "Source", ""], lines) if lines else NOTHING
        show(self.example, not sources and self.project.vmap is None)
        show(self.details, sources)
        show(self.chooser, len(self.tables) > 1)
        super().refresh()
        if self.study is not None:
            self._describe(sources[self.study])

    def _line(self, study: str, source: Any) -> list[object]:
        name = tag("strong", study) if study == self.study else button(study, "look", study)
        place: object = count(len(source), "table") if isinstance(source, Mapping) else "a data frame"
        if isinstance(source, Path):
            place = tag("span", source.name + os.sep * source.is_dir(), title=source)
        return [name, place, button("Remove", "remove", study, aria_label=f"Remove {study}")]

    def _describe(self, source: Any) -> None:
        files, wanted = stamp({str(self.study): source}), self.table.get("table")
        if self._described == (files, wanted):
            return

        def then(outcome: tuple[list[str], str, Markup]) -> None:
            self.tables, name, self.columns.value = outcome
            self.table = {"table": name} if self.tables else {}
            self._described = files, self.table.get("table")

        self._described = files, wanted
        self.columns.value = tag("p.hint", "Reading…")
        self.reader.start("Reading", lambda job: _columns(source, wanted), self.desk.delivering(then))


def study_names(paths: list[Path]) -> list[str]:
    """The files' names, without a first part that all share, like `processed.` in `processed.va.data`."""
    names = [path.name if path.is_dir() else path.stem for path in paths]
    while (
        len(set(names)) > 1
        and len({name.partition(".")[0] for name in names}) == 1
        and all("." in name for name in names)
    ):
        names = [name.partition(".")[2] for name in names]
    return names


def _columns(source: Any, name: str | None) -> tuple[list[str], str, Markup]:
    """The names of a study's tables, and one table's columns with their labels: no values."""
    tables = {}
    try:
        tables = open_source(source)
        name = name if name in tables else next(iter(tables))
        chosen = tables[str(name)]
        table = chosen.read(chosen.columns[:MOST_ROWS])
    except HarmonizeError as error:
        return list(tables), str(name), notice("error", str(error))

    def codes(column: str) -> str:
        labels = [f"{code} = {label}" for code, label in table.value_labels.get(column, {}).items()]
        return "; ".join(labels[:8]) + "…" * (len(labels) > 8)

    lines = [
        (c.name, table.labels.get(c.name), table.units.get(c.name), codes(c.name), c.count())
        for c in table.frame
    ]
    size = f"{table.origin}: {count(table.frame.height, 'row')}, {count(len(chosen.columns), 'column')}"
    listed = rows_table(["Column", "Label", "Unit", "Codes", "Filled cells"], lines)
    return list(tables), str(name), join([tag("h3", size), listed, left_out(len(chosen.columns))])
