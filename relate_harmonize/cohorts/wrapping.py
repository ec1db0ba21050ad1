"""From a caller's frame to the parts of `Cohorts`."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from ..support.errors import HarmonizeError, require_known
from .inference import infer_variable, with_structure
from .rates import months_since_first
from .status import plain_status
from .variable import KEYS, Variable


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
        mixed = [name for name in df if pd.api.types.infer_dtype(df[name]) in ("mixed", "mixed-integer")]
        df = pl.from_pandas(df.astype(dict.fromkeys(mixed, "string")))
    return df.with_columns(pl.selectors.float().fill_nan(None))


def as_text(column: pl.Series) -> pl.Series:
    """Ids and codes as text, with the number 1.0 written 1."""
    text = column.cast(pl.String)
    return (
        text.str.strip_suffix(".0") if column.dtype.is_float() else text.str.strip_chars().replace("", None)
    )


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
    categorical = [categorical] if isinstance(categorical, str) else list(categorical)
    require_known([*filter(None, (study, participant, time)), *categorical], frame.columns, "column")
    _refuse_infinity(frame)
    frame = _with_keys(frame, study, participant, time)
    inferred = [infer_variable(c, c.name in categorical) for c in frame if c.name not in KEYS]
    frame = pl.DataFrame([*(frame[key] for key in KEYS if key in frame), *(column for _, column in inferred)])
    declared = with_structure(frame, [variable for variable, _ in inferred], categorical)
    return frame, plain_status(frame), declared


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
