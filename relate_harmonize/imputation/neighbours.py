"""Residuals borrowed from similar donors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..forest import Forest
from .blending import Effort
from .sample import Sample

LEAF = 3
NEGLIGIBLE_SHARE = 0.02


@dataclass(frozen=True)
class Neighbours:
    """Each tree lends only the donors that it was not grown on.

    Trees wall off outliers, so the donors that shaped a leaf would give residuals that are too large.
    """

    x: np.ndarray
    y: np.ndarray
    residuals: np.ndarray
    sample: Sample
    effort: Effort

    @cached_property
    def grown(self) -> tuple[Forest, np.ndarray]:
        forest = self.effort.grow(self.x, self.y, self.sample, trees=self.effort.trial_trees, min_leaf=LEAF)
        return forest, forest.binning.apply(self.x)

    def matter_for(self, receivers: int) -> bool:
        """Whether that many rows could move an estimate, and so repay a forest."""
        return receivers > NEGLIGIBLE_SHARE * len(self.y)

    def draw(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each row, the residual of a random donor from its leaves in all trees, or else of any donor."""
        forest, donor_bins = self.grown
        bins, met = forest.binning.apply(x), np.zeros(len(x))
        chosen = rng.integers(len(self.residuals), size=len(x))
        for tree in forest.trees:
            lenders = np.flatnonzero(~tree.in_bag[self.sample.donor])
            home, leaf = tree.leaves(donor_bins, lenders)[lenders], tree.leaves(bins)
            counts = np.bincount(home, minlength=len(tree.nodes))
            met += counts[leaf] > 0
            taken = (counts[leaf] > 0) & (rng.random(len(x)) * met < 1)
            position = (np.cumsum(counts) - counts)[leaf[taken]] + rng.integers(counts[leaf[taken]])
            chosen[taken] = np.sort(home.astype(np.int64) << 32 | lenders)[position] & 0xFFFFFFFF
        return self.residuals[chosen]
