"""A variable map as it was typed, and its files."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from ..cohorts.cells import as_text
from ..cohorts.declaring import Row, as_row
from ..cohorts.wrapping import to_polars
from ..reading import LabelledTable, read_sheets
from ..reading.excel import sheet_names
from ..reading.spreadsheets import write_csv, write_workbook
from ..support.display import Summarized, Summary
from ..support.errors import HarmonizeError, listing, require_known
from ..support.files import PathLike, replacing
from .format import COLUMNS, FIRST_ROW, OWN_PREFIX, REQUIRED

SPREADSHEET_ERROR = r"^(#(NAME\?|VALUE!|REF!|DIV/0!|NUM!|NULL!|ERROR!)|Err:\d+)$"


@dataclass(frozen=True, repr=False, eq=False)
class VariableMap(Summarized):
    """The tables `variables`, `rules` and `settings`, as text. They may hold errors: see `check_map`.

    Each may be given as a frame or a list of dicts.

    Examples
    --------
    >>> rules = [{"variable": "age", "source": "AGE"}]
    >>> vmap = VariableMap([{"name": "age", "type": "integer", "min": 18}], rules)
    >>> vmap.variables.row(0)
    ('age', 'integer', '18')
    """

    variables: pl.DataFrame
    rules: pl.DataFrame
    settings: pl.DataFrame = field(default_factory=pl.DataFrame)

    def __post_init__(self) -> None:
        for sheet in COLUMNS:
            object.__setattr__(self, sheet, _as_typed(getattr(self, sheet), sheet))

    @property
    def sheets(self) -> dict[str, pl.DataFrame]:
        return {sheet: getattr(self, sheet) for sheet in COLUMNS}

    def rows(self, sheet: str) -> dict[int, Row]:
        """The rows that say something, by their spreadsheet number."""
        frame = self.sheets[sheet]
        spoken = frame.select(name for name in frame.columns if name in COLUMNS[sheet] and name != "note")
        return {n: row for n, row in enumerate(spoken.iter_rows(named=True), FIRST_ROW) if any(row.values())}

    def summary(self) -> Summary:
        title = f"Variable map: {len(self.rows('variables'))} variables, {len(self.rows('rules'))} rules"
        return Summary(title, tables={name.title(): t for name, t in self.sheets.items() if t.height})


def _as_typed(table: Any, sheet: str) -> pl.DataFrame:
    if table is None or isinstance(table, list | tuple):
        rows = [as_row(row) for row in table or ()]
        headers = dict.fromkeys(header for row in rows for header in row)
        table = {header: [row.get(header) for row in rows] for header in headers}
    frame = pl.DataFrame(table, strict=False) if isinstance(table, Mapping) else to_polars(table)
    if not frame.width:
        return pl.DataFrame(schema=dict.fromkeys(COLUMNS[sheet][:2] + REQUIRED[sheet], pl.String))
    columns: dict[str, pl.Series] = {}
    for column in frame:
        header = "_".join(column.name.lower().split())
        if header.startswith(OWN_PREFIX):
            header = OWN_PREFIX + column.name.strip()[len(OWN_PREFIX) :]
        if header in columns:
            raise HarmonizeError(f"The {sheet} table has two columns named {header!r}. Remove one.")
        columns[header] = as_text(column)
    return pl.DataFrame(columns)


def read_map(source: PathLike | Mapping[str, Any] | VariableMap) -> VariableMap:
    """Read a map from a workbook, a folder of CSV files, or a dict of tables.

    Mistakes in its cells are left for `check_map`, which reports them all at once.

    Examples
    --------
    >>> folder = getfixture("tmp_path")
    >>> _ = (folder / "variables.csv").write_text("name,type\\nage,integer\\n")
    >>> _ = (folder / "rules.csv").write_text("variable,source\\nage,AGE\\n")
    >>> read_map(folder).rules.row(0)
    ('age', 'AGE')
    """
    if isinstance(source, VariableMap):
        return source
    if isinstance(source, Mapping):
        require_known(source, COLUMNS, "map table")
        tables = dict(source)
    elif isinstance(source, str | os.PathLike):
        tables = {
            sheet: _undamaged(table) for sheet, table in _read_tables(Path(source).expanduser()).items()
        }
    else:
        raise HarmonizeError(
            f"A map is a workbook, a folder or a dict of tables, not a {type(source).__name__}."
        )
    if absent := [sheet for sheet in ("variables", "rules") if sheet not in tables]:
        place = "The map" if isinstance(source, Mapping) else str(source)
        raise HarmonizeError(
            f"{place} has no {absent[0]!r} table. A map needs sheets, or CSV files in one folder, named "
            "variables and rules."
        )
    return VariableMap(**tables)


def _read_tables(path: Path) -> dict[str, LabelledTable]:
    if path.suffix.lower() in (".csv", ".tsv") and path.stem.lower() in COLUMNS and path.is_file():
        path = path.parent
    if path.is_dir():
        files = [
            file
            for file in sorted(path.iterdir())
            if file.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx")
        ]
        wanted = [file for file in files if _sheet_of(file.stem)]
        found = [(file.stem, t) for file in wanted for t in read_sheets(file, ("min", "max")).values()]
    else:
        found = list(read_sheets(path, ("min", "max")).items())
    tables: dict[str, LabelledTable] = {}
    for name, table in found:
        if (sheet := _sheet_of(name)) and tables.setdefault(sheet, table) is not table:
            both = listing([tables[sheet].origin, table.origin])
            raise HarmonizeError(f"Both {both} could be the map's {sheet} table. Remove or rename one.")
    return tables


def _sheet_of(name: str) -> str | None:
    """Singular names count too: a sheet named `Setting` must not be passed over in silence."""
    sheet = name.strip().lower().removesuffix("s") + "s"
    return sheet if sheet in COLUMNS else None


def _undamaged(table: LabelledTable) -> pl.DataFrame:
    """The table with each row at its number in the file, unless a spreadsheet has retyped a cell."""
    damage = {(row, column): kind for row, column, kind in table.retyped}
    for column in table.frame:
        failed = table.rows.filter(column.str.contains(SPREADSHEET_ERROR))
        damage |= {(row, column.name): "an error" for row in failed}
    places = [
        f"row {row}, column {column} holds {kind}"
        for (row, column), kind in sorted(damage.items())
        if not column.lower().startswith((OWN_PREFIX, "note"))
        and not (kind == "a date" and column.lower() in ("min", "max"))
    ]
    if places:
        raise HarmonizeError(
            f"In {table.origin}, {'; '.join(places[:10])}. Spreadsheets make a formula of -4; -1 and a "
            "date of 3/4. Format the column as Text and type the cell again."
        )
    numbers = pl.int_range(FIRST_ROW, (table.rows[-1] if table.rows.len() else 0) + 1, eager=True)
    place = numbers.replace_strict(table.rows, range(table.rows.len()), default=None, return_dtype=pl.UInt32)
    return table.frame.select(pl.all().gather(place)) if place.len() else table.frame


def write_map(vmap: VariableMap, path: PathLike) -> Path:
    """Write a workbook with text-formatted cells if `path` ends in `.xlsx`, and else a folder of CSV files.

    Examples
    --------
    >>> rules = [{"variable": "x", "source": "X", "missing": "-4; -1"}]
    >>> vmap = VariableMap([{"name": "x", "type": "integer"}], rules)
    >>> read_map(write_map(vmap, getfixture("tmp_path") / "map.xlsx")).rules["missing"].item()
    '-4; -1'
    """
    target, sheets = Path(path).expanduser(), read_map(vmap).sheets
    if target.suffix.lower() == ".xlsx":
        _spare_other_sheets(target)
        with replacing(target) as scratch:
            write_workbook(sheets, scratch)
    elif target.suffix[1:].isalpha() and not target.is_dir():
        raise HarmonizeError(f"Cannot write a map as {target.name!r}. Name an .xlsx file, or a folder.")
    else:
        # No file is replaced until all three are written.
        with ExitStack() as files:
            for sheet, frame in sheets.items():
                write_csv(frame, files.enter_context(replacing(target / f"{sheet}.csv")))
    return target


def _spare_other_sheets(path: Path) -> None:
    """Whoever saves a map into its workbook expects the rest of that workbook to stay."""
    names: list[str] = []
    with suppress(HarmonizeError):  # No workbook is there.
        names = sheet_names(path)
    if any(map(_sheet_of, names)) and (others := [name for name in names if not _sheet_of(name)]):
        raise HarmonizeError(
            f"{path.name} also has the sheets {listing(others)}, which writing the map there would lose. "
            "Choose another name."
        )
