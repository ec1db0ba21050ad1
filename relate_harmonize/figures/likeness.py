"""How alike each two studies are."""

from typing import Literal

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from .grids import BLUES, Groups, heat_map, mark_groups


def likeness_map(table: pl.DataFrame, groups: Groups, label: str, near: Literal["low", "high"]) -> Figure:
    """A study-by-study table in group order, darker where two studies are nearer.

    Parameters
    ----------
    table : polars.DataFrame
        The studies' names, then a column per study.
    near : "low" or "high"
        Low for distances; high for shares, which are drawn from 0 to 1.
    """
    studies, names = [study for group in groups for study in group], table.to_series().to_list()
    values = np.array([table[study].to_numpy() for study in studies])[:, [names.index(s) for s in studies]]
    np.fill_diagonal(values, np.nan)
    colours, limits = (BLUES.reversed(), (None, None)) if near == "low" else (BLUES, (0, 1))
    figure, axes = heat_map(values, studies, studies, colours, label, limits)
    mark_groups(axes, groups, columns_too=True)
    return figure
