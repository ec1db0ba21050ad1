"""What a sheet's XML says and the reading library does not: its extent, its formulas and its merged cells."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import IO
from xml.etree import ElementTree

from xlsxwriter.utility import xl_cell_to_rowcol

from .limits import MOST_SHEET_CELLS, require_within

DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+\d+)"')
FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')
MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+):[A-Z]+(\d+)"\s*/?>')
EMPTY_SHEET = b"<worksheet/>"


@dataclass(frozen=True)
class SheetXml:
    """`book` is None for the formats that are not zipped XML. Rows count from 1, and columns from 0."""

    book: bytes | None
    sheet: str

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        if self.book is None:
            yield BytesIO(EMPTY_SHEET)
            return
        with zipfile.ZipFile(BytesIO(self.book)) as book:
            listed = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            sheet = next(sheet for sheet in listed if sheet.get("name") == self.sheet)
            link = next(value for key, value in sheet.attrib.items() if key.endswith("}id"))
            links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
            target = next(item.attrib["Target"] for item in links if item.get("Id") == link)
            with book.open("xl/" + re.sub("^/xl/", "", target)) as part:
                yield part

    def refuse_far_cells(self, origin: str) -> None:
        """The library makes room for every cell up to the last, so one stray value can exhaust memory."""
        with self._opened() as part:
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
        require_within(origin, _cells_up_to(corner), MOST_SHEET_CELLS, f"cells up to {corner}", fix)

    def formulas(self) -> list[tuple[int, int]]:
        """The row and column of each."""
        with self._opened() as part:
            cells = ElementTree.parse(part).iterfind(".//{*}c[{*}f]")
        return [(row + 1, column) for row, column in (xl_cell_to_rowcol(c.get("r", "")) for c in cells)]

    def merged_down(self) -> list[tuple[int, int, int]]:
        """The first column, and the first and last row, of each merged range."""
        with self._opened() as part:
            found = [
                (*xl_cell_to_rowcol(first.decode()), int(last)) for first, last in MERGED.findall(part.read())
            ]
        return [(column, row + 1, last) for row, column, last in found]


def _cells_up_to(corner: str) -> int:
    row, column = xl_cell_to_rowcol(corner)
    return int((row + 1) * (column + 1))
