from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import relate_harmonize as rh


@pytest.fixture(scope="module")
def opposed():
    """y rises with x in studies 1 and 2, and falls with it in 3 and 4. Studies 2 and 4 lack y."""
    rng = np.random.default_rng(0)
    study, x = np.repeat([1, 2, 3, 4], 100), rng.normal(size=400)
    y = np.where(study < 3, x, -x)
    frame = pl.DataFrame(
        {"study": study, "x": x, "y": np.where(study % 2, y + rng.normal(0, 0.1, 400), np.nan)}
    )
    return frame.with_columns(arm=pl.Series(np.where(study < 3, "up", "down"))), y


def error(imputed, y):
    return np.sqrt(((imputed.best_guess["y"].to_numpy() - y) ** 2).mean())


def test_groups_keep_unlike_donors_away(opposed):
    frame, y = opposed
    cohorts = rh.Cohorts.from_frame(frame.drop("arm"))
    grouped = rh.impute(cohorts, [[1, 2], [3, 4]])
    assert error(grouped, y) < 0.12 < 0.5 < error(rh.impute(cohorts), y)
    related = SimpleNamespace(groups=[["4", "3"], ["2", "1"]])
    assert_frame_equal(rh.impute(cohorts, groups=related).best_guess, grouped.best_guess)


def test_strata_of_any_column_are_imputed_apart(opposed):
    frame, y = opposed
    imputed = rh.impute(rh.Cohorts.from_frame(frame), within="arm")
    assert error(imputed, y) < 0.12
    assert imputed.errors.select("stratum", "donors").rows() == [("up", ["1"]), ("down", ["3"])]


def test_within_each_study_leaves_whole_study_gaps_empty(cohorts):
    imputed = rh.impute(cohorts, within="study", trees=5)
    assert imputed.best_guess["speed"].null_count() == 180
    assert imputed.best_guess["mmse"].null_count() == 0


def test_a_person_in_two_strata_still_gets_one_value(cohorts):
    filled = rh.impute(cohorts, within="months", targets="school", trees=5).draws(1)[0]
    assert filled.group_by("study", "participant").agg(pl.col("school").n_unique())["school"].max() == 1


@pytest.mark.parametrize("method", ["default", "missforest", "pmm"])
def test_the_study_as_a_predictor_captures_its_level(method):
    rng = np.random.default_rng(0)
    study = np.repeat([0, 1, 2], 100)
    y = 5.0 * study + rng.normal(size=300)
    frame = pl.DataFrame(
        {"study": study, "x": rng.normal(size=300), "y": np.where(np.arange(300) % 3, y, np.nan)}
    )
    errors = [
        error(rh.impute(rh.Cohorts.from_frame(frame), method=method, study_as_predictor=flag, trees=30), y)
        for flag in (True, False)
    ]
    assert errors[0] < 0.5 * errors[1]


def test_a_variable_is_filled_alike_whichever_others_are(cohorts):
    alone, together = (rh.impute(cohorts, targets=targets, trees=5) for targets in (["speed"], None))
    assert alone.best_guess["speed"].equals(together.best_guess["speed"])
    assert not alone.best_guess.equals(rh.impute(cohorts, targets=["speed"], trees=5, seed=1).best_guess)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "misforest"}, "Did you mean 'missforest'"),
        ({"targets": ["sped"]}, "Did you mean 'speed'"),
        ({"targets": ["remark"]}, "'remark' is text"),
        ({"predictors": ["seen"]}, "'seen' is date"),
        ({"groups": [["A", "B"]]}, "leaves out 'C'"),
        ({"groups": [["A", "B"], ["B", "C"]]}, "'B' more than once"),
        ({"groups": [["A", "B", "C", "D"]]}, "no study 'D'"),
        ({"groups": "study"}, "use within="),
        ({"within": "memory"}, "too many to impute within"),
        ({"trees": 0}, "trees is 0"),
        ({"seed": -1}, "seed is -1"),
    ],
)
def test_a_bad_setting_is_named_with_its_fix(cohorts, options, message):
    with pytest.raises(rh.HarmonizeError, match=message):
        rh.impute(cohorts, **options)


def test_best_guesses_are_not_taken_for_measurements(cohorts, gappy):
    with pytest.raises(rh.HarmonizeError, match="holds imputed values"):
        rh.impute(rh.impute(cohorts, targets="speed", trees=5).filled)
    with pytest.raises(rh.HarmonizeError, match="from_frame"):
        rh.impute(gappy)
