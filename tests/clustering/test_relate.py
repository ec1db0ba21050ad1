import json
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import relate_harmonize as rh
from relate_harmonize.figures.canvas import to_svg
from relate_harmonize.simulate.workloads import ten_cohorts

relate = partial(rh.relate, trees=30, progress=False)
SPLIT, WHOLE = [["A", "B"], ["C", "D"]], [["A", "B", "C", "D"]]
LATER = pl.col("study") >= "C"
x, y = pl.col("x"), pl.col("y")


def studies(size=300, seed=0):
    values = np.random.default_rng(seed).normal(size=(4 * size, 4))
    return pl.DataFrame(values, list("wxyz")).with_columns(study=np.repeat(list("ABCD"), size))


def changed(frame, name, value, where=LATER):
    return frame.with_columns(pl.when(where).then(value).otherwise(name).alias(name))


def run(frame, **options):
    return relate(rh.Cohorts.from_frame(frame), **options)


@pytest.fixture(scope="module")
def related():
    frame = changed(studies(), "x", x + 2)
    frame = changed(changed(frame, "y", None, pl.col("study") == "A"), "z", None)
    return run(frame, resamples=3)


@pytest.mark.parametrize(
    ("change", "largest"),
    [(x + 0.7, "mean of x"), (2 * x, "spread of x"), (0.6 * x + 0.8 * y, "correlation of x with y")],
)
def test_a_shift_in_mean_spread_or_correlation_splits_and_is_named(change, largest):
    found = run(changed(studies(), "x", change))
    assert found.groups == SPLIT
    assert found.tests.filter(step="final")["largest"].to_list() == [largest]
    first = found.differences.row(0, named=True)
    assert f"{first['kind']} of {first['variable']}" == largest


@pytest.mark.parametrize("case", range(1, 6))
def test_the_papers_populations_are_found(case):
    table, populations = ten_cohorts(case, 4, 0, [200, 500] * 5)
    groups = relate(rh.Cohorts.from_frame(table, study="cohort", categorical=["x14", "x15"])).groups
    assert groups == [
        [str(k + 1) for k in range(10) if populations[k] == p] for p in sorted(set(populations))
    ]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"test": "published"},
        {"test": "published", "permutations": 199},
        {"test": "published", "impute": True},
    ],
)
def test_the_authors_example_gives_its_three_groups(public_data, options):
    table = pl.read_csv(public_data / "simulated_multicohort/cohort_na_df.csv", infer_schema_length=None)
    groups = relate(rh.Cohorts.from_frame(table.drop("distribution"), study="cohortid"), **options).groups
    assert groups == [["1", "2", "3"], ["4", "5", "6"], ["7", "8", "9", "10"]]


def test_imputing_as_groups_merge_brings_a_members_absent_variable_into_later_tests():
    frame = changed(changed(studies(80), "x", 8 * x + 9), "y", None, pl.col("study") == "A")
    final = [
        run(frame, test="published", alpha=1e-4, impute=fill).tests.row(-1, named=True)
        for fill in (False, True)
    ]
    assert [test["variables"] for test in final] == [list("wxz"), list("wxyz")]


def test_what_a_study_collected_neither_splits_nor_distances_it():
    frame = changed(changed(studies(), "x", None), "y", None)
    assert run(frame).groups == WHOLE
    distances = run(changed(frame, "w", pl.col("w") + 1, pl.col("study").is_in(["B", "D"]))).distances
    assert distances["C"][0] < distances["B"][0] and distances["D"][1] < distances["D"][2]


@pytest.mark.parametrize("test", ["default", "published"])
def test_studies_with_no_variable_in_common_are_never_merged(test):
    frame = changed(changed(studies()["study", "x", "y"], "x", None), "y", None, ~LATER)
    found = run(frame, test=test, alpha=1e-4, tolerance=5)
    assert found.groups == SPLIT
    assert found.tests.row(-1, named=True)["verdict"] == "no variable in common"
    alone = run(frame.filter(pl.col("study").is_in(["A", "C"])), test=test)
    assert alone.groups == [["A"], ["C"]]
    assert "no variable in common with another study: 'A', 'C'" in repr(alone)
    assert all(to_svg(figure) for figure in alone.figures().values())


def test_a_study_of_five_is_left_alone_with_the_reason():
    found = run(pl.concat([studies(), studies(5, seed=1).head(5).with_columns(study=pl.lit("E"))]))
    assert found.groups == [*WHOLE, ["E"]]
    assert "under 10 participants to compare: 'E'" in repr(found)


def test_a_variable_that_is_constant_within_each_study_splits_them():
    found = run(studies(30).with_columns(women=LATER.cast(int)))
    assert found.groups == SPLIT
    assert found.differences.filter(variable="women")["effect"].to_list() == [-5, 5]


def test_constant_collinear_empty_text_and_many_level_columns_do_no_harm():
    codes = np.random.default_rng(0).integers(500, size=1200)
    frame = studies().with_columns(
        one=1.0, twice=2 * x, none=pl.lit(None, float), record_id=pl.row_index(), code=codes
    )
    found = relate(rh.Cohorts.from_frame(frame, categorical=["code"]))
    assert found.groups == WHOLE
    assert set(found.left_out) == {"one", "none", "record_id"}


def test_a_tolerance_merges_large_studies_whose_difference_is_negligible():
    frame = changed(studies(10_000), "x", x + 0.1)
    strict = run(frame)
    assert strict.groups == SPLIT
    assert strict.tolerances.row(0) == (0.2, WHOLE, 0)
    assert run(frame, tolerance=0.2).groups == WHOLE
    assert run(changed(frame, "y", y + 0.4), tolerance=0.2).groups == SPLIT


def visits(step):
    """One population, which the later studies follow for longer while x falls."""
    people = studies(150).with_columns(
        participant=pl.row_index(), visit=pl.int_ranges(pl.when(LATER).then(12).otherwise(2))
    )
    rows = people.explode("visit").with_columns(pl.col("visit") + 1, months=12.0 * pl.col("visit"))
    return rows.with_columns(
        x=x - step * pl.col("months") + np.random.default_rng(1).normal(size=rows.height)
    )


@pytest.mark.parametrize("dropped", [["visit"], ["months"]])
def test_time_in_study_does_not_split_and_each_participant_counts_once(dropped):
    found = run(visits(0.05).drop(dropped).sample(fraction=1, shuffle=True, seed=0))
    assert found.groups == WHOLE
    assert found.tests.select((pl.col("n_left") + pl.col("n_right")).max()).item() == 600


def test_undated_visits_do_not_split_by_their_number():
    assert run(visits(0).drop("visit", "months")).groups == WHOLE


def test_rates_and_formulas_of_time_or_other_variables_are_left_out():
    declared = [
        {"name": "x", "type": "continuous", "rate": "yes"},
        {"name": "years", "type": "continuous", "formula": "months / 12"},
        {"name": "sum", "type": "continuous", "formula": "x + y"},
    ]
    found = relate(
        rh.Cohorts.from_frame(changed(visits(0.05), "months", pl.col("months") + 7), variables=declared)
    )
    assert found.groups == WHOLE
    assert set(found.left_out) >= {"years", "sum"}
    assert set(found.tests["variables"].explode()) == set("wxyz")


def test_imputed_values_are_no_evidence():
    cohorts = rh.Cohorts.from_frame(changed(studies(), "x", None))
    assert relate(rh.impute(cohorts, trees=10, progress=False).filled).groups == WHOLE


def test_row_order_and_threads_change_nothing():
    frame = changed(visits(0.05), "y", y + 1)
    first, second = run(frame, threads=1), run(frame.sample(fraction=1, shuffle=True, seed=1), threads=3)
    for table in ("distances", "tests", "differences"):
        assert_frame_equal(getattr(first, table), getattr(second, table), check_exact=True)


def test_differences_are_given_in_the_variables_own_units(related):
    frame, first = related.cohorts.frame, related.differences.row(0, named=True)
    assert first["in_group"] == pytest.approx(frame.filter(~LATER)["x"].mean())
    assert first["elsewhere"] == pytest.approx(frame.filter(LATER)["x"].mean())
    assert first["effect"] == pytest.approx(-2, abs=0.25)


def test_donors_say_who_can_give_what_and_who_has_none(related):
    rows = [(s, v, donors, set(others)) for s, _, v, _, donors, others in related.donors.iter_rows()]
    assert rows == [("A", "y", ["B"], {"C", "D"}), ("C", "z", [], {"A", "B"}), ("D", "z", [], {"A", "B"})]
    assert "No donor in the group: 'z in C', 'z in D'" in repr(related)


def test_clear_groups_are_stable(related):
    assert related.stability["C"].to_list() == [0, 0, 1, 1]


def test_moving_a_study_gives_a_new_result_with_its_donors(related):
    moved = related.move("C", to="A")
    assert (moved.groups, related.groups) == ([["A", "B", "C"], ["D"]], SPLIT)
    assert set(moved.donors.filter(study="C")["donors"][0]) == {"A", "B"}
    assert "The user chose these groups" in repr(moved)
    assert moved.move("C", to="D").settings == related.settings
    assert related.move("A").groups == [["A"], ["B"], ["C", "D"]]
    with pytest.raises(rh.HarmonizeError, match=r"exactly one group. Correct 'B', 'D'"):
        related.regroup([["A", "B"], ["B", "C"]])


def test_a_result_survives_saving(related, tmp_path):
    rh.save(related.move("A"), tmp_path / "related")
    assert repr(rh.load(tmp_path / "related")) == repr(related.move("A"))
    json.dumps(related.settings)


def test_names_stay_text_in_the_display_and_figures():
    names = {"A": "<b>A</b>", "B": r"$\oops{$", "C": "study", "D": "^.*$"}
    found = run(changed(studies(60), "x", x + 3).with_columns(pl.col("study").replace(names)), resamples=1)
    assert found.donors.is_empty()
    for page in (found._repr_html_(), *map(to_svg, found.figures().values())):
        assert "<b>A" not in page and "&lt;b&gt;A" in page and names["B"] in page


def test_a_callback_can_cancel():
    def cancel(done, total, label):
        if done:
            raise rh.Cancelled

    with pytest.raises(rh.Cancelled):
        run(studies(), progress=cancel)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "publishd"}, "Did you mean 'published'"),
        ({"variables": ["xx"]}, "no variable 'xx'"),
        ({"variables": []}, "variables is empty"),
        ({"alpha": 5}, "alpha is 5"),
        ({"tolerance": float("nan")}, "tolerance is nan"),
        ({"max_missing": 60}, "max_missing is 60"),
        ({"seed": -1}, "seed is -1"),
        ({"impute": True}, "belong to the published test"),
        ({"test": "published", "permutations": 10}, "at least 20"),
    ],
)
def test_bad_settings_name_the_fix(options, message):
    with pytest.raises(rh.HarmonizeError, match=message):
        run(studies(20), **options)


@pytest.mark.parametrize(
    ("study", "message"), [(pl.lit("A"), "has only one"), (pl.row_index(), "at most 300")]
)
def test_one_study_or_hundreds_are_refused(study, message):
    with pytest.raises(rh.HarmonizeError, match=message):
        run(studies().with_columns(study=study))


def awkward_table(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 5, 10, 12, 40, 150], rng.integers(2, 7))
    study = np.repeat(np.arange(len(sizes)), sizes)
    z = rng.normal(size=len(study)) + rng.choice([0, 0, 4], len(sizes))[study]
    kinds = [z, z > 2, z.round(), 1e12 * np.exp(z), study % 2, 0 * z, z * (study == 0), np.floor(abs(z) * 9)]
    values = np.array([kinds[k] for k in rng.integers(len(kinds), size=rng.integers(1, 6))], float).T
    values[rng.random(values.shape) < rng.choice([0, 0.1, 0.55, 1], (len(sizes), values.shape[1]))[study]] = (
        np.nan
    )
    frame = pl.DataFrame(values, orient="row").with_columns(study=study)
    return rh.Cohorts.from_frame(frame, categorical=["column_0"] if seed % 3 == 0 else [])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("test", ["default", "published"])
def test_any_table_gives_a_partition_and_finite_figures(test, seed):
    cohorts = awkward_table(seed)
    found = relate(cohorts, test=test, trees=5, resamples=1)
    assert sorted(study for group in found.groups for study in group) == cohorts.studies
    for table in (found.tests, found.differences, found.distances):
        assert all(column.is_finite().all() for column in table.select(pl.selectors.float()))
    assert found.summary().text()


def test_age_from_a_birth_date_is_compared(tmp_path):
    example = rh.example_studies(tmp_path, participants=60)
    found = relate(rh.harmonize(rh.read_map(example.map_path), example.sources, progress=False))
    assert "age" in found.tests["variables"][0]
    assert "rate of change" in found.left_out["mmse_rate"]


def test_the_table_of_tolerances_holds_what_each_tolerance_gives():
    rng, study = np.random.default_rng(0), np.repeat(range(14), 400)
    values = rng.normal(size=(len(study), 3)) + rng.normal(0, 0.3, (14, 3))[study]
    frame = pl.DataFrame(values).with_columns(study=study)
    table = run(frame).tolerances
    assert table.height > 1
    for tolerance, groups, _ in table.iter_rows():
        assert run(frame, tolerance=tolerance).groups == groups


def test_imputing_as_groups_merge_keeps_the_spread_of_one_population():
    frame = studies(400)
    for study, name in zip("ABCD", "wxyz", strict=True):
        frame = changed(frame, name, None, pl.col("study") == study)
    assert run(frame, test="published", impute=True, alpha=1e-4).groups == WHOLE
