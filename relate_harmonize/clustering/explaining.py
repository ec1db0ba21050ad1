"""The tables from which an expert judges the groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ..cohorts import Cohorts
from .baseline import Baseline
from .comparing import CLEAR, Group
from .contrasts import contrasts
from .grouping import Record
from .moments import StudyMoments

NAMES = pl.List(pl.String)
TESTS: dict[str, Any] = {
    "step": pl.String,
    "node": pl.Int64,
    "left": NAMES,
    "right": NAMES,
    "n_left": pl.Int64,
    "n_right": pl.Int64,
    "variables": NAMES,
    "statistic": pl.Float64,
    "p_value": pl.Float64,
    "p_adjusted": pl.Float64,
    "effect": pl.Float64,
    "largest": pl.String,
    "verdict": pl.String,
}
DIFFERENCES: dict[str, Any] = {
    "group": pl.Int64,
    "variable": pl.String,
    "kind": pl.String,
    "in_group": pl.Float64,
    "elsewhere": pl.Float64,
    "effect": pl.Float64,
    "p_adjusted": pl.Float64,
}
TOLERANCES: dict[str, Any] = {"tolerance": pl.Float64, "groups": pl.List(NAMES), "stranded": pl.Int64}
DONORS: dict[str, Any] = {
    "study": pl.String,
    "group": pl.Int64,
    "variable": pl.String,
    "missing": pl.Float64,
    "donors": NAMES,
    "other_groups": NAMES,
}


def square_table(values: np.ndarray, studies: Sequence[str]) -> pl.DataFrame:
    """The studies' names, then a column per study."""
    label = "study"
    while label in studies:
        label += "_"
    return pl.DataFrame({label: studies, **dict(zip(studies, values.T, strict=True))})


def tests_table(records: Sequence[Record], studies: Sequence[str]) -> pl.DataFrame:
    rows = [
        (
            *(step, node, [studies[k] for k in left], [studies[k] for k in right], *found.sizes),
            *(list(found.variables), found.statistic, found.p_value, found.p_adjusted),
            *(found.effect, found.largest, verdict),
        )
        for step, node, left, right, found, verdict in records
    ]
    # Arrow builds columns of lists much faster than polars does.
    columns = (pa.array(column) for column in zip(*rows, strict=True))
    return pl.DataFrame(dict(zip(TESTS, columns, strict=True))).cast(pl.Schema(TESTS))


def group_differences(baseline: Baseline, groups: Sequence[Group]) -> pl.DataFrame:
    """The clear differences between each group and all other studies, largest first."""
    if len(groups) < 2:
        return pl.DataFrame(schema=DIFFERENCES)
    moments, rows = StudyMoments(baseline, every_level=True), []
    columns = moments.columns
    raw = [_raw_sums(values) for values in baseline.by_study(columns.values)]
    for number, group in enumerate(groups, 1):
        others = [k for k in range(len(baseline.studies)) if k not in group]
        sides = moments.of(group), moments.of(others)
        found = contrasts(moments, *sides)
        described = [_describe(np.array([raw[k] for k in studies])) for studies in (group, others)]
        for side, values in zip(sides, described, strict=True):
            values["correlation"] = side.correlation
        for contrast in found:
            adjusted = contrast.p_values * len(contrast.z) * len(found)
            for at in np.flatnonzero(adjusted < CLEAR):
                where = tuple(contrast.columns[at])
                shown = [values[contrast.kind][where] for values in described]
                rows.append(
                    (number, columns.name(where), contrast.kind, *shown, contrast.effect[at], adjusted[at])
                )
    table = pl.DataFrame(rows, DIFFERENCES, orient="row")
    return table.sort("group", -pl.col("effect").abs(), maintain_order=True)


def _raw_sums(values: np.ndarray) -> np.ndarray:
    count, total = (~np.isnan(values)).sum(axis=0), np.nansum(values, axis=0)
    return np.array([count, total, np.nansum((values - total / np.maximum(count, 1)) ** 2, axis=0)])


def _describe(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Means, and standard deviations within studies, in the variables' own units."""
    count, total, squares = sums.sum(axis=0)
    freedom = count - (sums[:, 0] > 0).sum(axis=0)
    return {"mean": total / np.maximum(count, 1), "spread": np.sqrt(squares / np.maximum(freedom, 1))}


def stranded(donors: pl.DataFrame) -> pl.DataFrame:
    """The gaps that only a study in another group could fill."""
    return donors.filter(pl.col("donors").list.len() == 0, pl.col("other_groups").list.len() > 0)


def donor_table(
    cohorts: Cohorts, groups: Sequence[Sequence[str]], distances: np.ndarray, max_missing: float
) -> pl.DataFrame:
    """For each variable that a study lacks, the studies that have it, nearest first."""
    studies, rows = cohorts.studies, []
    group_of = {study: number for number, group in enumerate(groups, 1) for study in group}
    shares = {(s, v): share for s, v, share in cohorts.missingness["study", "variable", "share"].iter_rows()}
    names = [
        name for name, variable in cohorts.variables.items() if variable.is_modelled and not variable.rate_of
    ]
    for study, apart in zip(studies, distances, strict=True):
        nearest = [studies[k] for k in np.argsort(apart, kind="stable")]
        for name in names:
            if (shares[study, name] or 0) >= max_missing:
                have = [s for s in nearest if shares[s, name] is not None and shares[s, name] < max_missing]
                inside = [s for s in have if group_of[s] == group_of[study]]
                outside = [s for s in have if group_of[s] != group_of[study]]
                rows.append((study, group_of[study], name, shares[study, name], inside, outside))
    return pl.DataFrame(rows, DONORS, orient="row")
