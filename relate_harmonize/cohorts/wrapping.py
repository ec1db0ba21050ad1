"""From a caller's frame to the parts of `Cohorts`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from ..support.errors import HarmonizeError, as_list, require_known
from .cells import Cells, as_text, conform, describe_fault, one_spelling
from .declaring import VARIABLE_COLUMNS, Row, as_row, declare
from .derived import Derivation, full_order
from .inference import infer_variable, with_structure
from .lists import is_pattern
from .rates import PERSON, months_since_first
from .status import Status, marked, plain_status
from .variable import KEYS, Variable, kept_variables


def to_polars(df: Any) -> pl.DataFrame:
    """A pandas or polars frame as polars, with null for NaN."""
    if isinstance(df, pl.LazyFrame):
        df = df.collect()
    if not isinstance(df, pl.DataFrame):
        import pandas as pd

        if not isinstance(df, pd.DataFrame):
            raise HarmonizeError(f"Expected a pandas or polars DataFrame, not a {type(df).__name__}.")
        df = df.rename(columns=str)
        if df.columns.has_duplicates:
            raise HarmonizeError(
                f"Two columns are named {df.columns[df.columns.duplicated()][0]!r}. Rename one."
            )
        mixed = [name for name in df if _is_mixed(df[name])]
        df = pl.from_pandas(df.astype(dict.fromkeys(mixed, "string")))
    return df.with_columns(pl.selectors.float().fill_nan(None))


def _is_mixed(column: Any) -> bool:
    """Whether Arrow has no type for a pandas column, as for numbers among words or the bins of `pd.cut`."""
    from pandas.api.types import infer_dtype

    values = column.cat.categories if column.dtype.name == "category" else column
    return infer_dtype(values) in ("mixed", "mixed-integer", "interval", "period")


def wrap(
    df: Any,
    study: str | None,
    participant: str | None,
    time: str | None,
    categorical: Sequence[str],
    variables: Any,
) -> tuple[pl.DataFrame, pl.DataFrame, dict[str, Variable]]:
    frame = to_polars(df)
    if frame.is_empty():
        raise HarmonizeError("The table has no rows. Pass a table with data.")
    categorical = [] if categorical is None else as_list(categorical)
    require_known([*filter(None, (study, participant, time)), *categorical], frame.columns, "column")
    for name in filter(is_pattern, frame.columns):
        raise HarmonizeError(f"{name!r} would be read as a pattern. Rename the column.")
    _refuse_infinity(frame)
    frame = _with_keys(frame, study, participant, time)
    listed = _listed(variables)
    rows = _declarations(listed)
    named = {row.get("name") for row in rows.values()}
    categories = _pandas_categories(df)
    inferred = [
        (categories[c.name], conform(c, categories[c.name]).values.alias(c.name))
        if c.name in categories
        else infer_variable(c, c.name in categorical)
        for c in frame
        if c.name not in KEYS and c.name not in named
    ]
    order = [*(key for key in KEYS if key in frame), *(name for name in frame.columns if name not in KEYS)]
    frame = frame.with_columns(column for _, column in inferred)[order]
    found = with_structure(frame, [variable for variable, _ in inferred])
    if not rows:
        return frame, plain_status(frame), found
    frame, status, found = _with_declared(frame, found, rows)
    # A Variable may know its sources without having a formula, and they must still not leak into it.
    for given in (v for v in listed if isinstance(v, Variable) and v.derived_from and v.name in found):
        found[given.name] = replace(found[given.name], derived_from=given.derived_from)
    return frame, status, found


def _pandas_categories(df: Any) -> dict[str, Variable]:
    """pandas knows a category's levels and whether they have an order; polars would forget."""
    found = {}
    for name, dtype in df.dtypes.items() if hasattr(df, "iloc") else ():
        if dtype.name == "category" and len(dtype.categories):
            numbered = dtype.categories.dtype.kind in "iuf"
            levels = tuple(dtype.categories.tolist() if numbered else map(str, dtype.categories))
            found[str(name)] = Variable(str(name), "ordinal" if dtype.ordered else "nominal", levels=levels)
    return found


def _listed(variables: Any) -> Sequence[Any]:
    if variables is None:
        return []
    if isinstance(variables, Mapping):
        given = list(variables.values())
        variables = (
            given if all(isinstance(v, Variable) for v in given) else pl.DataFrame(variables, strict=False)
        )
    return variables if isinstance(variables, list | tuple) else to_polars(variables).to_dicts()


def _declarations(listed: Sequence[Any]) -> dict[int, Row]:
    """The rows of `variables=` as text, by their number from 1."""
    # A rate column is made again from its source's declaration.
    rows = [as_row(item) for item in listed if not (isinstance(item, Variable) and item.rate_of)]
    headers = (header for row in rows for header in row if not header.startswith("x_"))
    require_known(headers, VARIABLE_COLUMNS, "column of variables named")
    return {number: row for number, row in enumerate(rows, 1) if any(row.values())}


def _with_declared(
    frame: pl.DataFrame, inferred: dict[str, Variable], rows: dict[int, Row]
) -> tuple[pl.DataFrame, pl.DataFrame, dict[str, Variable]]:
    declared, flaws = declare(rows, {name: variable.dtype for name, variable in inferred.items()})
    if flaws:
        raise HarmonizeError("\n".join(f"variables, row {f.row}, {f.column}: {f.message}" for f in flaws))
    require_known((n for n, v in declared.items() if not (v.formula or v.rate_of)), frame.columns, "column")
    frame = frame.with_columns(pl.lit(None).alias(name) for name in declared if name not in frame)
    read = {name: _declared_cells(frame, variable) for name, variable in declared.items()}
    frame = frame.with_columns(cells.values.alias(name) for name, cells in read.items())
    status = plain_status(frame)
    status = status.with_columns(
        cells.status.zip_with(cells.values.is_not_null(), status[name]).alias(name)
        for name, cells in read.items()
    )
    table = Derivation(frame, status)
    variables = {name: declared.get(name) or inferred[name] for name in frame.columns if name not in KEYS}
    for name in (name for name in full_order(variables) if name in declared):
        variables[name] = table.establish(variables[name])
    for name, results in table.rejected.items():
        if results.len():
            raise HarmonizeError(
                f"The formula of {name!r} gives {results.len():,} value(s) that it cannot take, such as "
                f"{results[0]}. Correct the formula, or the type, range or levels."
            )
    variables = kept_variables(variables, (name for name, v in variables.items() if v.role != "helper"))
    columns = [name for name in frame.columns if name in KEYS or name in variables]
    return table.frame[columns], table.status[columns], variables


def _declared_cells(frame: pl.DataFrame, variable: Variable) -> Cells:
    column = frame[variable.name]
    cells = conform(column, variable)
    for fault, where in cells.faults.items():
        raise HarmonizeError(
            f"Column {column.name!r} has {where.sum():,} value(s) {describe_fault(fault, variable)}, such as "
            f"{column.filter(where)[0]!r} in row {where.arg_true()[0] + 1}. Correct them or the declaration."
        )
    if variable.scope == "visit" or "participant" not in frame:
        return cells
    value = pl.col("value")
    people = frame.select(*PERSON, value=cells.values).with_row_index("row")
    people = people.select(
        first=pl.col("row").filter(value.is_not_null()).first().over(PERSON),
        differs=value.drop_nulls().n_unique().over(PERSON) > 1,
    )
    if people["differs"].any():
        raise HarmonizeError(
            f"Column {column.name!r} differs between the visits of the person in row "
            f"{people['differs'].arg_true()[0] + 1}. Correct it, or give it the scope visit."
        )
    shared = cells.gather(people["first"])
    return Cells(shared.values, marked(shared.status, cells.values.is_null(), Status.CARRIED))


def _refuse_infinity(frame: pl.DataFrame) -> None:
    for column in frame.select(pl.selectors.float()):
        if (rows := column.is_infinite().arg_true()).len():
            raise HarmonizeError(
                f"Column {column.name!r} holds {column[rows[0]]} in row {rows[0] + 1} ({rows.len()} in all). "
                "Replace infinity with a real value, or leave the cell empty."
            )


def _with_keys(
    frame: pl.DataFrame, study: str | None, participant: str | None, time: str | None
) -> pl.DataFrame:
    def spelled(key: str) -> str | None:
        return key if key in frame else next((c for c in frame.columns if c.strip().casefold() == key), None)

    if not study and (found := spelled("study")) not in (participant, time):
        study = found
    if not participant and (found := spelled("participant")) not in (study, time):
        participant = found
    time_key = "date" if time and frame[time].dtype in (pl.Date, pl.Datetime) else "months"
    sources = {"study": study, "participant": participant, time_key: time}
    renamed = {source: key for key, source in sources.items() if source}
    if len(renamed) < sum(map(bool, sources.values())):
        raise HarmonizeError(
            "One column is given as two keys. Give each of study, participant and time its own."
        )
    for source, key in renamed.items():
        if key in frame and key not in renamed:
            raise HarmonizeError(
                f"Column {source!r} becomes the key {key!r}, but a column has that name. Rename it."
            )
    frame = frame.rename(renamed)
    if "study" not in frame:
        frame = frame.with_columns(study=pl.lit("all"))
    frame = frame.with_columns(
        as_text(frame[key]) for key in ("study", "participant", "visit") if key in frame
    )
    frame = frame.with_columns(one_spelling(frame[key]) for key in ("study", "visit") if key in frame)
    for key in ("study", "participant"):
        if key in frame and frame[key].has_nulls():
            row = frame[key].is_null().arg_true()[0] + 1
            raise HarmonizeError(
                f"Column {sources[key] or key!r} is empty in row {row}. Give every row its {key}."
            )
    if "date" in frame:
        frame = frame.with_columns(_typed_key(frame["date"], pl.Date(), "date", "dates such as 2011-04-03"))
    if "months" in frame:
        return frame.with_columns(
            _typed_key(frame["months"], pl.Float64(), time or "months", "numbers of months")
        )
    if "date" in frame and "participant" in frame:
        return frame.with_columns(months=months_since_first(pl.col("date")))
    return frame


def _typed_key(column: pl.Series, dtype: pl.DataType, source: str, expected: str) -> pl.Series:
    # Through text, since a direct cast reads a number as a date, and a duration as a number.
    if column.dtype == pl.Duration:
        raise HarmonizeError(f"Column {source!r} holds durations. Convert it to {expected}.")
    if dtype == pl.Date:
        typed = column.cast(pl.String).str.head(10).str.to_date("%Y-%m-%d", strict=False)
    else:
        typed = (column if column.dtype.is_numeric() else as_text(column)).cast(dtype, strict=False)
    if (unread := column.filter(typed.is_null()).drop_nulls()).len():
        raise HarmonizeError(
            f"Column {source!r} holds {unread[0]!r}. Convert it to {expected}, or rename it."
        )
    return typed
