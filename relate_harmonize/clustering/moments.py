"""Sums per study from which any set of studies' means, spreads and correlations follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from .baseline import Baseline, as_columns

MOST_TIED_SHARE = 0.2


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """The quotient, and 0 where there is nothing to divide by."""
    return top / np.where(bottom > 1e-12, bottom, np.inf)


@dataclass(frozen=True)
class Moments:
    """Sums over the values that are there, with e a value's deviation from its own study's mean.

    `pairs[:, j, k]` sum 1, e_j e_k, e_j^2, e_j^2 e_k^2 and e_j^3 e_k over the rows that have both columns,
    and then hold those rows' degrees of freedom. `singles[:, j]` sum the values and e_j^3.
    """

    pairs: np.ndarray
    singles: np.ndarray

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.pairs + other.pairs, self.singles + other.singles)

    @property
    def overlap(self) -> np.ndarray:
        return self.pairs[0]

    @property
    def pair_freedom(self) -> np.ndarray:
        return self.pairs[5]

    @property
    def count(self) -> np.ndarray:
        return self.overlap.diagonal()

    @property
    def freedom(self) -> np.ndarray:
        return self.pair_freedom.diagonal()

    @cached_property
    def mean(self) -> np.ndarray:
        return ratio(self.singles[0], self.count)

    @cached_property
    def variance(self) -> np.ndarray:
        return ratio(self.pairs[1].diagonal(), self.freedom)

    @cached_property
    def skewness(self) -> np.ndarray:
        return ratio(self.singles[1] * np.sqrt(self.count), self.pairs[1].diagonal() ** 1.5)

    @cached_property
    def scale(self) -> np.ndarray:
        """Zero where either column is constant on the rows that have both."""
        return np.sqrt(self.pairs[2] * self.pairs[2].T)

    @cached_property
    def correlation(self) -> np.ndarray:
        return ratio(self.pairs[1], self.scale)

    @cached_property
    def cokurtosis(self) -> np.ndarray:
        """The mean of x^2 y^2 for standardized columns, so with the kurtosis on its diagonal."""
        return ratio(self.pairs[3] * self.overlap, self.scale**2)

    @cached_property
    def correlation_variance(self) -> np.ndarray:
        """n times the variance of each correlation, by the delta method, and no less than for normal data."""
        r, kurtosis = self.correlation, self.cokurtosis.diagonal()
        cubed = ratio(self.pairs[4] * self.overlap, self.scale * self.pairs[2])
        tails = np.add.outer(kurtosis, kurtosis) / 4
        found = self.cokurtosis * (1 + r**2 / 2) - r * (cubed + cubed.T) + r**2 * tails
        return np.maximum(found, np.maximum(1 - r**2, 0.01) ** 2)


class StudyMoments:
    """Each study's `Moments` of normal scores, which no outlier or change of scale can sway."""

    def __init__(self, baseline: Baseline, every_level: bool = False) -> None:
        columns = as_columns(baseline.values, baseline.variables, every_level)
        scored = [_normal_scores(column) for column in columns.values.T]
        scores = np.array([column for column, _ in scored]).reshape(columns.values.shape[::-1]).T
        self.columns = columns
        self.distinct = np.array([len(counts) for _, counts in scored])
        self.tied = np.array([counts.max(initial=0) > MOST_TIED_SHARE * counts.sum() for _, counts in scored])
        self.studies = [_sums(rows) for rows in baseline.by_study(scores)]

    def of(self, studies: Sequence[int]) -> Moments:
        return sum((self.studies[k] for k in studies[1:]), self.studies[studies[0]])


def _normal_scores(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardized normal quantiles of the mid-ranks, and how often each value occurs."""
    seen = ~np.isnan(column)
    _, position, counts = np.unique(column[seen], return_inverse=True, return_counts=True)
    quantiles = ndtri((np.cumsum(counts) - counts / 2) / max(seen.sum(), 1))[position]
    scores = np.full(len(column), np.nan)
    if len(counts) > 1:
        scores[seen] = (quantiles - quantiles.mean()) / quantiles.std()
    return scores, counts


def _sums(scores: np.ndarray) -> Moments:
    seen = 1.0 - np.isnan(scores)
    totals = np.nansum(scores, axis=0)
    e = np.nan_to_num(scores - ratio(totals, seen.sum(axis=0)))
    squares, overlap = e * e, seen.T @ seen
    cubes = squares * e
    pairs = [overlap, e.T @ e, squares.T @ seen, squares.T @ squares, cubes.T @ e, np.maximum(overlap - 1, 0)]
    return Moments(np.array(pairs), np.array([totals, cubes.sum(axis=0)]))
