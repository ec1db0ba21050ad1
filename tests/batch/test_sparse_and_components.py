import numpy as np
import polars as pl
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import relate_harmonize as rh
from relate_harmonize.batch import pca
from relate_harmonize.figures.canvas import to_svg
from relate_harmonize.simulate import lab_studies

SPARSE = pl.DataFrame(
    {
        "study": list("AAAAB"),
        "alt": [1.5, 2.5, 3.5, None, None],
        "ast": [1.5, 2.5, None, 4.5, None],
        "ggt": [0.5, None, None, None, 0.7],
    }
)


def test_sparse_variables_go_first_and_then_sparse_rows():
    kept = rh.drop_sparse(rh.Cohorts.from_frame(SPARSE))
    assert kept.frame.equals(SPARSE.drop("ggt").head(4))
    assert kept.steps[-1].tables["variables"].rows() == [("ggt", 0.6)]
    assert kept.steps[-1].tables["rows"].rows() == [("A", 4, 0), ("B", 1, 1)]
    assert "Studies with no row left: 'B'" in repr(kept)
    assert rh.drop_sparse(rh.Cohorts.from_frame(SPARSE), 1, 1).frame.equals(SPARSE)


def test_cells_that_do_not_apply_are_not_gaps():
    frame = pl.DataFrame({"sex": list("FMMM"), "births": [2, None, None, None]})
    declared = [{"name": "births", "type": "integer", "applies": "sex = 'F'"}]
    assert rh.drop_sparse(rh.Cohorts.from_frame(frame, variables=declared), 0, 0).frame.shape == (4, 3)


@pytest.mark.parametrize(
    ("limits", "message"), [((40, 0.5), "share from 0 to 1"), ((0.1, 0.5), "No variable has")]
)
def test_thresholds_that_cannot_be_meant_are_refused(limits, message):
    with pytest.raises(rh.HarmonizeError, match=message):
        rh.drop_sparse(rh.Cohorts.from_frame(SPARSE), *limits)


@pytest.fixture(scope="module")
def components():
    frame = lab_studies(studies=4).with_columns(
        alt=pl.when(pl.row_index() % 10 > 0).then("alt"), ast=pl.when(pl.row_index() % 10 == 1).then("ast")
    )
    return pca(rh.Cohorts.from_frame(frame, participant="animal"))


def test_components_match_scikit_learn_on_the_complete_rows(components):
    assert components.settings["left_out"] == ["ast"]
    block = scale(components.cohorts.frame[components.settings["variables"]].drop_nulls().to_numpy())
    oracle = PCA(5).fit(block)
    np.testing.assert_allclose(components.explained, oracle.explained_variance_ratio_)
    np.testing.assert_allclose(np.abs(components.scores), np.abs(oracle.transform(block)), atol=1e-8)


@pytest.mark.parametrize(
    ("colour_by", "key"), [("study", "S04"), ("dose", "high"), ("hours", "168"), ("ast", "ast")]
)
def test_scores_can_be_coloured_by_any_variable(components, colour_by, key):
    assert f">{key}<" in to_svg(components.plot(colour_by))


def test_scores_are_never_labelled_by_participant(components):
    with pytest.raises(rh.HarmonizeError, match="no column to colour by"):
        components.plot("participant")
