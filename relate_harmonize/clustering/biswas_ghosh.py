"""Stage 2 as published: the two-sample test of Biswas and Ghosh (2014)."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from scipy.special import chdtrc

from ..cohorts import Cohorts, Variable
from ..cohorts.status import plain_status
from ..support.progress import Advance
from .baseline import FEWEST_VALUES, Baseline, Columns, as_columns
from .comparing import Comparison, Group

MOST_PER_SIDE = 1000
FEWEST_FOR_ASYMPTOTICS = 30
PERMUTATIONS = 999


def biswas_ghosh(
    x: np.ndarray, y: np.ndarray, permutations: int, rng: np.random.Generator
) -> tuple[float, float]:
    """The statistic T and its p-value, which is asymptotic when `permutations` is 0.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> narrow, wide = rng.normal(0, 1, (50, 3)), rng.normal(0, 3, (50, 3))
    >>> biswas_ghosh(narrow, wide, 99, rng)[1]
    0.01
    """
    m, n = len(x), len(y)
    if permutations:
        pooled = np.vstack([x, y])
        distances = _distances(pooled, pooled)
        first = np.arange(m + n) < m
        sides = np.vstack([first, rng.permuted(np.tile(first, (permutations, 1)), axis=1)]).astype(float)
        within, touching = ((sides @ distances) * sides).sum(axis=1), sides @ distances.sum(axis=1)
        found = _statistic(within, touching - within, distances.sum() - 2 * touching + within, m, n)
        return float(found[0]), float(np.mean(found >= found[0] * (1 - 1e-9)))
    within_x, within_y = _distances(x, x), _distances(y, y)
    statistic = float(_statistic(within_x.sum(), _distances(x, y).sum(), within_y.sum(), m, n))
    variance = max((m * _covariance(within_x) + n * _covariance(within_y)) / (m + n), 1e-12)
    return statistic, float(chdtrc(1, m * n * statistic / (2 * (m + n) * variance)))


def _distances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Euclidean distances through one matrix product, which is several times faster than `cdist`."""
    left = np.column_stack([-2 * x, (x * x).sum(axis=1), np.ones(len(x))])
    squares = left @ np.column_stack([y, np.ones(len(y)), (y * y).sum(axis=1)]).T
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def _statistic(first: np.ndarray, between: np.ndarray, second: np.ndarray, m: int, n: int) -> np.ndarray:
    ff, fg, gg = first / (m * (m - 1)), between / (m * n), second / (n * (n - 1))
    return (ff - fg) ** 2 + (fg - gg) ** 2


def _covariance(distances: np.ndarray) -> float:
    """The covariance of two distances from one row, d(i, j) and d(i, k), over distinct i, j and k."""
    n, sums = len(distances), distances.sum(axis=1)
    products = (sums @ sums - np.vdot(distances, distances)) / (n * (n - 1) * (n - 2))
    return float(products - (sums.sum() / (n * (n - 1))) ** 2)


class PublishedTest:
    """Tests the variables that every study on both sides has, on the rows that are complete in them.

    With `impute`, a merged group's gaps are first filled with a draw from its own members.
    """

    def __init__(
        self,
        baseline: Baseline,
        permutations: int | None,
        impute: bool,
        seed: int,
        threads: int | None,
        advance: Advance,
    ) -> None:
        self.baseline, self.permutations, self.impute, self.seed = baseline, permutations, impute, seed
        self.threads, self.advance = threads, advance
        self.rows = lru_cache(len(baseline.studies))(self._rows)

    def _rows(self, group: Group) -> tuple[np.ndarray, np.ndarray]:
        """The group's rows in random order, and which variables all its studies have."""
        member = np.isin(self.baseline.study, group)
        values, study = self.baseline.values[member], self.baseline.study[member]
        if self.impute and len(group) > 1 and np.isnan(values).any():
            values = self._filled(values, study)
        everywhere = np.all([~np.isnan(values[study == k]).all(axis=0) for k in group], axis=0)
        return np.random.default_rng([self.seed, *group]).permutation(values), everywhere

    def _filled(self, values: np.ndarray, study: np.ndarray) -> np.ndarray:
        from ..imputation import impute

        plain = [Variable(v.name, v.type, levels=v.levels) for v in self.baseline.variables]
        columns = [variable.decode(column) for variable, column in zip(plain, values.T, strict=True)]
        frame = pl.DataFrame([pl.Series("study", study).cast(pl.String), *columns])
        group = Cohorts(frame, plain_status(frame), {variable.name: variable for variable in plain})
        running: dict[str, Any] = {"threads": self.threads, "progress": lambda *_: self.advance(0)}
        # Best guesses have too little spread, which is just what this test detects.
        drawn = impute(group, seed=self.seed, **running).draws(1, **running)[0]
        return replace(group, frame=drawn).matrix(list(group.variables))

    def __call__(self, left: Group, right: Group) -> Comparison:
        (x, in_left), (y, in_right) = self.rows(left), self.rows(right)
        shared = _mostly_complete(x, y, np.flatnonzero(in_left & in_right))
        if not shared:
            return Comparison((len(x), len(y)))
        x, y = (side[~np.isnan(side[:, shared]).any(axis=1)][:MOST_PER_SIDE, shared] for side in (x, y))
        variables = [self.baseline.variables[j] for j in shared]
        columns, sizes = _standardized(np.vstack([x, y]), variables), (len(x), len(y))
        if not columns.values.any():
            return Comparison(sizes)
        x, y = np.split(columns.values, [len(x)])
        permutations = self.permutations
        if permutations is None:
            permutations = PERMUTATIONS if min(sizes) < FEWEST_FOR_ASYMPTOTICS else 0
        rng = np.random.default_rng([self.seed, *left, *right])
        statistic, p_value = biswas_ghosh(x, y, permutations, rng)
        gaps = np.abs(x.mean(axis=0) - y.mean(axis=0))
        names = tuple(variable.name for variable in variables)
        largest = f"mean of {columns.labels[gaps.argmax()]}"
        return Comparison(sizes, names, statistic, p_value, p_value, gaps.max(), largest, p_value)


def _standardized(values: np.ndarray, variables: list[Variable]) -> Columns:
    """Nominal variables as indicators and ordinal ones as ranks, all with unit variance or else 0."""
    columns = as_columns(values, variables, every_level=True)
    table = columns.values
    for j, owner in enumerate(columns.owner):
        if variables[owner].type == "ordinal":
            table[:, j] = pl.Series(table[:, j]).rank()
    spread = np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), np.inf)
    return replace(columns, values=(table - table.mean(axis=0)) / spread)


def _mostly_complete(x: np.ndarray, y: np.ndarray, candidates: np.ndarray) -> list[int]:
    """Drop the least complete variables until half of each side's rows are complete in the rest."""
    gaps = np.isnan(x), np.isnan(y)
    worst = np.maximum(*(side.mean(axis=0) for side in gaps))
    kept = sorted(candidates, key=lambda j: worst[j])
    while kept:
        complete = [(~side[:, kept].any(axis=1)).sum() for side in gaps]
        halves = 2 * complete[0] >= len(x) and 2 * complete[1] >= len(y)
        if min(complete) >= FEWEST_VALUES and (halves or len(kept) == 1):
            break
        kept.pop()
    return sorted(kept)
