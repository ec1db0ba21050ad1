import datetime as dt
import math
from decimal import ROUND_HALF_UP, Decimal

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


@pytest.mark.parametrize(
    "text", ["x - y", "x + y", "x * 100", "x / 10", "x * 49 / 49", "(x - y) * 10", "ROUND(x * 10) / 10"]
)
def test_results_and_cut_offs_are_those_of_decimal_arithmetic(text):
    pairs = [(Decimal(x) / 100, Decimal(x - apart) / 100) for x in range(1, 1500, 7) for apart in (50, -30)]
    names = {"ROUND": lambda number: number.quantize(1, ROUND_HALF_UP)}
    exact = [eval(text, {"x": x, "y": y, **names}) for x, y in pairs]
    table = pl.DataFrame(
        [[*map(float, pair), float(e)] for pair, e in zip(pairs, exact, strict=True)],
        list("xye"),
        orient="row",
    )
    assert computed(text, table) == table["e"].to_list()
    assert computed(f"FLOOR({text})", table) == [math.floor(e) for e in exact]
    assert computed(f"CEIL({text})", table) == [math.ceil(e) for e in exact]
    for test in ("= e", ">= e", "<= e", "IN (e, 1e6)", "> e - 0.000001", "<> e + 0.000001"):
        assert all(computed(f"{text} {test}", table))
    for test in ("<> e", "> e", "< e"):
        assert not any(computed(f"{text} {test}", table))


def test_long_ids_and_tiny_numbers_stay_apart():
    table = pl.DataFrame({"id": [123456789012345, 123456789012346], "p": [1e-15, 2e-15]})
    assert computed("id + 0 = 123456789012345", table) == [True, False]
    assert computed("id + 0", table) == table["id"].to_list()
    assert computed("p * 2 > 3e-15", table) == [False, True]
    assert computed("p * 2", table) == [2e-15, 4e-15]


def test_whole_years_and_months_turn_on_the_anniversary():
    births = [dt.date(1947, 1, 1) + dt.timedelta(days) for days in range(0, 1461, 8)]
    days = [round(years * 365.25) + off for years in (0, 1, 18, 65) for off in (-31, -2, -1, 0, 1, 2, 29)]
    pairs = [(birth, birth + dt.timedelta(later)) for birth in births for later in days]
    table = pl.DataFrame(pairs, ["birth", "date"], orient="row")
    months = [12 * (b.year - a.year) + b.month - a.month - (b.day < a.day) for a, b in pairs]
    assert computed("FLOOR(MONTHS_BETWEEN(birth, date))", table) == months
    assert computed("FLOOR(YEARS_BETWEEN(birth, date))", table) == [m // 12 for m in months]
    assert computed("YEARS_BETWEEN(birth, date) >= 65", table) == [m >= 780 for m in months]
    years = [(b - a).days / 365.25 for a, b in pairs]
    assert computed("YEARS_BETWEEN(birth, date)", table) == pytest.approx(years, abs=0.004)


def test_rounding_error_is_dropped_at_any_size():
    table = pl.DataFrame({"x": [1.1]})
    assert computed("x * 1e8", table) == [110_000_000]
    assert computed("x * 3e-9", table) == [3.3e-9]
