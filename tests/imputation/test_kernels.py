"""Each fast piece beside a plain version."""

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import RandomForestRegressor

import relate_harmonize as rh
from relate_harmonize import Variable
from relate_harmonize.imputation.domain import Domain
from relate_harmonize.imputation.gaussian import Gaussian
from relate_harmonize.imputation.history import Persistence
from relate_harmonize.imputation.sample import Sample


def people(visits, rng):
    person = np.repeat(np.arange(len(visits)), visits)
    months = np.concatenate([np.sort(rng.uniform(0, 60, count)) for count in visits])
    return Sample(person % 1, person, person, months)


@pytest.mark.parametrize("seed", range(3))
def test_completing_a_row_gives_the_conditional_mean(seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(5, 8))
    gaussian, x = Gaussian(rng.normal(size=5), root @ root.T), rng.normal(size=(30, 5))
    x[rng.random(x.shape) < 0.4] = np.nan
    for row, completed in zip(x - gaussian.mean, gaussian.completed(x), strict=True):
        seen, cov = ~np.isnan(row), gaussian.covariance
        assert np.allclose(completed, cov[:, seen] @ np.linalg.solve(cov[np.ix_(seen, seen)], row[seen]))


def test_the_covariance_is_recovered_when_gaps_depend_on_another_column():
    x = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 5000)
    x[x[:, 0] > 0.7, 1] = np.nan
    fitted = Gaussian.fit(x)
    assert np.allclose(fitted.covariance, [[1, 0.7], [0.7, 1]], atol=0.07)
    assert np.allclose(fitted.mean, 0, atol=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_a_residual_is_predicted_from_the_persons_other_visits_only(seed):
    rng = np.random.default_rng(seed)
    sample = people(rng.integers(1, 8, 20), rng)
    z = np.where(rng.random(len(sample.person)) < 0.3, np.nan, rng.normal(size=len(sample.person)))
    cov = (
        0.3 + 0.5 * np.exp(-abs(np.subtract.outer(sample.months, sample.months)) / 12) + 0.2 * np.eye(len(z))
    )
    for row, found in enumerate(Persistence(0.3, 0.5, 12.0).expected(z, np.arange(len(z)), sample)):
        known = (sample.person == sample.person[row]) & ~np.isnan(z) & (np.arange(len(z)) != row)
        assert found == pytest.approx(cov[row, known] @ np.linalg.solve(cov[np.ix_(known, known)], z[known]))


def test_a_bootstrap_keeps_people_whole_and_studies_their_size():
    rng = np.random.default_rng(0)
    visits = rng.integers(1, 5, 40)
    base = people(visits, rng)
    base = Sample(base.person // 10, base.person, base.donor, base.months)
    rows, sample = base.resampled(rng)
    first = sample.starts[:-1]
    assert (np.diff(sample.starts) == visits[sample.donor[first]]).all()
    assert (np.bincount(sample.study[first]) == 10).all()
    assert (base.person[rows] == sample.donor).all()


@pytest.mark.parametrize(
    ("variable", "seen", "asked", "expected"),
    [
        (Variable("cdr"), [0, 0.5, 1, 2, 3] * 3, [-1, 0.3, 1.6, 9], [0, 0.5, 2, 3]),
        (Variable("cdr", levels=(0, 0.5, 1, 2, 3)), [0, 1], [2.2], [2]),
        (Variable("boxes"), np.arange(0, 18.5, 0.5), [3.3, 40], [3.5, 18]),
        (Variable("score", "integer", min=0, max=80), np.arange(10, 60), [-3, 70.4, 99], [0, 70, 80]),
        (Variable("score", "integer"), np.arange(10, 60), [-3, 99], [10, 59]),
        (Variable("level"), np.geomspace(0.2, 7, 50), [-1, 12.3456], [0.1, 12.3456]),
        (Variable("percent"), np.geomspace(20, 99.5, 50), [104], [100]),
        (Variable("change"), np.sin(np.arange(50)), [-3, 3], [-3, 3]),
    ],
)
def test_a_guess_becomes_the_nearest_possible_value(variable, seen, asked, expected):
    assert Domain.of(variable, np.array(seen, float)).snap(np.array(asked, float)).tolist() == expected


def test_the_published_method_matches_a_plain_missforest():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(500, 1)) + rng.normal(0, 0.5, (500, 4))
    gaps = rng.random(truth.shape) < [0.1, 0.2, 0.3, 0.4]
    x = np.where(gaps, np.nan, truth)
    plain = np.where(gaps, np.nanmedian(x, axis=0), x)
    for j in [0, 1, 2, 3] * 2:
        others, forest = (
            np.delete(plain, j, 1),
            RandomForestRegressor(50, max_features=2, min_samples_leaf=3, random_state=0),
        )
        plain[gaps[:, j], j] = forest.fit(others[~gaps[:, j]], plain[~gaps[:, j], j]).predict(
            others[gaps[:, j]]
        )
    cohorts = rh.Cohorts.from_frame(pl.DataFrame(x))
    ours = rh.impute(cohorts, method="missforest", sweeps=2).best_guess.drop("study").to_numpy()
    assert np.std((ours - truth)[gaps]) == pytest.approx(np.std((plain - truth)[gaps]), rel=0.03)
    assert np.corrcoef(ours[gaps], plain[gaps])[0, 1] > 0.97


def test_the_published_method_returns_the_sweep_before_the_change_rose(cohorts):
    steps = []
    options = {"method": "missforest", "trees": 5}
    stopped = rh.impute(cohorts, sweeps=30, progress=lambda done, *_: steps.append(done), **options)
    sweeps = max(steps) // 5
    assert 1 < sweeps < 30
    assert stopped.best_guess.equals(rh.impute(cohorts, sweeps=sweeps - 1, **options).best_guess)
