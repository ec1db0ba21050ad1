"""`read_table`: a file as a typed frame, for people who look at it or pass it on."""

from collections.abc import Sequence

import polars as pl

from ..cohorts.inference import MISSING_MARKS
from ..support.files import PathLike
from .delimited import DelimitedTable
from .excel import SheetTable
from .sources import open_table

PROBE_ROWS = 200
# Ids and codes that a number would change: leading zeros, or more digits than a float holds.
CODE = r"^[+-]?(0\d|\d{16,}$)"


def read_table(
    path: PathLike, columns: Sequence[str] | None = None, sheet: str | None = None, decimal: str | None = None
) -> pl.DataFrame:
    """Read a CSV, Excel, Parquet, SPSS, Stata or SAS file.

    A column of text becomes numbers or dates only if every value is one, with `NA`, `?` and `.` as gaps.
    Codes with leading zeros stay text, and so do dates that are not written year first. User-missing codes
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
    probe = (
        text.drop_nulls().head(PROBE_ROWS) if text.head(PROBE_ROWS).count() == 0 else text.head(PROBE_ROWS)
    )
    for dtype in (pl.Int64(), pl.Float64(), pl.Date(), pl.Datetime()):
        if _cast(probe, dtype) is not None and (column := _cast(text, dtype)) is not None:
            return column if column.count() else text
    return text


def _cast(text: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    if dtype.is_numeric():
        column = text.cast(dtype, strict=False)
        column = column.fill_nan(None) if dtype.is_float() else column
    else:
        spelling = "%Y-%m-%d" if dtype == pl.Date else "%Y-%m-%d %H:%M:%S%.f"
        dated = text.set(~text.str.contains(r"^\d{4}-"), None)
        column = dated.str.strptime(dtype, spelling, strict=False)  # type: ignore[arg-type]
    if column.null_count() > text.null_count():
        unread = text.filter(column.is_null()).drop_nulls().unique()
        if not unread.str.to_lowercase().is_in(MISSING_MARKS).all():
            return None
    return None if dtype.is_numeric() and text.str.contains(CODE).any() else column
