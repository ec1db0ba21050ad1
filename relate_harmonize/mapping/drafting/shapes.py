"""The shape of a study: its keys, its wide visits, and its tables with one row per test."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

import polars as pl

from ...cohorts.cells import as_text
from ...cohorts.inference import PEOPLE_TO_SHOW_CONSTANCY
from ...cohorts.typed_sql import quote
from ...reading import LabelledTable, SourceTable
from .profiles import Column, described, profile
from .words import pieces, split_unit

PERSON = "participant|subject|subj|patient|pat|person|part|pt|record|animal|respondent|case"
# Each key's usual names, from the most telling down, as they are once split into words.
KEY_NAMES = {
    "participant": [
        rf"u ?subjid|rid|eid|seqn|({PERSON}) ?(id|no|number|code)|participant|subject|patient|animal",
        r"p?id|id ?(var|no|num|number|code)|(study|cohort|unique) ?id",
        r"(?!(site|cent|visit|event|hosp|batch|sample|study|pool))(.* id|id .*)",
    ],
    "visit": [
        r"vis(it)? ?(code|num|number|no|name|id|dy)?( \d)?|(redcap )?event( name)?|wave|time ?point",
        r"round|occasion|session|cycle|(lb|vs|bw)dy",
    ],
    "date": [r"(exam|vis|visit|assessment|scan) ?(date|dt)|date( (of )?(visit|exam))?"],
    "months": [r"months?( (bl|since baseline))?|(days?|weeks?|years?) (bl|since baseline)"],
}
BOOKKEEPING = re.compile(
    r"user ?date( \d)?|update stamp|phase|domain|..seq|column \d+|unnamed \d+|redcap .*|.* complete"
)
CLOCK = re.compile(r"age|time|days?|weeks?|years?|hours?")
WIDE = re.compile(r"(.*[^\W\d_]{2}.*?)[_. ]+((?:v|t|w|visit|wave|time)_?)?(\d{1,2})", re.IGNORECASE)
TEST = re.compile(r"(..)TESTCD|PARAMCD|test(_?(code|name))?|analyte|parameter", re.IGNORECASE)
RESULT = re.compile(r"..STRESN|AVAL|result|value", re.IGNORECASE)
TEST_NAME = re.compile(r"..TEST|PARAM", re.IGNORECASE)
TEST_UNIT = re.compile(r"..STRESU|AVALU|units?", re.IGNORECASE)
SPECIMEN = re.compile(r"..SPEC|specimen", re.IGNORECASE)
STEADY_ROWS = 2000
MOST_TESTS = 2000


@dataclass(frozen=True)
class Key:
    name: str
    column: Column
    score: float
    reason: str


@dataclass
class Study:
    name: str
    tables: list[str]
    keys: list[Key] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)


def survey(name: str, tables: Mapping[str, SourceTable], tick: Callable[[int], None]) -> Study:
    """Read each table once, and keep only its profile."""
    study = Study(name, list(tables))
    shared = Counter(column.casefold() for table in tables.values() for column in table.columns)
    for title, table in tables.items():
        names = (
            [column for column in table.columns if table.header.count(column) == 1]
            if len(table.header) > len(table.columns)
            else table.columns
        )
        read = table.read(names, numbers=[column for column in names if _tier("participant", column) is None])
        columns = {}
        for cells in read.frame:
            columns[cells.name] = profile(described(name, title, cells.name, read), cells)
            tick(0)
        keys = _keys(columns, read.frame, shared)
        study.keys += keys.values()
        used = {key.column.source for key in keys.values()}
        rest = [c for c in columns.values() if c.source not in used]
        if tests := list(_tests(columns, read)):
            study.columns += tests
        elif "participant" in keys:
            study.columns += _by_person(rest, read.frame, keys)
        else:
            study.columns += rest
    return study


def is_bookkeeping(column: Column) -> bool:
    """Whether it is a spare key or a note of the database's, which nobody would pool."""
    spare = any(_tier(key, column.source) is not None for key in KEY_NAMES)
    return not column.where and (spare or bool(BOOKKEEPING.fullmatch(" ".join(pieces(column.source)))))


@lru_cache(maxsize=1 << 16)
def _tier(key: str, name: str) -> int | None:
    spoken = " ".join(pieces(name))
    return next((k for k, names in enumerate(KEY_NAMES[key]) if re.fullmatch(names, spoken)), None)


def _keys(columns: Mapping[str, Column], frame: pl.DataFrame, shared: Counter[str]) -> dict[str, Key]:
    def named(key: str) -> list[tuple[int, Column]]:
        filled = (column for column in columns.values() if column.kind != "empty")
        return [(tier, column) for column in filled if (tier := _tier(key, column.source)) is not None]

    people = [(t, c) for t, c in named("participant") if c.count >= 0.95 * frame.height and c.distinct > 1]
    if not people:
        return {}
    tier, person = min(people, key=lambda p: (-shared[p[1].source.casefold()], p[0], -p[1].distinct))
    reason = f"named like a participant id; {person.distinct:,} people in {frame.height:,} rows"
    keys = {"participant": Key("participant", replace(person, missing=()), 0.95 - 0.05 * tier, reason)}

    def rows_told_apart(column: Column) -> int:
        return frame.select(person.source, column.source).n_unique()

    for key in ("visit", "date", "months"):
        kinds = {"visit": ("number", "text"), "date": ("date",), "months": ("number",)}[key]
        if found := [(t, c) for t, c in named(key) if c.kind in kinds]:
            tier, best = min(found, key=lambda p: (p[0], -rows_told_apart(p[1]), p[1].distinct))
            unit = next(
                (u for u in ("days", "weeks", "years") if pieces(best.source)[0] in (u, u[:-1])), None
            )
            column = replace(best, unit=unit, missing=best.missing if key == "date" else ())
            keys[key] = Key(key, column, 0.9 - 0.1 * tier, f"named like the {key} key")
    if len(keys) == 1 and person.distinct < person.count:
        clocks = (c for c in columns.values() if c.kind == "date" or CLOCK.fullmatch(c.stem.casefold()))
        if clock := next((c for c in clocks if rows_told_apart(c) == frame.height), None):
            key = "date" if clock.kind == "date" else "visit"
            keys[key] = Key(key, replace(clock, unit=None), 0.8, "the time that tells a person's rows apart")
    return keys


def _by_person(columns: list[Column], frame: pl.DataFrame, keys: Mapping[str, Key]) -> list[Column]:
    """Mark the columns that repeat a measurement side by side, or that never change within a person."""
    person = keys["participant"].column
    if len(keys) == 1 and person.distinct == person.count:
        return _wide(columns)
    # Age is still worth pooling when it also stands in for the visit.
    columns = columns + [
        k.column for k in keys.values() if k.name == "visit" and k.column.stem.casefold() == "age"
    ]
    names = [column.source for column in columns if column.kind != "empty"]
    people = frame.head(STEADY_ROWS).select(person.source, *names).group_by(person.source)
    values = pl.exclude(person.source).drop_nulls()
    changes = people.agg(values.n_unique() > 1).drop(person.source).sum()
    repeats = people.agg(values.len() > 1).drop(person.source).sum()
    steady = {
        changed.name: False if changed.item() else repeated.item() >= PEOPLE_TO_SHOW_CONSTANCY or None
        for changed, repeated in zip(changes, repeats, strict=True)
    }
    return [replace(column, steady=steady.get(column.source)) for column in columns]


def _wide(columns: list[Column]) -> list[Column]:
    families: dict[str, dict[str, re.Match[str]]] = defaultdict(dict)
    for column in columns:
        if found := WIDE.fullmatch(column.stem):
            families[found[1].casefold()][column.source] = found
    series = [family for family in families.values() if len(family) > 1]
    # One numbered family alone is as likely to be a questionnaire's items.
    numberings = Counter(tuple(found[3] for found in family.values()) for family in series)
    visits = {
        source: found
        for family in series
        for source, found in family.items()
        if found[2] or (numberings[tuple(other[3] for other in family.values())] > 1 and len(family) <= 8)
    }
    if not visits:
        return columns
    first = str(min(int(found[3]) for found in visits.values()))
    shaped = []
    for column in columns:
        if found := visits.get(column.source):
            stem, unit = split_unit(found[1])
            shaped.append(replace(column, stem=stem, unit=column.unit or unit, visit=str(int(found[3]))))
        else:
            shaped.append(replace(column, visit=first))
    return shaped


def _tests(columns: Mapping[str, Column], read: LabelledTable) -> Iterator[Column]:
    """One column for each test of a table that has a row per test."""

    def find(pattern: re.Pattern[str], kind: str) -> str | None:
        return next((name for name, c in columns.items() if c.kind == kind and pattern.fullmatch(name)), None)

    test, result = find(TEST, "text"), find(RESULT, "number")
    if not test or not result or columns[test].distinct > MOST_TESTS:
        return
    specimen, label, unit = (find(pattern, "text") for pattern in (SPECIMEN, TEST_NAME, TEST_UNIT))
    by = [test, specimen] if specimen else [test]
    frame = read.frame.select(
        as_text(read.frame[name]) if name != result else name
        for name in {*by, result, *filter(None, (label, unit))}
    )
    groups = frame.drop_nulls([test, result]).partition_by(by, as_dict=True)
    specimens = Counter(codes[0] for codes in groups)
    for codes, rows in groups.items():
        which = dict(zip(by, codes, strict=True)) if specimens[codes[0]] > 1 else {test: codes[0]}
        where = " AND ".join(
            f"{name} IS NULL" if code is None else f"{name} = {quote(code)}" for name, code in which.items()
        )
        units = rows[unit].drop_nulls().unique().to_list() if unit else []
        column = replace(
            described(columns[result].study, columns[result].table, result, read),
            stem=" ".join(filter(None, which.values())),
            label=" ".join(filter(None, [rows[label][0] if label else None, *codes[1:]])) or None,
            unit=units[0] if len(units) == 1 else None,
            where=where,
        )
        column = profile(column, rows[result])
        yield replace(column, doubt="its rows are in several units") if len(units) > 1 else column
