"""`read_table`: a file as a typed frame, for people who look at it or pass it on."""

from collections.abc import Sequence

import polars as pl

from ..cohorts.dates import AmbiguousDates, read_dates
from ..cohorts.inference import ID_NAME
from ..cohorts.lists import MISSING_MARKS
from ..support.files import PathLike
from .delimited import DelimitedTable
from .excel import SheetTable
from .sources import open_table

PROBE_ROWS = 200
# Ids and codes that a number would change: leading zeros, or more digits than a float holds.
CODE = r"^(0\d|-?\d{16,}$)"
FULL_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\w{1,9}[-/. ]+\w{1,9}[-/., ]+\d{4}|\d\d?[A-Za-z]{3}\d{4})$"


def read_table(
    path: PathLike, columns: Sequence[str] | None = None, sheet: str | None = None, decimal: str | None = None
) -> pl.DataFrame:
    """Read a CSV, Excel, Parquet, SPSS, Stata or SAS file.

    A column of text becomes numbers or dates only if every value is one, with `NA`, `?` and `.` as gaps.
    Codes with leading zeros stay text, and so do dates that can be read two ways. User-missing codes
    are null. `reading.read_labelled` also gives the labels.

    Parameters
    ----------
    path : file
    columns : list of str, optional
        Read only these.
    sheet : str, optional
        Needed when several sheets of a workbook hold tables.
    decimal : "." or ",", optional
        Needed when nothing in the file shows whether `1,500` is one and a half.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "visits.csv"
    >>> _ = path.write_text("id;weight\\n0870;71,5\\n870;NA\\n")
    >>> read_table(path).rows()
    [('0870', 71.5), ('870', None)]
    """
    table = open_table(path, sheet, decimal)
    frame = table.read([columns] if isinstance(columns, str) else columns).frame
    return pl.DataFrame(map(typed, frame)) if isinstance(table, DelimitedTable | SheetTable) else frame


def typed(text: pl.Series) -> pl.Series:
    """Text as whole numbers, numbers or dates, if that loses nothing."""
    probe = (text if text.head(PROBE_ROWS).count() else text.drop_nulls()).head(PROBE_ROWS)
    # As a float, the id 1.10 would become the id 1.1.
    readers = [_whole] if ID_NAME.search(text.name) else [_whole, _fractional, _dates, _times]
    for read in readers:
        if _loses_nothing(probe, read(probe)) and _loses_nothing(text, column := read(text)):
            return column if column.count() else text
    return text


def _whole(text: pl.Series) -> pl.Series:
    return text.cast(pl.Int64, strict=False)


def _fractional(text: pl.Series) -> pl.Series:
    return text.cast(pl.Float64, strict=False).fill_nan(None)


def _dates(text: pl.Series) -> pl.Series:
    distinct = text.drop_nulls().unique()
    complete = distinct.filter(distinct.str.contains(FULL_DATE))
    try:
        return text.replace_strict(complete, read_dates(complete), default=None, return_dtype=pl.Date)
    except AmbiguousDates:
        return text.clear(text.len()).cast(pl.Date)


def _times(text: pl.Series) -> pl.Series:
    spelled = text.str.replace(r"^(\d{4}-\d\d-\d\d)$", "$1 00:00:00").str.replace("T", " ", literal=True)
    spelled = spelled.set(~spelled.str.contains(r"^\d{4}-"), None)
    return spelled.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)


def _loses_nothing(text: pl.Series, column: pl.Series) -> bool:
    if column.null_count() > text.null_count():
        unread = text.filter(column.is_null()).drop_nulls().unique()
        if not unread.str.to_lowercase().is_in(MISSING_MARKS).all():
            return False
    if not column.dtype.is_numeric():
        return True
    # The pattern is slow, so it sees only the cells that could match.
    return not text.filter(text.str.starts_with("0") | (column.abs() >= 10**15)).str.contains(CODE).any()
