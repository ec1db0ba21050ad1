import numpy as np
import polars as pl
import pytest
from scipy import stats

import relate_harmonize as rh
from relate_harmonize.analysis import (
    compare_distributions,
    compare_groups,
    compare_strategies,
    shift_sensitivity,
)
from relate_harmonize.figures.canvas import to_svg


@pytest.fixture(scope="module")
def frame():
    """Study B never measured `score`. `dx` moves it by 2, and shows in no other measure."""
    rng = np.random.default_rng(0)
    x, error, noise = rng.normal(size=(3, 1200))
    ill, site = rng.random((2, 1200)) < 0.5
    df = pl.DataFrame({"study": ["A", "B"] * 600, "x": x, "dx": np.where(ill, "AD", "CN")})
    return df.with_columns(
        score=pl.when(study="A").then(x + error - 2 * ill),
        stage=pl.Series(np.where(x > 0, "early", "late")),
        y=pl.when(pl.Series(site) | (pl.col("dx") == "CN")).then(x + noise),
    )


@pytest.fixture(scope="module")
def cohorts(frame):
    return rh.Cohorts.from_frame(
        frame, variables=[{"name": "ill", "type": "integer", "formula": "dx = 'AD'"}]
    )


@pytest.fixture(scope="module")
def imputed(cohorts):
    return rh.impute(cohorts, trees=20, progress=False)


def test_imputed_distributions_have_the_spread_that_best_guesses_lack(imputed, frame):
    compared = compare_distributions(imputed, progress=False)
    observed, filled = compared.table.filter(variable="score")["sd"]
    assert observed == pytest.approx(frame["score"].std())
    assert filled == pytest.approx(observed, rel=0.1)
    assert imputed.best_guess.filter(study="B")["score"].std() < 0.9 * filled
    totals = compared.shares.group_by("variable", "source").agg(pl.col("share").sum())
    assert totals["share"].to_list() == pytest.approx([1] * 4)
    assert "score" in to_svg(compared.figures()["Observed and imputed values"])


def test_a_table_with_no_gaps_has_no_figure(frame):
    whole = rh.impute(rh.Cohorts.from_frame(frame["x", "dx"]), progress=False)
    assert compare_distributions(whole).figures() == {}


def test_the_diagnosis_and_its_formulas_cannot_leak_into_the_values_compared_by_it(cohorts, frame):
    compared = compare_groups(cohorts, "score", by="dx", m=5, trees=20, progress=False)
    observed, filled = compared.contrasts.rows(named=True)
    ill, well = (frame.filter(dx=dx)["score"].drop_nulls().to_numpy() for dx in ("AD", "CN"))
    test = stats.ttest_ind(ill, well)
    assert observed["p_value"] == pytest.approx(test.pvalue, rel=1e-6, abs=0)
    assert observed["cohens_d"] == pytest.approx(test.statistic * np.sqrt(1 / len(ill) + 1 / len(well)))
    assert observed["cohens_d"] < -1.2
    assert abs(filled["cohens_d"]) < 0.4
    assert "AD" in to_svg(*compared.figures().values())


def test_a_grouping_that_other_measures_reflect_keeps_its_effect_size(cohorts):
    compared = compare_groups(cohorts, "score", by="stage", m=5, trees=20, progress=False)
    observed, filled = compared.contrasts.rows(named=True)
    assert filled["cohens_d"] == pytest.approx(observed["cohens_d"], abs=0.3)
    assert filled["ci_high"] - filled["ci_low"] > observed["ci_high"] - observed["ci_low"]


def test_repeated_visits_do_not_count_as_more_participants(frame):
    visits = pl.concat(frame.with_row_index("participant").with_columns(months=k) for k in (0.0, 6.0))
    compared = compare_groups(rh.Cohorts.from_frame(visits), "score", by="dx", m=2, trees=5, progress=False)
    assert compared.table["n"].sum() == 1200


def test_imputing_within_the_grouping_is_refused(cohorts):
    with pytest.raises(rh.HarmonizeError, match="circular"):
        compare_groups(cohorts, "score", by="dx", within="dx")


def test_each_strategy_has_the_table_of_its_own_pooled_model(cohorts, imputed):
    within = rh.impute(cohorts, within="study", trees=20, progress=False)
    compared = compare_strategies({"pooled": imputed, "within": within}, "y ~ x", m=3, progress=False)
    for name, source in {"pooled": imputed, "within": within, "complete cases": cohorts}.items():
        alone = rh.pool(source, "y ~ x", m=3, progress=False).table
        assert compared.table.filter(strategy=name).drop("strategy").equals(alone)
    (side_by_side,) = compared.summary().tables.values()
    assert side_by_side.columns == ["Term", "pooled", "within", "complete cases"]
    assert side_by_side["Term"].to_list() == ["x"]
    assert "complete cases" in to_svg(*compared.figures().values())


def test_imputations_of_different_tables_are_not_compared(cohorts, imputed):
    other = rh.impute(cohorts.filter(pl.col("x") > 0), trees=5, progress=False)
    with pytest.raises(rh.HarmonizeError, match="another table"):
        compare_strategies({"all": imputed, "some": other}, "y ~ x")


def test_a_shift_moves_a_group_difference_by_the_share_imputed_and_its_tipping_point_is_named(imputed, frame):
    shifted = shift_sensitivity(imputed, "y ~ x + ill", "y", [1, 2], m=10, progress=False)
    none, one, two = shifted.table.filter(term="ill")["estimate"]
    share = frame.filter(dx="AD")["y"].is_null().mean()
    assert [one - none, two - none] == pytest.approx([share, 2 * share], rel=0.02)
    assert "The conclusion on ill at the 5% level changes once 'y' is shifted by 1." in shifted.notes
    assert "imputed y" in to_svg(*shifted.figures().values())


def test_it_says_when_the_adjustment_for_study_absorbs_the_shift(imputed):
    shifted = shift_sensitivity(imputed, "score ~ x", "score", m=3, progress=False)
    assert shifted.table["shift"].n_unique() == 7
    assert any("absorbs the shift" in note for note in shifted.notes)


def test_the_results_survive_saving(cohorts, imputed, tmp_path):
    for result in (
        rh.table_one(cohorts),
        compare_distributions(imputed, m=2, progress=False),
        compare_groups(cohorts, "score", by="dx", m=2, trees=5, progress=False),
        compare_strategies({"pooled": imputed}, "y ~ x", m=2, progress=False),
        shift_sensitivity(imputed, "y ~ x", "y", [1], m=2, progress=False),
    ):
        rh.save(result, tmp_path / "result.rh")
        assert repr(rh.load(tmp_path / "result.rh")) == repr(result)


def test_only_an_imputed_number_can_be_shifted(imputed):
    with pytest.raises(rh.HarmonizeError, match="no imputed number 'x'"):
        shift_sensitivity(imputed, "y ~ x", "x")
