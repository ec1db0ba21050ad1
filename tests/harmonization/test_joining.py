import datetime as dt

import numpy as np
import polars as pl
import pytest

import relate_harmonize as rh

from .maps import DATE, ID, VISIT, cells_of, finding, make, rule, table, variable

X, XY = [variable("x")], [variable("x"), variable("y")]
FROM_X, FROM_Y = rule("x", "x"), rule("y", "y")


def rows(vmap, source, *names, **options):
    return rh.harmonize(vmap, {"A": source}, **options).frame.select(names).rows()


def test_the_same_id_in_two_studies_is_two_people():
    vmap = make([variable("x", rate="yes")], [ID, DATE, FROM_X])
    cohorts = rh.harmonize(
        vmap, {"A": table("id date x \n 1 2010-01-01 5"), "B": table("id date x \n 1 2011-01-01 9")}
    )
    assert cohorts.person_index.tolist() == [0, 1]
    assert cohorts.frame.select("months", "x_rate").rows() == [(0, None), (0, None)]


def test_identical_rows_collapse_only_with_an_id():
    source = table("id visit x \n 1 bl 5 \n 1 BL 5.0 \n 1 bl _")
    assert rows(make(X, [ID, VISIT, FROM_X]), source, "x") == [(5,)]
    assert rows(make(X, [VISIT, FROM_X]), source, "x") == [(5,), (5,), (None,)]


def test_conflicting_rows_stop_the_join_unless_the_map_says_which_wins(tmp_path):
    table("id visit x \n 1 bl 5 \n 2 bl 7 \n 1 bl 6").write_csv(path := tmp_path / "mmse.csv")
    with pytest.raises(rh.HarmonizeError, match=r"mmse\.csv.*rows 2 and 4.*keep"):
        rh.harmonize(make(X, [ID, VISIT, FROM_X]), {"A": path}, invalid="set_aside")
    assert rows(make(X, [ID, VISIT, rule("x", "x", keep="first")]), path, "x") == [(5,), (7,)]
    assert rows(make(X, [ID, VISIT, rule("x", "x", keep="Last")]), path, "x") == [(6,), (7,)]


def test_two_dates_for_one_visit_conflict_and_follow_the_tables_keep():
    source = table("id visit date x \n 1 bl 2010-01-01 5 \n 1 bl 2010-02-01 5")
    assert (
        finding(make(X, [ID, VISIT, DATE, FROM_X]), {"A": source}, "conflicting_rows")["variable"] == "date"
    )
    assert rows(make(X, [ID, VISIT, DATE, rule("x", "x", keep="last")]), source, "date") == [
        (dt.date(2010, 2, 1),)
    ]


def test_rates_skip_one_day_gaps_single_visits_missing_scores_bounds_and_undated_visits():
    source = table("""id visit m x
        1 a 0 10 \n 1 b 0 12 \n 1 c 4 20
        2 a 0 10
        3 a 0 10 \n 3 b 6 _ \n 3 c 12 4 \n 3 d _ 1
        4 a 0 10 \n 4 b 5 >50 \n 4 c 10 30""")
    vmap = make([variable("x", rate="yes")], [ID, VISIT, rule("months", "m"), FROM_X])
    none = "not_applicable"
    expected = [none, none, 2, none, none, "missing", -0.5, none, none, "missing", 2]
    assert cells_of(vmap, {"A": source}, "x_rate") == expected


def test_months_count_from_the_first_date_unless_they_are_mapped():
    source = table("id date days x \n 1 2011-01-01 730.5 1 \n 1 2010-01-01 365.25 2")
    assert rows(make(X, [ID, DATE, FROM_X]), source, "months") == [(0,), (pytest.approx(365 / 30.4375),)]
    assert rows(make(X, [ID, DATE, rule("months", "days", unit="days"), FROM_X]), source, "months") == [
        (pytest.approx(12),),
        (pytest.approx(24),),
    ]


def test_sex_that_differs_between_visits_is_a_finding():
    vmap = make([variable("x", "nominal", scope="participant")], [ID, VISIT, FROM_X])
    sources = {"A": table("id visit x \n 1 a M \n 1 b F \n 2 a _ \n 2 b F")}
    assert "rows 1 and 2" in finding(vmap, sources, "participant_conflict")["message"]
    assert cells_of(vmap, sources, invalid="set_aside") == ["invalid", "invalid", "F", "F"]


@pytest.mark.parametrize(
    ("key", "times"), [("visit", "a b c"), ("months", "0 6 12"), ("date", "2010 2011 2012")]
)
def test_tables_join_on_visit_else_months_else_date_and_lose_no_row(key, times):
    a, b, c = times.split()
    source = {"one": table(f"id t x \n 1 {b} 2 \n 1 {a} 1"), "two": table(f"ID t y \n 1 {b} 20 \n 1 {c} 30")}
    assert rows(make(XY, [ID, rule(key, "t"), FROM_X, FROM_Y]), source, "x", "y") == [
        (1, None),
        (2, 20),
        (None, 30),
    ]


def test_a_visit_code_outranks_dates_and_a_table_without_one_joins_on_its_date():
    source = {
        "one": table("id visit date x \n 1 01 2010-01-01 1"),
        "two": table("id visit date y \n 1 1.0 2010-01-09 2"),
        "three": table("id date z \n 1 2010-01-01 3 \n 1 2010-01-02 4"),
    }
    vmap = make([*XY, variable("z")], [ID, VISIT, DATE, FROM_X, FROM_Y, rule("z", "z")])
    assert rows(vmap, source, "x", "y", "z") == [(1, 2, 3), (None, None, 4)]
    assert finding(vmap, {"A": source}, "own_visit")["count"] == 1


def test_a_table_with_no_time_joins_on_the_participant_and_nobody_is_lost():
    source = {"visits": table("id visit x \n 1 a 1 \n 1 b 2"), "people": table("id y \n 1 7 \n 2 8")}
    for scope in ("participant", "visit"):
        vmap = make([variable("x"), variable("y", scope=scope)], [ID, VISIT, FROM_X, FROM_Y])
        assert rows(vmap, source, "participant", "x", "y") == [("1", 1, 7), ("1", 2, 7), ("2", None, 8)]
    assert finding(vmap, {"A": source}, "repeated_value")["variable"] == "y"


def test_unmapped_tables_add_no_visits_but_may_supply_a_key():
    source = {
        "scores": table("id visit x \n 1 a 1"),
        "other": table("id visit q \n 9 z 1"),
        "registry": table("id visit date \n 1 a 2010-01-01"),
    }
    assert rows(make(X, [ID, VISIT, DATE, FROM_X]), source, "visit", "date") == [("a", dt.date(2010, 1, 1))]


def test_a_key_rule_that_names_a_table_replaces_the_general_one_there():
    source = {"one": table("id x \n 1 5"), "two": table("id rid y \n 77 1 6")}
    vmap = make(XY, [ID, rule("participant", "rid", table="two"), FROM_X, FROM_Y])
    assert rows(vmap, source, "participant", "x", "y") == [("1", 5, 6)]


def test_tables_without_ids_are_never_joined_by_position():
    source = {"one": table("id x \n 1 5"), "two": table("idd y \n 1 6")}
    assert "'idd'" in finding(make(XY, [ID, FROM_X, FROM_Y]), {"A": source}, "no_participant_rule")["message"]
    assert not rh.check_map(make(XY, [FROM_X, FROM_Y]), {"A": source}).ok


def test_ids_that_a_program_has_retyped_are_restored_or_reported():
    vmap = make(XY, [ID, FROM_X, FROM_Y])
    assert rows(vmap, {"a": table("id x \n 870.0 1"), "b": table("id y \n 870 2")}, "participant", "y") == [
        ("870", 2)
    ]
    assert (
        finding(vmap, {"A": {"a": table("id x \n 0870 1"), "b": table("id y \n 870 2")}}, "similar_ids")[
            "count"
        ]
        == 1
    )
    assert finding(vmap, {"A": table("id x y \n 1.23457E+15 1 1")}, "rounded_id")["severity"] == "error"


def test_an_id_that_gained_a_decimal_in_one_table_is_a_finding():
    vmap = make([*X, variable("y")], [ID, rule("x", "x", table="a"), rule("y", "y", table="b")])
    tables = {"a": table("id x \n 870.0 1 \n P1 1"), "b": table("id y \n 870 2")}
    assert finding(vmap, {"A": tables}, "similar_ids")["count"] == 1


def test_a_row_with_data_but_no_id_stops_the_join():
    made = make(X, [ID, FROM_X]), {"A": table("id x \n 1 5 \n _ 6 \n _ _")}
    assert "(row 2)" in finding(*made, "no_participant")["message"]
    assert cells_of(*made, invalid="set_aside") == [5]


def test_rows_with_no_time_stay_visits_of_their_own():
    source = table("id date x \n 1 2010-01-01 1 \n 1 _ 2 \n 1 _ 3 \n 1 _ 3 \n 1 _ _")
    assert sorted(rows(make(X, [ID, DATE, FROM_X]), source, "x")) == [(1,), (2,), (3,)]


def test_wide_visits_become_rows_except_those_that_never_took_place():
    source = table(
        "id x1 x2 x10 d1 d2 sex \n 1 5 6 7 2010-01-01 2010-01-31 M \n 2 8 _ _ _ _ F \n 3 _ _ _ _ _ M"
    )
    rules = [rule("x", f"x{v}", visit=v) for v in (10, 1, 2)] + [
        rule("date", f"d{v}", visit=v) for v in (1, 2)
    ]
    vmap = make([*X, variable("sex", "nominal", scope="participant")], [ID, *rules, rule("sex", "sex")])
    assert rows(vmap, source, "participant", "visit", "months", "x", "sex") == [
        ("1", "1", 0, 5, "M"),
        ("1", "2", pytest.approx(30 / 30.4375), 6, "M"),
        ("1", "10", None, 7, "M"),
        ("2", "1", None, 8, "F"),
        ("3", None, None, None, "M"),
    ]


def test_a_wide_table_without_ids_keeps_each_rows_visits_together():
    vmap = make(X, [rule("x", "a", visit=1), rule("x", "b", visit=2)])
    assert rows(vmap, table("a b \n 1 2 \n 3 4"), "participant", "x") == [
        ("row 1", 1),
        ("row 1", 2),
        ("row 2", 3),
        ("row 2", 4),
    ]


def test_one_date_cannot_serve_several_wide_visits_but_serves_a_file_per_visit():
    wide = make(X, [ID, DATE, rule("x", "a", visit=1), rule("x", "b", visit=2)])
    assert finding(wide, {"A": table("id date a b \n 1 2010-01-01 1 2")}, "ambiguous_visit")["row"] == 3
    waves = {"w1": table("id date a \n 1 2010-01-01 1"), "w2": table("id date b \n 1 2011-01-01 2")}
    assert rows(wide, waves, "visit", "date") == [("1", dt.date(2010, 1, 1)), ("2", dt.date(2011, 1, 1))]


def test_one_row_per_test_becomes_columns_dated_by_the_earliest():
    source = table("""id visit date test spec value
        1 a 2010-01-05 GLUC SERUM 90 \n 1 a 2010-01-05 GLUC URINE neg \n 1 a 2010-01-03 ALT SERUM 30
        1 b 2010-06-01 OTHER SERUM 1""")
    rules = [
        rule("x", "value", where="test = 'GLUC' AND spec = 'SERUM'"),
        rule("y", "value", where="test = 'ALT'"),
    ]
    assert rows(make(XY, [ID, VISIT, DATE, *rules]), source, "date", "x", "y") == [
        (dt.date(2010, 1, 3), 90, 30)
    ]


def test_the_first_rule_with_a_value_wins_and_disagreements_are_counted():
    made = (
        make(X, [ID, rule("x", "new"), rule("x", "gone"), rule("x", "old")]),
        {"A": table("id new old \n 1 5 6 \n 2 _ 7 \n 3 8 8")},
    )
    assert cells_of(*made) == [5, 7, 8]
    assert (finding(*made, "rules_disagree")["row"], finding(*made, "rules_disagree")["count"]) == (5, 1)
    assert finding(*made, "rule_not_used")["severity"] == "info"


def test_a_named_study_overrides_the_star_and_no_rule_means_not_collected():
    rules = [
        rule("x", "x", study="*"),
        rule("x", "z", study="b | C"),
        rule("x", formula="NULL", study="D"),
        rule("y", "z", study="A"),
    ]
    sources = dict.fromkeys("ABCD", table("x z \n 1 2"))
    vmap = make([*XY, variable("w")], [*rules, rule("w", "z")])
    assert cells_of(vmap, sources) == [1, 2, 2, "not_collected"]
    assert cells_of(vmap, sources, "y") == [2] + ["not_collected"] * 3


def test_one_file_may_hold_several_studies():
    vmap = make(X, [rule("study", "site", recode="1=North; 2=South"), ID, FROM_X])
    cohorts = rh.harmonize(vmap, table("site id x \n 2 1 _ \n 1 1 5 \n 1 2 _"))
    assert cohorts.frame.rows() == [("North", "1", 5), ("North", "2", None), ("South", "1", None)]
    assert cohorts.status["x"].to_list() == ["observed", "missing", "not_collected"]


def test_spellings_of_a_study_in_one_file_hold_the_same_people():
    source = table("site id visit x \n North 1 a 1 \n north 1 a 1 \n North 1 b 2")
    assert rows(make(X, [rule("study", "site"), ID, VISIT, FROM_X]), source, "study", "x") == [
        ("North", 1),
        ("North", 2),
    ]


def test_long_tables_which_are_worked_in_threads_give_the_same_values():
    order = np.random.default_rng(0).permutation(30_000)
    source = pl.DataFrame({"id": order // 3, "visit": order % 3, "x": order, "y": -order})
    assert rows(make(XY, [ID, VISIT, FROM_X, FROM_Y]), source, "x", "y") == [(k, -k) for k in range(30_000)]


def test_a_where_on_a_key_leaves_rows_out_and_the_flow_counts_them():
    vmap = make([variable("x", max=9)], [ID, rule("visit", "visit", where="visit <> 'f'"), FROM_X])
    cohorts = rh.harmonize(vmap, {"A": table("id visit x \n 1 bl 1 \n 2 f 99")})
    assert cohorts.frame["participant"].to_list() == ["1"]
    assert cohorts.steps[0].tables["flow"].select("excluded", "unit").rows() == [(1, "rows"), (0, "visits")]


def test_screening_folds_into_baseline_whose_own_values_and_date_win():
    source = table("id visit date x y \n 1 sc 2010-01-01 1 2 \n 1 bl 2010-01-20 _ 3 \n 2 SC 2010-03-01 4 _")
    vmap = make(XY, [ID, VISIT, DATE, FROM_X, FROM_Y], fold_visits="sc=bl")
    expected = [("bl", dt.date(2010, 1, 20), 1, 3), ("bl", dt.date(2010, 3, 1), 4, None)]
    assert rows(vmap, source, "visit", "date", "x", "y") == expected
    assert rh.check_map(vmap, {"A": source}).table.is_empty()


SCANNED = {
    "visits": table("id visit date x \n 1 a 2010-01-01 1 \n 1 b 2010-07-01 2 \n 2 a 2010-01-01 3"),
    "pet": table("id date y \n 1 2010-06-01 20 \n 1 2010-07-05 21 \n 1 2010-01-31 10 \n 2 2012-01-01 30"),
}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"nearest_date": "pet"}, [(1, 10), (None, 20), (2, 21), (3, None), (None, 30)]),
        ({"nearest_date": "pet", "unmatched": "drop"}, [(1, 10), (2, 21), (3, None)]),
        ({"visit_window": 30, "unmatched": "drop"}, [(1, 10), (2, 21), (3, None)]),
        ({"visit_window": "29 days", "unmatched": "drop"}, [(1, None), (2, 21), (3, None)]),
    ],
)
def test_a_scan_joins_the_nearest_visit_within_the_window(settings, expected):
    assert rows(make(XY, [ID, VISIT, DATE, FROM_X, FROM_Y], **settings), SCANNED, "x", "y") == expected


def test_a_diagnosis_comes_from_the_nearer_adjacent_visit_and_is_not_carried_twice():
    source = table(
        "id m x \n 1 0 CN \n 1 6 _ \n 1 8 AD \n 1 20 _ \n 1 26 _ \n 2 0 _ \n 3 0 CN \n 3 6 _ \n 3 12 AD"
    )
    parts = [variable("x", "nominal")], [ID, rule("months", "m"), FROM_X]
    cohorts = rh.harmonize(make(*parts, carry_adjacent="x"), {"A": source})
    assert cohorts.frame["x"].to_list() == ["CN", "AD", "AD", "AD", None, None, "CN", "CN", "AD"]
    assert (cohorts.status["x"] == "carried").arg_true().to_list() == [1, 3, 7]
    assert rh.trace(cohorts, "x")["row"][1] == 3
    assert cells_of(make(*parts, carry_adjacent="x", carry_window=200), {"A": source})[3] == "missing"


def test_each_exclusion_is_counted_and_rates_use_the_visits_that_remain():
    source = table("""id date dx x y z
        1 2010-01-01 _ 1 1 1 \n 1 2011-01-01 a 2 1 1 \n 1 2012-01-01 a 50 _ _ \n 1 2013-01-01 a 4 1 _
        2 2010-01-01 a 9 9 _ \n 3 2010-01-01 a 1 _ _""")
    declared = [
        variable("dx", "nominal"),
        variable("x", rate="yes"),
        variable("y"),
        variable("z", rate="yes"),
    ]
    rules = [ID, DATE, *(rule(name, name) for name in ("dx", "x", "y", "z"))]
    settings = {"require": "dx", "tests": "x; y; z", "min_tests": 2, "include": "y < 9", "max_missing": "50%"}
    cohorts = rh.harmonize(make(declared, rules, **settings), {"A": source})
    flow = cohorts.steps[0].tables["flow"]
    assert flow.select("excluded", "visits", "participants").rows() == [
        (0, 6, 3),
        (1, 5, 3),
        (2, 3, 2),
        (1, 2, 1),
        (1, 2, 1),
    ]
    assert list(cohorts.variables) == ["dx", "x", "y", "x_rate"]
    assert cohorts.frame["months"][0] == pytest.approx(365 / 30.4375)
    assert cohorts.frame["x_rate"].to_list() == [None, pytest.approx(2 / (731 / 30.4375))]
    assert "z" in rh.harmonize(make(declared, rules, **settings, always_keep="z"), {"A": source}).variables


def test_max_missing_spares_a_test_that_one_study_never_gave():
    vmap = make(XY, [FROM_X, rule("y", "y", study="A")], max_missing=0.5)
    assert "y" in rh.harmonize(vmap, dict.fromkeys("AB", table("x y \n 1 2"))).variables


@pytest.mark.parametrize("seed", range(8))
def test_random_tables_join_as_a_dictionary_would_whatever_their_row_order(seed):
    rng, expected, tables = np.random.default_rng(seed), {}, {}
    for name in "xy":
        cells = {
            (str(rng.integers(12)), f"v{rng.integers(4)}"): rng.choice([None, *"123"]) for _ in range(30)
        }
        listed = [(*key, value) for key, value in cells.items()]
        tables[name] = pl.DataFrame(listed + listed[:5], ["id", "visit", name], orient="row")
        for key, value in cells.items():
            expected.setdefault(key, {})[name] = value and float(value)
    in_order = sorted(expected.items(), key=lambda item: (int(item[0][0]), item[0][1]))
    shuffled = {name: frame.sample(fraction=1, shuffle=True, seed=seed) for name, frame in tables.items()}
    for source in (tables, shuffled):
        joined = rows(make(XY, [ID, VISIT, FROM_X, FROM_Y]), source, "participant", "visit", "x", "y")
        assert joined == [(*key, cells.get("x"), cells.get("y")) for key, cells in in_order]
