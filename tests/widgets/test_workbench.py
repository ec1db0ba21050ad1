import json
import os
import threading

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import relate_harmonize as rh
from relate_harmonize import widgets
from relate_harmonize.widgets import tab, worker

from .hands import Hands, settle


@pytest.fixture
def hands(clinics):
    return Hands(rh.Workbench(clinics))


@pytest.fixture
def cohorts(clinics):
    return rh.harmonize(clinics.vmap, clinics.sources)


def test_every_panel_says_what_is_lacking_when_there_is_nothing_yet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hands = Hands(rh.Workbench())
    steps = {"Map": "Draft a map from the files", "Join": "Join", "Relate": "Find groups", "Impute": "Impute"}
    for step, verb in (steps | {"Evaluate": "Evaluate", "Analyse": "Make Table 1"}).items():
        assert "Add the studies' files first" in hands.go(step).press(verb).text
    assert "Add the studies' files first" in hands.go("Export").press("Export", "Save").text
    assert hands.shown.project.settings == {} and os.listdir() == []


def test_clicks_give_what_the_plain_calls_give(hands, cohorts):
    hands.go("Join").press("Join")
    hands.go("Impute").set("Method", "MICE with mean matching").set("Random seed of the project", "4")
    hands.set("Learn from", "Each group of related studies").press("Change: Variables to predict from", "sex")
    # Impute itself is never pressed: the model needs it, and must get it as its panel shows it.
    hands.go("Analyse").set("Outcome of the model", "sbp").press("age").set("Draws", "2").press(
        "Fit the model"
    )
    related = rh.relate(cohorts, seed=4)
    imputed = rh.impute(cohorts, related, method="pmm", predictors=["age", "sbp", "chol"], seed=4)
    assert_frame_equal(hands.shown.pooled.table, rh.pool(imputed, "sbp ~ age", m=2).table, check_exact=True)
    assert "Imputed:" in hands.go("Impute").text


def test_an_earlier_change_marks_later_results_out_of_date(hands):
    hands.go("Relate").press("Find groups")
    related = hands.shown.related
    hands.go("Map").press("sbp in West").set("Codes that mean missing", "-4; -1").go("Relate")
    assert "Out of date" in hands.text and "Join: out of date" in hands.html
    assert hands.shown.related is None
    hands.go("Map").press("Undo")
    assert hands.shown.related is related and "out of date" not in hands.html


def test_a_study_can_be_moved_and_moved_back(cohorts):
    hands = Hands(widgets.RelatePanel(cohorts)).press("Find groups")
    hands.set("Move this study", "West").set("to", "North").press("Move")
    assert hands.shown.related.groups == [["North", "South", "West"]]
    hands.press("Undo my regrouping")
    assert hands.shown.related.groups == [["North", "South"], ["West"]] and "in 2 groups" in hands.text


def test_each_panel_works_alone_on_the_users_objects(cohorts, clinics):
    imputed = Hands(widgets.ImputePanel(cohorts)).press("Impute").shown.imputed
    assert imputed.cohorts is cohorts and imputed.best_guess["chol"].null_count() == 0
    checked = Hands(widgets.EvaluatePanel(cohorts)).set("Repeats", "1").press("Evaluate").shown.checked
    assert checked.settings["replicates"] == 1
    assert Hands(widgets.AnalysePanel(imputed)).press("Make Table 1").shown.table_one.cohorts is cohorts
    assert "West.csv" in Hands(widgets.StudiesPanel(clinics.sources)).text
    Hands(widgets.ExportPanel(imputed, checked)).set("Imputed draws", "2").press("Export", "Save")
    assert set(rh.load("results/results.zip")) == {"cohorts", "imputed", "checked"}
    with pytest.raises(rh.HarmonizeError, match="from_frame"):
        widgets.ImputePanel(cohorts.frame)


def test_a_given_result_gives_way_to_the_step_that_replaces_it(cohorts):
    given = rh.impute(cohorts, trees=5)
    hands = Hands(rh.Workbench(given)).go("Impute")
    assert hands.shown.imputed is given
    hands.set("Method", "MICE with mean matching").press("Impute")
    assert hands.shown.imputed.settings["method"] == "pmm"
    hands.press("Leave this step out").go("Join").set("Drop what is mostly empty", True).press("Join")
    assert hands.shown.imputed is None


def test_a_step_that_a_later_one_needs_cannot_be_left_out(hands):
    hands.go("Relate").press("Find groups").go("Impute").set("Learn from", "Each group of related studies")
    hands.press("Impute").go("Relate").press("Leave this step out")
    assert "A later step builds on this one" in hands.text and hands.shown.related is not None


def test_inclusion_rules_and_batch_correction_change_the_join(hands, cohorts):
    hands.go("Join").set("Apply inclusion rules", True).set("Keep only visits where", "age < 80")
    hands.press("Change: Variables that every visit must have", "sbp", "Join")
    assert hands.shown.cohorts.frame.equals(cohorts.frame.filter(pl.col("age") < 80).drop_nulls("sbp"))
    hands.set("Apply inclusion rules", False).set("Correct batch effects", True)
    hands.set("Controls are the rows where", "sex = 'Male'").set(
        "If a batch has no controls", "Keep its values"
    )
    assert "Controls before and after" in hands.press("Join").text
    expected = rh.centre_batches(cohorts, "sex = 'Male'", without_controls="keep")
    assert hands.shown.cohorts.frame.equals(expected.frame)


@pytest.mark.parametrize("typed", ["0,2", "nan", "a little"])
def test_a_mistyped_number_stops_the_step_and_is_not_passed_over(hands, typed):
    hands.go("Relate").set("Ignore differences below (SD)", typed).press("Find groups")
    assert f"tolerance is {typed!r}" in hands.text
    assert hands.shown.related is None and "relate" not in hands.shown.project.settings


def test_choosing_none_is_not_taken_for_all(hands):
    hands.go("Join").press("Join").go("Impute").press("Change: Variables to fill", "None", "sbp", "Impute")
    assert hands.shown.imputed.best_guess.null_count().select("sbp", "chol").row(0) == (0, 60)
    hands.go("Analyse").press("Change: Rows", "None", "Make Table 1")
    assert hands.shown.table_one is None and 'role="alert"' in hands.html


def test_cancelling_frees_the_page_at_once_and_keeps_the_step_out(hands, monkeypatch):
    started, release = threading.Event(), threading.Event()

    def slow(cohorts, seed=0, progress=True):
        started.set()
        release.wait(120)
        progress(1, 2, "Relating")
        raise AssertionError("a cancelled job went on")

    monkeypatch.setattr(rh, "relate", slow, raising=False)
    hands.go("Relate").press("Find groups", wait=False)
    assert started.wait(120), hands.text
    assert "progressbar" in hands.html
    hands.press("Cancel", wait=False)
    assert "Cancelled" in hands.text and "progressbar" not in hands.html
    release.set()
    settle()
    assert "Cancelled" in hands.text and "relate" not in hands.shown.project.settings


def test_time_left_follows_the_pace_after_the_first_step(monkeypatch):
    job = worker.Job("Work", lambda: None)
    for now, done in [(0, 0), (30, 1), (40, 11)]:
        monkeypatch.setattr(worker, "time", type("Clock", (), {"monotonic": lambda now=now: now}))
        job.progress(done, 61, "Work")
    assert job.time_left() == "about 50 s left"


def test_studies_are_added_named_and_renamed_in_the_map_too(clinics):
    hands = Hands(rh.Workbench(clinics.map_file)).go("Studies")
    hands.press(
        "Add studies", "North.csv", "West.csv", "Choose", "Add studies", "South.csv", "West.csv", "Choose"
    )
    assert list(hands.shown.project.sources) == ["North", "West", "South"]
    hands.set("Study name, as in the map", "Oslo").press("Remove West").go("Join").press("Join")
    assert hands.shown.cohorts.frame.filter(study="Oslo")["chol"].count() == 60


def test_no_project_is_replaced_or_dropped_without_asking(hands):
    hands.press("Save the project", "Save")
    assert not hands.shown.is_unsaved
    hands.go("Impute").set("Random seed of the project", "9").press("Open a project")
    assert "Discard your changes?" in hands.text
    with open("project.rhproj", "a") as file:
        file.write("\n")
    hands.press("Cancel", "Save the project")
    assert "changed on disk" in hands.text and rh.Project.open("project.rhproj").seed == 0
    hands.press("Replace")
    assert rh.Project.open("project.rhproj").seed == 9


def test_exporting_again_asks_first(hands):
    hands.go("Export").press("Export", "Save")
    assert "Export: done" in hands.html
    hands.go("Analyse").press("Make Table 1").go("Export")
    assert "Out of date" in hands.text
    hands.press("Export", "Save", "Cancel")
    assert set(rh.load("results/results.zip")) == {"cohorts"}
    hands.press("Export", "Save", "Replace")
    assert set(rh.load("results/results.zip")) == {"cohorts", "table_one"}


def test_unsaved_edits_outlive_the_tabs_kernel(clinics, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))
    clinics.save("a.rhproj")
    hands = Hands(tab.Tab("key", "a.rhproj").bench)
    hands.go("Map").press("sbp in West").set("Codes that mean missing", "-9")
    recovered = tab.Tab("key", "a.rhproj").bench
    assert recovered.project.state == hands.shown.project.state
    assert recovered.is_unsaved and recovered.path.name == "a.rhproj"
    tab.forget("key", "a.rhproj")
    assert not list((tmp_path / "data").rglob("*.json"))


def test_a_project_whose_file_is_faulty_opens_with_the_reason(tmp_path):
    (tmp_path / "a.rhproj").write_text("{")
    assert "not a project's JSON" in Hands(rh.Workbench(tmp_path / "a.rhproj")).text


def test_a_saved_notebook_holds_nothing_of_the_page(hands):
    assert "North" not in json.dumps(hands.shown._repr_mimebundle_())
