"""The Map panel itself."""

from dataclasses import astuple
from pathlib import Path
from typing import Any

import polars as pl
from ipywidgets import DOMWidget, Text
from markupsafe import Markup

from ...cohorts import KEYS
from ...cohorts.lists import code_key
from ...harmonization import check_map
from ...mapping import VariableMap, read_map, write_map
from ...mapping.format import COLUMNS, FIRST_ROW
from ...project.inputs import stamp
from ...support.errors import HarmonizeError
from .. import edits
from ..clickable import Clickable
from ..controls import action, column, row, set_class, show
from ..markup import MOST_ROWS, button, count, left_out, notice, section, tag
from ..panel import Panel, State
from ..picker import Picker
from ..worker import Job, Worker
from .editor import Editor
from .grid import Grid, Place
from .preview import OpenFiles, Preview
from .proposals import Proposals

# Checking the whole map waits for a pause in the editing, which it would otherwise slow down.
SECONDS_BEFORE_CHECKING = 0.6
CHECKING = "Checking the map against the files…"


class MapPanel(Panel):
    """`MapPanel(sources)` or `MapPanel(sources, vmap)`; the map as edited is `.vmap`."""

    title = "Map"
    purpose = "The map says which column of each study gives each variable, and how to read it."
    _checked: tuple[object, pl.DataFrame] | None = None
    _checking: object = None
    _drawn: object = None

    def build(self) -> list[DOMWidget]:
        desk = self.desk
        self.grid, self.checker, self.files = Grid(), Worker(desk.lock, self._show_time_left), OpenFiles()
        self.editor = Editor(desk, Preview(desk))
        self.proposals = Proposals(desk)
        self.propose = action(desk, "Draft a map from the files", self.draft)
        self.undo = action(desk, "Undo", self.take_back)
        self.for_a_map = row(
            action(desk, "Add a variable", self.add_variable),
            self.undo,
            action(desk, "Save the map", self.choose_target),
        )
        self.tools = row(self.propose, action(desk, "Open a map", self.choose_map), self.for_a_map)
        self.findings = Clickable(desk.guard, self.edit_row, self.edit_header)
        self.cells = Clickable(desk.guard, self.editor.edit_cell, self.edit_row, self.turn)
        search = Text(placeholder="Find a variable")
        search.observe(lambda change: desk.guard(setattr, self.grid, "search", change.new), "value")
        self.for_a_map.children += (search,)
        left = column(self.findings, self.cells).add_class("rh-cells")
        self.editing = row(left, self.editor.widget).add_class("rh-sides")
        return [self.tools, self.proposals.widget, self.editing]

    def _subject(self) -> object:
        return self.project.map_text, stamp(self.project.sources), self.desk.settings("harmonize")

    def _findings(self) -> pl.DataFrame | None:
        """What the last check found, unless the map or the files have changed since."""
        return self._checked[1] if self._checked and self._checked[0] == self._subject() else None

    def state(self) -> State:
        if (findings := self._findings()) is not None and "error" in findings["severity"]:
            return "faulty"
        return "done" if findings is not None or (self.vmap and self.desk.results.cohorts) else "open"

    def advice(self) -> str:
        if self.proposals.draft:
            return "Tick the proposals that are right, and accept them. You can correct any rule afterwards."
        if not self.project.sources:
            return "Add the studies first, so that the map can be checked against their files."
        if self.vmap is None:
            return "Draft a map from the files, or open one that you have."
        return (
            "Click an error to repair it."
            if self.state() == "faulty"
            else "Look over the rules, then go on to Join."
        )

    def draft(self) -> None:
        from ...mapping.drafting import draft_map

        sources, vmap = self.project.sources, self.vmap
        if not sources:
            raise HarmonizeError("There is nothing to draft from. Add the studies' files first.")
        self.desk.start("Drafting", lambda job: draft_map(sources, vmap, job.progress), self.proposals.offer)

    def choose_map(self) -> None:
        def use(path: Path) -> None:
            self.desk.edit_map(read_map(path))
            self.desk.change(map_file=path)
            self.editor.place = None

        title = "Open a map: a workbook, or a folder with variables.csv and rules.csv"
        self.desk.dialog = Picker(
            self.desk, title, "one", use, suffixes=[".xlsx", ".csv"], folders=True
        ).widget

    def choose_target(self) -> None:
        def write(path: Path) -> None:
            write_map(self.vmap, path)
            self.desk.change(map_file=path)
            self.desk.say("good", f"Saved the map as {path.name}.")

        def chosen(path: Path) -> None:
            files = [path / f"{sheet}.csv" for sheet in COLUMNS] if path.is_dir() else [path]
            self.desk.write(files, lambda: write(path))

        now = Path(self.project.map_file or self.desk.folder / "map.xlsx")
        now = now.parent if now.stem.lower() in COLUMNS else now
        self.desk.folder = now.parent
        self.desk.dialog = Picker(
            self.desk, "Save the map", "save", chosen, suffixes=[".xlsx"], folders=True, name=now.name
        ).widget

    def add_variable(self) -> None:
        vmap = self.vmap or VariableMap(pl.DataFrame(), pl.DataFrame())
        number = edits.next_row(vmap, "variables")
        new = {"name": f"variable_{number - 1}", "type": "continuous"}
        self.desk.edit_map(edits.with_rows(vmap, "variables", number, new))
        self.edit_row("variables", number)

    def take_back(self) -> None:
        rows = [frame.height for frame in self.vmap.sheets.values()]
        self.desk.undo_map()
        # The editor's row number may now be another row's.
        if self.vmap is None or rows != [frame.height for frame in self.vmap.sheets.values()]:
            self.editor.place = None

    def edit_row(self, sheet: str, number: int, study: str | None = None) -> None:
        self.editor.place = Place(sheet, number)
        if sheet == "rules" and (variable := edits.row_of(self.vmap, sheet, number).get("variable")):
            known = (
                edits.rows_naming(self.vmap, "variables", "name", [variable]) or code_key(variable) in KEYS
            )
            studies = [study] if study and study in self._studies() else self._studies()
            study = next(
                (s for s in studies if known and number in self.editor.cell_rules(variable, s)), None
            )
            self.editor.place = Place(sheet, number, variable if study else None, study)

    def edit_header(self, sheet: str, header: str) -> None:
        self.editor.place = Place(sheet, FIRST_ROW - 1, header=header)

    def turn(self, what: str, page: int) -> None:
        setattr(self.grid, "variable_page" if what == "variables" else "study_page", page)

    def refresh(self) -> None:
        vmap, draft = self.vmap, self.proposals.draft
        if draft and draft.base is not vmap:
            self.proposals.draft = draft = None
        show(self.tools, not draft)
        show(self.proposals.widget, draft)
        show(self.editing, vmap and not draft)
        show(self.for_a_map, vmap)
        set_class(self.propose, "primary", vmap is None)
        self.propose.description = "Propose missing rules" if vmap else "Draft a map from the files"
        self.undo.disabled = not self.desk.earlier_maps
        self.proposals.refresh()
        if vmap is None:
            self.editor.place = None
        elif not draft:
            findings = self._findings()
            if findings is None:
                self._check()
            else:
                # After Undo, a check of the undone edit may still be under way.
                self.checker.cancel()
                self._checking, self.findings.value = None, _findings_html(findings)
            self.editor.refresh(findings, self._studies())
            drawn = vmap, self._studies(), _flags(findings), self.editor.place
            if (drawn, astuple(self.grid)) != self._drawn:
                self._drawn, self.cells.value = (drawn, astuple(self.grid)), self.grid.html(*drawn)
            set_class(self.findings, "outdated", findings is None)

    def _studies(self) -> list[str]:
        return list(self.project.sources) or edits.named_studies(self.vmap) or ["*"]

    def _show_time_left(self) -> None:
        with self.desk.lock:
            if self.checker.job and (left := self.checker.job.time_left()):
                self.findings.value = notice("info", f"{CHECKING} {left}")

    def _check(self) -> None:
        vmap, sources, subject = self.vmap, self.project.sources, self._subject()
        options = self.desk.settings("harmonize")
        if self._checking == subject:
            return
        is_edit = bool(self._checking or self._checked)

        def work(job: Job) -> pl.DataFrame:
            job.pause(SECONDS_BEFORE_CHECKING if is_edit else 0)
            return check_map(
                vmap, self.files.of(sources) if sources else None, **options, progress=job.progress
            ).table

        def then(findings: pl.DataFrame) -> None:
            self._checked = subject, findings

        self._checking = subject
        self.findings.value = self.findings.value or notice("info", CHECKING)
        self.checker.start("Checking the map", work, self.desk.delivering(then))


def _flags(findings: pl.DataFrame | None) -> dict[tuple[str, int, str | None], str]:
    rows = [] if findings is None else findings.filter(pl.col("severity") != "info").reverse().to_dicts()
    return {
        (f["sheet"], f["row"], f["study"] if f["sheet"] == "rules" else None): f["severity"] for f in rows
    }


def _findings_html(findings: pl.DataFrame) -> Markup:
    errors, warnings, notes = (int((findings["severity"] == s).sum()) for s in ("error", "warning", "info"))
    kind = "error" if errors else "warning" if warnings else "good"
    parts = [count(errors, "error") if errors else "No errors"]
    parts += [count(number, noun) for number, noun in ((warnings, "warning"), (notes, "note")) if number]
    words = ", ".join(parts) + (". Joining needs the errors repaired." if errors else ".")
    if findings.is_empty():
        return notice(kind, words)
    lines = (tag("li", _link(found), " ", found["message"]) for found in findings.head(MOST_ROWS).to_dicts())
    table = tag("ul.scroll.findings", *lines, left_out(findings.height))
    return tag(f"div.notice.{kind}", section(words, table, opened=bool(errors or warnings)))


def _link(finding: dict[str, Any]) -> Markup:
    sheet, number, study = finding["sheet"], finding["row"], finding["study"]
    where = " in ".join(filter(None, [finding["variable"] or (number and f"{sheet} row {number}"), study]))
    label = f"{finding['severity'].replace('info', 'note').capitalize()}{where and ', '}{where}:"
    if finding["code"] == "unknown_header":
        return button(label, "edit_header", sheet, finding["column"])
    if sheet and number and number >= FIRST_ROW:
        return button(label, "edit_row", sheet, number, study)
    return tag("strong", label)
