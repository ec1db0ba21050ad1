"""One table's rules applied, and its rows keyed by person and time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ..cohorts.cells import Cells
from ..cohorts.status import Status
from ..mapping.applying import Applied
from ..mapping.findings import Log, Severity
from ..mapping.rules import Rule
from ..support.errors import counted
from ..support.progress import Advance
from ..support.threads import thread_map
from .binding import TIME_KEYS, Bound
from .choosing import Offer, Route, choose
from .loading import Loaded, Options, row_list

ROW_KEYS = ("study", "participant", "visit")


@dataclass(eq=False)
class Keyed:
    """`keys` hold a value per row, by key and fixed visit; `key_rules` has the first rule of each.

    `fingerprints` tell identical rows from others, and `left_out` counts rows by the reason.
    """

    origin: str
    rows: pl.Series
    keys: dict[tuple[str, str | None], pl.Series]
    key_rules: dict[tuple[str, str | None], Rule]
    applied: list[Applied]
    fingerprints: np.ndarray | None
    left_out: dict[str, int]
    person: np.ndarray = field(init=False)

    def filled(self, applied: Iterable[Applied]) -> np.ndarray:
        """The rows from which any of these rules takes something."""
        found = np.zeros(self.rows.len(), dtype=bool)
        for one in applied:
            given = (one.cells.status != Status.MISSING.value).to_numpy()
            found[slice(None) if one.places is None else one.places.to_numpy()] |= given
        return found


def key_table(bound: Sequence[Bound], log: Log, options: Options, advance: Advance) -> Keyed | None:
    """None if a key cannot be read. Every other rule is checked even so."""
    loaded = Loaded(bound, log, options)
    key_rules: dict[tuple[str, str | None], list[Rule]] = {}
    for rule in (b.rule for b in bound if b.rule.name in (*ROW_KEYS, *TIME_KEYS)):
        key_rules.setdefault((rule.name, rule.visit), []).append(rule)
    left_out = {"rows that a key's where leaves out": leave_out_filtered(loaded)}
    keys = {key: _key_cells(loaded, rules) for key, rules in key_rules.items()}
    read = {key: cells for key, cells in keys.items() if cells is not None}
    keyless = _keyless(loaded, {key: cells for (key, _), cells in read.items() if key in ROW_KEYS})
    if keyless.any():
        loaded.keep_rows(~keyless)
        read = {key: Cells(c.values.filter(~keyless), c.status.filter(~keyless)) for key, c in read.items()}
    left_out["rows with no valid study, participant or visit"] = int(keyless.sum())

    def apply(rule: Rule) -> Applied | None:
        advance(0)
        return loaded.apply(rule)

    others = [b.rule for b in bound if b.rule.sound and (b.rule.name, b.rule.visit) not in key_rules]
    applied = [one for one in thread_map(apply, others, options.threads_for(loaded.frame.height)) if one]
    if len(read) < len(keys):
        return None
    values = {key: cells.values for key, cells in read.items()}
    if ("participant", None) in values:
        values["participant", None] = _plain_ids(
            values["participant", None], loaded, key_rules["participant", None][0]
        )
    untimed = any(key in TIME_KEYS and cells.has_nulls() for (key, _), cells in values.items())
    fingerprints = _fingerprints(applied, loaded.frame.height) if untimed else None
    first = {key: rules[0] for key, rules in key_rules.items()}
    return Keyed(loaded.table.origin, loaded.rows, values, first, applied, fingerprints, left_out)


def leave_out_filtered(loaded: Loaded) -> int:
    """Leave out the rows that none of a key's rules admits, and count them."""
    before = loaded.frame.height
    for rules in ([rule for rule in loaded.headers if rule.name == key] for key in ROW_KEYS):
        if rules and all(rule.where and rule.sound for rule in rules):
            with rules[0].log(loaded.log).catching("bad_formula", "where"):
                loaded.keep_rows(
                    pl.select(pl.any_horizontal(map(pl.lit, map(loaded.admitted, rules)))).to_series()
                )
    return before - loaded.frame.height


def _key_cells(loaded: Loaded, rules: Sequence[Rule]) -> Cells | None:
    height, offers = loaded.frame.height, []
    for rule in rules:
        if not rule.sound or (applied := loaded.apply(rule)) is None:
            return None
        if len(rules) == 1 and applied.places is None:
            return applied.cells
        slots = np.arange(height) if applied.places is None else applied.places.cast(pl.Int64).to_numpy()
        route = Route(slots, height, loaded.rows.gather(slots))
        offers.append(Offer(rule, applied.cells, route, loaded.table.origin, None))
    chosen = choose(offers, loaded.log)
    return Cells(chosen.values, chosen.status)


def _keyless(loaded: Loaded, keys: Mapping[str, Cells]) -> pl.Series:
    """The rows that belong to nobody, or whose visit is invalid. Those that hold data are a finding."""
    keyless = pl.repeat(False, loaded.frame.height, eager=True)
    for key, cells in keys.items():
        invalid = cells.status == Status.INVALID.value
        keyless |= invalid if key == "visit" else cells.values.is_null()
        if key == "visit" or not cells.values.has_nulls():
            continue
        rule = next(rule for rule in loaded.headers if rule.name == key)
        others = loaded.frame.drop(loaded.headers[rule].values())
        holding = others.select(
            pl.any_horizontal(False, *(pl.lit(c).is_not_null() for c in others))
        ).to_series()
        if (rows := loaded.rows.filter(cells.values.is_null() & ~invalid & holding)).len():
            aside = loaded.options.set_aside
            column = next(iter(rule.inputs), key)
            ending = "Left out." if aside else f"Fill it in, or give the rule the where {column} IS NOT NULL."
            message = f"In {loaded.describe(rule)}: no {key} in {counted(rows.len(), 'row')}{{examples}}. "
            severity: Severity = "warning" if aside else "error"
            rule.log(loaded.log).add(
                f"no_{key}", message + ending, severity, count=rows.len(), examples=row_list(rows)
            )
    return keyless


def _plain_ids(ids: pl.Series, loaded: Loaded, rule: Rule) -> pl.Series:
    """Ids as they were before a program took them for numbers: `870.0` is `870` if every id ends so."""
    if not ids.str.contains_any([".", "+"]).any():
        return ids
    if (rounded := ids.str.contains(r"^[0-9](\.[0-9]+)?[eE]\+[0-9]+$")).any():
        message = (
            f"In {loaded.describe(rule)}, ids written like 1.2E+15 have lost digits{{examples}}. "
            "Export the file again with the ids as text."
        )
        rule.log(loaded.log).add("rounded_id", message, examples=row_list(loaded.rows.filter(rounded)))
    return ids.str.replace(r"\.0+$", "") if ids.str.contains(r"^[0-9]+\.0+$").all() else ids


def _fingerprints(applied: Sequence[Applied], height: int) -> np.ndarray:
    prints = np.zeros(height, dtype=np.uint64)
    for one in applied:
        hashes = pl.DataFrame([one.cells.values.alias("value"), one.cells.status.alias("status")]).hash_rows(
            one.rule.row
        )
        prints[slice(None) if one.places is None else one.places.to_numpy()] += hashes.to_numpy()
    return prints
