"""Draws must look like the data that they stand in for."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import skew

import relate_harmonize as rh
from relate_harmonize.simulate.workloads import memory_cohorts


def drawn(hidden, lacking, m=4, categorical=(), **columns):
    """Draws of the rows in which the `lacking` columns were hidden."""
    frame = pl.DataFrame(columns).with_columns(pl.when(~pl.Series(hidden)).then(pl.col(lacking)))
    imputed = rh.impute(rh.Cohorts.from_frame(frame, categorical=categorical), trees=10)
    return [draw.filter(hidden) for draw in imputed.draws(m)]


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


def test_variables_that_are_missing_together_stay_associated():
    rng = np.random.default_rng(0)
    x, shared = rng.normal(size=(2, 2000))
    a, b = 0.3 * x + shared + rng.normal(0, 0.6, (2, 2000))
    draws = drawn(np.arange(2000) >= 1000, ["a", "b"], x=x, a=a, b=b)
    assert np.mean([correlation(d["a"], d["b"]) for d in draws]) == pytest.approx(correlation(a, b), abs=0.05)
    assert np.mean([d["a"].std() for d in draws]) == pytest.approx(a.std(), rel=0.08)


def test_one_persons_visits_share_part_of_their_noise():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(1200), 2)
    latent = rng.normal(size=(2, 1200))[:, person] + rng.normal(0, 0.5, (2, 2400))
    columns = {
        "participant": person,
        "months": np.arange(2400) % 2,
        "y": latent[0],
        "flag": 1 * (latent[1] > 0.4),
    }
    draws = drawn(person >= 600, ["y", "flag"], **columns)
    for name in ("y", "flag"):
        alike = np.mean([correlation(d[name][::2], d[name][1::2]) for d in draws])
        assert alike == pytest.approx(correlation(columns[name][::2], columns[name][1::2]), abs=0.1)
    assert np.mean([d["flag"].mean() for d in draws]) == pytest.approx(columns["flag"].mean(), abs=0.06)


def test_skew_sign_and_growing_spread_carry_over():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=4000)
    y = np.exp(2 * x + rng.normal(0, 0.5, 4000))
    draws = pl.concat(drawn(np.arange(4000) >= 2000, ["y"], x=x, y=y))
    low, high = draws.filter(pl.col("x") < 0.2)["y"], draws.filter(pl.col("x") > 0.8)["y"]
    assert draws["y"].min() > 0
    assert high.std() / low.std() == pytest.approx(y[x > 0.8].std() / y[x < 0.2].std(), rel=0.3)
    assert skew(high) > 0.8


def test_a_relation_that_shows_only_in_the_spread_survives():
    rng = np.random.default_rng(0)
    z = rng.normal(size=3000)
    y = z**2 + rng.normal(0, 0.5, 3000)
    draws = drawn(np.arange(3000) >= 1500, ["z"], y=y, z=z)
    assert np.mean([correlation(d["z"] ** 2, d["y"]) for d in draws]) > 0.8


@pytest.mark.parametrize("between", [0, 1])
def test_a_new_studys_level_is_as_uncertain_as_studies_differ(between):
    rng = np.random.default_rng(0)
    study = np.repeat(np.arange(9), 200)
    y = between * np.r_[np.linspace(-1.4, 1.4, 8), 0][study] + rng.normal(size=1800)
    means = [d["y"].mean() for d in drawn(study == 8, ["y"], m=30, study=study, x=rng.normal(size=1800), y=y)]
    assert np.std(means) == pytest.approx(1.15 * between, abs=0.2 + 0.4 * between)


def test_the_long_layout_stacks_the_input_above_the_draws(cohorts):
    imputed = rh.impute(cohorts, trees=5)
    long = imputed.long_draws(2)
    assert long.columns == [".imp", ".id", *cohorts.frame.columns]
    assert long[".id"].to_list() == list(range(1, 541)) * 3
    assert long.filter(pl.col(".imp") == 0).drop(".imp", ".id").equals(cohorts.frame)
    assert long.filter(pl.col(".imp") == 2).drop(".imp", ".id").equals(imputed.draws(2)[1])


@pytest.mark.parametrize("seed", range(5))
def test_a_handful_of_donors_gives_no_wild_value(seed):
    x = np.random.default_rng(seed).normal(size=(5, 60))
    draws = drawn(np.arange(60) >= 6, ["y"], **dict(zip("yabcd", x, strict=True)))
    assert pl.concat(draws)["y"].std() < 2.5 * x[0, :6].std(ddof=1)


def test_categories_that_are_missing_together_keep_their_prevalence():
    rng = np.random.default_rng(0)
    a, b = 1 * (rng.normal(size=4000) + rng.normal(0, 0.2, (2, 4000)) > 1)
    draws = drawn(np.arange(4000) >= 2000, ["a", "b"], x=rng.normal(size=4000), a=a, b=b)
    assert np.mean([d["a"].mean() for d in draws]) == pytest.approx(a[:2000].mean(), abs=0.02)
    assert np.mean([correlation(d["a"], d["b"]) for d in draws]) == pytest.approx(correlation(a, b), abs=0.06)


def test_draws_of_a_table_large_enough_for_threaded_blas_do_not_depend_on_threads():
    cohorts = rh.Cohorts.from_frame(memory_cohorts(0, scale=0.3)[1], participant="pid")
    one, two = (
        rh.impute(cohorts, targets=["t4", "t5"], trees=5, threads=n).draws(3, threads=n) for n in (1, 2)
    )
    assert all(a.equals(b) for a, b in zip(one, two, strict=True))


def slopes(y, *terms):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *terms]), y)[0][1:]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_pile_at_one_end_keeps_its_share_and_its_effect(sign):
    rng = np.random.default_rng(0)
    x, habit, amount, noise = rng.normal(size=(4, 3000))
    packs = sign * np.where(x + habit > 0, np.exp(2 + 0.4 * x + 0.5 * amount), 0)
    draws = drawn(np.arange(3000) >= 1500, ["packs"], x=x, packs=packs, y=x + (packs != 0) + noise)
    assert np.mean([(d["packs"] == 0).mean() for d in draws]) == pytest.approx(0.5, abs=0.05)
    assert np.mean([slopes(d["y"], d["x"], d["packs"] != 0)[1] for d in draws]) == pytest.approx(1, abs=0.2)


def test_a_skewed_marker_keeps_its_spread_and_its_slope_in_logs():
    x, own, noise = np.random.default_rng(0).normal(size=(3, 3000))
    logs = 0.6 * x + own
    draws = drawn(np.arange(3000) >= 1500, ["crp"], x=x, crp=np.exp(logs), y=x + 0.5 * logs + noise)
    assert np.mean([d["crp"].log().std() for d in draws]) == pytest.approx(logs.std(), rel=0.08)
    assert np.mean([slopes(d["y"], d["x"], d["crp"].log())[1] for d in draws]) == pytest.approx(0.5, abs=0.08)


def test_a_skewed_marker_that_acts_on_its_own_scale_gets_no_runaway_tail():
    logs, noise = np.random.default_rng(0).normal(size=(2, 12_000))
    crp = np.exp(logs)
    draws = drawn(np.arange(12_000) >= 6000, ["crp"], crp=crp, y=0.4 * crp + noise)
    assert np.mean([d["crp"].std() for d in draws]) == pytest.approx(crp[6000:].std(), rel=0.2)
    assert np.mean([slopes(d["y"], d["crp"])[0] for d in draws]) == pytest.approx(0.4, rel=0.18)


def test_a_skewed_sum_is_not_blurred_by_logs():
    a, b = np.exp(np.random.default_rng(0).normal(size=(2, 1000)))
    for draw in drawn(np.arange(1000) >= 500, ["total"], a=a, b=b, total=a + b):
        assert (draw["total"] - draw["a"] - draw["b"]).abs().median() < 0.01


def test_groups_keep_their_difference_in_decline():
    rng = np.random.default_rng(0)
    person, years = np.repeat(np.arange(1200), 4), np.tile(np.arange(4.0), 1200)
    carrier = person % 2
    score = rng.normal(size=1200)[person] - 0.3 * carrier * years + rng.normal(0, 0.5, 4800)
    columns = {"participant": person, "months": 12 * years, "carrier": carrier, "score": score}
    draws = drawn(person >= 600, ["score"], m=20, **columns)
    found = [slopes(d["score"], d["months"], d["carrier"], d["months"] / 12 * d["carrier"])[2] for d in draws]
    in_donors = slopes(score[:2400], years[:2400], carrier[:2400], (years * carrier)[:2400])[2]
    assert np.mean(found) == pytest.approx(in_donors, abs=0.05)


@pytest.mark.parametrize("method", ["default", "mice"])
def test_a_variable_that_applies_to_women_does_not_make_everyone_a_woman(method):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"study": [*"AB"] * 500, "x": rng.normal(size=1000), "sex": rng.choice([*"MF"], 1000)}
    )
    frame = frame.with_columns(
        pl.when(study="A").then("sex"), births=pl.when(study="A", sex="F").then(rng.poisson(2, 1000))
    )
    births = [{"name": "births", "type": "integer", "applies": "sex = 'F'"}]
    draws = rh.impute(rh.Cohorts.from_frame(frame, variables=births), method=method).draws(4)
    assert np.mean([(d.filter(study="B")["sex"] == "F").mean() for d in draws]) == pytest.approx(0.5, abs=0.1)
