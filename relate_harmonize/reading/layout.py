"""Where a table stands among the rows of a text file or a sheet."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from ..cohorts.quoting import CellError
from ..support.errors import HarmonizeError
from .spreadsheets import SHIELDED

SAMPLE_ROWS = 200
MOST_TITLE_ROWS = 30
FIGURE = re.compile(r"[<>+\-\u2212]?[.,]?\d[\d\s.,:/+eE-]*")
UNIT = re.compile(
    r"[(\[].+[)\]]|%|°[CF]|(?!n/a$)\S*[a-zµμ\d]/[a-zµμ]\S*|[kmµμ]?g|[cm]?m|[md]?l|lbs?|mm ?hg|bpm"
    r"|years?|yrs?|months?|days?|units?",
    re.IGNORECASE,
)
TOTAL = re.compile(r"(grand )?(totals?|totale|totaal|sum|summe|gesamt|mean|average):?", re.IGNORECASE)

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    """`skip` rows precede the data; `names` are by position, None for a column with no name or value."""

    skip: int
    names: list[str | None]
    units: dict[str, str]

    @property
    def header(self) -> list[str]:
        return [name for name in self.names if name]

    def positions(self, columns: Sequence[str]) -> dict[str, int]:
        place = {name: k for k, name in enumerate(self.names)}
        return {name: place[name] for name in columns}


def find_layout(rows: Sequence[Row], origin: str) -> Layout:
    """Read the header from the first rows, whose cells are trimmed text."""
    if not any(map(any, rows)):
        raise HarmonizeError(f"{origin} is empty. Export it again, or leave it out.")
    top = _header_row(rows)
    header, body = rows[top], rows[top + 1 :]
    if all(FIGURE.fullmatch(cell) or cell in "?." for cell in header):
        raise HarmonizeError(
            f"{origin} has no header: row {top + 1} holds only numbers. Add a row of column names above it."
        )
    names = [
        re.sub(SHIELDED, r"\1", " ".join(unicodedata.normalize("NFC", cell).split()))
        or (f"column_{k + 1}" if any(k < len(row) and row[k] for row in body) else None)
        for k, cell in enumerate(header)
    ]
    if not _is_units_row(body):
        return Layout(top + 1, names, {})
    units = {
        name: unit.strip("()[]")
        for name, unit in zip(names, body[0], strict=False)
        if name and unit.strip("-")
    }
    return Layout(top + 2, names, units)


def _header_row(rows: Sequence[Row]) -> int:
    """The first wide row, unless a fuller row of words follows export details or group names."""
    filled = [sum(map(bool, row)) for row in rows]
    widest = max(filled)
    top = next(k for k, count in enumerate(filled) if 2 * count > widest)
    among_data = False
    for k in range(top + 1, min(top + MOST_TITLE_ROWS, len(rows) - 1)):
        among_data = filled[k - 1] > 0 and (
            among_data or (_has_figure(rows[k - 1]) and 2 * filled[k - 1] > widest)
        )
        if among_data or _has_figure(rows[k]):
            continue
        if len({*rows[k]} - {""}) > len({*rows[top]} - {""}) and _heads_figures(rows[k], rows[k + 1 : k + 4]):
            top = k
    return top


def _has_figure(row: Row) -> bool:
    return any(map(FIGURE.fullmatch, row))


def _heads_figures(row: Row, below: Sequence[Row]) -> bool:
    """Whether it has names, and not gaps, over the numbers below it."""
    over = [name for line in below for name, cell in zip(row, line, strict=False) if FIGURE.fullmatch(cell)]
    return bool(over) and not {name.lower() for name in over} & {"", "?", ".", "na", "n/a", "nan", "null"}


def _is_units_row(body: Sequence[Row]) -> bool:
    if len(body) < 2 or _has_figure(body[0]):
        return False
    if {*body[0]} == {"", "-"}:
        return True
    below = [(k, unit) for k, unit in enumerate(body[0]) if UNIT.fullmatch(unit)]
    values = [(unit, row[k]) for k, unit in below for row in body[1:] if k < len(row)]
    return any(FIGURE.fullmatch(cell) for _, cell in values) and all(unit != cell for unit, cell in values)


def refuse_footer(last: Row, sample: Sequence[Row], number: int, origin: str) -> None:
    """A totals row or a footnote would otherwise become one more participant."""
    cells = [cell for cell in last if cell]
    if not cells or sum(cells[0] in row for row in sample) > 1:
        return
    if TOTAL.fullmatch(cells[0]) or (len(last) > 2 and cells == [last[0]] and cells[0].count(" ") >= 2):
        raise CellError(
            f"Row {number} of {origin}{{examples}} looks like a total or a footnote, not data. Delete that row.",
            repr(cells[0]),
        )
