"""What has been computed for a project, and whether it still holds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..support.errors import HarmonizeError
from ..support.progress import Progress
from .calls import Call, Input, Node
from .pipeline import STEPS, Pipeline

if TYPE_CHECKING:
    from .definition import Project

NAMES = ("cohorts", "related", "imputed", "checked", "table_one", "pooled")


def _result(name: str) -> Any:
    return property(lambda self: self.current(self.pipeline.named.get(name)))


class Results:
    """`cohorts`, `related`, `imputed`, `checked`, `table_one` and `pooled`, as attributes.

    Each is None until it is computed, and again once anything that it came from has changed.
    """

    cohorts, related, imputed, checked, table_one, pooled = map(_result, NAMES)

    def __init__(self, project: Project, given: Mapping[str, Any] | None = None) -> None:
        self.project, self.given = project, given or {}
        self.pipeline = Pipeline(project, self.given)
        self._made: dict[str, tuple[Call, Any]] = {}

    def following(self, project: Project) -> Results:
        """The results of a changed project, or of changed files. Whatever still holds is kept."""
        results = Results(project, self.given)
        results._made = self._made
        return results

    def __repr__(self) -> str:
        return f"Results({', '.join(name for name in NAMES if getattr(self, name) is not None)})"

    def current(self, node: Node | None) -> Any:
        """The node's value, if it is at hand."""
        if not isinstance(node, Call):
            return node.value if isinstance(node, Input) else None
        call, result = self._made.get(node.step, (None, None))
        return result if call == node else None

    def is_outdated(self, name: str) -> bool:
        steps = [call.step for call in self.pipeline.calls.values() if call.name == name]
        return getattr(self, name) is None and any(step in self._made for step in steps)

    def compute(self, node: Node, progress: Progress = True) -> Any:
        """The node's value, after making whichever calls it still needs."""
        result = self.current(node)
        if isinstance(node, Call) and result is None:
            if node.step == "harmonize":
                self.require_inputs()
            result = node.make(lambda needed: self.compute(needed, progress), progress)
            # An export's table of draws is large, and quick to make again.
            if node.step in STEPS:
                self._made[node.step] = node, result
        return result

    def complete(self, progress: Progress = True) -> None:
        for call in self.pipeline.calls.values():
            self.compute(call, progress)

    def require_inputs(self) -> None:
        if not self.project.sources:
            raise HarmonizeError("The project has no study yet. Add the studies' files first.")
        if self.project.vmap is None:
            raise HarmonizeError("The project has no map yet. Draft or open one first.")
