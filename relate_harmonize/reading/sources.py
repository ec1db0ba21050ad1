"""From whatever a user calls a study's source to its tables."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from ..support.errors import HarmonizeError, listing, nearest, require_known
from ..support.files import PathLike
from .delimited import DelimitedTable
from .dictionaries import CODEBOOK_COLUMNS, OwnCodebook, find_dictionaries
from .excel import SheetTable, sheets
from .numbers import with_points
from .statistical import READERS, StatisticalTable
from .table import FrameTable, LabelledTable, ParquetTable, SourceTable, explaining

TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
KINDS: dict[str, type[SourceTable]] = {
    **dict.fromkeys(TEXT, DelimitedTable),
    **dict.fromkeys(READERS, StatisticalTable),
    ".parquet": ParquetTable,
}
SUFFIXES = (*KINDS, *WORKBOOKS)
NOT_DATA = re.compile(r"[.~]|(readme|licen[cs]e)\b", re.IGNORECASE)


def open_source(source: Any) -> dict[str, SourceTable]:
    """A study's tables by name, none of them read yet.

    Parameters
    ----------
    source : file, folder, pandas or polars frame, or a dict of those by table name
        A table is named after its file. The sheets of a workbook that has several are named after
        themselves, or `book.xlsx/Sheet` in a folder. A lone frame is named `table`.

    Examples
    --------
    >>> tables = open_source({"visits": pl.DataFrame({"id": [1, 2], "sbp": [120, 135]})})
    >>> tables["visits"].read(["sbp"]).frame["sbp"].to_list()
    [120, 135]
    """
    if isinstance(source, SourceTable):
        return {source.name: source}
    if isinstance(source, Mapping):
        tables = {}
        for name, part in source.items():
            found = open_source(part)
            for inner, table in found.items():
                tables[str(name) if len(found) == 1 else f"{name}/{inner}"] = table
    elif isinstance(source, str | os.PathLike):
        tables = _open_path(_existing(source))
    elif isinstance(source, pl.DataFrame | pl.LazyFrame) or hasattr(source, "itertuples"):
        tables = {"table": FrameTable("table", source)}
    else:
        raise HarmonizeError(
            f"A source is a file, a folder, a data frame or a dict of those, not a {type(source).__name__}."
        )
    if not tables:
        raise HarmonizeError(f"{source} holds no table. Tables are files that end in {', '.join(SUFFIXES)}.")
    for name, table in tables.items():
        table.name = name
        table.origin = table.origin if table.path else name
    return tables


def _existing(source: PathLike) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise HarmonizeError(f"Expected the path of a file, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    with explaining(str(source)):
        if not str(source) or not path.exists():
            guess = nearest(path.name, os.listdir(path.parent)) if path.parent.is_dir() else None
            hint = f"Did you mean {guess!r}?" if guess else f"Relative paths start from {Path.cwd()}."
            raise HarmonizeError(f"There is no file or folder {str(source)!r}. {hint}")
    return path.absolute()


def _open_path(path: Path) -> dict[str, SourceTable]:
    dictionaries = find_dictionaries(path if path.is_dir() else path.parent)
    if path.is_dir():
        described = {dictionary.table.path for dictionary in dictionaries}
        with explaining(path.name):
            files = [f for f in sorted(path.iterdir()) if f.suffix.lower() in SUFFIXES and f.is_file()]
        tables: dict[str, SourceTable] = {}
        for file in files:
            found = [] if file in described or NOT_DATA.match(file.name) else _open_file(file)
            tables |= {file.name if len(found) == 1 else f"{file.name}/{t.name}": t for t in found}
    else:
        found = _open_file(path)
        tables = {path.name if len(found) == 1 else table.name: table for table in found}
    for table in tables.values():
        table.dictionaries = [*dictionaries, *table.dictionaries]
    return tables


def _open_file(path: Path) -> Sequence[SourceTable]:
    suffix = path.suffix.lower()
    if suffix in KINDS:
        return [KINDS[suffix](path.name, path)]
    if suffix not in WORKBOOKS:
        raise HarmonizeError(
            f"{path.name} is of no known kind. Give a file that ends in {', '.join(SUFFIXES)}."
        )
    found = sheets(path)
    if len(found) == 1:
        return found
    filled = [sheet for sheet in found if not sheet.is_empty]
    codebooks = [sheet for sheet in filled if sheet.starts_with(CODEBOOK_COLUMNS)]
    others = [sheet for sheet in filled if sheet not in codebooks]
    for sheet in others:
        sheet.dictionaries = list(map(OwnCodebook, codebooks))
    return [sheet for sheet in others if sheet.is_table] or others or found[:1]


def open_table(path: PathLike, sheet: str | None = None, decimal: str | None = None) -> SourceTable:
    """The one table of a file, or the named sheet."""
    file = _existing(path)
    if file.is_dir():
        raise HarmonizeError(f"{path} is a folder. Give one of its files.")
    if decimal not in (None, ".", ","):
        raise HarmonizeError(f"decimal is {decimal!r}. Give '.' or ','.")
    if sheet is None:
        table, *others = tables = list(open_source(file).values())
        if others:
            names = listing(table.name for table in tables)
            raise HarmonizeError(f"{file.name} has tables on the sheets {names}. Choose one with sheet=.")
    elif file.suffix.lower() in WORKBOOKS:
        by_name = {table.sheet: table for table in sheets(file)}
        require_known([sheet], by_name, "sheet")
        table = by_name[sheet]
        table.dictionaries = find_dictionaries(file.parent)
    else:
        raise HarmonizeError(f"{file.name} has no sheets. Leave out sheet=.")
    table.decimal = decimal
    return table


def read_labelled(
    path: PathLike, columns: Sequence[str] | None = None, sheet: str | None = None, decimal: str | None = None
) -> LabelledTable:
    """Read a file with its labels. The cells of text files and workbooks stay text.

    The parameters are those of `read_table`.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "lab.csv"
    >>> _ = path.write_text("id;glucose\\n;mmol/L\\n0870;5,4\\n")
    >>> table = read_labelled(path)
    >>> table.frame.row(0), table.units
    (('0870', '5.4'), {'glucose': 'mmol/L'})
    """
    return open_table(path, sheet, decimal).read(columns)


def read_sheets(path: PathLike, numbers: Sequence[str] = ()) -> dict[str, LabelledTable]:
    """Tables that people typed, such as a map: each sheet of a workbook, or one text file, by name.

    Cells stay as typed, so `1,2` is still a list; only in the `numbers` columns does a comma become a
    point. `.retyped` lists the cells that a spreadsheet made a formula, a date or an error of.
    """
    file = _existing(path)
    found: dict[str, DelimitedTable | SheetTable]
    if file.suffix.lower() in WORKBOOKS:
        found = {table.sheet: table for table in sheets(file) if not table.is_empty}
    elif file.suffix.lower() in TEXT:
        found = {file.stem: DelimitedTable(file.name, file)}
    else:
        raise HarmonizeError(f"{file.name} is neither a workbook nor a CSV file. Save it as one of those.")
    tables = {}
    for name, source in found.items():
        with explaining(source.origin):
            table = source.verbatim()
        named = (column for column in table.frame if column.name.lower() in numbers)
        frame = table.frame.with_columns(with_points(c, None, table.origin, True) for c in named)
        tables[name] = replace(table, frame=frame)
    return tables
