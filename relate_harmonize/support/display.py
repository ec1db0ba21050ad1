"""The compact notebook display that all results share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape

import polars as pl

MOST_ROWS = 30


def cell_text(value: object) -> str:
    """A table cell as a person would write it."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(cell_text, value))
    return str(value)


def table_html(table: pl.DataFrame, most: int | None = MOST_ROWS) -> str:
    """An HTML table in which every name and value stays text."""
    shown = table if most is None else table.head(most)
    sides = [f'style="text-align:{"right" if t.is_numeric() else "left"}"' for t in table.dtypes]

    def row(tag: str, cells: Sequence[object]) -> str:
        parts = (f"<{tag} {s}>{escape(cell_text(c))}</{tag}>" for s, c in zip(sides, cells, strict=True))
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(row("td", cells) for cells in shown.iter_rows())
    rest = f"<p>and {table.height - shown.height:,} more rows</p>" if table.height > shown.height else ""
    return f"<table><thead>{row('th', table.columns)}</thead><tbody>{body}</tbody></table>{rest}"


@dataclass(frozen=True)
class Summary:
    """What a result says of itself. It never holds participants' ids or rows."""

    title: str
    notes: Sequence[str] = ()
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)

    def html(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        tables = "".join(f"<p><em>{escape(name)}</em></p>{table_html(t)}" for name, t in self.tables.items())
        return f"<div><p><strong>{escape(self.title)}</strong></p>{notes}{tables}</div>"

    def text(self) -> str:
        with pl.Config(
            tbl_rows=MOST_ROWS,
            tbl_cols=-1,
            tbl_width_chars=140,
            fmt_str_lengths=120,
            tbl_hide_dataframe_shape=True,
            tbl_hide_column_data_types=True,
        ):
            return "\n".join([self.title, *self.notes, *(f"{n}\n{t}" for n, t in self.tables.items())])


class Summarized:
    """A result that displays as its `summary()`. A dataclass must be declared with `repr=False`."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.summary().text()

    def _repr_html_(self) -> str:
        return self.summary().html()
