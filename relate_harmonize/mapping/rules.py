"""A row of the `rules` table, parsed."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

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
    """`studies` is empty for `*`. A rule that is not `sound` is looked up, but not applied."""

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

    @cached_property
    def study_keys(self) -> frozenset[str]:
        return frozenset(map(code_key, self.studies))

    @cached_property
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
    declared, errors = variables[code_key(name)], len(log.found)
    variable = declared or Variable(name, "text")
    parsers: dict[str, tuple[str, str, Callable[[str], Any]]] = {
        "study": ("studies", "bad_list", _studies),
        "missing": ("missing", "bad_list", parse_missing),
        "recode": ("recode", "bad_recode", parse_recode),
        "date_format": ("date_formats", "bad_date_format", _date_formats),
        "formula": ("formula", "bad_formula", _expression),
        "where": ("where", "bad_formula", lambda text: _expression(text, "condition")),
        "unit": ("scale", "bad_unit", lambda unit: declared and _scale(unit, declared)),
    }
    fields: dict[str, Any] = {column: row.get(column) for column in ("table", "source", "visit")}
    for column, (field, code, parse) in parsers.items():
        try:
            fields |= {field: parse(text)} if (text := row.get(column)) else {}
        except HarmonizeError as error:
            log.add(error.code if isinstance(error, Overlap) else code, str(error), column=column)
    if bool(row.get("source")) == bool(row.get("formula")):
        message = "Give the rule either a source or a formula. The formula NULL means not collected."
        log.add("source_or_formula", message, column="source")
    if row.get("visit") and variable.name in ("study", "participant", "visit"):
        log.add("bad_value", f"A rule for {name} holds for every visit. Empty its visit.", column="visit")
    sound = declared is not None and len(log.found) == errors
    rule = Rule(number, variable, keep=plain_word(row.get("keep")), sound=sound, **fields)
    # A wrong target does not keep the rule from being tried, which may show uncovered codes as well.
    if declared:
        _check_targets(rule, log)
    return rule


def _studies(text: str) -> tuple[str, ...]:
    studies = tuple(split_list(text))
    return () if "*" in studies else studies


def _date_formats(text: str) -> tuple[str, ...]:
    return tuple(map(check_date_format, split_list(text)))


class _AnyColumns:
    """Stands in for a table, so that a formula can be checked before any file is read."""

    def term(self, name: str) -> Term:
        return Term("number", firmness=GUESSED, column=name)

    def read(self, column: str, kind: Kind) -> str:
        return f"CAST(x AS {SQL_TYPES[kind]})"


@lru_cache(maxsize=4096)
def _expression(text: str, hint: Kind | None = None) -> Node:
    compile_tree(tree := parse_formula(text), _AnyColumns(), hint)
    return tree


def _scale(unit: str, variable: Variable) -> tuple[float, float] | None:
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
                f"The recode gives {listing(targets.filter(where))}: values "
                f"{describe_fault(fault, rule.variable)}. Correct them, or the variable."
            )
