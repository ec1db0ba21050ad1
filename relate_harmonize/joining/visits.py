"""Lining up a study's rows as visits: by code, else by months, else by date."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ..cohorts.cells import Cells
from ..cohorts.variable import KEY_DTYPES
from ..mapping.findings import Log
from ..mapping.settings import Settings
from ..support.errors import counted
from .choosing import NO_SLOT, Offer, Route, choose
from .loading import row_list
from .pieces import Piece

USUAL_WINDOW = 90
# Two tables may work out the same months with different rounding error.
MONTH_DECIMALS = 6


class Visits:
    """Gives each piece's rows their slot. `frame` has a row per slot: its person and visit code."""

    def __init__(self, pieces: Sequence[Piece], settings: Settings, log: Log) -> None:
        self.pieces, self.settings, self.log = [piece for piece in pieces if piece.times], settings, log
        self.frame = pl.DataFrame(schema={"person": pl.Int64, "visit": pl.UInt32})
        self.unmatched: dict[str, int] = {}
        for key in ("visit", "months", "date"):
            self._match([piece for piece in self.pieces if key in piece.times and not piece.nearest], key)
        for piece in (piece for piece in self.pieces if piece.nearest):
            self._match_nearest(piece)
        for piece in self.pieces:
            self._keep_untimed(piece)

    def add(self, people: np.ndarray | pl.Series, codes: pl.Series | None = None) -> np.ndarray:
        """New visits of these people, and their slots."""
        start, new = self.frame.height, pl.DataFrame({"person": people})
        self.frame = self.frame.vstack(new.with_columns(visit=pl.lit(codes, dtype=pl.UInt32)))
        return np.arange(start, self.frame.height)

    def times(self, key: str, log: Log) -> pl.Series:
        """Each visit's date or months: from the first rule that has one, a nearest-date table's last."""
        timed = [piece for piece in self.pieces if key in piece.times]
        timed.sort(key=lambda piece: (piece.nearest, piece.tier, piece.time_rules[key].row))
        offers = [_time_offer(piece, key, self.frame.height, place) for place, piece in enumerate(timed)]
        if not offers:
            return pl.Series(dtype=KEY_DTYPES[key]).extend_constant(None, self.frame.height)
        return choose(offers, log).values

    def _known(self, key: str) -> pl.DataFrame:
        """The visits so far that have this time, with their slot; of two at one time, the first."""
        known = self.frame.select("person", time=_comparable(self.times(key, Log()))).with_row_index("slot")
        return known.drop_nulls().unique(["person", "time"], keep="first", maintain_order=True)

    def _match(self, pieces: Sequence[Piece], key: str) -> None:
        """Rows with one person and time are one visit: an existing one, if it has that time."""
        waiting = [(piece, _waiting(piece, key)) for piece in pieces]
        if not any(rows.height for _, rows in waiting):
            return
        rows, had_visits = pl.concat(rows for _, rows in waiting), self.frame.height > 0
        slots = np.full(rows.height, NO_SLOT)
        if had_visits:
            matched = rows.join(self._known(key), on=["person", "time"], how="left", maintain_order="left")
            slots = matched["slot"].cast(pl.Int64).fill_null(NO_SLOT).to_numpy(writable=True)
        new = slots == NO_SLOT
        slots[new] = self._add_distinct(rows.filter(new), key)
        ends = np.cumsum([rows.height for _, rows in waiting])
        for (piece, rows), end in zip(waiting, ends, strict=True):
            own = slice(end - rows.height, end)
            piece.slots[rows["place"].to_numpy()] = slots[own]
            if had_visits:
                self._report_own_visits(piece, rows["place"].filter(new[own]), f"with no visit at that {key}")

    def _add_distinct(self, rows: pl.DataFrame, key: str) -> np.ndarray:
        """A new visit for each distinct person and time, and each row's slot."""
        if not rows.height:
            return np.empty(0, dtype=np.int64)
        time = pl.col("time") if key == "visit" else pl.col("time").rank("dense")
        group = rows.select((pl.col("person") * 2**32 + time).rank("dense") - 1).to_series().to_numpy()
        example = np.empty(group.max() + 1, dtype=np.int64)
        example[group] = np.arange(group.size)
        return self.add(
            rows["person"].gather(example), rows["time"].gather(example) if key == "visit" else None
        )[group]

    def _match_nearest(self, piece: Piece) -> None:
        """Each date takes its nearest visit within the window; of two that want one visit, the nearer."""
        rows, known = _waiting(piece, "date"), self._known("date")
        window = USUAL_WINDOW if self.settings.visit_window is None else self.settings.visit_window
        dates = rows.select("person", "time").unique().sort("time")
        visits = known.with_columns(visit_time="time").sort("time")
        sides = [
            dates.join_asof(visits, on="time", by="person", strategy=side, check_sortedness=False)
            for side in ("backward", "forward")
        ]
        pairs = (
            pl.concat(sides)
            .with_columns(days=(pl.col("time") - pl.col("visit_time")).abs())
            .filter(pl.col("days") <= window)
            .sort("days", "time", "visit_time")
            .unique(["person", "time"], keep="first", maintain_order=True)
            .unique("slot", keep="first")
        )
        rows = rows.join(pairs.select("person", "time", "slot"), on=["person", "time"], how="left")
        matched, rest = rows.drop_nulls("slot"), rows.filter(pl.col("slot").is_null())
        piece.slots[matched["place"].to_numpy()] = matched["slot"].to_numpy()
        if known.height and self.settings.unmatched == "drop":
            self.unmatched[piece.table.origin] = self.unmatched.get(piece.table.origin, 0) + int(
                piece.waiting.sum()
            )
            piece.members = piece.slots != NO_SLOT
            return
        piece.slots[rest["place"].to_numpy()] = self._add_distinct(rest, "date")
        if known.height:
            self._report_own_visits(piece, rest["place"], f"with no free visit within {window:g} days")

    def _keep_untimed(self, piece: Piece) -> None:
        """A row that has values but no time is a visit of its own, shared only with identical rows."""
        if piece.table.fingerprints is None or not piece.waiting.any():
            return
        places = np.flatnonzero(piece.waiting & piece.table.filled(piece.applied))
        rows = pl.DataFrame({"person": piece.table.person[places], "time": piece.table.fingerprints[places]})
        piece.slots[places] = self._add_distinct(rows, "fingerprint")
        self._report_own_visits(piece, pl.Series(places), f"with no {' or '.join(piece.times)}")

    def _report_own_visits(self, piece: Piece, places: pl.Series, why: str) -> None:
        if places.len():
            origin, rule = piece.table.origin, next(iter(piece.time_rules.values()))
            message = (
                f"In {origin}: {counted(places.len(), 'row')} {why}{{examples}}, kept as separate visits. "
                "See the settings nearest_date, visit_window and unmatched, or leave them out with a where."
            )
            examples = row_list(piece.table.rows.gather(places).sort())
            rule.log(self.log).add(
                "own_visit", message, "warning", file=origin, count=places.len(), examples=examples
            )


def _comparable(times: pl.Series) -> pl.Series:
    return times.round(MONTH_DECIMALS) + 0.0 if times.dtype == pl.Float64 else times.to_physical()


def _waiting(piece: Piece, key: str) -> pl.DataFrame:
    rows = pl.DataFrame({"person": piece.table.person, "time": _comparable(piece.times[key])})
    return rows.with_row_index("place").filter(piece.waiting).drop_nulls()


def _time_offer(piece: Piece, key: str, size: int, place: int) -> Offer:
    rule, rules = piece.time_rules[key], [one.rule for one in piece.applied]
    times, slots, rows, keep = piece.times[key], piece.slots, piece.table.rows, rule.keep
    if keep is None and any(other.where for other in rules):
        # With one row per test, a visit's tests may fall on several days: it takes the earliest.
        earliest = pl.DataFrame({"slot": slots, "time": times}).select(pl.col("time").min().over("slot"))
        times = earliest.to_series()
    elif keep is None and len(keeps := {other.keep for other in rules}) == 1:
        keep = keeps.pop()
    # A tier of its own keeps a joined table's date from counting as a disagreement.
    tier = -1 - place if piece.nearest else piece.tier
    return Offer(rule, Cells.plain(times), Route(slots, size, rows), piece.table.origin, keep, tier)
