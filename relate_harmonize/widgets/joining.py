"""The Join panel: who is included, what is missing, and batch correction."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ipywidgets import Checkbox, DOMWidget
from markupsafe import Markup

from ..cohorts import Cohorts
from ..cohorts.lists import join_list, split_list
from ..support.display import Summary
from ..support.errors import HarmonizeError
from ..support.progress import Progress
from . import edits
from .controls import column, show, split
from .fields import Chips, Choice, Entry, Settings
from .markup import result_html
from .panel import Panel

LISTS = ("require", "tests", "carry_adjacent", "always_keep")
INCLUSION = (*LISTS, "include", "max_missing", "min_tests")
INVALID = {"Stop, and list them": {}, "Set them aside as missing": {"invalid": "set_aside"}}
CENTRING = {"Shift": {}, "Ratio": {"method": "ratio"}}
WITHOUT_CONTROLS = {
    "Stop": {},
    "Keep its values": {"without_controls": "keep"},
    "Set its values aside": {"without_controls": "set_aside"},
}

STEP_TABLES = {
    ("harmonize", "flow"): "Exclusions",
    ("drop_sparse", "variables"): "Variables dropped",
    ("drop_sparse", "rows"): "Visits dropped",
    ("centre_batches", "corrections"): "Batch corrections",
    ("centre_batches", "set_aside"): "Values that the correction made impossible",
}


class JoinPanel(Panel):
    """`JoinPanel(sources, vmap)`, or `JoinPanel(cohorts)` to correct batches; the result is `.cohorts`."""

    title = "Join"
    purpose = "Put all studies into one table, with a row for each visit."
    makes = ("cohorts",)
    _showing = _wants_rules = False

    def build(self) -> list[DOMWidget]:
        self.invalid = self.form("harmonize", Choice("Values that the map does not allow", INVALID))
        self.including = self._box("Apply inclusion rules", self._switch_inclusion)
        self.rules = self.fields(
            self._inclusion,
            self._set_inclusion,
            Entry("Keep only visits where", "include", "e.g. age >= 60"),
            Entry("Drop variables missing at least", "max_missing", "e.g. 50%"),
            Entry("Fewest tests in a visit", "min_tests", "e.g. 3"),
            Chips("Variables that count as tests", "tests", self._declared),
            Chips("Variables that every visit must have", "require", self._declared),
            Chips("Variables to take from an adjacent visit when missing", "carry_adjacent", self._declared),
            Chips("Variables never to drop", "always_keep", self._declared),
        )
        sparse = self.form(
            "drop_sparse",
            Entry("Largest share missing in a variable", "max_variable_missing", "0.4", float),
            Entry("Largest share missing in a visit", "max_row_missing", "0.5", float),
        )
        centring = self.form(
            "centre_batches",
            Entry("Controls are the rows where", "controls", "e.g. dose = 'control'"),
            Entry("Of those, the reference is", "reference", "all controls"),
            Entry("Batches are told apart by", "batch", "study"),
            Choice("Correct by", CENTRING),
            Choice("If a batch has no controls", WITHOUT_CONTROLS),
            Chips("Variables to correct", "variables", self._declared, "every measured number"),
        )
        self.optional = {
            "drop_sparse": (
                self._box("Drop what is mostly empty", partial(self._switch, "drop_sparse")),
                sparse,
            ),
            "centre_batches": (
                self._box("Correct batch effects", partial(self._switch, "centre_batches")),
                centring,
            ),
        }
        view = self.result("harmonize", "cohorts", "Join", "Joining the studies", draw=_described)
        self.from_map = column(self.invalid, self.including, self.rules)
        options = [part for switch in self.optional.values() for part in switch]
        return [split([self.from_map, *options], view.widget)]

    def advice(self) -> str:
        if self.state() == "done":
            return "Check the numbers and the gaps, then go on to Relate."
        return (
            "Press “Join”." if self.vmap else "Joining needs the studies and a map. Go back to those first."
        )

    def _box(self, label: str, switch: Callable[[bool], None]) -> Checkbox:
        def changed(change: Any) -> None:
            if not self._showing:
                self.desk.guard(switch, change.new)

        box = Checkbox(description=label, indent=False)
        box.observe(changed, "value")
        return box

    def _switch(self, step: str, wanted: bool) -> None:
        (self.desk.take if wanted else self.desk.leave_out)(step)

    def _switch_inclusion(self, wanted: bool) -> None:
        self._wants_rules = wanted
        if not wanted and self._inclusion():
            self._set_inclusion({})
            self.desk.say(
                "info", "The inclusion rules were taken out of the map. Undo, in Map, brings them back."
            )

    def _declared(self) -> list[str]:
        if self.vmap is None or "name" not in self.vmap.variables:
            return self.variables()
        return self.vmap.variables["name"].drop_nulls().to_list()

    def _inclusion(self) -> dict[str, Any]:
        typed = edits.common_settings(self.vmap, INCLUSION) if self.vmap else {}
        return {name: split_list(text) if name in LISTS else text for name, text in typed.items()}

    def _set_inclusion(self, settings: Settings) -> None:
        if (vmap := self.vmap) is None:
            raise HarmonizeError("Inclusion rules are kept in the map. Draft or open one first.")
        before = self._inclusion()
        for name in INCLUSION:
            if (value := settings.get(name)) != before.get(name):
                vmap = edits.with_setting(vmap, name, join_list(value) if isinstance(value, list) else value)
        self.desk.edit_map(vmap)

    def refresh(self) -> None:
        super().refresh()
        show(self.from_map, "harmonize" in self.desk.results.pipeline.calls)
        self._showing = True
        self.including.value = self._wants_rules or bool(self._inclusion())
        show(self.rules, self.including.value)
        for step, (box, form) in self.optional.items():
            box.value = step in self.project.settings
            show(form, box.value)
        self._showing = False


def _described(cohorts: Cohorts, progress: Progress) -> Markup:
    from ..batch import centring_figures
    from ..figures.missingness import missingness_map

    summary, steps = cohorts.summary(), {step.name: step for step in cohorts.steps}
    figures, tables = {"Missing values": missingness_map(cohorts.missingness)}, dict(summary.tables)
    if "centre_batches" in steps:
        figures |= centring_figures(cohorts)
    for (step, table), title in STEP_TABLES.items():
        if step in steps and table in steps[step].tables:
            tables[title] = steps[step].tables[table]
    notes = [note for step in cohorts.steps for note in step.settings.get("notes", ())]
    return result_html(Summary(summary.title, notes, tables), figures, leading=1)
