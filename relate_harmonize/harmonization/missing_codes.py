"""Codes for a gap that a rule has taken for values."""

import datetime as dt
from collections.abc import Iterator

import numpy as np
import polars as pl

from ..cohorts import KEYS
from ..cohorts.cells import as_floats
from ..joining.loading import Loaded
from ..mapping.applying import Applied
from ..support.errors import counted

USUAL_LOW_CODES = (-1, -2, -3, -4, -7, -8, -9, -77, -88, -99, -999, -9999)
USUAL_HIGH_CODES = (88, 98, 99, 888, 998, 999, 8888, 9998, 9999, 99999)
DAYS_ZERO = {dt.date(year, 1, 1) for year in (1800, 1900, 1901, 1904, 1960, 1970)}
DAYS_ZERO |= {dt.date(1899, 12, 30), dt.date(1899, 12, 31)}
FAR_APART = dt.timedelta(10 * 365)

Suspect = tuple[str, int]
"""A code, and how many cells hold it."""


def report_missing_codes(table: Loaded, applied: Applied) -> None:
    rule = applied.rule
    suspects = [found for numbers in _amounts(table, applied) for found in _extremes(numbers)]
    for code, count in _days_zero(applied.cells.values) if rule.variable.type == "date" else suspects:
        message = (
            f"In {table.describe(rule)}, {code} stands apart, in {counted(count, 'cell')}. "
            "If it means missing, list it in the rule's missing codes."
        )
        rule.log(table.log).add("likely_missing_code", message, "warning", column="missing", count=count)


def _amounts(table: Loaded, applied: Applied) -> Iterator[pl.Series]:
    """Each input's values as the file has them, where the rule took them for amounts and not for codes."""
    rule, values = applied.rule, applied.cells.values
    is_amount = rule.variable.is_number and not rule.variable.levels
    if rule.source and not (rule.recode or rule.scale):
        yield from [values] * is_amount
        return
    named = list(rule.formula.numbers if rule.formula else ())
    if rule.name in KEYS or not (rule.recode.matcher.intervals if rule.recode else is_amount or named):
        return
    named += rule.recode.matcher.codes.by_number if rule.recode else ()
    for name in rule.inputs:
        column = table.columns(rule)[name]
        column = (column if applied.places is None else column[applied.places]).filter(values.is_not_null())
        numbers = as_floats(rule.missing.blank(column) if rule.missing else column)
        yield numbers.filter(~numbers.is_in(named)) if named else numbers


def _extremes(values: pl.Series) -> Iterator[Suspect]:
    """A usual missing code, far from all the other values."""
    for extreme, codes in ((values.min(), USUAL_LOW_CODES), (values.max(), USUAL_HIGH_CODES)):
        if not isinstance(extreme, int | float) or extreme not in codes:
            continue
        numbers = values.drop_nulls().to_numpy()
        rest, others = numbers[~np.isin(numbers, codes)], numbers[numbers != extreme]
        if not rest.size:
            continue
        # A difference would pass through other negative values on its way down from 0.
        never_negative = rest.min() > 0 or (extreme < -1 and others.min() == 0)
        if never_negative if extreme < 0 else 2 * rest.max() < extreme:
            yield f"{extreme:g}", numbers.size - others.size


def _days_zero(dates: pl.Series) -> Iterator[Suspect]:
    """Where a database starts to count its days, long before all the other dates."""
    if isinstance(first := dates.min(), dt.date) and first in DAYS_ZERO:
        rest = dates.filter(dates > first)
        if rest.len() and (rest > first + FAR_APART).all():
            yield str(first), dates.count() - rest.len()
