"""A random forest for numbers or classes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from math import isqrt
from typing import NamedTuple

import numpy as np

from ..support.threads import thread_map
from . import growing
from .binning import MISSING, Binning
from .growing import CHILD, MEAN, START, STOP
from .workspace import workspace

TREES_PER_TASK = 10


class Tree(NamedTuple):
    nodes: np.ndarray
    values: np.ndarray
    members: np.ndarray
    """The training rows that it was grown on, ordered by leaf."""
    in_bag: np.ndarray
    """For each cluster, whether the bootstrap drew it."""
    key: np.uint64

    @property
    def children(self) -> np.ndarray:
        """Each node's left child, which comes after it and just before the right child; 0 for a leaf."""
        return np.ascontiguousarray(self.nodes[:, CHILD])

    def leaves(self, bins: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The leaf of each binned row; 0 for any that is not among `rows`."""
        leaf = np.zeros(len(bins), np.uint32)
        waiting = np.arange(len(bins), dtype=np.uint32) if rows is None else rows.astype(np.uint32)
        stack = np.empty((len(self.nodes), 3), np.uint32)
        growing.descend(bins, waiting, self.nodes, self.values, self.key, stack, leaf)
        return leaf


@dataclass(frozen=True)
class Forest:
    """Trees on bootstrap samples. The same data and seed give the same forest on any number of threads."""

    trees: Sequence[Tree]
    binning: Binning
    y: np.ndarray
    classes: int

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        y: np.ndarray,
        *,
        classes: int = 0,
        trees: int = 100,
        tries: int | None = None,
        min_leaf: int | None = None,
        nominal: Collection[int] = (),
        clusters: np.ndarray | None = None,
        max_rows: int | None = None,
        bins: int | np.ndarray = MISSING,
        seed: int | Sequence[int] = 0,
        threads: int | None = 1,
        advance: Callable[[int], None] | None = None,
    ) -> "Forest":
        """Grow a forest.

        Parameters
        ----------
        x : array of rows by predictors
            NaN is left out of the split search, and follows a random observed row of its node.
        y : array
            Numbers or, with `classes`, labels from 0 to `classes - 1`.
        tries : int
            Predictors tried per split; by default the square root of their number.
        min_leaf : int
            By default 5 for numbers and 1 for classes.
        nominal : positions
            Columns of unordered level numbers.
        clusters : array of int
            Rows with one number, such as one person's visits, are resampled together.
        max_rows : int
            About how many rows each tree draws, at most.
        bins : int, or one for each predictor
            Split points, up to 255.
        advance : function
            Told of each batch of finished trees.

        Examples
        --------
        >>> x = np.arange(100.0)[:, None]
        >>> Forest.fit(x, x[:, 0] >= 50, classes=2).predict(np.array([[10.0], [90.0]])).argmax(axis=1)
        array([0, 1])
        """
        y = np.array(y, float)
        binning = Binning.fit(x, y, classes, nominal, bins, threads)
        binned, sizes = binning.apply(x, threads), binning.sizes
        rows, width = x.shape
        cluster = np.arange(rows) if clusters is None else np.array(clusters, np.int64)
        n_clusters = int(cluster.max()) + 1
        draws = max(1, round(n_clusters * min(1, (max_rows or rows) / rows)))
        tries = min(width, tries or isqrt(width))
        leaf = int(min_leaf or (1 if classes else 5))
        # Two classes split exactly as their 0/1 mean does, which is cheaper.
        slots = classes if classes > 2 else 0
        outcome = y if classes else (y - y.min()) / (np.ptp(y) or 1)

        def grow_batch(keys: np.ndarray) -> list[Tree]:
            members, weight = np.empty(rows, np.uint32), np.empty(rows, np.int64)
            nodes, values = np.zeros((2 * rows, 5), np.uint32), np.zeros((2 * rows, 2))
            work = workspace(rows, width, tries, slots)
            grown = []
            for key in keys:
                counts, size = np.zeros(n_clusters, np.uint32), 0
                while not size:
                    size = growing.bootstrap(key, draws, cluster, counts, members, weight)
                    key = key + np.uint64(not size)
                drawn = members[:size].copy()
                used = growing.grow(
                    binned, sizes, outcome, slots, weight, drawn, tries, leaf, key, nodes, values, work
                )
                grown.append(Tree(nodes[:used].copy(), values[:used].copy(), drawn, counts > 0, key))
            if advance:
                advance(len(keys))
            return grown

        keys = np.random.SeedSequence(seed).generate_state(trees, np.uint64)
        batches = thread_map(grow_batch, np.array_split(keys, -(-trees // TREES_PER_TASK)), threads)
        return cls([tree for batch in batches for tree in batch], binning, y, classes)

    def predict(self, x: np.ndarray, unseen: np.ndarray | None = None, threads: int | None = 1) -> np.ndarray:
        """Each row's mean or, for classes, its row of probabilities.

        With `unseen`, each row's training cluster, a row is predicted out of bag: only by the trees that
        did not draw its cluster, and as NaN if all did. Every tree predicts a cluster that `fit` did not have.
        """
        bins, every = self.binning.apply(x, threads), np.arange(len(x))
        stranger = unseen is None or (unseen < 0) | (unseen >= len(self.trees[0].in_bag))

        def add_up(trees: Sequence[Tree]) -> tuple[np.ndarray, np.ndarray]:
            sums, votes = np.zeros((len(x), self.classes or 1)), np.zeros(len(x))
            for tree in trees:
                voting = True if unseen is None else ~tree.in_bag.take(unseen, mode="clip") | stranger
                rows = every if unseen is None else np.flatnonzero(voting)
                leaf = tree.leaves(bins, rows)
                votes += voting
                if self.classes > 2:
                    growing.add_class_shares(rows, leaf, tree.nodes, tree.members, self.y, sums)
                else:
                    sums[:, -1] += tree.values[:, MEAN].take(leaf) * voting
            return sums, votes

        # Two fixed halves, so that the order of the additions does not depend on the threads.
        (sums, votes), (more, more_votes) = thread_map(add_up, [self.trees[::2], self.trees[1::2]], threads)
        means = (sums + more) / np.where(votes + more_votes, votes + more_votes, np.nan)[:, None]
        if self.classes == 2:
            means[:, 0] = 1 - means[:, 1]
        return means if self.classes else self.y.min() + np.ptp(self.y) * means[:, 0]

    def neighbours(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each row, a random training row that shares its leaf in a random tree."""
        bins, chosen = self.binning.apply(x), rng.integers(len(self.trees), size=len(x))
        found = np.empty(len(x), np.int64)
        for number, tree in enumerate(self.trees):
            rows = np.flatnonzero(chosen == number)
            leaves = tree.nodes[tree.leaves(bins, rows)[rows]]
            found[rows] = tree.members[rng.integers(leaves[:, START], leaves[:, STOP])]
        return found
