import csv
import datetime as dt

import openpyxl
import pandas as pd
import polars as pl
import pytest

import relate_harmonize as rh
from relate_harmonize.reading import open_source, read_labelled

FORMULAS = ["=1+1", "@SUM(A1)", "-4; -1", "+cmd|x", "'=quoted"]


@pytest.fixture(scope="module")
def cohorts():
    frame = pl.DataFrame(
        {
            "study": ["A", "B", "B"],
            "participant": ["0870", "870", "Zoë"],
            "date": [dt.date(2011, 1, 2), None, dt.date(1935, 3, 4)],
            "stage": ["MCI", None, "CN"],
            "visits": [1, None, 3],
            "tau": ["0.25", ">1700", None],
        }
    )
    variables = [
        {"name": "stage", "type": "ordinal", "levels": "CN; MCI; AD", "label": "Stage"},
        {"name": "tau", "type": "continuous", "unit": "pg/mL", "label": "Total tau"},
    ]
    return rh.Cohorts.from_frame(frame, variables=variables)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".sav", ".dta"])
def test_every_format_gives_back_the_values_and_labels(cohorts, tmp_path, suffix):
    path = rh.write_table(cohorts, tmp_path / f"pooled{suffix}")
    back, table = rh.read_table(path), read_labelled(path)
    stages = [2, None, 1] if suffix in (".sav", ".dta") else ["MCI", None, "CN"]
    assert back.drop("stage").rows() == cohorts.frame.drop("stage").rows()
    assert back["stage"].to_list() == stages
    assert table.labels["tau"].startswith("Total tau")
    assert table.units == {"tau": "pg/mL"}
    assert list(open_source(tmp_path)) == [path.name]


def test_another_stata_reader_sees_the_levels_in_order(cohorts, tmp_path):
    stage = pd.read_stata(rh.write_table(cohorts, tmp_path / "pooled.dta"))["stage"]
    assert (list(stage.cat.categories), stage[0]) == (["CN", "MCI"], "MCI")


def test_the_codebook_and_the_status_columns_say_which_values_are_bounds(cohorts, tmp_path):
    path = rh.write_table(cohorts, tmp_path / "pooled.csv", status=True)
    assert rh.read_table(path)["tau_status"].to_list() == ["observed", "censored_above", "missing"]
    book = pl.read_csv(tmp_path / "pooled.csv.codebook.csv")
    assert book.filter(variable="tau")["note"].item() == "1 censored above"


def test_a_codebook_does_not_outlive_the_file_that_it_described(cohorts, tmp_path):
    rh.write_table(cohorts, tmp_path / "out.csv")
    rh.write_table(pl.DataFrame({"tau": [1]}), tmp_path / "out.csv")
    assert [file.name for file in tmp_path.iterdir()] == ["out.csv"]


def test_text_that_looks_like_a_formula_stays_text(tmp_path):
    frame = pl.DataFrame({"=name": [*FORMULAS, "-1.5", "++"], "x": range(7)})
    cells = next(openpyxl.load_workbook(rh.write_table(frame, tmp_path / "a.xlsx")).active.columns)
    assert [(cell.value, cell.data_type) for cell in cells] == [(t, "s") for t in ["=name", *frame["=name"]]]
    with rh.write_table(frame, tmp_path / "a.csv").open() as file:
        assert [row[0] for row in csv.reader(file)] == [
            *("'" + t for t in ["=name", *FORMULAS]),
            "-1.5",
            "++",
        ]
    assert rh.read_table(tmp_path / "a.csv").equals(frame)


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
def test_names_that_a_format_forbids_are_changed_and_recorded(tmp_path, suffix):
    names = ["body mass", "body_mass", "with", "2nd", "x" * 70, "x" * 71, "体重"]
    table = read_labelled(
        rh.write_table(pl.DataFrame([range(7)], names, orient="row"), tmp_path / f"a{suffix}")
    )
    assert table.frame.row(0) == tuple(range(7))
    assert [table.labels.get(name, name) for name in table.frame.columns] == names
    assert table.frame.columns[1] == "body_mass"


@pytest.mark.parametrize("suffix", [".xlsx", ".sav", ".dta", ".csv"])
def test_long_ids_old_dates_truths_and_empty_columns_survive(tmp_path, suffix):
    frame = pl.DataFrame(
        {"id": [2**60 + 1], "born": [dt.date(1899, 2, 3)], "big": [2**40], "gap": [None], "ok": [True]}
    )
    id_, born, big, gap, ok = rh.read_table(rh.write_table(frame, tmp_path / f"a{suffix}")).row(0)
    assert (id_, born, big, gap) == (str(2**60 + 1), dt.date(1899, 2, 3), 2**40, None)
    assert ok in (1, "true")


def test_a_write_that_cannot_be_done_leaves_the_earlier_file(tmp_path):
    path = rh.write_table(pl.DataFrame({"x": [1]}), tmp_path / "a.xlsx")
    with pytest.raises(rh.HarmonizeError, match="1,048,575 rows"):
        rh.write_table(pl.DataFrame({"x": pl.int_range(2**20, eager=True)}), path)
    with pytest.raises(rh.HarmonizeError, match="End its name"):
        rh.write_table(pl.DataFrame({"x": [1]}), tmp_path / "a.rds")
    assert list(tmp_path.iterdir()) == [path]
    assert rh.read_table(path).item() == 1


def test_a_studys_own_file_is_not_written_over(tmp_path):
    (path := tmp_path / "study.csv").write_text("x,y\n1,2\n")
    vmap = rh.read_map(
        {"variables": [{"name": "x", "type": "integer"}], "rules": [{"variable": "x", "source": "x"}]}
    )
    with pytest.raises(rh.HarmonizeError, match="own files"):
        rh.write_table(rh.harmonize(vmap, {"A": path}, progress=False), path)
    assert path.read_text() == "x,y\n1,2\n"
