"""The largest tables that are read. polars and the Excel reader end the process when memory runs out."""

from pathlib import Path

from ..support.errors import HarmonizeError

MOST_TEXT_BYTES = 4_000_000_000
MOST_LINE_BYTES = 16_000_000
MOST_WORKBOOK_BYTES = 500_000_000
MOST_SHEET_CELLS = 100_000_000
MOST_ROWS = 50_000_000
MOST_COLUMNS = 50_000
MOST_CELLS = 1_000_000_000


def require_within(origin: str, count: int, most: int, what: str, fix: str) -> None:
    if count > most:
        raise HarmonizeError(f"{origin} has {count:,} {what}, and the limit is {most:,}. {fix}")


def require_file_size(path: Path, most: int) -> None:
    fix = "Save it as Parquet, or with only the columns that you need."
    require_within(path.name, path.stat().st_size, most, "bytes", fix)


def require_width(origin: str, columns: int) -> None:
    require_within(origin, columns, MOST_COLUMNS, "columns", "Save it with only those that you need.")


def require_shape(origin: str, rows: int, columns_read: int) -> None:
    require_within(origin, rows, MOST_ROWS, "rows", "Save it with only those that you need.")
    require_within(origin, rows * columns_read, MOST_CELLS, "cells to read", "Read fewer of its columns.")
