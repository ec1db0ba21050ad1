import json

import numpy as np
import polars as pl
import pytest
from joblib import parallel_config
from polars.testing import assert_frame_equal

import relate_harmonize as rh
from relate_harmonize.figures.canvas import to_svg
from relate_harmonize.imputation import Imputed

QUICK = {"progress": False, "strategies": {"pooled": {"trees": 10}}}


def frame(n=150, studies="AB", seed=0):
    """`y` follows `x`, `twin` nearly equals `y`, and `noise` follows nothing."""
    rng = np.random.default_rng(seed)
    x, error, slip, noise = rng.normal(size=(4, n * len(studies)))
    y = x + 0.5 * error
    columns = {"study": np.repeat([*studies], n), "x": x, "y": y, "twin": y + 0.05 * slip, "noise": noise}
    return pl.DataFrame(columns).with_columns(sign=pl.Series(np.where(x > 0, "high", "low")))


def cohorts_of(df):
    return rh.Cohorts.from_frame(df.drop("twin"))


def estimate(checked, metric, **where):
    return checked.metrics.filter(metric=metric, **where)["estimate"].mean()


@pytest.fixture(scope="module")
def checked():
    cohorts = cohorts_of(frame(300))
    return rh.evaluate(cohorts, ["y", "noise", "sign"], relations=[("y", "x")], progress=False)


def test_the_metrics_find_what_the_simulation_put_in(checked):
    assert estimate(checked, "mae", variable="y") == pytest.approx(0.5 * np.sqrt(2 / np.pi), rel=0.15)
    assert estimate(checked, "nrmse", variable="y") == pytest.approx(0.5 / np.sqrt(1.25), rel=0.15)
    assert estimate(checked, "correlation", variable="y") == pytest.approx(1 / np.sqrt(1.25), abs=0.04)
    assert estimate(checked, "spread", variable="y") == pytest.approx(1, abs=0.1)
    assert estimate(checked, "coverage", variable="y") == pytest.approx(0.5, abs=0.1)
    assert estimate(checked, "misclassification", variable="sign") < 0.05
    assert checked.relations["true_slope"].to_list() == pytest.approx([1] * 4, abs=0.1)
    assert checked.relations["bias"].to_list() == pytest.approx([0] * 4, abs=0.2)


def test_it_recommends_against_a_variable_that_nothing_predicts(checked):
    assert checked.verdicts["verdict"].to_list() == ["impute", "do not impute", "impute"]
    assert "Do not impute 'noise'." in checked.recommendation
    assert "scattered gaps, evaluate by mechanism" in checked.recommendation[-1]
    assert not checked.overall["too_narrow"].item()


def test_the_result_displays_draws_and_survives_saving(checked, tmp_path):
    assert "Do not impute" in checked._repr_html_()
    assert all("from same study" in to_svg(figure) for figure in checked.figures().values())
    assert json.loads(json.dumps(checked.settings)) == checked.settings
    rh.save(checked, tmp_path / "checked.rh")
    assert repr(rh.load(tmp_path / "checked.rh")) == repr(checked)


def pure_noise(trait_sd):
    """Visits of a score that nothing predicts, with its rate and a formula that each give it away."""
    rng = np.random.default_rng(1)
    person = np.repeat(np.arange(200), 4)
    df = pl.DataFrame(
        {
            "study": np.where(person < 100, "A", "B"),
            "participant": person,
            "months": np.tile([0.0, 6, 12, 18], 200),
            "score": trait_sd * rng.normal(size=200)[person] + rng.normal(size=800),
            "fingerprint": rng.normal(size=200)[person],
            "other": rng.normal(size=800),
        }
    )
    variables = [
        {"name": "score", "type": "continuous", "rate": "yes"},
        {"name": "total", "type": "continuous", "formula": "score + other / 100"},
    ]
    return rh.Cohorts.from_frame(df, variables=variables)


@pytest.mark.parametrize(
    ("trait_sd", "design"),
    [
        # A person's other visits would give the trait away, were any of them among the donors.
        (3, {"design": "across"}),
        (0, {"mechanisms": "MCAR", "hidden_shares": 0.2}),
    ],
)
def test_on_pure_noise_no_method_beats_the_baseline(trait_sd, design):
    cohorts = pure_noise(trait_sd)
    assert {"score_rate", "total"} <= set(cohorts.variables)
    strategies = {name: {"method": name} for name in ("default", "missforest", "mice", "pmm")}
    result = rh.evaluate(cohorts, "score", strategies=strategies, draws=0, progress=False, **design)
    assert result.metrics.filter(metric="relative_error")["estimate"].min() > 0.95
    assert result.verdicts["verdict"].to_list() == ["do not impute"]


def test_a_study_whose_scale_differs_is_caught_although_the_correlation_is_high():
    df = frame().with_columns(pl.col("y") + (pl.col("study") == "B") * 1.2)
    result = rh.evaluate(cohorts_of(df), "y", **QUICK)
    assert estimate(result, "bias", study="A", donors="other studies") == pytest.approx(1.2, abs=0.25)
    assert estimate(result, "bias", donors="same study") == pytest.approx(0, abs=0.15)
    assert result.verdicts["verdict"].item() == "do not impute"


def test_a_variable_of_one_study_is_not_predicted_from_what_the_other_also_lacks():
    df = frame().with_columns(pl.when(study="A").then(pl.col("y", "twin")).name.keep())
    result = rh.evaluate(rh.Cohorts.from_frame(df), "y", draws=0, **QUICK)
    assert estimate(result, "nrmse") > 0.35
    assert "transfer between studies is unchecked" in result.verdicts["reason"].item()
    assert "'twin'" in result.recommendation[-1]


def test_a_handful_of_values_elsewhere_do_not_condemn_a_variable():
    df = frame().with_columns(pl.when(pl.int_range(300) < 153).then("y"))
    result = rh.evaluate(cohorts_of(df), "y", draws=0, **QUICK)
    assert set(result.metrics["donors"]) == {"same study"}
    assert result.verdicts["verdict"].item() == "impute"


def test_groups_win_where_two_populations_have_opposite_relations():
    df = frame(80, "ABCD").with_columns(pl.col("y") * (1 - 2 * pl.col("study").is_in(["C", "D"])))
    groups = {"groups": [["A", "B"], ["C", "D"]], "trees": 10}
    strategies = {"pooled": {"trees": 10}, "grouped": groups, "alone": {"within": "study", "trees": 10}}
    result = rh.evaluate(cohorts_of(df), "y", strategies=strategies, draws=0, progress=False)
    assert result.recommendation[0].startswith("Use the strategy 'grouped'")
    assert result.overall["clearly_worse"].to_list() == [False, True, True]
    assert result.overall.filter(strategy="alone")["filled", "relative_error"].row(0) == (0, 1)


def test_fewer_donors_cost_accuracy_and_hiding_everyone_leaves_only_other_studies():
    options = {"hidden_shares": [0.5, 1], "donor_shares": [0.05, 1], "studies": "A", "draws": 0}
    result = rh.evaluate(cohorts_of(frame()), "y", **options, **QUICK)
    assert estimate(result, "mae", donor_share=0.05) > 1.1 * estimate(result, "mae", donor_share=1)
    assert set(result.metrics.filter(hidden_share=1)["donors"]) == {"other studies"}
    assert "5% of donors" in to_svg(result.figures()["Error of the imputed values"])


def test_only_mnar_biases_the_imputed_values_and_each_condition_is_ranked():
    cohorts = cohorts_of(frame(400).with_columns(y=pl.col("y") + pl.col("noise")).drop("noise"))
    options = {"hidden_shares": [0.2, 0.4], "sizes": [50, 800], "replicates": 2, "draws": 2}
    result = rh.evaluate(cohorts, "y", relations=[("y", "x")], progress=False, **options)
    bias = {m: estimate(result, "bias", mechanism=m, size=800) for m in ("MCAR", "MAR", "MNAR")}
    assert bias["MNAR"] < -0.6
    assert max(abs(bias["MCAR"]), abs(bias["MAR"])) < 0.25
    assert result.settings["driver"] == "x"
    assert "(MNAR), the imputed values were off by -0." in result.recommendation[-1]
    assert result.ranks["rank"].to_list() == [1, 2] * 12
    assert set(result.relations["strategy"]) == {"complete cases", "pooled", "within study"}
    assert len(result.figures()) == 3


def test_draws_that_vary_too_little_are_called_out(monkeypatch):
    monkeypatch.setattr(Imputed, "draws", lambda self, m, **_: [self.best_guess] * m)
    result = rh.evaluate(cohorts_of(frame()), "y", **QUICK)
    assert any("will be too narrow" in sentence for sentence in result.recommendation)


def test_each_relation_is_held_against_its_own_true_slope_in_its_own_units():
    df = frame(300).with_columns(pl.col("twin") * 100)
    pairs = [("y", "x"), ("twin", "y"), ("x", "twin")]
    options = {"mechanisms": "MCAR", "hidden_shares": 0.2, "replicates": 2, "draws": 2}
    result = rh.evaluate(rh.Cohorts.from_frame(df), ["y", "twin"], relations=pairs, **options, **QUICK)
    assert result.relations.height == 6
    for row in result.relations.iter_rows(named=True):
        truth = np.polyfit(df[row["predictor"]], df[row["outcome"]], 1)[0]
        assert row["true_slope"] == pytest.approx(truth)
        assert abs(row["bias"]) < 0.1 * truth


def test_more_replicates_of_the_same_people_do_not_shrink_an_interval_to_nothing():
    def width(replicates):
        options = {"studies": "A", "hidden_shares": 1, "replicates": replicates, "draws": 0}
        mae = rh.evaluate(cohorts_of(frame()), "y", **options, **QUICK).metrics.filter(metric="mae")
        return (mae["ci_high"] - mae["ci_low"]).item()

    assert width(25) > 0.7 * width(1)


def test_neither_row_order_nor_threads_change_the_result_but_the_seed_does():
    def run(df, **options):
        return rh.evaluate(cohorts_of(df), "y", replicates=2, draws=2, **options, **QUICK).metrics

    first = run(frame(40), threads=1)
    assert first.equals(run(frame(40).sample(fraction=1, shuffle=True, seed=0), threads=3))
    assert not first.equals(run(frame(40), seed=1))


def test_a_dask_cluster_gives_the_replicates_and_draws_of_one_machine():
    distributed = pytest.importorskip("distributed")
    cohorts = cohorts_of(frame(40).with_columns(pl.when(pl.col("noise") < 1).then("y")))
    imputed = rh.impute(cohorts, trees=10, progress=False)
    local = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}

    with distributed.LocalCluster(**local) as cluster, distributed.Client(cluster) as client:

        def on_cluster(work):
            with parallel_config(backend="dask"), distributed.get_task_stream(client) as tasks:
                result = work()
            assert tasks.data, "nothing ran on the cluster"
            return result

        metrics = on_cluster(lambda: rh.evaluate(cohorts, "y", threads=2, **QUICK).metrics)
        draws = on_cluster(lambda: imputed.draws(4, threads=2, progress=False))

    assert_frame_equal(metrics, rh.evaluate(cohorts, "y", **QUICK).metrics, check_exact=True)
    alone = rh.impute(cohorts, trees=10, progress=False).draws(4, progress=False)
    assert_frame_equal(pl.concat(draws), pl.concat(alone), check_exact=True)


def test_it_can_be_cancelled():
    def stop(done, total, label):
        if done:
            raise rh.Cancelled

    with pytest.raises(rh.Cancelled):
        rh.evaluate(cohorts_of(frame()), "y", replicates=1000, progress=stop)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "nois"}, "Did you mean 'noise'"),
        ({"hidden_shares": 25}, "between 0 and 1"),
        ({"studies": "Z"}, "no study 'Z'"),
        ({"design": "across", "sizes": 50}, "does not use 'sizes'"),
        ({"sizes": 5000}, "300 participants"),
        ({"mechanisms": "MAAR"}, "Did you mean 'MAR'"),
        ({"strategies": {"a": {"tree": 5}}}, "Did you mean 'trees'"),
        ({"strategies": {"a": [["A", "B"]]}}, "keywords of rh.impute"),
        ({"strategies": ["misforest"]}, "Did you mean 'missforest'"),
        ({"relations": ("y", "x")}, "two variables"),
        ({"relations": [("y", "sign")]}, "no slope"),
        ({"draws": 1}, "at least 2"),
        ({"replicates": 10**7}, "Choose fewer"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(rh.HarmonizeError, match=message):
        rh.evaluate(cohorts_of(frame()), progress=False, **options)


def test_tables_that_would_give_the_answer_away_or_are_too_small_are_refused():
    with pytest.raises(rh.HarmonizeError, match="computed from other columns"):
        rh.evaluate(pure_noise(0), "total")
    gaps = cohorts_of(frame().with_columns(pl.when(study="A").then("y")))
    with pytest.raises(rh.HarmonizeError, match="imputed values"):
        rh.evaluate(rh.impute(gaps, trees=10, progress=False).filled)
    with pytest.raises(rh.HarmonizeError, match="10 participants"):
        rh.evaluate(cohorts_of(frame(5)))
