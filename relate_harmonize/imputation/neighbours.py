"""Residuals borrowed from similar donors."""

from dataclasses import dataclass

import numpy as np

from ..forest import Forest
from .blending import Effort
from .sample import Sample

LEAF = 3


@dataclass(frozen=True)
class Neighbours:
    """Each tree lends only the donors that it was not grown on.

    Trees wall off outliers, so the donors that shaped a leaf would give residuals that are too large.
    """

    forest: Forest
    bins: np.ndarray
    donor: np.ndarray
    residuals: np.ndarray

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, residuals: np.ndarray, sample: Sample, effort: Effort
    ) -> "Neighbours":
        forest = effort.grow(x, y, sample, trees=effort.trial_trees, min_leaf=LEAF)
        return cls(forest, forest.binning.apply(x), sample.donor, residuals)

    def draw(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each row, the residual of a random donor from its leaves in all trees, or else of any donor."""
        bins, met = self.forest.binning.apply(x), np.zeros(len(x))
        chosen = rng.integers(len(self.residuals), size=len(x))
        for tree in self.forest.trees:
            lenders = np.flatnonzero(~tree.in_bag[self.donor])
            home, leaf = tree.leaves(self.bins, lenders)[lenders], tree.leaves(bins)
            counts = np.bincount(home, minlength=len(tree.nodes))
            met += counts[leaf] > 0
            taken = (counts[leaf] > 0) & (rng.random(len(x)) * met < 1)
            position = (np.cumsum(counts) - counts)[leaf[taken]] + rng.integers(counts[leaf[taken]])
            chosen[taken] = lenders[np.argsort(home, kind="stable")][position]
        return self.residuals[chosen]
