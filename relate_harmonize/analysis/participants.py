"""One row per participant, their groups, and how few of them a summary may describe."""

import numpy as np
import polars as pl

from ..cohorts import Cohorts, Status
from ..cohorts.status import emptied
from ..support.errors import HarmonizeError, require_known

FEWEST = 3
"""The mean and SD of one or two values would give those values away."""

MOST_LEVELS = 20


def first_rows(cohorts: Cohorts, eligible: np.ndarray | None = None) -> np.ndarray:
    """The row number of each participant's first eligible visit, in the order of `person_index`."""
    order = cohorts.in_time(np.random.default_rng(0))
    order = order if eligible is None else order[eligible[order]]
    return order[np.unique(cohorts.person_index[order], return_index=True)[1]]


def grouping(cohorts: Cohorts, by: str) -> tuple[list[str], np.ndarray]:
    """The names of the groups, and each row's position among them: -1 where `by` was not measured."""
    if by == "study":
        return cohorts.studies, cohorts.study_index
    require_known([by], ["study", *cohorts.variables], "variable")
    variable = cohorts.variables[by]
    column = emptied(cohorts.frame[by], cohorts.status[by] == Status.IMPUTED.value)
    levels = column.drop_nulls().unique().to_list()
    if not levels or (len(levels) > MOST_LEVELS and not variable.is_category):
        raise HarmonizeError(
            f"{by!r} has {len(levels):,} different values, so it cannot form groups. "
            "Choose the study or a category, such as the diagnosis."
        )
    levels.sort(key=variable.levels.index if variable.is_category else None)
    group = column.replace_strict(levels, range(len(levels)), default=-1, return_dtype=pl.Int64)
    return [str(level) for level in levels], group.to_numpy()
