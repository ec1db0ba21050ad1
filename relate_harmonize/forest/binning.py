"""Predictors as one byte per cell, so that a split search is a pass over a histogram."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .compiling import kernel

MISSING = 255


@dataclass(frozen=True)
class Binning:
    """`edges[j]` are column j's upper bin limits, padded with infinity; `ranks[j]` order a nominal column."""

    edges: np.ndarray
    ranks: dict[int, np.ndarray]

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, classes: int, nominal: Collection[int], bins: int | np.ndarray
    ) -> "Binning":
        ranks = {j: _level_ranks(x[:, j], y, classes) for j in nominal}
        columns = np.array(_ranked(x, ranks).T, float, order="C")
        columns.sort()
        edges = np.full((len(columns), MISSING), np.inf)
        _place_edges(columns, np.full(len(columns), bins), edges)
        return cls(edges, ranks)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.isfinite(self.edges).sum(axis=1) + 1

    def apply(self, x: np.ndarray) -> np.ndarray:
        bins = np.empty(x.shape, np.uint8)
        x, steps = (
            np.require(_ranked(x, self.ranks), np.float64, ["C", "W"]),
            int(self.sizes.max() - 1).bit_length(),
        )
        _assign(x, self.edges.ravel(), steps, np.empty(x.shape[1], np.uint64), bins)
        return bins


def _level_ranks(column: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    """Order levels by their mean outcome, or along the main axis of their class shares.

    The last entry places a level that the training rows did not have.
    """
    seen = ~np.isnan(column)
    levels, y = column[seen].astype(np.int64), y[seen]
    size = levels.max(initial=0) + 2
    counts = np.bincount(levels, minlength=size)[:, None]
    if classes:
        sums = np.bincount(levels * classes + y.astype(np.int64), minlength=size * classes).reshape(size, -1)
    else:
        sums = np.bincount(levels, y, size)[:, None]
    centred = (sums - counts * sums.sum(axis=0) / max(len(y), 1)) / np.maximum(counts, 1)
    axis = np.linalg.svd(centred * np.sqrt(counts), full_matrices=False)[2][0]
    return np.argsort(np.argsort((centred @ axis).round(10), kind="stable")).astype(float)


def _ranked(x: np.ndarray, ranks: dict[int, np.ndarray]) -> np.ndarray:
    x = x.astype(float) if ranks else x
    for j, rank in ranks.items():
        seen = ~np.isnan(x[:, j])
        x[seen, j] = rank.take(x[seen, j].astype(np.int64), mode="clip")
    return x


@kernel
def _place_edges(columns: np.ndarray, sizes: np.ndarray, edges: np.ndarray) -> None:
    """Between all distinct values of each sorted column if they fit, and otherwise at quantiles."""
    for j in range(len(columns)):
        column, bins, rows, steps, used, start = columns[j], sizes[j], 0, 0, 0, 0
        for i in range(len(column)):
            rows += column[i] == column[i]
        for i in range(1, len(column)):
            steps += column[i] > column[i - 1]
        for i in range(1, rows):
            # What a large tie leaves over is shared among the remaining bins.
            full = steps < bins or (i - start) * (bins - used) >= rows - start
            if full and used < bins - 1 and column[i] > column[i - 1]:
                edges[j, used], used, start = column[i - 1] / 2 + column[i] / 2, used + 1, i


@kernel
def _assign(x: np.ndarray, edges: np.ndarray, steps: int, at: np.ndarray, bins: np.ndarray) -> None:
    """A binary search in all of a row's columns at once, so that their steps overlap."""
    width = np.uint64(x.shape[1])
    for i in range(x.shape[0]):
        for j in range(width):
            at[j] = j * np.uint64(MISSING)
        for step in range(steps):
            jump = np.uint64(1 << (steps - 1 - step))
            for j in range(width):
                at[j] += jump * np.uint64(edges[at[j] + jump - np.uint64(1)] < x[i, j])
        for j in range(width):
            bins[i, j] = at[j] - j * np.uint64(MISSING) if x[i, j] == x[i, j] else np.uint64(MISSING)
