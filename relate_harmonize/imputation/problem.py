"""Between `Cohorts` and arrays: which cells to fill, in which blocks, and putting the fills back."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from ..cohorts import GAPS, Cohorts, Status, Variable, ancestors
from ..cohorts.derived import derive
from ..cohorts.rates import PERSON
from ..cohorts.status import marked
from ..support.errors import HarmonizeError
from .block import Block, Column
from .settings import Settings

MOST_VARIABLES = 2000
MOST_LEVELS = 1000

Fills = Mapping[str, np.ndarray]
"""By variable, an encoded value or NaN for each cell that the input has empty, in the input's row order."""


class Fill(NamedTuple):
    column: int
    rows: np.ndarray
    values: np.ndarray


class Problem:
    """One table under one set of choices.

    `sweeping` methods fill every predictor on their way, whatever the targets. The published ones also
    take rate columns as they find them; the others derive their own history.
    """

    def __init__(
        self,
        cohorts: Cohorts,
        settings: Settings,
        method: str | None = None,
        terms: tuple[tuple[str, ...], ...] = (),
    ) -> None:
        self.source, self.settings, self.terms = cohorts, settings, terms
        self.method = method or settings.method
        self.cohorts = _with_carried_values(cohorts)
        variables = cohorts.variables
        asked = list(variables) if settings.targets is None else settings.targets
        wanted = {*asked, *(name for target in asked for name in ancestors(target, variables))}
        self.targets = [n for n, v in variables.items() if n in wanted and v.is_modelled and not v.rate_of]

    @cached_property
    def parts(self) -> list[np.ndarray]:
        """For each group and stratum, its positions along the cohorts' `order`."""
        cohorts, settings = self.cohorts, self.settings
        key = np.zeros(cohorts.frame.height, np.int64)
        if settings.groups:
            group = {study: min(map(cohorts.studies.index, g)) for g in settings.groups for study in g}
            key = np.array([group[study] for study in cohorts.studies])[cohorts.study_index]
        if settings.within:
            stratum = cohorts.frame[settings.within].rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
            key = key * (stratum.max() + 1) + stratum
        key = key[cohorts.order]
        rows = np.argsort(key, kind="stable")
        return np.split(rows, np.flatnonzero(np.diff(key[rows])) + 1)

    @cached_property
    def studies(self) -> list[str]:
        """The names of the study numbers that blocks use."""
        return self.cohorts.frame["study"].gather(self.cohorts.order).unique(maintain_order=True).to_list()

    @cached_property
    def whole(self) -> Block:
        cohorts, settings, order = self.cohorts, self.settings, self.cohorts.order
        study = cohorts.frame["study"].gather(order).rle_id().cast(pl.Int64).to_numpy()
        months = np.full(len(order), np.nan)
        variables = self._variables()
        values = [variable.encode(cohorts.frame[variable.name])[order] for variable in variables]
        if "months" in cohorts.keys:
            months = cohorts.frame["months"].fill_null(np.nan).to_numpy()[order]
            variables, values = [*variables, Variable("months")], [*values, months]
        if (settings.study_as_predictor and self.method != "default") or not variables:
            variables = [*variables, Variable("study", "nominal", levels=tuple(self.studies))]
            values = [*values, study.astype(float)]
        columns = [Column.of(v, x, cohorts.variables) for v, x in zip(variables, values, strict=True)]
        allowed = [
            settings.predictors is None or v.name in (*settings.predictors, "study") for v in variables
        ]
        block = Block(
            columns,
            np.array(values),
            self._gaps(variables, values),
            np.array(allowed),
            study,
            cohorts.person_index[order],
            months,
            study_effects=settings.study_as_predictor is not False,
            terms=self.terms,
        )
        _refuse_too_many_levels(block)
        return block

    @cached_property
    def blocks(self) -> list[Block]:
        return [self.whole] if len(self.parts) == 1 else [self.whole.take(rows) for rows in self.parts]

    def _variables(self) -> list[Variable]:
        predictors, with_rates = self.settings.predictors, self.method.endswith("missforest")
        variables = [
            variable
            for name, variable in self.cohorts.variables.items()
            if variable.is_modelled
            and (with_rates or not variable.rate_of)
            and (predictors is None or name in predictors or name in self.targets)
        ]
        if len(variables) > MOST_VARIABLES:
            raise HarmonizeError(
                f"There are {len(variables):,} variables, and imputation takes up to {MOST_VARIABLES:,}. "
                "Choose some with targets= and predictors=."
            )
        return variables

    def _gaps(self, variables: Sequence[Variable], values: Sequence[np.ndarray]) -> np.ndarray:
        """The cells for a model to fill. A formula's cell is one only if filling its inputs would leave it empty."""
        order, status, left = self.cohorts.order, self.cohorts.status, self.cohorts.status
        if any(variable.formula for variable in variables):
            stand_ins = {}
            for variable, column in zip(variables, values, strict=True):
                if variable.name in self.targets and not variable.formula:
                    filled = np.empty(len(order))
                    for rows in self.parts:
                        seen = np.sort(column[rows][~np.isnan(column[rows])])
                        filled[order[rows]] = seen[len(seen) // 2] if len(seen) else np.nan
                    stand_ins[variable.name] = filled[self._empty(variable.name)]
            left = self._put(self.cohorts.frame, status, stand_ins)[1]
        gaps = np.zeros((len(variables), len(order)), bool)
        for row, variable, column in zip(gaps, variables, values, strict=True):
            name = variable.name
            if variable.rate_of:
                row[:] = np.isnan(column)
            elif name in self.targets or (self.method != "default" and name in self.cohorts.variables):
                row[:] = (left if variable.formula else status)[name].is_in(GAPS).to_numpy()[order]
        return gaps

    def _empty(self, name: str) -> np.ndarray:
        return self.source.frame[name].is_null().to_numpy()

    def gather(self, found: Iterable[tuple[int, Fill]]) -> Fills:
        """Fills of the targets, from the fills of each numbered block."""
        whole, by_column = self.whole, dict[int, list[tuple[np.ndarray, np.ndarray]]]()
        for part, (j, rows, values) in found:
            if whole.columns[j].name in self.targets:
                by_column.setdefault(j, []).append((self.parts[part][rows], values))
        fills = {}
        for j, pieces in sorted(by_column.items()):
            rows, values = map(np.concatenate, zip(*pieces, strict=True))
            in_order, column = np.argsort(rows), np.full(len(whole.study), np.nan)
            column[self.cohorts.order[rows[in_order]]] = whole.one_per_person(
                j, rows[in_order], values[in_order]
            )
            fills[whole.columns[j].name] = column[self._empty(whole.columns[j].name)]
        return fills

    def finish(self, fills: Fills) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The filled table and its status. A formula's result comes before a model's guess at it."""
        variables = self.cohorts.variables
        direct = {name: values for name, values in fills.items() if not variables[name].formula}
        frame, status = self._put(self.cohorts.frame, self.cohorts.status, direct)
        if len(direct) < len(fills):
            frame, status = self._put(frame, status, {n: v for n, v in fills.items() if n not in direct})
        left = (
            marked(status[name], status[name].is_in(GAPS), Status.NO_DONOR).alias(name)
            for name in self.targets
        )
        return frame, status.with_columns(left)

    def _put(
        self, frame: pl.DataFrame, status: pl.DataFrame, fills: Fills
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        values, reasons = [], []
        for name, fill in fills.items():
            encoded = np.full(frame.height, np.nan)
            encoded[self._empty(name)] = fill
            new = self.cohorts.variables[name].decode(encoded)
            taken = status[name].is_in(GAPS) & new.is_not_null()
            values.append(new.zip_with(taken, frame[name]).alias(name))
            reasons.append(marked(status[name], taken, Status.IMPUTED).alias(name))
        return derive(frame.with_columns(values), status.with_columns(reasons), self.cohorts.variables)


def _with_carried_values(cohorts: Cohorts) -> Cohorts:
    """What never changes, and is known at one visit, is known at all."""
    names = [name for name, v in cohorts.variables.items() if v.scope == "participant" and v.is_modelled]
    names = [name for name in names if cohorts.frame[name].has_nulls()]
    if "participant" not in cohorts.keys or not names:
        return cohorts
    frame, status = cohorts.frame, cohorts.status
    # A censored bound is not carried, as it would pass for an exact value.
    exact = frame.with_columns(
        pl.when(status[n].is_in(["observed", "carried"])).then(pl.col(n)) for n in names
    )
    for known in exact.select(pl.col(names).drop_nulls().sort().first().over(PERSON)):
        taken = status[known.name].is_in(GAPS) & known.is_not_null()
        frame = frame.with_columns(known.zip_with(taken, frame[known.name]))
        status = status.with_columns(marked(status[known.name], taken, Status.CARRIED).alias(known.name))
    return Cohorts(*derive(frame, status, cohorts.variables), cohorts.variables)


def _refuse_too_many_levels(block: Block) -> None:
    for column, gaps in zip(block.columns, block.gaps, strict=True):
        if column.is_nominal and len(column.variable.levels) > MOST_LEVELS and gaps.any():
            raise HarmonizeError(
                f"Variable {column.name!r} has {len(column.variable.levels):,} levels, and one with up to "
                f"{MOST_LEVELS:,} can be filled. Merge its levels, or give it the role 'carry'."
            )
