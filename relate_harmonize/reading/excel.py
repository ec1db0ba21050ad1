"""Sheets of Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import fastexcel
import polars as pl
from xlsxwriter.utility import xl_cell_to_rowcol

from .layout import SAMPLE_ROWS, Layout, find_layout, refuse_footer
from .limits import MOST_SHEET_CELLS, MOST_WORKBOOK_BYTES, require_file_size, require_within
from .numbers import decimal_mark, tidy, with_points
from .table import LabelledTable, SourceTable, explaining, numbered

ERRORS = {"NA": "#N/A", "Div0": "#DIV/0!", "Name": "#NAME?"}
ERROR_MARK = r"^#(N/A|[A-Z/0]+[!?])$"
ZIPPED_XML = (".xlsx", ".xlsm")
DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+\d+)"')
FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')
STORED_DATE = r"^(\d{4}-\d\d-\d\d) 00:00:00$"


def sheet_names(path: Path) -> list[str]:
    with explaining(path.name):
        require_file_size(path, MOST_WORKBOOK_BYTES)
        return fastexcel.read_excel(path).sheet_names


def sheets(path: Path) -> list["SheetTable"]:
    names = sheet_names(path)
    return [SheetTable(path, name, alone=len(names) == 1) for name in names]


class SheetTable(SourceTable):
    path: Path

    def __init__(self, path: Path, sheet: str, alone: bool) -> None:
        super().__init__(path.name if alone else sheet, path)
        self.sheet = sheet
        self.origin = path.name if alone else f"{path.name}, sheet {sheet}"

    @cached_property
    def _content(self) -> bytes:
        """A sheet is loaded more than once, and must be the same each time even if someone saves it."""
        return self.path.read_bytes()

    def _load(self, dtype: Any) -> fastexcel.ExcelSheet:
        book = fastexcel.read_excel(self._content)
        return book.load_sheet(self.sheet, header_row=None, skip_rows=0, dtypes=dtype)

    @cached_property
    def _grid(self) -> pl.DataFrame:
        """Every cell as text, from row 1. An error cell keeps its mark, so that it is not taken for a gap."""
        with explaining(self.origin):
            self._refuse_far_cells()
            sheet = self._load("string")
            if not sheet.width:
                return pl.DataFrame()
            batch, failed = sheet.to_arrow_with_errors()
        columns = pl.DataFrame(batch).get_columns()
        errors: dict[int, dict[int, str]] = {}
        for error in failed.errors if failed else ():
            row, column = error.offset_position
            kind = error.detail.rpartition("(")[2].rstrip(")'")
            errors.setdefault(column, {})[row] = ERRORS.get(kind, f"#{kind.upper()}!")
        for column, marks in errors.items():
            columns[column].scatter(list(marks), list(marks.values()))
        return pl.DataFrame(columns).select(tidy(pl.all()))

    @cached_property
    def _sample(self) -> list[tuple[str, ...]]:
        return self._grid.head(SAMPLE_ROWS).fill_null("").rows()

    @cached_property
    def _layout(self) -> Layout:
        return find_layout(self._sample, self.origin)

    @property
    def is_table(self) -> bool:
        """Whether it has two rows with two values each, which empty sheets and notes do not."""
        return sum(sum(map(bool, row)) > 1 for row in self._sample) > 1

    @property
    def is_empty(self) -> bool:
        return not any(map(any, self._sample))

    def starts_with(self, header: list[str]) -> bool:
        return list(self._sample[0]) == header

    def _header(self) -> list[str]:
        return self._layout.header

    def verbatim(self) -> LabelledTable:
        """Every column as it was typed, and the cells that the spreadsheet made something else of."""
        self._require(self.columns)
        table = self._cells(self.columns, (), is_data=False)
        retyped = [(row, column, "a formula") for row, column in self._formula_cells()]
        for column in table.frame:
            for kind, pattern in (("a date", r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"), ("an error", ERROR_MARK)):
                retyped += [
                    (row, column.name, kind) for row in table.rows.filter(column.str.contains(pattern))
                ]
        return replace(table, retyped=sorted(retyped))

    def _cells(self, columns: list[str], numbers: Collection[str], is_data: bool = True) -> LabelledTable:
        layout, grid = self._layout, self._grid
        rows = numbered(grid.height)
        keep = grid.select(pl.any_horizontal(pl.all().is_not_null())).to_series() & (rows > layout.skip)
        rows = rows.filter(keep)
        if is_data and rows.len():
            last = [cell or "" for cell in grid.row(rows[-1] - 1)]
            refuse_footer(last, self._sample, rows[-1], self.origin)
        stored = self._load("float").to_polars()
        frame = pl.DataFrame(
            _in_full(grid[:, k], stored[:, k]).filter(keep).alias(name)
            for name, k in layout.positions(columns).items()
        )
        if is_data:
            frame = self._with_points(frame, keep)
            frame = frame.with_columns(pl.all().str.replace(STORED_DATE, "$1"))
        return LabelledTable(frame, rows, self.origin, units=layout.units)

    @cached_property
    def _typed_mark(self) -> str | None:
        """Stored numbers always come with a point, so only text with a comma shows the typist's habit."""
        cells = [cell for row in self._sample for cell in row if "," in cell]
        return self.decimal or decimal_mark(pl.Series(cells, dtype=pl.String))

    def _with_points(self, frame: pl.DataFrame, keep: pl.Series) -> pl.DataFrame:
        """Rewrite the numbers that were stored as text."""
        mark = self._typed_mark
        # Only a stored number can be read as a truth value, which tells it from the text `1.200`.
        stored = self._load("boolean").to_polars().filter(keep) if mark == "," else None
        for name, k in self._layout.positions(frame.columns).items():
            column = frame[name]
            is_text = (column.cast(pl.Float64, strict=False) if stored is None else stored[:, k]).is_null()
            text = with_points(column.set(~is_text, None), mark, self.origin, points_are_decimal=mark != ",")
            frame = frame.with_columns(text.zip_with(is_text, column))
        return frame

    def _part(self, book: zipfile.ZipFile) -> str:
        """Where the archive keeps this sheet."""
        listed = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        sheet = next(sheet for sheet in listed if sheet.get("name") == self.sheet)
        link = next(value for key, value in sheet.attrib.items() if key.endswith("}id"))
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        target = next(item.attrib["Target"] for item in links if item.get("Id") == link)
        return "xl/" + re.sub("^/xl/", "", target)

    def _refuse_far_cells(self) -> None:
        """The library makes room for every cell up to the last, so one stray value can exhaust memory."""
        if self.path.suffix.lower() not in ZIPPED_XML:
            return
        with zipfile.ZipFile(self.path) as book, book.open(self._part(book)) as part:
            head = part.read(4096)
            stated = DIMENSION.search(head)
            if not stated or _cells_up_to(stated[1].decode()) <= MOST_SHEET_CELLS:
                return
            # The stated size also counts cells that are only formatted, and these take no room.
            column, row = b"A", 1
            for cell in FILLED_CELL.finditer(head + part.read()):
                column, row = max(column, cell[1], key=lambda c: (len(c), c)), max(row, int(cell[2]))
        corner = f"{column.decode()}{row}"
        fix = "Delete any stray values far from the table, or save it as CSV."
        require_within(self.origin, _cells_up_to(corner), MOST_SHEET_CELLS, f"cells up to {corner}", fix)

    def _formula_cells(self) -> list[tuple[int, str]]:
        """The row and column of each formula, of which the reading library shows only the result."""
        if self.path.suffix.lower() not in ZIPPED_XML:
            return []
        with explaining(self.origin), zipfile.ZipFile(self.path) as book:
            cells = ElementTree.fromstring(book.read(self._part(book))).iterfind(".//{*}c")
            used = [(xl_cell_to_rowcol(c.get("r", "")), c.find("{*}f") is not None) for c in cells if len(c)]
        # The grid starts at the first column that holds anything.
        names = dict(enumerate(self._layout.names, min(column for (_, column), _ in used)))
        return [(row + 1, names.get(column) or "") for (row, column), is_formula in used if is_formula]


def _cells_up_to(corner: str) -> int:
    row, column = xl_cell_to_rowcol(corner)
    return int((row + 1) * (column + 1))


def _in_full(text: pl.Series, stored: pl.Series) -> pl.Series:
    """The library's text keeps nine decimals of a number; put back the rest."""
    rounded = (text.cast(pl.Float64, strict=False) != stored).fill_null(False) & stored.is_finite()
    return stored.cast(pl.String).zip_with(rounded.fill_null(False), text)
