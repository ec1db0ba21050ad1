"""The scatter about a prediction: its size and its shape, taken from donors who are like the receiver."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from ..forest import Forest
from .blending import Effort, is_worthwhile, out_of_bag, weight_of
from .sample import Sample

ROWS_PER_POOL = 100
MOST_POOLS = 10
SIZE_LEAF = 10
POOLS_BY_SIZE = 6


@dataclass(frozen=True)
class Noise:
    """Residuals are pooled by prediction and, in draws, by a forest's estimate of their size if that helps.

    Each pool holds its sorted standardized residuals, so skew and ceilings carry over to the draws.
    """

    middles: np.ndarray
    spreads: np.ndarray
    edges: np.ndarray
    size_forest: Forest | None = None
    size_weight: float = 0.0
    size_edges: np.ndarray | None = None
    pools: tuple[np.ndarray, ...] = ()

    @classmethod
    def fit(
        cls, x: np.ndarray, predicted: np.ndarray, residual: np.ndarray, sample: Sample, effort: Effort
    ) -> tuple["Noise", np.ndarray]:
        """Also returns the donors' residuals on a scale of variance 1."""
        count = int(np.clip(len(residual) // ROWS_PER_POOL, 1, MOST_POOLS))
        edges = _quantile_edges(predicted, count)
        pool = np.searchsorted(edges, predicted)
        sizes, variance = np.bincount(pool), (residual**2).mean() + 1e-24
        filled = sizes > 0
        spreads = np.sqrt((np.bincount(pool, residual**2) + variance) / (sizes + 1))[filled]
        noise = cls(np.bincount(pool, predicted)[filled] / sizes[filled], spreads, edges)
        standard = residual / noise.spread(predicted)
        if sample.inflation == 1:
            return noise, standard

        size = abs(standard) / (abs(standard).mean() + 1e-12) - 1
        forest = effort.trial(x, size, sample)
        change = out_of_bag(forest, x, sample, 0.0)
        if weight := weight_of(change, size, sample):
            if is_worthwhile(weight * change, size):
                forest = effort.grow(x, size, sample, min_leaf=SIZE_LEAF)
                change = out_of_bag(forest, x, sample, 0.0)
                weight = weight_of(change, size, sample)
            noise = replace(noise, size_forest=forest, size_weight=weight)
            by_size = min(count, POOLS_BY_SIZE)
            noise = replace(noise, edges=_quantile_edges(predicted, count // by_size))
            noise = replace(noise, size_edges=_quantile_edges(change, by_size))
        pool, scale = noise._placed(predicted, change)
        standard, every = residual / scale, range(POOLS_BY_SIZE * (len(noise.edges) + 1))
        noise = replace(
            noise, pools=tuple(np.sort(standard[pool == k] if k in pool else standard) for k in every)
        )
        return noise, noise.scores(standard, pool)

    def spread(self, predicted: np.ndarray) -> np.ndarray:
        return np.interp(predicted, self.middles, self.spreads)

    def locate(self, x: np.ndarray, predicted: np.ndarray, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Each row's pool, and the scale of its residual."""
        change = out_of_bag(self.size_forest, x, sample, 0.0) if self.size_forest else np.zeros(len(x))
        return self._placed(predicted, change)

    def _placed(self, predicted: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pool = np.searchsorted(self.edges, predicted)
        if self.size_edges is not None:
            pool += (len(self.edges) + 1) * np.searchsorted(self.size_edges, change)
        return pool, self.spread(predicted) * np.maximum(1 + self.size_weight * change, 0.25)

    def scores(self, standard: np.ndarray, pool: np.ndarray) -> np.ndarray:
        """Standardized residuals as normal scores within their pools; NaN stays NaN."""
        return self._translate(standard, pool, to_scores=True)

    def residuals(self, scores: np.ndarray, pool: np.ndarray) -> np.ndarray:
        return self._translate(scores, pool, to_scores=False)

    def _translate(self, values: np.ndarray, pool: np.ndarray, to_scores: bool) -> np.ndarray:
        out = np.full(len(values), np.nan)
        for k in np.flatnonzero(np.bincount(pool)):
            residuals, rows = self.pools[k], (pool == k) & ~np.isnan(values)
            normal = ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
            out[rows] = np.interp(values[rows], *((residuals, normal) if to_scores else (normal, residuals)))
        return out


def _quantile_edges(values: np.ndarray, count: int) -> np.ndarray:
    return np.unique(np.sort(values)[np.arange(1, count) * len(values) // count])
