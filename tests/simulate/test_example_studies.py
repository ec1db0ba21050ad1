import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import relate_harmonize as rh
from relate_harmonize.simulate import aibl_adni_map, example_studies, lab_studies

KEYS = ["study", "participant", "visit"]
TESTS = ["mmse", "lm1", "lm2", "bnt", "digit_span", "digit_symbol", "ravlt_immediate", "cvlt_immediate"]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return example_studies(tmp_path_factory.mktemp("example"))


@pytest.mark.parametrize("layout", ["current", "old"])
def test_the_ready_map_harmonizes_each_layout_to_what_was_recorded(tmp_path, layout):
    example = example_studies(tmp_path, seed=3, participants=150, adni_layout=layout)
    cohorts = rh.harmonize(rh.read_map(aibl_adni_map()), example.sources, progress=False)
    known = pl.col("diagnosis").is_not_null()
    near = (known | known.shift(1, fill_value=False) | known.shift(-1, fill_value=False)).over(KEYS[:2])
    expected = example.recorded.filter(near, pl.sum_horizontal(pl.col(TESTS).is_not_null()) >= 3).sort(KEYS)
    found = cohorts.frame.sort(KEYS)
    exact = expected.drop("age", "diagnosis", "digit_span", "digit_symbol")
    assert_frame_equal(found.select(exact.columns), exact)
    assert (found["diagnosis"] == expected["diagnosis"]).all()
    assert (cohorts.status["diagnosis"] == "carried").sum() == expected["diagnosis"].null_count() > 0
    assert "digit_span" not in found
    # AIBL gives the year of birth, and ADNI the month too.
    slack = np.where(found["study"] == "AIBL", 0.51, 0.05)
    assert ((found["age"] - expected["age"]).abs().to_numpy() < slack).all()


def test_each_study_lacks_the_others_word_list_but_the_truth_has_both(example):
    given = example.recorded.group_by("study").agg(pl.col("ravlt_immediate", "cvlt_immediate").count() > 0)
    assert sorted(given.rows()) == [("ADNI", True, False), ("AIBL", False, True)]
    assert example.truth.null_count().sum_horizontal().item() == 0


def test_amyloid_lowers_memory_in_e4_homozygotes_with_mci(tmp_path):
    visits = example_studies(tmp_path, participants=4000).truth.filter(diagnosis="MCI", apoe4=2)
    assert visits.select(pl.struct(KEYS[:2]).n_unique()).item() > 400
    assert visits.select(pl.corr("centiloids", "ravlt_immediate")).item() < -0.2


def test_writing_again_is_repeatable_and_keeps_the_users_files(tmp_path):
    first = example_studies(tmp_path, participants=20, adni_layout="old")
    own = [first.map_path / "rules.csv", first.sources["ADNI"] / "DXSUM_01Jan2024.csv"]
    for path in own:
        path.write_text("mine")
    assert example_studies(tmp_path, participants=20).truth.equals(first.truth)
    assert not example_studies(tmp_path, seed=1, participants=20).truth.equals(first.truth)
    assert [path.read_text() for path in own] == ["mine", "mine"]
    assert [path.name for path in tmp_path.glob("ADNI/DXSUM*simulated*")] == ["DXSUM_simulated.csv"]


def test_laboratory_studies_have_batch_shifts_dose_effects_and_related_analytes():
    shifted, plain = lab_studies(), lab_studies(shift=0)
    offsets = shifted.select("study", offset=pl.col("urea") - plain["urea"])
    assert (
        offsets.group_by("study").agg(pl.col("offset").std())["offset"].max()
        < 0.001
        < offsets["offset"].std()
    )
    liver = plain.filter(target="liver").group_by("dose").agg(pl.col("alt").median()).sort("dose")
    assert liver["alt"].is_sorted()
    assert min(plain.select(pl.corr("alt", "ast"), pl.corr("urea", "creatinine")).row(0)) > 0.8
