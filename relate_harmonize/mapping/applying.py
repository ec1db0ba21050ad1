"""One rule on one table: filter, missing codes, formula, recode, unit, range."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from ..cohorts.bounds import through_bounds
from ..cohorts.cells import (
    Cells,
    as_text,
    conform,
    conform_numbers,
    factorize,
    read_date_cells,
    read_numbers,
    without_marks,
)
from ..cohorts.dates import looks_like_date
from ..cohorts.formulas import compile_tree, unless_all_missing
from ..cohorts.lists import code_key
from ..cohorts.status import CENSORED, Status, emptied
from ..cohorts.syntax import Node
from ..cohorts.typed_sql import GUESSED, Kind, Term
from .recodes import Matcher
from .rules import Rule

SAMPLE = 50


@dataclass(frozen=True, eq=False)
class Applied:
    """A rule's cells, for the table's rows at `places`, or for all its rows if that is None."""

    rule: Rule
    cells: Cells
    places: pl.Series | None


def apply_rule(
    rule: Rule, columns: Mapping[str, pl.Series], height: int, places: pl.Series | None
) -> Applied:
    """`columns` are by the names that the rule uses, and `places` are the rows that its `where` admits."""
    if places is not None:
        columns, height = {name: columns[name].gather(places) for name in rule.inputs}, places.len()
    if rule.formula is None:
        return Applied(rule, _harmonized(columns[rule.inputs[0]], rule, rule.missing), places)
    inputs = {name: _blanked(columns[name], rule.missing) for name in rule.inputs}
    result = compute(rule.formula, inputs, height, rule.wanted_kind, rule.date_formats)
    if result.values.dtype == pl.Float64 and rule.wanted_kind == "number":
        result = result.rejecting("not_finite", ~result.values.is_finite())
        return Applied(rule, conform_numbers(result, rule.variable, rule.scale), places)
    cells = _harmonized(_as_written(result), rule)
    for fault, where in result.faults.items():
        cells = cells.rejecting(fault, where)
    return Applied(rule, cells, places)


def _as_written(result: Cells) -> pl.Series:
    """A formula's results as a file would hold them, so that a recode sees a bound as `>1700`."""
    values = result.values.cast(pl.Int8) if result.values.dtype == pl.Boolean else result.values
    if not result.status.is_in(CENSORED).any():
        return values
    signs = {Status.CENSORED_ABOVE.value: ">", Status.CENSORED_BELOW.value: "<"}
    return result.status.cast(pl.String).replace_strict(signs, default="") + as_text(values)


def _blanked(column: pl.Series, missing: Matcher | None) -> pl.Series:
    return missing.blank(column) if missing else column


def _harmonized(column: pl.Series, rule: Rule, missing: Matcher | None = None) -> Cells:
    if rule.recode is None:
        return conform(_blanked(column, missing), rule.variable, rule.scale, rule.date_formats)
    distinct, places = factorize(column)
    recoded = rule.recode.apply(_blanked(distinct, missing), [str(level) for level in rule.variable.levels])
    # A target such as NA is meant as text, where the variable takes any text.
    takes_text = rule.variable.type == "text" or rule.variable.lacks_levels
    cells = recoded if takes_text else conform(recoded.values, rule.variable, rule.scale, rule.date_formats)
    for fault, where in recoded.faults.items():
        cells = cells.rejecting(fault, where)
    return cells.gather(places)


def compute(
    tree: Node, columns: Mapping[str, pl.Series], height: int, hint: Kind, date_formats: tuple[str, ...] = ()
) -> Cells:
    """A formula, or with the hint "condition" a filter, over a table's raw columns."""
    reader = _RawColumns(columns, date_formats, {code_key(n.text) for n in tree.walk() if n.kind == "text"})
    expr, _ = compile_tree(tree, reader, hint)
    inputs = dict(reader.inputs.values())
    if hint != "condition":
        expr = unless_all_missing(expr, tuple(inputs))
    frame = pl.DataFrame(
        {alias: cells.values for alias, cells in inputs.items()} or [pl.zeros(height, eager=True)]
    )
    status = {alias: cells.status for alias, cells in inputs.items()}
    values, verdicts = through_bounds(frame, status, expr, tree.numbers)
    result = Cells.plain(values)
    if verdicts.count():
        result = replace(
            result, status=verdicts.zip_with(values.is_not_null() & verdicts.is_not_null(), result.status)
        )
    for cells in inputs.values():
        for where in cells.faults.values():
            result = result.rejecting("unreadable_input", where)
    return result


class _RawColumns:
    """A source's columns, each read as a number, a date or text, as the formula uses it."""

    def __init__(
        self, columns: Mapping[str, pl.Series], date_formats: tuple[str, ...], quoted: set[str]
    ) -> None:
        self.columns, self.date_formats, self.quoted = columns, date_formats, quoted
        self.inputs: dict[tuple[str, Kind], tuple[str, Cells]] = {}

    def term(self, name: str) -> Term:
        return Term(_likely_kind(self.columns[name]), firmness=GUESSED, column=name)

    def read(self, column: str, kind: Kind) -> str:
        if kind == "condition":
            return f"({self.read(column, 'number')} <> 0.0)"
        if (column, kind) not in self.inputs:
            self.inputs[column, kind] = f"input_{len(self.inputs)}", self._cells(self.columns[column], kind)
        return self.inputs[column, kind][0]

    def _cells(self, column: pl.Series, kind: Kind) -> Cells:
        if kind == "number":
            return read_numbers(column)
        if kind == "date":
            dates = read_date_cells(column, self.date_formats)
            return replace(dates, values=dates.values.to_physical().cast(pl.Float64))
        distinct, places = factorize(column)
        text = as_text(distinct).str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
        # A formula that names 'NA' means it as a code.
        gaps = without_marks(text).is_null() & ~text.str.to_lowercase().is_in(self.quoted)
        return Cells.plain(emptied(text, gaps).gather(places))


def _likely_kind(column: pl.Series) -> Kind:
    if column.dtype in (pl.Date, pl.Datetime):
        return "date"
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return "number"
    sample = without_marks(as_text(column.drop_nulls().head(SAMPLE))).drop_nulls()
    if 2 * sum(map(looks_like_date, sample)) > sample.len():
        return "date"
    return "number" if 2 * read_numbers(sample).values.count() >= sample.len() else "text"
