"""Forests that count for as much as they improve on a simpler model, in people whom they did not see."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import nnls

from ..forest import Forest
from ..support.progress import Advance
from .sample import Sample

TRIAL_ROWS = 3000
CONVINCING = 2.5
WORTHWHILE_GAIN = 0.01
WEIGHT_SPREAD = 0.15


@dataclass(frozen=True)
class Effort:
    """How forests are grown. A small `trial` forest decides whether the full one is worth growing."""

    rng: np.random.Generator
    advance: Advance
    trees: int
    trial_trees: int
    max_rows: int | None = None
    final: bool = True
    """False in a chain's earlier sweeps, whose values only start off the next."""

    def trial(self, x: np.ndarray, y: np.ndarray, sample: Sample) -> Forest:
        min_leaf = max(5, min(len(y), TRIAL_ROWS) // 150)
        return self.grow(x, y, sample, trees=self.trial_trees, min_leaf=min_leaf, max_rows=TRIAL_ROWS)

    def grow(self, x: np.ndarray, y: np.ndarray, sample: Sample, **options: Any) -> Forest:
        return Forest.fit(
            x,
            y,
            tries=max(min(2, x.shape[1]), min(x.shape[1] // 3, 12)),
            clusters=sample.donor,
            bins=64,
            seed=int(self.rng.integers(2**62)),
            advance=lambda _: self.advance(0),
            **{"trees": self.trees, "min_leaf": 3, "max_rows": self.max_rows, **options},
        )


def is_worthwhile(change: np.ndarray, residual: np.ndarray) -> bool:
    return bool(change @ residual > WORTHWHILE_GAIN * (residual @ residual))


def out_of_bag(forest: Forest, x: np.ndarray, sample: Sample, otherwise: np.ndarray | float) -> np.ndarray:
    predicted = forest.predict(x, unseen=sample.donor)
    return np.where(np.isnan(predicted), otherwise, predicted)


def weight_of(change: np.ndarray, residual: np.ndarray, sample: Sample) -> float:
    """The multiple of `change` that best explains `residual`, or 0 if chance could explain as much."""
    gains = (change * residual).reshape(len(change), -1).sum(axis=1)
    if sample.evidence(gains) < CONVINCING:
        return 0.0
    return float(gains.sum() / (change * change).sum())


def blend(changes: np.ndarray, residual: np.ndarray, usual: np.ndarray, sample: Sample) -> np.ndarray:
    """Weights for the last axis of `changes`, which stay near the `usual` ones unless the data say otherwise.

    Weights that are fitted freely to a few hundred people do worse than a plain average.
    """
    changes, residual = changes.reshape(-1, len(usual)), residual.ravel()
    rows_per_donor = len(sample.donor) / len(np.unique(sample.donor))
    unexplained = nnls(changes, residual)[1] ** 2 / len(sample.donor)
    pull = np.sqrt(unexplained * rows_per_donor + 1e-300) / WEIGHT_SPREAD
    return nnls(np.vstack([changes, pull * np.eye(len(usual))]), np.r_[residual, pull * usual])[0]
