import numpy as np
import pytest

from relate_harmonize.cohorts import Variable
from relate_harmonize.evaluation.scores import BLOCKS, Tally, baseline_guess, cell_sums, interval, metrics

SCORE = Variable("score")


def scored(variable, replicates):
    tally = Tally()
    for truth, guess, draws, person in replicates:
        tally.add(cell_sums(variable, truth, guess, draws, 0.0, person % BLOCKS))
    with np.errstate(all="ignore"):
        return {name: interval(views, name) for name, views in metrics(tally.views(), variable, 2.0).items()}


def test_metrics_equal_their_plain_definitions():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=300)
    guess, draws = 0.7 * truth + rng.normal(0.1, 0.5, 300), rng.normal(0.7 * truth, 0.6, (5, 300))
    found = scored(SCORE, [(truth, guess, draws, np.arange(300))])
    assert {name: each["estimate"] for name, each in found.items()} == pytest.approx(
        {
            "relative_error": np.linalg.norm(guess - truth) / np.linalg.norm(truth),
            "filled": 1,
            "mae": 2 * np.abs(guess - truth).mean(),
            "nrmse": np.sqrt(np.mean((guess - truth) ** 2)),
            "correlation": np.corrcoef(truth, guess)[0, 1],
            "standardized_bias": draws.mean() - truth.mean(),
            "bias": 2 * (draws.mean() - truth.mean()),
            "spread": draws.std() / truth.std(),
            "coverage": np.mean((draws.min(axis=0) < truth) & (truth < draws.max(axis=0))),
        }
    )


def test_a_category_is_scored_by_misclassification_and_an_empty_cell_costs_the_baseline():
    variable = Variable("dx", "nominal", levels=("CN", "MCI", "AD"))
    truth, guess = np.array([0.0, 1, 2, 2, 1]), np.array([0, 1, 2, 1, np.nan])
    found = scored(variable, [(truth, guess, np.empty((0, 5)), np.arange(5))])
    assert {name: each["estimate"] for name, each in found.items()} == pytest.approx(
        {"relative_error": 2 / 4, "filled": 4 / 5, "misclassification": 1 / 4}
    )


def test_perfect_draws_of_a_score_with_many_ties_have_the_expected_coverage():
    truth, *draws = np.random.default_rng(0).choice([0.0, 1, 2], (4, 50_000), p=[0.8, 0.15, 0.05])
    found = scored(SCORE, [(truth, draws[0], np.array(draws), np.arange(50_000))])
    assert found["coverage"]["estimate"] == pytest.approx(0.5, abs=0.01)


def test_intervals_cover_the_population_although_replicates_reuse_people_with_many_visits():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(100), 4)
    covered = naive = 0
    for _ in range(200):
        error = rng.normal(size=100)[person] + rng.normal(0, 0.3, 400)
        picks = [np.isin(person, rng.choice(100, 25, replace=False)) for _ in range(30)]
        replicates = [(np.zeros(100), error[p], np.empty((0, 100)), person[p]) for p in picks]
        found = scored(SCORE, replicates)["mae"]
        truth = 2 * np.sqrt(1.09 * 2 / np.pi)
        covered += found["ci_low"] < truth < found["ci_high"]
        each = [2 * np.abs(error[p]).mean() for p in picks]
        naive += abs(np.mean(each) - truth) < 2.05 * np.std(each, ddof=1) / np.sqrt(30)
    assert covered / 200 > 0.9
    assert naive / 200 < 0.65


def test_the_baseline_is_a_value_that_imputation_could_give():
    assert baseline_guess(SCORE, np.arange(100.0)) == 49.5
    assert baseline_guess(SCORE, np.array([0, 0, 0.5, 1, 0.5])) == 0.5
    assert baseline_guess(Variable("dx", "nominal"), np.array([0.0, 2, 2])) == 2
