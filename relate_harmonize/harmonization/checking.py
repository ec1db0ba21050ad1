"""`check_map`: every problem of a map and its sources at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from ..cohorts.status import GAPS, Status
from ..mapping import VariableMap, read_map
from ..mapping.findings import SEVERITIES, Log, findings_table
from ..mapping.plan import Plan, parse_map
from ..support.display import Summarized, Summary
from ..support.errors import counted
from ..support.progress import Progress
from .previewing import ValueCounts
from .running import Outcome, as_studies, run, sets_aside


@dataclass(frozen=True, repr=False, eq=False)
class Findings(Summarized):
    """What `check_map` found.

    Attributes
    ----------
    table : polars.DataFrame
        A row per finding, errors first: `code`, `severity`, the map's `sheet`, `row` and `column`, then
        `study`, `variable`, `file`, `count` and `message`.
    coverage : polars.DataFrame
        A row per study and a column per variable: the share of visits that have a value, or null where the
        study did not collect it. Without sources, 1 where a rule or formula gives it.
    values : polars.DataFrame
        Every rule's source values beside its results: see `preview`.
    unquoted : tuple of str
        The messages without their example cells, as the display shows them.
    """

    table: pl.DataFrame
    coverage: pl.DataFrame
    values: pl.DataFrame
    settings: Mapping[str, Any]
    unquoted: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether nothing would stop `harmonize`."""
        return "error" not in self.table["severity"]

    def preview(self, rule_row: int) -> pl.DataFrame:
        """By study and file: the rule's commonest `source` values, with `harmonized`, `status` and `rows`."""
        return self.values.filter(pl.col("row") == rule_row).drop("row")

    def summary(self) -> Summary:
        counts = [
            counted(int((self.table["severity"] == severity).sum()), severity) for severity in SEVERITIES[:2]
        ]
        notes = (
            []
            if self.settings["sources"]
            else ["Only the map was checked. Give sources to check it against them."]
        )
        if list(self.unquoted) != self.table["message"].to_list():
            notes.append("The messages in .table also quote example cells, which may identify participants.")
        shown = self.table.select("severity", "sheet", "row", "study", "code")
        if self.unquoted:
            shown = shown.with_columns(message=pl.Series(self.unquoted))
        return Summary(f"Map check: {', '.join(counts)}", notes, {"Findings": shown} if shown.height else {})


def check_map(
    vmap: VariableMap, sources: Any = None, invalid: str = "stop", progress: Progress = True
) -> Findings:
    """Find every problem of a map, and of the sources under it if they are given.

    The parameters are those of `harmonize`.

    Examples
    --------
    >>> vmap = VariableMap([{"name": "age", "type": "integer"}], [{"variable": "age", "source": "AGE_BL"}])
    >>> findings = check_map(vmap, {"A": pl.DataFrame({"AGEBL": [70]})})
    >>> findings.table.select("code", "row", "message").rows()
    [('unknown_column', 2, "table has no column 'AGE_BL'. Did you mean 'AGEBL'?")]
    """
    log, counts, set_aside = Log(), ValueCounts(), sets_aside(invalid)
    plan = parse_map(read_map(vmap), log)
    studies = None if sources is None else as_studies(sources)
    outcome = studies and run(plan, studies, log, set_aside, progress, [counts.observe])
    coverage = (
        _measured_coverage(outcome) if outcome else _planned_coverage(plan, studies.names if studies else [])
    )
    settings = {"sources": studies.names if studies else [], "invalid": invalid}
    unquoted = tuple(findings_table(log.found, examples=False)["message"])
    return Findings(findings_table(log.found), coverage, counts.table, settings, unquoted)


def _measured_coverage(outcome: Outcome) -> pl.DataFrame:
    names = [name for name, variable in outcome.variables.items() if not variable.rate_of]
    status = outcome.table.status.select(
        outcome.table.frame["study"], *map(outcome.table.status.get_column, names)
    )
    cells = pl.exclude("study")
    applies = cells != Status.NOT_APPLICABLE.value
    share = (applies & ~cells.is_in(GAPS)).sum() / applies.sum()
    collected = (applies & (cells != Status.NOT_COLLECTED.value)).any()
    return status.group_by("study", maintain_order=True).agg(pl.when(collected).then(share))


def _planned_coverage(plan: Plan, given: list[str]) -> pl.DataFrame:
    studies = given or list(dict.fromkeys(name for rule in plan.rules for name in rule.studies)) or ["*"]
    mapped = [{rule.name for rule in plan.rules_for(study)} for study in studies]
    columns = [
        pl.Series(
            name, [1.0 if variable.formula or name in own else None for own in mapped], dtype=pl.Float64
        )
        for name, variable in plan.variables.items()
        if not variable.rate_of and variable.role != "helper"
    ]
    return pl.DataFrame([pl.Series("study", studies), *columns])
