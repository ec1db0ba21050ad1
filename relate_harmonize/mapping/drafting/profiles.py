"""What a column is called and what it holds, in a form small enough to keep for every column."""

import re
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal

import numpy as np
import polars as pl

from ...cohorts.cells import as_text, read_numbers, without_marks
from ...cohorts.dates import looks_like_date
from ...cohorts.inference import FEW_LEVELS
from ...cohorts.lists import number_text, to_number
from ...reading import LabelledTable
from .words import NO_ANSWER, split_unit

SENTINEL = re.compile(r"-[1-9]|-?([6-9])\1+(\.\1+)?|-?9+[78]|-1+|[789]")
QUANTILES = np.array([0, 0.05, 0.5, 0.95, 1])


@dataclass(frozen=True, eq=False)
class Column:
    """A column, or the rows of one test in a long table. Its figures leave out its `missing` codes.

    `codes` are its distinct values, when they are few, with their labels. `steady` says whether it stays the
    same within each person, where people have several rows.
    """

    study: str
    table: str
    source: str
    stem: str
    kind: Literal["number", "date", "text", "empty"] = "empty"
    label: str | None = None
    unit: str | None = None
    where: str | None = None
    visit: str | None = None
    count: int = 0
    distinct: int = 0
    codes: dict[str, str | None] = field(default_factory=dict)
    missing: tuple[str, ...] = ()
    quantiles: tuple[float, ...] = ()
    whole: bool = False
    far_from_zero: bool = False
    steady: bool | None = None
    doubt: str | None = None

    @property
    def median(self) -> float:
        return self.quantiles[2]


def described(study: str, table: str, name: str, read: LabelledTable) -> Column:
    stem, named_unit = split_unit(name)
    label, labelled_unit = split_unit(read.labels.get(name, ""))
    unit = read.units.get(name) or labelled_unit or named_unit
    return Column(
        study, table, name, stem, label=label or None, unit=unit, codes=dict(read.value_labels.get(name, {}))
    )


def profile(column: Column, cells: pl.Series) -> Column:
    """Add what the cells hold to a column that has only its names and value labels."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return replace(column, kind="date", count=cells.count(), codes={})
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return column
    if cells.dtype.is_numeric():
        return _numbers(column, cells.cast(pl.Float64).to_numpy())
    text = without_marks(as_text(cells)).drop_nulls()
    distinct = text.unique().sort()
    unanswered = tuple(
        t for t in distinct.head(100) if len(t) < 30 and NO_ANSWER.search(column.codes.get(t) or t)
    )
    distinct = distinct.filter(~distinct.is_in(unanswered)) if unanswered else distinct
    if distinct.is_empty():
        return replace(column, missing=unanswered, codes={})
    numbers = read_numbers(distinct).values
    words = distinct.filter(numbers.is_null())
    is_truth = distinct.str.to_lowercase().is_in(["true", "false"]).all()
    if not is_truth and (words.is_empty() or (words.len() <= 3 and numbers.count() > FEW_LEVELS)):
        doubt = f"{words.len()} of its distinct values are not numbers" if words.len() else None
        return _numbers(
            replace(column, missing=unanswered, doubt=doubt), read_numbers(text).values.to_numpy()
        )
    # Among words or dates, a number such as -4 is no value.
    unanswered += tuple(t for t in distinct.filter(numbers < 0) if SENTINEL.fullmatch(t))
    column = replace(column, count=text.len(), distinct=distinct.len(), missing=unanswered)
    if not is_truth and all(map(looks_like_date, words.gather_every(1 + words.len() // 20))):
        return replace(column, kind="date", codes={})
    few = distinct.len() <= FEW_LEVELS or distinct.len() <= min(200, text.len() / 10)
    codes = {code: column.codes.get(code) for code in distinct if code not in unanswered} if few else {}
    return replace(column, kind="text", codes=codes)


def _numbers(column: Column, cells: np.ndarray) -> Column:
    values, counts = np.unique(cells[np.isfinite(cells)], return_counts=True)
    labels = {
        number: label for code, label in column.codes.items() if (number := to_number(code)) is not None
    }
    gaps = {code for code, label in labels.items() if label and NO_ANSWER.search(label) and code in values}
    gaps |= {code for code in _sentinels(values) if code < 0 or code not in labels}
    if gaps:
        kept = ~np.isin(values, list(gaps))
        values, counts = values[kept], counts[kept]
    missing = (*column.missing, *map(number_text, sorted(gaps)))
    if not len(values):
        return replace(column, missing=missing, codes={})
    whole = bool((values == np.rint(values)).all())
    has_zeros = bool(values[0] == 0)
    # A measurement that stays well above zero, unlike a count or a score, cannot be zero.
    far = False
    if len(values) > FEW_LEVELS and values[0] >= 0:
        middle = _quantiles(values[int(has_zeros) :], counts[int(has_zeros) :])[2]
        far = bool(values[int(has_zeros)] > 0.25 * middle and (middle > 40 or not whole))
    if far and has_zeros:
        values, counts, missing = values[1:], counts[1:], (*missing, "0")
    few = values.tolist() if len(values) <= FEW_LEVELS else []
    return replace(
        column,
        kind="number",
        count=int(counts.sum()),
        distinct=len(values),
        codes={number_text(value): labels.get(value) for value in few},
        missing=missing,
        quantiles=_quantiles(values, counts),
        whole=whole,
        far_from_zero=far,
    )


def _quantiles(values: np.ndarray, counts: np.ndarray) -> tuple[float, ...]:
    running = counts.cumsum()
    return tuple(values[np.searchsorted(running, QUANTILES * running[-1])].tolist())


def is_sentinel(value: float) -> bool:
    """Whether studies commonly write this number for a gap."""
    return bool(SENTINEL.fullmatch(number_text(value)))


def _sentinels(values: np.ndarray) -> list[float]:
    """The customary codes for a gap that stand apart from the other values, which are sorted."""
    negative, rest = values[values < 0], values[values >= 0]
    if len(negative) <= 5 and all(map(is_sentinel, negative)):
        # A scale from -2 to 2, or a difference, runs through zero with no hole.
        through_zero = len(rest) and rest[0] == 0 and (np.diff(values[: len(negative) + 1]) == 1).all()
        if not through_zero or (rest % 1).any():
            return [*negative.tolist(), *_far_above(rest)]
    low = [-value for value in _far_above(-values[::-1]) if value > 9]
    return [*low, *_far_above(values[len(low) :])]


def _far_above(values: np.ndarray) -> list[float]:
    top = list(takewhile(lambda value: value >= 7 and is_sentinel(value), values[::-1][:4].tolist()))
    for k in range(min(len(top), len(values) - 1), 0, -1):
        rest = values[:-k]
        gap = top[k - 1] - rest[-1]
        if gap >= 3 and gap > 0.6 * (rest[-1] - rest[0]) and (len(rest) > 1 or top[k - 1] >= 99):
            return top[:k]
    return []
