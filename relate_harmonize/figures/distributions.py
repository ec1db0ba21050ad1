"""Observed against imputed values. Both figures take summaries, and so can show no participant."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from .canvas import INK, colour, shorten
from .estimates import distinct, finish, panels

SOURCES = ["observed", "imputed"]


def histograms(table: pl.DataFrame) -> Figure:
    """The share of values in each bin or level.

    `table` has the columns `panel`, `source` and `share`, with `low` and `high` for a number's bins or
    `level` for a category.
    """
    figure, grid = panels(table, height=2.1)
    for axes, part in grid:
        levels = distinct(part["level"].drop_nulls())
        for k, source in enumerate(SOURCES):
            rows = part.filter(source=source)
            percent = 100 * rows["share"].to_numpy()
            if levels:
                axes.bar(np.arange(rows.height) + 0.38 * (k - 0.5), percent, 0.36, color=colour(k))
            elif rows.height:
                edges = [*rows["low"], rows["high"][-1]]
                axes.stairs(percent, edges, color=colour(k), fill=True, alpha=0.2)
                axes.stairs(percent, edges, color=colour(k), linewidth=1.2)
        if levels:
            crowded = sum(map(len, levels)) > 24
            axes.set_xticks(range(len(levels)), map(shorten, levels), rotation=90 if crowded else 0)
    return finish(figure, SOURCES, y_label="Share of values (%)")


def box_plots(table: pl.DataFrame, x_label: str) -> Figure:
    """Boxes with whiskers at the 5th and 95th percentiles.

    `table` has the columns `panel`, `source`, `level`, `p5`, `q1`, `median`, `q3` and `p95`.
    """
    figure, grid = panels(table, height=2.8)
    parts = {"whislo": "p5", "q1": "q1", "med": "median", "q3": "q3", "whishi": "p95"}
    for axes, part in grid:
        levels = distinct(part["level"])
        for row in part.iter_rows(named=True):
            k = SOURCES.index(row["source"])
            axes.bxp(
                [{name: row[column] for name, column in parts.items()}],
                [levels.index(row["level"]) + 0.38 * (k - 0.5)],
                widths=0.3,
                patch_artist=True,
                showfliers=False,
                manage_ticks=False,
                boxprops={"facecolor": colour(k)},
                medianprops={"color": INK},
            )
        axes.set_xticks(range(len(levels)), map(shorten, levels))
    return finish(figure, SOURCES, x_label)
