"""CSV and other delimited text."""

import csv
import math
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from ..support.errors import HarmonizeError
from ..support.threads import thread_map
from .layout import SAMPLE_ROWS, Layout, find_layout, refuse_footer
from .limits import MOST_LINE_BYTES, MOST_TEXT_BYTES, require_file_size, require_shape, require_width
from .numbers import decimal_mark, each_distinct, tidy, with_points
from .records import parse, regular_rows, rewritten
from .spreadsheets import unshielded
from .table import LabelledTable, SourceTable, numbered

SAMPLE_BYTES = 1 << 18
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SEPARATORS = "\t;|,"
THOUSANDS_POINT = re.compile(rb"\.\d{3}(?!\d)")
NO_NUMBER = ["NA", "?", "."]


@dataclass(frozen=True)
class Dialect:
    separator: str
    sample: list[list[str]]
    layout: Layout


class DelimitedTable(SourceTable):
    path: Path
    _known: tuple[str, Dialect] | None = None

    def _header(self) -> list[str]:
        require_file_size(self.path, MOST_TEXT_BYTES)
        with self.path.open("rb") as file:
            head, line = file.read(SAMPLE_BYTES), file.readline(MOST_LINE_BYTES)
        if len(line) == MOST_LINE_BYTES and b"\r" not in line:
            raise HarmonizeError(
                f"{self.origin} has a line of over {MOST_LINE_BYTES:,} bytes. Check that it is a table of text."
            )
        head += line
        return self._dialect(head if _is_ascii(head) else self._utf8()).layout.header

    def _utf8(self) -> bytes:
        data = self.path.read_bytes()
        if not _is_ascii(data):
            from charset_normalizer import from_bytes

            # The first that fits: on a few accents, the library's own ranking is a matter of chance.
            fitting = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
            text = str(min(fitting, key=lambda found: ENCODINGS.index(found.encoding), default="\0"))
            if "\0" in text[:2]:
                raise HarmonizeError(f"{self.origin} is not text in a known encoding. Save it as CSV UTF-8.")
            data = text.encode()
        return data if data.endswith(b"\n") else data + b"\n"

    def _dialect(self, data: bytes) -> Dialect:
        head = data[: data.find(b"\n", SAMPLE_BYTES) + 1 or len(data)].decode()
        if self._known is None or self._known[0] != head:
            self._known = head, _find_dialect(head, self.origin)
        return self._known[1]

    def verbatim(self) -> LabelledTable:
        """Every column, with numbers left as they were typed."""
        self._require(self.columns)
        return self._cells(self.columns, (), is_data=False)

    def _cells(self, columns: list[str], numbers: Collection[str], is_data: bool = True) -> LabelledTable:
        data = self._utf8()
        dialect = self._dialect(data)
        data, filled = self._checked(data, dialect, is_data)
        require_shape(self.origin, len(filled), len(columns))
        mark, points_are_decimal = self._marks(dialect)
        frame = None
        # polars takes every point for a decimal one, even when told of decimal commas.
        if numbers and (points_are_decimal or not THOUSANDS_POINT.search(data)):
            with suppress(pl.exceptions.ComputeError):  # A word among the numbers: the caller must see it.
                frame = _parsed(data, dialect, columns, _plain_numbers(dialect, numbers, mark), mark)
        if frame is None:
            frame = _parsed(data, dialect, columns, {}, None)
        rows = numbered(len(filled), dialect.layout.skip + 1)
        if not filled.all():
            frame, rows = frame.filter(filled) if columns else frame, rows.filter(filled)

        def cleaned(cells: pl.Series) -> pl.Series:
            cells = cells.to_frame("cell").select(unshielded(tidy(pl.first()))).to_series().alias(cells.name)
            return with_points(cells, mark, self.origin, points_are_decimal) if is_data else cells

        if not (points_are_decimal and _is_bare(data, dialect.separator)):
            text = (column for column in frame if column.dtype == pl.String)
            odd = [column for column in text if not (points_are_decimal and _all_numbers(column))]
            frame = frame.with_columns(thread_map(partial(each_distinct, cleaned), odd, None))
        return LabelledTable(frame, rows, self.origin, units=dialect.layout.units)

    def _marks(self, dialect: Dialect) -> tuple[str | None, bool]:
        """The decimal mark if the first rows show it, and whether `1.500` can only be one and a half."""
        cells = set().union(*dialect.sample[dialect.layout.skip :])
        mark = self.decimal or decimal_mark(pl.Series(list(cells), dtype=pl.String))
        if mark == dialect.separator and not self.decimal:
            return None, False  # Between commas, "1,2" is as likely to be a list of codes.
        return mark, mark == "." or (mark is None and dialect.separator != ";")

    def _checked(self, data: bytes, dialect: Dialect, is_data: bool) -> tuple[bytes, np.ndarray]:
        """Text that polars will read rightly, and which of its rows have a value."""
        separator, layout = dialect.separator, dialect.layout
        found = regular_rows(data, separator, layout)
        if found is None:
            data, found = rewritten(data, separator, layout, self.origin)
        starts, filled = found
        if is_data and filled.any():
            last = int(np.flatnonzero(filled)[-1])
            cells = [cell.strip() for cell in next(parse(data[starts[last] :].decode(), separator))]
            refuse_footer(cells, dialect.sample, layout.skip + last + 1, self.origin)
        return data, filled


def _find_dialect(head: str, origin: str) -> Dialect:
    declared = re.match(r'"?sep=(.)"?\s', head)
    samples = {separator: _sample(head, separator) for separator in (declared[1] if declared else SEPARATORS)}
    separator = max(samples, key=lambda separator: _agreement(samples[separator]))
    require_width(origin, max(map(len, samples[separator]), default=0))
    sample = [list(map(str.strip, row)) for row in samples[separator]]
    if declared:
        sample[0] = []
    return Dialect(separator, sample, find_layout(sample, origin))


def _is_ascii(data: bytes) -> bool:
    """Whether there is nothing to decode. UTF-16 without its byte-order mark shows in its zero bytes."""
    return data.isascii() and b"\0" not in data[:2]


def _is_bare(data: bytes, separator: str) -> bool:
    """Whether no cell below the first line can need trimming or rewriting."""
    marks, first = {b" ", b"\t", b'"', b"'", b",", b"\0"} - {separator.encode()}, data.find(b"\n")
    return data.isascii() and all(data.find(mark, first) < 0 for mark in marks)


def _all_numbers(cells: pl.Series) -> bool:
    return cells.cast(pl.Float64, strict=False).null_count() == cells.null_count()


def _sample(head: str, separator: str) -> list[list[str]]:
    rows = []
    with suppress(csv.Error):  # An unclosed quote, which the reading of all rows reports.
        for row in islice(parse(head, separator), SAMPLE_ROWS):
            rows.append(row)
    return rows


def _agreement(rows: list[list[str]]) -> float:
    """The share of the rows that a separator splits into the same number of fields."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0) / (len(rows) or 1)


def _plain_numbers(dialect: Dialect, numbers: Collection[str], mark: str | None) -> dict[str, str]:
    """Those of `numbers` whose first rows polars can parse, each with the one mark that it has for a gap."""
    body, places = dialect.sample[dialect.layout.skip :], dialect.layout.positions(list(numbers))
    seen = {name: {row[k] for row in body if k < len(row)} for name, k in places.items()}
    cells = pl.Series(list(set().union(*seen.values()) - {""}), dtype=pl.String)
    pointed = cells.str.replace(",", ".") if mark == "," else cells
    words = set(cells.filter(pointed.cast(pl.Float64, strict=False).is_null()))
    gaps = {name: sorted(own & words) or NO_NUMBER[:1] for name, own in seen.items()}
    return {name: own[0] for name, own in gaps.items() if len(own) == 1 and own[0] in NO_NUMBER}


def _parsed(
    data: bytes, dialect: Dialect, columns: list[str], numbers: dict[str, str], mark: str | None
) -> pl.DataFrame:
    positions = dialect.layout.positions(columns)
    floats = {str(positions[name]): gap for name, gap in numbers.items()}
    places = map(str, range(len(dialect.layout.names)))
    schema = {place: pl.Float64 if place in floats else pl.String for place in places}
    scan = pl.scan_csv(
        data,
        has_header=False,
        separator=dialect.separator,
        skip_rows=dialect.layout.skip,
        schema=schema,
        null_values=floats or None,
        decimal_comma=mark == "," != dialect.separator,
        missing_columns="insert",
        raise_if_empty=False,
    )
    return scan.select(pl.col(str(k)).alias(name) for name, k in positions.items()).collect()
