"""What every method promises."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal, assert_series_equal

import relate_harmonize as rh
from relate_harmonize.imputation import METHODS

FILLED = ["speed", "mmse", "cdr", "dx", "school"]


@pytest.fixture(scope="module", params=METHODS)
def impute(request):
    if request.param == "pypi_missforest":
        pytest.importorskip("missforest")
    # LightGBM's threads spin while they wait, which is slow beside other tests.
    threads = 1 if request.param == "pypi_missforest" else 3
    return partial(rh.impute, method=request.param, trees=10, sweeps=2, threads=threads, progress=False)


@pytest.fixture(scope="module")
def imputed(impute, cohorts):
    return impute(cohorts)


@pytest.fixture(scope="module")
def completed(imputed):
    return [imputed.best_guess, *imputed.draws(2)]


def table(**columns):
    return pl.DataFrame(columns, nan_to_null=True)


def test_every_gap_is_filled_and_marked_and_nothing_else_changes(cohorts, imputed, completed):
    for frame in completed:
        assert frame.schema == cohorts.frame.schema
        for column in cohorts.frame:
            assert_series_equal(frame[column.name].filter(column.is_not_null()), column.drop_nulls())
        assert not any(frame[name].has_nulls() for name in FILLED)
        assert_series_equal(frame["remark"], cohorts.frame["remark"])
    for name in FILLED:
        assert ((imputed.status[name] == "imputed") == cohorts.frame[name].is_null()).all()


def test_only_values_that_the_variable_can_take(completed):
    for frame in completed:
        assert set(frame["cdr"]) <= {0, 0.5, 1, 2, 3}
        assert frame["mmse"].is_between(0, 30).all()
        assert frame.group_by("study", "participant").agg(pl.col("school").n_unique())["school"].max() == 1


def test_draws_differ_and_the_first_ones_stay(imputed):
    two, three = imputed.draws(2), imputed.draws(3)
    assert not two[0].equals(two[1])
    assert_frame_equal(two[1], three[1], check_exact=True)


def test_shuffled_rows_and_other_threads_give_the_same_result(impute, gappy, imputed):
    order = np.random.default_rng(0).permutation(gappy.height)
    again = impute(rh.Cohorts.from_frame(gappy[order]), threads=1)
    assert_frame_equal(again.best_guess, imputed.best_guess[order], check_exact=True)
    assert_frame_equal(again.draws(1, threads=1)[0], imputed.draws(2)[0][order], check_exact=True)


def test_errors_name_the_donors_and_no_predictor_that_the_receiver_lacks(imputed):
    speed = imputed.errors.row(
        by_predicate=(pl.col("variable") == "speed") & (pl.col("study") == "A"), named=True
    )
    assert (speed["gap"], speed["cells"], speed["donors"]) == ("whole study", 180, ["B", "C"])
    assert speed["error"] > 0.2
    assert 0.6 < speed["baseline"] < 1.4
    in_b = imputed.errors.filter(study="B")["predictors"].explode().to_list()
    assert "memory" in in_b
    assert not {"dx", "remark", "seen"} & set(in_b)


def test_guesses_beat_the_mean(imputed, truth, gappy):
    if imputed.settings["method"] == "pypi_missforest":
        pytest.skip("it trains on its own placeholders, and so returns about the median")
    error = (imputed.best_guess["speed"] - truth["speed"]).filter(gappy["speed"].is_null())
    assert (error**2).mean() ** 0.5 < 0.8 * truth["speed"].std()


def test_a_variable_that_nobody_in_a_group_has_stays_empty(impute, gappy):
    cohorts = rh.Cohorts.from_frame(gappy.with_columns(nowhere=pl.lit(None, pl.Float64)))
    imputed = impute(cohorts, [["A"], ["B", "C"]])
    in_a = gappy["study"] == "A"
    assert set(imputed.status["speed"].filter(in_a)) == set(imputed.status["nowhere"]) == {"no_donor"}
    assert imputed.draws(1)[0]["speed"].is_null().equals(in_a)
    assert not imputed.best_guess["mmse"].has_nulls()
    assert imputed.plan.filter(variable="speed", study="A")["flags"].to_list() == [["no donor"]]


def test_a_table_without_gaps_comes_back_unchanged(impute, truth):
    cohorts = rh.Cohorts.from_frame(truth)
    imputed = impute(cohorts)
    assert_frame_equal(imputed.best_guess, cohorts.frame)
    assert_frame_equal(imputed.draws(1)[0], cohorts.frame)
    assert imputed.errors.is_empty()


def test_constant_and_collinear_columns_are_filled(impute):
    x = np.random.default_rng(0).normal(size=60)
    gap = np.where(np.arange(60) % 6, 0, np.nan)
    imputed = impute(rh.Cohorts.from_frame(table(x=x, twice=2 * x, again=x + gap, same=7.3 + gap[::-1])))
    for frame in (imputed.best_guess, *imputed.draws(1)):
        assert set(frame["same"]) == {7.3}
        assert frame["again"].is_finite().sum() == 60


def test_two_columns_and_five_people_are_enough(impute):
    cohorts = rh.Cohorts.from_frame(table(x=[1.1, 2.3, 2.9, 4.2, 5.4], y=[2.0, None, 6.1, 8.3, 9.9]))
    imputed = impute(cohorts)
    assert 2 <= imputed.best_guess["y"][1] <= 10
    assert not imputed.draws(2)[1]["y"].has_nulls()
    assert "under 30 donors" in imputed.errors["flags"][0]


def test_cells_that_cannot_exist_are_never_filled(impute):
    rng = np.random.default_rng(0)
    sex = rng.choice(["F", "M"], 120)
    births = np.where((sex == "F") & (rng.random(120) > 0.2), rng.poisson(2, 120), np.nan)
    declared = [{"name": "births", "type": "integer", "applies": "sex = 'F'"}]
    imputed = impute(
        rh.Cohorts.from_frame(table(sex=sex, births=births, x=rng.normal(size=120)), variables=declared)
    )
    assert set(imputed.status["births"].filter(sex == "M")) == {"not_applicable"}
    for frame in (imputed.best_guess, *imputed.draws(1)):
        assert (frame["births"].is_null().to_numpy() == (sex == "M")).all()


def test_rates_and_formulas_follow_the_filled_values(impute, gappy):
    declared = [
        {"name": "speed", "type": "continuous", "rate": "yes"},
        {"name": "total", "type": "continuous", "formula": "speed + mmse"},
    ]
    imputed = impute(rh.Cohorts.from_frame(gappy, variables=declared))
    for frame in (imputed.best_guess, *imputed.draws(1)):
        speed = frame["speed"].to_numpy().reshape(-1, 3)
        assert np.allclose(frame["speed_rate"].to_numpy().reshape(-1, 3)[:, 1:], np.diff(speed) / 12)
        assert np.allclose(frame["total"], frame["speed"] + frame["mmse"])


def test_only_the_targets_are_filled(impute, cohorts):
    imputed = impute(cohorts, targets=["speed"], predictors=["memory", "mmse"])
    assert_frame_equal(imputed.best_guess.drop("speed"), cohorts.frame.drop("speed"))
    assert_frame_equal(imputed.draws(1)[0].drop("speed"), cohorts.frame.drop("speed"))
    assert set(imputed.plan["predictors"].explode()) == {"memory", "mmse"}


def test_a_callback_can_cancel(impute, cohorts):
    def stop(done, total, label):
        if done:
            raise rh.Cancelled

    with pytest.raises(rh.Cancelled):
        impute(cohorts, progress=stop)
