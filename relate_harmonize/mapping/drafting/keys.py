"""Which of a table's columns are its keys."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import polars as pl

from .profiles import Column
from .words import pieces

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
TIME_KINDS = {"visit": ("number", "text"), "date": ("date",), "months": ("number",)}
GROUP = re.compile(r"(study|cohort|centre|center|site|hospital) ?(id|name|code)?")
CLOCK = re.compile(r"age|time|days?|weeks?|years?|hours?")
BOOKKEEPING = re.compile(
    r"user ?date( \d)?|update stamp|phase|domain|..seq|column \d+|unnamed \d+|redcap .*|.* complete"
)
LEAST_GROUP = 10


@dataclass(frozen=True)
class Key:
    name: str
    column: Column
    score: float
    reason: str


@lru_cache(maxsize=1 << 16)
def tier_of(key: str, name: str) -> int | None:
    """How well a name suits a key: 0 is best, and None is not at all."""
    spoken = " ".join(pieces(name))
    return next((k for k, names in enumerate(KEY_NAMES[key]) if re.fullmatch(names, spoken)), None)


def is_bookkeeping(column: Column) -> bool:
    """Whether it is a spare key or a note of the database's, which nobody would pool."""
    spare = any(tier_of(key, column.source) is not None for key in KEY_NAMES)
    return not column.where and (spare or bool(BOOKKEEPING.fullmatch(" ".join(pieces(column.source)))))


def find_keys(
    columns: Mapping[str, Column], frame: pl.DataFrame, shared: Counter[str], pooled: bool
) -> dict[str, Key]:
    """`shared` counts the study's tables that have each column. A `pooled` table may hold several studies."""
    full = [c for c in columns.values() if c.distinct > 1 and c.count >= 0.95 * frame.height]
    groups = [
        c for c in full if GROUP.fullmatch(" ".join(pieces(c.source))) and LEAST_GROUP * c.distinct <= c.count
    ]
    # In REDCap, study_id is the person; there, a visit key shows it.
    if any(tier_of("visit", name) is not None for name in columns) and not _named(
        "participant", [c for c in full if c not in groups]
    ):
        groups = []
    keys = []
    if pooled and groups:
        reason = f"the only table, with {groups[0].distinct} groups under this name"
        keys.append(Key("study", replace(groups[0], missing=()), 0.85, reason))
    if people := _named("participant", [column for column in full if column not in groups]):
        tier, person = min(people, key=lambda p: (-shared[p[1].source.casefold()], p[0], -p[1].distinct))
        reason = f"named like a participant id; {person.distinct:,} people in {frame.height:,} rows"
        keys.append(Key("participant", replace(person, missing=()), 0.95 - 0.05 * tier, reason))
        who = [key.column.source for key in keys]
        keys += _times(list(columns.values()), frame, who)
    return {key.name: key for key in keys}


def _named(key: str, columns: list[Column]) -> list[tuple[int, Column]]:
    return [(tier, column) for column in columns if (tier := tier_of(key, column.source)) is not None]


def _times(columns: list[Column], frame: pl.DataFrame, who: list[str]) -> list[Key]:
    def rows_told_apart(*more: str) -> int:
        return pl.DataFrame([frame[name] for name in dict.fromkeys([*who, *more])]).n_unique()

    keys = []
    for key, kinds in TIME_KINDS.items():
        if found := _named(key, [column for column in columns if column.kind in kinds]):
            tier, best = min(found, key=lambda p: (p[0], -rows_told_apart(p[1].source), p[1].distinct))
            unit = pieces(best.source)[0].removesuffix("s") + "s" if key == "months" else None
            column = replace(best, unit=unit, missing=best.missing if key == "date" else ())
            keys.append(Key(key, column, 0.9 - 0.1 * tier, f"named like the {key} key"))
    if keys or rows_told_apart() == frame.height:
        return keys
    for column in columns:
        is_clock = column.kind == "date" or CLOCK.fullmatch(column.stem.casefold())
        if is_clock and rows_told_apart(column.source) == frame.height:
            key = "date" if column.kind == "date" else "visit"
            return [Key(key, column, 0.8, "the time that tells a person's rows apart")]
    return []
