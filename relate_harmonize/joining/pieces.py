"""A table's rows, grouped by how they find their visit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from ..cohorts.cells import factorize
from ..cohorts.lists import visit_key, visit_order
from ..cohorts.syntax import Node
from ..mapping.applying import Applied
from ..mapping.findings import Log
from ..mapping.rules import Rule
from .choosing import NO_SLOT
from .keying import Keyed


@dataclass(eq=False)
class Piece:
    """The rows `members` of a table, with the time keys and the rules that go with them.

    A plain table is one piece. A wide table has one per fixed visit, and a folded visit is a piece of a
    higher `tier`. `visit` holds each row's place among the study's visit codes; `slots` gets its visit.
    """

    table: Keyed
    applied: list[Applied]
    members: np.ndarray
    times: dict[str, pl.Series]
    time_rules: dict[str, Rule]
    tier: int = 0
    nearest: bool = False
    slots: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.slots = np.full(self.members.size, NO_SLOT)

    @property
    def waiting(self) -> np.ndarray:
        return self.members & (self.slots == NO_SLOT)


class VisitCodes:
    """A study's visit codes in order, each in one spelling, with folded ones led to their target."""

    def __init__(self, tables: Sequence[Keyed], folds: Mapping[str, str]) -> None:
        columns = [table.keys["visit", None] for table in tables if ("visit", None) in table.keys]
        self.factors = {id(column): factorize(column) for column in columns}
        fixed = [rule.visit for table in tables for rule in _rules(table) if rule.visit]
        written = sorted(
            {code for distinct, _ in self.factors.values() for code in distinct}, key=lambda c: (len(c), c)
        )
        spelling: dict[str, str] = {}
        for code in (*folds.values(), *fixed, *written):
            spelling.setdefault(
                visit_key(code), code.partition(".")[0] if visit_key(code).isdigit() else code
            )
        self.labels = sorted((code for key, code in spelling.items() if key not in folds), key=visit_order)
        self.places = {visit_key(code): place for place, code in enumerate(self.labels)}
        self.places |= {source: self.places[visit_key(target)] for source, target in folds.items()}
        self.tiers = {source: tier for tier, source in enumerate(folds, 1)}

    def read(self, codes: pl.Series) -> tuple[pl.Series, np.ndarray]:
        """Each cell's place among the labels, and its tier."""
        distinct, places = self.factors.get(id(codes)) or factorize(codes)
        keys = [visit_key(code) for code in distinct]
        tiers = pl.Series([self.tiers.get(key, 0) for key in keys], dtype=pl.UInt16).gather(places)
        return pl.Series([self.places[key] for key in keys], dtype=pl.UInt32).gather(places), tiers.fill_null(
            0
        ).to_numpy()


def _rules(table: Keyed) -> list[Rule]:
    return [*(one.rule for one in table.applied), *table.key_rules.values()]


def split_table(table: Keyed, codes: VisitCodes, nearest: bool, log: Log) -> list[Piece]:
    """The pieces of a table whose rows are visits. One with no time key joins on the participant alone."""
    groups: dict[str | None, list[Applied]] = {
        rule.visit and visit_key(rule.visit): [] for rule in _rules(table)
    }
    for one in table.applied:
        if one.rule.variable.scope == "visit":
            groups[one.rule.visit and visit_key(one.rule.visit)].append(one)
    fixed = [visit for visit in groups if visit is not None]
    pieces: list[Piece] = []
    for visit, applied in groups.items() if groups else [(None, [])]:
        if visit is None and fixed and not applied and ("visit", None) not in table.keys:
            continue
        piece = _piece(table, applied, visit, len(fixed), log)
        if nearest and "date" in piece.times:
            pieces += _by_filter(replace(piece, times={"date": piece.times["date"]}, nearest=True))
        else:
            pieces += _by_tier(piece, codes)
    return pieces


def _piece(table: Keyed, applied: list[Applied], visit: str | None, fixed: int, log: Log) -> Piece:
    own = {
        key: (key, at)
        for key, at in table.keys
        if key in ("date", "months") and (at and visit_key(at)) == visit
    }
    shared = {key: (key, None) for key in ("visit", "date", "months") if (key, None) in table.keys}
    if visit is not None and fixed > 1 and "visit" not in shared:
        for key in shared:
            message = (
                f"{table.origin} has several visits in a row. Say in the rule's visit whose {key} it is."
            )
            table.key_rules[key, None].log(log).add("ambiguous_visit", message, column="visit")
    # Beside a visit column, a row's date is that of the row's own visit, and not of a fixed one.
    named = own | shared if visit is None else own if "visit" in shared else shared | own
    times = {key: table.keys[found] for key, found in named.items()}
    members = np.ones(table.rows.len(), dtype=bool)
    if visit is not None:
        # A wide table has columns for visits that never took place.
        members = table.filled(applied)
        for column in times.values():
            members |= column.is_not_null().to_numpy()
        times["visit"] = pl.Series([visit]).new_from_index(0, members.size)
    elif applied and all(one.places is not None for one in applied):
        members = _selected(applied, members.size)
    return Piece(
        table, applied, members, times, {key: table.key_rules[found] for key, found in named.items()}
    )


def _selected(applied: Sequence[Applied], height: int) -> np.ndarray:
    selected = np.zeros(height, dtype=bool)
    for one in applied:
        selected[slice(None) if one.places is None else one.places.to_numpy()] = True
    return selected


def _by_filter(piece: Piece) -> Iterator[Piece]:
    """In a table with one row per test, each test looks for its own nearest visit."""
    groups: dict[Node | None, list[Applied]] = {}
    for one in piece.applied:
        groups.setdefault(one.rule.where, []).append(one)
    for applied in groups.values():
        # A row with no value must not take the visit from one that has.
        yield replace(piece, applied=applied, members=piece.members & piece.table.filled(applied))


def _by_tier(piece: Piece, codes: VisitCodes) -> Iterator[Piece]:
    if "visit" not in piece.times:
        yield piece
        return
    places, tiers = codes.read(piece.times["visit"])
    for tier in np.flatnonzero(np.bincount(tiers, minlength=1)):
        members = piece.members & (tiers == tier)
        yield replace(piece, members=members, times=piece.times | {"visit": places}, tier=int(tier))
