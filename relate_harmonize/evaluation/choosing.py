"""Which variables and studies can be checked, and which to check when the user names none."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ..cohorts import Cohorts, Status
from ..support.errors import HarmonizeError, require_known
from .hiding import has_status

FEWEST_PARTICIPANTS = 10
USUAL_VARIABLES = 10
USUAL_SHARED = 3
USUAL_STUDIES = 4


def known_cells(cohorts: Cohorts, name: str) -> np.ndarray:
    """The cells whose true value is known: no bound and no copy, and one per person for a fixed trait."""
    if cohorts.variables[name].scope == "visit":
        return has_status(cohorts, name, Status.OBSERVED)
    rows = np.flatnonzero(has_status(cohorts, name, Status.OBSERVED, Status.CARRIED))
    known = np.zeros(cohorts.frame.height, bool)
    known[rows[np.unique(cohorts.person_index[rows], return_index=True)[1]]] = True
    return known


def measured_people(cohorts: Cohorts, name: str) -> np.ndarray:
    """How many participants of each study have a known value."""
    rows = np.flatnonzero(known_cells(cohorts, name))
    first = rows[np.unique(cohorts.person_index[rows], return_index=True)[1]]
    return np.bincount(cohorts.study_index[first], minlength=len(cohorts.studies))


def _objection(cohorts: Cohorts, name: str) -> str | None:
    variable = cohorts.variables[name]
    if not variable.is_modelled:
        return "it is never imputed"
    if variable.rate_of or variable.formula:
        return "it is computed from other columns, which would give it away; check those"
    if measured_people(cohorts, name).sum() < FEWEST_PARTICIPANTS:
        return f"fewer than {FEWEST_PARTICIPANTS} participants have a value"
    if cohorts.frame[name].filter(known_cells(cohorts, name)).n_unique() < 2:
        return "it has only one value"
    return None


def checkable(cohorts: Cohorts) -> list[str]:
    """The variables that `evaluate` can hide and score.

    Examples
    --------
    >>> df = pl.DataFrame({"sbp": range(120, 140), "site": "Perth"})
    >>> checkable(Cohorts.from_frame(df))
    ['sbp']
    """
    return [name for name in cohorts.variables if _objection(cohorts, name) is None]


def require_checkable(cohorts: Cohorts, names: Sequence[str]) -> None:
    require_known(names, cohorts.variables, "variable")
    for name in names:
        if objection := _objection(cohorts, name):
            raise HarmonizeError(f"{name!r} cannot be checked: {objection}. Leave it out of variables=.")


def gap_counts(cohorts: Cohorts) -> dict[str, int]:
    """The cells to fill in each checkable variable, the most first."""
    gaps = dict(cohorts.missingness.group_by("variable").agg(pl.col("missing").sum()).iter_rows())
    return {name: gaps[name] for name in sorted(checkable(cohorts), key=lambda name: -gaps[name])}


def usual_variables(cohorts: Cohorts) -> list[str]:
    """Those with the most cells to fill, always with some that several studies measured.

    Only the shared ones can show whether one study's relations hold in another.
    """
    gaps = gap_counts(cohorts)
    names = sorted(gaps, key=lambda name: (-gaps[name], cohorts.variables[name].is_category))
    shared = [name for name in names if (measured_people(cohorts, name) >= FEWEST_PARTICIPANTS).sum() > 1]
    wanted = dict.fromkeys([*shared[:USUAL_SHARED], *([name for name in names if gaps[name]] or names)])
    return sorted(list(wanted)[:USUAL_VARIABLES], key=names.index)


def receiving_studies(cohorts: Cohorts, name: str, studies: Sequence[str] | None) -> list[str]:
    """The studies in which to hide a variable: by default a few, from the smallest to the largest."""
    people = dict(zip(cohorts.studies, measured_people(cohorts, name), strict=True))
    able = [study for study in studies or cohorts.studies if people[study] >= FEWEST_PARTICIPANTS]
    if studies or len(able) <= USUAL_STUDIES:
        return able
    by_size = sorted(able, key=people.__getitem__)
    chosen = {by_size[round(k)] for k in np.linspace(0, len(able) - 1, USUAL_STUDIES)}
    return [study for study in able if study in chosen]
