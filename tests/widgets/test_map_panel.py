import random
from dataclasses import replace

import polars as pl
import pytest
from ipywidgets import Dropdown, Text

import relate_harmonize as rh
from relate_harmonize.mapping import VariableMap
from relate_harmonize.widgets import MapPanel

from .hands import Hands, visible


@pytest.fixture
def hands(clinics):
    return Hands(MapPanel(clinics.sources, clinics.vmap))


def joined(hands):
    return rh.harmonize(hands.shown.vmap, hands.shown.project.sources).frame


def test_an_edit_shows_its_effect_and_undo_takes_it_back(hands, clinics):
    hands.press("sex in West")
    assert "1 Male 30" in hands.text
    hands.set("Recode", "1=Female")
    assert "1 Female 30" in hands.text and "2 invalid 30" in hands.text and "errors" in hands.text
    hands.press("Undo")
    assert hands.shown.vmap is clinics.vmap
    assert hands.field("Recode").value == "1=Male; 2=Female" and "No errors" in hands.text


@pytest.mark.parametrize("variable", ["sbp", "chol"])
def test_a_shared_rule_can_change_for_one_study_alone(hands, variable):
    before = joined(hands)
    hands.press(f"{variable} in North", "Change it for North only").set("Column", "AGE")
    after = joined(hands)
    assert after.filter(study="North")[variable].to_list() == before.filter(study="North")["age"].to_list()
    assert after.filter(pl.col("study") != "North").equals(before.filter(pl.col("study") != "North"))


def test_a_second_source_fills_in_behind_the_first(hands):
    before = joined(hands)
    hands.press("sbp in West", "Add a second source").set("Column", "AGE")
    assert joined(hands)["sbp"].to_list() == before["sbp"].fill_null(before["age"]).to_list()


def test_an_empty_cell_gets_a_rule_and_a_formula_replaces_its_column(hands):
    hands.press("chol in West").set("Column", "AGE").press("More options")
    hands.set("Formula, in place of a column", "AGE / 20")
    west = joined(hands).filter(study="West")
    assert west["chol"].to_list() == pytest.approx((west["age"] / 20).to_list())
    hands.set("Column", "Not collected")
    assert joined(hands).filter(study="West")["chol"].count() == 0


def test_a_variables_rules_follow_its_name_and_go_with_it(hands):
    hands.press("sbp").set("Name", "systolic")
    assert joined(hands)["systolic"].count() == 165
    hands.press("Remove this variable")
    assert joined(hands).columns == ["study", "participant", "age", "sex", "chol"]


def test_a_variable_cannot_take_anothers_name_and_with_it_its_rules(hands, clinics):
    hands.press("sbp").set("Name", "Age")
    assert "already" in hands.text and hands.shown.vmap is clinics.vmap


def test_a_mistyped_header_is_repaired_by_clicks(clinics):
    broken = replace(clinics.vmap, rules=clinics.vmap.rules.rename({"missing": "mising"}))
    hands = Hands(MapPanel(clinics.sources, broken)).press("Error, rules row 1:", "missing")
    assert "No errors" in hands.text and joined(hands)["sbp"].min() > 0


def test_only_ticked_proposals_enter_the_map(clinics):
    hands = Hands(MapPanel(clinics.sources)).press("Draft a map from the files")
    assert hands.shown.vmap is None
    hands.press("Tick all", "age in West from AGE", "Accept the ticked")
    assert "1 cell still with no rule" in hands.text
    assert joined(hands).group_by("study").agg(pl.col("age").count()).sort("study")["age"].to_list() == [
        60,
        60,
        0,
    ]
    accepted = hands.shown.vmap
    hands.press("Propose missing rules", "Reject all")
    assert hands.shown.vmap is accepted


def test_saving_the_map_asks_before_it_replaces_a_file(hands, clinics):
    hands.press("sbp in West").set("Codes that mean missing", "-4; -1")
    hands.press("Save the map", "Save", "Cancel")
    assert "-4; -1" not in rh.read_map(clinics.map_file).rules["missing"]
    hands.press("Save the map", "Save", "Replace")
    assert "-4; -1" in rh.read_map(clinics.map_file).rules["missing"]


def test_a_large_map_is_shown_a_page_at_a_time():
    names = [f"v{k}" for k in range(100)]
    vmap = VariableMap(
        [{"name": n, "type": "integer"} for n in names], [{"variable": n, "source": n} for n in names]
    )
    frame = pl.DataFrame(dict.fromkeys(names, (1, 2)))
    hands = Hands(MapPanel({f"s{k}": frame for k in range(10)}, vmap))
    assert "v40 in s0" not in hands.html and "v0 in s9" not in hands.html
    hands.press("Next variables", "Next studies", "v40 in s9")
    assert "Shared by all studies" in hands.text


def test_names_from_files_and_maps_stay_text():
    odd = "<img src=x onerror='a'>\"$x$"
    vmap = VariableMap([{"name": "x", "type": "nominal", "label": odd}], [{"variable": "x", "source": odd}])
    hands = Hands(MapPanel({odd: pl.DataFrame({odd: [odd]})}, vmap)).press(f"x in {odd}")
    assert "<img" not in hands.html and hands.text.count(odd) >= 4


@pytest.mark.parametrize("seed", range(2))
def test_aimless_editing_never_breaks_the_panel_and_can_all_be_undone(hands, clinics, seed):
    rng = random.Random(seed)
    for _ in range(40):
        fields = [w for w in visible(hands.root) if isinstance(w, Text | Dropdown) and w.description]
        if fields and rng.random() < 0.5:
            field = rng.choice(fields)
            typed = ["", "age", "North", "*", "1=2", "-4; 0", '"', "AGE + 1", "(", "visit"]
            hands.set(field.description, rng.choice(getattr(field, "options", typed)))
        else:
            hands.press(rng.choice([name for name in hands.buttons() if not name.endswith("map")]))
    while hands.shown.desk.earlier_maps:
        hands.press("Undo" if "Undo" in hands.buttons() else "Reject all")
    assert hands.shown.vmap is clinics.vmap
