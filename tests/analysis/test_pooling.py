import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import relate_harmonize as rh
from relate_harmonize.analysis.rubin import combine
from relate_harmonize.simulate.workloads import missing_confounder


@pytest.fixture(scope="module")
def visits():
    """Simulated: 3 studies of 40 people with 3 visits. C lacks z; only A has a, and only B has b."""
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(120), 3)
    study, (x, z) = person // 40, rng.normal(size=(2, 360))
    y = x + z + study + rng.normal(size=120)[person] + rng.normal(size=360)
    frame = pl.DataFrame(
        {
            "study": np.array(["A", "B", "C"])[study],
            "participant": person,
            "y": y,
            "x": x,
            "z": np.where(study == 2, np.nan, z),
            "ill": np.where(y + rng.normal(size=360) > 1, "yes", "no"),
            "arm": rng.choice(["p", "q", "r"], 360),
            "a": np.where(study == 0, y + rng.normal(size=360), np.nan),
            "b": np.where(study == 1, y + rng.normal(size=360), np.nan),
            "latitude": study * 10.0,
            "body mass": rng.uniform(50, 90, 360),
        }
    )
    return rh.impute(rh.Cohorts.from_frame(frame), trees=5)


def test_rubins_rules_give_the_numbers_of_r_mice():
    row = combine([1.0, 1.2, 0.9, 1.1, 1.3], [0.04, 0.05, 0.045, 0.05, 0.04], 100).row(0, named=True)
    assert (row["estimate"], row["std_error"] ** 2) == pytest.approx((1.1, 0.075))
    assert (row["df"], row["fmi"]) == pytest.approx((17.54487551, 0.45840873))


def test_with_unlimited_data_the_degrees_of_freedom_are_rubins_own():
    assert combine([0.0, 2.0], [3.0, 3.0])["df"][0] == pytest.approx(4)
    assert combine([1.0, 1.0], [4.0, 4.0])["ci_high"][0] == pytest.approx(1 + 2 * 1.959964)


PLAIN = {
    "linear": lambda d, by: smf.ols("y ~ x + z + study", d).fit(cov_type="cluster", cov_kwds={"groups": by}),
    "logistic": lambda d, by: smf.glm(
        "I(1 * (ill == 'yes')) ~ x + z + study", d, family=sm.families.Binomial()
    ).fit(cov_type="cluster", cov_kwds={"groups": by}),
    "gee": lambda d, by: smf.gee("y ~ x + z + study", by, d, cov_struct=sm.cov_struct.Exchangeable()).fit(),
    "mixed": lambda d, by: smf.mixedlm("y ~ x + z + study", d, groups=by).fit(),
}


@pytest.mark.parametrize("model", PLAIN)
def test_each_model_matches_statsmodels_on_the_same_draws(visits, model):
    fits = [PLAIN[model](draw.to_pandas(), visits.cohorts.person_index) for draw in visits.draws(3)]
    estimates, errors = (np.array([getattr(f, part)[["x", "z"]] for f in fits]) for part in ("params", "bse"))
    table = rh.pool(visits, f"{'ill' if model == 'logistic' else 'y'} ~ x + z", 3, model=model).table
    assert table["term"].to_list() == ["Intercept", "x", "z"]
    assert np.allclose(table["estimate"][1:], estimates.mean(axis=0), rtol=1e-3)
    total = (errors**2).mean(axis=0) + 4 / 3 * estimates.var(axis=0, ddof=1)
    assert np.allclose(table["std_error"][1:], np.sqrt(total), rtol=1e-3)


def test_complete_cases_match_a_plain_regression_and_name_who_dropped_out():
    table = missing_confounder(0)
    pooled = rh.pool(rh.Cohorts.from_frame(table, study="cohort"), "y ~ x + z", adjust=False)
    assert np.allclose(pooled.table["ci_low", "ci_high"], smf.ols("y ~ x + z", table).fit().conf_int())
    assert pooled.dropped == ["4", "5", "6"]


@pytest.mark.parametrize("study_sd", [0, 1])
def test_a_missing_confounder_is_recovered(study_sd):
    table = missing_confounder(1, n=1500, study_sd=study_sd)
    pooled = rh.pool(
        rh.impute(rh.Cohorts.from_frame(table, study="cohort"), trees=10), "y ~ x + z + w", 8
    ).table[1:]
    assert np.allclose(pooled["estimate"], [0.5, 0.8, 0.3], atol=0.05)


def test_studies_without_a_donor_are_named(visits):
    pooled = rh.pool(rh.impute(visits.cohorts, [["A", "B"], ["C"]], targets="z", trees=5), "y ~ z", 2)
    assert pooled.dropped == ["C"]
    assert "Dropped for lack of 'z', with no value of it, and no donor: 'C'." in pooled.notes


def test_what_the_data_cannot_show_is_said(visits):
    notes = " ".join(rh.pool(visits, "a ~ b", 3).notes)
    assert "'a' and 'b' were never observed together" in notes
    assert "one donor study" in notes
    blind = rh.impute(visits.cohorts, targets="z", predictors="x", trees=5)
    assert "did not use 'y'" in " ".join(rh.pool(blind, "y ~ z", 2).notes)


def test_a_yes_no_outcome_is_logistic_and_says_which_level_is_the_event(visits):
    pooled = rh.pool(visits, "ill ~ z", 3)
    assert "The odds are those of ill being 'yes'." in pooled.notes
    flipped = rh.pool(visits, "I(ill == 'no') ~ z", 3).table
    assert np.allclose(flipped["estimate"], -pooled.table["estimate"])


def test_levels_functions_and_odd_names_work(visits):
    formula = "y ~ C(arm, Treatment('q')) + x * z + I(x**2) + log(`body mass`) + bs(a, df=3)"
    terms = rh.pool(visits, formula, 3).table["term"].to_list()
    assert {"C(arm, Treatment('q'))[T.p]", "x:z", "log(Q('body mass'))"} <= set(terms)
    assert len(terms) == 11


def test_where_and_shift_apply_to_each_draw(visits):
    def mean_in_c(**options):
        return rh.pool(visits, "z ~ 1", 3, where="study = 'C'", **options).table["estimate"][0]

    assert mean_in_c() == pytest.approx(np.mean([d.filter(study="C")["z"].mean() for d in visits.draws(3)]))
    assert mean_in_c(shift={"z": 2}) == pytest.approx(mean_in_c() + 2)


def test_censored_values_need_a_decision():
    variables = pl.DataFrame({"name": ["tau", "x"], "type": "continuous"})
    rules = pl.DataFrame({"variable": ["tau", "x"], "study": "*", "source": ["tau", "x"]})
    source = pl.DataFrame({"tau": ["1", "2", "3", "4", ">9"], "x": [1, 2, 3, 4, 5]})
    cohorts = rh.harmonize(rh.read_map({"variables": variables, "rules": rules}), {"A": source})
    with pytest.raises(rh.HarmonizeError, match="'tau' has 1 censored"):
        rh.pool(cohorts, "tau ~ x")
    slopes = [rh.pool(cohorts, "tau ~ x", censored=way).table["estimate"][1] for way in ("drop", "bound")]
    assert slopes == pytest.approx([1, 1.8])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ xx", "Did you mean 'x'"),
        ("x + z", "needs one outcome"),
        ("y ~ (x", "cannot be read"),
        ("y ~ body mass", "backticks"),
        ("y ~ print(x)", "may not contain"),
        ("y ~ x.real", "may not contain"),
        ("y ~ np.load(x)", "may not contain"),
        ("y ~ I(x ** 10 ** 10)", "may not contain"),
        ("y ~ I([x for x in z])", "may not contain"),
        ("y ~ (x + z + a + b) ** 12", "expands to over"),
        ("y ~ log(x)", "cannot be computed"),
        ("y ~ x + I(2 * x)", "cannot tell the effects"),
        ("y ~ latitude", "adjust=False"),
        ("y ~ x + x**2", r"Write I\(x\*\*2\)"),
        ("y ~ I((x > 0) + (z > 0))", "adds conditions"),
        ("C(ill, Treatment('yes')) ~ x", "Name the event"),
        ("y ~ C(arm, Treatment(1))", "reference level 1 does not occur"),
        ("y ~ bs(x)", "cannot be built"),
        ("y ~ center(arm)", "cannot be built"),
        ("y ~ C(x)", "360 levels"),
        ("y ~ C(`body mass`)", "360 levels"),
        ("arm ~ x", "has 3 levels"),
        ("I(y > 0) ~ y", "no stable solution"),
    ],
)
def test_a_bad_model_is_refused_with_its_fix(visits, formula, message):
    with pytest.raises(rh.HarmonizeError, match=message):
        rh.pool(visits, formula, 2)


def test_best_guesses_are_never_analysed(visits):
    with pytest.raises(rh.HarmonizeError, match="best guesses of 'z'"):
        rh.pool(visits.filled, "y ~ z")


def test_a_study_level_effect_has_the_degrees_of_freedom_of_the_studies():
    table = missing_confounder(0, n=50, study_sd=1).assign(north=lambda t: t.cohort % 2)
    pooled = rh.pool(rh.Cohorts.from_frame(table, study="cohort"), "y ~ north + x", model="mixed")
    assert pooled.table["df"].to_list() == [4, 4, 297]


def test_the_event_is_named_when_a_condition_leaves_two_levels(visits):
    pooled = rh.pool(visits.cohorts, "arm ~ x", where="arm <> 'r'")
    assert "The odds are those of arm being 'q'." in pooled.notes
    assert (
        "The outcome is the probability of ill being 'yes'."
        in rh.pool(visits.cohorts, "ill ~ x", model="linear").notes
    )


def test_a_slope_per_study_is_still_adjusted_for_study(visits):
    table = rh.pool(visits.cohorts, "y ~ x:study").table
    plain = smf.ols("y ~ study + x:study", visits.cohorts.to_pandas()).fit()
    assert np.allclose(table["estimate"][1:], plain.params.iloc[-3:])


def test_numbers_as_levels_are_named_plainly(visits):
    terms = rh.pool(visits.cohorts, "y ~ C(latitude)", adjust=False).table["term"].to_list()
    assert terms == ["Intercept", "C(latitude)[T.10]", "C(latitude)[T.20]"]


def test_a_study_level_effect_without_a_study_effect_gets_a_caution(visits):
    notes = rh.pool(visits.cohorts, "y ~ latitude + x", adjust=False).notes
    assert any(note.startswith("Only whole studies differ in 'latitude',") for note in notes)


def test_a_study_cannot_be_both_fixed_and_random():
    cohorts = rh.Cohorts.from_frame(missing_confounder(0, n=50), study="cohort")
    with pytest.raises(rh.HarmonizeError, match="nothing for a random intercept"):
        rh.pool(cohorts, "y ~ x + study", model="mixed")


def test_a_shift_that_cannot_be_applied_is_refused(visits):
    for source, shift in [
        (visits.cohorts, {"z": 1}),
        (visits, {"z": "a"}),
        (visits, {"z": np.nan}),
        (visits, 1),
    ]:
        with pytest.raises(rh.HarmonizeError, match="shift"):
            rh.pool(source, "y ~ z", 2, shift=shift)


@pytest.mark.parametrize("model", ["mixed", "gee"])
def test_an_outcome_that_never_changes_has_no_model_of_visits(visits, model):
    with pytest.raises(rh.HarmonizeError, match="never changes within a person"):
        rh.pool(visits.cohorts, "latitude ~ x", model=model, adjust=False)


@pytest.mark.parametrize(("event", "other"), [("case", "control"), ("AD", "CN"), ("dementia", "no dementia")])
def test_the_odds_are_those_of_the_event_whichever_level_sorts_last(event, other):
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    frame = pl.DataFrame({"x": x, "named": np.where(x + noise > 0, event, other), "coded": x + noise > 0})
    named, coded = (rh.pool(rh.Cohorts.from_frame(frame), f"{y} ~ x") for y in ("named", "coded"))
    assert named.table["estimate"].to_list() == pytest.approx(coded.table["estimate"].to_list())
    assert repr(event) in named.notes[1]
