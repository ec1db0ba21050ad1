"""HTML for the panels. Every `str` that enters it stays text."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from markupsafe import Markup, escape

from ..project.definition import relative
from ..support.display import Summary, cell_text

MOST_ROWS = 200
LONGEST_UNBROKEN = 18
NOTHING = Markup()


def join(parts: Iterable[Any]) -> Markup:
    return NOTHING.join(part for part in parts if part is not None)


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """`tag("p.note", text, aria_live="polite")` has the class `rh-note`. None leaves an attribute out."""
    name, *classes = name.split(".")
    attributes["class"] = " ".join(f"rh-{c}" for c in classes if c) or None
    pairs = (f' {k.replace("_", "-")}="{escape(v)}"' for k, v in attributes.items() if v is not None)
    return Markup(f"<{name}{''.join(pairs)}>{join(children)}</{name}>")


def button(label: object, *action: Any, kind: str = "link", **attributes: object) -> Markup:
    """A button that calls the method `action[0]` of its `Clickable`'s owner with the other items."""
    return tag(f"button.{kind}", label, type="button", data_action=json.dumps(action), **attributes)


def opener(label: str, path: Path) -> Markup:
    """A button that opens a file in JupyterLab, which reaches it from the kernel's folder."""
    return tag("button.link", label, type="button", data_open=relative(path, Path.cwd()))


def notice(kind: str, *content: object) -> Markup:
    """A box for a message: "info", "good", "warning" or "error"."""
    return tag(f"div.notice.{kind}", *content, role="alert" if kind == "error" else "status")


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def rows_table(headers: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", header, scope="col") for header in headers)))
    body = tag("tbody", *(tag("tr", *map(_cell, row)) for row in rows))
    return tag("div.scroll", tag("table", head, body), tabindex=0)


def _cell(value: object) -> Markup:
    if isinstance(value, Markup):
        return tag("td", value)
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    text = cell_text(value)
    return tag("td.number" if is_number else "td.whole" if len(text) <= LONGEST_UNBROKEN else "td", text)


def frame_table(frame: pl.DataFrame) -> Markup:
    shown = frame.head(MOST_ROWS)
    headers = [tag("div.number" if c.dtype.is_numeric() else "div", c.name) for c in shown]
    return rows_table(headers, shown.iter_rows()) + left_out(frame.height)


def left_out(rows: int, advice: str = "") -> Markup:
    """Says so when a table shows only its first rows."""
    return tag("p.hint", f"The first {MOST_ROWS} of {rows:,} rows. {advice}") if rows > MOST_ROWS else NOTHING


def section(title: str, *content: object, opened: bool = True) -> Markup:
    return tag("details", tag("summary", title), *content, open="" if opened else None)


def result_html(summary: Summary, figures: dict[str, Any], leading: int = 0) -> Markup:
    """A result's own words, after the `leading` figures and before the other figures and the tables."""
    from ..figures.canvas import to_svg

    drawn = [section(title, tag("div.figure", Markup(to_svg(figure)))) for title, figure in figures.items()]
    notes = (tag("p", note) for note in summary.notes)
    tables = (section(title, frame_table(table)) for title, table in summary.tables.items() if table.height)
    return join([tag("h3", summary.title), *drawn[:leading], *notes, *drawn[leading:], *tables])


def _first_item(total: int, page: int, size: int) -> int:
    return max(0, min(page, (total - 1) // size)) * size


def page_of(items: Any, page: int, size: int) -> Any:
    """One page of a list or a frame; the last, if there are fewer now."""
    first = _first_item(len(items), page, size)
    return items[first : first + size]


def pager(what: str, total: int, page: int, size: int) -> Markup:
    """Buttons that call `turn(what, page)`, when there is more than one page."""
    if total <= size:
        return NOTHING
    first = _first_item(total, page, size)
    back = button("Previous", "turn", what, first // size - 1, aria_label=f"Previous {what}")
    forward = button("Next", "turn", what, first // size + 1, aria_label=f"Next {what}")
    words = f"{what.capitalize()} {first + 1:,} to {min(first + size, total):,} of {total:,}  "
    return tag("p.hint", words, back if first else None, forward if first + size < total else None)
