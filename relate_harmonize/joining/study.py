"""One source's tables joined to one row per visit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..cohorts.cells import one_spelling
from ..cohorts.rates import months_since_first
from ..cohorts.variable import KEYS
from ..mapping.findings import Log, suggestion
from ..mapping.plan import Plan
from ..mapping.rules import Rule
from ..mapping.settings import Settings
from ..support.progress import Advance
from ..support.threads import thread_map
from .binding import Bound, bind_rules, visit_tables
from .choosing import NO_SLOT, Chosen, Offer, choose
from .keying import Keyed, key_table
from .loading import Options
from .offering import gather_offers
from .people import ID, number_people
from .pieces import Piece, VisitCodes, split_table
from .studies import Table
from .visits import Visits


@dataclass(frozen=True)
class Joined:
    """One source's visits, in order of person and time.

    `offers` lists, for each variable, the rule's row, file and columns behind each number in `Chosen.offer`.
    `left_out` counts rows by file and reason.
    """

    source: str
    keys: pl.DataFrame
    has_ids: bool
    columns: dict[str, Chosen]
    offers: dict[str, list[tuple[int, str, str]]]
    left_out: list[tuple[str, str, int]]
    tables: list[Table]


def join_study(
    study: str, tables: Sequence[Table], plan: Plan, log: Log, options: Options, advance: Advance
) -> Joined | None:
    """None if errors, which are in `log`, keep the study's rows from being told apart."""
    rules, settings = plan.rules_for(study), plan.settings_for(study)
    if not rules:
        log.add(
            "study_without_rules", f"No rule is for {study!r}. Name it in the rules' study column, or use *."
        )
        return None
    bound = bind_rules(rules, tables, log)
    by_table = _key_tables(bound, log, options, advance)
    unbound_keys = {rule.name for rule in rules if rule.name in KEYS} - {b.rule.name for b in bound}
    if unbound_keys or not by_table or not _have_ids(by_table, rules, log):
        return None

    keyed, timed = list(by_table.values()), {table: by_table[table] for table in visit_tables(bound)}
    ids, codes = number_people(keyed, log), VisitCodes(keyed, settings.fold_visits)
    nearest = _nearest_tables(timed, tables, settings, log)
    pieces = [piece for table in timed for piece in split_table(timed[table], codes, table in nearest, log)]
    visits = Visits(pieces, settings, log)
    _add_people_without_visits(visits, keyed, pieces, ids.len())
    keys = _in_order(visits, log)
    if not keys.height:
        log.add("no_rows", f"No row of {study!r} is left. Check its files, and the filters of its key rules.")
        return None

    left_out = _left_out(keyed, pieces, visits)
    offers = gather_offers(keyed, pieces, keys["person"], ids.len(), log)
    listed = {
        name: [(o.rule.row, o.origin, ", ".join(o.rule.inputs)) for o in own] for name, own in offers.items()
    }
    columns = _place(offers, keys["person"], log, options, advance)
    names = (
        one_spelling(columns.pop("study").values)
        if "study" in columns
        else pl.repeat(study, keys.height, eager=True)
    )
    if names.has_nulls():
        log.add("no_study", "Some participants are in no table that names their study. Add them to it.")
        return None
    has_ids = ID in keyed[0].keys or keys.height > ids.len()
    keys = _spelled_out(keys.with_columns(study=names), ids, codes, has_ids)
    return Joined(study, keys, has_ids, columns, listed, left_out, list(by_table))


def _key_tables(bound: Sequence[Bound], log: Log, options: Options, advance: Advance) -> dict[Table, Keyed]:
    """Every table with its rules applied; or none, if one cannot be read or keyed."""
    by_table: dict[Table, list[Bound]] = {}
    for one in bound:
        by_table.setdefault(one.table, []).append(one)
    keyed: dict[Table, Keyed] = {}
    for table, own in by_table.items():
        with log.at(file=table.origin).catching("unreadable_source"):
            if found := key_table(own, log, options, advance):
                keyed[table] = found
    return keyed if len(keyed) == len(by_table) else {}


def _place(
    offers: dict[str, list[Offer]], person: pl.Series, log: Log, options: Options, advance: Advance
) -> dict[str, Chosen]:
    """Each variable's column. Its source cells leave `offers`, and memory, as soon as it is made."""

    def place(name: str) -> Chosen:
        advance(0)
        own = offers.pop(name)
        chosen = choose(own, log, options.set_aside)
        return chosen.gather(person) if own[0].rule.variable.scope == "participant" else chosen

    names = list(offers)
    return dict(zip(names, thread_map(place, names, options.threads_for(person.len())), strict=True))


def _spelled_out(keys: pl.DataFrame, ids: pl.Series, codes: VisitCodes, has_ids: bool) -> pl.DataFrame:
    """Ids and visit codes in place of their numbers, and months where they are not mapped."""
    keys = keys.with_columns(participant=ids.gather(keys["person"]))
    if "visit" in keys:
        keys = keys.with_columns(visit=pl.Series(codes.labels, dtype=pl.String).gather(keys["visit"]))
    if has_ids and "date" in keys and "months" not in keys:
        keys = keys.with_columns(months=months_since_first(pl.col("date"), ("person",)))
    return keys.drop("person")


def _have_ids(keyed: dict[Table, Keyed], rules: Sequence[Rule], log: Log) -> bool:
    """Tables join on the participant, so each needs one, unless a lone table has no rule for it."""
    rule = next((rule for rule in rules if rule.name == "participant"), None)
    lacking = [table for table, found in keyed.items() if ID not in found.keys and (rule or len(keyed) > 1)]
    for table in lacking:
        hint = suggestion(rule.inputs[0], table.source.columns) if rule and rule.inputs else ""
        message = f"No rule gives {table.origin} its participant, so it cannot be joined. Add one. {hint}"
        (rule.log(log) if rule else log).add("no_participant_rule", message.strip(), file=table.origin)
    return not lacking


def _nearest_tables(
    timed: dict[Table, Keyed], tables: Sequence[Table], settings: Settings, log: Log
) -> set[Table]:
    dated = {table for table, keyed in timed.items() if any(key == "date" for key, _ in keyed.keys)}
    named = {table for table in timed for pattern in settings.nearest_date if table.is_called(pattern)}
    log = settings.log(log, "nearest_date")
    for pattern in settings.nearest_date:
        if not any(table.is_called(pattern) for table in tables):
            hint = suggestion(pattern, (table.name for table in tables))
            log.add("unknown_table", f"No table matches {pattern!r}. {hint}", "warning")
    for table in named - dated:
        log.add(
            "no_date_rule",
            f"{table.origin} is to join by nearest date, but no rule gives it one. Add a date rule.",
        )
    if settings.visit_window is None:
        return named
    coded = {
        table
        for table, keyed in timed.items()
        if any(key in ("visit", "months") or at for key, at in keyed.keys)
        or any(a.rule.visit for a in keyed.applied)
    }
    uncoded = [table for table in timed if table in dated - coded - named]
    # With no visit codes anywhere, the first table's dates are the visits.
    return named | set(uncoded if coded else uncoded[1:])


def _add_people_without_visits(
    visits: Visits, tables: Sequence[Keyed], pieces: Sequence[Piece], people: int
) -> None:
    """Everyone has at least one row, except those who stand only in rows that the map leaves out."""
    listed = np.zeros(people, dtype=bool)
    for table in tables:
        own = [piece for piece in pieces if piece.table is table]
        personal = any(one.rule.variable.scope == "participant" for one in table.applied)
        if personal or not own or any(one.rule.visit for one in table.applied):
            listed[table.person] = True
        for piece in own:
            listed[table.person[piece.members]] = True
    listed[visits.frame["person"].to_numpy()] = False
    visits.add(np.flatnonzero(listed))


def _in_order(visits: Visits, log: Log) -> pl.DataFrame:
    """The visits' keys by person and time, with the pieces' slots renumbered to match."""
    given = [key for key in ("months", "date", "visit") if any(key in piece.times for piece in visits.pieces)]
    times = {key: visits.frame[key] if key == "visit" else visits.times(key, log) for key in given}
    keys = visits.frame.select("person", **times).with_row_index("slot")
    keys = keys.sort("person", *given, nulls_last=True, maintain_order=True)
    renumbered = np.full(keys.height + 1, NO_SLOT)
    renumbered[keys["slot"].to_numpy()] = np.arange(keys.height)
    for piece in visits.pieces:
        piece.slots = renumbered[piece.slots]
    return keys.drop("slot")


def _left_out(tables: Sequence[Keyed], pieces: Sequence[Piece], visits: Visits) -> list[tuple[str, str, int]]:
    counts = []
    for table in tables:
        reasons = dict(table.left_out)
        if slots := [piece.slots for piece in pieces if piece.table is table and piece.times]:
            unmatched = visits.unmatched.get(table.origin, 0)
            unused = int(np.logical_and.reduce([own == NO_SLOT for own in slots]).sum())
            reasons["rows with no visit within the window"] = unmatched
            reasons["rows from which no rule takes a visit's value"] = max(unused - unmatched, 0)
        counts += [(table.origin, reason, count) for reason, count in reasons.items() if count]
    return counts
