"""What all figures share: colours, a quiet style, and SVG that suits a light or a dark page."""

import re
import warnings
from io import StringIO
from threading import Lock
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c6bb1", "#a6a016")
"""Six of Okabe and Ito's colour-blind-safe colours, then two more. All show on white and on black."""

INK = "#000000"
"""Text and lines in this colour take the colour of the page's text in `to_svg`."""

MUTED = "#8a8a8a"
LONGEST_LABEL = 32

# matplotlib reads its SVG settings from one table for the whole process.
_svg_settings = Lock()


class Canvas(Figure):
    """A figure that shows itself in a notebook without pyplot, and never reads `$` as mathematics."""

    def draw(self, renderer: Any) -> None:
        for text in self.findobj(Text):
            # Only matplotlib's own labels, such as those of a log axis, are mathematics.
            if text.get_text() and not text.get_text().startswith(r"$\mathdefault"):
                text.set_parse_math(False)
        super().draw(renderer)

    def _repr_html_(self) -> str:
        return to_svg(self)


def colour(index: int) -> str:
    """The palette's colours in turn."""
    return PALETTE[index % len(PALETTE)]


def shorten(label: object) -> str:
    """A name cut in the middle to fit beside an axis."""
    text, half = str(label), LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def new_figure(
    width: float = 7.0, height: float = 4.0, rows: int = 1, columns: int = 1, **subplots: Any
) -> tuple[Figure, Any]:
    """A figure, sized in inches, and its axes as `Figure.subplots` gives them.

    Examples
    --------
    >>> figure, axes = new_figure(3, 2)
    >>> _ = axes.set_title("Cost in $ and A$")
    >>> "Cost in $ and A$" in to_svg(figure)
    True
    """
    figure = Canvas(figsize=(width, height), layout="constrained")
    axes = figure.subplots(rows, columns, **subplots)
    for panel in figure.axes:
        _style(panel)
    return figure, axes


def _style(axes: Axes) -> None:
    axes.set_prop_cycle(color=PALETTE)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    axes.set_facecolor("none")


def to_svg(figure: Figure) -> str:
    """An `<svg>` element with no background, whose black ink takes the colour of the text around it."""
    out = StringIO()
    with (
        _svg_settings,
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "relate-harmonize"}),
        warnings.catch_warnings(),
    ):
        # The browser draws the text, so a glyph that matplotlib's font lacks still shows.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(out, format="svg", transparent=True, metadata=blank)
    svg = out.getvalue()
    svg = svg[svg.index("<svg") :]
    svg = re.sub(r"<[^>]+>", lambda tag: tag[0].replace(f": {INK}", ": currentColor"), svg)
    return svg.replace("<svg", '<svg role="img" fill="currentColor" style="max-width:100%;height:auto"', 1)
