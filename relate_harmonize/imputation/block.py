"""The rows that are imputed together, as plain arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..cohorts import Variable, ancestors
from ..cohorts.derived import condition_inputs
from .domain import Domain

MOST_INDICATORS = 12
ROWS_FOR_ASSOCIATIONS = 20_000


@dataclass(frozen=True)
class Column:
    """A variable as the models see it.

    `indicators` are the level positions of a nominal variable that get a 0/1 input each. `kin` names the
    variables that are computed from this one, that it is computed from, or that apply only at some of its values.
    They never predict it: a drawn number of pregnancies would make everyone a woman.
    """

    variable: Variable
    domain: Domain
    centre: float
    scale: float
    indicators: tuple[int, ...]
    kin: frozenset[str]

    @classmethod
    def of(cls, variable: Variable, values: np.ndarray, variables: Mapping[str, Variable]) -> "Column":
        seen = values[~np.isnan(values)]
        indicators: tuple[int, ...] = ()
        if variable.type == "nominal":
            counts = np.bincount(seen.astype(np.int64))
            commonest = np.argsort(-counts, kind="stable")[1 : MOST_INDICATORS + 1]
            indicators = tuple(int(level) for level in commonest if counts[level]) or (0,)
        centre, scale = (seen.mean(), seen.std()) if len(seen) else (0.0, 1.0)
        scale = scale if len(seen) and np.ptp(seen) > 0 else 1.0
        return cls(variable, Domain.of(variable, seen), centre, scale, indicators, _kin(variable, variables))

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def is_nominal(self) -> bool:
        return self.variable.type == "nominal"

    @property
    def has_many_levels(self) -> bool:
        return self.is_nominal and len(self.variable.levels) > MOST_INDICATORS + 1

    @property
    def per_person(self) -> bool:
        return self.variable.scope == "participant"

    def inputs(self, values: np.ndarray) -> np.ndarray:
        """Rows by inputs, each with a spread of about 1, and NaN where the value is."""
        if self.is_nominal:
            return 2.0 * (values[:, None] == self.indicators) + 0 * values[:, None]
        return (values[:, None] - self.centre) / self.scale


def _kin(variable: Variable, variables: Mapping[str, Variable]) -> frozenset[str]:
    def family(name: str) -> set[str]:
        return {name} | {n for n in ancestors(name, variables) if n in variables and variables[n].is_modelled}

    own = family(variable.name)
    derived = [name for name, other in variables.items() if other.derived_from]
    conditional = [
        name for name, other in variables.items() if other.applies and own & _tested(other, variables)
    ]
    return frozenset({*own, *conditional, *(name for name in derived if family(name) & own)})


def _tested(variable: Variable, variables: Mapping[str, Variable]) -> set[str]:
    read = condition_inputs(variable, variables)
    return {*read, *(source for name in read if name in variables for source in ancestors(name, variables))}


@dataclass
class Block:
    """Rows in order of study, person and time. `values` is columns by rows; `gaps` marks the cells to fill.

    `terms` are those of an analysis that the draws must suit, each as the names that it multiplies.
    """

    columns: Sequence[Column]
    values: np.ndarray
    gaps: np.ndarray
    may_predict: np.ndarray
    study: np.ndarray
    person: np.ndarray
    months: np.ndarray
    study_effects: bool = True
    terms: tuple[tuple[str, ...], ...] = ()
    cache: dict[Any, Any] = field(default_factory=dict)

    def take(self, rows: np.ndarray) -> "Block":
        """A copy with only these rows."""
        return replace(
            self,
            values=self.values.take(rows, axis=1),
            gaps=self.gaps.take(rows, axis=1),
            study=self.study[rows],
            person=run_numbers(self.person[rows]),
            months=self.months[rows],
            cache={},
        )

    def working_copy(self) -> "Block":
        """A copy to write fills into, which shares what was learnt from the observed values."""
        copy = replace(self, values=self.values.copy())
        copy.__dict__.update(inputs=self.inputs.copy(), pairs=self.pairs, associations=self.associations)
        return copy

    def write(self, j: int, rows: np.ndarray, values: np.ndarray) -> None:
        self.values[j, rows] = values
        self.inputs[rows[:, None], self.inputs_of[j]] = self.columns[j].inputs(values)

    @cached_property
    def inputs(self) -> np.ndarray:
        """Rows by the inputs of all columns."""
        inputs = np.empty((len(self.study), self.inputs_of[-1][-1] + 1))
        for column, values, at in zip(self.columns, self.values, self.inputs_of, strict=True):
            inputs[:, at[0] : at[-1] + 1] = column.inputs(values)
        return inputs

    @cached_property
    def inputs_of(self) -> list[np.ndarray]:
        ends = np.cumsum([len(column.indicators) or 1 for column in self.columns])
        return np.split(np.arange(ends[-1]), ends[:-1])

    @cached_property
    def is_first_visit(self) -> np.ndarray:
        return run_starts(self.person)

    @cached_property
    def pairs(self) -> np.ndarray:
        """How many rows hold both of two columns."""
        seen = (~np.isnan(self.values)).astype(np.float32)
        return seen @ seen.T

    @cached_property
    def associations(self) -> np.ndarray:
        """The strongest correlation between the inputs of two columns, over the rows that hold both."""
        inputs = self.inputs[:: -(-len(self.study) // ROWS_FOR_ASSOCIATIONS)]
        seen, x = (~np.isnan(inputs)).astype(float), np.nan_to_num(inputs)
        n = np.maximum(seen.T @ seen, 1)
        sums = x.T @ seen
        spread = np.maximum((x * x).T @ seen - sums**2 / n, 0) + 1e-9
        # Shrunk, so that a handful of shared rows does not outrank real evidence.
        r = abs(x.T @ x - sums * sums.T / n) / np.sqrt(spread * spread.T) * n / (n + 20)
        starts = [at[0] for at in self.inputs_of]
        return np.maximum.reduceat(np.maximum.reduceat(r, starts, axis=0), starts, axis=1)

    def collected(self) -> np.ndarray:
        """Whether a study has any value of a column, as columns by study number."""
        starts = np.flatnonzero(run_starts(self.study))
        has = np.zeros((len(self.columns), self.study[-1] + 1), bool)
        has[:, self.study[starts]] = np.logical_or.reduceat(~np.isnan(self.values), starts, axis=1)
        return has

    def rows_of_study(self, study: int) -> slice:
        return slice(*np.searchsorted(self.study, [study, study + 1]))

    def rows_of_people(self, rows: np.ndarray) -> np.ndarray:
        """Every row of the people who have one of these rows."""
        wanted = np.zeros(self.person[-1] + 1, bool)
        wanted[self.person[rows]] = True
        return np.flatnonzero(wanted[self.person])

    def known_rows(self, j: int) -> np.ndarray:
        """The rows that show column j: one for each person, if it never changes."""
        rows = np.flatnonzero(~np.isnan(self.values[j]) & ~self.gaps[j])
        return rows[run_starts(self.person[rows])] if self.columns[j].per_person else rows

    def one_per_person(self, j: int, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For a column that never changes, repeat each person's first value."""
        if not self.columns[j].per_person:
            return values
        return values[run_starts(self.person[rows])][run_numbers(self.person[rows])]


def run_starts(sorted_ids: np.ndarray) -> np.ndarray:
    starts = np.ones(len(sorted_ids), bool)
    starts[1:] = sorted_ids[1:] != sorted_ids[:-1]
    return starts


def run_numbers(sorted_ids: np.ndarray) -> np.ndarray:
    return np.cumsum(run_starts(sorted_ids)) - 1
