"""A row of the `rules` table, parsed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ..cohorts.cells import conform, describe_fault
from ..cohorts.dates import check_date_format
from ..cohorts.declaring import Row, plain_word
from ..cohorts.formulas import compile_tree
from ..cohorts.lists import code_key, split_list
from ..cohorts.syntax import NULL, Node, parse_formula
from ..cohorts.typed_sql import GUESSED, SQL_TYPES, Kind, Term
from ..cohorts.variable import Variable
from ..support.errors import HarmonizeError, listing
from .findings import Log, suggestion
from .recodes import Matcher, Overlap, Recode, parse_missing, parse_recode
from .units import conversion

KEY_VARIABLES = {
    "study": Variable("study", "text", scope="participant"),
    "participant": Variable("participant", "text"),
    "visit": Variable("visit", "text"),
    "date": Variable("date", "date"),
    "months": Variable("months", "continuous", unit="months"),
}


@dataclass(frozen=True, eq=False)
class Rule:
    """`studies` is empty for `*`. A rule that is not `sound` has an error: it is looked up, but not applied."""

    row: int
    variable: Variable
    studies: tuple[str, ...] = ()
    table: str | None = None
    source: str | None = None
    formula: Node | None = None
    where: Node | None = None
    visit: str | None = None
    missing: Matcher | None = None
    recode: Recode | None = None
    scale: tuple[float, float] | None = None
    date_formats: tuple[str, ...] = ()
    keep: str | None = None
    sound: bool = True

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.source,) if self.source else self.formula.columns if self.formula else ()

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.inputs, *(self.where.columns if self.where else ()))

    @property
    def collects_nothing(self) -> bool:
        return self.formula == NULL

    @property
    def sets_aside(self) -> bool:
        return self.recode is not None and self.recode.others == ""

    @property
    def wanted_kind(self) -> Kind:
        """How a formula should read a column that nothing else gives a kind."""
        if self.recode is None and self.variable.holds_numbers:
            return "number"
        return "date" if self.recode is None and self.variable.type == "date" else "text"

    def log(self, log: Log) -> Log:
        return log.at(sheet="rules", row=self.row, variable=self.name)


def parse_rule(number: int, row: Row, variables: Mapping[str, Variable | None], log: Log) -> Rule | None:
    """`variables` are by `code_key` of their name, and None where their own row has an error."""
    name = row.get("variable") or ""
    log = log.at(sheet="rules", row=number, variable=name or None)
    if code_key(name) not in variables:
        if name:
            known = [variable.name for variable in variables.values() if variable]
            message = f"{name!r} is neither a key nor in the variables table. {suggestion(name, known)}"
            log.add("unknown_variable", message, column="variable")
        return None
    declared, found = variables[code_key(name)], len(log.found)
    rule = Rule(number, declared or Variable(name, "text"), table=row.get("table"), source=row.get("source"))
    rule = replace(rule, visit=row.get("visit"), keep=plain_word(row.get("keep")))
    if bool(rule.source) == bool(row.get("formula")):
        message = "Give the rule either a source or a formula. The formula NULL means not collected."
        log.add("source_or_formula", message, column="source")
    rule = _with_expressions(_with_lists(rule, row, log), row, log)
    if declared:
        with log.catching("bad_unit", "unit"):
            rule = replace(rule, scale=_scale(row.get("unit"), declared))
        _check_targets(rule, log)
    if rule.visit and rule.name in ("study", "participant", "visit"):
        log.add(
            "bad_value", f"A rule for {rule.name} holds for every visit. Empty its visit.", column="visit"
        )
    # A wrong target does not keep the rule from being tried, which may show uncovered codes as well.
    failed = any(f.severity == "error" and f.code != "bad_target" for f in log.found[found:])
    return replace(rule, sound=declared is not None and not failed)


def _with_lists(rule: Rule, row: Row, log: Log) -> Rule:
    with log.catching("bad_list", "study"):
        studies = tuple(split_list(row.get("study")))
        rule = replace(rule, studies=() if "*" in studies else studies)
    with log.catching("bad_list", "missing"):
        rule = replace(rule, missing=parse_missing(text) if (text := row.get("missing")) else None)
    with log.catching("bad_recode", "recode"):
        try:
            rule = replace(rule, recode=parse_recode(text) if (text := row.get("recode")) else None)
        except Overlap as overlap:
            log.add(overlap.code, str(overlap), column="recode")
    formats: tuple[str, ...] = ()
    with log.catching("bad_date_format", "date_format"):
        formats = tuple(map(check_date_format, split_list(row.get("date_format"))))
    return replace(rule, date_formats=formats)


class _AnyColumns:
    """Stands in for a table, so that a formula can be checked before any file is read."""

    def term(self, name: str) -> Term:
        return Term("number", firmness=GUESSED, column=name)

    def read(self, column: str, kind: Kind) -> str:
        return f"CAST(x AS {SQL_TYPES[kind]})"


def _with_expressions(rule: Rule, row: Row, log: Log) -> Rule:
    with log.catching("bad_formula", "formula"):
        if text := row.get("formula"):
            rule = replace(rule, formula=(formula := parse_formula(text)))
            compile_tree(formula, _AnyColumns(), rule.wanted_kind)
    with log.catching("bad_formula", "where"):
        if text := row.get("where"):
            rule = replace(rule, where=(where := parse_formula(text)))
            compile_tree(where, _AnyColumns(), "condition")
    return rule


def _scale(unit: str | None, variable: Variable) -> tuple[float, float] | None:
    if unit is None:
        return None
    if variable.unit is None:
        raise HarmonizeError(f"The source is in {unit!r}, but {variable.name!r} has no unit. Give it one.")
    scale = conversion(unit, variable.unit)
    if scale and not variable.holds_numbers:
        raise HarmonizeError(
            f"{variable.name!r} is not a number, so {unit!r} cannot be converted. Use a recode."
        )
    return scale


def _check_targets(rule: Rule, log: Log) -> None:
    if rule.recode is None:
        return
    for gap in rule.recode.gaps if rule.recode.others is None else ():
        whole = gap.holds(np.array([math.floor(gap.low), math.floor(gap.low) + 1])).any()
        message = f"No interval covers {gap}. If such values occur, widen an interval."
        log.add("interval_gap", message, "warning" if whole else "info", column="recode")
    targets = pl.Series(rule.recode.named_targets, dtype=pl.String)
    with log.catching("bad_target", "recode"):
        for fault, where in conform(targets, rule.variable, rule.scale, rule.date_formats).faults.items():
            raise HarmonizeError(
                f"The recode gives {listing(targets.filter(where))}: values {describe_fault(fault, rule.variable)}. "
                "Correct them, or the variable."
            )
