import datetime as dt
import math

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relate_harmonize import HarmonizeError
from relate_harmonize.cohorts.formulas import compile_formula, evaluate

TABLE = pl.DataFrame(
    {
        "a": [7, None, 0],
        "b": [2.5, None, None],
        "two words": [1, 2, 3],
        "case": [1, 0, None],
        "visit": ["2", "10", "bl"],
        "smoker": ["Yes", "no", None],
        "dx": pl.Series(["CN", "AD", "MCI"], dtype=pl.Enum(["CN", "MCI", "AD"])),
        "birth": [dt.date(1950, 1, 1)] * 3,
        "date": [dt.date(2010, 1, 1), None, dt.date(1950, 1, 31)],
    }
)


def computed(text, table=TABLE):
    return evaluate(table, compile_formula(text, table.schema)).to_list()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a / 2", [3.5, None, 0]),
        ("'3' + '1'", [4, 4, 4]),
        ("A + B", [9.5, None, None]),
        ('"two words" * -1e20', [-1e20, -2e20, -3e20]),
        ("CASE WHEN a > 5 THEN 1 ELSE 0 END", [1, None, 0]),
        ("CASE a WHEN 7 THEN 'x' ELSE 'y' END", ["x", None, "y"]),
        ("CASE WHEN case = 1 THEN 5 ELSE 6 END", [5, 6, None]),
        ("IF(smoker = 'YES ', 1, 0)", [1, 0, None]),
        ("smoker = \u2018yes\u2019", [True, False, None]),
        ("COALESCE(b, a, 99)", [2.5, None, 0]),
        ("a IS NULL", [False, True, False]),
        ("a NOT IN (0, 1)", [True, None, False]),
        ("a BETWEEN 0 AND 6 OR b > 100", [False, None, True]),
        ("(a > 1) + (b > 1)", [2, None, None]),
        ("a / a > 0.5", [True, None, None]),
        ("ROUND(b)", [3, None, None]),
        ("ROUND(-1.005, 2)", [-1.01] * 3),
        ("dx >= 'mci'", [False, True, True]),
        ("visit > 3", [False, True, None]),
        ("visit = 'BL'", [False, False, True]),
        ("smoker LIKE 'y%'", [True, False, None]),
        ("a || '/' || b", ["7/2.5", None, None]),
        ("CAST(LEFT(visit, 1) || '5' AS TEXT)", ["25", "15", "b5"]),
        ("YEARS_BETWEEN(birth, date)", [60, None, 30 / 365.25]),
        ("date - birth", [21915, None, 30]),
        ("birth + a", [dt.date(1950, 1, 8), None, dt.date(1950, 1, 1)]),
        ("date > '2000-01-01' AND YEAR(birth) = 1950", [True, None, False]),
        ("date = DATE '2010-01-01'", [True, None, False]),
        (" + ".join(["a"] * 400), [2800, None, 0]),
    ],
)
def test_a_formula_means_what_its_writer_meant(text, expected):
    assert computed(text) == expected


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("a b", "double quotes"),
        ("a AS c", "alias"),
        ("a --b", "Comments"),
        ("a /* b */", "Comments"),
        ("SUM(a)", "one row"),
        ("a IN (SELECT x FROM t)", "subquery"),
        ("read_csv('x.csv')", "no function"),
        ("a ^ 2", "POWER"),
        ("a * 2,5", "decimal point"),
        ("a; b", "';'"),
        ("a = NULL", "IS NULL"),
        ("smokr = 'x'", "Did you mean 'smoker'"),
        ("dx = 'Dementia'", "no level"),
        ("smoker + 1", "needs a number"),
        ("date + birth", "adds dates"),
        ("date > '1/2/2000'", "2011-04-03"),
        ("ROUND(a, 1, 2)", "argument"),
        ("(" * 200 + "a" + ")" * 200, "nests"),
        ("ROUND(" * 20 + "a" + ")" * 20, "too involved"),
        ("", "Complete it"),
    ],
)
def test_what_polars_would_misread_is_refused_with_a_fix(text, hint):
    with pytest.raises(HarmonizeError, match=hint):
        computed(text)


arithmetic = st.recursive(
    st.sampled_from(["x", "y", "2", "0.5", "3.25"]),
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from("+-*"), inner),
        st.builds("{} / {}".format, inner, st.sampled_from(["x", "y", "2"])),
        st.builds("({})".format, inner),
        st.builds("- {}".format, inner),
        st.builds("abs({})".format, inner),
    ),
    max_leaves=8,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(arithmetic)
def test_arithmetic_agrees_with_python(text):
    (result,) = computed(text, pl.DataFrame({"x": [7], "y": [-1.5]}))
    assert math.isclose(result, eval(text, {"x": 7, "y": -1.5}), abs_tol=1e-9)
