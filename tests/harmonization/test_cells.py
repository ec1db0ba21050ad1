import datetime as dt
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pytest

import relate_harmonize as rh

from .maps import ID, cells_of, finding, make, one_column, rule, table, variable

CLEAN = "id,Weight,Città\n0870,70.5,Zürich\n870,81,Genève\n"
MESSY = {
    "semicolons and decimal commas": "id;Weight;Città\n0870;70,5;Zürich\n870;81;Genève\n".encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "title and empty rows": ("Export of 2020\n\n" + CLEAN.replace("\n", "\n,,\n")).encode(),
    "padded headers in another case": CLEAN.replace("id,Weight", " ID , weight").encode(),
}


@pytest.mark.parametrize("content", MESSY.values(), ids=MESSY)
def test_a_messy_file_gives_the_clean_table_and_ids_stay_distinct_text(tmp_path, content):
    (path := tmp_path / "study.csv").write_bytes(content)
    vmap = make(
        [variable("w"), variable("city", "nominal")], [ID, rule("w", "Weight"), rule("city", "Città")]
    )
    assert rh.harmonize(vmap, {"A": path}).frame.rows() == [
        ("A", "870", 81, "Genève"),
        ("A", "0870", 70.5, "Zürich"),
    ]
    assert path.read_bytes() == content


def test_text_after_100_000_numbers_is_neither_lost_nor_a_crash(tmp_path):
    (path := tmp_path / "long.csv").write_text("X,Y\n" + "1.5,1\n" * 100_000 + "refused,1\n>9,1\n")
    vmap, _ = one_column([])
    assert "'refused' in row 100002" in finding(vmap, {"A": path}, "unreadable")["message"]
    assert cells_of(vmap, {"A": path}, invalid="set_aside")[-3:] == [1.5, "invalid", 9]


@pytest.mark.parametrize(
    "cells", [["1.0", "2"], [1.0, 2.0], [1, 2], ["01", " 2 "], pl.Series([1, 2], dtype=pl.Float32)], ids=str
)
def test_the_code_1_matches_however_it_is_stored(cells):
    assert cells_of(*one_column(cells, "nominal", recode="1=Male; 2=Female")) == ["Male", "Female"]


def test_codes_too_long_for_a_float_stay_apart():
    made = one_column([900000000000207008, 900000000000207009], "text", recode="900000000000207008=a; *=b")
    assert cells_of(*made) == ["a", "b"]


def test_negative_and_fractional_codes_stay_apart():
    made = one_column([-128, 127, -1, None, 0], "text", recode="-128=a; 127=b; -1=c; 0=d")
    assert cells_of(*made) == ["a", "b", "c", "missing", "d"]
    assert cells_of(*one_column([0.5, 0.0], "text", recode="0=a; 0.5=b")) == ["b", "a"]


def test_codes_that_differ_only_as_text_stay_apart():
    recoded = one_column(["250.1", "250.10", "01", "1"], "nominal", recode="250.1=a; 250.10=b; 01=c; 1=d")
    assert cells_of(*recoded) == list("abcd")


def test_codes_in_a_csv_keep_their_spelling_where_it_matters(tmp_path):
    (path := tmp_path / "a.csv").write_text("X,Y\n01,0\n1,0\n-4,0\nNA,0\n300,0\n")
    for recode, expected in {
        "1=a; -4=b; *=c": ["a", "a", "b", "missing", "c"],
        "01=a; 1=b; NA=d; *=c": ["a", "b", "c", "d", "c"],
        "-4=b; *=*": ["01", "1", "b", "missing", "300"],
    }.items():
        assert cells_of(one_column([], "text", recode=recode)[0], {"A": path}) == expected


def test_true_and_false_are_1_and_0():
    assert cells_of(*one_column([True, False], "nominal", recode="1=yes; 0=no")) == ["yes", "no"]
    assert cells_of(*one_column(["TRUE", "false"], "integer")) == [1, 0]


@pytest.mark.parametrize("declared", [{"levels": "No; Yes"}, {}])
def test_spellings_of_a_level_are_one_level_and_marks_are_missing(declared):
    cells = ["No ", "no", "No", "Yes", "?", ".", "NA", "  "]
    assert cells_of(*one_column(cells, "nominal", declared)) == ["No"] * 3 + ["Yes"] + ["missing"] * 4


@pytest.mark.parametrize("recode", [None, "*=*", "NA=NA; None=None; ?="])
def test_a_declared_level_that_looks_missing_stays_a_level(recode):
    made = one_column(["NA", "None", "?"], "nominal", {"levels": "None; NA; EU"}, recode=recode)
    assert cells_of(*made) == ["NA", "None", "missing"]


@pytest.mark.parametrize(
    ("cells", "hint"),
    [
        (["03/04/2011", "05/06/2011"], "day or the month first"),
        (["03/04/35"], "two-digit year"),
        (["23-Apr-35"], "two-digit year"),
        (["25/12/2011", "12/25/2011"], "has the month first"),
        (["18720"], "excel, sas or stata"),
    ],
)
def test_a_date_that_reads_two_ways_asks_for_a_format(cells, hint):
    with pytest.raises(rh.HarmonizeError, match=f"(?s)'X'.*{hint}") as stopped:
        rh.harmonize(*one_column(cells, "date"), invalid="set_aside")
    assert "date_format" in str(stopped.value)


@pytest.mark.parametrize(
    ("cell", "date_format", "expected"),
    [
        *(
            (text, None, "2011-04-23")
            for text in ("2011-04-23", "2011-04-23T09:30:00Z", "2011/4/23", "20110423")
        ),
        *(
            (text, None, "2011-04-23")
            for text in ("23/04/2011", "4/23/2011 9:30 AM", "23.04.2011", "23APR2011")
        ),
        *(
            (text, None, "2011-04-23")
            for text in ("April 23rd, 2011", "23-Apr-2011", "40656", "23APR2011:09:30:00")
        ),
        *(
            (cell, None, "2011-04-23")
            for cell in (dt.date(2011, 4, 23), dt.datetime(2011, 4, 23, 23), 20110423.0)
        ),
        *(
            (text, None, "1935-04-15")
            for text in ("04/1935", "1935-04", "Apr 1935", "UNK-APR-1935", "1935-04-00")
        ),
        *((cell, None, "1935-07-01") for cell in ("/1935", "1935", 1935, 1935.0)),
        ("03/04/2011", "%d/%m/%Y", "2011-04-03"),
        ("3/4/2011 10:00", "%m/%d/%Y", "2011-03-04"),
        ("2011-04-03", "%m/%d/%Y", "2011-04-03"),
        ("03/04/55", "%d/%m/%y", "1955-04-03"),
        ("03/04/11", "%d/%m/%y", "2011-04-03"),
        ("04/1935", "%d/%m/%Y; %m/%Y", "1935-04-15"),
        (18720, "sas", "2011-04-03"),
        (12877, "Excel", "1935-04-03"),
    ],
)
def test_other_dates_are_read_and_partial_ones_take_the_middle(cell, date_format, expected):
    assert cells_of(*one_column([cell], "date", date_format=date_format)) == [dt.date.fromisoformat(expected)]


@pytest.mark.parametrize(
    "cell", ["2011-02-30", "31/02/2011", "9999-12-31", "-4", "99/99/9999", "soon", "1.5", "99999"]
)
def test_an_impossible_date_is_invalid(cell):
    assert cells_of(*one_column([cell], "date"), invalid="set_aside") == ["invalid"]


def test_a_variables_max_decides_the_century():
    born = one_column(["03/04/15"], "date", {"max": "1990-01-01"}, date_format="%d/%m/%y")
    assert cells_of(*born) == [dt.date(1915, 4, 3)]


def test_excels_own_dates_are_read(tmp_path):
    pl.DataFrame({"X": [dt.date(2011, 4, 3)], "Y": [1]}).write_excel(tmp_path / "a.xlsx")
    assert cells_of(one_column([], "date")[0], {"A": tmp_path / "a.xlsx"}) == [dt.date(2011, 4, 3)]


def test_age_counts_from_the_middle_of_a_partial_birth_date():
    source = table("dob date \n 04/1935 2005-04-15 \n /1935 2005-07-01")
    declared = [variable("birth", "date", role="helper"), variable("x", formula="YEARS_BETWEEN(birth, date)")]
    joined = make(declared, [rule("birth", "dob"), rule("date", "date")])
    in_rule = make([variable("x")], [rule("x", formula="(date - dob) / 365.25")])
    for vmap in (joined, in_rule):
        assert cells_of(vmap, {"A": source}) == pytest.approx([70, 70], abs=0.003)
    assert "birth" not in rh.harmonize(joined, {"A": source}).frame


def test_a_censored_value_is_its_bound_in_the_variables_unit():
    cohorts = rh.harmonize(
        *one_column([">1700", "< 0,5", "≤2", "9"], declared={"unit": "ng/mL"}, unit="pg/mL")
    )
    assert cohorts.frame["x"].to_list() == pytest.approx([1.7, 0.0005, 0.002, 0.009])
    assert cohorts.status["x"].to_list() == ["censored_above", "censored_below", "censored_below", "observed"]


@pytest.mark.parametrize(
    ("formula", "value", "status"),
    [
        ("tau / abeta", 0.2, "censored_below"),
        ("abeta / 100", 17, "censored_above"),
        ("CASE WHEN abeta < 980 THEN 1 ELSE 0 END", 0, "observed"),
        ("ABS(abeta - 2000)", None, "missing"),
        ("CASE WHEN abeta BETWEEN 1801 AND 1802 THEN 1 ELSE 0 END", 0, "censored_above"),
    ],
)
def test_a_formula_never_makes_a_bound_look_exact(formula, value, status):
    source = {"A": table("abeta tau \n >1700 340")}
    in_rule = make([variable("x")], [rule("x", formula=formula)])
    declared = [variable("abeta"), variable("tau"), variable("x", formula=formula)]
    for vmap in (in_rule, make(declared, [rule("abeta", "abeta"), rule("tau", "tau")])):
        cohorts = rh.harmonize(vmap, source)
        assert (cohorts.frame["x"][0], cohorts.status["x"][0]) == (value, status)


def test_a_bound_takes_an_interval_only_if_it_can_lie_in_no_other():
    made = one_column(
        [">1700", "<200", "<1000", ">900", "<980"], "nominal", recode="[0,980)=low; [980,inf)=high"
    )
    assert cells_of(*made, invalid="set_aside") == ["high", "low", "invalid", "invalid", "low"]


def test_a_bound_is_not_gathered_by_the_star_unless_it_lies_wholly_there():
    made = one_column([">1700", "<200", "<1000", ">900"], "nominal", recode="[0,980)=low; *=high")
    assert cells_of(*made, invalid="set_aside") == ["high", "low", "invalid", "invalid"]


def test_a_placeholder_date_can_be_a_missing_code():
    made = one_column([dt.datetime(1900, 1, 1), dt.datetime(2011, 4, 3)], "date", missing="1900-01-01")
    assert cells_of(*made) == ["missing", dt.date(2011, 4, 3)]


def test_missing_codes_apply_per_rule_and_to_a_formulas_inputs_but_not_its_result():
    source = table("a b \n -1 3 \n 2 3 \n 950 -1")
    rules = [
        rule("x", "a", missing="-1.0; [900,999]"),
        rule("y", "a"),
        rule("z", formula="a - b", missing="-1"),
    ]
    frame = rh.harmonize(make(list(map(variable, "xyz")), rules), {"A": source}).frame
    assert frame.drop("study").rows() == [(None, -1, None), (2, 2, -1), (None, 950, None)]


def test_user_missing_codes_of_spss_and_stata_are_missing(tmp_path):
    import pyreadstat

    spss = pd.DataFrame({"X": [1.0, 9.0, 97.0]})
    pyreadstat.write_sav(spss, tmp_path / "a.sav", missing_ranges={"X": [9, {"lo": 90, "hi": 99}]})
    pyreadstat.write_dta(
        pd.DataFrame({"X": [1.0, "a"]}), tmp_path / "a.dta", missing_user_values={"X": ["a"]}
    )
    sources = {"A": tmp_path / "a.sav", "B": tmp_path / "a.dta", "C": table("X \n .z")}
    assert cells_of(one_column([])[0], sources) == [1, "missing", "missing", 1, "missing", "missing"]


@pytest.mark.parametrize(
    ("made", "code", "example"),
    [
        (one_column([1, 7, 7], "nominal", recode="1=a"), "uncovered_code", "'7' in row 2 and 1 more"),
        (one_column(["a", "c", "c"], "nominal", {"levels": "a; b"}), "uncovered_code", "'c' in row 2"),
        (one_column([0.5, 4, 4], declared={"levels": "0; 0.5"}), "uncovered_code", "'4' in row 2"),
        (one_column([30, 31, -4], "integer", {"min": 0, "max": 30}), "out_of_range", "'31' in row 2"),
        (one_column([1.0, 1.7, 2.5], "integer"), "not_whole", "'1.7' in row 2"),
        (one_column(["1", "inf", "12 kg"]), "unreadable", "'12 kg' in row 3"),
        (one_column([1, 0, 0], formula="1 / X"), "not_finite", "'0' in row 2"),
        (one_column(["1", "a", "b"], formula="X + 1"), "unreadable", "'a' in row 2"),
    ],
)
def test_a_cell_that_does_not_fit_stops_harmonizing_until_it_is_set_aside(made, code, example):
    found = finding(*made, code)
    assert (found["severity"], found["row"], found["study"], found["count"]) == ("error", 2, "A", 2)
    assert example in found["message"]
    with pytest.raises(rh.HarmonizeError, match=f"rules row 2, x, A.*2 values.*{example}"):
        rh.harmonize(*made)
    assert cells_of(*made, invalid="set_aside")[1:] == ["invalid", "invalid"]


@pytest.mark.parametrize(
    ("recode", "expected"),
    [
        ("1=10; *=*", [10, 5, 9, "missing"]),
        ("1=10; 9=; *=", [10, "invalid", "missing", "missing"]),
        ("1=10 | *=0", [10, 0, 0, "missing"]),
        ("[0,5]=*; *=", [1, 5, "invalid", "missing"]),
        ("(-inf,5)=0; [5,9)=1; [9,inf)=2", [0, 1, 2, "missing"]),
        ('"1"="2"; *=', [2, "invalid", "invalid", "missing"]),
    ],
)
def test_a_recode_passes_on_gathers_or_sets_aside_other_values(recode, expected):
    assert cells_of(*one_column([1, 5, 9, None], "integer", recode=recode)) == expected


def test_the_order_is_filter_missing_codes_formula_recode_unit_range():
    source = table("X kind \n 1 a \n 3 a \n 9 a \n 60 a \n junk b")
    cells = {"where": "kind = 'a'", "missing": "9", "formula": "X * 2", "recode": "2=50; *=*", "unit": "in"}
    vmap = make([variable("x", unit="cm", max=200)], [rule("x", **cells)])
    assert cells_of(vmap, {"A": source}, invalid="set_aside") == [127, 15.24, "missing", "invalid"]


@pytest.mark.parametrize(
    ("source", "target", "value", "expected"),
    [
        ("lbs", "kg", 100, 45.359237),
        ("°F", "C", 98.6, 37),
        ("g/dl", "g/L", 14, 140),
        ("Mg/DL", "g/L", 100, 1),
        ("mcg/L", "ng/mL", 3, 3),
        ("µmol/L", "mmol/L", 88, 0.088),
        ("kg/m2", "kg/m²", 22, 22),
        ("kPa", "mm Hg", 16, 120.00985),
        ("days", "years", 730.5, 2),
        ("mEq/L", "mEq/L", 140, 140),
        ("IU/l", "IU/L", 30, 30),
        ("10^9/L", "10^9/L", 5, 5),
    ],
)
def test_units_convert(source, target, value, expected):
    assert cells_of(*one_column([value], declared={"unit": target}, unit=source)) == [pytest.approx(expected)]


def test_rounding_error_neither_breaks_a_limit_nor_a_whole_number():
    assert cells_of(*one_column([0.1], declared={"max": 0.3}, formula="X * 3")) == [0.3]
    assert cells_of(*one_column([0.57], "integer", formula="X * 100")) == [57]
    assert cells_of(*one_column([0.1], "nominal", formula="X * 3", recode="[0,0.3]=low; (0.3,1]=high")) == [
        "low"
    ]


def test_a_formula_reads_each_column_as_it_uses_it():
    source = {"A": table("a b sex \n 3 1 M \n 03 NA f \n _ _ _")}

    def computed(formula, type="continuous"):
        return cells_of(make([variable("x", type)], [rule("x", formula=formula)]), source)

    assert computed("a + b") == [4, "missing", "missing"]
    assert computed("a || '-' || SEX", "text") == ["3-M", "03-f", "missing"]
    assert computed("COALESCE(a, b)", "text") == ["3", "03", "missing"]
    assert computed("CASE WHEN sex = 'F' THEN 1 ELSE 0 END") == [0, 1, "missing"]
    assert computed("b = 'NA'", "integer") == [0, 1, "missing"]
    assert computed("2007", "integer") == [2007] * 3


def test_a_missing_input_that_falls_through_to_else_is_a_finding():
    formula, source = "IF(s >= 140 OR d >= 90, 1, 0)", {"A": table("s d \n _ 80 \n _ 95 \n 120 80 \n _ _")}
    in_rule = make([variable("x")], [rule("x", formula=formula)])
    assert cells_of(in_rule, source) == [0, 1, 0, "missing"]
    assert finding(in_rule, source, "unknown_condition")["count"] == 1


@pytest.mark.parametrize(
    "formula",
    [
        "IF(s >= 140 OR d >= 90, 1, 0)",
        "CASE WHEN S >= 140 THEN 1 WHEN d >= 90 THEN 1 ELSE 0 END",
        "CASE WHEN pregnant = 1 THEN 2 WHEN s >= 140 OR d >= 90 THEN 1 ELSE 0 END",
    ],
)
def test_a_variable_whose_branch_hinges_on_a_gap_is_missing(formula):
    source = {"A": table("s d p sex \n _ 80 0 F \n _ 95 0 F \n 120 80 _ M \n _ 80 _ M")}
    declared = [*map(variable, "sd"), variable("sex", "nominal"), variable("pregnant", applies="sex = 'F'")]
    rules = [rule("s", "s"), rule("d", "d"), rule("sex", "sex"), rule("pregnant", "p")]
    vmap = make([*declared, variable("x", formula=formula)], rules)
    assert cells_of(vmap, source) == ["missing", 1, 0, "missing"]


def test_a_value_that_does_not_apply_is_removed_and_counted():
    declared = [variable("sex", "nominal"), variable("x", "integer", applies="sex = 'F'")]
    made = (
        make(declared, [rule("sex", "sex"), rule("x", "X")]),
        {"A": table("sex X \n F 1 \n M 0 \n M _ \n _ _")},
    )
    assert cells_of(*made) == [1, "not_applicable", "not_applicable", "missing"]
    assert finding(*made, "not_applicable")["count"] == 1


def test_a_variables_formula_fills_only_where_no_rule_gives_a_value():
    declared = [variable("x", formula="w / POWER(h, 2)", max=80), variable("w"), variable("h")]
    vmap = make(declared, [rule("w", "w"), rule("h", "h"), rule("x", "bmi", study="A")])
    sources = {"A": table("w h bmi \n 80 2 21 \n 80 2 _"), "B": table("w h \n 60 2 \n _ 2 \n 60 0.2")}
    assert cells_of(vmap, sources, invalid="set_aside") == [21, 20, 15, "missing", "invalid"]
    assert finding(vmap, sources, "out_of_range")["sheet"] == "variables"
    assert rh.harmonize(vmap, sources, invalid="set_aside").variables["x"].derived_from == ("w", "h")


def test_until_decides_the_century():
    born = one_column(["03/04/15", "03/04/35"], "date", date_format="%d/%m/%y; until 1999")
    assert cells_of(*born) == [dt.date(1915, 4, 3), dt.date(1935, 4, 3)]


def test_two_digit_years_that_wrap_around_ask_for_the_century():
    born = one_column(["03/04/24", "03/04/35"], "date", date_format="%d/%m/%y")
    assert "until 1999" in finding(*born, "ambiguous_date")["message"]


@pytest.mark.parametrize("given", [{"source": "PTDOB"}, {"formula": "CAST(PTDOB AS DATE)"}])
def test_births_that_could_be_a_century_earlier_ask_for_it(given):
    vmap = make([variable("x", "date")], [rule("x", **given, date_format="%d/%m/%y")])
    assert (
        "until" in finding(vmap, {"A": table("PTDOB \n 03/04/12 \n 03/04/21")}, "ambiguous_date")["message"]
    )


def test_a_later_run_never_gives_a_two_digit_year_another_century(monkeypatch):
    class Later(dt.date):
        @classmethod
        def today(cls):
            return dt.date(2060, 1, 1)

    monkeypatch.setattr("relate_harmonize.cohorts.dates.dt", SimpleNamespace(**vars(dt) | {"date": Later}))
    assert cells_of(*one_column(["03/04/75"], "date", date_format="%d/%m/%y")) == [dt.date(1975, 4, 3)]
    with pytest.raises(rh.HarmonizeError, match="century"):
        cells_of(*one_column(["03/04/55"], "date", date_format="%d/%m/%y"))


@pytest.mark.parametrize(
    ("cells", "source", "target", "expected"),
    [
        ([12 * k for k in range(120)], "months", "years", list(range(120))),
        ([32, 98.6, 100.4], "degF", "degC", [0, 37, 38]),
        ([1.1, 1.15], "m", "cm", [110, 115]),
    ],
)
def test_converted_values_land_exactly_on_round_cut_offs(cells, source, target, expected):
    vmap, sources = one_column([str(cell) for cell in cells], declared={"unit": target}, unit=source)
    assert cells_of(vmap, sources) == expected


def test_an_integer_that_a_float_would_change_is_invalid():
    assert cells_of(*one_column([str(2**53 + 1)], "integer"), invalid="set_aside") == ["invalid"]


def test_a_pandas_index_of_periods_is_a_column_of_partial_dates():
    frame = pd.DataFrame({"Y": [1]}, index=pd.period_range("2011-01", periods=1, freq="M", name="X"))
    assert cells_of(one_column([], "date")[0], {"A": frame}) == [dt.date(2011, 1, 15)]
