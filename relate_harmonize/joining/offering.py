"""Each rule's cells, with the route by which they reach their visits or people."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ..cohorts.cells import Cells
from ..mapping.applying import Applied
from ..mapping.findings import Log
from ..support.errors import listing
from .choosing import NO_SLOT, Offer, Route, choose
from .keying import Keyed
from .people import STUDY
from .pieces import Piece


def gather_offers(
    tables: Sequence[Keyed], pieces: Sequence[Piece], person: pl.Series, people: int, log: Log
) -> dict[str, list[Offer]]:
    """By variable, in order of precedence. `person` is each visit's. The tables give up their cells."""
    offers: dict[str, list[Offer]] = {}
    routes: dict[object, Route] = {}

    def offer(one: Applied, table: Keyed, slots: np.ndarray, size: int, tier: int = 0) -> Offer:
        if (key := (id(slots), one.rule.where)) not in routes:
            places = one.places
            own = (
                (slots, table.rows)
                if places is None
                else (slots[places.to_numpy()], table.rows.gather(places))
            )
            routes[key] = Route(own[0], size, own[1])
        return Offer(one.rule, one.cells, routes[key], table.origin, one.rule.keep, tier)

    for table in tables:
        personal = [one for one in table.applied if one.rule.variable.scope == "participant"]
        if STUDY in table.keys:
            personal.append(
                Applied(replace(table.key_rules[STUDY], where=None), Cells.plain(table.keys[STUDY]), None)
            )
        for one in personal:
            offers.setdefault(one.rule.name, []).append(offer(one, table, table.person, people))
    for piece in pieces:
        for one in piece.applied:
            if piece.times:
                made = offer(one, piece.table, piece.slots, person.len(), piece.tier)
            else:
                made = _at_every_visit(offer(one, piece.table, piece.table.person, people), person, log)
            offers.setdefault(one.rule.name, []).append(made)
        if not piece.times and piece.applied and person.len() > person.n_unique():
            names = listing(one.rule.name for one in piece.applied)
            message = (
                f"{piece.table.origin} gives {names} no visit, months or date, so each person's value "
                "is repeated at all their visits. If that is meant, use the scope participant."
            )
            piece.applied[0].rule.log(log).add("repeated_value", message, "warning", file=piece.table.origin)
    holders: list[Keyed | Piece] = [*tables, *pieces]
    for holder in holders:
        holder.applied = []
    return {name: sorted(own, key=lambda o: (o.tier, o.rule.row)) for name, own in offers.items()}


def _at_every_visit(personal: Offer, person: pl.Series, log: Log) -> Offer:
    """An offer to people, as one to each of their visits."""
    chosen = choose([personal], log).gather(person)
    slots = np.where(chosen.rows.is_null().to_numpy(), NO_SLOT, np.arange(person.len()))
    return replace(
        personal, cells=Cells(chosen.values, chosen.status), route=Route(slots, person.len(), chosen.rows)
    )
