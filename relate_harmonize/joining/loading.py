"""Reading one table and applying its rules, with a finding for each kind of cell that they cannot take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..cohorts.cells import Cells, describe_fault
from ..cohorts.dates import AmbiguousDates
from ..cohorts.lists import value_text
from ..cohorts.syntax import Node
from ..mapping.applying import Applied, apply_rule, compute
from ..mapping.findings import Log
from ..mapping.rules import Rule
from ..support.errors import HarmonizeError, counted, listing
from .binding import Bound
from .studies import Table

EXAMPLES = 5
ROWS_FOR_THREADS = 20_000
ARITHMETIC = {"sum", "product", "number", "column"}
# By fault: the finding's code, what is wrong unless the variable says so, and the fix.
FAULTS = {
    "not_recoded": (
        "uncovered_code",
        "that the recode does not cover",
        "Add them to the recode or the missing codes, or end the recode with *= to set them aside.",
    ),
    "uncovered_code": ("uncovered_code", None, "Recode them, or add them to the levels or missing codes."),
    "out_of_range": ("out_of_range", None, "List the missing codes, check the unit, or widen the range."),
    "not_whole": ("not_whole", None, "Round them in a formula, or make the variable continuous."),
    "not_finite": ("not_finite", "for which the formula has no finite result", "List the missing codes."),
    "unreadable": ("unreadable", None, "List them as missing codes, or recode them."),
    "unreadable_input": ("unreadable", "that the formula cannot read", "List them as missing codes."),
}

Observer = Callable[["Loaded", Applied], None]
"""Is shown each rule's cells while the table's own are still at hand."""


@dataclass(frozen=True)
class Options:
    """How a study is joined: whether invalid cells are set aside, and who watches."""

    set_aside: bool
    observers: Sequence[Observer] = ()
    threads: int = 1
    before_reading: Callable[[Table], None] | None = None

    def threads_for(self, rows: int) -> int:
        """On short columns, threads would only wait for each other."""
        return self.threads if rows >= ROWS_FOR_THREADS else 1


class Loaded:
    """The columns that a table's rules read, less any rows that its keys leave out."""

    def __init__(self, bound: Sequence[Bound], log: Log, options: Options) -> None:
        self.table, self.options = bound[0].table, options
        self.headers = {b.rule: b.headers for b in bound}
        self.log = log.at(file=self.table.origin)
        used = [(header, _only_numbers(b.rule, name)) for b in bound for name, header in b.headers.items()]
        numbers = {header for header, _ in used} - {header for header, only in used if not only}
        # A table with only constant rules still has rows to count.
        columns = list(dict.fromkeys(header for header, _ in used)) or self.table.source.columns[:1]
        if options.before_reading:
            options.before_reading(self.table)
        read = self.table.read(columns, numbers)
        self.frame, self.rows = read.frame, read.rows
        self._admitted: dict[Node, Cells] = {}

    def keep_rows(self, keep: pl.Series) -> None:
        self.frame, self.rows, self._admitted = self.frame.filter(keep), self.rows.filter(keep), {}

    def columns(self, rule: Rule) -> dict[str, pl.Series]:
        return {name: self.frame[header] for name, header in self.headers[rule].items()}

    def admitted(self, rule: Rule) -> pl.Series | None:
        """Which rows pass the rule's `where`; None if it has none."""
        if rule.where is None:
            return None
        if rule.where not in self._admitted:
            self._admitted[rule.where] = compute(
                rule.where, self.columns(rule), self.frame.height, "condition", rule.date_formats
            )
        passed = self._admitted[rule.where]
        for unread in passed.faults.values():
            message = (
                f"The filter cannot read {counted(int(unread.sum()), 'row')}{{examples}}, and skips them."
            )
            examples = self.examples(rule, rule.where.columns, unread.arg_true())
            rule.log(self.log).add("unreadable_filter", message, "warning", column="where", examples=examples)
        return passed.values.fill_null(False)

    def apply(self, rule: Rule) -> Applied | None:
        """The rule's cells; None, with a finding, if it cannot be applied at all."""
        log = rule.log(self.log)
        try:
            admitted = self.admitted(rule)
            places = None if admitted is None else admitted.arg_true()
            applied = apply_rule(rule, self.columns(rule), self.frame.height, places)
        except HarmonizeError as error:
            code = "bad_formula" if rule.formula or rule.where else "unreadable_source"
            code = "ambiguous_date" if isinstance(error, AmbiguousDates) else code
            log.add_error(code, error, f"In {self.describe(rule)}: ")
            return None
        for fault, where in applied.cells.faults.items():
            self._report(fault, applied, where)
        if not applied.cells.values.count() and not applied.cells.faults:
            why = (
                "Its filter matches no row"
                if places is not None and not places.len()
                else "Every cell is missing"
            )
            log.add("no_values", f"The rule takes no value from {self.describe(rule)}. {why}.", "warning")
        for observe in self.options.observers:
            observe(self, applied)
        return applied

    def describe(self, rule: Rule) -> str:
        columns = [self.headers[rule][name] for name in rule.inputs]
        return f"{self.table.origin}, column{'s' * (len(columns) != 1)} {listing(columns)}"

    def _report(self, fault: str, applied: Applied, where: pl.Series) -> None:
        rule, count = applied.rule, int(where.sum())
        code, problem, fix = FAULTS[fault]
        problem = problem or describe_fault(fault, rule.variable)
        fix += " Or set date_format." * (fault == "unreadable" and rule.variable.type == "date")
        places = where.arg_true() if applied.places is None else applied.places.filter(where)
        aside = self.options.set_aside or rule.sets_aside
        ending = "Set aside as invalid." if aside else fix
        rule.log(self.log).add(
            code,
            f"In {self.describe(rule)}: {counted(count, 'value')} {problem}{{examples}}. {ending}",
            "warning" if aside else "error",
            count=count,
            examples=self.examples(rule, rule.inputs, places),
        )

    def written(self, rule: Rule, names: Sequence[str], places: pl.Series) -> list[str]:
        """What these rows hold in these columns, as text."""
        columns = [self.frame[self.headers[rule][name]][places].to_list() for name in names]
        return [", ".join(value_text(c[k]) or "" for c in columns) for k in range(places.len())]

    def examples(self, rule: Rule, names: Sequence[str], places: pl.Series) -> str:
        """The commonest values, each with its count and first row. Ids are never quoted."""
        if rule.name == "participant":
            return row_list(self.rows.gather(places))
        first, counts = self.distinct(rule, names, places)
        shown = np.lexsort((first, -counts))[:EXAMPLES]
        picked = places.gather(first[shown])
        quoted = [
            f"{value[:60]!r} in row {row}" + (f" and {count - 1:,} more" if count > 1 else "")
            for value, row, count in zip(
                self.written(rule, names, picked), self.rows.gather(picked), counts[shown], strict=True
            )
        ]
        return "; ".join(quoted + ["and other values"] * (counts.size > EXAMPLES))

    def distinct(
        self, rule: Rule, names: Sequence[str], places: pl.Series | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each combination of these columns' values: its first position in `places`, and its count."""
        columns = [self.frame[header] for header in {self.headers[rule][name] for name in names}]
        hashes = pl.DataFrame(columns or [self.rows * 0]).hash_rows()
        hashes = hashes if places is None else hashes.gather(places)
        return np.unique(hashes.to_numpy(), return_index=True, return_counts=True)[1:]


def row_list(rows: pl.Series) -> str:
    more = f" and {rows.len() - EXAMPLES:,} more" if rows.len() > EXAMPLES else ""
    return f"row{'s' * (rows.len() > 1)} {', '.join(map(str, rows.head(EXAMPLES)))}{more}"


def _only_numbers(rule: Rule, name: str) -> bool:
    """Whether the rule needs nothing of the column but its numbers, which are quicker to read than text."""
    filtered = rule.where is not None and name in rule.where.columns
    plain = rule.formula is None or {node.kind for node in rule.formula.walk()} <= ARITHMETIC
    numbered = rule.recode is not None and rule.source is not None and rule.recode.names_only_numbers
    return (numbered or rule.wanted_kind == "number") and plain and not filtered
