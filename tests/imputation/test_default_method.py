import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV

import relate_harmonize as rh
from relate_harmonize.simulate.workloads import CATEGORICAL, ONLY_IN, memory_cohorts


def impute(variables=None, categorical=(), **columns):
    frame = pl.DataFrame(columns, nan_to_null=True)
    return rh.impute(rh.Cohorts.from_frame(frame, variables=variables, categorical=categorical), trees=30)


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a, float) - np.asarray(b, float)) ** 2))


def hide(values, where):
    return np.where(where, np.nan, values)


def test_the_stated_errors_are_the_real_ones():
    truth, gaps = memory_cohorts(seed=3, scale=0.3)
    cohorts = rh.Cohorts.from_frame(gaps, participant="pid", categorical=CATEGORICAL)
    imputed = rh.impute(cohorts, targets=["t2", "t4", "t7"])
    for row in imputed.errors.iter_rows(named=True):
        name = row["variable"]
        cells = ((gaps.study == row["study"]) & gaps[name].isna()).to_numpy()
        real = rmse(imputed.best_guess[name].filter(cells), truth[name][cells]) / gaps[name].std()
        assert real == pytest.approx(row["error"], rel=0.1 if row["gap"] == "whole study" else 0.25)
    t4 = imputed.errors.filter(variable="t4", study="B").row(0, named=True)
    assert t4["flags"] == ["one donor study", "never observed with 't7', 't8', 't9'"]
    assert not {*ONLY_IN["A"], *ONLY_IN["B"]} & set(t4["predictors"])


def test_straight_lines_are_as_good_as_ridge_and_interactions_as_a_forest():
    rng = np.random.default_rng(0)
    x, hidden = rng.normal(size=(1200, 4)), np.arange(1200) >= 800
    for y, peer in (
        (x @ [1, 2, 3, 4], RidgeCV()),
        (x[:, 0] * x[:, 1], RandomForestRegressor(30, max_features=2)),
    ):
        y = y + rng.normal(0, 0.1, 1200)
        ours = impute(y=hide(y, hidden), **dict(zip("abcd", x.T, strict=True))).best_guess["y"].filter(hidden)
        peer = peer.set_params(**{k: 0 for k in peer.get_params() if k == "random_state"}).fit(
            x[:800], y[:800]
        )
        assert rmse(ours, y[800:]) < 1.1 * rmse(peer.predict(x[800:]), y[800:])


def test_a_persons_other_visits_inform_their_gap():
    rng = np.random.default_rng(0)
    person, hidden = np.repeat(np.arange(200), 4), np.arange(800) % 8 == 1
    y, kind = rng.normal(size=200)[person] + rng.normal(0, 0.2, 800), rng.integers(3, size=200)[person]
    kind = np.where(rng.random(800) < 0.03, 0, kind)
    filled = impute(
        participant=person,
        months=np.arange(800) % 4,
        y=hide(y, hidden),
        kind=hide(kind, hidden),
        categorical=["kind"],
    ).best_guess.filter(hidden)
    assert rmse(filled["y"], y[hidden]) < 0.3
    assert (filled["kind"].to_numpy() == kind[hidden]).mean() > 0.88


def test_rates_of_change_in_other_variables_are_used():
    rng = np.random.default_rng(0)
    person, months = np.repeat(np.arange(300), 4), np.tile([0.0, 12, 24, 36], 300)
    slope = rng.normal(size=300)[person]
    x = rng.normal(0, 3, 300)[person] + slope * (months - 18) / 12 + rng.normal(0, 1, 1200)
    y, hidden = slope * (months - 18) / 12, person >= 200
    filled = impute(participant=person, months=months, x=x, y=hide(y, hidden)).best_guess["y"]
    # This visit's value and the person's mean alone would leave 0.68.
    assert rmse(filled.filter(hidden), y[hidden]) < 0.56


def test_what_is_computed_from_the_target_never_predicts_it():
    rng = np.random.default_rng(0)
    declared = [
        {"name": "y", "type": "continuous", "rate": "yes"},
        {"name": "double", "type": "continuous", "formula": "2 * y"},
    ]
    y = hide(rng.normal(size=600), rng.random(600) < 0.2)
    errors = impute(declared, participant=np.arange(600) // 3, months=np.arange(600) % 3, y=y).errors
    assert errors["predictors"].to_list() == [["months"]]
    assert errors["error"][0] > 0.95 * errors["baseline"][0]


def test_a_formula_whose_inputs_cannot_be_filled_is_imputed_itself():
    rng = np.random.default_rng(0)
    age = rng.uniform(60, 90, 200)
    declared = [
        {"name": "born", "type": "continuous", "role": "carry"},
        {"name": "age", "type": "continuous", "formula": "2020 - born"},
    ]
    imputed = impute(declared, born=hide(2020 - age, np.arange(200) < 20), x=age + rng.normal(size=200))
    assert imputed.best_guess["born"].null_count() == 20
    assert rmse(imputed.best_guess["age"][:20], age[:20]) < 2


def test_many_studies_with_different_overlaps_each_use_what_they_have():
    rng = np.random.default_rng(0)
    study = np.repeat(np.arange(10), 80)
    x = rng.normal(size=(800, 1)) + rng.normal(0, 0.5, (800, 10))
    lacks = (np.arange(10) == study[:, None]) | (np.arange(10) == (study[:, None] + 3) % 10)
    gaps = hide(x, lacks | (rng.random(x.shape) < 0.05))
    imputed = impute(study=study, **{f"x{k}": column for k, column in enumerate(gaps.T)})
    # The best possible, from eight of the others, is 0.53.
    assert rmse(imputed.best_guess.drop("study").to_numpy()[lacks], x[lacks]) < 0.58
    for row in imputed.errors.iter_rows(named=True):
        assert not {f"x{row['study']}", f"x{(int(row['study']) + 3) % 10}"} & set(row["predictors"])


def test_500_levels_work_as_predictor_and_as_target():
    rng = np.random.default_rng(0)
    code = np.r_[rng.integers(499, size=2999), 499]
    levels = [f"L{k}" for k in range(501)]
    y = rng.normal(size=500)[code] + rng.normal(0, 0.05, 3000)
    imputed = impute(
        [{"name": "clinic", "type": "nominal", "levels": "; ".join(levels)}],
        clinic=[None if row < 100 else levels[k] for row, k in enumerate(code)],
        north=code // 25 + rng.normal(0, 0.01, 3000),
        east=code % 25 + rng.normal(0, 0.01, 3000),
        y=hide(y, (np.arange(3000) // 100) == 1),
    )
    assert rmse(imputed.best_guess["y"][100:200], y[100:200]) < 0.45
    assert (
        np.mean([levels[k] == got for k, got in zip(code[:100], imputed.best_guess["clinic"], strict=False)])
        > 0.6
    )
    assert "L500" not in imputed.draws(1)[0]["clinic"]


def test_what_never_changes_is_carried_not_guessed():
    person = np.repeat(np.arange(30), 3)
    imputed = impute(participant=person, years=hide(person + 5.0, np.arange(90) % 3 == 2))
    assert imputed.best_guess["years"].to_list() == list(person + 5)
    assert set(imputed.status["years"]) == {"observed", "carried"}


def test_receivers_unlike_the_donors_and_mostly_missing_variables_are_flagged():
    rng = np.random.default_rng(0)
    study = np.repeat(["young", "old"], 200)
    age = np.r_[rng.uniform(40, 60, 200), rng.uniform(55, 85, 200)]
    y = hide(age + rng.normal(size=400), (study == "old") | (rng.random(400) < 0.5))
    flags = dict(impute(study=study, age=age, y=y).errors.select("study", "flags").iter_rows())
    assert flags["old"] == ["one donor study", "outside the donors' range of 'age'"]
    assert flags["young"] == ["over 40% missing"]


def test_studies_with_nothing_in_common_get_the_mean_and_a_flag():
    x, first = np.random.default_rng(0).normal(10, 1, 200), np.arange(200) < 100
    imputed = impute(study=first, a=hide(x, first), b=hide(x, ~first))
    assert imputed.best_guess["a"][:100].to_numpy() == pytest.approx(x[100:].mean(), abs=0.05)
    assert all("no predictor" in flags for flags in imputed.errors["flags"].to_list())


def test_the_display_shows_no_participant(gappy):
    cohorts = rh.Cohorts.from_frame(gappy.with_columns(participant="secret" + pl.col("participant")))
    imputed = rh.impute(cohorts, targets="speed", trees=5)
    for shown in (repr(imputed), imputed._repr_html_()):
        assert "speed" in shown
        assert "secret" not in shown


def test_the_stated_error_allows_for_predictors_that_go_missing_with_the_target():
    rng = np.random.default_rng(0)
    (a, b), hidden = rng.normal(size=1000) + rng.normal(0, 0.3, (2, 1000)), np.arange(1000) < 300
    errors = impute(a=hide(a, hidden), b=hide(b, hidden), x=rng.normal(size=1000)).errors
    assert errors["error"].to_list() == pytest.approx([1, 1], abs=0.1)


def test_a_wide_table_is_filled_from_its_strongest_predictors():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 1)) * (np.arange(150) % 10 == 0) + rng.normal(0, 0.5, (600, 150))
    gaps = hide(x, rng.random(x.shape) < 0.25)
    cohorts = rh.Cohorts.from_frame(pl.DataFrame(gaps))
    imputed, hidden = rh.impute(cohorts, targets="column_0", trees=10), np.isnan(gaps[:, 0])
    # The best possible is 0.52, and the mean gives 1.12.
    assert rmse(imputed.best_guess["column_0"].filter(hidden), x[hidden, 0]) < 0.62
    assert imputed.draws(1)[0]["column_0"].filter(hidden).std() == pytest.approx(1.12, rel=0.2)


def test_a_category_that_hinges_on_an_uncollected_input_follows_its_imputed_values():
    rng = np.random.default_rng(0)
    sbp = rng.normal(130, 15, 400)
    frame = pl.DataFrame({"study": ["A", "B"] * 200, "sbp": sbp, "dbp": 0.66 * sbp + rng.normal(0, 5, 400)})
    frame = frame.with_columns(pl.when(study="A").then("dbp"))
    high = [{"name": "high", "type": "integer", "formula": "IF(sbp >= 140 OR dbp >= 90, 1, 0)"}]
    imputed = rh.impute(rh.Cohorts.from_frame(frame, variables=high))
    for table in (imputed.best_guess, *imputed.draws(2)):
        assert (table["high"] == ((table["sbp"] >= 140) | (table["dbp"] >= 90))).all(ignore_nulls=False)
