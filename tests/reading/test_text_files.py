import csv
import datetime as dt
import io

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import relate_harmonize as rh
from relate_harmonize.reading import open_source, read_labelled, read_sheets, records

CLEAN = "id,name,seen,weight\n0870,Zoë,2011-04-13,71.5\n870,José,2012-11-03,1234.25\n"
ROWS = [("0870", "Zoë", dt.date(2011, 4, 13), 71.5), ("870", "José", dt.date(2012, 11, 3), 1234.25)]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def file(tmp_path):
    def write(content, name="study.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "separate accents": CLEAN.replace("ë", "e\u0308"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("1234.25", '"1,234.25"'),
    "separator line": "sep=;\n" + EUROPEAN,
    "title": "Heart study, second wave\n\n" + CLEAN,
    "padded title": "Heart study,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2021-03-04,by J,\n\n" + CLEAN,
    "group names": "Person,Person,Visit,Visit\n" + CLEAN,
    "units row": CLEAN.replace("weight\n", "weight\n,,,kg\n"),
    "empty rows": CLEAN.replace("\n870", "\n\n  \n,,,\n870") + ",,,\n\n",
    "padding": CLEAN.replace(",", " , ").replace("Zoë", '"Zoë"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("5\n", "5,\n"),
    "day first": CLEAN.replace("2011-04-13", "13/04/2011").replace("2012-11-03", "03/11/2012"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(file, variant):
    table = rh.read_table(file(VARIANTS[variant]))
    assert table.columns == ["id", "name", "seen", "weight"]
    assert table.rows() == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n".encode("utf-16-le"), "known encoding"),
        ("1,2\n3,4\n", "no header"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Row 3 .* has 2 fields"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8\n", "Row 3 .* has 4 fields"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8,9\n1,2,3\n", "Row 3 .* has 2 fields"),
        ('a,b\n1,"open\n2,x\n3,y\n', "Row 2 .* not closed"),
        ("a,b,a\n1,2,3\n", "two columns named 'a'"),
        ("a,b\n1,2\n3,4\nTotal,6\n", "Row 4 .* total"),
        ('a,b\n"1,500",1\n"2,250",2\n', "decimal or a thousands mark"),
        ('a,b\n1.500,"1,2"\n2.250,2\n', "decimal or a thousands mark"),
        ("a;b\n1.500;1\n2.250;2\n", "decimal or a thousands mark"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_even_when_one_column_is_wanted(file, content, message):
    with pytest.raises(rh.HarmonizeError, match=message):
        rh.read_table(file(content), ["a"])


def test_an_unclear_mark_follows_its_column_then_the_file_then_the_caller(file):
    assert rh.read_table(file("a;b\n1,500;1\n2,25;2\n"))["a"].to_list() == [1.5, 2.25]
    assert rh.read_table(file("a;b\n1.500;0,5\n2.250;2\n"), ["a"])["a"].to_list() == [1500, 2250]
    assert rh.read_table(file("a;b\n1,500;1\n"), decimal=".")["a"].to_list() == [1500]
    assert rh.read_table(file("a;b\n1,500;1\n"), decimal=",")["a"].to_list() == [1.5]


def test_lists_of_codes_dates_and_bounds_survive_decimal_commas(file):
    table = read_labelled(file("codes;day;tau\n1,2,3;03.04.2011;<0,5\n1,2;04.04.2011;1,25\n"))
    assert table.frame.rows() == [("1,2,3", "03.04.2011", "<0.5"), ("1,2", "04.04.2011", "1.25")]


def test_nothing_is_retyped_on_the_strength_of_the_first_rows(file):
    table = rh.read_table(file("a,b,c,d\n" + "1,1,1,1\n" * 120_000 + "high,007,1.5,NA\n"))
    assert table.dtypes == [pl.String, pl.String, pl.Float64, pl.Int64]
    assert table.row(-1) == ("high", "007", 1.5, None)


def test_what_a_number_or_a_date_would_change_stays_text(file):
    content = "id,barcode,day,born\n1.10,12345678901234567891,03/04/2011,04/1935\n1.1,1,04/05/2011,05/1936\n"
    assert set(rh.read_table(file(content)).dtypes) == {pl.String}


def test_rows_are_numbered_as_a_spreadsheet_shows_them(file):
    table = read_labelled(file('Title\n\nid,note\n1,"two\nlines"\n\n2,\n3,5" tall\n'), ["note"])
    assert table.rows.to_list() == [4, 6, 7]
    assert table.frame["note"].to_list() == ["two\nlines", None, '5" tall']


def test_a_first_participant_with_no_numbers_is_not_taken_for_a_header_or_units(file):
    table = rh.read_table(file("id,sbp,\nP1,NA,moved\nP2,120,\nP3,130,\n"))
    assert table.rows() == [("P1", None, "moved"), ("P2", 120, None), ("P3", 130, None)]
    assert rh.read_table(file("id,sbp\nP1,n/a\nP2,120\n")).height == 2


@pytest.mark.parametrize("late", ["high", ">5", "1 2", "1.5x", '"1,5"', "0x10", "1_0", "5-", "1e"])
def test_asking_for_numbers_never_loses_a_cell_that_is_not_one(file, late):
    source = open_source(file("id,x,y\n" + "01,1.5,?\n" * 300 + f"02,{late},2\n"))["study.csv"]
    assert source.read(numbers=["x"]).frame.equals(source.read().frame)
    assert source.read(numbers=["y"]).frame["y"].tail(2).to_list() == [None, 2.0]


@pytest.mark.parametrize(("late", "number"), [("1.200", 1200), ("1.200,5", 1200.5), ("2,250", 2.25)])
def test_numbers_with_decimal_commas_are_the_same_however_they_are_asked_for(file, late, number):
    source = open_source(file("id;x\n" + "1;1,5\n" * 300 + f"2;{late}\n"))["study.csv"]
    for read in (source.read(), source.read(numbers=["x"])):
        assert read.frame["x"].cast(pl.Float64).tail(2).to_list() == [1.5, number]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("text", ["é", "µg", "°C ±½", "Ärztin", "€€€", "ÆØÅ", "l\u2019été", "Núñez", "²³"])
def test_a_few_signs_are_enough_to_decode_a_file(file, text, encoding):
    for padding in ("", "0"):
        assert rh.read_table(file(f"n,t\n1{padding},{text}\n".encode(encoding)))["t"].item() == text


def test_typed_sheets_keep_their_commas_outside_the_number_columns(file):
    table = read_sheets(file("name;levels;max\ntotal;1,2;0,5\n", "variables.csv"), ["max"])["variables"]
    assert table.frame.row(0) == ("total", "1,2", "0.5")


CELL = st.text(alphabet='ab"é;,\n \t', max_size=5)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(CELL, CELL), max_size=12), st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n"]))
def test_whatever_the_csv_module_writes_is_read_back_across_block_ends(
    tmp_path_factory, rows, separator, end
):
    text = io.StringIO()
    numbered = [(str(k), *row) for k, row in enumerate(rows)]
    csv.writer(text, delimiter=separator, lineterminator=end).writerows([("n", "a", "b"), *numbered])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "BLOCK", 48)
        read = read_labelled(path).frame.rows()
    assert read == [tuple(cell.strip() or None for cell in row) for row in numbered]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.binary(max_size=40) | st.text(alphabet='a1,;"\r\n\t .\0', max_size=40).map(str.encode))
def test_any_bytes_give_a_table_or_an_explanation(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "noise.csv"
    path.write_bytes(content)
    try:
        table = read_labelled(path)
    except rh.HarmonizeError as error:
        assert "noise.csv" in str(error)
    else:
        assert table.frame.height == table.rows.len()


def test_exports_pasted_one_under_another_lose_their_later_headers(tmp_path):
    (path := tmp_path / "a.csv").write_text("\ufeffid,sex,kg\n1,M,70.5\n" * 2, encoding="utf-8")
    assert rh.read_table(path).rows() == [(1, "M", 70.5)] * 2


def test_ticked_boxes_that_hold_their_columns_names_are_data(tmp_path):
    (path := tmp_path / "a.csv").write_text("Asthma,Gout\nAsthma,Gout\nAsthma,\n")
    assert rh.read_table(path).rows() == [("Asthma", "Gout"), ("Asthma", None)]
