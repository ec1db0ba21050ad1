import datetime as dt
import shutil

import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter

import relate_harmonize as rh
from relate_harmonize.reading import open_source, read_labelled, read_sheets

REDCAP_HEADER = (
    "Variable / Field Name,Form Name,Section Header,Field Type,Field Label,Choices,Field Note,Validation,"
    "Min,Max,Identifier?\n"
)


def workbook(path, corner=(0, 0), **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for k, row in enumerate(rows):
                sheet.write_row(corner[0] + k, corner[1], row)
    return path


def test_excel_cells_keep_their_digits_dates_and_leading_zeros(tmp_path):
    rows = [["id", "day", "x"], ["0870", dt.date(2011, 4, 3), 1.2e-12], [], [870, dt.date(2011, 5, 6), 1 / 3]]
    path = workbook(tmp_path / "a.xlsx", (2, 1), data=rows)
    assert rh.read_table(path).rows() == [
        ("0870", dt.date(2011, 4, 3), 1.2e-12),
        ("870", dt.date(2011, 5, 6), 1 / 3),
    ]
    assert read_labelled(path).rows.to_list() == [4, 6]


def test_excel_text_follows_the_typists_decimal_mark_and_stored_numbers_do_not(tmp_path):
    path = workbook(
        tmp_path / "a.xlsx", data=[["a", "b", "c"], ["71,5", "1.200", 1.234], [70.25, "45.000", 2.345]]
    )
    assert rh.read_table(path).rows() == [(71.5, 1200, 1.234), (70.25, 45000, 2.345)]


def test_what_excel_made_of_a_typed_cell_is_seen(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "d-mmm"}) as book:
        sheet = book.add_worksheet("rules")
        sheet.write_row(0, 1, ["variable", "missing", "recode"])
        sheet.write_row(1, 1, ["apoe", "=-4-1", dt.date(2024, 3, 4)])
        sheet.write_formula(2, 2, "=1/0", None, "#DIV/0!")
    assert read_sheets(tmp_path / "a.xlsx")["rules"].retyped == [
        (2, "missing", "a formula"),
        (2, "recode", "a date"),
        (3, "missing", "a formula"),
        (3, "missing", "an error"),
    ]
    assert rh.read_table(tmp_path / "a.xlsx")["missing"][1] == "#DIV/0!"


def test_notes_are_passed_over_but_a_second_table_must_be_chosen(tmp_path):
    table = [["id", "x"], [1, 2]]
    assert rh.read_table(workbook(tmp_path / "a.xlsx", notes=[["Read me"]], empty=[], data=table)).row(0) == (
        1,
        2,
    )
    two = workbook(tmp_path / "b.xlsx", first=table, second=[["id", "y"], [3, 4]])
    with pytest.raises(rh.HarmonizeError, match="'first', 'second'"):
        rh.read_table(two)
    assert rh.read_table(two, sheet="second").row(0) == (3, 4)
    assert list(open_source(tmp_path)) == ["a.xlsx", "b.xlsx/first", "b.xlsx/second"]


def test_a_lone_list_beside_an_empty_sheet_is_the_table(tmp_path):
    assert rh.read_table(workbook(tmp_path / "a.xlsx", empty=[], data=[["id"], [1], [2]])).height == 2


def test_spss_user_missing_codes_and_ranges_are_gaps_and_labels_are_kept(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"smoker": [1, 9, 2], "sbp": [120, 997, -1], "site": ["a", "zz", "b"]}),
        tmp_path / "a.sav",
        column_labels={"sbp": "Systolic pressure"},
        variable_value_labels={"smoker": {1: "Yes", 2: "No", 9: "Refused"}},
        missing_ranges={"smoker": [9], "sbp": [{"lo": 990, "hi": 999}, -1], "site": ["zz"]},
    )
    table = read_labelled(tmp_path / "a.sav", ["site", "sbp", "smoker"])
    assert table.frame.rows() == [("a", 120, 1), (None, None, None), ("b", None, 2)]
    assert table.labels == {"sbp": "Systolic pressure"}
    assert table.value_labels == {"smoker": {"1": "Yes", "2": "No", "9": "Refused"}}
    assert table.missing_codes["sbp"] == ["[990,999]", "-1"]


def test_a_single_precision_stata_number_reads_as_it_was_typed(tmp_path):
    pd.DataFrame({"x": [1.1, None]}, dtype="float32").to_stata(tmp_path / "a.dta", write_index=False)
    assert rh.read_table(tmp_path / "a.dta")["x"].to_list() == [1.1, None]


@pytest.mark.parametrize("name", ["missing_test.dta", "missing_test.sas7bdat"])
def test_lettered_missing_values_are_gaps(public_data, name):
    assert rh.read_table(public_data / "file_formats/pyreadstat" / name).row(0) == (*[None] * 8, 1)


def test_sas_value_labels_come_from_the_catalog_beside_the_data(public_data):
    table = read_labelled(public_data / "file_formats/pyreadstat/test_data_linux.sas7bdat")
    assert table.value_labels["SEXA"] == {"1": "Male", "2": "Female"}


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".sav", ".dta", ".sas7bdat", ".xpt", ".docx"])
def test_a_damaged_or_foreign_file_is_named(tmp_path, suffix):
    (tmp_path / f"study{suffix}").write_bytes(b"id,x\n1,2\n")
    with pytest.raises(rh.HarmonizeError, match=f"study{suffix}"):
        rh.read_table(tmp_path / f"study{suffix}")


def test_a_mistyped_file_or_column_gets_the_nearest_name(tmp_path):
    pl.DataFrame({"weight": [1]}).write_parquet(tmp_path / "visits [1].parquet")
    with pytest.raises(rh.HarmonizeError, match=r"Did you mean 'visits \[1\].parquet'"):
        rh.read_table(tmp_path / "visit [1].parquet")
    with pytest.raises(rh.HarmonizeError, match="Did you mean 'weight'"):
        rh.read_table(tmp_path / "visits [1].parquet", ["wieght"])


def test_a_source_may_be_a_folder_a_frame_or_a_dict_of_them(tmp_path):
    for name in ("a.csv", "b.CSV", "~$a.xlsx", "._a.csv", "README.txt", "photo.png"):
        (tmp_path / name).write_text("id,x\n1,2\n")
    tables = open_source(
        {"old": tmp_path, "new": pd.DataFrame({" id": [1.0, float("nan")]}), "one": tmp_path / "a.csv"}
    )
    assert list(tables) == ["old/a.csv", "old/b.CSV", "new", "one"]
    assert tables["new"].read().frame.to_dict(as_series=False) == {"id": [1.0, None]}


@pytest.mark.parametrize("header", ["record_id,mail,sex,gym___1", "Record,E-mail,Sex,Gym (choice=Monday)"])
def test_redcap_identifiers_are_left_out_whatever_the_dictionary_is_called(tmp_path, header):
    (tmp_path / "export.csv").write_text(header + "\n1,a@example.org,0,1\n")
    (tmp_path / "renamed.csv").write_text(
        REDCAP_HEADER + "record_id,f,,text,Record,,,,,,y\nmail,f,,text,E-mail,,,,,,y\n"
        'sex,f,,radio,<b>Sex</b>,"0, Female | 1, Male, or other",,,,,\ngym,f,,checkbox,Gym,"1, Monday",,,,,\n'
    )
    key, mail, sex, gym = header.split(",")
    table = read_labelled(tmp_path / "export.csv")
    assert list(open_source(tmp_path)) == ["export.csv"]
    assert table.frame.columns == [key, sex, gym]
    assert (table.labels[sex], table.value_labels[sex]) == ("Sex", {"0": "Female", "1": "Male, or other"})
    with pytest.raises(rh.HarmonizeError, match="flags it as an identifier"):
        rh.read_table(tmp_path / "export.csv", [mail])


def test_a_real_redcap_export_loses_its_identifiers_only_with_its_dictionary(public_data, tmp_path):
    export = public_data / "file_formats/redcap_longitudinal/data.csv"
    table, alone = read_labelled(export), read_labelled(shutil.copy(export, tmp_path))
    assert set(alone.frame.columns) - set(table.frame.columns) == {
        "first_name",
        "last_name",
        "telephone_1",
        "email",
        "dob",
    }
    assert table.labels["gym___0"].endswith(": Monday")


def test_datadic_labels_only_its_own_tables(tmp_path):
    (tmp_path / "DATADIC_01Jan2024.csv").write_text(
        "PHASE,FLDNAME,TBLNAME,TEXT,CODE,UNITS\nADNI1,SCORE,CDR,Rating,0..3,-4\n"
        "ADNI1,SCORE,VITALS,Weight,1=Light; 2=Heavy,kg\n"
    )
    for name in ("CDR_01Jan2024.csv", "VITALS_01Jan2024.csv", "CDRX.csv"):
        (tmp_path / name).write_text("RID,SCORE\n1,2\n")
    read = [table.read() for table in open_source(tmp_path).values()]
    assert [table.labels.get("SCORE") for table in read] == [None, "Rating", "Weight"]
    assert (read[2].units, read[2].value_labels) == ({"SCORE": "kg"}, {"SCORE": {"1": "Light", "2": "Heavy"}})


def test_a_redcap_dictionary_that_was_rearranged_in_excel_still_protects(tmp_path):
    (tmp_path / "export.csv").write_text("record_id,mail,age\n1,a@example.org,70\n")
    rows = [["Identifier?", "Form Name", "Variable / Field Name"], ["", "f", "record_id"], ["y", "f", "mail"]]
    workbook(tmp_path / "Trial_DataDictionary.xlsx", fields=rows)
    assert {name: table.columns for name, table in open_source(tmp_path).items()} == {
        "export.csv": ["record_id", "age"]
    }


def test_a_cell_merged_down_several_rows_holds_for_each(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Simulated"], ["id", "dose", "x"], [1, 0.5, 1], [2, None, None], [3, None, 3], [4, None, 4]]:
        book.active.append([None, None, *row])
    for merged in ("C1:E1", "D3:D5"):
        book.active.merge_cells(merged)
    book.save(tmp_path / "a.xlsx")
    assert rh.read_table(tmp_path / "a.xlsx").rows() == [
        (1, 0.5, 1),
        (2, 0.5, None),
        (3, 0.5, 3),
        (4, None, 4),
    ]
