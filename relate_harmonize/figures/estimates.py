"""Estimates with their intervals, in small panels."""

from collections.abc import Iterator
from math import ceil
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from .canvas import MUTED, PALETTE, colour, new_figure, shorten

MOST_PANELS = 24
LETTERS_PER_INCH = 14
MARKERS = "os^Dv"


def panels(table: pl.DataFrame, height: float) -> tuple[Figure, list[tuple[Axes, pl.DataFrame]]]:
    """A grid with titled axes for each value of the column `panel`, and the rows that belong in each."""
    parts = table.partition_by("panel", maintain_order=True)
    shown = parts[:MOST_PANELS]
    columns = 2 if len(shown) == 4 else min(len(shown), 3)
    rows = ceil(len(shown) / columns)
    width = (5.5, 7.5, 8.5)[columns - 1]
    figure, grid = new_figure(width, rows * height + 0.7, rows, columns, squeeze=False)
    for spare in grid.flat[len(shown) :]:
        spare.remove()
    for axes, part in zip(grid.flat, shown, strict=False):
        axes.set_title(shorten(part["panel"][0]), fontsize=10)
    if len(parts) > len(shown):
        figure.text(1, 0, f"The first {len(shown)} of {len(parts)}", ha="right", va="bottom", fontsize=8)
    return figure, list(zip(grid.flat, shown, strict=False))


def series_style(index: int) -> dict[str, Any]:
    """A colour and a marker, so that series differ in grey print and beyond the palette's length."""
    line = "-" if index < len(PALETTE) else "--"
    return {"color": colour(index), "marker": MARKERS[index % len(MARKERS)], "linestyle": line}


def finish(figure: Figure, series: list[str], x_label: str = "", y_label: str = "") -> Figure:
    """Label the axes once for the whole grid, with a legend when there are several series."""
    figure.supxlabel(x_label, fontsize=10)
    figure.supylabel(y_label, fontsize=10)
    if len(series) > 1:
        marks = [Line2D([], [], **series_style(k)) for k in range(len(series))]
        labels = [", ".join(map(shorten, name.split(", "))) for name in series]
        fitting = int(LETTERS_PER_INCH * figure.get_figwidth() / (max(map(len, labels)) + 8))
        figure.legend(
            marks, labels, loc="outside upper center", ncols=max(1, fitting), frameon=False, fontsize=9
        )
    return figure


def distinct(column: pl.Series) -> list:
    return column.unique(maintain_order=True).to_list()


def _each_series(part: pl.DataFrame, series: list[str]) -> Iterator[tuple[int, pl.DataFrame]]:
    return ((series.index(rows["series"][0]), rows) for rows in part.partition_by("series"))


def forest_plot(table: pl.DataFrame, x_label: str, reference: float | None = None) -> Figure:
    """Points with horizontal intervals.

    `table` has the columns `panel`, `label`, `series`, `estimate`, `ci_low` and `ci_high`.
    """
    series = distinct(table["series"])
    most = table.group_by("panel").len()["len"].to_numpy().max()
    figure, grid = panels(table, height=min(0.9 + 0.18 * most, 14))
    for axes, part in grid:
        labels = distinct(part["label"])
        for k, rows in _each_series(part, series):
            offset = 0.7 * (k + 0.5) / len(series) - 0.35
            y = np.array([labels.index(label) for label in rows["label"]]) + offset
            axes.hlines(y, rows["ci_low"].to_numpy(), rows["ci_high"].to_numpy(), color=colour(k))
            marks: dict[str, Any] = series_style(k) | {"linestyle": ""}
            axes.plot(rows["estimate"].to_numpy(), y, markersize=4, **marks)
        if reference is not None:
            axes.axvline(reference, color=MUTED, linewidth=0.8, linestyle=":")
        axes.set_yticks(range(len(labels)), [shorten(label) for label in labels])
        axes.set_ylim(len(labels) - 0.5, -0.5)
        axes.xaxis.set_major_locator(MaxNLocator(4))
    return finish(figure, series, x_label)


def curve_plot(table: pl.DataFrame, x_label: str, y_label: str, reference: float | None = None) -> Figure:
    """Lines, with bands where the table has intervals.

    `table` has the columns `panel`, `series`, `x` and `estimate`, and may have `ci_low` and `ci_high`.
    """
    series = distinct(table["series"])
    figure, grid = panels(table, height=2.6)
    for axes, part in grid:
        for k, rows in _each_series(part.sort("x"), series):
            x = rows["x"].to_numpy()
            axes.plot(x, rows["estimate"].to_numpy(), markersize=4, linewidth=1.2, **series_style(k))
            if "ci_low" in rows:
                low, high = rows["ci_low"].to_numpy(), rows["ci_high"].to_numpy()
                axes.fill_between(x, low, high, color=colour(k), alpha=0.15, linewidth=0)
        if reference is not None:
            axes.axhline(reference, color=MUTED, linewidth=0.8, linestyle=":")
    return finish(figure, series, x_label, y_label)


def rank_plot(table: pl.DataFrame, x_label: str) -> Figure:
    """A bump chart, with the best on top. `table` has the columns `panel`, `series`, `x` and `rank`."""
    figure = curve_plot(table.select("panel", "series", "x", estimate="rank"), x_label, "Rank")
    last = table["series"].n_unique()
    for axes in figure.axes:
        axes.set(yticks=range(1, last + 1), ylim=(last + 0.5, 0.5))
    return figure
