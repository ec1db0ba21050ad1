"""The heat map that several figures draw."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure

from .canvas import INK, colour, new_figure, shorten

Groups = Sequence[Sequence[str]]

BLUES = LinearSegmentedColormap.from_list("blues", ["#e8eef4", "#6baed6", "#08407a"])
CELL_INCHES = 0.24
MOST_INCHES = 18.0
MOST_VECTOR_CELLS = 1500


def heat_map(
    values: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    colours: Colormap | str,
    label: str,
    limits: tuple[float | None, float | None] = (None, None),
) -> tuple[Figure, Axes]:
    """A labelled grid with its colour bar. NaN cells stay blank."""
    rows, columns = [shorten(row) for row in rows], [shorten(column) for column in columns]
    cell = min(max(CELL_INCHES, 3 / max(values.shape)), MOST_INCHES / max(values.shape))
    margins = [0.08 * max(map(len, names), default=0) for names in (rows, columns)]
    figure, axes = new_figure(
        max(cell * len(columns), 2) + margins[0] + 1.7, max(cell * len(rows), 1.8) + margins[1] + 0.6
    )
    mesh = axes.pcolormesh(values, cmap=colours, vmin=limits[0], vmax=limits[1])
    mesh.set_rasterized(values.size > MOST_VECTOR_CELLS)
    size = min(9, 60 * cell)
    upright = 0 if max(map(len, columns), default=0) <= 2 else 90
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, rotation=upright, fontsize=size)
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows, fontsize=size)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    bar = figure.colorbar(mesh, ax=axes, shrink=min(1, 3 / figure.get_figheight()))
    bar.set_label(label, fontsize=9)
    bar.ax.tick_params(labelsize=9)
    return figure, axes


def mark_groups(axes: Axes, groups: Groups, columns_too: bool = False) -> None:
    """Rule off the groups of a grid whose rows are in group order, and colour their names."""
    colours = [colour(k) for k, group in enumerate(groups) for _ in group]
    for labels in [axes.get_yticklabels(), *([axes.get_xticklabels()] if columns_too else [])]:
        for label, shade in zip(labels, colours, strict=False):
            label.set_color(shade)
    sizes = np.array([len(group) for group in groups])
    for edge in np.cumsum(sizes)[:-1][sizes[:-1] + sizes[1:] > 2]:
        axes.axhline(edge, color=INK, linewidth=1)
        if columns_too:
            axes.axvline(edge, color=INK, linewidth=1)
