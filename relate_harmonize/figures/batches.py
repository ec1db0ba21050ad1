"""Batch effects: controls and gaps before and after centring, and principal components."""

from collections.abc import Mapping
from typing import cast

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .canvas import INK, MUTED, PALETTE, colour, new_figure, shorten

Scores = tuple[np.ndarray, np.ndarray, pl.Series]

MARKERS = "o^sD"
MOST_NAMED_BATCHES = 30
MOST_POINTS = 5000
MOST_IN_LEGEND = len(PALETTE) * len(MARKERS)


def controls_before_after(
    before: pl.DataFrame, after: pl.DataFrame, batches: pl.Series, targets: Mapping[str, float | None]
) -> Figure:
    """A row per column of `before`: each batch's median and quartiles, with a line at the target.

    `batches` is an Enum, in the order to draw.
    """
    names = cast(pl.Enum, batches.dtype).categories.to_list()
    figure, grid = new_figure(
        9, 1 + 1.35 * before.width, before.width, 2, sharex=True, sharey="row", squeeze=False
    )
    for panels, name in zip(grid, before.columns, strict=True):
        for axes, table, shade in zip(panels, (before, after), (PALETTE[5], PALETTE[0]), strict=True):
            quartiles = (pl.col("value").quantile(q, "linear").alias(str(q)) for q in (0.25, 0.5, 0.75))
            cells = pl.DataFrame({"batch": batches.to_physical(), "value": table[name]})
            at, low, median, high = cells.group_by("batch").agg(quartiles).sort("batch").to_numpy().T
            axes.vlines(at, low, high, color=shade, linewidth=1.5)
            axes.plot(at, median, "o", color=shade, markersize=3.5)
            if targets[name] is not None:
                axes.axhline(targets[name], color=INK, linewidth=0.6, linestyle="--", zorder=0)
        panels[0].set_ylabel(shorten(name), fontsize=9)
    for top, bottom, title in zip(grid[0], grid[-1], ("Before", "After"), strict=True):
        top.set_title(title, fontsize=10)
        named = names if len(names) <= MOST_NAMED_BATCHES else []
        bottom.set_xticks(range(len(named)), [shorten(name) for name in named], rotation=90, fontsize=8)
        bottom.set_xlim(-0.7, len(names) - 0.3)
        bottom.set_xlabel("Batch: median and quartiles of its controls", fontsize=9)
    return figure


def gaps_before_after(before: pl.DataFrame, after: pl.DataFrame) -> Figure:
    """Each column's share of empty cells, and how many centring added."""
    old = np.array(before.null_count().row(0))
    added = np.array(after.null_count().row(0)) - old
    figure, axes = new_figure(7, 1.3 + 0.22 * before.width)
    at, percent = range(before.width), 100 / before.height
    axes.barh(at, old * percent, color=MUTED, label="Empty before")
    bars = axes.barh(at, added * percent, left=old * percent, color=PALETTE[5], label="Set aside by centring")
    axes.bar_label(bars, [f"+{count:,}" if count else "" for count in added], padding=3, fontsize=8)
    axes.set_yticks(at, [shorten(name) for name in before.columns])
    axes.set(ylim=(before.width - 0.4, -0.6), xlim=(0, max(1.12 * percent * (old + added).max(), 1)))
    axes.set_xlabel("Rows (%)", fontsize=9)
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=9)
    return figure


def component_scores(scores: np.ndarray, explained: np.ndarray, colour_by: pl.Series) -> Figure:
    """The first two columns of `scores`, coloured by an Enum, or by a number."""
    figure, axes = new_figure(7, 5)
    _scatter(figure, axes, (scores, explained, colour_by), legend=True)
    return figure


def components_before_after(before: Scores, after: Scores) -> Figure:
    """Two sets of `component_scores`' arguments, side by side."""
    figure, panels = new_figure(10, 4.5, 1, 2)
    for axes, scores, title in zip(panels, (before, after), ("Before", "After"), strict=True):
        _scatter(figure, axes, scores, legend=title == "After")
        axes.set_title(title, fontsize=10)
    return figure


def _scatter(figure: Figure, axes: Axes, found: Scores, legend: bool) -> None:
    scores, explained, column = found
    # In random order, so that no batch hides the others.
    shown = np.random.default_rng(0).permutation(len(scores))[:MOST_POINTS]
    (x, y), column = scores[shown, :2].T, column.gather(shown)
    if column.dtype.is_numeric() and column.n_unique() <= len(PALETTE):
        column = column.cast(pl.String).cast(pl.Enum(column.drop_nulls().unique().sort().cast(pl.String)))
    values = column.to_physical().cast(pl.Float64).to_numpy()
    style: dict = {"s": 12, "linewidths": 0, "alpha": 0.7, "rasterized": len(shown) > 1000}
    axes.scatter(x[np.isnan(values)], y[np.isnan(values)], color=MUTED, marker=".", **style)
    if isinstance(column.dtype, pl.Enum):
        levels = column.dtype.categories
        for turn, marker in enumerate(MARKERS):
            chosen = values // len(PALETTE) % len(MARKERS) == turn
            axes.scatter(
                x[chosen], y[chosen], c=[colour(int(k)) for k in values[chosen]], marker=marker, **style
            )
        if legend and len(levels) <= MOST_IN_LEGEND:
            _legend(figure, axes, levels.to_list(), column.name)
    else:
        figure.colorbar(axes.scatter(x, y, c=values, **style), ax=axes, label=shorten(column.name))
    # A few extreme samples would squeeze the rest into a blot.
    low, high = np.quantile(scores[:, :2], [0.02, 0.98], axis=0)
    low, high = low - (high - low + 0.1) / 3, high + (high - low + 0.1) / 3
    outside = ((scores[:, :2] < low) | (scores[:, :2] > high)).any(axis=1).sum()
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    beyond = f"; {outside:,} beyond the axes" if outside else ""
    axes.set_xlabel(f"PC1 ({explained[0]:.0%}){beyond}", fontsize=9)
    axes.set_ylabel(f"PC2 ({explained[1]:.0%})", fontsize=9)


def _legend(figure: Figure, axes: Axes, levels: list[str], title: str) -> None:
    keys = [axes.plot([], [], MARKERS[k // len(PALETTE)], color=colour(k))[0] for k in range(len(levels))]
    figure.legend(
        keys,
        [shorten(level) for level in levels],
        title=shorten(title),
        loc="outside right upper",
        ncols=1 + (len(levels) > 16),
        frameon=False,
        fontsize=8,
    )
