"""Predictors as one byte per cell, so that a split search is a pass over a histogram."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..support.threads import thread_count, thread_map
from .compiling import kernel

MISSING = 255
ROWS_AT_ONCE = 256
CELLS_PER_THREAD = 100_000


@dataclass(frozen=True)
class Binning:
    """`edges[j]` are column j's upper bin limits, padded with infinity; `ranks[j]` order a nominal column."""

    edges: np.ndarray
    ranks: dict[int, np.ndarray]

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        y: np.ndarray,
        classes: int,
        nominal: Collection[int],
        bins: int | np.ndarray,
        threads: int | None = 1,
    ) -> "Binning":
        ranks = {j: _level_ranks(x[:, j], y, classes) for j in nominal}
        edges, sizes = np.full((x.shape[1], MISSING), np.inf), np.full(x.shape[1], bins)

        def place(part: slice) -> None:
            columns = _columns(x, ranks, part)
            columns.sort()
            _place_edges(columns, sizes[part], edges[part])

        thread_map(place, _parts(x, threads), threads)
        return cls(edges, ranks)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.isfinite(self.edges).sum(axis=1) + 1

    def apply(self, x: np.ndarray, threads: int | None = 1) -> np.ndarray:
        bins = np.empty(x.shape[::-1], np.uint8)

        def assign(part: slice) -> None:
            columns, at = _columns(x, self.ranks, part), np.empty(ROWS_AT_ONCE, np.uint64)
            _assign(columns, self.edges[part], self.sizes[part], at, bins[part])

        thread_map(assign, _parts(x, threads), threads)
        return np.ascontiguousarray(bins.T)


def _parts(x: np.ndarray, threads: int | None) -> list[slice]:
    """The columns in a run for each thread that they can keep busy."""
    step = -(-x.shape[1] // min(thread_count(threads), 1 + x.size // CELLS_PER_THREAD))
    return [slice(start, start + step) for start in range(0, x.shape[1], step)]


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


def _columns(x: np.ndarray, ranks: dict[int, np.ndarray], part: slice) -> np.ndarray:
    """A copy of these columns, one to a row, with ranks in place of levels."""
    columns = np.array(x.T[part], float, order="C")
    for j, column in enumerate(columns, part.start):
        if j in ranks:
            seen = ~np.isnan(column)
            column[seen] = ranks[j].take(column[seen].astype(np.int64), mode="clip")
    return columns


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
def _assign(
    columns: np.ndarray, edges: np.ndarray, sizes: np.ndarray, at: np.ndarray, bins: np.ndarray
) -> None:
    """A binary search for several rows at once, so that their steps overlap."""
    for j in range(len(columns)):
        limits, span = edges[j], np.uint64(1)
        while np.int64(span) < sizes[j]:
            span += span
        for start in range(0, columns.shape[1], len(at)):
            values, found = columns[j, start : start + len(at)], bins[j, start : start + len(at)]
            count, jump = np.uint64(len(values)), span >> np.uint64(1)
            for i in range(count):
                at[i] = 0
            while jump:
                for i in range(count):
                    at[i] += jump * np.uint64(limits[at[i] + jump - np.uint64(1)] < values[i])
                jump >>= np.uint64(1)
            for i in range(count):
                found[i] = at[i] if values[i] == values[i] else np.uint64(MISSING)
