"""The Relate panel: which studies are alike."""

from functools import partial

from ipywidgets import DOMWidget, Dropdown

from .controls import action, column, row, show, split
from .fields import Chips, Choice, Entry
from .panel import Panel, described

TESTS = {"Means, spreads and correlations": {}, "Biswas-Ghosh, as published": {"test": "published"}}
STABILITY = {"Do not check": {}, "Check on 20 resamples": {"resamples": 20}}


class RelatePanel(Panel):
    """`RelatePanel(cohorts)`; the result is `.related`."""

    title = "Relate"
    purpose = "Find the studies whose participants are alike, so that Impute can learn within each group."
    makes = ("related",)

    def build(self) -> list[DOMWidget]:
        desk = self.desk
        settings = self.form(
            "relate",
            Choice("Test", TESTS),
            Entry("Ignore differences below (SD)", "tolerance", "0; try 0.2 for large studies", float),
            Choice("Stability of the groups", STABILITY),
            Chips("Variables to compare", "variables", self.variables, "all that were measured"),
        )
        self.view = self.result(
            "relate", "related", "Find groups", "Relating studies", draw=partial(described, leading=1)
        )
        self.study, self.host = Dropdown(description="Move this study"), Dropdown(description="to")
        self.moving = row(self.study, self.host, action(desk, "Move", self.move))
        self.reset = action(desk, "Undo my regrouping", lambda: desk.leave_out("regroup"))
        self.regrouping = column(self.moving, self.reset).add_class("rh-apart")
        return [split([settings, self.regrouping], self.view.widget)]

    def advice(self) -> str:
        if self.state() == "done":
            return "If you know better, move a study to another group. Then go on to Impute."
        return "Press “Find groups”, or skip this step to impute from all studies together."

    def move(self) -> None:
        groups = self.related.move(self.study.value, to=self.host.value or None).groups
        self.desk.take("regroup", {"groups": groups})
        self.view.run()

    def refresh(self) -> None:
        super().refresh()
        related, by_hand = self.desk.results.related, "regroup" in self.project.settings
        show(self.regrouping, related or by_hand)
        show(self.moving, related)
        show(self.reset, by_hand)
        if related:
            hosts = [
                (f"group {n}: {', '.join(group)}"[:60], group[0]) for n, group in enumerate(related.groups, 1)
            ]
            for menu, options in (
                (self.study, related.cohorts.studies),
                (self.host, [*hosts, ("a group of its own", "")]),
            ):
                if menu.options != tuple(options):
                    menu.options, menu.index = tuple(options), 0
