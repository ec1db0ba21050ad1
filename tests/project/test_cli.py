import polars as pl
import pytest
from polars.testing import assert_frame_equal

import relate_harmonize as rh
from relate_harmonize.cli import main

from .clinics import MAP


def command(*words):
    return main([str(word) for word in words])


def test_run_gives_the_projects_result_and_asks_before_replacing_it(clinics, tmp_path, capsys):
    project = clinics.with_step("impute", {"trees": 5}).with_step("export", {"draws": 2})
    project.save(path := tmp_path / "a.rhproj")
    assert command("run", path) == 0
    saved = rh.load(tmp_path / "a_results" / "results.zip")
    assert_frame_equal(saved["imputed"].best_guess, project.run().imputed.best_guess, check_exact=True)
    assert pl.read_csv(tmp_path / "a_results" / "harmonized.csv").height == 180
    assert command("run", path) == 2
    assert "already holds" in capsys.readouterr().err
    assert command("run", path, "--overwrite") == 0


def test_check_passes_a_sound_map_alone_with_files_or_in_a_project(clinics, tmp_path):
    clinics.save(tmp_path / "a.rhproj")
    assert command("check", clinics.map_file) == 0
    assert command("check", clinics.map_file, *(f"{s}={path}" for s, path in clinics.sources.items())) == 0
    assert command("check", tmp_path / "a.rhproj") == 0


def test_check_fails_with_the_row_and_the_fix(clinics, tmp_path, capsys):
    rules = [MAP["rules"][0], {"variable": "age", "source": "AGEE"}, *MAP["rules"][2:]]
    path = rh.write_map(rh.read_map(MAP | {"rules": rules}), tmp_path / "broken")
    assert command("check", path, f"North={clinics.sources['North']}") == 1
    assert "error [unknown_column] rules row 3" in (printed := capsys.readouterr().out)
    assert "Did you mean 'AGE'?" in printed


def test_warnings_fail_a_check_only_when_it_is_strict(tmp_path):
    path = rh.write_map(rh.read_map(MAP | {"rules": MAP["rules"][:-1]}), tmp_path / "map")
    assert (command("check", path), command("check", path, "--strict")) == (0, 1)


@pytest.mark.parametrize("words", [("run", "absent.rhproj"), ("check", "absent.xlsx")])
def test_an_absent_file_gets_a_message_and_no_traceback(words, capsys):
    assert command(*words) == 2
    assert "absent" in capsys.readouterr().err
