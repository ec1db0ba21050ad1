"""Whether a column's values suit a variable, and the missing codes, recode and unit that make them."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import median

from ...cohorts import Variable
from ...cohorts.cells import Codes
from ...cohorts.lists import join_list, number_text
from ...support.errors import HarmonizeError, listing
from ..units import conversion
from .profiles import Column, is_sentinel
from .words import ANSWER, same_answer

# What is left of a score: after a guess, after a doubt that a person must settle, and after a plain misfit.
GUESS, DOUBT, MISFIT = 0.92, 0.7, 0.3
FAMILIES = [("cm", "in", "m"), ("kg", "lb", "g"), ("years", "months", "weeks", "days"), ("g/L", "g/dL")]
UNLIKE = 1.8


@dataclass(frozen=True)
class Peers:
    """What a variable's best matches in all studies hold. `sure`: a known unit backs `median`."""

    median: float | None = None
    sure: bool = False
    far_from_zero: bool = False
    steady_spread: bool = False
    divided: bool = False


@dataclass
class Fit:
    score: float = 1.0
    missing: list[str] = field(default_factory=list)
    recode: str | None = None
    unit: str | None = None
    notes: list[str] = field(default_factory=list)

    def note(self, text: str, factor: float = 1.0) -> "Fit":
        self.notes.append(text)
        self.score *= factor
        return self


def scale(source: str | None, target: str | None) -> tuple[float, float] | None:
    """The factor and offset between two units, if both are known and one converts to the other."""
    with suppress(HarmonizeError):
        return (conversion(source, target) or (1.0, 0.0)) if source and target else None
    return None


def peers_of(variable: Variable, columns: Sequence[Column]) -> Peers:
    measured = [c for c in columns if c.kind == "number" and c.distinct > 10]
    known = [c.median * s[0] + s[1] for c in measured if (s := scale(c.unit, variable.unit))]
    medians = sorted(known or [column.median for column in measured])
    if not medians:
        return Peers()
    far = 2 * sum(column.far_from_zero for column in measured) > len(measured)
    # A median says something of the unit only where values stay near it.
    narrow = median(c.quantiles[3] / c.quantiles[1] if c.quantiles[1] > 0 else math.inf for c in measured) < 4
    middle = medians[len(medians) // 2]
    agreeing = sum(_ratio(other, middle) <= UNLIKE for other in medians)
    return Peers(middle, bool(known), far, narrow, not known and 2 * agreeing <= len(medians))


def fit_of(variable: Variable, column: Column, peers: Peers, meanings: Mapping[str, str]) -> Fit:
    """`meanings` are the labels of the variable's numbered levels."""
    fit = Fit(missing=list(column.missing))
    if column.missing:
        fit.note(f"{listing(column.missing)} taken for missing")
    if column.doubt:
        fit.note(column.doubt, DOUBT)
    if column.kind == "empty":
        return fit.note("it has no values", DOUBT)
    if variable.type == "text":
        return fit
    if (variable.type == "date") != (column.kind == "date"):
        return fit.note(f"it holds a {column.kind}, and the variable is {variable.type}", MISFIT)
    if variable.is_category or (variable.levels and column.codes):
        return _as_levels(fit, variable, column, meanings)
    if variable.is_number and column.kind == "text":
        return fit.note("it holds words, not numbers", MISFIT)
    return _as_number(fit, variable, column, peers) if variable.is_number else fit


def _as_number(fit: Fit, variable: Variable, column: Column, peers: Peers) -> Fit:
    if peers.far_from_zero and column.quantiles[0] == 0 and (column.distinct == 1 or column.quantiles[1] > 0):
        fit.missing.append("0")
        fit.note("'0' taken for missing, as it is far below the other studies' values")
    if column.codes and all(column.codes.values()) and column.distinct > 1:
        fit.note("its values are labelled categories", DOUBT)
    if column.distinct == 1 and "0" in fit.missing:
        return fit
    factor, offset = _settle_unit(fit, variable, column, peers)
    values = [value * factor + offset for value in column.quantiles]
    ends = {column.quantiles[k] for k in (0, -1) if not _within(variable, values[k])}
    if codes := [number_text(end) for end in sorted(ends) if is_sentinel(end) or end == 0]:
        fit.missing += [code for code in codes if code not in fit.missing]
        fit.note(f"{listing(codes)} taken for missing, being out of range")
    if not _within(variable, values[2]):
        fit.note(f"its median, {values[2]:.4g}, is out of range", MISFIT)
    elif len(codes) < len(ends):
        fit.note("some values are out of range", GUESS)
    elif peers.median and peers.steady_spread and _ratio(values[2], peers.median) > UNLIKE:
        fit.note(
            f"its median is {values[2]:.4g}, against {peers.median:.4g} elsewhere: check the unit", DOUBT
        )
    elif peers.steady_spread and peers.divided:
        fit.note("the studies' medians are far apart: check their units", DOUBT)
    if variable.type == "integer" and not column.whole:
        fit.note("its values are not whole numbers", DOUBT)
    return fit


def _settle_unit(fit: Fit, variable: Variable, column: Column, peers: Peers) -> tuple[float, float]:
    if not variable.unit or column.unit == variable.unit:
        return 1, 0
    if column.unit:
        fit.unit, found = column.unit, scale(column.unit, variable.unit)
        if found:
            fit.note(f"converted from {column.unit}")
        else:
            fit.note(f"{column.unit} does not convert to {variable.unit}: write a formula", DOUBT)
        return found or (1, 0)

    def suits(factor: float, leeway: float) -> bool:
        if peers.sure and peers.median:
            return _ratio(column.median * factor, peers.median) < leeway
        return all(_within(variable, value * factor) for value in column.quantiles[1:4])

    family = next((units for units in FAMILIES if variable.unit in units), ())
    if family and not suits(1, UNLIKE):
        options = {unit: s for unit in family if (s := scale(unit, variable.unit)) and suits(s[0], 1.25)}
        if len(options) == 1:
            fit.unit, found = options.popitem()
            fit.note(f"its median, {column.median:.4g}, suggests {fit.unit}", GUESS)
            return found
    return 1, 0


def _within(variable: Variable, value: float) -> bool:
    return (variable.min is None or value >= variable.min) and (variable.max is None or value <= variable.max)


def _ratio(one: float, other: float) -> float:
    return max(one / other, other / one) if one * other > 0 else math.inf


def level_of(code: str, label: str | None, meanings: Mapping[str, str]) -> str | None:
    """The level that a code stands for, by what it says. `meanings` holds each level's words."""
    said = same_answer(label or code, list(meanings.values()))
    return next((level for level, meaning in meanings.items() if meaning == said), None)


def _as_levels(fit: Fit, variable: Variable, column: Column, labels: Mapping[str, str]) -> Fit:
    if not column.codes:
        return fit.note(f"it has {column.distinct:,} distinct values: write intervals in recode", 0.5)
    if not variable.levels:
        return fit
    levels = [level if isinstance(level, str) else number_text(level) for level in variable.levels]
    spelled = Codes(levels)
    meanings = {level: labels.get(level, level) for level in levels}
    if levels == ["0", "1"] and not labels:
        meanings = {"0": "no", "1": "yes"}
    truths = {ANSWER.get(meaning.casefold()): level for level, meaning in meanings.items()}
    is_truth = set(truths) == {"yes", "no"} and set(column.codes) <= {"0", "1"}
    found: dict[str, str | None] = {}
    for code, label in column.codes.items():
        place = spelled.find(code)
        # A label outranks the code: 1 may be Male here and Female there.
        by_code = levels[place] if place is not None and not (label and labels) else None
        by_truth = truths["yes" if code == "1" else "no"] if is_truth and not label else None
        by_words = level_of(code, label, meanings) if label or place is None else None
        found[code] = by_words or by_code or by_truth
    if any(level and spelled.find(code) != levels.index(level) for code, level in found.items()) or (
        labels and None in found.values() and any(found.values())
    ):
        fit.recode = "; ".join(f"{join_list([code])}={join_list([to])}" for code, to in found.items() if to)
        fit.note("codes matched by their words")
    if unknown := [code for code, level in found.items() if level is None]:
        return fit.note(f"no level found for {listing(unknown)}: complete the recode", 0.6)
    if labels and not any(column.codes.values()) and column.kind == "number" and not is_truth:
        fit.note("its codes have no labels: check that they mean the same", DOUBT)
    elif 2 * len(found) <= len(levels):
        fit.note(f"it has only {len(found)} of the {len(levels)} levels: check the coding", GUESS)
    return fit
