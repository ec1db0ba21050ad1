import json
import math
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import relate_harmonize as rh
from relate_harmonize import analysis, batch
from relate_harmonize.harmonization import preview_rule
from relate_harmonize.project.formats import STORED_TYPES
from relate_harmonize.support.display import Summarized

VERSION_1 = Path(__file__).with_name("results_version_1.zip")


def assert_same(first, second):
    if isinstance(first, pl.DataFrame):
        assert_frame_equal(first, second, check_exact=True)
    elif isinstance(first, np.ndarray):
        np.testing.assert_array_equal(first, second, strict=True)
    elif is_dataclass(first):
        assert type(first) is type(second)
        assert_same(*([getattr(one, f.name) for f in fields(one)] for one in (first, second)))
    elif isinstance(first, Mapping):
        assert_same(list(first.items()), list(second.items()))
    elif isinstance(first, list | tuple):
        assert type(first) is type(second)
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    else:
        assert first == second or (math.isnan(first) and math.isnan(second))


def every_result(project):
    cohorts = rh.harmonize(project.vmap, project.sources)
    imputed = rh.impute(cohorts, trees=5)
    return {
        "cohorts": cohorts,
        "vmap": project.vmap,
        "draft": rh.draft_map(project.sources),
        "findings": rh.check_map(project.vmap, project.sources),
        "preview": preview_rule(project.vmap, project.sources, 4),
        "components": batch.pca(cohorts),
        "related": rh.relate(cohorts, trees=20),
        "imputed": imputed,
        "pooled": rh.pool(imputed, "sbp ~ age + chol", m=2),
        "table_one": rh.table_one(cohorts),
        "checked": rh.evaluate(cohorts, ["chol"], replicates=1, draws=0),
        "distributions": analysis.compare_distributions(imputed, m=2),
        "groups": analysis.compare_groups(cohorts, ["chol"], "sex", m=2, trees=5),
        "strategies": analysis.compare_strategies({"pooled": imputed}, "sbp ~ chol", m=2),
        "shifted": analysis.shift_sensitivity(imputed, "sbp ~ chol", "chol", [0, 1], m=2),
        "imported": rh.import_psharmonize(
            pl.DataFrame([{"id_var": "ID", "item": "age", "study": "North", "source_item": "AGE"}])
        ),
    }


def test_every_result_comes_back_whole(clinics, tmp_path):
    results = every_result(clinics)
    rh.save(results, tmp_path / "all.zip")
    loaded = rh.load(tmp_path / "all.zip")
    assert_same(results, loaded)
    assert loaded["related"].cohorts is loaded["cohorts"]
    assert len(loaded["imputed"].drawn) == 2
    assert_same(results["imputed"].draws(3), loaded["imputed"].draws(3))


def test_a_file_of_the_first_release_still_opens_and_works():
    results = rh.load(VERSION_1)
    assert results["cohorts"].frame.height == 180
    assert results["related"].groups == [["North", "South"], ["West"]]
    assert all(repr(result) for result in results.values())
    assert len({type(result) for result in results.values()}) == 16
    assert_frame_equal(rh.pool(results["imputed"], "sbp ~ age + chol", m=2).table, results["pooled"].table)


def test_awkward_values_come_back_as_they_were(tmp_path):
    values = {
        1: (float("inf"), float("nan"), None, True, 2**70),
        "1": [{"float": "nan"}, {"object": 0}, {("a", 1): "é\n"}],
        "tables": [pl.DataFrame(), pl.DataFrame(schema={"a": pl.Enum(["x", "y"])})],
        "arrays": [
            np.zeros((0, 4)),
            np.array([[np.nan, 1]], "float32").T,
            np.array(["a", "bc"]),
            np.array(True),
        ],
    }
    rh.save(values, tmp_path / "a.zip")
    assert_same(values, rh.load(tmp_path / "a.zip"))


def test_every_kind_of_result_has_a_stored_name():
    def kinds(base):
        return [kind for child in base.__subclasses__() for kind in (child, *kinds(child))]

    stored = {
        getattr(import_module(f"relate_harmonize.{place}"), name) for name, place in STORED_TYPES.items()
    }
    others = {kind.__name__ for kind in kinds(Summarized) if kind not in stored and kind.__name__[0] != "_"}
    # These two describe files, and are made again by reading them.
    assert others <= {"LabelledTable", "ExampleStudies"}


def test_a_save_that_fails_leaves_the_earlier_file_intact(tmp_path):
    @dataclass
    class Cohorts:
        frame: int

    cohorts = rh.Cohorts.from_frame(pl.DataFrame({"x": [1.5]}))
    rh.save(cohorts, path := tmp_path / "a.zip")
    with pytest.raises(rh.HarmonizeError, match="cannot store"):
        rh.save([replace(cohorts, steps=()), Cohorts(1)], path)
    assert_same(cohorts, rh.load(path))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "Upgrade"),
        ({"objects": [{"type": "Project", "fields": {}}]}, "damaged"),
        ({"objects": [{"table": "absent.parquet"}]}, "damaged"),
    ],
)
def test_a_file_from_elsewhere_is_refused(tmp_path, change, message):
    contents = {"format": "relate-harmonize results", "version": 1, "objects": [], "root": None}
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("contents.json", json.dumps(contents | change))
    with pytest.raises(rh.HarmonizeError, match=message):
        rh.load(tmp_path / "a.zip")


def test_a_truncated_or_absent_file_is_refused(tmp_path):
    with pytest.raises(rh.HarmonizeError, match="Could not read"):
        rh.load(tmp_path / "a.zip")
    rh.save(pl.DataFrame({"x": range(100)}), tmp_path / "a.zip")
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes()[:-40])
    with pytest.raises(rh.HarmonizeError, match="damaged"):
        rh.load(tmp_path / "a.zip")
