"""Tables past the stated sizes are refused from tiny or sparse files."""

import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter

import relate_harmonize as rh
from relate_harmonize.reading import limits


@pytest.mark.parametrize(
    ("name", "size", "problem"),
    [
        ("a.csv", limits.MOST_TEXT_BYTES + 1, "limit is 4,000,000,000"),
        ("a.csv", limits.MOST_TEXT_BYTES, "a line of over"),
        ("a.xlsx", limits.MOST_WORKBOOK_BYTES + 1, "limit is 500,000,000"),
    ],
)
def test_a_huge_file_is_refused_unread(tmp_path, name, size, problem):
    with (tmp_path / name).open("wb") as file:
        file.write(b"id,x\n1,2\n")
        file.truncate(size)
    with pytest.raises(rh.HarmonizeError, match=problem):
        rh.read_table(tmp_path / name)


def test_too_many_columns_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text(",".join(f"c{k}" for k in range(limits.MOST_COLUMNS + 1)))
    with pytest.raises(rh.HarmonizeError, match="50,001 columns"):
        rh.read_table(tmp_path / "a.csv")


@pytest.mark.parametrize(("limit", "problem"), [("MOST_ROWS", "3 rows"), ("MOST_CELLS", "6 cells")])
@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.sav"])
def test_too_many_rows_or_cells_are_refused(tmp_path, monkeypatch, name, limit, problem):
    frame = pd.DataFrame({"id": [1, 2, 3], "x": [4, 5, 6]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    pyreadstat.write_sav(frame, tmp_path / "a.sav")
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(rh.HarmonizeError, match=problem):
        rh.read_table(tmp_path / name)


def with_far_cell(path, value):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "x"])
        sheet.write_row(1, 0, [1, 2])
        sheet.write("XFD1048576", value, book.add_format({"bold": True}))
    return path


def test_a_stray_value_in_a_sheets_last_cell_is_named(tmp_path):
    with pytest.raises(rh.HarmonizeError, match="XFD1048576"):
        rh.read_table(with_far_cell(tmp_path / "a.xlsx", "oops"))


def test_far_cells_that_are_only_formatted_do_not_count(tmp_path):
    assert rh.read_table(with_far_cell(tmp_path / "a.xlsx", None)).rows() == [(1, 2)]


def test_a_ragged_row_is_found_among_long_ones(tmp_path):
    frame = pl.DataFrame({f"c{k}": [1000 + k] * 3 for k in range(900)})
    (tmp_path / "a.csv").write_text(frame.write_csv())
    assert rh.read_table(tmp_path / "a.csv", ["c899"])["c899"].to_list() == [1899] * 3
    (tmp_path / "a.csv").write_text(frame.write_csv() + "1," * 900 + "1\n")
    with pytest.raises(rh.HarmonizeError, match="Row 5"):
        rh.read_table(tmp_path / "a.csv", ["c899"])


def test_a_header_like_a_pattern_is_refused_only_when_it_is_read(tmp_path):
    (tmp_path / "a.csv").write_text("^a$,a\n1,2\n")
    assert rh.read_table(tmp_path / "a.csv", ["a"]).rows() == [(2,)]
    with pytest.raises(rh.HarmonizeError, match="pattern"):
        rh.read_table(tmp_path / "a.csv")


def test_what_is_no_path_is_refused():
    with pytest.raises(rh.HarmonizeError, match="path of a file"):
        rh.read_table(None)
