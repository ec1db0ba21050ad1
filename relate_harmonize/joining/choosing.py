"""Which source cell fills each visit, when several rows or several rules offer one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ..cohorts.cells import Cells
from ..cohorts.status import Status
from ..cohorts.variable import ROUNDING
from ..mapping.findings import Log, Severity
from ..mapping.rules import Rule
from ..support.errors import counted

NO_SLOT = -1
# What a cell offers, from least to most.
NO_ROW, EMPTY, INVALID, VALUE = range(4)


@dataclass(frozen=True, eq=False)
class Route:
    """Leads a rule's cells, one by one, to `slots` among `size` visits or people. Rules share routes."""

    slots: np.ndarray
    size: int
    file_rows: pl.Series

    @cached_property
    def places(self) -> np.ndarray:
        """The cells that have a slot."""
        return np.flatnonzero(self.slots != NO_SLOT)

    @cached_property
    def is_one_to_one(self) -> bool:
        return not self.places.size or np.bincount(self.slots[self.places]).max() == 1

    @cached_property
    def is_identity(self) -> bool:
        return self.slots.size == self.size and bool((self.slots == np.arange(self.size)).all())

    @cached_property
    def picks(self) -> pl.Series:
        """On a one-to-one route, the cell for each slot."""
        picks = np.full(self.size, NO_SLOT)
        picks[self.slots[self.places]] = self.places
        return as_places(picks)

    @cached_property
    def picked_rows(self) -> pl.Series:
        return self.file_rows.gather(self.picks)


def as_places(positions: np.ndarray) -> pl.Series:
    return pl.Series(positions).cast(pl.UInt32, strict=False)


@dataclass(frozen=True, eq=False)
class Offer:
    """One rule's cells on one route. A higher `tier` is a folded visit's, and only fills gaps."""

    rule: Rule
    cells: Cells
    route: Route
    origin: str
    keep: str | None
    tier: int = 0


@dataclass(frozen=True)
class Chosen:
    """A column, with each cell's row in its file and the number of its offer (None: the first)."""

    values: pl.Series
    status: pl.Series
    rows: pl.Series
    offer: pl.Series | None = None

    def gather(self, places: pl.Series) -> "Chosen":
        cells = Cells(self.values, self.status).gather(places)
        offer = None if self.offer is None else self.offer.gather(places)
        return Chosen(cells.values, cells.status, self.rows.gather(places), offer)


def choose(offers: Sequence[Offer], log: Log, set_aside: bool = False) -> Chosen:
    """The first offer that has a value wins each slot. Conflicts and disagreements become findings."""
    first, size = offers[0], offers[0].route.size
    if len(offers) == 1 and first.route.is_one_to_one:
        plain = Cells(first.cells.values, first.cells.status)
        cells = plain if first.route.is_identity else plain.gather(first.route.picks)
        return Chosen(cells.values, cells.status, first.route.picked_rows)

    values = pl.concat([offer.cells.values for offer in offers], rechunk=True)
    status = pl.concat([offer.cells.status for offer in offers], rechunk=True)
    quality = EMPTY + (status == Status.INVALID.value).to_numpy() + 2 * values.is_not_null().to_numpy()
    picks, best = np.full(size, NO_SLOT), np.full(size, NO_ROW, dtype=np.int8)
    winner, start = np.zeros(size, dtype=np.uint16), 0
    tiers, torn = np.array([offer.tier for offer in offers]), []
    for number, offer in enumerate(offers):
        own = quality[start : start + offer.cells.values.len()]
        places, conflicts = _one_per_slot(offer, own, log, set_aside)
        slots, offered = offer.route.slots[places], own[places]
        rivals = (best[slots] == VALUE) & (offered == VALUE) & (tiers[winner[slots]] == offer.tier)
        if rivals.any():
            differ = _differ(values, status, picks[slots[rivals]], start + places[rivals])
            _report_disagreement(
                offer, [offers[k] for k in np.unique(winner[slots[rivals][differ]])], differ, log
            )
        better = offered > best[slots]
        won = slots[better]
        picks[won], best[won], winner[won] = start + places[better], offered[better], number
        torn.append(start + conflicts)
        start += own.size
    cells = Cells(values, status)
    if (conflicting := np.concatenate(torn)).size:
        cells = cells.rejecting("conflict", pl.Series(np.bincount(conflicting, minlength=start) > 0))
    rows = pl.concat([offer.route.file_rows for offer in offers], rechunk=True)
    chosen = Chosen(cells.values, cells.status, rows).gather(as_places(picks))
    return Chosen(chosen.values, chosen.status, chosen.rows, pl.Series(winner))


def _one_per_slot(
    offer: Offer, quality: np.ndarray, log: Log, set_aside: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The place of the best cell for each slot, and those of them that other rows contradict."""
    route, places = offer.route, offer.route.places
    if route.is_one_to_one:
        return places, places[:0]
    count, slots = route.slots.size, route.slots[places]
    ranks = np.full(route.size, NO_SLOT)
    order = places if offer.keep == "last" else count - 1 - places
    np.maximum.at(ranks, slots, quality[places] * count + order)
    picks = ranks % count if offer.keep == "last" else count - 1 - ranks % count
    others = places[(quality[places] == VALUE) & (picks[slots] != places)]
    against = others[_differ(offer.cells.values, offer.cells.status, others, picks[route.slots[others]])]
    torn, examples = np.unique(picks[route.slots[against]], return_index=True)
    if torn.size:
        _report_conflict(offer, torn, against[examples], log, set_aside)
    return picks[ranks != NO_SLOT], torn[:0] if offer.keep else torn


def _differ(values: pl.Series, status: pl.Series, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    a, b = values.gather(first), values.gather(second)
    if values.dtype == pl.Float64:
        unequal = (a - b).abs() > ROUNDING * a.abs()
    elif values.dtype == pl.String:
        unequal = a.str.to_lowercase() != b.str.to_lowercase()
    else:
        unequal = a != b
    return (unequal | (status.gather(first) != status.gather(second))).to_numpy()


def _report_conflict(offer: Offer, kept: np.ndarray, rivals: np.ndarray, log: Log, set_aside: bool) -> None:
    rule, rows = offer.rule, offer.route.file_rows
    pairs = [sorted((rows[int(a)], rows[int(b)])) for a, b in zip(kept[:3], rivals[:3], strict=True)]
    personal = rule.variable.scope == "participant"
    whose = counted(kept.size, "participant" if personal else "visit")
    problem = f"In {offer.origin}, rows for {whose} give {rule.name!r} different values{{examples}}."
    log = rule.log(log).at(
        file=offer.origin, count=kept.size, examples="; ".join(f"rows {a} and {b}" for a, b in pairs)
    )
    if offer.keep:
        log.add(
            "conflict_resolved", f"{problem} The {offer.keep} is kept.", "warning" if personal else "info"
        )
    elif personal and set_aside:
        log.add("participant_conflict", f"{problem} They are set aside as invalid.", "warning")
    elif personal:
        log.add(
            "participant_conflict", f"{problem} Set the rule's keep to first or last, or the scope to visit."
        )
    else:
        fix = "Set the rule's keep to first or last, narrow its where, or map a key that tells them apart."
        log.add("conflicting_rows", f"{problem} {fix}")


def _report_disagreement(offer: Offer, winners: Sequence[Offer], differ: np.ndarray, log: Log) -> None:
    if count := int(differ.sum()):
        earlier = ", ".join(dict.fromkeys(f"rule row {w.rule.row} ({w.origin})" for w in winners))
        message = f"{offer.origin} disagrees in {counted(count, 'cell')} with {earlier}, which wins."
        # One visit's tests are often spread over several days.
        severity: Severity = "info" if offer.rule.name in ("date", "months") else "warning"
        offer.rule.log(log).add("rules_disagree", message, severity, file=offer.origin, count=count)
