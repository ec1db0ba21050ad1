"""The studies' dendrogram, with their groups and tests."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import leaves_list

from .canvas import INK, MUTED, colour, new_figure, shorten
from .grids import Groups

TALLEST_INCHES = 14


def dendrogram(linkage: np.ndarray, studies: Sequence[str], groups: Groups, tests: pl.DataFrame) -> Figure:
    """A branch has a group's colour while all its studies are in that group, and is grey above that.

    Each node shows the largest adjusted p-value of the tests made there, with a dot if
    anything merged.

    Parameters
    ----------
    linkage : array
        In scipy's form, over `studies`.
    tests : polars.DataFrame
        `node` (a row of `linkage`), `p_adjusted` and `verdict`.
    """
    count, order = len(studies), leaves_list(linkage)
    number = {study: k for k, group in enumerate(groups) for study in group}
    inches = min(0.26, TALLEST_INCHES / count)
    figure, axes = new_figure(7.5, 1.3 + inches * count)
    # Forest distances are all large, so an axis from 0 would squeeze the nodes together.
    lowest, highest = linkage[:, 2].min(), linkage[:, 2].max()
    span = highest - lowest or 0.1
    edge, size = highest + 0.04 * span, min(9, 60 * inches)
    points = [(lowest - 0.12 * span, float(row)) for row in np.argsort(order)]
    last_row = [row for _, row in points]
    member: list[int | None] = [number[study] for study in studies]
    outcomes = _outcomes(tests)
    for node, (first, second, height, _) in enumerate(linkage):
        children = int(first), int(second)
        member.append(member[children[0]] if member[children[0]] == member[children[1]] else None)
        # Each node stands in the gap between its branches, so that no two labels share a line.
        points.append((height, last_row[children[0]] + 0.5))
        last_row.append(last_row[children[1]])
        for child in children:
            x, y = points[child]
            axes.plot([x, height], [y, y], color=_shade(member[child]), linewidth=1.5)
        shade = _shade(member[-1])
        axes.plot([height] * 2, [points[child][1] for child in children], color=shade, linewidth=1.5)
        p_value, merged = outcomes.get(node, (None, False))
        axes.plot(*points[-1], "o" if merged else "x", color=shade if merged else INK, markersize=5)
        axes.plot([height, edge], [points[-1][1]] * 2, ":", color=MUTED, linewidth=0.5, zorder=0)
        axes.text(edge, points[-1][1], f" {_spell(p_value)}", va="center", fontsize=size - 1)
    labels = [f"{shorten(studies[k])}  (group {number[studies[k]] + 1})" for k in order]
    axes.set_yticks(range(count), labels, fontsize=size)
    for label, k in zip(axes.get_yticklabels(), order, strict=True):
        label.set_color(_shade(member[k]))
    axes.set(xlim=(points[0][0], edge), ylim=(count - 0.5, -0.7))
    axes.set_xlabel("Forest distance (Ward linkage). A dot: merged. A cross: kept apart.", fontsize=9)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return figure


def _outcomes(tests: pl.DataFrame) -> dict[int, tuple[float | None, bool]]:
    merged = pl.col("p_adjusted").is_not_null() & (pl.col("verdict") != "different")
    nodes = tests.group_by("node").agg(pl.col("p_adjusted").max(), merged=merged.any())
    return {node: (p_value, merged) for node, p_value, merged in nodes.iter_rows()}


def _shade(group: int | None) -> str:
    return MUTED if group is None else colour(group)


def _spell(p_value: float | None) -> str:
    if p_value is None:
        return "no test"
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
