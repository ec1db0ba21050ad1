import hashlib
import os

import numpy as np
import polars as pl
import pytest

import relate_harmonize as rh
from relate_harmonize.harmonization import open_studies, preview_rule
from relate_harmonize.harmonization.validating import table_schema

from .maps import DATE, ID, VISIT, finding, make, one_column, rule, table, variable

BAD_VARIABLES = [
    (variable("ok", "integer"), "bad_name"),
    (variable("Date", "date"), "bad_name"),
    (variable("a", "numeric"), "bad_value"),
    (variable("b", None), "empty_cell"),
    (variable("c", min=5, max=1), "bad_value"),
    (variable("d", min="low"), "bad_value"),
    (variable("e", "ordinal", levels="CN, MCI, AD"), "bad_levels"),
    (variable("f", levels="0; 0,5; 1"), "bad_levels"),
    (variable("g", "nominal", levels="No; no"), "bad_levels"),
    (variable("h", "nominal", rate="yes"), "bad_value"),
    (variable("i", formula="okk + 1"), "bad_formula"),
    (variable("j", formula="j + 1"), "bad_formula"),
    (variable("k", applies="ok + 1"), "bad_formula"),
    (variable("l", formula="months", scope="participant"), "bad_formula"),
]
BAD_RULES = [
    (rule("okay", "X"), "unknown_variable"),
    (rule(None, "X"), "empty_cell"),
    (rule("ok"), "source_or_formula"),
    (rule("ok", "X", formula="X"), "source_or_formula"),
    (rule("ok", formula="X Y"), "bad_formula"),
    (rule("ok", "X", where="SUM(X) > 1"), "bad_formula"),
    *(
        (rule("ok", "X", missing=text), "bad_list")
        for text in ("-4, -1", "-4 -1", "97-99", "<0", '"-4', "'-4; -1")
    ),
    (rule("ok", "X", recode="1=2; 1.0=3"), "duplicate_code"),
    (rule("ok", "X", recode="5=2; [0,9)=3"), "duplicate_code"),
    (rule("ok", "X", recode="[13,15]=1; [15,inf)=2"), "overlapping_intervals"),
    *(
        (rule("ok", "X", recode=text), "bad_recode")
        for text in ("1=2, 2=3", "1", "[9,0]=1", "[0,5,9)=1", "1,2=3")
    ),
    (rule("ok", "X", recode="1=one"), "bad_target"),
    (rule("ok", "X", unit="mg/dL"), "bad_unit"),
    (rule("ok", "X", unit="9**9**9"), "bad_unit"),
    *((rule("date", "X", date_format=text), "bad_date_format") for text in ("dd/mm/yyyy", "%d/%M/%Y")),
    (rule("ok", "X", keep="newest"), "bad_value"),
]


def test_every_error_of_a_map_is_reported_at_once_by_row():
    declared = [variable("ok", unit="mmol/L"), *(row for row, _ in BAD_VARIABLES)]
    vmap = make(
        declared, [row for row, _ in BAD_RULES], require="okk", max_missing=50, version=2, windw=3, tests="ok"
    )
    assert rh.check_map(vmap).table.filter(severity="error").select("sheet", "row", "code").rows() == [
        *(("variables", row, code) for row, (_, code) in enumerate(BAD_VARIABLES, 3)),
        *(("rules", row, code) for row, (_, code) in enumerate(BAD_RULES, 2)),
        *(("settings", row, "bad_value" if row == 5 else "bad_setting") for row in range(2, 7)),
    ]
    with pytest.raises(rh.HarmonizeError, match="check_map"):
        rh.harmonize(vmap, {"A": table("X \n 1")})


def test_an_error_in_levels_or_settings_does_not_crash_the_rest_of_the_check():
    vmap = make([variable("x", "ordinal", rate="yes")], [rule("x", "X")], min_tests=2)
    found = rh.check_map(vmap, table("X \n low")).table.filter(severity="error")
    assert found["code"].to_list() == ["bad_levels", "bad_setting"]


def test_an_unknown_header_is_an_error_and_one_with_x_is_the_users_own():
    assert "Did you mean 'missing'" in finding(*one_column([-4], mising="-4"), "unknown_header")["message"]
    assert rh.check_map(*one_column([4], x_checked_by="AB")).table.is_empty()
    assert finding(make([{"name": "x"}], [rule("x", "X")]), None, "missing_header")["column"] == "type"


def test_a_gap_between_intervals_and_a_rule_that_matches_nothing_name_their_row():
    assert finding(*one_column([1], recode="[0,8]=1; [10,12]=2"), "interval_gap")["severity"] == "warning"
    assert finding(*one_column([1], recode="[0,8]=1; [9,12]=2"), "interval_gap")["severity"] == "info"
    assert finding(*one_column([1], where="X = 2"), "no_values")["row"] == 2
    assert finding(*one_column(["1", "a"], where="X <> 2"), "unreadable_filter")["row"] == 2


def test_a_renamed_column_suggests_its_new_name_and_a_second_rule_covers_it():
    sources, rules = {"A": table("DX_CURRENT \n 1")}, [rule("x", "DXCURREN")]
    assert (
        "Did you mean 'DX_CURRENT'"
        in finding(make([variable("x")], rules), sources, "unknown_column")["message"]
    )
    assert rh.check_map(make([variable("x")], [*rules, rule("x", "DX_CURRENT")]), sources).ok


def test_a_table_pattern_must_match_one_file(tmp_path):
    for name in ("MMSE_01Jan2024.csv", "CDR_2023.csv", "CDR_2024.csv"):
        table("X Y \n 1 2").write_csv(tmp_path / name)
    assert rh.check_map(one_column([], table="MMSE_*.csv")[0], {"A": tmp_path}).table.is_empty()
    for pattern, code in [("CDR_*", "ambiguous_table"), (None, "ambiguous_table"), ("MSE", "unknown_table")]:
        assert finding(one_column([], table=pattern)[0], {"A": tmp_path}, code)["row"] == 2


def test_study_names_that_do_not_meet_are_reported(tmp_path):
    vmap, sources = one_column([1], study="AIBL")
    assert set(rh.check_map(vmap, sources).table["code"]) == {"study_without_rules", "unknown_study"}
    assert finding(vmap, {"AIBL": tmp_path / "absent.csv"}, "unreadable_source")["study"] == "AIBL"


@pytest.mark.parametrize(
    ("name", "stops"), [("Site2", True), ("Stie 2", True), ("Site 2, B", True), ("Site 3", False)]
)
def test_a_slip_in_a_study_name_does_not_let_the_star_rule_apply(name, stops):
    vmap = make([variable("x")], [rule("x", "X"), rule("x", "Y", study=name)])
    assert rh.check_map(vmap, {"Site 2": table("X Y \n 1 2")}).ok != stops


@pytest.mark.parametrize("factor", [2.2, 2.54, 10, 18, 1000, 1 / 2.2, 1, 1.4, 5])
def test_a_median_that_is_off_by_a_unit_factor_is_a_finding(factor):
    values = np.random.default_rng(0).normal(70, 12, (3, 300)) * np.array([[1], [1], [factor]])
    found = rh.check_map(
        one_column([])[0], {s: pl.DataFrame({"X": v}) for s, v in zip("ABC", values, strict=True)}
    )
    assert found.table.select("code", "study").rows() == (
        [] if factor in (1, 1.4, 5) else [("unit_mix_up", "C")]
    )


def test_a_forgotten_missing_code_is_suspected_and_shown_with_the_result():
    made = one_column([20, 30, -4, 25])
    assert finding(*made, "likely_missing_code")["count"] == 1
    assert "-4 stands apart" in repr(rh.harmonize(*made))
    assert rh.check_map(*one_column([-4, -2, 0, 3])).table.is_empty()


def test_a_rule_shows_its_source_values_beside_its_results():
    vmap, sources = one_column([1, 1, 2, -4, 7], "nominal", recode="1=M; 2=F", missing="-4")
    expected = [
        ("7", None, "invalid", 1),
        ("-4", None, "missing", 1),
        ("1", "M", "observed", 2),
        ("2", "F", "observed", 1),
    ]
    checked, previewed = rh.check_map(vmap, sources), preview_rule(vmap, sources, 2)
    assert checked.preview(2).drop("study", "file").rows() == expected
    assert previewed.values.equals(checked.preview(2))
    assert previewed.findings.equals(checked.table)
    assert preview_rule(*one_column(list(range(1000))), 2).values["rows"].sum() == 1000


def test_a_preview_respects_key_filters_and_sees_a_file_change(tmp_path):
    vmap = make([variable("x", max=9)], [rule("participant", "id", where="id <> 2"), rule("x", "x")])
    table("id x \n 1 5 \n 2 99").write_csv(path := tmp_path / "a.csv")
    studies = open_studies({"A": path})
    assert preview_rule(vmap, studies, 3).values["source"].to_list() == ["5"]
    assert preview_rule(vmap, studies, 2).values["source"].to_list() == ["(ids)"]
    table("id x \n 1 6 \n 2 99").write_csv(path)
    os.utime(path, (1, 1))
    assert preview_rule(vmap, studies, 3).values["source"].to_list() == ["6"]


def test_coverage_has_a_row_per_study_and_a_column_per_variable():
    vmap = make([variable("x"), variable("y")], [rule("x", "x", study="A; B"), rule("y", "x", study="B")])
    sources = {"A": table("x \n 1 \n _"), "B": table("x \n 1")}
    assert rh.check_map(vmap, sources).coverage.rows() == [("A", 0.5, None), ("B", 1, 1)]
    assert rh.check_map(vmap).coverage.rows() == [("A", 1, None), ("B", 1, 1)]


@pytest.fixture
def harmonized(tmp_path):
    (tmp_path / "old.csv").write_text(
        "id,visit,date,X\nP-77,m6,2010-07-01,\nP-77,bl,2010-01-01,secret\nP-9,bl,2010-01-01,4\n"
    )
    (tmp_path / "new.csv").write_text("id,visit,X2\nP-77,m6,8\n")
    declared = [variable("x", "integer", max=30), variable("twice", formula="2 * x")]
    vmap = make(declared, [ID, VISIT, DATE, rule("x", "X"), rule("x", "X2")])
    return rh.harmonize(vmap, {"A": tmp_path}, invalid="set_aside")


def test_any_cell_traces_to_its_file_row_and_rule(harmonized):
    later = harmonized.filter("x > 5")
    assert rh.trace(later, "x").select("value", "status", "file", "row", "column", "rule_row").rows() == [
        (4, "observed", "old.csv", 4, "X", 5),
        (None, "invalid", "old.csv", 3, "X", 5),
        (8, "observed", "new.csv", 2, "X2", 6),
    ]
    assert rh.trace(later, "twice", participant="P-77", visit="m6").select("file", "formula").rows() == [
        (None, "2 * x")
    ]
    with pytest.raises(rh.HarmonizeError, match="not made by"):
        rh.trace(rh.Cohorts.from_frame(harmonized.frame), "x")


def test_what_a_report_prints_has_checksums_but_no_ids_or_cells(harmonized, tmp_path):
    tables = harmonized.steps[0].tables
    assert list(tables) == ["variables", "rules", "settings", "flow", "findings", "inputs"]
    assert tables["inputs"].row(0) == (
        "A",
        "old.csv",
        hashlib.sha256((tmp_path / "old.csv").read_bytes()).hexdigest(),
    )
    printed = repr(harmonized) + "".join(frame.write_csv() for frame in tables.values())
    assert "unreadable" in printed
    assert "P-77" not in printed
    assert "secret" not in printed


def test_the_maps_pandera_schema_refuses_a_table_that_breaks_it(harmonized):
    from pandera.errors import SchemaError

    with pytest.raises(SchemaError, match="30"):
        table_schema(harmonized.variables, harmonized.keys).validate(
            harmonized.frame.with_columns(pl.col("x") * 10)
        )


def test_progress_can_cancel():
    def cancel(done, total, label):
        if done:
            raise rh.Cancelled

    with pytest.raises(rh.Cancelled):
        rh.harmonize(*one_column([1]), progress=cancel)


@pytest.mark.parametrize("type", ["continuous", "ordinal", "date"])
def test_displays_quote_no_cell_of_an_id_column_mapped_by_mistake(type):
    vmap, sources = one_column(["20417" if type == "date" else "P20417"], type)
    findings = rh.check_map(vmap, sources)
    assert "20417" in "".join(findings.table["message"])
    for result in (findings, preview_rule(vmap, sources, 2)):
        assert "20417" not in repr(result) + result._repr_html_()


def test_too_many_studies_are_refused():
    vmap, sources = one_column([1])
    with pytest.raises(rh.HarmonizeError, match="1,001 studies"):
        rh.check_map(vmap, dict.fromkeys(range(1001), sources["A"]))


@pytest.mark.parametrize(
    ("declared", "given", "cells"),
    [
        ({"unit": "kg"}, {"source": "X", "unit": "lb"}, [150, 170, 999]),
        ({}, {"formula": "X + 1"}, [0, 5, 12, -4]),
        ({"type": "nominal"}, {"source": "X", "recode": "[0,25)=lean; [25,inf)=heavy"}, [21, 28, 999]),
        ({"type": "nominal"}, {"formula": "IF(X >= 25, 'heavy', 'lean')"}, [21, 28, 999]),
        ({"type": "date"}, {"source": "X"}, ["2011-04-03", "2012-05-06", "1900-01-01"]),
    ],
)
def test_a_missing_code_is_noticed_behind_a_unit_a_formula_or_an_interval(declared, given, cells):
    def codes(**more):
        vmap = make([variable("x") | declared], [rule("x") | given | more])
        return rh.check_map(vmap, {"A": pl.DataFrame({"X": cells})}).table["code"].to_list()

    assert codes() == ["likely_missing_code"]
    assert codes(missing=str(cells[-1])) == []


def test_ids_of_one_table_that_differ_only_in_case_are_a_finding():
    vmap = make([variable("x")], [rule("participant", "id"), rule("x", "x")])
    assert (
        finding(vmap, {"A": table("id x \n ab1 1 \n AB1 2 \n 0870 3 \n 870 4")}, "similar_ids")["count"] == 1
    )
