import numpy as np
import polars as pl
import pytest
from scipy import stats

import relate_harmonize as rh
from relate_harmonize.cohorts import Status


def studies(names="AB", n=200, seed=0):
    rng = np.random.default_rng(seed)
    k = np.repeat(np.arange(len(names)), n)
    return pl.DataFrame(
        {
            "study": np.array(list(names))[k],
            "age": rng.normal(70 + k, 5 + k),
            "crp": rng.lognormal(0.2 * k, 1),
            "sex": np.where(rng.random(len(k)) < 0.4 + 0.1 * k, "F", "M"),
            "dx": rng.choice(["AD", "CN", "MCI"], len(k)),
        }
    )


def compared(frame, **options):
    return rh.table_one(rh.Cohorts.from_frame(frame), **options).tests.rows_by_key(
        "variable", named=True, unique=True
    )


def test_two_studies_get_the_textbook_tests_and_differences():
    frame = studies()
    a, b = frame.partition_by("study")
    found = compared(frame)
    error = np.sqrt(a["age"].var() / 200 + b["age"].var() / 200)
    df = error**4 / ((a["age"].var() / 200) ** 2 / 199 + (b["age"].var() / 200) ** 2 / 199)
    gap = abs(a["age"].mean() - b["age"].mean())
    assert found["age"]["test"] == "Welch t"
    assert found["age"]["p_value"] == pytest.approx(2 * stats.t.sf(gap / error, df))
    assert found["age"]["smd"] == pytest.approx(gap / np.sqrt((a["age"].var() + b["age"].var()) / 2))
    assert found["crp"]["test"] == "Mann-Whitney"
    assert found["crp"]["p_value"] == pytest.approx(stats.mannwhitneyu(a["crp"], b["crp"]).pvalue)
    p, q = (a["sex"] == "F").mean(), (b["sex"] == "F").mean()
    assert found["sex"]["smd"] == pytest.approx(abs(p - q) / np.sqrt((p * (1 - p) + q * (1 - q)) / 2))


def test_a_category_matches_r_and_yang_and_daltons_formula():
    counts = np.array([[762, 327, 468], [484, 239, 477]])  # the example of R's chisq.test
    frame = pl.DataFrame(
        {"study": np.repeat([*"AAABBB"], counts.ravel()), "party": np.repeat([*"DIRDIR"], counts.ravel())}
    )
    found = compared(frame)["party"]
    assert found["p_value"] == pytest.approx(2.954e-07, rel=1e-3)
    p, q = (counts / counts.sum(axis=1, keepdims=True))[:, 1:]
    covariance = (np.diag(p) - np.outer(p, p) + np.diag(q) - np.outer(q, q)) / 2
    assert found["smd"] == pytest.approx(np.sqrt((p - q) @ np.linalg.inv(covariance) @ (p - q)))


def test_many_studies_get_compared_all_and_the_largest_pairwise_difference():
    frame = studies("ABC")
    found = compared(frame)
    assert (found["age"]["test"], found["crp"]["test"]) == ("Welch ANOVA", "Kruskal-Wallis")
    pairs = [compared(frame.filter(pl.col("study") != left_out))["age"]["smd"] for left_out in "ABC"]
    assert found["age"]["smd"] == pytest.approx(max(pairs))


def test_sparse_tables_get_exact_tests_and_disjoint_groups_an_infinite_difference():
    frame = pl.DataFrame({"study": [*"AAAABBBB"], "sex": [*"FFFFMMMM"], "site": [*"xxyzzzzy"], "one": 0.1})
    found = compared(frame)
    assert found["sex"] == {"test": "Fisher exact", "p_value": pytest.approx(2 / 70), "smd": np.inf}
    assert found["site"]["test"] == "chi-squared, simulated"
    assert found["one"] == {"test": None, "p_value": None, "smd": 0}


def test_a_rare_event_coded_0_or_1_is_counted():
    cohorts = rh.Cohorts.from_frame(studies().select("study", stroke=(pl.col("age") > 80).cast(pl.Int64)))
    result = rh.table_one(cohorts)
    assert (
        result.statistics.filter(pl.col("group").is_null(), level="1")["n"].item()
        == cohorts.frame["stroke"].sum()
    )
    assert result.tests["test"].item() == "chi-squared"


def test_each_participant_counts_once_at_their_first_visit_whatever_the_row_order():
    frame = pl.DataFrame(
        {
            "participant": [1, 1, 1, 2, 2, 3],
            "months": [24.0, 0, 12, 18, 0, 0],
            "mmse": [10, 30, 20, 15, 28, 26],
        }
    )
    found = rh.table_one(rh.Cohorts.from_frame(frame)).statistics.filter(group="all")
    assert found.select("variable", "n", "median").rows() == [
        ("mmse", 3, 28),
        ("Visits", 3, 2),
        ("Months of follow-up", 3, 18),
    ]


def test_imputed_values_are_missing_and_a_study_that_lacks_a_variable_is_not_tested():
    cohorts = rh.Cohorts.from_frame(studies())
    status = pl.when(cohorts.frame["study"] == "B").then(Status.IMPUTED.lit).otherwise("age").alias("age")
    filled = rh.Cohorts(cohorts.frame, cohorts.status.with_columns(status), cohorts.variables)
    table = rh.table_one(filled, "age").table
    assert table["B (n=200)"].to_list() == ["-", "200"]
    assert table["All (n=400)"][0] == table["A (n=200)"][0]
    assert table["p"][0] == ""


def test_a_study_of_one_person_does_not_show_their_values():
    frame = studies().slice(0, 201)
    assert set(rh.table_one(rh.Cohorts.from_frame(frame)).table["B (n=1)"]) == {"-"}


def test_another_grouping_and_a_choice_of_skewed_variables_are_honoured():
    frame = studies().with_columns(dx=pl.when(pl.int_range(400) >= 5).then("dx"))
    result = rh.table_one(rh.Cohorts.from_frame(frame), ["age", "crp"], by="dx", skewed="age")
    assert result.tests["test"].to_list() == ["Kruskal-Wallis", "Welch ANOVA"]
    assert result.statistics.filter(variable="age", group="CN")["mean"].item() == pytest.approx(
        frame.filter(dx="CN")["age"].mean()
    )
    assert "5 participants with no dx" in result.notes[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"variables": ["agee"]}, "Did you mean 'age'"), ({"by": "age"}, "cannot form groups")],
)
def test_bad_choices_are_named(options, message):
    with pytest.raises(rh.HarmonizeError, match=message):
        rh.table_one(rh.Cohorts.from_frame(studies()), **options)


@pytest.mark.parametrize(
    "visits",
    [("pre", "post"), ("Screening", "Baseline"), ("2", "10"), ("m6", "m12"), ("bl", "6"), ("-1", "0")],
)
def test_undated_visits_are_in_the_order_that_their_codes_mean(visits):
    frame = pl.DataFrame({"participant": np.repeat(range(5), 2), "visit": visits * 5, "x": [9.5, 1.5] * 5})
    described = rh.table_one(rh.Cohorts.from_frame(frame), ["x"])
    assert described.statistics["mean"][0] == 9.5
    assert repr(visits[0]) in described.notes[1]


def test_with_no_time_a_person_is_not_described_by_their_lowest_value():
    frame = pl.DataFrame(
        {"participant": np.repeat(range(500), 4), "x": np.random.default_rng(0).normal(size=2000)}
    )
    assert abs(rh.table_one(rh.Cohorts.from_frame(frame), ["x"]).statistics["mean"][0]) < 0.2
