"""The shape of a study: its wide visits, and its tables with one row per test."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from ...cohorts.cells import as_text
from ...cohorts.inference import PEOPLE_TO_SHOW_CONSTANCY
from ...cohorts.lists import is_pattern
from ...cohorts.typed_sql import quote
from ...reading import LabelledTable, SourceTable
from .keys import TIME_KINDS, Key, find_keys, tier_of
from .profiles import Column, described, profile
from .words import split_unit

WIDE = re.compile(r"(.*[^\W\d_]{2}.*?)[_. ]+((?:v|t|w|visit|wave|time)_?)?(\d{1,2})", re.IGNORECASE)
TEST = re.compile(r"(..)TESTCD|PARAMCD|test(_?(code|name))?|analyte|parameter", re.IGNORECASE)
RESULT = re.compile(r"..STRESN|AVAL|result|value", re.IGNORECASE)
TEST_NAME = re.compile(r"..TEST|PARAM", re.IGNORECASE)
TEST_UNIT = re.compile(r"..STRESU|AVALU|units?", re.IGNORECASE)
SPECIMEN = re.compile(r"..SPEC|specimen", re.IGNORECASE)
STEADY_ROWS = 2000
MOST_TESTS = 2000


@dataclass
class Study:
    name: str
    tables: list[str]
    keys: list[Key] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)


def survey(name: str, tables: Mapping[str, SourceTable], alone: bool, tick: Callable[[int], None]) -> Study:
    """Read each table once, and keep only its profile. `alone` says that there is no other source."""
    study = Study(name, list(tables))
    shared = Counter(column.casefold() for table in tables.values() for column in table.columns)
    for title, table in tables.items():
        copies = Counter(table.header)
        names = [name for name in table.columns if name and copies[name] == 1 and not is_pattern(name)]
        read = table.read(names, numbers=[c for c in names if tier_of("participant", c) is None])
        columns = {}
        for cells in read.frame:
            columns[cells.name] = profile(described(name, title, cells.name, read), cells)
            tick(0)
        keys = find_keys(columns, read.frame, shared, pooled=alone and len(tables) == 1)
        study.keys += keys.values()
        used = {key.column.source for key in keys.values()}
        rest = [column for column in columns.values() if column.source not in used]
        found = list(_tests(columns, read))
        if "participant" in keys:
            study.columns += found or _by_person(rest, read.frame, keys)
        else:
            doubt = "its table has no participant id to join on" if found or len(tables) > 1 else None
            study.columns += [replace(column, doubt=doubt or column.doubt) for column in found or rest]
    # Beside tables of visits, one with a row per person describes the person.
    timed = {key.column.table for key in study.keys if key.name in TIME_KINDS}
    study.columns = [
        replace(c, steady=True) if timed and c.table not in timed and c.steady is None and not c.visit else c
        for c in study.columns
    ]
    return study


def _by_person(columns: list[Column], frame: pl.DataFrame, keys: Mapping[str, Key]) -> list[Column]:
    """Mark the columns that repeat a measurement side by side, or that never change within a person."""
    person = keys["participant"].column
    if keys.keys() <= {"study", "participant"} and person.distinct == person.count:
        return _wide(columns)
    # Age is still worth pooling when it also stands in for the visit.
    columns = columns + [
        k.column for k in keys.values() if k.name == "visit" and k.column.stem.casefold() == "age"
    ]
    names = [column.source for column in columns if column.kind != "empty"]
    who = [keys[key].column.source for key in ("study", "participant") if key in keys]
    people = frame[[*who, *names]].head(STEADY_ROWS).group_by(who)
    values = pl.exclude(who).drop_nulls()
    changes = people.agg(values.n_unique() > 1).drop(who).sum()
    repeats = people.agg(values.len() > 1).drop(who).sum()
    steady = {
        changed.name: False if changed.item() else repeated.item() >= PEOPLE_TO_SHOW_CONSTANCY or None
        for changed, repeated in zip(changes, repeats, strict=True)
    }
    return [replace(column, steady=steady.get(column.source)) for column in columns]


def _wide(columns: list[Column]) -> list[Column]:
    families: dict[str, dict[Column, re.Match[str]]] = defaultdict(dict)
    for column in columns:
        # Bare numbers after columns of a few codes are a questionnaire's items.
        if (found := WIDE.fullmatch(column.stem)) and (found[2] or not column.codes):
            families[found[1].casefold()][column] = found
    series = [(tuple(found[3] for found in f.values()), f) for f in families.values() if len(f) > 1]
    alike = Counter(numbers for numbers, _ in series)
    shaped = {}
    for numbers, family in series:
        for column, found in family.items():
            if found[2] or alike[numbers] > 1:
                stem, unit = split_unit(found[1])
                doubt = (
                    column.doubt
                    if found[2]
                    else "its number is taken for a visit, and not a repeated reading"
                )
                shaped[column] = replace(
                    column, stem=stem, unit=column.unit or unit, visit=str(int(found[3])), doubt=doubt
                )
    first = min((str(column.visit) for column in shaped.values()), key=int, default=None)
    return [shaped.get(column) or replace(column, visit=first) for column in columns]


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
