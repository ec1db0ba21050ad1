"""Dropping the variables and rows that are mostly empty."""

from collections.abc import Sequence
from numbers import Real

import polars as pl

from ..cohorts import GAPS, Cohorts, Status, Step
from ..cohorts.status import emptied
from ..cohorts.table import require_cohorts
from ..support.errors import HarmonizeError, as_list, listing, require_known


def drop_sparse(
    cohorts: Cohorts,
    max_variable_missing: float = 0.4,
    max_row_missing: float = 0.5,
    *,
    variables: Sequence[str] | None = None,
) -> Cohorts:
    """Drop the variables, and then the rows, whose share of gaps is above a threshold.

    Cells that do not apply are not counted. A dropped variable takes its rate with it. The last step of
    the result holds the tables `variables` and `rows`, with what was dropped.

    Parameters
    ----------
    cohorts : Cohorts
    max_variable_missing, max_row_missing : float
        From 0 to 1. A threshold of 1 drops nothing.
    variables : list of str, optional
        The only ones that may be dropped, and that count in a row. By default all numbers and categories.

    Examples
    --------
    >>> df = pl.DataFrame({"alt": [1.5, 2.5, None], "ggt": [None, None, 0.5]})
    >>> drop_sparse(Cohorts.from_frame(df)).frame.to_dict(as_series=False)
    {'study': ['all', 'all'], 'alt': [1.5, 2.5]}
    """
    require_cohorts(cohorts, "drop_sparse")
    limits = {"max_variable_missing": max_variable_missing, "max_row_missing": max_row_missing}
    for name, limit in limits.items():
        if not isinstance(limit, Real) or not 0 <= limit <= 1:
            raise HarmonizeError(f"{name} is {limit!r}. Give a share from 0 to 1, such as 0.4.")
    usual = [
        name for name, variable in cohorts.variables.items() if variable.is_modelled and not variable.rate_of
    ]
    names = usual if variables is None else as_list(variables)
    require_known(names, cohorts.variables, "variable")

    # Null where a cell does not apply, so that means pass over it.
    cells = (cohorts.status[name] for name in names)
    gaps = pl.DataFrame([emptied(c.is_in(GAPS), c == Status.NOT_APPLICABLE.value) for c in cells])
    shares = pl.DataFrame({"variable": names, "missing": [column.mean() or 0.0 for column in gaps]})
    dropped = shares.filter(pl.col("missing") > max_variable_missing)
    gone = set(dropped["variable"])
    if len(gone) == len(names):
        raise HarmonizeError(
            f"No variable has at most {max_variable_missing:.0%} missing. Raise max_variable_missing."
        )
    keep = gaps.drop(gone).mean_horizontal().fill_null(0) <= max_row_missing
    if not keep.any():
        raise HarmonizeError(f"No row has at most {max_row_missing:.0%} missing. Raise max_row_missing.")

    left = cohorts.select(name for name, v in cohorts.variables.items() if gone.isdisjoint([name, v.rate_of]))
    rows = (
        pl.DataFrame({"study": cohorts.frame["study"], "keep": keep})
        .group_by("study")
        .agg(rows=pl.len(), dropped=(~pl.col("keep")).sum())
        .sort(pl.col("study").cast(pl.Enum(cohorts.studies)))
    )
    settings = {name: float(limit) for name, limit in limits.items()} | {"variables": names}
    step = Step(
        "drop_sparse", {**settings, "notes": _notes(dropped, rows)}, {"variables": dropped, "rows": rows}
    )
    return cohorts.after(step, left.frame.filter(keep), left.status.filter(keep), left.variables)


def _notes(dropped: pl.DataFrame, rows: pl.DataFrame) -> list[str]:
    notes = [f"Dropped as mostly empty: {rows['dropped'].sum():,} of {rows['rows'].sum():,} rows."]
    if dropped.height:
        notes.append(f"Variables dropped as mostly empty: {listing(dropped['variable'], 30)}.")
    if (whole := rows.filter(pl.col("dropped") == pl.col("rows"))).height:
        notes.append(f"Studies with no row left: {listing(whole['study'])}.")
    return notes
