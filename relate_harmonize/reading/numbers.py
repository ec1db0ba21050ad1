"""Numbers as different countries write them, rewritten with a decimal point and no thousands mark."""

from collections.abc import Callable

import polars as pl

from ..cohorts.quoting import CellError

SIGNS = r"^(?:[<>≤≥]=?\s*)?[+-]?"
SPACING = r"[ \x{a0}\x{202f}\x{2009}'\x{2019}]"
NUMBER_LIKE = rf"{SIGNS}[.,]?\d(?:[\d.,]|{SPACING})*(?:[eE][+-]?\d+)?$"


def _spelling(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{thousands}]|{SPACING})\d{{3}})+"
    return rf"{SIGNS}(?:{grouped}|\d*)(?:[{decimal}]\d*)?(?:[eE][+-]?\d+)?$"


SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def tidy(cells: pl.Expr) -> pl.Expr:
    """Trim, and give one spelling to what looks the same on screen."""
    text = cells.str.strip_chars().str.strip_chars("\0 ").str.normalize("NFC")
    text = text.str.replace_many(["\u00a0", "\u2212", "\r\n"], [" ", "-", "\n"])
    return pl.when(text != "").then(text).name.keep()


def each_distinct(change: Callable[[pl.Series], pl.Series], cells: pl.Series) -> pl.Series:
    """Change each distinct value once, since patterns are slow and values repeat."""
    old = cells.drop_nulls().unique()
    new = change(old)
    differs = new.ne_missing(old)
    return cells.replace(old.filter(differs), new.filter(differs)) if differs.any() else cells


def _readings(cells: pl.Series) -> pl.DataFrame:
    """The distinct cells that look like numbers, and the decimal marks with which each can be read."""
    distinct = cells.filter(cells.str.contains(NUMBER_LIKE)).unique().to_frame("cell")
    return distinct.with_columns(pl.col("cell").str.contains(rule).alias(m) for m, rule in SPELLINGS.items())


def _proven_mark(readings: pl.DataFrame) -> str | None:
    point, comma = readings["."], readings[","]
    proven = [mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()]
    return proven[0] if len(proven) == 1 else None


def decimal_mark(cells: pl.Series) -> str | None:
    """The decimal mark that these cells prove, as `1,5` does and `1,500` does not."""
    return _proven_mark(_readings(cells))


def with_points(cells: pl.Series, mark: str | None, origin: str, points_are_decimal: bool) -> pl.Series:
    """Rewrite one column. A cell such as `1,500` follows its column, or else the file's `mark`."""
    telling = r",\d" if points_are_decimal else r"[.,]\d"
    if not cells.str.contains(rf"{telling}|\d{SPACING}\d{{3}}").any():
        return cells
    readings = _readings(cells)
    cell, point, comma = pl.col("cell"), pl.col("."), pl.col(",")
    if not (readings["."] | readings[","]).all():
        return cells  # Dates with points, or lists of codes.
    proven = _proven_mark(readings)
    mark = proven or mark
    either = point & comma & cell.str.contains(r"[.,]\d" if proven else telling)
    if mark is None and (unclear := readings.filter(either)["cell"]).len():
        raise CellError(
            f"Column {cells.name!r} of {origin} holds a number{{examples}}, and nothing in the file shows "
            "whether that is a decimal or a thousands mark. Save the file without thousands marks and with "
            "commas between fields, or read it with rh.read_table(path, decimal='.') or decimal=','.",
            repr(unclear.min()),
        )
    bare = cell.str.replace_all(SPACING, "")
    rewritten = (
        pl.when(~point | (either & (mark == ",")))
        .then(bare.str.replace_many([".", ","], ["", "."]))
        .otherwise(bare.str.replace_all(",", "", literal=True))
    )
    changes = readings.select(cell, new=rewritten).filter(cell != pl.col("new"))
    return cells.replace(changes["cell"], changes["new"])
