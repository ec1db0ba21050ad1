import numpy as np
import pandas as pd
import polars as pl
import pytest

from relate_harmonize import Cohorts, HarmonizeError, Variable
from relate_harmonize.cohorts.derived import derive
from relate_harmonize.cohorts.status import STATUS

VISITS = pl.DataFrame(
    {
        "site": ["B", "B", "A", "B"],
        "id": [1, 1, 1, 1],
        "t": [12, 0, 0, 6],
        "sex": ["F", None, "M", "F"],
        "weight": [80.0, 60.0, 70.0, None],
        "births": [1, None, None, 1],
    }
)
DECLARED = [
    {"name": "sex", "type": "nominal", "levels": ["M", "F", "X"], "scope": "participant"},
    {"name": "weight", "type": "continuous", "rate": True},
    {"name": "births", "type": "integer", "applies": "sex = 'F'"},
    {"name": "bmi", "type": "continuous", "formula": "weight / 4", "max": 40},
    {"name": "heavy", "type": "nominal", "levels": "no; yes", "formula": "IF(bmi > 19, 'yes', 'no')"},
]


def wrapped(variables=DECLARED, df=VISITS):
    return Cohorts.from_frame(df, study="site", participant="id", time="t", variables=variables)


def imputing(cohorts, name, row, value):
    frame = cohorts.frame.with_columns(cohorts.frame[name].clone().scatter(row, value))
    status = cohorts.status.with_columns(cohorts.status[name].clone().scatter(row, "imputed"))
    return derive(frame, status, cohorts.variables)


def test_from_frame_keeps_the_row_order_and_infers_types_and_status():
    cohorts = wrapped(None, VISITS.to_pandas())
    assert cohorts.frame.columns == ["study", "participant", "months", "sex", "weight", "births"]
    assert cohorts.frame["months"].to_list() == [12, 0, 0, 6]
    assert [variable.type for variable in cohorts.variables.values()] == ["nominal", "integer", "integer"]
    assert cohorts.status["births"].to_list() == ["observed", "missing", "not_collected", "observed"]
    assert (cohorts.order.tolist(), cohorts.person_index.tolist()) == ([2, 1, 3, 0], [1, 1, 0, 1])


def test_declarations_may_be_dicts_a_frame_or_variables():
    first = wrapped()
    assert first.frame.drop("study", "participant", "months").rows() == [
        ("F", 80, 1, 20, "yes", pytest.approx(20 / 12)),
        ("F", 60, None, 15, "no", None),
        ("M", 70, None, 17.5, "no", None),
        ("F", None, 1, None, None, None),
    ]
    assert first.status["births"][2] == "not_applicable"
    sheet = pd.DataFrame([{**DECLARED[0], "levels": "M; F; X"}, *DECLARED[1:]])
    for declared in (sheet, first.variables, list(first.variables.values())):
        again = wrapped(declared)
        assert again.frame.equals(first.frame)
        assert again.variables == first.variables


@pytest.mark.parametrize(
    ("declared", "hint"),
    [
        ({"name": "weight", "type": "continuous", "max": 75}, r"'weight'.*above 75.*row 1"),
        ({"name": "sex", "type": "nominal", "levels": "F; X"}, "'M' in row 3"),
        ({"name": "weight", "type": "continuous", "scope": "participant"}, "differs between"),
        ({"name": "wieght", "type": "continuous"}, "Did you mean 'weight'"),
        ({"name": "weight", "type": "real"}, "row 1, type"),
        ({"name": "weight", "tpye": "continuous"}, "Did you mean 'type'"),
        ({"name": "z", "type": "integer", "formula": "weight / 3"}, "cannot take"),
        ("weight", "declares no variable"),
    ],
)
def test_data_that_break_a_declaration_are_refused(declared, hint):
    with pytest.raises(HarmonizeError, match=hint):
        wrapped([declared])


def test_pandas_categories_keep_their_levels_and_order_there_and_back():
    df = pd.DataFrame(
        {
            "stage": pd.Categorical(["AD", None, "CN"], ["CN", "MCI", "AD"], ordered=True),
            "cdr": pd.Categorical([0.5, 0, 0], [0, 0.5, 1], ordered=True),
            "arm": pd.Categorical(["b", "a", "NA"]),
            "band": pd.cut([1, 5, 9], [0, 4, 10]),
        }
    )
    cohorts = Cohorts.from_frame(df)
    assert [(v.type, v.levels) for v in cohorts.variables.values()] == [
        ("ordinal", ("CN", "MCI", "AD")),
        ("ordinal", (0, 0.5, 1)),
        ("nominal", ("NA", "a", "b")),
        ("ordinal", ("(0, 4]", "(4, 10]")),
    ]
    np.testing.assert_array_equal(cohorts.matrix(list(df)), [[2, 1, 2, 0], [np.nan, 0, 1, 1], [0, 0, 0, 1]])
    pd.testing.assert_frame_equal(
        cohorts.to_pandas()[["stage", "arm"]], df[["stage", "arm"]], check_categorical=False
    )
    assert [cohorts.to_pandas()[name].cat.ordered for name in ("stage", "arm")] == [True, False]


@pytest.mark.parametrize(
    ("df", "hint"),
    [
        (pl.DataFrame({"x": [1.0, np.inf]}), "'x' holds inf in row 2"),
        (pl.DataFrame({"study": ["A", None]}), "empty in row 2"),
        (pl.DataFrame({"x": [*map(str, range(50)), "<5"]}), "'<5'"),
        (pl.DataFrame({"x": []}), "no rows"),
    ],
)
def test_a_bad_frame_is_refused(df, hint):
    with pytest.raises(HarmonizeError, match=hint):
        Cohorts.from_frame(df)


def test_formulas_and_rates_follow_an_imputed_input_and_stay_in_range():
    frame, status = imputing(wrapped(), "weight", 3, 200.0)
    assert frame.select("bmi", "heavy").row(3) == (40, "yes")
    assert frame["weight_rate"].to_list() == [-20, None, None, pytest.approx(140 / 6)]
    assert status["weight_rate"].to_list() == ["imputed", "not_applicable", "not_applicable", "imputed"]
    assert status["heavy"].to_list() == ["observed"] * 3 + ["imputed"]
    assert set(status.dtypes) == {STATUS}


def test_an_imputed_condition_blanks_gaps_but_no_recorded_value():
    frame, status = imputing(wrapped(), "sex", [0, 1], "M")
    assert frame["births"].to_list() == [1, None, None, 1]
    assert status["births"].to_list()[:2] == ["observed", "not_applicable"]


def test_derive_can_be_limited_and_changes_nothing_twice():
    cohorts = wrapped()
    frame, status = derive(cohorts.frame, cohorts.status, cohorts.variables)
    assert frame.equals(cohorts.frame)
    assert status.equals(cohorts.status)
    frame, _ = derive(
        frame.with_columns(pl.col("weight").fill_null(8)), status, cohorts.variables, only=["bmi"]
    )
    assert frame.select("bmi", "heavy").row(3) == (2, None)


def test_a_filter_takes_sql_and_leaves_out_bounds_that_cannot_answer_it():
    assert wrapped().filter("study = 'B' AND weight >= 70").frame["months"].to_list() == [12]
    bounded = Cohorts.from_frame(pl.DataFrame({"x": [">50", "10", "90"]}), variables=[Variable("x")])
    assert bounded.mask("x < 60").to_list() == [False, True, False]
    assert bounded.mask("x > 50").to_list() == [True, False, True]
    for bad in ("x", "x > 1000 AND x < 0", pl.col("x")):
        with pytest.raises(HarmonizeError):
            bounded.filter(bad)


def test_selecting_drops_formulas_whose_inputs_are_gone_but_remembers_their_source():
    selected = wrapped().select(["bmi", "heavy", "weight_rate"])
    assert (selected.variables["bmi"].formula, selected.variables["bmi"].derived_from) == (None, ("weight",))
    assert derive(selected.frame, selected.status, selected.variables)[0].equals(selected.frame)


def test_rate_columns_of_a_frame_are_recognized():
    again = Cohorts.from_frame(wrapped().frame)
    assert again.variables["weight_rate"].rate_of == "weight"


def test_missing_marks_and_padding_make_no_levels_of_their_own():
    frame = pl.DataFrame({"smokes": ["No ", "No", "?", "NA", "Yes"]})
    cohorts = Cohorts.from_frame(frame, categorical=None)
    assert cohorts.frame["smokes"].to_list() == ["No", "No", None, None, "Yes"]


def test_a_column_named_like_a_pattern_is_refused():
    with pytest.raises(HarmonizeError, match="pattern"):
        Cohorts.from_frame(pl.DataFrame({"^a$": [1], "a": [2]}))


def test_genotypes_that_differ_only_in_case_are_never_merged():
    frame = pl.DataFrame({"snp": ["AA", "Aa", "aa", "AA"]})
    assert Cohorts.from_frame(frame).variables["snp"].levels == ("AA", "Aa", "aa")
    with pytest.raises(HarmonizeError, match="'snp' has codes that differ only in case"):
        Cohorts.from_frame(frame, variables=[{"name": "snp", "type": "nominal"}])


def test_a_frame_typed_in_another_case_gives_the_same_table():
    clean = {"study": [*"AAAB"], "participant": [1, 2, 3, 1], "sex": ["Male", "Male", "Male", "Female"]}
    typed = {"Study": [*"AAaB"], "PARTICIPANT": [1, 2, 3, 1], "sex": ["Male", "male ", "Male", "Female"]}
    first, second = (
        Cohorts.from_frame(pl.DataFrame(one | {"snp": ["AA", "Aa", "aa", "AA"]})) for one in (clean, typed)
    )
    assert first.frame.equals(second.frame)
    assert second.frame["snp"].to_list() == ["AA", "Aa", "aa", "AA"]
