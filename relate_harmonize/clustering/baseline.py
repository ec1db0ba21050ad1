"""What relate compares: each participant once, as they entered their study."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from ..cohorts import GAPS, KEYS, Cohorts, Status, Variable, ancestors
from ..support.errors import HarmonizeError, require_known
from ..support.progress import Advance

ENTRY_MONTHS = 3
"""Screening and baseline tests are often weeks apart, so values this soon after the first visit count."""

FEWEST_PARTICIPANTS = 10
FEWEST_VALUES = 5
MOST_LEVELS = 12


@dataclass(frozen=True)
class Columns:
    """Variables as numbers: a nominal one becomes indicators, which share an `owner`."""

    values: np.ndarray
    owner: np.ndarray
    labels: list[str]

    def name(self, columns: Sequence[int]) -> str:
        return " with ".join(self.labels[column] for column in columns)


@dataclass(frozen=True)
class Baseline:
    """A row per participant, sorted by `study`. A variable that a study did not collect is all NaN there."""

    values: np.ndarray
    study: np.ndarray
    studies: list[str]
    variables: list[Variable]
    left_out: dict[str, str]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.study, minlength=len(self.studies))

    def by_study(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, np.cumsum(self.sizes)[:-1])

    def subsample(self, sizes: np.ndarray, rng: np.random.Generator) -> "Baseline":
        """At most this many participants of each study, drawn without replacement."""
        rows = self.by_study(np.arange(len(self.study)))
        kept = np.sort(np.concatenate([rng.permutation(r)[:n] for r, n in zip(rows, sizes, strict=True)]))
        return replace(self, values=self.values[kept], study=self.study[kept])


def as_columns(values: np.ndarray, variables: Sequence[Variable], every_level: bool) -> Columns:
    """Unless `every_level`, a nominal variable's commonest level is left out, as the others determine it."""
    found = []
    for owner, (variable, codes) in enumerate(zip(variables, values.T, strict=True)):
        nominal = variable.type == "nominal"
        parts = _indicators(variable, codes, every_level) if nominal else [(variable.name, codes)]
        found += [(column, owner, label) for label, column in parts]
    table = np.array([column for column, _, _ in found]).reshape(len(found), len(values)).T
    return Columns(table, np.array([owner for _, owner, _ in found], int), [label for *_, label in found])


def _indicators(variable: Variable, codes: np.ndarray, every_level: bool) -> list[tuple[str, np.ndarray]]:
    absent = np.isnan(codes)
    levels, counts = np.unique(codes[~absent].astype(int), return_counts=True)
    levels = levels[np.argsort(-counts, kind="stable")]
    # Many levels are dealt into a few sets. One set for all the rare ones would hide their differences.
    sets = [levels[k::MOST_LEVELS] for k in range(min(len(levels), MOST_LEVELS))]
    return [
        (
            f"{variable.name} = {variable.levels[chosen[0]]}" + (" and others" if len(chosen) > 1 else ""),
            np.where(absent, np.nan, np.isin(codes, chosen)),
        )
        for chosen in (sets[1:] if len(sets) == 2 or (len(sets) > 2 and not every_level) else sets)
    ]


def take_baseline(
    cohorts: Cohorts,
    names: Sequence[str] | None,
    max_missing: float,
    seed: int,
    advance: Advance = lambda _: None,
) -> Baseline:
    """The entry values of the variables in `names`, or of all that describe a participant."""
    names, left_out = _choose(cohorts, names)
    rows, at_entry = _entry_first(cohorts, np.random.default_rng(seed))
    person = cohorts.person_index[rows]
    starts = np.flatnonzero(np.diff(person, prepend=-1))
    study = cohorts.study_index[rows[starts]]
    enough = np.bincount(study) >= FEWEST_PARTICIPANTS
    kept = {}
    for name in names:
        advance(0)
        variable, status = cohorts.variables[name], cohorts.status[name]
        usable = (at_entry | (variable.scope == "participant")) & (status != Status.IMPUTED).to_numpy()[rows]
        cells = np.where(usable, variable.encode(cohorts.frame[name])[rows], np.nan)
        values = _first_values(cells, person, len(starts))
        applies = (status != Status.NOT_APPLICABLE).to_numpy()[rows[starts]]
        seen, possible = np.bincount(study, ~np.isnan(values)), np.bincount(study, applies)
        collected = enough & (seen >= FEWEST_VALUES) & (possible - seen < max_missing * possible)
        values[~collected[study]] = np.nan
        if collected.sum() < 2:
            left_out[name] = "fewer than two studies have enough values at entry"
        elif np.nanmin(values) == np.nanmax(values):
            left_out[name] = "the same for everyone"
        else:
            kept[name] = values
    by_study = np.argsort(study, kind="stable")
    table = np.array(list(kept.values())).reshape(len(kept), len(study)).T[by_study]
    return Baseline(table, study[by_study], cohorts.studies, [cohorts.variables[n] for n in kept], left_out)


def _choose(cohorts: Cohorts, names: Sequence[str] | None) -> tuple[list[str], dict[str, str]]:
    if names is None:
        reasons = {name: _why_not(cohorts, variable) for name, variable in cohorts.variables.items()}
        return [n for n, why in reasons.items() if not why], {n: why for n, why in reasons.items() if why}
    require_known(names, cohorts.variables, "variable")
    for name in names:
        if not cohorts.variables[name].is_modelled:
            raise HarmonizeError(
                f"{name!r} is a date, free text, an id or a carried column, which relate cannot compare. "
                "Leave it out of variables=."
            )
    return list(dict.fromkeys(names)), {}


def _why_not(cohorts: Cohorts, variable: Variable) -> str | None:
    if not variable.is_modelled:
        return "a date, free text, an id or a carried column"
    roots = ancestors(variable.name, cohorts.variables).difference(KEYS)
    sources = [cohorts.variables[name] for name in roots if name in cohorts.variables]
    if any(source.rate_of for source in [variable, *sources]):
        return "a rate of change, which depends on the visit schedule"
    if variable.derived_from and not roots:
        return "computed from the study, visit or time alone"
    # Age from a birth date is news, and so is a BMI that some study gave without heights.
    if roots and sum(source.is_modelled for source in sources) == len(roots):
        lacks_input = pl.DataFrame([cohorts.status[name].is_in(GAPS) for name in roots]).max_horizontal()
        if not cohorts.frame[variable.name].filter(lacks_input).count():
            return "computed from other variables"
    return None


def _entry_first(cohorts: Cohorts, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows by person and time, and which of them belong to the person's entry."""
    frame, rows = cohorts.frame, cohorts.in_time(rng)
    person = cohorts.person_index[rows]
    at_entry = np.diff(person, prepend=-1) > 0
    if "months" in frame:
        months = frame["months"].to_numpy()[rows]
        at_entry |= months - months[at_entry][person] < ENTRY_MONTHS
    return rows, at_entry


def _first_values(cells: np.ndarray, person: np.ndarray, people: int) -> np.ndarray:
    seen = np.flatnonzero(~np.isnan(cells))
    first = seen[np.diff(person[seen], prepend=-1) > 0]
    values = np.full(people, np.nan)
    values[person[first]] = cells[first]
    return values
