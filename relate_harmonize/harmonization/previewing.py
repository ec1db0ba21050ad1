"""Source values beside what a rule makes of them."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ..cohorts.declaring import Row
from ..cohorts.lists import code_key, value_text
from ..cohorts.status import Status
from ..cohorts.variable import KEYS
from ..joining.binding import Bound, bind_rules
from ..joining.keying import ROW_KEYS, leave_out_filtered
from ..joining.loading import Loaded, Options
from ..joining.studies import Studies
from ..mapping import VariableMap, read_map
from ..mapping.applying import Applied
from ..mapping.findings import Log, findings_table
from ..mapping.format import FIRST_ROW
from ..mapping.plan import parse_rules, validate_sheet
from ..support.display import Summarized, Summary
from ..support.errors import HarmonizeError
from .plausibility import Plausibility
from .running import as_studies, sets_aside

MOST_VALUES = 12
MOST_CODES = 100
VALUES_SCHEMA = pl.Schema(
    {
        "row": pl.Int64(),
        **dict.fromkeys(("study", "file", "source", "harmonized", "status"), pl.String()),
        "rows": pl.Int64(),
    }
)
# Invalid cells come first, and plain values last.
RANKS = np.array([{Status.INVALID: 0, Status.OBSERVED: 2}.get(status, 1) for status in Status])


class ValueCounts:
    """Each rule's commonest source values, with their results. Ids are only counted."""

    def __init__(self) -> None:
        self.rows: list[tuple[Any, ...]] = []

    def observe(self, table: Loaded, applied: Applied) -> None:
        rule, cells = applied.rule, applied.cells
        codes = cells.status.to_physical().to_numpy()
        place = (rule.row, table.log.place.study, table.table.origin)
        rest = np.bincount(codes, minlength=len(Status))
        if rule.name != "participant" and codes.size:
            first, counts = table.distinct(rule, rule.inputs, applied.places)
            coded = rule.variable.is_category or rule.recode or rule.name in ROW_KEYS
            shown = np.lexsort((first, -counts, RANKS[codes[first]]))[: MOST_CODES if coded else MOST_VALUES]
            picked, counts = pl.Series(first[shown], dtype=pl.UInt32), counts[shown]
            sources = table.written(
                rule, rule.inputs, picked if applied.places is None else applied.places[picked]
            )
            results = zip(
                sources,
                map(value_text, cells.values[picked].to_list()),
                cells.status[picked].to_list(),
                counts.tolist(),
                strict=True,
            )
            self.rows += [(*place, *result) for result in results]
            np.subtract.at(rest, codes[first[shown]], counts)
        label = "(ids)" if rule.name == "participant" else "(other values)"
        self.rows += [
            (*place, label, None, status.value, n)
            for status, n in zip(Status, rest.tolist(), strict=True)
            if n
        ]

    @property
    def table(self) -> pl.DataFrame:
        return pl.DataFrame(self.rows, VALUES_SCHEMA, orient="row").sort("row", "study", maintain_order=True)


@dataclass(frozen=True, repr=False, eq=False)
class RulePreview(Summarized):
    """One rule's `findings`, as in `Findings.table`, and its `values`, as in `Findings.preview`."""

    row: int
    findings: pl.DataFrame
    values: pl.DataFrame

    def summary(self) -> Summary:
        note = "The cells themselves, which may identify participants, are in .values and .findings."
        tables = {
            "Cells": self.values.group_by("study", "file", "status", maintain_order=True).agg(pl.sum("rows")),
            "Findings": self.findings.select("severity", "study", "code", "count"),
        }
        return Summary(f"The rule in row {self.row}", [note], {n: t for n, t in tables.items() if t.height})


def preview_rule(vmap: VariableMap, sources: Any, row: int, invalid: str = "stop") -> RulePreview:
    """Check one rule, quickly. Conflicts between rows, which take a join to find, are left to `check_map`.

    Parameters
    ----------
    vmap, sources, invalid
        As for `check_map`. Give the result of `open_studies`, so that no file is read twice.
    row : int
        The rule's row in the spreadsheet; the first rule is in row 2.

    Examples
    --------
    >>> rule = {"variable": "sex", "source": "G", "recode": "1=Male"}
    >>> vmap = VariableMap([{"name": "sex", "type": "nominal"}], [rule])
    >>> preview_rule(vmap, {"A": pl.DataFrame({"G": [1, 1, 3]})}, row=2).values.drop("study", "file").rows()
    [('3', None, 'invalid', 1), ('1', 'Male', 'observed', 2)]
    """
    vmap, log, counts, plausibility = read_map(vmap), Log(), ValueCounts(), Plausibility()
    studies = None if sources is None else as_studies(sources)
    related = _related_rows(vmap, row, studies)
    validate_sheet("rules", vmap.rules.columns, {row: related[row]}, log)
    plan = parse_rules(vmap.rows("variables"), related, log)
    options = Options(sets_aside(invalid), [counts.observe, plausibility.observe])
    for study in studies.names if studies else ():
        rules, own = plan.rules_for(study), log.at(study=study)
        if studies and any(rule.row == row for rule in rules):
            with own.at(sheet="rules", row=row).catching("unreadable_source"):
                _apply_in_study(bind_rules(rules, studies.tables(study), own), row, own, options)
    plausibility.compare_studies()
    name = code_key(related[row].get("variable") or "")
    own_findings = (
        f
        for f in log.found
        if (f.row in (1, row) if f.sheet == "rules" else code_key(f.variable or "") == name)
    )
    return RulePreview(row, findings_table(own_findings), counts.table.drop("row"))


def _related_rows(vmap: VariableMap, row: int, studies: Studies | None) -> dict[int, Row]:
    """The rule, the others that may stand in for it, and the key rules that filter rows."""
    rules = vmap.rules.with_row_index("number", FIRST_ROW)
    if "variable" not in rules or not FIRST_ROW <= row < FIRST_ROW + rules.height:
        raise HarmonizeError(
            f"The rules table has no rule in row {row}. Its first rule is in row {FIRST_ROW}."
        )
    name = pl.col("variable").str.to_lowercase()
    wanted = (pl.col("number") == row) | (name == name.get(row - FIRST_ROW))
    if (rules["variable"][row - FIRST_ROW] or "").lower() in KEYS:
        # A key's rule reads the tables that the other rules do, which matters only if there is a choice.
        several = False
        with suppress(HarmonizeError):  # A source that cannot be opened is reported later.
            several = any(len(studies.tables(study)) > 1 for study in studies.names) if studies else False
        wanted |= name.is_in(KEYS) | several
    elif "where" in rules:
        wanted |= name.is_in(ROW_KEYS) & pl.col("where").is_not_null().any().over(name)
    return {found.pop("number"): found for found in rules.filter(wanted).iter_rows(named=True)}


def _apply_in_study(bound: list[Bound], row: int, log: Log, options: Options) -> None:
    for one in (one for one in bound if one.rule.row == row and one.rule.sound):
        keys = [b for b in bound if b.table is one.table and b.rule.name in ROW_KEYS and b is not one]
        table = Loaded([one, *keys], log, options)
        leave_out_filtered(table)
        table.apply(one.rule)
