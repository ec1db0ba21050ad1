import numpy as np
import polars as pl
import pytest

import relate_harmonize as rh
from relate_harmonize.mapping import VariableMap
from relate_harmonize.mapping.drafting.words import same_answer

N = 300


def normal(mean, spread, seed=0):
    return np.random.default_rng(seed).normal(mean, spread, N).round(1)


def cycle(*values):
    return [values[k % len(values)] for k in range(N)]


def draft(sources, *variables, rules=()):
    frames = {name: pl.DataFrame(s) if isinstance(s, dict) else s for name, s in sources.items()}
    return rh.draft_map(
        frames, VariableMap(list(variables), list(rules)) if variables else None, progress=False
    )


def first(drafted, variable, study="A"):
    return drafted.proposals.filter(variable=variable, study=study, rank=1).row(0, named=True)


def test_four_raw_hospital_files_become_a_right_map(public_data):
    sources = {path.name.split(".")[1]: path for path in sorted((public_data / "uci_heart").glob("*.data"))}
    drafted = rh.draft_map(sources, progress=False)
    # Hungary records only whether there is disease, and the others its grade.
    doubtful = drafted.proposals.filter(pl.col("score") < 0.8)
    assert doubtful.select("variable", "study").rows() == [("num", "hungarian")]
    cohorts = rh.harmonize(drafted.accept(doubtful["id"], min_score=0.8), sources, progress=False)
    for study, path in sources.items():
        raw = np.genfromtxt(path, delimiter=",", skip_header=1)
        raw[:, 3:5][raw[:, 3:5] == 0] = np.nan
        np.testing.assert_array_equal(cohorts.frame.filter(study=study).drop("study").to_numpy(), raw)
    assert cohorts.variables["thal"].levels == (3, 6, 7)
    assert [cohorts.variables[name].type for name in ("age", "cp", "oldpeak")] == [
        "integer",
        "nominal",
        "continuous",
    ]


@pytest.mark.parametrize(
    ("values", "missing"),
    [
        ([*range(31), -4, -1], "-4; -1"),
        ([1, 2, 3, 8, 9], "8; 9"),
        ([*normal(170, 9), 999.9], "999.9"),
        ([*normal(0, 9), -999], "-999"),
        ([*normal(240, 40), 0], "0"),
        ([-2, -1, 0, 1, 2], None),
        ([*range(-8, 12)], None),
        ([*range(60, 100)], None),
        ([*range(10)], None),
        ([0, *range(8, 31)], None),
        ([0, *np.abs(normal(0, 2))], None),
    ],
)
def test_a_code_is_taken_for_missing_only_when_it_stands_apart(values, missing):
    assert first(draft({"A": {"x": np.array(values * 5, float)}}), "x")["missing"] == missing


def test_labels_find_a_column_and_outrank_its_codes(tmp_path):
    import pyreadstat

    pyreadstat.write_sav(
        pl.DataFrame({"Q1": cycle(1, 2, 7), "Q2": normal(130, 15), "Q3": normal(80, 9)}),
        tmp_path / "a.sav",
        column_labels={"Q1": "Gender", "Q2": "Systolic blood pressure", "Q3": "Diastolic blood pressure"},
        variable_value_labels={"Q1": {1: "Woman", 2: "Man", 7: "Refused"}},
    )
    sex = {"name": "sex", "type": "nominal", "levels": "1; 2", "note": "1=Male; 2=Female"}
    drafted = draft({"A": tmp_path / "a.sav"}, sex, {"name": "dbp", "type": "continuous"})
    assert first(drafted, "dbp")["source"] == "Q3"
    cohorts = rh.harmonize(drafted.accept(), {"A": tmp_path / "a.sav"}, progress=False)
    assert cohorts.frame["sex"].to_list() == cycle(2, 1, None)


@pytest.mark.parametrize(
    ("text", "levels", "level"),
    [
        ("F", ["Male", "Female"], "Female"),
        ("female", ["Male"], None),
        ("never smoked", ["never", "former"], "never"),
        ("non-smoker", ["smoker"], None),
        ("type 2", ["type 1"], None),
        (">65", ["<65"], None),
        ("hypotension", ["hypertension"], None),
        ("HIV-", ["HIV+"], None),
        ("stage III", ["stage II"], None),
        ("high", ["high school"], None),
    ],
)
def test_answers_match_only_when_they_mean_the_same(text, levels, level):
    assert same_answer(text, levels) == level


def test_a_unit_comes_from_the_name_or_else_from_the_other_studies():
    sources = {"A": {"height": normal(66, 3)}, "B": {"Height (m)": normal(170, 9) / 100}}
    drafted = draft(sources, {"name": "height", "type": "continuous", "unit": "cm"})
    assert [first(drafted, "height", study)["unit"] for study in "AB"] == ["in", "m"]


@pytest.mark.parametrize(
    "columns",
    [
        (cycle(0, 1), cycle(1, 2), cycle(1, 2)),
        (cycle(1, 2), cycle("M", "F"), cycle("M", "F")),
        (normal(95, 10), normal(5.3, 0.6), normal(5.2, 0.6)),
    ],
    ids=["0 and 1 against 1 and 2", "codes against words", "mg/dL against mmol/L"],
)
def test_a_doubt_keeps_a_proposal_from_being_accepted_unseen(columns):
    drafted = draft({study: {"x": column} for study, column in zip("ABC", columns, strict=True)})
    assert first(drafted, "x")["score"] < 0.8


def test_two_studies_in_different_unknown_units_are_both_doubted():
    drafted = draft({"A": {"glucose": normal(95, 10)}, "B": {"glucose": normal(5.3, 0.6)}})
    assert drafted.proposals["score"].max() < 0.8


def test_numbered_and_qualified_names_are_not_confused():
    sources = {
        "A": {"trial_1": normal(5, 1), "hdl_chol": normal(5, 1)},
        "B": {"trial_2": normal(5, 1), "chol": normal(5, 1)},
    }
    rules = (
        draft(sources, *({"name": n, "type": "continuous"} for n in ("trial1", "hdl_chol"))).accept().rules
    )
    assert rules.select("study", "source").rows() == [("A", "trial_1"), ("A", "hdl_chol")]


def test_wide_visits_and_a_row_per_test_join_as_long_visits():
    wide = pl.DataFrame(
        {"id": range(N)} | {f"{test}_v{k}": normal(50, 5, k) for test in ("alt", "ast") for k in (1, 2)}
    )
    long = wide.unpivot(index="id").select(
        subject="id",
        visit=pl.col("variable").str.tail(1),
        test=pl.col("variable").str.head(3),
        result="value",
    )
    sources = {"A": wide, "B": long}
    frame = rh.harmonize(draft(sources).accept(), sources, progress=False).frame
    assert frame.height == 4 * N
    assert frame.filter(study="A").drop("study").equals(frame.filter(study="B").drop("study"))


def test_the_person_and_visit_are_told_from_record_numbers_and_phase_codes(tmp_path):
    example = rh.example_studies(tmp_path, participants=60)
    proposals = rh.draft_map(example.sources, progress=False).proposals.filter(study="ADNI")
    assert set(proposals.filter(variable="participant")["source"]) == {"RID"}
    assert set(proposals.filter(variable="visit")["source"]) == {"VISCODE2"}
    assert not {"ID", "USERDATE", "PHASE"} & set(proposals["source"])


def test_scans_join_the_nearest_visit_and_a_table_with_no_id_is_left_out():
    days = pl.date_range(pl.date(2020, 1, 1), pl.date(2020, 1, 20), eager=True)
    tables = {
        "visits": pl.DataFrame({"id": range(20), "visit": "bl", "date": days, "mmse": range(10, 30)}),
        "scans": pl.DataFrame({"id": range(20), "scan_date": days.dt.offset_by("9d"), "amyloid": range(20)}),
        "sites": pl.DataFrame({"town": ["Perth", "Oslo"]}),
    }
    frame = rh.harmonize(rh.draft_map({"A": tables}).accept(), {"A": tables}, progress=False).frame
    assert frame.drop("study", "participant", "visit", "date", "months").rows() == [
        (k + 10, k) for k in range(20)
    ]


def test_one_file_that_holds_several_cohorts_is_split():
    pooled = {"all": pl.DataFrame({"cohort_id": cycle(1, 2, 3), "x": normal(5, 1)})}
    assert rh.harmonize(draft(pooled).accept(), pooled, progress=False).studies == ["1", "2", "3"]


def test_a_total_is_not_grouped_with_one_of_its_parts():
    parts = {"span_forward": normal(8, 1), "span_backward": normal(7, 1)}
    assert draft({"A": parts, "B": {"span_total": normal(13, 1)}}).accept().rules.is_empty()


def test_numbered_items_are_not_visits_and_numbered_readings_are_in_doubt():
    items = {f"{scale}_{k}": cycle(0, 1, 2, 3) for scale in ("phq", "gad") for k in (1, 2)}
    readings = {f"{name}_{k}": normal(100, 9) for name in ("sbp", "dbp") for k in (1, 2)}
    drafted = draft({"A": {"id": range(N), **items, **readings}})
    assert drafted.accept().variables["name"].to_list() == list(items)
    assert drafted.proposals.filter(variable="sbp")["visit"].to_list() == ["1", "2"]


def test_a_sign_in_a_name_tells_columns_apart():
    sources = {"A": {"neut%": normal(60, 5), "neut#": normal(4, 1)}, "B": {"NEUT#": normal(4, 1)}}
    assert draft(sources).accept().rules["source"].to_list() == ["neut#", "NEUT#"]


def test_existing_rules_stay_and_teach_their_column_names():
    sources = {"A": {"v17": normal(5, 1)}, "B": {"V17": normal(5, 1)}, "C": {"other": cycle("a", "b")}}
    rule = {"variable": "glucose", "study": "A", "source": "v17", "x_owner": "lab"}
    drafted = draft(sources, {"name": "glucose", "type": "continuous"}, rules=[rule])
    assert drafted.accept([]).rules.height == 1
    assert drafted.accept().rules.select("study", "source", "x_owner").rows() == [
        ("A", "v17", "lab"),
        ("B", "V17", None),
    ]
    assert drafted.unmatched.rows() == [("glucose", "C")]


def test_choosing_a_runner_up_replaces_the_first_choice():
    drafted = draft(
        {"A": {"weight": normal(70, 9), "weight_reported": normal(70, 9)}},
        {"name": "weight", "type": "continuous"},
    )
    second = drafted.proposals.filter(rank=2)["id"]
    assert drafted.accept(second, min_score=0.5).rules["source"].to_list() == ["weight_reported"]
    with pytest.raises(rh.HarmonizeError, match="no proposal '99'"):
        drafted.accept([99])


def test_the_display_holds_no_cell_values():
    drafted = draft(
        {"A": {"id": [f"P{k}" for k in range(N)], "town": cycle("Perth", "Oslo")}, "B": {"town": cycle(1, 2)}}
    )
    assert "town" in repr(drafted)
    assert not any(cell in repr(drafted) + drafted._repr_html_() for cell in ("P1", "Perth"))


def test_odd_tables_give_a_draft_and_not_a_crash():
    odd = {
        "": [1, 2],
        "%": [None, None],
        "a b": [[1], [2]],
        "date": ["x", "y"],
        "ok": [True, False],
        "^x$": [1.5, float("inf")],
    }
    drafted = draft({"A; B": odd, "C": pl.DataFrame({"ok": []}), "D": {"id": [1, 1], "ok": ["yes", "no"]}})
    assert first(drafted, "ok", "A; B")["source"] == "ok"
    assert rh.check_map(drafted.accept(min_score=0)).ok
