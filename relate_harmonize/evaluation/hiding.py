"""Hiding known values, with everything that would give them away."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from ..cohorts import Cohorts, Status, Variable, ancestors
from ..cohorts.derived import condition_inputs, derive
from ..cohorts.status import emptied, marked


def take(cohorts: Cohorts, rows: np.ndarray) -> Cohorts:
    """These rows, without the parent tables that still hold every value."""
    return Cohorts(cohorts.frame[rows], cohorts.status[rows], cohorts.variables)


def has_status(cohorts: Cohorts, name: str, *statuses: Status) -> np.ndarray:
    return cohorts.status[name].is_in([status.value for status in statuses]).to_numpy()


def hide(cohorts: Cohorts, cells: Mapping[str, np.ndarray]) -> Cohorts:
    """The table as it would be had these cells, given as a row mask per variable, never been measured.

    A value also goes from the visits that it was carried to, from formulas and rates that read it, and
    from the pattern of cells that it makes not applicable.
    """
    person = cohorts.person_index

    def whole_people(rows: np.ndarray) -> np.ndarray:
        return np.isin(person, person[rows])

    hidden = {}
    for name, rows in cells.items():
        copies = cohorts.variables[name].scope == "participant" or has_status(cohorts, name, Status.CARRIED)
        applicable = ~has_status(cohorts, name, Status.NOT_APPLICABLE)
        hidden[name] = (rows | (whole_people(rows) & copies)) & applicable

    affected = dict(hidden)
    variables = _with_conditions(cohorts)
    for name in variables:
        sources = ancestors(name, variables)
        if masks := [hidden[source] for source in sources & hidden.keys()]:
            rows = np.any(masks, axis=0)
            chain = [variables[link] for link in {name, *sources} & variables.keys() - hidden.keys()]
            across_visits = any(link.rate_of or link.scope == "participant" for link in chain)
            affected[name] = (whole_people(rows) if across_visits else rows) | hidden.get(name, False)
    return _without(cohorts, affected)


def _with_conditions(cohorts: Cohorts) -> dict[str, Variable]:
    """The variables, each counted as derived from what its `applies` condition reads as well."""
    return {
        name: replace(v, derived_from=(*v.derived_from, *condition_inputs(v, cohorts.variables)))
        for name, v in cohorts.variables.items()
    }


def _without(cohorts: Cohorts, cells: Mapping[str, np.ndarray]) -> Cohorts:
    frame, status = cohorts.frame, cohorts.status
    for name, rows in cells.items():
        column = emptied(frame[name], pl.Series(rows)).alias(name)
        collected = np.isin(cohorts.study_index, cohorts.study_index[column.is_not_null().to_numpy()])
        reasons = marked(status[name], pl.Series(rows), Status.MISSING)
        frame = frame.with_columns(column)
        status = status.with_columns(marked(reasons, pl.Series(rows & ~collected), Status.NOT_COLLECTED))
    return Cohorts(*derive(frame, status, cohorts.variables), cohorts.variables)
