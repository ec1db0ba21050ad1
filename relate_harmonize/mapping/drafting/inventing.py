"""A variable for a group of columns that look like one thing, when no map says what to look for."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from ...cohorts import KEYS, Variable
from ...cohorts.lists import as_levels, natural_key
from .fitting import FAMILIES
from .profiles import Column
from .words import pieces, same_answer

LARGE = 100
LONGEST_LEVEL = 60
MOST_CODES = 7
"""Whole numbers with more distinct values than this are taken for a count or a score, unless labelled."""


def free_name(columns: Sequence[Column], taken: Collection[str]) -> str:
    """The commonest spelling, in lower case with underscores."""
    stems = Counter(column.stem for column in columns)
    stem = stems.most_common(1)[0][0]
    name = stem.lower() if stem.isidentifier() else "_".join(pieces(stem)) or "column"
    while name in taken or name in KEYS:
        name += "_2"
    return name


def invent(name: str, columns: Sequence[Column]) -> Variable:
    label = next((column.label for column in columns if column.label), None)
    steady = {column.steady for column in columns}
    is_personal = True in steady and False not in steady
    variable = Variable(name, label=label, scope="participant" if is_personal else "visit")
    filled = [column for column in columns if column.kind != "empty"]
    kinds = Counter(column.kind for column in filled)
    if not kinds:
        return variable
    if kinds.most_common(1)[0][0] == "date":
        return replace(variable, type="date")
    coded = [column for column in filled if column.codes]
    worded = [c for c in coded if c.kind == "text" or all(c.codes.values())]
    if worded and len(coded) == len(filled) and all(len(k) <= LONGEST_LEVEL for c in coded for k in c.codes):
        return replace(variable, type="nominal", levels=as_levels(_shared_words(worded)))
    numbers = [column for column in filled if column.kind == "number"]
    if 2 * len(numbers) < len(filled):
        return replace(variable, type="text")
    whole = all(column.whole for column in numbers)
    codes = sorted({code for column in numbers for code in column.codes}, key=float)
    unit = _shared_unit(numbers)
    repeats = sum(column.count for column in numbers) >= 4 * len(codes)
    few = all(c.codes for c in numbers) and 1 < len(codes) <= MOST_CODES and float(codes[-1]) < 20
    if few and repeats and not unit:
        return replace(variable, type="nominal" if whole else "ordinal", levels=as_levels(codes))
    converted = any(column.unit != unit for column in numbers)
    return replace(variable, type="integer" if whole and not converted else "continuous", unit=unit)


def _shared_words(columns: Sequence[Column]) -> list[str]:
    """Each answer once, in the spelling of the study that spells them out most."""

    def answers(column: Column) -> list[str]:
        return [column.codes[code] or code for code in sorted(column.codes, key=natural_key)]

    levels: list[str] = []
    for column in sorted(columns, key=lambda column: -sum(map(len, answers(column)))):
        # One study's answers stay apart, however alike, unless they differ only in case.
        known = list(levels)
        for answer in answers(column):
            if not same_answer(answer, known) and answer.casefold() not in map(str.casefold, levels):
                levels.append(answer)
    return levels


def _shared_unit(columns: Sequence[Column]) -> str | None:
    """The commonest unit, or the metric one where a study has it."""
    units = Counter(column.unit for column in columns if column.unit)
    metric = (family[0] for family in FAMILIES if family[0] in units)
    return next(metric, units.most_common(1)[0][0] if units else None)


def clashing_codes(columns: Sequence[Column]) -> set[Column]:
    """The columns whose bare codes may not mean what the other studies' do."""
    bare = [c for c in columns if c.kind == "number" and c.codes and not any(c.codes.values())]
    union = {code for column in bare for code in column.codes}
    if all(column.codes.keys() != union for column in bare):
        return set(bare)  # As 0 and 1 in one study, and 1 and 2 in another.
    # A large study that lacks a code that is common in another has probably grouped its answers differently.
    large = [column for column in bare if column.count >= LARGE]
    low = min((column.quantiles[1] for column in large), default=0)
    high = max((column.quantiles[3] for column in large), default=0)
    return {column for column in large if column.quantiles[0] > low or column.quantiles[-1] < high}
