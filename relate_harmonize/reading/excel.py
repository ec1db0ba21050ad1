"""Sheets of Excel and OpenDocument workbooks."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from .layout import SAMPLE_ROWS, Layout, find_layout, refuse_footer
from .limits import MOST_WORKBOOK_BYTES, require_file_size
from .numbers import decimal_mark, tidy, with_points
from .sheet_xml import SheetXml
from .table import LabelledTable, SourceTable, explaining, numbered

ERRORS = {"NA": "#N/A", "Div0": "#DIV/0!", "Name": "#NAME?"}
ERROR_MARK = r"^#(N/A|[A-Z/0]+[!?])$"
ZIPPED_XML = (".xlsx", ".xlsm")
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
    _first_column = 0
    """The grid starts at the first column that holds anything."""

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
            self._xml.refuse_far_cells(self.origin)
            sheet = self._load("string")
            if not sheet.width:
                return pl.DataFrame()
            self._first_column = sheet.selected_columns[0].absolute_index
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
        names = dict(enumerate(self._layout.names, self._first_column))
        with explaining(self.origin):
            retyped = [(row, names.get(column) or "", "a formula") for row, column in self._xml.formulas()]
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
        return LabelledTable(self._with_merged(frame, rows), rows, self.origin, units=layout.units)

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

    def _with_merged(self, frame: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
        """A cell that is merged down several rows shows in all of them, but is stored in the first."""
        numbers, names = rows.to_numpy(), dict(enumerate(self._layout.names, self._first_column))
        shown: dict[str, np.ndarray] = {}
        for column, top, bottom in self._xml.merged_down():
            start, stop = np.searchsorted(numbers, [top, bottom + 1])
            if (name := names.get(column)) and name in frame and start < stop and numbers[start] == top:
                shown.setdefault(name, np.arange(frame.height))[start:stop] = start
        return frame.with_columns(frame[name].gather(places) for name, places in shown.items())

    @cached_property
    def _xml(self) -> SheetXml:
        return SheetXml(self._content if self.path.suffix.lower() in ZIPPED_XML else None, self.sheet)


def _in_full(text: pl.Series, stored: pl.Series) -> pl.Series:
    """The library's text keeps nine decimals of a number; put back the rest."""
    rounded = (text.cast(pl.Float64, strict=False) != stored).fill_null(False) & stored.is_finite()
    return stored.cast(pl.String).zip_with(rounded.fill_null(False), text)
