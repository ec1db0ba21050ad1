"""One row of the map, with what is wrong with it and what it does to the values."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import polars as pl
from markupsafe import Markup

from ...cohorts.lists import join_list
from ...mapping import VariableMap
from ...mapping.format import CHOICES, COLUMNS, OWN_PREFIX
from .. import edits
from ..clickable import Clickable
from ..controls import column, set_class, show
from ..desk import Desk
from ..fields import Choice, Entry, Field, Form, Settings
from ..markup import button, count, join, tag
from .grid import Place
from .preview import Preview

# Each column's label and example. Those in USUAL always show; the others, when filled or asked for.
FIELDS = {
    "rules": {
        "missing": ("Codes that mean missing", "-4; -1"),
        "unit": ("Unit in the file", "mg/dL"),
        "recode": ("Recode", "1=Male; 2=Female   or   [0,9)=low; [9,inf)=high"),
        "formula": ("Formula, in place of a column", "TRIAL1 + TRIAL2"),
        "where": ("Only rows where", "TEST = 'GLUC'"),
        "visit": ("Visit, for a wide table", "2"),
        "date_format": ("Date format", "%d/%m/%Y"),
        "keep": ("If rows conflict, keep", "Neither: stop"),
        "study": ("Studies", "* for all"),
        "variable": ("Variable", ""),
        "note": ("Note", ""),
    },
    "variables": {
        "name": ("Name", ""),
        "label": ("Label", ""),
        "type": ("Type", "Choose…"),
        "unit": ("Unit", "mmHg"),
        "min": ("Lowest valid value", ""),
        "max": ("Highest valid value", ""),
        "levels": ("Levels, in order", "CN; MCI; AD"),
        "scope": ("One value for each", "visit"),
        "rate": ("Add its rate of change", "no"),
        "formula": ("Computed as", "weight / (height * height)"),
        "applies": ("Applies only where", "sex = 'Female'"),
        "role": ("Special role", "None"),
        "note": ("Note", ""),
    },
    "settings": {
        "setting": ("Setting", "Choose…"),
        "value": ("Value", ""),
        "study": ("Studies", "* for all"),
    },
}
USUAL = {"source", "missing", "recode", "unit"} | {"name", "label", "type", "min", "max", "levels"}
LONG = {"recode", "formula", "levels", "value", "note"}
NOT_COLLECTED = {"formula": "NULL"}


class Editor:
    """`place` is the row being edited. A cell with no rule has the row that its first edit will add."""

    def __init__(self, desk: Desk, preview: Preview) -> None:
        self.desk, self.preview = desk, preview
        self.place: Place | None = None
        self.everything = False
        self._forms: dict[str, Form] = {}
        self.heading = Clickable(desk.guard, self.choose_rule, self.unshare, self.rename_header)
        self.links = Clickable(desk.guard, self.show_all, self.add_rule, self.remove)
        self.forms = column()
        self.widget = column(self.heading, self.forms, self.links, preview.widget)
        self.widget.add_class("rh-card").add_class("rh-editor")

    @property
    def vmap(self) -> VariableMap:
        assert self.desk.project.vmap is not None
        return self.desk.project.vmap

    @property
    def _open(self) -> Place:
        assert self.place is not None
        return self.place

    def cell_rules(self, variable: str, study: str) -> list[int]:
        rules = edits.rows_naming(self.vmap, "rules", "variable", [variable])
        return edits.rules_by_study(rules, [study])[study]

    def edit_cell(self, variable: str, study: str) -> None:
        rows = self.cell_rules(variable, study) or [edits.next_row(self.vmap, "rules")]
        self.place = Place("rules", rows[0], variable, study)

    def choose_rule(self, number: int) -> None:
        self.place = Place("rules", number, self._open.variable, self._open.study)

    def add_rule(self) -> None:
        # For the same studies: a rule that named only this one would replace a rule for all.
        rule = {name: cell for name, cell in self._row().items() if name in ("variable", "study", "table")}
        number = edits.next_row(self.vmap, "rules")
        self.desk.edit_map(edits.with_rows(self.vmap, "rules", number, rule))
        self.choose_rule(number)

    def unshare(self, variable: str, study: str) -> None:
        self.desk.edit_map(edits.with_own_rules(self.vmap, variable, study))
        self.edit_cell(variable, study)

    def remove(self) -> None:
        place = self._open
        if place.sheet == "variables":
            self.desk.edit_map(edits.with_variable(self.vmap, place.row, None))
        else:
            self.desk.edit_map(edits.with_rows(self.vmap, place.sheet, place.row))
        self.desk.say("info", "Removed. Undo brings it back.")
        self.place = None

    def show_all(self) -> None:
        self.everything = not self.everything

    def rename_header(self, sheet: str, old: str, new: str) -> None:
        self.desk.edit_map(edits.with_header(self.vmap, sheet, old, new))
        self.place = None

    def _row(self) -> Settings:
        place = self._open
        fresh = {"variable": place.variable, "study": join_list([place.study])} if place.study else {}
        return edits.row_of(self.vmap, place.sheet, place.row) or fresh

    def _store(self, row: Settings) -> None:
        place = self._open
        if row.get("source") and row.get("formula") and not self._row().get("formula"):
            row = {name: cell for name, cell in row.items() if name != "source"}
        change: Callable[..., VariableMap] = partial(edits.with_rows, self.vmap, place.sheet)
        if place.sheet == "variables":
            change = partial(edits.with_variable, self.vmap)
        self.desk.edit_map(change(place.row, row))
        if self._is_adrift():
            self.place = Place(place.sheet, place.row)

    def _form(self, sheet: str) -> Form:
        if sheet not in self._forms:
            fields: list[Field] = [
                Choice(label, {hint: {}} | {word: {name: word} for word in CHOICES[name]})
                if name in CHOICES
                else Entry(label, name, hint and f"e.g. {hint}")
                for name, (label, hint) in FIELDS[sheet].items()
            ]
            for field in fields:
                set_class(field.widget, "wide", LONG & set(field.keys))
            if sheet == "rules":
                fields[:0] = [Choice("Table", self._tables), Choice("Column", self._columns)]
            self._forms[sheet] = Form(self.desk.guard, self._row, self._store, fields)
            self.forms.children += (self._forms[sheet].widget,)
        return self._forms[sheet]

    def _tables(self) -> dict[str, Settings]:
        return {"Any that has the column": {}} | {
            t: {"table": t} for t in self.preview.tables(self._open.study)
        }

    def _columns(self) -> dict[str, Settings]:
        row = self._row()
        names = self.preview.columns(self._open.study, row.get("table"))
        formula = {"A formula": {"formula": row["formula"]}} if row.get("formula", "NULL") != "NULL" else {}
        return {"Choose…": {}, **formula, "Not collected": NOT_COLLECTED} | {n: {"source": n} for n in names}

    def _is_adrift(self) -> bool:
        """Whether the row has ceased to be one of its cell's rules."""
        place = self.place
        if not (place and place.variable and place.study):
            return False
        rows = self.cell_rules(place.variable, place.study) or [edits.next_row(self.vmap, "rules")]
        return place.row not in rows

    def refresh(self, findings: pl.DataFrame | None, studies: Collection[str]) -> None:
        # Undo, a proposal or another panel may have moved the rows since.
        if self._is_adrift() or (self.place and self.place.study not in (None, *studies)):
            self.place = None
        place = self.place
        form = self._form(place.sheet) if place and not place.header else None
        for other in self._forms.values():
            show(other.widget, other is form)
        self.preview.refresh(place if form else None, findings)
        show(self.links, form)
        if place is None:
            self.heading.value = tag(
                "p.hint", "Click a cell to edit its rule, or a variable's name to edit it."
            )
        elif form is None:
            self.heading.value = _header_choices(place)
        else:
            self._show_row(place, form)

    def _show_row(self, place: Place, form: Form) -> None:
        form.refresh()
        row, several_tables = self._row(), len(self.preview.tables(place.study)) > 1
        implied = {"variable", "study"} if place.study else set()
        for field in form.fields:
            keys = set(field.keys)
            wanted = keys & (USUAL | row.keys() - implied) or (several_tables and "table" in keys)
            show(field.widget, self.everything or wanted or place.sheet == "settings")
        exists = place.row < edits.next_row(self.vmap, place.sheet)
        noun = place.sheet.removesuffix("s")
        self.links.value = join(
            [
                button("Fewer options" if self.everything else "More options", "show_all"),
                button("Add a second source", "add_rule") if exists and place.study else None,
                button(f"Remove this {noun}", "remove") if exists else None,
            ]
        )
        name = f"{place.variable} in {place.study}" if place.study else row.get("name", f"A {noun}")
        where = tag("span.hint", f"  {place.sheet}, row {place.row}" if exists else "  no rule yet")
        self.heading.value = join([tag("div.title", tag("h3", name), where), *self._about_cell(place, row)])

    def _about_cell(self, place: Place, rule: Mapping[str, Any]) -> list[Markup]:
        if not (place.variable and place.study):
            return []
        lines, rows, named = [], self.cell_rules(place.variable, place.study), edits.studies_of(rule)
        if len(rows) > 1:
            others = (button(f"row {n}", "choose_rule", n) for n in rows if n != place.row)
            lines.append(tag("p.hint", "The first value found wins. Also: ", *others))
        if len(named) != 1 and len(self.desk.project.sources) > 1:
            who = count(len(named), "study", "studies") if named else "all studies"
            unshare = button(f"Change it for {place.study} only", "unshare", place.variable, place.study)
            lines.append(tag("p.hint", f"Shared by {who}. ", unshare))
        return lines


def _header_choices(place: Place) -> Markup:
    sheet, old = place.sheet, place.header
    names = (button(name, "rename_header", sheet, old, name, kind="chip") for name in COLUMNS[sheet])
    own = button("Keep it as a column of my own", "rename_header", sheet, old, f"{OWN_PREFIX}{old}")
    return join([tag("h3", f"What should the header “{old}” be?"), tag("div.chips", *names), tag("p", own)])
