import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import relate_harmonize as rh
from relate_harmonize.batch import centring_figures
from relate_harmonize.figures.canvas import to_svg
from relate_harmonize.simulate import lab_studies

CONTROLS = "dose = 'control'"
SMALL = {"study": list("AAABBB"), "dose": ["control", "control", "high"] * 2, "urea": [4, 6, 9, 18, 22, 3]}


def small(variables=None, **columns):
    return rh.Cohorts.from_frame(pl.DataFrame(SMALL | columns), variables=variables)


@pytest.fixture(scope="module")
def lab():
    return rh.Cohorts.from_frame(lab_studies(studies=6), participant="animal")


@pytest.mark.parametrize("method", ["shift", "ratio"])
@pytest.mark.parametrize("batch", ["study", "company"])
def test_centring_matches_a_plain_calculation(lab, method, batch):
    centred = rh.centre_batches(lab, CONTROLS, reference="hours = 24", method=method, batch=batch)
    table = lab.to_pandas()
    controls = table[table.dose == "control"]
    for name in ("urea", "sodium"):
        grand = controls[controls.hours == 24][name].median()
        own = table[batch].astype(str).map(controls.groupby(batch)[name].median())
        expected = table[name] + grand - own if method == "shift" else table[name] * grand / own
        np.testing.assert_allclose(centred.frame[name], expected.where(expected >= 0))
    assert centred.frame["hours"].equals(lab.frame["hours"])
    assert centred.parent is lab


def test_a_value_made_negative_is_set_aside_and_counted():
    centred = rh.centre_batches(small(), CONTROLS)
    assert centred.frame["urea"].to_list() == [11, 13, 16, 10, 14, None]
    assert centred.status["urea"][5] == "invalid"
    assert centred.steps[-1].tables["set_aside"].row(0) == ("urea", 6, 1, 0)
    assert "impossible: 1 of urea" in repr(centred)


def test_the_declared_range_decides_what_is_impossible():
    declared = [{"name": "urea", "type": "continuous", "min": -50, "max": 22}]
    centred = rh.centre_batches(small(declared, urea=[4, 6, 16, 18, 22, 3]), CONTROLS)
    assert centred.frame["urea"].to_list() == [11, 13, None, 10, 14, -5]


@pytest.mark.parametrize(
    ("doses", "problem"), [(["high"] * 3, "no control"), (["control", "high", "high"], "only one control")]
)
def test_a_batch_with_no_controls_or_one_is_said_plainly(doses, problem):
    cohorts = small(dose=SMALL["dose"][:3] + doses)
    with pytest.raises(rh.HarmonizeError, match=f"batch 'B' has {problem} value for 'urea'"):
        rh.centre_batches(cohorts, CONTROLS)
    kept, emptied = (rh.centre_batches(cohorts, CONTROLS, without_controls=c) for c in ("keep", "set_aside"))
    assert kept.frame["urea"][3:].to_list() == [18, 22, 3]
    assert "Left uncorrected: batch 'B'" in repr(kept)
    assert emptied.status["urea"][3:].to_list() == ["invalid"] * 3


def test_a_variable_that_a_batch_never_measured_needs_no_controls():
    centred = rh.centre_batches(small(ggt=[1.0, 2.0, 5.0, None, None, None]), CONTROLS)
    assert centred.frame["ggt"].to_list() == [1, 2, 5, None, None, None]
    assert centred.status["ggt"][3] == "not_collected"


def test_a_ratio_needs_positive_medians():
    with pytest.raises(rh.HarmonizeError, match="batch 'A' has a median of 0 or less"):
        rh.centre_batches(small(urea=[0, 0, 9, 18, 22, 3]), CONTROLS, method="ratio")


def test_a_censored_bound_moves_with_its_batch_but_is_no_median():
    declared = [{"name": "urea", "type": "continuous"}]
    centred = rh.centre_batches(small(declared, urea=["4", "6", ">30", "18", "22", "25"]), CONTROLS)
    assert (centred.frame["urea"][2], centred.status["urea"][2]) == (37, "censored_above")
    with pytest.raises(rh.HarmonizeError, match="control values censored"):
        rh.centre_batches(small(declared, urea=["<4", "6", "30", "18", "22", "25"]), CONTROLS)


def test_formulas_and_rates_follow_the_centred_values():
    declared = [
        {"name": "urea", "type": "continuous", "rate": "yes"},
        {"name": "double", "type": "continuous", "formula": "2 * urea"},
    ]
    cohorts = small(declared, participant=list("pqqrss"), months=[0, 0, 2] * 2)
    shifted = rh.centre_batches(cohorts, CONTROLS).frame
    assert shifted["double"].to_list() == [22, 26, 32, 20, 28, None]
    assert shifted["urea_rate"].to_list() == [None, None, 1.5, None, None, None]
    assert rh.centre_batches(cohorts, CONTROLS, method="ratio").frame["urea_rate"][2] == pytest.approx(
        1.5 * 12 / 5
    )


def test_codes_are_not_centred(lab):
    frame = lab.frame.with_columns(male=(pl.col("study") == "S01").cast(int))
    assert rh.centre_batches(rh.Cohorts.from_frame(frame), CONTROLS).frame["male"].equals(frame["male"])


def test_a_later_batch_meets_the_saved_target_and_earlier_ones_do_not_move(lab, tmp_path):
    earlier = pl.col("study") != "S06"
    first = rh.centre_batches(lab.filter(earlier), CONTROLS, variables=["urea"])
    first = rh.centre_batches(first, CONTROLS, variables=["alt"], method="ratio")
    rh.save(first, tmp_path / "centred")
    saved = rh.load(tmp_path / "centred")
    everything = rh.centre_batches(lab, like=saved)
    assert_frame_equal(everything.frame.filter(earlier), first.frame)
    for name in ("urea", "alt"):
        medians = everything.filter(CONTROLS).frame.group_by("study").agg(pl.col(name).median())[name]
        np.testing.assert_allclose(medians, lab.filter(earlier).filter(CONTROLS).frame[name].median())
    treated = "study = 'S06' AND dose = 'high'"
    assert_frame_equal(
        rh.centre_batches(lab.filter(treated), like=everything).frame, everything.filter(treated).frame
    )
    assert centring_figures(saved)
    with pytest.raises(rh.HarmonizeError, match="centred already"):
        rh.centre_batches(first, like=first)


def test_a_later_batch_in_another_unit_is_refused():
    tables = [small([{"name": "urea", "type": "continuous", "unit": unit}]) for unit in ("mmol/L", "mg/dL")]
    with pytest.raises(rh.HarmonizeError, match="is in mg/dL here, but was centred in mmol/L"):
        rh.centre_batches(tables[1], like=rh.centre_batches(tables[0], CONTROLS))


def test_controls_may_be_text_an_expression_or_a_mask():
    ways = CONTROLS, pl.col("dose") == "control", np.array(SMALL["dose"]) == "control"
    found = [rh.centre_batches(small(), controls) for controls in ways]
    assert found[0].frame.equals(found[1].frame) and found[0].frame.equals(found[2].frame)
    with pytest.raises(rh.HarmonizeError, match="Give controls="):
        rh.centre_batches(small(), like=found[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"controls": None}, "Say which rows are controls"),
        ({"controls": "urea > 99"}, "controls matches no"),
        ({"controls": [True]}, "true or false for each row"),
        ({"reference": "urea > 99"}, "reference matches no"),
        ({"method": "ration"}, "Did you mean 'ratio'"),
        ({"batch": "plate"}, "no column 'plate'"),
        ({"variables": ["dose"]}, "not a measured number"),
    ],
)
def test_bad_settings_name_the_fix(options, message):
    with pytest.raises(rh.HarmonizeError, match=message):
        rh.centre_batches(small(), **{"controls": CONTROLS, **options})


def test_the_figures_show_each_batchs_control_median_before_and_after():
    figures = centring_figures(
        rh.centre_batches(small(alt=[1.5, 2, 3, 4, 5, 6]), CONTROLS).filter("alt > 0"), "urea"
    )
    panels = figures["Controls before and after centring"].axes
    assert [list(axes.lines[0].get_ydata()) for axes in panels] == [[5, 20], [12, 12]]
    assert ">+1<" in to_svg(figures["Gaps before and after centring"])
    assert "PC1" in to_svg(figures["Principal components before and after centring"])


def test_two_real_rat_studies_get_the_same_control_medians(public_data):
    names = ["ALT", "AST", "CREAT", "GLUC", "BILI", "GGT"]
    variables = [{"name": "ARM", "type": "text", "scope": "participant"}]
    variables += [{"name": name, "type": "continuous", "min": "0"} for name in names]
    rules = [
        {"variable": "participant", "study": "*", "source": "USUBJID"},
        {"variable": "visit", "study": "*", "source": "LBDY"},
        {"variable": "ARM", "study": "*", "table": "dm.xpt", "source": "ARM"},
    ]
    for name in names:
        where = f"LBTESTCD = '{name}' AND LBSPEC = 'SERUM'"
        study = "PDS" if name == "GGT" else "*"
        rules.append(
            {"variable": name, "study": study, "table": "lb.xpt", "source": "LBSTRESN", "where": where}
        )
    vmap = rh.read_map({"variables": pl.DataFrame(variables), "rules": pl.DataFrame(rules)})
    sources = {study: public_data / "send_rat_studies" / study for study in ("PDS", "instem")}
    rats = rh.harmonize(vmap, sources, progress=False)
    controls = "ARM LIKE '%Vehicle%' OR ARM LIKE '%Control%'"
    centred = rh.centre_batches(rats, controls, variables=names, method="ratio")
    for name in names:
        medians = (
            centred.filter(controls).frame.group_by("study").agg(pl.col(name).median())[name].drop_nulls()
        )
        np.testing.assert_allclose(medians, rats.filter(controls).frame[name].median())
    assert set(rats.variables) - set(rh.drop_sparse(centred).variables) == {"GGT"}
