import numpy as np
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from relate_harmonize.forest import Forest
from relate_harmonize.forest.growing import FEATURE, bootstrap


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@pytest.mark.parametrize("seed", range(2))
def test_regression_is_as_accurate_as_scikit_learn(seed):
    x, y = make_friedman1(2500, noise=1, random_state=seed)
    ours = Forest.fit(x[:1500], y[:1500], tries=4, min_leaf=1, seed=seed).predict(x[1500:])
    theirs = RandomForestRegressor(max_features=4, random_state=seed).fit(x[:1500], y[:1500])
    assert rmse(ours, y[1500:]) < 1.04 * rmse(theirs.predict(x[1500:]), y[1500:])


@pytest.mark.parametrize("classes", [2, 6])
def test_classification_is_as_accurate_as_scikit_learn(classes):
    x, y = make_classification(3000, 12, n_informative=7, n_classes=classes, random_state=classes)
    ours = Forest.fit(x[:1500], y[:1500], classes=classes).predict(x[1500:])
    theirs = RandomForestClassifier(random_state=0).fit(x[:1500], y[:1500]).score(x[1500:], y[1500:])
    assert np.allclose(ours.sum(axis=1), 1)
    assert (ours.argmax(axis=1) == y[1500:]).mean() > theirs - 0.025


@pytest.mark.parametrize("classes", [0, 2, 5])
@pytest.mark.parametrize("distinct", [9, 200])
def test_the_first_split_is_the_exact_best_one(classes, distinct):
    rng = np.random.default_rng([classes, distinct])
    x = rng.integers(distinct, size=(400, 5)).astype(float)
    y = x[:, 1] + x[:, 3] + rng.normal(0, distinct, 400)
    y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y
    forest = Forest.fit(x, y, classes=classes, trees=10, tries=5, min_leaf=1)
    for tree in forest.trees:
        weight = np.empty(400, np.int64)
        bootstrap(tree.key, 400, np.arange(400), np.zeros(400, np.uint32), np.empty(400, np.uint32), weight)
        stump = (DecisionTreeClassifier if classes else DecisionTreeRegressor)(max_depth=1).fit(x, y, weight)
        assert tree.nodes[0, FEATURE] == stump.tree_.feature[0]
        assert tree.nodes[1, -1] == stump.tree_.n_node_samples[1]


def test_threads_do_not_change_the_forest_but_the_seed_does():
    x, y = make_friedman1(300, random_state=0)
    one, three = (Forest.fit(x, y, threads=n).predict(x, threads=n) for n in (1, 3))
    assert (one == three).all()
    assert (one != Forest.fit(x, y, seed=1).predict(x)).any()


def test_out_of_bag_rows_learn_nothing_from_their_own_cluster():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(400), 4)
    x, y = rng.normal(size=(400, 3))[person], rng.normal(size=400)[person]
    forest = Forest.fit(x, y, clusters=person)
    assert np.corrcoef(forest.predict(x), y)[0, 1] > 0.8
    assert np.corrcoef(forest.predict(x, unseen=person), y)[0, 1] < 0.2


def test_whether_a_value_is_missing_predicts_nothing():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2000, 3)), np.arange(2000) % 3
    x[y == 0, 0] = np.nan
    shares = Forest.fit(x[:1000], y[:1000], classes=3).predict(x[1000:])
    assert (shares.argmax(axis=1) == y[1000:]).mean() < 0.4


def test_a_nominal_predictor_with_500_levels_is_ordered_by_its_outcome():
    rng = np.random.default_rng(0)
    effect, level = rng.normal(size=500), rng.integers(500, size=10_000)
    forest = Forest.fit(level[:, None], effect[level] + rng.normal(0, 0.1, 10_000), nominal=[0], trees=10)
    assert rmse(forest.predict(np.arange(500)[:, None]), effect) < 0.15
    assert abs(forest.predict(np.array([[777]]))[0]) < 0.3


def test_a_rare_level_in_a_long_table_can_be_split_off():
    x = np.zeros((20_000, 1))
    x[1:200:10] = 1
    assert Forest.fit(x, x[:, 0], trees=5).predict(np.array([[1.0]]))[0] > 0.7


def test_neighbours_come_from_the_same_region():
    x = np.linspace(0, 1, 500)[:, None]
    found = Forest.fit(x, x[:, 0], trees=10).neighbours(x, np.random.default_rng(0))
    assert abs(x[found] - x).max() < 0.1


def test_one_row_and_constant_or_empty_columns_give_the_mean():
    assert Forest.fit(np.ones((1, 2)), np.array([3.0])).predict(np.zeros((1, 2)))[0] == 3
    x = np.column_stack([np.ones(200), np.full(200, np.nan)])
    assert Forest.fit(x, np.arange(200) % 2).predict(x[:1])[0] == pytest.approx(0.5, abs=0.03)
