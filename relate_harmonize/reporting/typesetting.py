"""Tables and settings as a reader of a paper expects them."""

from collections.abc import Iterator, Mapping
from math import ceil
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from ..figures.printing import interval_text, p_text
from ..mapping.format import COLUMNS
from ..support.display import cell_text, table_html

MOST_ROWS = 5000
MOST_COLUMNS = 14
MOST_TEXT_COLUMNS = 10
REPEATED_COLUMNS = 2
FOLDED_AFTER = 5
ESTIMATES = ("estimate", "relative_error", "bias", "cohens_d")
HEADINGS = {
    "p_value": "p",
    "p_adjusted": "Adjusted p",
    "std_error": "SE",
    "cohens_d": "Cohen's d",
    "sha256": "SHA-256",
    **{name: name for name in ("n", "df", "p")},
    **{name: name.upper() for name in ("mae", "nrmse", "sd", "fmi", "q1", "q3")},
}


def typeset(table: pl.DataFrame) -> Markup:
    """The table as HTML, cut into several when it is too wide for a page."""
    table = _readable(table)
    most = MOST_COLUMNS if table.select(pl.selectors.numeric()).width else MOST_TEXT_COLUMNS
    stub, rest = table.columns[:REPEATED_COLUMNS], table.columns[REPEATED_COLUMNS:]
    parts = np.array_split(rest, max(1, ceil(len(rest) / (most - REPEATED_COLUMNS))))
    return Markup("".join(table_html(table[[*stub, *part]], MOST_ROWS) for part in parts))


def _readable(table: pl.DataFrame) -> pl.DataFrame:
    # A table that starts with a capital has its headings already, and they may be the user's own names.
    if not table.columns[0].islower():
        return table
    if table.width > FOLDED_AFTER + 2 and _is_map_sheet(table):
        table = _folded(table)
    numbers = set(table.select(pl.selectors.float()).columns)
    headings = {name: HEADINGS.get(name, name.replace("_", " ").capitalize()) for name in table.columns}
    texts = {name: map(p_text, table[name]) for name in numbers & {"p_value", "p_adjusted"}}
    if {"ci_low", "ci_high"} <= numbers and (name := next((e for e in ESTIMATES if e in numbers), None)):
        texts[name] = map(interval_text, table[name], table["ci_low"], table["ci_high"])
        headings[name] += " (95% interval)"
        table = table.drop("ci_low", "ci_high")
    table = table.with_columns(pl.Series(name, list(cells), pl.String) for name, cells in texts.items())
    used = [column.name for column in table if any(map(cell_text, column))]
    return table[used].rename(headings, strict=False)


def _is_map_sheet(table: pl.DataFrame) -> bool:
    names = {name for name in table.columns if not name.startswith("x_")}
    return any(names <= {"row", *columns} for columns in COLUMNS.values())


def _folded(sheet: pl.DataFrame) -> pl.DataFrame:
    """A sheet of the map is mostly empty cells, so its later columns become lines of one."""
    lines = [pl.lit(f"{name}: ") + sheet[name].replace("", None) for name in sheet.columns[FOLDED_AFTER:]]
    details = pl.concat_str(lines, separator="\n", ignore_nulls=True)
    return sheet.select(sheet[:, :FOLDED_AFTER].get_columns(), **{"other details": details})


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Nested settings as names and values. Those that were left unset are skipped."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name} / ")
        elif isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple):
            yield f"{prefix}{name}", "; ".join(map(cell_text, value))
        elif text := str(value) if isinstance(value, float) else cell_text(value):
            yield f"{prefix}{name}", text
