import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import relate_harmonize as rh


@pytest.fixture(scope="module")
def fitted(truth):
    return rh.CohortImputer(trees=10).fit(truth.filter(pl.col("study") != "A"))


def test_it_passes_scikit_learns_checks():
    results = check_estimator(rh.CohortImputer(trees=2), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


def test_a_new_study_is_filled_without_refitting(fitted, gappy, truth):
    new = gappy.filter(study="A")
    filled = fitted.transform(new)
    assert filled.schema == new.schema
    assert filled.drop("speed", "mmse", "cdr").equals(new.drop("speed", "mmse", "cdr"))
    assert ((filled["speed"] - truth["speed"][:180]) ** 2).mean() ** 0.5 < 0.7 * truth["speed"].std()
    assert set(filled["cdr"]) <= {0, 0.5, 1, 2, 3}


def test_people_are_filled_alike_alone_or_together(fitted, gappy):
    together = fitted.transform(gappy)
    for start in (0, 183, 537):
        alone = fitted.transform(gappy[start : start + 3])
        assert np.allclose(alone["speed"], together["speed"][start : start + 3])
        assert alone["dx", "school"].equals(together["dx", "school"][start : start + 3])


def test_one_row_with_an_unseen_level_keeps_it(fitted, truth):
    row = truth[:1].with_columns(dx=pl.lit("Lewy"), speed=None, school=None, mmse=27.5)
    filled = fitted.transform(row).row(0, named=True)
    assert (filled["dx"], filled["mmse"]) == ("Lewy", 27.5)
    assert 20 < filled["speed"] < 80
    assert filled["school"] in ("long", "short")


def test_pandas_keeps_its_index_and_works_in_a_pipeline():
    x = np.random.default_rng(0).normal(size=100)
    frame = pd.DataFrame(
        {"a": x, "b": np.where(np.arange(100) % 4, 2 * x, np.nan)}, index=np.arange(100)[::-1]
    )
    pipeline = make_pipeline(rh.CohortImputer(trees=5), LinearRegression()).fit(frame, x)
    filled = pipeline[0].transform(frame)
    assert filled.index.equals(frame.index)
    assert np.allclose(filled["b"], 2 * x, atol=0.02)
    assert frame["b"].isna().sum() == 25


def test_text_in_a_number_column_is_refused(fitted, truth):
    with pytest.raises(rh.HarmonizeError, match="'speed' holds 'fast'"):
        fitted.transform(truth[:1].with_columns(speed=pl.lit("fast")))


def test_pandas_columns_keep_their_types_categories_and_values():
    x = np.linspace(0, 1, 120)
    whole = pd.DataFrame(
        {
            "x": x,
            "grade": pd.cut(x, 3, labels=["low", "mid", "high"]),
            "bin": pd.cut(x, 2),
            "code": pd.Categorical(np.where(x > 0.5, 1, 2), [2, 1]),
            "flag": pd.array(x > 0.5, "boolean"),
            "count": pd.array(np.where(x > 0.5, 7, 3), "Int16"),
            "when": pd.to_datetime(np.where(x > 0.5, "2020-01-02 10:30", None)),
            "word": np.where(x > 0.5, "up", "down").astype(object),
        },
        index=[5] * 120,
    ).astype({"word": object})
    gappy = whole.copy()
    gappy.iloc[[10, 110], ~whole.columns.isin(["x", "when"])] = None
    imputer = rh.CohortImputer(trees=10).fit(gappy)
    pd.testing.assert_frame_equal(imputer.transform(gappy), whole)
    pd.testing.assert_frame_equal(imputer.transform(gappy.iloc[[10]]), whole.iloc[[10]])


def test_a_fill_that_the_columns_type_cannot_hold_widens_it():
    x = np.linspace(0, 1, 120)
    table = pl.DataFrame({"x": x, "side": np.where(x > 0.5, "up", "down"), "n": np.where(x > 0.5, 300, 3)})
    new = pl.DataFrame(
        [(0.1, "down", 3), (0.9, None, None)],
        {"x": pl.Float64, "side": pl.Enum(["down"]), "n": pl.Int8},
        orient="row",
    )
    assert rh.CohortImputer(trees=10).fit(table).transform(new).rows() == [(0.1, "down", 3), (0.9, "up", 300)]


def test_other_columns_than_those_fitted_are_refused(fitted, truth):
    with pytest.raises(rh.HarmonizeError, match="columns that fit saw"):
        fitted.transform(truth[truth.columns[:-1]])


def test_a_level_in_another_case_predicts_as_the_fitted_one_does():
    imputer = rh.CohortImputer().fit(
        pl.DataFrame({"sex": ["Male", "Female"] * 50, "cm": [178.5, 165.5] * 50})
    )
    filled = imputer.transform(pl.DataFrame({"sex": ["MALE", "female"], "cm": [None, None]}))
    assert filled["cm"].to_list() == [178.5, 165.5]
