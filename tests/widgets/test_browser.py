"""The Workbench in Chromium, against one real JupyterLab. No test types any code."""

import shutil
from dataclasses import replace

import nbformat
import polars as pl
import pytest
from nbclient import NotebookClient
from playwright.sync_api import expect
from polars.testing import assert_frame_equal

import relate_harmonize as rh

from ..project.clinics import write_clinics
from .lab import PATIENCE, running_lab, wait_for


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


def export(user, draws):
    user.go("Export")
    user.type("Imputed draws", str(draws))
    user.press("Export")
    expect(user.bench.get_by_role("heading", name="Name a folder")).to_be_focused()
    user.press("Save")
    user.finds("Export", "done")


def test_the_example_goes_from_the_launcher_to_a_report(lab):
    (folder := lab.root / "new").mkdir()
    user = lab.visit("new")
    user.launch()
    user.press("Load the simulated example")
    user.finds("Studies", "done")
    user.press("Next: Map")
    user.sees("No errors")
    user.run("Join", "Join")
    user.until(user.bench.locator("svg", has_text="cvlt_immediate"))
    user.run("Relate", "Find groups")
    user.sees("Dendrogram")
    user.run("Impute", "Impute")
    export(user, draws=2)
    user.press("Open the report")
    expect(user.page.frame_locator("iframe").get_by_role("heading", level=1)).to_contain_text("report")

    measured = pl.read_csv(folder / "results" / "harmonized.csv", infer_schema_length=None)
    draws = pl.read_csv(folder / "results" / "draws_for_analysis.csv", infer_schema_length=None)
    drawn, known = draws.filter(pl.col(".imp") == 2), measured["ravlt_immediate"].is_not_null()
    assert measured.filter(study="AIBL")["ravlt_immediate"].count() == 0
    assert drawn["ravlt_immediate"].is_between(0, 75).all(ignore_nulls=False)
    assert drawn["ravlt_immediate"].filter(known).equals(measured["ravlt_immediate"].filter(known))
    assert [url for url in user.requests if not url.startswith((lab.origin, "blob:", "data:"))] == []
    user.close()


def test_a_broken_map_is_repaired_and_its_notebook_gives_the_same_table(lab):
    project = write_clinics(folder := lab.root / "broken")
    rules = project.vmap.rules.with_columns(
        pl.col("source").replace("SBP", "SPB"), recode=pl.col("recode").str.head(6)
    )
    rh.write_map(replace(project.vmap, rules=rules), project.map_file)
    user = lab.visit("broken")
    user.page.locator(".jp-DirListing-item", has_text="map.xlsx").click(button="right")
    user.page.get_by_role("menuitem", name="Open in Cohort Workbench").click()
    user.go("Studies")
    user.press("Add studies")
    for name in ("North.csv", "South.csv", "West.csv"):
        user.tick(name)
    user.press("Choose")
    user.go("Map")
    user.press("Error, sbp in North:")
    user.field("Column").select_option("SBP")
    user.until(user.bench.locator(".rh-values tr", has_text="missing"))
    user.press("sex in West")
    expect(user.field("Recode")).to_have_value("1=Male")
    # A slow click, during which the edit that it ends redraws the grid.
    user.field("Recode").fill("1=Male; 2=Female")
    user.bench.get_by_role("button", name="age in South").click(delay=1500)
    user.until(user.bench.get_by_role("heading", name="age in South"))
    user.sees("No errors")
    user.run("Impute", "Impute")
    export(user, draws=2)
    user.press("Export as notebook")
    user.press("Save")
    user.sees("Wrote steps.ipynb")
    user.close()

    NotebookClient(nbformat.read(folder / "steps.ipynb", 4), startup_timeout=PATIENCE).execute(cwd=folder)
    for name in ("harmonized.csv", "draws_for_analysis.csv"):
        assert (folder / "results" / name).read_text() == (folder / "steps_results" / name).read_text()
    assert_frame_equal(
        rh.load(folder / "results" / "results.zip")["cohorts"].frame, project.run().cohorts.frame
    )


def test_work_survives_a_reload_can_be_cancelled_and_leaves_no_kernel(lab):
    before = set(lab.kernels())
    user = lab.visit("example.rhproj")
    user.run("Join", "Join")
    user.go("Evaluate")
    user.type("Repeats", "500")
    user.press("Evaluate")
    user.until(user.bench.get_by_role("progressbar"))
    (kernel,) = set(lab.kernels()) - before

    user.reload()
    user.go("Join")
    user.sees("Cohorts: 2 studies")
    user.cancel()
    user.finds("Evaluate", "to do")
    assert set(lab.kernels()) - before == {kernel}
    user.close()
    wait_for(lambda: kernel not in lab.kernels())


def test_the_keyboard_edits_a_rule_which_outlives_a_killed_kernel(lab):
    write_clinics(lab.root / "keys").save(lab.root / "keys" / "keys.rhproj")
    before = set(lab.kernels())
    user = lab.visit("keys/keys.rhproj")
    user.go("Map")
    user.sees("No errors")
    user.bench.get_by_role("button", name="age", exact=True).focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
        user.page.keyboard.press(key)
    user.sees("sbp in North")
    expect(user.bench.get_by_role("button", name="sbp in North")).to_be_focused()
    user.type("Codes that mean missing", "-4; -77")
    wait_for(
        lambda: any("-77" in path.read_text() for path in lab.root.parent.glob("data/relate-harmonize/[!.]*"))
    )

    lab.kill((set(lab.kernels()) - before).pop())
    user.sees("Your project was recovered")
    # And the loss of the whole session, as when the server is started again.
    user.page.keyboard.press("Control+Shift+C")
    user.page.keyboard.type("Shut Down All Kernels")
    user.page.locator(".lm-CommandPalette-item", has_text="Shut Down All Kernels").first.click()
    user.page.locator(".jp-Dialog .jp-mod-warn").click()
    user.page.get_by_text("Python was shut down").wait_for()
    user.reload()
    user.sees("Your project was recovered")
    user.go("Map")
    user.press("sbp in South")
    expect(user.field("Codes that mean missing")).to_have_value("-4; -77")
    user.page.locator(".lm-TabBar-tab.lm-mod-current", has_text="keys.rhproj").locator(
        ".lm-TabBar-tabCloseIcon"
    ).click()
    user.page.get_by_role("button", name="Keep working").click()
    user.close()


def test_the_four_heart_files_go_to_a_report_with_no_map(lab, public_data):
    shutil.copytree(public_data / "uci_heart", lab.root / "heart")
    user = lab.visit("heart")
    user.launch()
    for name in (
        "Add studies",
        "Choose every file here",
        "Choose",
        "Next: Map",
        "Draft a map from the files",
    ):
        user.press(name)
    user.press("Tick all")
    user.press("Accept the ticked")
    user.sees("No errors")
    user.run("Impute", "Impute")
    export(user, draws=2)
    user.close()
    table = pl.read_csv(
        lab.root / "heart" / "results" / "best_guess_for_prediction.csv", infer_schema_length=None
    )
    swiss = table.filter(study="switzerland")
    assert (table.height, set(swiss["chol_status"])) == (920, {"imputed"})
    assert swiss["chol"].is_between(150, 350).all()
