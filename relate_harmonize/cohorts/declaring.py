"""Rows of a `variables` table as `Variable`s, for maps and for `Cohorts.from_frame` alike."""

import datetime as dt
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from ..support.errors import HarmonizeError, listing, require_known
from .derived import derivation_order
from .formulas import compile_condition, compile_typed, inputs_of
from .lists import (
    Level,
    as_levels,
    code_key,
    is_pattern,
    join_list,
    raw_items,
    refuse_run_together,
    to_number,
    unquote,
)
from .typed_sql import EPOCH, epoch_days
from .variable import KEY_DTYPES, KEYS, Variable, ancestors

Row = Mapping[str, str | None]

VARIABLE_COLUMNS = (
    *("name", "label", "type", "unit", "min", "max", "levels"),
    *("scope", "rate", "formula", "applies", "role", "note"),
)
VARIABLE_CHOICES = {
    "type": ("continuous", "integer", "ordinal", "nominal", "date", "text"),
    "scope": ("visit", "participant"),
    "rate": ("yes", "no"),
    "role": ("carry", "helper"),
}
# How spreadsheets and frames spell yes and no.
YES_OR_NO = {**dict.fromkeys(("true", "y", "1"), "yes"), **dict.fromkeys(("false", "n", "0"), "no")}


@dataclass(frozen=True)
class Flaw:
    """A mistake in one cell of a table of declarations."""

    row: int
    name: str | None
    column: str
    message: str


def plain_word(text: str | None) -> str | None:
    word = code_key(text or "")
    return YES_OR_NO.get(word, word) or None


def as_row(declaration: object) -> Row:
    """A dict or a `Variable`, as the text that a spreadsheet's row would hold."""
    if isinstance(declaration, Variable):
        fields: dict[str, Any] = {column: getattr(declaration, column, None) for column in VARIABLE_COLUMNS}
        if declaration.type == "date":
            fields |= {k: EPOCH + dt.timedelta(fields[k]) for k in ("min", "max") if fields[k] is not None}
        declaration = fields
    if not isinstance(declaration, Mapping):
        raise HarmonizeError(f"{declaration!r} declares no variable. Give a dict with a name and a type.")

    def text(value: object) -> str | None:
        if isinstance(value, list | tuple):
            return join_list([str(item) for item in value]) or None
        return None if value is None or value != value else str(value).strip() or None

    return {code_key(str(header)): text(value) for header, value in declaration.items()}


def declare(
    rows: Mapping[int, Row], others: Mapping[str, pl.DataType] | None = None
) -> tuple[dict[str, Variable], list[Flaw]]:
    """The variables of the sound rows, followed by their rate columns, and every flaw of the rest.

    Formulas may read the keys, the declared variables and the columns in `others`.
    """
    variables: dict[str, Variable] = {}
    places: dict[str, int] = {}
    flaws: list[Flaw] = []

    @contextmanager
    def cell(number: int, column: str) -> Iterator[None]:
        try:
            yield
        except HarmonizeError as error:
            flaws.append(Flaw(number, rows[number].get("name"), column, str(error)))

    taken: dict[str, int] = {}
    for number, row in rows.items():
        known = len(flaws)
        with cell(number, "name"):
            _claim_name(row.get("name"), number, taken)
        variable = _variable(row, partial(cell, number))
        if len(flaws) == known:
            variables[variable.name], places[variable.name] = variable, number
    for variable in [variable for variable in variables.values() if variable.rate]:
        with cell(places[variable.name], "rate"):
            rate = rate_variable(variable)
            _claim_name(rate.name, places[variable.name], taken)
            variables[rate.name] = rate

    # A flawed row's variable still exists, so that its flaw is not reported again in each formula.
    schema: dict[str, pl.DataType] = {str(row.get("name")): pl.Null() for row in rows.values()}
    schema |= {**(others or {}), **KEY_DTYPES}
    schema |= {name: v.dtype for name, v in variables.items() if not v.lacks_levels}
    for name, number in places.items():
        variable, variables[name] = variables[name], replace(variables[name], formula=None, applies=None)
        with cell(number, "formula"):
            variables[name] = _with_formula(variables[name], variable.formula, schema, variables)
        with cell(number, "applies"):
            if variable.applies:
                compile_condition(variable.applies, schema)
                variables[name] = replace(variables[name], applies=variable.applies)
    try:
        derivation_order(variables)
    except HarmonizeError as error:
        circular = [name for name in places if name in ancestors(name, variables)]
        first = (circular or [name for name in places if repr(name) in str(error)] or list(places))[0]
        flaws.append(Flaw(places[first], first, "formula", str(error)))
    return variables, flaws


def rate_variable(source: Variable) -> Variable:
    if not (source.is_number or source.type == "ordinal") or source.scope != "visit":
        raise HarmonizeError(
            "Only a number or an ordinal variable with scope visit has a rate. Empty the cell."
        )
    return Variable(
        f"{source.name}_rate",
        label=f"{source.label or source.name}, change per month",
        unit=f"{source.unit}/month" if source.unit else None,
        role="carry" if source.role == "carry" else None,
        derived_from=(source.name, "months"),
        rate_of=source.name,
    )


def _claim_name(name: str | None, number: int, taken: dict[str, int]) -> None:
    if not name:
        raise HarmonizeError("The row has no name. Name the variable, or empty the row.")
    if name.casefold() in KEYS:
        raise HarmonizeError(f"{name!r} is a key, which needs a rule but no row here. Remove or rename it.")
    if is_pattern(name):
        raise HarmonizeError(f"{name!r} would be read as a pattern. Rename the variable.")
    if taken.setdefault(name.casefold(), number) != number:
        raise HarmonizeError(f"{name!r} is also declared in row {taken[name.casefold()]}. Rename one.")


def _variable(row: Row, cell: Callable[[str], Any]) -> Variable:
    fields: dict[str, Any] = {column: row.get(column) for column in ("label", "unit", "formula", "applies")}
    for column, choices in VARIABLE_CHOICES.items():
        with cell(column):
            if word := plain_word(row.get(column)):
                require_known([word], choices, column)
                fields[column] = word == "yes" if column == "rate" else word
            elif column == "type":
                raise HarmonizeError(f"The variable has no type. Choose from {listing(choices)}.")
    for column in ("min", "max"):
        with cell(column):
            fields[column] = _limit(row.get(column), column, fields.get("type"))
    variable = Variable(row.get("name") or "", **fields)
    with cell("max"):
        if variable.min is not None and variable.max is not None and variable.min > variable.max:
            raise HarmonizeError(f"min {row['min']} is above max {row['max']}. Swap them.")
    with cell("levels"):
        if "type" in fields:
            variable = replace(variable, levels=_levels(row.get("levels"), variable))
    return variable


def _limit(text: str | None, column: str, type_: str | None) -> float | None:
    if text is None or text.casefold().lstrip("+") == {"min": "-inf", "max": "inf"}[column]:
        return None
    if type_ == "date":
        return epoch_days(text)
    if (number := to_number(text)) is None:
        raise HarmonizeError(f"{text!r} is not a number. Write one with a decimal point, such as 0.5.")
    return number


def _levels(text: str | None, variable: Variable) -> tuple[Level, ...]:
    items = raw_items(text)
    for item in items:
        refuse_run_together(item)
    if len(items) == 1 and "," in items[0] and not items[0].startswith('"'):
        raise HarmonizeError(f"{items[0]!r} would be one level. Separate levels with ';'.")
    if items and variable.type in ("date", "text"):
        raise HarmonizeError(f"A {variable.type} variable has no levels. Empty them, or make it nominal.")
    levels = as_levels(map(unquote, items))
    keys = [code_key(str(level)) for level in levels]
    if "" in keys or len(set(keys)) < len(keys):
        raise HarmonizeError(f"A level is empty or listed twice in {text!r}. List each once.")
    if levels and isinstance(levels[0], str):
        if variable.is_number or variable.min is not None or variable.max is not None:
            raise HarmonizeError(
                f"The levels {text!r} are not all numbers. Use nominal or ordinal, with no range."
            )
    elif levels and not variable.allows(pl.Series(levels, dtype=pl.Float64, strict=False)).all():
        raise HarmonizeError(
            f"The levels {text!r} do not all fit the type and range. Correct one or the other."
        )
    return levels


def _with_formula(
    variable: Variable, formula: str | None, schema: Mapping[str, pl.DataType], known: Mapping[str, Variable]
) -> Variable:
    if not formula:
        return variable
    _, kind = compile_typed(formula, schema, "date" if variable.type == "date" else None)
    if (kind == "date") != (variable.type == "date") or (kind == "text" and variable.is_number):
        raise HarmonizeError(
            f"The formula gives a {kind}, but the type is {variable.type}. Change one of them."
        )
    inputs = inputs_of(formula, schema)
    changing = [n for n in inputs if n in KEYS[2:] or (n in known and known[n].scope == "visit")]
    if variable.scope == "participant" and changing:
        raise HarmonizeError(
            f"The formula reads {listing(changing)}, which can change. Make the scope visit."
        )
    return replace(variable, formula=formula, derived_from=inputs)
