"""Tables to Parquet, CSV, Excel, SPSS and Stata, with their labels and a codebook."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from ..cohorts import Cohorts, Status, Variable
from ..cohorts.wrapping import to_polars
from ..support.errors import HarmonizeError
from ..support.files import PathLike, replacing
from .dictionaries import CODEBOOK_COLUMNS, OwnCodebook, codebook_path, read_dictionary
from .spreadsheets import write_csv, write_workbook
from .table import code_text, explaining

FORMATS = (".parquet", ".csv", ".tsv", ".xlsx", ".sav", ".dta")
KEY_LABELS = {
    "study": "Study",
    "participant": "Participant, within the study",
    "visit": "Visit",
    "date": "Date of the visit",
    "months": "Months since baseline",
}
NOT_AS_MEASURED = (Status.IMPUTED, Status.CARRIED, Status.CENSORED_BELOW, Status.CENSORED_ABOVE)
LONGEST_NAME = {".sav": 64, ".dta": 32}
LONGEST_LABEL = {".sav": 255, ".dta": 80}
RESERVED = {
    ".sav": re.compile("(?i)all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with"),
    ".dta": re.compile(r"byte|double|float|if|in|int|long|str\d*|strL|using|with"),
}


def write_table(
    table: Any,
    path: PathLike,
    variables: Mapping[str, Variable] | Iterable[Variable] | None = None,
    status: bool = False,
) -> Path:
    """Write a table in the format that the path's suffix names, whole or not at all.

    Parameters
    ----------
    table : Cohorts, or a pandas or polars frame
    path : file
        Ends in `.parquet`, `.csv`, `.tsv`, `.xlsx`, `.sav` or `.dta`. The codebook is a workbook's second
        sheet, or else a file beside it, such as `pooled.sav.codebook.csv`.
    variables : mapping of name to Variable, optional
        The labels, units and levels of a frame's columns, such as `cohorts.variables` for a draw. A frame
        without them gets no codebook, unless a column had to be renamed.
    status : bool
        For Cohorts, add `<name>_status` after each variable: observed, imputed, censored, and so on.

    Examples
    --------
    >>> cohorts = Cohorts.from_frame(pl.DataFrame({"study": ["A", "B"], "sbp": [120.5, None]}))
    >>> path = write_table(cohorts, getfixture("tmp_path") / "pooled.csv", status=True)
    >>> path.read_text().split()
    ['study,sbp,sbp_status', 'A,120.5,observed', 'B,,not_collected']
    """
    target = Path(path).expanduser()
    suffix = target.suffix.lower()
    if suffix not in FORMATS:
        raise HarmonizeError(f"Cannot write {target.name}. End its name in one of {', '.join(FORMATS)}.")
    if isinstance(table, Cohorts):
        _refuse_input(table, target)
    frame, book = _described(table, variables, status)
    if suffix != ".parquet":
        frame = _flat(frame, target)
    if suffix in LONGEST_NAME:
        frame, book = _coded(frame, book, suffix)
    is_described = isinstance(table, Cohorts) or variables is not None or any(entry["note"] for entry in book)
    codebook, beside = _codebook_frame(book), codebook_path(target)
    with ExitStack() as files:
        scratch = files.enter_context(replacing(target))
        if suffix == ".xlsx":
            write_workbook({"data": frame} | ({"codebook": codebook} if is_described else {}), scratch)
        elif suffix == ".parquet":
            frame.write_parquet(scratch)
        elif suffix in LONGEST_NAME:
            _write_statistical(frame, book, scratch, suffix)
        else:
            write_csv(frame, scratch, "\t" if suffix == ".tsv" else ",")
        if is_described and suffix != ".xlsx":
            write_csv(codebook, files.enter_context(replacing(beside)))
    if not is_described and isinstance(read_dictionary(beside), OwnCodebook):
        beside.unlink()  # It described the file that has just been replaced.
    return target


def _refuse_input(cohorts: Cohorts, target: Path) -> None:
    inputs = [step.tables["inputs"] for step in cohorts.steps if "inputs" in step.tables]
    if inputs and target.is_file():
        with explaining(target.name), target.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if any(digest in files["sha256"] for files in inputs):
            raise HarmonizeError(f"{target.name} is one of the studies' own files. Write to another name.")


def _described(table: Any, variables: Any, status: bool) -> tuple[pl.DataFrame, list[dict[str, Any]]]:
    """The frame to write, and a codebook entry for each of its columns."""
    cohorts = table if isinstance(table, Cohorts) else None
    frame = cohorts.frame if cohorts else to_polars(table)
    if not frame.width:
        raise HarmonizeError("The table has no columns, so there is nothing to write.")
    if variables is None:
        variables = cohorts.variables if cohorts else {}
    known = dict(variables) if isinstance(variables, Mapping) else {v.name: v for v in variables}
    labels = dict(KEY_LABELS) if known else {}
    if status:
        if cohorts is None:
            raise HarmonizeError("A plain frame has no cell status. Pass Cohorts, or leave out status=.")
        columns = frame.select(cohorts.keys).get_columns()
        for name in cohorts.variables:
            flag = _unused(f"{name}_status", frame.columns)
            columns += [frame[name], cohorts.status[name].alias(flag)]
            labels[flag] = f"Status of {name}"
        frame = pl.DataFrame(columns)
    book = []
    for name, dtype in frame.schema.items():
        variable = known.get(name) or Variable(name, _type_of(dtype), labels.get(name))
        levels = variable.levels or (tuple(dtype.categories) if isinstance(dtype, pl.Enum) else ())
        book.append(
            {field: getattr(variable, field) for field in ("label", "type", "unit", "min", "max")}
            | {"variable": name, "codes": dict.fromkeys(levels), "note": _history(cohorts, variable)}
        )
    return frame, book


def _type_of(dtype: pl.DataType) -> Any:
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "continuous"
    return "date" if dtype.is_temporal() else "nominal" if dtype in (pl.Enum, pl.Boolean) else "text"


def _history(cohorts: Cohorts | None, variable: Variable) -> list[str]:
    """What a reader of the file alone could not tell: which values are not plain measurements."""
    notes = [f"computed as {variable.formula}"] if variable.formula else []
    if cohorts and variable.name in cohorts.variables:
        counts = dict(cohorts.status[variable.name].value_counts(name=" ").iter_rows())
        notes += [f"{counts[s]} {s.replace('_', ' ')}" for s in NOT_AS_MEASURED if s in counts]
    return notes


def _codebook_frame(book: list[dict[str, Any]]) -> pl.DataFrame:
    rows = []
    for entry in book:
        codes = (code_text(code) + (f"={label}" if label else "") for code, label in entry["codes"].items())
        entry = entry | {"codes": "; ".join(codes), "note": "; ".join(entry["note"])}
        rows.append([None if entry[c] in (None, "") else code_text(entry[c]) for c in CODEBOOK_COLUMNS])
    return pl.DataFrame(rows, dict.fromkeys(CODEBOOK_COLUMNS, pl.String), orient="row")


def _flat(frame: pl.DataFrame, target: Path) -> pl.DataFrame:
    """Only numbers, text, dates and categories, which every format can hold."""
    columns = []
    for column in frame:
        dtype = column.dtype
        if isinstance(dtype, pl.List) and not dtype.inner.is_nested():
            column = column.cast(pl.List(pl.String)).list.join("; ")
        elif dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
            raise HarmonizeError(
                f"Column {column.name!r} holds {dtype}, unlike any {target.suffix} column. Write Parquet."
            )
        elif dtype in (pl.Null, pl.Categorical, pl.Time):
            column = column.cast(pl.String)
        elif dtype in (pl.Decimal, pl.Float32):
            column = column.cast(pl.String).cast(pl.Float64)
        elif dtype == pl.Datetime:
            column = column.dt.replace_time_zone(None)
        elif dtype.is_integer() and (column.cast(pl.Float64).abs() >= 1e15).any():
            column = column.cast(pl.String)  # Excel, SPSS and Stata would round such ids.
        columns.append(column)
    return pl.DataFrame(columns)


def _coded(frame: pl.DataFrame, book: list[dict[str, Any]], suffix: str) -> tuple[pl.DataFrame, list[Any]]:
    """Names that SPSS or Stata allows, and categories as labelled codes from 1."""
    allowed = {name: _allowed(name, suffix) for name in frame.columns}
    taken: list[str] = []
    # Names that need no change choose first.
    for name in sorted(allowed, key=lambda name: allowed[name] != name):
        allowed[name] = _unused(allowed[name], taken, LONGEST_NAME[suffix])
        taken.append(allowed[name])
    columns, entries = [], []
    for column, entry in zip(frame, book, strict=True):
        name = allowed[column.name]
        if name != column.name:
            note = [f"renamed from {column.name}", *entry["note"]]
            entry = entry | {"variable": name, "label": entry["label"] or column.name, "note": note}
        if isinstance(column.dtype, pl.Enum):
            entry = entry | {"codes": dict(enumerate(column.dtype.categories, 1))}
            column = column.to_physical().cast(pl.Int32) + 1
        elif column.dtype == pl.Boolean or column.dtype.is_integer():
            column = column.cast(pl.Float64 if (column.cast(pl.Float64).abs() > 2e9).any() else pl.Int32)
        columns.append(column.alias(name))
        entries.append(entry)
    return pl.DataFrame(columns), entries


def _allowed(name: str, suffix: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_")
    return (
        plain if plain[:1].isalpha() and not RESERVED[suffix].fullmatch(plain) else f"v_{plain}".rstrip("_")
    )


def _unused(name: str, taken: Iterable[str], longest: int = 1000) -> str:
    lowered, candidate, copy = {other.lower() for other in taken}, name[:longest], 1
    while candidate.lower() in lowered:
        copy += 1
        candidate = f"{name[: longest - len(str(copy)) - 1]}_{copy}"
    return candidate


def _write_statistical(frame: pl.DataFrame, book: list[dict[str, Any]], path: Path, suffix: str) -> None:
    import pyreadstat

    labels, value_labels = {}, {}
    for entry in book:
        label = " ".join(filter(None, [entry["label"], entry["unit"] and f"({entry['unit']})"]))
        labels[entry["variable"]] = label.encode()[: LONGEST_LABEL[suffix]].decode(errors="ignore") or None
        if any(entry["codes"].values()):
            value_labels[entry["variable"]] = entry["codes"]
    options: dict[str, Any] = {"column_labels": labels, "variable_value_labels": value_labels}
    try:
        if suffix == ".dta":
            pyreadstat.write_dta(frame, path, **options)
        else:
            measures = {"nominal": "nominal", "text": "nominal", "ordinal": "ordinal"}
            measure = {entry["variable"]: measures.get(entry["type"], "scale") for entry in book}
            pyreadstat.write_sav(frame, path, row_compress=True, variable_measure=measure, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise HarmonizeError(f"Could not write the {suffix} file: {error}. Write Parquet or CSV.") from error
