"""A joint Gaussian of the predictors, which stands in for those that a row lacks."""

from dataclasses import dataclass

import numpy as np

from . import kernels
from .block import Block

ROWS = 3000
ROUNDS = 12
WIDEST_SHARED = 100
WIDE_ROWS, WIDE_ROUNDS = 1000, 1


@dataclass(frozen=True)
class Gaussian:
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, rounds: int = ROUNDS) -> "Gaussian":
        """Expectation-maximization, with one row's worth of prior that keeps the covariance invertible."""
        seen = ~np.isnan(x)
        mean = np.nansum(x, axis=0) / np.maximum(seen.sum(axis=0), 1)
        fitted = cls(mean, np.eye(len(mean)) if rounds == ROUNDS else _pairwise(x - mean))
        for _ in range(1 if seen.all() else rounds):
            spread = np.eye(x.shape[1])
            centred = fitted.completed(x, spread)
            shift = centred.mean(axis=0)
            centred -= shift
            fitted = cls(fitted.mean + shift, (centred.T @ centred + spread) / (len(x) + 1))
        return fitted

    @classmethod
    def of(cls, block: Block, inputs: np.ndarray) -> "Gaussian":
        """For some of a block's inputs. In all but wide tables, one fit serves every model."""
        x = block.inputs[:: -(-len(block.study) // ROWS)]
        if x.shape[1] > WIDEST_SHARED:
            return cls.fit(x[:: -(-len(x) // WIDE_ROWS), inputs], WIDE_ROUNDS)
        if "gaussian" not in block.cache:
            block.cache["gaussian"] = cls.fit(x)
        whole = block.cache["gaussian"]
        return cls(whole.mean[inputs], whole.covariance[np.ix_(inputs, inputs)])

    def completed(self, x: np.ndarray, uncertainty: np.ndarray | None = None) -> np.ndarray:
        """`x` less the mean, with each NaN replaced by what the rest of its row leads one to expect."""
        return self._conditioned(x, np.empty((0, 0)) if uncertainty is None else uncertainty)[0]

    def spread_of_last(self, others: np.ndarray) -> np.ndarray:
        """The standard deviation of the last input, given what each row has of the others."""
        return self._conditioned(np.column_stack([others, np.full(len(others), np.nan)]), np.empty((0, 0)))[1]

    def _conditioned(self, x: np.ndarray, uncertainty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        width, centred, spread = len(self.mean), np.subtract(x, self.mean, order="C"), np.empty(len(x))
        scratch = np.empty(width, np.int64), np.empty((width, width)), np.empty(width)
        kernels.complete(centred, np.linalg.inv(self.covariance), uncertainty, spread, *scratch)
        return centred, spread


def _pairwise(centred: np.ndarray) -> np.ndarray:
    """A start for a short fit: covariances over the rows that hold both, made positive definite."""
    seen, x = (~np.isnan(centred)).astype(float), np.nan_to_num(centred)
    variances, axes = np.linalg.eigh(x.T @ x / (seen.T @ seen + 1))
    return axes * variances.clip(0.05 - variances.min(initial=0)) @ axes.T
