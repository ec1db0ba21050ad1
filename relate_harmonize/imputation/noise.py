"""The scatter about a prediction: its size and its shape, taken from donors who are like the receiver."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, ndtri, softmax

ROWS_PER_POOL = 150
MOST_POOLS = 10
MOST_WIDENING = 4.0
WIDENING_PRIOR_ROWS = 10


@dataclass(frozen=True)
class Widening:
    """A multiple of the scatter, whose log is linear in some of the inputs."""

    inputs: np.ndarray
    slopes: np.ndarray
    intercept: float

    @classmethod
    def fit(cls, x: np.ndarray, inputs: np.ndarray, residual: np.ndarray) -> "Widening":
        if not len(inputs) or not residual.any():
            return cls(inputs[:0], np.empty(0), 0.0)
        terms, squares = x[:, inputs], residual**2 / (residual @ residual)
        target, penalty = squares @ terms, WIDENING_PRIOR_ROWS / len(x)

        def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
            """Poisson's, whose equations match each input's sum of products with the squares, whatever their law."""
            logs = terms @ slopes
            value = logsumexp(logs) - target @ slopes + penalty * slopes @ slopes / 2
            return value, softmax(logs) @ terms - target + penalty * slopes

        slopes = minimize(loss, np.zeros(len(inputs)), jac=True, method="L-BFGS-B").x
        return cls(inputs, slopes, np.log(len(x)) - logsumexp(terms @ slopes))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        most = np.log(MOST_WIDENING)
        return np.exp(np.clip((x[:, self.inputs] @ self.slopes + self.intercept) / 2, -most, most))


@dataclass(frozen=True)
class Noise:
    """Donors pooled by their prediction. A pool holds sorted standardized residuals, skew and ceiling included."""

    edges: np.ndarray
    middles: np.ndarray
    spreads: np.ndarray
    pools: tuple[np.ndarray, ...]

    @classmethod
    def fit(cls, predicted: np.ndarray, residual: np.ndarray) -> "Noise":
        count = int(np.clip(len(residual) // ROWS_PER_POOL, 1, MOST_POOLS))
        edges = np.unique(np.sort(predicted)[np.arange(1, count) * len(predicted) // count])
        edges = edges[edges < predicted.max()]
        pool = np.searchsorted(edges, predicted)
        sizes = np.bincount(pool)
        middles = np.bincount(pool, predicted) / sizes
        spreads = np.sqrt((np.bincount(pool, residual**2) + (residual**2).mean() + 1e-24) / (sizes + 1))
        standard = residual / np.interp(predicted, middles, spreads)
        return cls(edges, middles, spreads, tuple(np.sort(standard[pool == k]) for k in range(len(sizes))))

    def spread(self, predicted: np.ndarray) -> np.ndarray:
        return np.interp(predicted, self.middles, self.spreads)

    def scores(self, standard: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Standardized residuals as normal scores within their pools; NaN stays NaN."""
        return self._translate(standard, predicted, to_scores=True)

    def residuals(self, scores: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return self._translate(scores, predicted, to_scores=False)

    def _translate(self, values: np.ndarray, predicted: np.ndarray, to_scores: bool) -> np.ndarray:
        out, pool = np.full(len(values), np.nan), np.searchsorted(self.edges, predicted)
        pool[np.isnan(values)] = -1
        for k, residuals in enumerate(self.pools):
            rows, normal = np.flatnonzero(pool == k), _normal_scores(len(residuals))
            out[rows] = np.interp(values[rows], *((residuals, normal) if to_scores else (normal, residuals)))
        return out


@lru_cache(maxsize=4 * MOST_POOLS)
def _normal_scores(count: int) -> np.ndarray:
    return ndtri((np.arange(count) + 0.5) / count)
