"""Which study lacks which variable."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from .grids import BLUES, Groups, heat_map, mark_groups


def missingness_map(missingness: pl.DataFrame, groups: Groups | None = None) -> Figure:
    """The share missing of each variable in each study, with a cross where a study has no value at all.

    Parameters
    ----------
    missingness : polars.DataFrame
        `study`, `variable` and `share`, as in `Cohorts.missingness`.
    groups : list of lists of str, optional
        Orders and colours the studies.

    Examples
    --------
    >>> shares = pl.DataFrame({"study": ["A", "B"], "variable": "bmi", "share": [0.1, 1.0]})
    >>> figure = missingness_map(shares, groups=[["B"], ["A"]])
    >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
    ['B', 'A']
    """
    grouped = [study for group in groups or () for study in group]
    studies = list(dict.fromkeys([*grouped, *missingness["study"]]))
    variables = list(dict.fromkeys(missingness["variable"]))
    share = {(s, v): value for s, v, value in missingness.select("study", "variable", "share").iter_rows()}
    percent = 100 * np.array([[share.get((s, v)) for v in variables] for s in studies], dtype=float, ndmin=2)
    figure, axes = heat_map(percent, studies, variables, BLUES, "Missing (%); a cross is all", (0, 100))
    rows, columns = np.nonzero(percent == 100)
    axes.scatter(columns + 0.5, rows + 0.5, marker="x", s=18, linewidths=0.9, color="white")
    if groups:
        mark_groups(axes, groups)
    return figure
