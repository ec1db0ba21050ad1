import numpy as np
import pytest

from relate_harmonize.clustering.distance import tree_distances
from relate_harmonize.forest import Forest


def row_by_row(children, leaves, study, count):
    paths = {0: [0]}
    for node, child in enumerate(children):
        if child:
            paths[child], paths[child + 1] = [*paths[node], child], [*paths[node], child + 1]

    def apart(first, second):
        a, b, parting = len(first) - 1, len(second) - 1, len(set(first) & set(second)) - 1
        return (a + b - 2 * parting) / (a + b)

    rows = np.array([[apart(paths[i], paths[j]) for j in leaves] for i in leaves])
    return np.array([[rows[study == j][:, study == k].mean() for k in range(count)] for j in range(count)])


@pytest.mark.parametrize(("count", "min_leaf"), [(2, 1), (4, 1), (7, 5), (3, 40)])
def test_counts_per_leaf_give_the_row_by_row_mean_distance(count, min_leaf):
    rng = np.random.default_rng(count)
    study = rng.integers(count, size=120)
    x = rng.normal(size=(120, 4)) + 0.4 * study[:, None]
    x[rng.random(x.shape) < 0.1] = np.nan
    forest = Forest.fit(x, study, classes=count, trees=3, min_leaf=min_leaf)
    split = [tree for tree in forest.trees if tree.children[0]]
    assert split
    for tree in split:
        arguments = tree.children, tree.leaves(forest.binning.apply(x)), study, count
        np.testing.assert_allclose(tree_distances(*arguments), row_by_row(*arguments), atol=1e-12)


def test_a_tree_with_no_split_puts_everyone_together():
    assert not tree_distances(np.zeros(1, np.uint32), np.zeros(4, np.uint32), np.arange(4) % 2, 2).any()
