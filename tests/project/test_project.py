import json
import os
import shutil
from dataclasses import replace

import nbformat
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import relate_harmonize as rh
from relate_harmonize.project import Results

EVERYTHING = {
    "drop_sparse": {},
    "regroup": {"groups": [["North", "West"], ["South"]]},
    "impute": {"groups": "related", "trees": 10},
    "table_one": {},
    "pool": {"formula": "sbp ~ age + chol", "m": 2},
    "export": {"draws": 2, "format": ".parquet"},
}


def edited(project, **cells):
    rules = project.vmap.rules.with_columns(**{name: pl.lit(text) for name, text in cells.items()})
    return replace(project, vmap=replace(project.vmap, rules=rules))


def test_a_project_gives_what_the_plain_calls_give(clinics):
    results = replace(clinics, settings=EVERYTHING, seed=7).run(progress=False)
    cohorts = rh.drop_sparse(rh.harmonize(clinics.vmap, clinics.sources))
    imputed = rh.impute(cohorts, groups=[["North", "West"], ["South"]], trees=10, seed=7)
    assert_frame_equal(results.imputed.best_guess, imputed.best_guess, check_exact=True)
    assert_frame_equal(
        results.pooled.table, rh.pool(imputed, "sbp ~ age + chol", m=2).table, check_exact=True
    )
    assert results.checked is None


@pytest.mark.parametrize("map_was_edited", [False, True])
def test_the_notebook_writes_the_same_tables(clinics, tmp_path, monkeypatch, map_was_edited):
    project = replace(clinics, settings=EVERYTHING, seed=3)
    if map_was_edited:
        project = edited(project, note="it's \"quoted\"\n''') and \\ stays text")
    project.run(tmp_path / "direct", progress=False)
    project.to_notebook(tmp_path / "steps.ipynb")
    notebook, names = nbformat.read(tmp_path / "steps.ipynb", 4), {}
    nbformat.validate(notebook)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code"), names)
    assert names["vmap"].rules.to_dicts() == project.vmap.rules.to_dicts()
    assert sorted(os.listdir("steps_results")) == sorted(os.listdir("direct"))
    for table in (tmp_path / "direct").glob("*.parquet"):
        assert_frame_equal(
            pl.read_parquet(table), pl.read_parquet(f"steps_results/{table.name}"), check_exact=True
        )


def test_a_project_moves_with_its_folder(clinics, tmp_path):
    replace(clinics, seed=5).save(tmp_path / "clinics" / "plans" / "a.rhproj")
    moved = shutil.move(tmp_path / "clinics", tmp_path / "elsewhere")
    contents = json.loads((moved / "plans" / "a.rhproj").read_text())
    assert (contents["sources"]["West"], contents["map"]) == ("../West.csv", "../map.xlsx")
    project = rh.Project.open(moved / "plans" / "a.rhproj")
    assert (project.seed, project.run(progress=False).cohorts.frame.height) == (5, 180)


def test_a_project_saved_through_a_linked_folder_finds_its_files(clinics, tmp_path):
    (tmp_path / "deep" / "down").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "deep" / "down")
    clinics.save(tmp_path / "link" / "a.rhproj")
    assert all(path.exists() for path in rh.Project.open(tmp_path / "link" / "a.rhproj").sources.values())


def test_a_map_that_differs_from_its_file_is_kept_in_the_project(clinics, tmp_path):
    project = edited(clinics, note="changed")
    project.save(tmp_path / "a.rhproj")
    os.remove(clinics.map_file)
    assert rh.Project.open(tmp_path / "a.rhproj").state == project.state


def test_a_version_1_project_still_opens(clinics, tmp_path):
    (path := tmp_path / "clinics" / "old.rhproj").write_text(
        """{"format": "relate-harmonize project", "version": 1, "sources": {"West": "West.csv"}, "seed": 0,
        "settings": {"harmonize": {"invalid": "set_aside"}, "table_one": {}},
        "map": {"variables": [{"name": "age", "type": "continuous", "max": "1"}],
                "rules": [{"variable": "age", "source": "AGE"}], "settings": []}}"""
    )
    assert set(rh.Project.open(path).run(progress=False).cohorts.status["age"]) == {"invalid"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "Upgrade"),
        ({"format": "other"}, "not a relate-harmonize project"),
        ({"sead": 1}, "Did you mean 'seed'"),
        ({"seed": "one"}, "whole number"),
        ({"sources": ["a.csv"]}, 'faulty "sources"'),
        ({"sources": {}}, "no study"),
        ({"sources": {"A": "absent.csv"}}, "absent.csv"),
        ({"map": 3}, 'faulty "map"'),
        ({"map": None}, "no map"),
        ({"settings": {"impute": "yes"}}, 'faulty "settings"'),
        ({"settings": {"save": {"path": "x"}}}, "no step 'save'"),
        ({"settings": {"impute": {"metod": "mice"}}}, "Did you mean 'method'"),
        ({"settings": {"relate": {"groups": "related"}}}, "no relate setting 'groups'"),
        ({"settings": {"pool": {}}}, "no formula"),
    ],
)
def test_a_faulty_project_file_is_refused_with_its_fix(clinics, tmp_path, change, message):
    (path := tmp_path / "a.rhproj").write_text(json.dumps(clinics.contents(tmp_path) | change))
    with pytest.raises(rh.HarmonizeError, match=message):
        rh.Project.open(path).run(progress=False)


def test_a_setting_cannot_put_code_into_the_notebook(clinics, tmp_path):
    project = clinics.with_step("impute", {"seed=0); print('hello'); dict(a": 1})
    with pytest.raises(rh.HarmonizeError, match="no impute setting"):
        project.to_notebook(tmp_path / "steps.ipynb")


def test_a_project_of_frames_runs_but_says_why_it_cannot_be_saved(clinics, tmp_path):
    project = replace(clinics, sources={name: pl.read_csv(path) for name, path in clinics.sources.items()})
    assert project.run(progress=False).cohorts.frame.height == 180
    with pytest.raises(rh.HarmonizeError, match="write_table"):
        project.save(tmp_path / "a.rhproj")


def test_a_change_puts_only_later_results_out_of_date(clinics):
    project = clinics.with_step("relate", {}).with_step("impute", {"trees": 5})
    results = project.run(progress=False)

    def outdated(changed):
        later = results.following(changed)
        return [name for name in ("cohorts", "related", "imputed") if later.is_outdated(name)]

    assert outdated(project) == []
    assert outdated(project.with_step("relate", {"tolerance": 0.2})) == ["related"]
    assert outdated(replace(project, seed=1)) == ["related", "imputed"]
    assert outdated(edited(project, missing="-1")) == ["cohorts", "related", "imputed"]
    pl.read_csv(project.sources["West"]).head(50).write_csv(project.sources["West"])
    assert outdated(project) == ["cohorts", "related", "imputed"]
    assert results.following(project).imputed is None


def test_evaluate_checks_the_way_of_imputing_that_the_project_uses(clinics):
    settings = {"impute": {"groups": "related", "trees": 5}, "evaluate": {"replicates": 1, "draws": 0}}
    results = replace(clinics, settings=settings).run(progress=False)
    (way,) = results.checked.settings["strategies"].values()
    assert (way["groups"], way["trees"]) == (results.related.groups, 5)


def test_exported_draws_vary_where_best_guesses_are_marked(clinics, tmp_path):
    replace(clinics, settings={"impute": {"trees": 5}, "export": {"draws": 2}}).run(tmp_path, progress=False)
    draws = pl.read_csv(tmp_path / "draws_for_analysis.csv").filter(study="West")
    assert draws.filter(pl.col(".imp") == 0)["chol"].null_count() == 60
    assert not draws.filter(pl.col(".imp") == 1)["chol"].equals(draws.filter(pl.col(".imp") == 2)["chol"])
    guesses = pl.read_csv(tmp_path / "best_guess_for_prediction.csv")
    assert set(guesses.filter(study="West")["chol_status"]) == {"imputed"}
    assert (tmp_path / "draws_for_analysis.csv.codebook.csv").exists()


def test_a_cancelled_export_leaves_the_earlier_one_whole(clinics, tmp_path):
    def cancel_late(done, total, label):
        if label == "Writing files" and done == 2:
            raise rh.Cancelled

    clinics.run(folder := tmp_path / "out", progress=False)
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(rh.Cancelled):
        edited(clinics, note="changed").run(folder, overwrite=True, progress=cancel_late)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


def test_an_export_leaves_no_table_of_an_earlier_one_beside_its_own(clinics, tmp_path):
    replace(clinics, settings={"impute": {"trees": 5}, "export": {"draws": 2}}).run(
        tmp_path / "out", progress=False
    )
    (tmp_path / "out" / "notes.txt").write_text("mine")
    clinics.with_step("export", {"format": ".xlsx"}).run(tmp_path / "out", overwrite=True, progress=False)
    assert sorted(os.listdir(tmp_path / "out")) == [
        "harmonized.xlsx",
        "notes.txt",
        "report.html",
        "results.zip",
    ]


def test_an_export_never_writes_among_a_studys_files(clinics, tmp_path):
    source = shutil.copy(clinics.sources["West"], tmp_path / "harmonized.csv")
    for sources in ({"West": source}, {"West": tmp_path}):
        with pytest.raises(rh.HarmonizeError, match="never changed"):
            replace(clinics, sources=sources).run(tmp_path, overwrite=True)


def test_nothing_is_at_hand_before_it_is_computed(clinics):
    assert Results(clinics).cohorts is None
    assert not Results(clinics).is_outdated("cohorts")
