"""Writing files that a spreadsheet will open, in which text must stay text."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from ..support.errors import HarmonizeError

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_575, 16_384, 32_767
FORMULA_START = r"^'*[=@+\-]"
SHIELDED = r"^'('*[=@+\-])"
HARMLESS = r"^([+-]?\d*\.?\d+([eE][+-]?\d+)?|[+-]+)$"


def shielded(text: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula. `unshielded` undoes it."""
    return (
        ("'" + text)
        .zip_with(text.str.contains(FORMULA_START) & ~text.str.contains(HARMLESS), text)
        .alias(text.name)
    )


def unshielded(text: pl.Expr) -> pl.Expr:
    return text.str.replace(SHIELDED, "$1")


def write_csv(frame: pl.DataFrame, path: Path, separator: str = ",") -> None:
    text = frame.select(pl.selectors.string(include_categorical=True) | pl.selectors.enum()).cast(pl.String)
    frame = frame.with_columns(map(shielded, text))
    frame.columns = shielded(pl.Series(frame.columns)).to_list()
    # Excel needs a byte-order mark to show accents, but R can garble the first name after one.
    accents = any(column.str.contains(r"[^\x00-\x7f]").any() for column in [*text, pl.Series(frame.columns)])
    frame.write_csv(path, separator=separator, include_bom=accents, datetime_format="%Y-%m-%d %H:%M:%S%.f")


def write_workbook(sheets: Mapping[str, pl.DataFrame], path: Path) -> None:
    """One sheet per frame. Text columns are formatted as text, so that what is typed into them stays text."""
    import xlsxwriter

    book = xlsxwriter.Workbook(path, {"constant_memory": True, "nan_inf_to_errors": True})
    bold, text = book.add_format({"bold": True, "num_format": "@"}), book.add_format({"num_format": "@"})
    day, time = (book.add_format({"num_format": f"yyyy-mm-dd{clock}"}) for clock in ("", " hh:mm:ss"))
    for name, frame in {name: _for_excel(frame) for name, frame in sheets.items()}.items():
        sheet, writers = book.add_worksheet(name), []
        sheet.freeze_panes(1, 0)
        for k, column in enumerate(frame):
            if column.dtype == pl.String:
                write, style = sheet.write_string, text
            elif column.dtype.is_temporal():
                write, style = sheet.write_datetime, day if column.dtype == pl.Date else time
            else:
                write, style = sheet.write_boolean if column.dtype == pl.Boolean else sheet.write_number, None
            longest = max(len(str(cell)) for cell in [column.name, *column.head(100)])
            sheet.set_column(k, k, min(max(longest + 2, 11), 50), style)
            sheet.write_string(0, k, column.name, bold)
            writers.append(write)
        for row, cells in enumerate(frame.iter_rows(), 1):
            for k, cell in enumerate(cells):
                if cell is not None:
                    writers[k](row, k, cell)
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # The OSError inside, which the caller explains.


def _for_excel(frame: pl.DataFrame) -> pl.DataFrame:
    if frame.height > MOST_ROWS or frame.width > MOST_COLUMNS:
        raise HarmonizeError(
            f"A sheet holds {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns, but the table has "
            f"{frame.height:,} and {frame.width:,}. Write Parquet or CSV."
        )
    # Excel's calendar is wrong before March 1900, and has nothing before that year.
    early = [c.name for c in frame if c.dtype.is_temporal() and (c.dt.year() <= 1900).any()]
    frame = frame.with_columns((pl.selectors.enum() | pl.selectors.by_name(early)).cast(pl.String))
    for column in frame.select(pl.selectors.string()):
        if (column.str.len_chars() > MOST_CHARACTERS).any():
            raise HarmonizeError(
                f"Column {column.name!r} has text longer than a cell's {MOST_CHARACTERS:,} characters. "
                "Write Parquet or CSV."
            )
    return frame
