"""Stage 1: how far apart a forest that predicts the study puts the studies' participants."""

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from ..forest import Forest, Tree, kernel
from ..support.progress import Advance
from ..support.threads import thread_map
from .baseline import Baseline

MOST_PER_STUDY = 2000
ROWS_PER_TREE = 2000
SMALLEST_LEAF = 5


def study_distances(
    baseline: Baseline, trees: int, seed: int, threads: int | None, advance: Advance
) -> np.ndarray:
    """The mean forest distance between the participants of each two studies. Advances twice per tree."""
    count = len(baseline.studies)
    if not baseline.variables:
        return 1 - np.eye(count)
    sample = baseline.subsample(np.full(count, MOST_PER_STUDY), np.random.default_rng(seed))
    forest = Forest.fit(
        sample.values,
        sample.study,
        classes=count,
        trees=trees,
        min_leaf=SMALLEST_LEAF,
        nominal=[j for j, variable in enumerate(sample.variables) if variable.type == "nominal"],
        max_rows=ROWS_PER_TREE,
        seed=seed,
        threads=threads,
        advance=advance,
    )
    bins = forest.binning.apply(sample.values)

    def measure(tree: Tree) -> np.ndarray:
        advance()
        return tree_distances(tree.children, tree.leaves(bins), sample.study, count)

    distances = np.mean(thread_map(measure, forest.trees, threads), axis=0)
    return (distances + distances.T) / 2 * (1 - np.eye(count))


def ward_linkage(distances: np.ndarray) -> np.ndarray:
    return linkage(squareform(distances), "ward")


def tree_distances(children: np.ndarray, leaves: np.ndarray, study: np.ndarray, count: int) -> np.ndarray:
    """One tree's mean distance over all pairs of rows from each two studies, from counts per leaf.

    Rows at depths a and b whose paths part at depth c are 1 - 2c / (a + b) apart. They share c nodes below
    the root, so the sum of c / (a + b) over pairs is a sum over nodes, of the pairs beneath each.
    """
    if not children[0]:
        return np.zeros((count, count))
    in_leaf = np.bincount(leaves.astype(np.int64) * count + study, minlength=len(children) * count)
    levels = _height(children, np.zeros(len(children), np.int64)) + 1
    shared, sizes = np.zeros((count, count)), np.bincount(study, minlength=count)
    _add_shared_paths(
        children,
        in_leaf.reshape(-1, count),
        np.zeros((levels, levels, count)),
        np.zeros((3, levels), np.int64),
        np.zeros(count),
        shared,
    )
    return 1 - 2 * shared / np.outer(sizes, sizes)


@kernel
def _height(children: np.ndarray, depth: np.ndarray) -> int:
    deepest = 0
    for node in range(len(children)):
        child = np.int64(children[node])
        if child:
            depth[child] = depth[child + 1] = depth[node] + 1
        elif depth[node] > deepest:
            deepest = depth[node]
    return deepest


@kernel
def _add_shared_paths(
    children: np.ndarray,
    in_leaf: np.ndarray,
    beneath: np.ndarray,
    stacks: np.ndarray,
    weighted: np.ndarray,
    shared: np.ndarray,
) -> None:
    """Visit children before parents. `beneath[t, a, k]` counts study k's rows at depth a under `path[t]`."""
    path, entered, deepest = stacks[0], stacks[1], stacks[2]
    count, level = len(shared), 0
    while True:
        node = path[level]
        if children[node] and entered[level] < 2:
            path[level + 1] = children[node] + entered[level]
            entered[level] += 1
            level += 1
            entered[level], deepest[level] = 0, level
            continue
        if level == 0:
            return
        if not children[node]:
            for k in range(count):
                beneath[level, level, k] = in_leaf[node, k]
        first, stop = level + (children[node] > 0), deepest[level] + 1
        for a in range(first, stop):
            for k in range(count):
                weighted[k] = 0.0
            for b in range(first, stop):
                scale = 1 / (a + b)
                for k in range(count):
                    weighted[k] += beneath[level, b, k] * scale
            for j in range(count):
                rows = beneath[level, a, j]
                if rows:
                    for k in range(count):
                        shared[j, k] += rows * weighted[k]
        for a in range(first, stop):
            for k in range(count):
                beneath[level - 1, a, k] += beneath[level, a, k]
                beneath[level, a, k] = 0.0
        level -= 1
        if stop - 1 > deepest[level]:
            deepest[level] = stop - 1
