"""The calls that a project stands for. The Workbench, the command line and notebooks all follow these."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .calls import Call, Input, Node
from .inputs import stamp

if TYPE_CHECKING:
    from .definition import Project

STEPS = (
    *("harmonize", "drop_sparse", "centre_batches", "relate", "regroup"),
    *("impute", "evaluate", "table_one", "pool", "export"),
)


class Pipeline:
    """`calls` by step, in order, and in `named` the node that each result's name finally stands for.

    `given` results stand in for the steps that would make them, unless the project takes those itself.
    """

    def __init__(self, project: Project, given: Mapping[str, Any]) -> None:
        self.settings, self.seed = project.settings, project.seed
        self.calls: dict[str, Call] = {}
        self.named: dict[str, Node] = {name: Input(name, value, id(value)) for name, value in given.items()}
        if "cohorts" not in given:
            vmap = Input("vmap", project.vmap, project.map_text)
            sources = Input("sources", project.sources, stamp(project.sources))
            self._add("harmonize", "cohorts", vmap, sources)
        for step in ("drop_sparse", "centre_batches"):
            if step in self.settings:
                # Any other given result came from the table before this step.
                self.named = {"cohorts": self.named["cohorts"]}
                self._add(step, "cohorts", self.named["cohorts"])
        cohorts = self.named["cohorts"]
        if "relate" in self.settings:
            self._related()
        if "impute" in self.settings:
            self._imputed()
        if "evaluate" in self.settings:
            self._add("evaluate", "checked", cohorts, seed=self.seed, **self._as_imputed())
        if "table_one" in self.settings:
            self._add("table_one", "table_one", cohorts)
        if "pool" in self.settings:
            self._add(
                "pool", "pooled", cohorts if self.settings["pool"].get("complete_cases") else self._imputed()
            )

    def _lacks(self, step: str, name: str) -> bool:
        return step not in self.calls and (step in self.settings or name not in self.named)

    def _related(self) -> Node:
        if self._lacks("relate", "related"):
            self._add("relate", "related", self.named["cohorts"], seed=self.seed)
        if "regroup" in self.settings and "regroup" not in self.calls:
            self._add("regroup", "related", self.named["related"], function=".regroup")
        return self.named["related"]

    def _imputed(self) -> Node:
        if self._lacks("impute", "imputed"):
            self._add("impute", "imputed", self.named["cohorts"], seed=self.seed)
        return self.named["imputed"]

    def _as_imputed(self) -> dict[str, Any]:
        """Unless told otherwise, evaluate must check the way of imputing that the project uses."""
        way = {
            k: v
            for k, v in self.settings.get("impute", {}).items()
            if k not in ("targets", "seed", "threads")
        }
        return {"strategies": {"as imputed": self._with_groups(way)}} if way else {}

    def _add(self, step: str, name: str, *arguments: Node, function: str = "", **defaults: Any) -> None:
        settings = {k: v for k, v in self.settings.get(step, {}).items() if k != "complete_cases"}
        keywords = defaults | (self._with_groups(settings) if step in ("impute", "evaluate") else settings)
        self.named[name] = self.calls[step] = Call(name, step, function or step, arguments, keywords)

    def _with_groups(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """`"groups": "related"` means what relate finds, here or in one of evaluate's strategies."""
        linked = {k: self._with_groups(v) if isinstance(v, Mapping) else v for k, v in settings.items()}
        return linked | ({"groups": self._related()} if linked.get("groups") == "related" else {})
