import datetime as dt
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest

import relate_harmonize as rh
from relate_harmonize.mapping import VariableMap
from relate_harmonize.mapping.format import export_schemas

MAP = VariableMap(
    [
        {
            "name": "x",
            "type": "ordinal",
            "levels": '3/4; "a; b"; NA',
            "label": "=Größe\nin two lines",
            "x_Owner": "007",
        }
    ],
    [{"variable": "x", "source": "X", "missing": "-4; -1", "recode": "1=3/4 | *=*", "visit": "01"}],
    [{"setting": "require", "value": "x"}],
)


@pytest.mark.parametrize("name", ["map.xlsx", "folder"])
def test_a_written_map_reads_back_as_it_was(tmp_path, name):
    again = rh.read_map(rh.write_map(MAP, tmp_path / name))
    assert all(again.sheets[sheet].equals(frame) for sheet, frame in MAP.sheets.items())


def test_every_cell_of_a_written_workbook_is_formatted_as_text(tmp_path):
    sheet = openpyxl.load_workbook(rh.write_map(MAP, tmp_path / "map.xlsx"))["rules"]
    assert {(cell.data_type, cell.number_format) for row in sheet for cell in row} == {("s", "@")}


@pytest.mark.parametrize(
    ("value", "kind"), [("=-4", "a formula"), (dt.date(2024, 3, 4), "a date"), ("#NAME?", "an error")]
)
def test_a_cell_that_excel_has_retyped_is_refused(tmp_path, value, kind):
    book = openpyxl.load_workbook(path := rh.write_map(MAP, tmp_path / "map.xlsx"))
    book["rules"]["C2"] = value
    book.save(path)
    with pytest.raises(rh.HarmonizeError, match=f"row 2, column missing holds {kind}.*Text"):
        rh.read_map(path)


def test_a_date_is_expected_as_a_dates_limit(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "map.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"Name": ["d"], "Type": ["Date"], "Min": [dt.date(2000, 1, 1)]}).to_excel(
            book, sheet_name="Variables", index=False
        )
        pd.DataFrame({"Variable": ["d"], "Source": ["D"], "Date Format": ["%Y"]}).to_excel(
            book, sheet_name="Rules ", index=False
        )
    assert rh.check_map(path, pl.DataFrame({"D": [1999, 2001]})).table.select("code", "count").rows() == [
        ("out_of_range", 1)
    ]


@pytest.mark.parametrize(
    ("rules", "hint"),
    [
        ("variable,source,recode\nx,X,[0,9)=low\n", "(?i)row 2|line 2"),
        ("variable,source,missing\nx,X,#NAME?\n", "an error"),
    ],
)
def test_a_ragged_or_damaged_csv_is_refused(tmp_path, rules, hint):
    (tmp_path / "variables.csv").write_text("name,type\nx,nominal\n")
    (tmp_path / "rules.csv").write_text(rules)
    with pytest.raises(rh.HarmonizeError, match=hint):
        rh.read_map(tmp_path)


def test_findings_keep_the_files_row_numbers_past_titles_and_blank_rows(tmp_path):
    (tmp_path / "variables.csv").write_text("name;type;max\nx;continuous;0,5\n")
    (tmp_path / "Rules.csv").write_text("Our rules;;\nvariable;source;note\nx;X;\n;;\n;;a heading\ny;Y;\n")
    assert rh.check_map(tmp_path).table.select("code", "row").rows() == [("unknown_variable", 6)]


def test_what_is_not_a_map_is_named(tmp_path):
    (tmp_path / "rules.csv").write_text("variable,source\nx,X\n")
    for source, hint in [
        (tmp_path, "no 'variables' table"),
        (tmp_path / "no.xlsx", "no file"),
        (3, "not a int"),
        ({"rule": []}, "'rules'"),
    ]:
        with pytest.raises(rh.HarmonizeError, match=hint):
            rh.read_map(source)
    with pytest.raises(rh.HarmonizeError, match="xlsx"):
        rh.write_map(MAP, tmp_path / "map.csv")


def test_the_exported_schemas_are_in_step(tmp_path):
    """After a change of format, call `export_schemas("schemas/format")`."""
    export_schemas(tmp_path)
    shipped = Path(__file__).parents[2] / "schemas" / "format"
    fresh, kept = (
        {file.name: file.read_text() for file in folder.iterdir()} for folder in (tmp_path, shipped)
    )
    assert fresh == kept


def test_a_map_is_not_written_over_its_workbooks_other_sheets(tmp_path):
    path = rh.write_map(MAP, rh.write_map(MAP, tmp_path / "map.xlsx"))
    book = openpyxl.load_workbook(path)
    book.create_sheet("Decisions").append(["Keep the first reading"])
    book.save(path)
    with pytest.raises(rh.HarmonizeError, match="'Decisions'"):
        rh.write_map(MAP, path)
    assert "Decisions" in openpyxl.load_workbook(path).sheetnames
