"""Recodes and missing codes: which cells a code or an interval names."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
import polars as pl

from ..cohorts.cells import Cells, Codes, as_floats, as_text, factorize, read_number, without_marks
from ..cohorts.lists import (
    code_key,
    number_text,
    raw_items,
    refuse_run_together,
    split_outside_quotes,
    to_number,
    unquote,
)
from ..cohorts.status import Status, emptied
from ..support.errors import HarmonizeError

BRACKETED = re.compile(r"([\[(])(.*)([\])])", re.DOTALL)
RANGE_IN_WORDS = re.compile(
    r"[<>]=?\s*-?[0-9.]+|-?[0-9.]+\s*(-|\.\.|:|to|thru)\s*-?[0-9.]+|-?[0-9.]+\s*[=(].*"
)
# Counted from the end of a list, these also pick a recode's targets for such cells.
UNDECIDED, NOWHERE = -2, -1


class Overlap(HarmonizeError):
    """A recode gives one value two targets."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True, order=True)
class Interval:
    low: float
    open_low: bool
    high: float
    open_high: bool

    def holds(self, numbers: np.ndarray) -> np.ndarray:
        above = numbers > self.low if self.open_low else numbers >= self.low
        return above & (numbers < self.high if self.open_high else numbers <= self.high)

    @property
    def is_empty(self) -> bool:
        return self.low > self.high or (self.low == self.high and (self.open_low or self.open_high))

    def within(self, other: "Interval") -> "Interval":
        """The part that lies in the other too."""
        high, closed_high = min((self.high, not self.open_high), (other.high, not other.open_high))
        return Interval(*max((self.low, self.open_low), (other.low, other.open_low)), high, not closed_high)

    def up_to(self, following: "Interval") -> "Interval":
        """What lies between this interval and one that starts no earlier."""
        return Interval(self.high, not self.open_high, following.low, not following.open_low)

    def __str__(self) -> str:
        return f"{'[('[self.open_low]}{number_text(self.low)},{number_text(self.high)}{'])'[self.open_high]}"


def parse_interval(text: str) -> Interval | None:
    """The interval that an unquoted item spells; None if it is a code.

    Examples
    --------
    >>> str(parse_interval("[ 9, Inf )"))
    '[9,inf)'
    """
    match = BRACKETED.fullmatch(text.strip())
    if not re.match(r"\s*[\[(\]]\s*[-+\u2212]?([0-9.,]|inf|∞)", text, re.IGNORECASE):
        return None
    ends = [_end(end) for end in match[2].split(",")] if match else []
    if not match or len(ends) != 2 or ends[0] is None or ends[1] is None:
        raise HarmonizeError(
            f"{text.strip()!r} is not an interval. Write it as [0,9) or [9.5,inf), or quote a code."
        )
    interval = Interval(ends[0], match[1] == "(", ends[1], match[3] == ")")
    if interval.is_empty:
        raise HarmonizeError(f"The interval {text.strip()} holds no number. Put its lower end first.")
    return interval


def _end(text: str) -> float | None:
    key = code_key(text).replace("∞", "inf")
    return float(key) if re.fullmatch(r"[-+]?inf(inity)?", key) else to_number(text)


class Matcher:
    """Codes and intervals, numbered in that order. They are `exhaustive` if no other value is expected."""

    def __init__(self, codes: Sequence[str], intervals: Sequence[Interval], exhaustive: bool = False) -> None:
        self.codes, self.intervals, self.first_interval = Codes(codes), intervals, len(codes)
        self.exhaustive = exhaustive

    def match(self, column: pl.Series) -> np.ndarray:
        """The number of the code or interval that names each cell; else `NOWHERE` or `UNDECIDED`."""
        floats = as_floats(column)
        numbers, found = floats.to_numpy(), np.full(column.len(), NOWHERE, dtype=np.int32)
        for place, interval in enumerate(self.intervals, self.first_interval):
            found[interval.holds(numbers)] = place
        for number, place in self.codes.by_number.items():
            found[numbers == number] = place
        # Only words, and numbers that two codes spell differently, need a look at their spelling.
        listed = np.isin(numbers, self.codes.shared_numbers) | np.isnan(numbers)
        if column.has_nulls():
            listed &= column.is_not_null().to_numpy()
        if (rows := np.flatnonzero(listed)).size:
            distinct, places = factorize(column.gather(rows))
            known = np.array([self._find(text or "") for text in as_text(distinct)])[places.to_numpy()]
            found[rows] = np.where(known == NOWHERE, found[rows], known)
        return found

    def _find(self, text: str) -> int:
        if (place := self.codes.find(text)) is not None:
            return place
        number, status = read_number(text)
        if number is None:
            return NOWHERE
        # A bound stands for all that lies beyond it; under a positive limit of detection, that is positive.
        strict = not re.search("[=≤≥]", text)
        span = {
            Status.CENSORED_ABOVE: Interval(number, strict, math.inf, True),
            Status.CENSORED_BELOW: Interval(0 if number > 0 else -math.inf, True, number, strict),
        }.get(status, Interval(number, False, number, False))
        met = [place for place, interval in enumerate(self.intervals) if not interval.within(span).is_empty]
        if len(met) != 1:
            return UNDECIDED if met else NOWHERE
        shared = self.intervals[met[0]].within(span)
        # Where no other value is expected, the interval need only start at the bound.
        decided = number in (shared.low, shared.high) if self.exhaustive else shared == span
        return self.first_interval + met[0] if decided else UNDECIDED

    def blank(self, column: pl.Series) -> pl.Series:
        if column.dtype in (pl.Float64, pl.Int64) and not (self.intervals or self.codes.shared_numbers):
            for code in self.codes.by_number:
                column = emptied(column, column == code)
            return column
        return emptied(column, pl.Series(self.match(column) >= 0))


@lru_cache(maxsize=1024)
def parse_missing(text: str) -> Matcher:
    """Missing codes and intervals, such as `-4; -1; [900,999]`."""
    codes, intervals = [], []
    for item in raw_items(text):
        if interval := parse_interval(item):
            intervals.append(interval)
            continue
        refuse_run_together(item)
        listed = "," in item and not item.startswith('"')
        if listed or (RANGE_IN_WORDS.fullmatch(item) and to_number(item) is None):
            raise HarmonizeError(
                f"{item!r} would be one code. Separate codes with ';', write a range as [97,99] or (-inf,0), "
                "or quote the code."
            )
        codes.append(unquote(item))
    return Matcher(codes, intervals)


@dataclass(frozen=True)
class Recode:
    """`targets` go with the matcher's codes and intervals; None makes a cell missing, and `*` passes it on.

    `others` is the target of `*`: None if there is none, and empty to set other cells aside.
    """

    matcher: Matcher
    targets: tuple[str | None, ...]
    others: str | None
    gaps: tuple[Interval, ...]

    @property
    def named_targets(self) -> list[str]:
        return [target for target in dict.fromkeys((*self.targets, self.others)) if target and target != "*"]

    @property
    def passes_on(self) -> bool:
        return "*" in (*self.targets, self.others)

    @property
    def names_only_numbers(self) -> bool:
        """Whether a cell's number decides its target, however it is spelled."""
        return len(self.matcher.codes.by_number) == self.matcher.first_interval and not self.passes_on

    def apply(self, distinct: pl.Series, levels: Sequence[str] = ()) -> Cells:
        """The target of each cell, as text. A missing mark is missing unless it is a code or in `levels`."""
        text, found = as_text(distinct), self.matcher.match(distinct)
        targets = pl.Series([*self.targets, None, self.others or None], dtype=pl.String).gather(found)
        unnamed, meant = pl.Series(found == NOWHERE), without_marks(text).is_not_null()
        if self.others == "*":
            meant |= text.str.to_lowercase().is_in([code_key(level) for level in levels]).fill_null(False)
        if self.passes_on:
            targets = text.zip_with(targets.eq_missing("*"), targets)
        cells = Cells.plain(emptied(targets, unnamed & ~meant))
        uncovered = pl.Series(found == UNDECIDED)
        return cells.rejecting("not_recoded", uncovered if self.others else uncovered | (unnamed & meant))


@lru_cache(maxsize=1024)
def parse_recode(text: str) -> Recode:
    """Parse `1=Male; 2=Female`, `[0,9)=low; [9,inf)=high` and `*=*`.

    Examples
    --------
    >>> parse_recode("1=Male; 2=Female; 9=").apply(pl.Series([2.0, 9.0])).values.to_list()
    ['Female', None]
    """
    codes: dict[str, str | None] = {}
    intervals: dict[Interval, str | None] = {}
    others: dict[str, str | None] = {}
    for item in raw_items(text):
        source, target = split_pair(item)
        if source == "*":
            _assign(others, source, unquote(target))
        elif interval := parse_interval(source):
            _assign(intervals, interval, unquote(target) or None)
        else:
            refuse_run_together(source)
            _assign(codes, code_key(unquote(source)), unquote(target) or None)
    if not (codes or intervals or others):
        raise HarmonizeError(f"{text!r} recodes nothing. Write code=target, or empty the cell.")
    matcher = Matcher(list(codes), list(intervals), exhaustive=not others.get("*"))
    _refuse_overlaps(codes, intervals)
    between = (first.up_to(second) for first, second in pairwise(sorted(intervals)))
    gaps = (
        gap
        for gap in between
        if not gap.is_empty and not (gap.low == gap.high and gap.low in matcher.codes.by_number)
    )
    return Recode(matcher, (*codes.values(), *intervals.values()), others.get("*"), tuple(gaps))


def split_pair(item: str) -> tuple[str, str]:
    """The two sides of `code=target`, with their quotes still on."""
    source, *rest = split_outside_quotes(item, "=")
    target = "=".join(rest).strip()
    if not rest or not source.strip():
        raise HarmonizeError(f"{item!r} is not code=target. Write it so, and separate items with ';'.")
    if len(rest) > 1 and not re.fullmatch("[<>]=[^=]*", target):
        raise HarmonizeError(
            f"{item!r} has two '='. Separate items with ';', and quote a code that holds '='."
        )
    return source.strip(), target


def _assign(targets: dict, source: str | Interval, target: str | None) -> None:
    earlier = targets.setdefault(source, target)
    if code_key(earlier or "") != code_key(target or ""):
        both = f"{earlier or ''!r} and {target or ''!r}"
        raise Overlap(f"{source} has two targets, {both}. Keep one.", "duplicate_code")


def _refuse_overlaps(codes: dict[str, str | None], intervals: dict[Interval, str | None]) -> None:
    for first, second in pairwise(sorted(intervals)):
        if not first.within(second).is_empty:
            raise Overlap(
                f"The intervals {first} and {second} overlap. Leave an end out, as [0,9) leaves out 9.",
                "overlapping_intervals",
            )
    for code, target in codes.items():
        number = np.array(math.nan if (n := to_number(code)) is None else n)
        for interval, other in intervals.items():
            if interval.holds(number) and target != other:
                raise Overlap(
                    f"{code} is a code, and also lies in {interval}. Leave it out of one.", "duplicate_code"
                )
