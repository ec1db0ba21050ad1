from itertools import combinations, permutations

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.spatial.distance import cdist, pdist

from relate_harmonize import Cohorts
from relate_harmonize.clustering.baseline import take_baseline
from relate_harmonize.clustering.biswas_ghosh import biswas_ghosh
from relate_harmonize.clustering.comparing import Comparison, MomentTest, choices
from relate_harmonize.clustering.grouping import Grouping


def moment_test(values, study):
    cohorts = Cohorts.from_frame(pl.DataFrame(values).with_columns(study=study))
    return MomentTest(take_baseline(cohorts, None, 0.6, 0))


@pytest.mark.parametrize(
    ("pair", "statistic", "p_value"),
    [((1, 2), 0.40752949, 0.257), ((1, 4), 495.69729764, 0), ((8, 10), 0.3267945, 0.414)],
)
def test_biswas_ghosh_matches_the_r_package_sht(public_data, pair, statistic, p_value):
    table = pl.read_csv(public_data / "simulated_multicohort/cohort_na_df.csv", infer_schema_length=None)
    x, y = (table.filter(cohortid=k).select(r"^X\d+$").to_numpy() for k in pair)
    found = biswas_ghosh(x, y, 0, np.random.default_rng(0))
    assert found[0] == pytest.approx(statistic, abs=1e-6)
    # SHT's p-value depends on the order of the rows, so only its verdict can be matched.
    assert (found[1] < 0.05) == (p_value < 0.05)


def test_biswas_ghosh_matches_its_definition_and_an_exact_permutation_test():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(6, 3)), rng.normal(0.5, 1.3, size=(7, 3))

    def statistic(x, y):
        return (pdist(x).mean() - cdist(x, y).mean()) ** 2 + (cdist(x, y).mean() - pdist(y).mean()) ** 2

    def spread(rows):
        d = cdist(rows, rows)
        return (
            np.mean([d[i, j] * d[i, k] for i, j, k in permutations(range(len(d)), 3)])
            - pdist(rows).mean() ** 2
        )

    scaled = 6 * 7 * statistic(x, y) / (2 * (6 * spread(x) + 7 * spread(y)))
    assert biswas_ghosh(x, y, 0, rng) == pytest.approx((statistic(x, y), stats.chi2.sf(scaled, 1)), abs=1e-6)
    both = np.vstack([x, y])
    every = [statistic(both[list(c)], np.delete(both, c, axis=0)) for c in combinations(range(13), 6)]
    exact = np.mean(np.array(every) >= statistic(x, y))
    assert biswas_ghosh(x, y, 19_999, rng)[1] == pytest.approx(exact, abs=0.02)


def test_pooled_moments_are_those_of_the_values_that_are_there():
    rng = np.random.default_rng(0)
    values, study = rng.normal(size=(300, 2)) @ [[1, 0.6], [0, 1]], np.arange(300) // 100
    values[rng.random(300) < 0.3, 0] = np.nan
    ranks = stats.rankdata(values, axis=0, nan_policy="omit")
    scores = stats.zscore(stats.norm.ppf((ranks - 0.5) / np.nanmax(ranks, axis=0)), nan_policy="omit")
    pooled = moment_test(values, study).moments.of((0, 2))
    parts = [scores[study == k] for k in (0, 2)]
    deviations = np.vstack([part - np.nanmean(part, axis=0) for part in parts])
    x, y = deviations[~np.isnan(deviations[:, 0])].T
    np.testing.assert_allclose(pooled.mean, np.nanmean(np.vstack(parts), axis=0))
    np.testing.assert_allclose(pooled.variance, np.nanvar(deviations, axis=0, ddof=2))
    assert pooled.correlation[0, 1] == pytest.approx(x @ y / np.sqrt((x @ x) * (y @ y)))


MARGINS = {
    "normal": lambda z, rng: z,
    "heavy-tailed": lambda z, rng: z / np.sqrt(rng.chisquare(2, (len(z), 1))),
    "rare events": lambda z, rng: 1.0 * (z > 2.4),
    "tied": lambda z, rng: np.round(z / 2),
    "mostly zero": lambda z, rng: np.maximum(z - 1.5, 0),
}


@pytest.mark.parametrize("margin", MARGINS)
def test_p_values_keep_their_level_for_a_cohort_of_25(margin):
    rng = np.random.default_rng(1)
    z = rng.normal(size=(25 * 1200, 8)) + rng.normal(size=(25 * 1200, 1))
    test = moment_test(MARGINS[margin](z, rng), np.arange(len(z)) // 25)
    p_values = np.array([test((k,), tuple(range(1000, 1000 + 1 + k % 8))).p_value for k in range(1000)])
    assert (p_values < 0.01).sum() <= stats.binom.isf(1e-4, 1000, 0.01)
    assert (p_values < 1e-5).sum() == 0


@pytest.mark.parametrize("together", [2, 3, 6, 9])
def test_the_shares_of_alpha_over_all_splits_add_up_to_the_studies_share(together):
    splits = [
        side for size in range(1, together) for side in combinations(range(together), size) if 0 in side
    ]
    assert sum(1 / choices(len(s), together - len(s), 20) for s in splits) == pytest.approx(together / 20)


def test_the_largest_p_value_wins_a_conflict():
    p_values = {((0,), (1,)): 0.01, ((0,), (2,)): 0.41, ((1,), (2,)): 0.89, ((0,), (1, 2)): 0.02}

    def test(left, right):
        return Comparison((9, 9), p_adjusted=p_values[left, right], likeness=p_values[left, right])

    linkage = np.array([[0, 1, 0.5, 2], [2, 3, 0.7, 3]])
    assert Grouping(test, 0.05, 0, lambda _: None).partition(linkage) == [(0,), (1, 2)]


def test_studies_that_the_dendrogram_interleaves_still_find_their_groups():
    study = np.repeat(range(6), [30, 30, 400, 400, 400, 400])
    values = np.random.default_rng(0).normal(size=(len(study), 6)) + 0.6 * (study % 2)[:, None]
    chain = np.array([[0, 1, 1, 2], [6, 2, 2, 3], [7, 3, 3, 4], [8, 4, 4, 5], [9, 5, 5, 6]], float)
    grouping = Grouping(moment_test(values, study), 1e-6, 0, lambda _: None)
    assert grouping.partition(chain) == [(0, 2, 4), (1, 3, 5)]
