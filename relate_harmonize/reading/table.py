"""What every reader gives: a table that is read on demand, and its cells with their labels."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from ..cohorts.lists import is_pattern
from ..cohorts.wrapping import to_polars
from ..support.display import Summarized, Summary
from ..support.errors import HarmonizeError, nearest
from .limits import require_shape, require_width


@dataclass(frozen=True)
class Codebook:
    """What a file, or the dictionary beside it, says of its columns."""

    labels: Mapping[str, str] = field(default_factory=dict)
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    identifiers: Collection[str] = ()


@dataclass(frozen=True, repr=False, eq=False)
class LabelledTable(Summarized):
    """The cells of one table, and what its file says of them.

    Attributes
    ----------
    frame : polars.DataFrame
        From text files and Excel, trimmed text with decimal points; otherwise the stored types.
    rows : polars.Series
        Each row's number in the file, from 1, as a spreadsheet would show it.
    origin : str
        The file's name, and the sheet's where there are several.
    labels, units : mapping of column to text
    value_labels : mapping of column to {code: label}
    missing_codes : mapping of column to list of text
        SPSS's user-missing codes and ranges. Their cells are already empty in `frame`.
    retyped : list of (row, column, kind)
        From `read_sheets` only: the cells that hold "a formula", "a date" or "an error".
    """

    frame: pl.DataFrame
    rows: pl.Series
    origin: str
    labels: Mapping[str, str] = field(default_factory=dict)
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    missing_codes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    retyped: Sequence[tuple[int, str, str]] = ()

    def summary(self) -> Summary:
        columns = pl.DataFrame(
            [(c.name, self.labels.get(c.name), self.units.get(c.name), c.count()) for c in self.frame],
            schema={"column": pl.String, "label": pl.String, "unit": pl.String, "values": pl.Int64},
            orient="row",
        )
        title = f"{self.origin}: {self.frame.height:,} rows, {self.frame.width:,} columns"
        return Summary(title, tables={"Columns": columns})


class SourceTable:
    """One table of a study. Only its header is read until `read` is called."""

    def __init__(self, name: str, path: Path | None = None) -> None:
        self.name, self.path = name, path
        self.origin = path.name if path else name
        self.dictionaries: Sequence[Any] = ()
        self.decimal: str | None = None

    def __repr__(self) -> str:
        return f"<table {self.name!r}>"

    def _header(self) -> list[str]:
        raise NotImplementedError

    def _cells(self, columns: list[str], numbers: Collection[str]) -> LabelledTable:
        raise NotImplementedError

    @cached_property
    def header(self) -> list[str]:
        """Every column's name in the file's order, with repeats and identifiers."""
        with explaining(self.origin):
            header = self._header()
        require_width(self.origin, len(header))
        return header

    @cached_property
    def codebook(self) -> Codebook:
        found = [dictionary.describe(self.origin, self.header) for dictionary in self.dictionaries]
        books = [book for book in found if book]
        # Where two versions of a dictionary lie side by side, a field flagged in either is left out.
        flagged = {name for book in books for name in book.identifiers}
        return replace(books[-1], identifiers=flagged) if books else Codebook()

    @cached_property
    def columns(self) -> list[str]:
        """The columns that can be read."""
        return [name for name in dict.fromkeys(self.header) if name not in self.codebook.identifiers]

    def read(self, columns: Sequence[str] | None = None, numbers: Collection[str] = ()) -> LabelledTable:
        """Read these columns, or all.

        `numbers` names columns that the caller will only ever use as numbers. They may then come as
        Float64 with `NA`, `?` and `.` as null, which takes half the time and memory of text.
        """
        wanted = self.columns if columns is None else list(dict.fromkeys(columns))
        self._require(wanted)
        with explaining(self.origin):
            table = self._cells(wanted, {*numbers} & {*wanted})
        if len(wanted) > 1 and self.header[0] in wanted:
            table = _without_repeated_headers(table, self.header[0])

        def described(own: Mapping[str, Any], outer: Mapping[str, Any]) -> dict[str, Any]:
            return {name: text for name in wanted if (text := own.get(name) or outer.get(name))}

        return replace(
            table,
            labels=described(table.labels, self.codebook.labels),
            value_labels=described(table.value_labels, self.codebook.value_labels),
            units=described(table.units, self.codebook.units),
        )

    def _require(self, wanted: list[str]) -> None:
        copies = pl.Series(self.header, dtype=pl.String)
        repeated, known = set(copies.filter(copies.is_duplicated())), set(self.columns)
        for name in wanted:
            if name in repeated:
                raise HarmonizeError(f"{self.origin} has two columns named {name!r}. Rename one.")
            if name != "*" and is_pattern(name):
                raise HarmonizeError(
                    f"Column {name!r} of {self.origin} would be read as a pattern. Rename it."
                )
            if name in self.codebook.identifiers:
                raise HarmonizeError(
                    f"Column {name!r} of {self.origin} is left out, because the REDCap dictionary flags it "
                    "as an identifier. If you may use it, clear the flag in the dictionary."
                )
            if name not in known:
                guess = nearest(name, self.columns)
                hint = f"Did you mean {guess!r}?" if guess else "Check its header."
                raise HarmonizeError(f"{self.origin} has no column {name!r}. {hint}")


class FrameTable(SourceTable):
    """A pandas or polars frame, of which only the wanted columns are converted."""

    def __init__(self, name: str, frame: Any) -> None:
        super().__init__(name)
        self._frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
        if not isinstance(self._frame, pl.DataFrame):
            # pandas users often keep the id in the index.
            named = [name for name in frame.index.names if name is not None and name not in frame.columns]
            self._frame = frame.reset_index(named) if named else frame

    def _header(self) -> list[str]:
        return [str(name).strip() for name in self._frame.columns]

    def _cells(self, columns: list[str], numbers: Collection[str]) -> LabelledTable:
        place = {name: k for k, name in enumerate(self._header())}
        require_shape(self.origin, len(self._frame), len(columns))
        cells = self._frame if isinstance(self._frame, pl.DataFrame) else self._frame.iloc
        frame = to_polars(cells[:, [place[name] for name in columns]])
        frame.columns = columns
        return LabelledTable(frame, numbered(len(self._frame)), self.origin)


class ParquetTable(SourceTable):
    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(str(self.path), glob=False, hive_partitioning=False)

    def _header(self) -> list[str]:
        return [name.strip() for name in self._scan().collect_schema()]

    def _cells(self, columns: list[str], numbers: Collection[str]) -> LabelledTable:
        place = {name: k for k, name in enumerate(self._header())}
        require_shape(self.origin, self._scan().select(pl.len()).collect().item(), len(columns))
        frame = to_polars(self._scan().select(pl.nth(place[name]).alias(name) for name in columns))
        return LabelledTable(frame, numbered(frame.height), self.origin)


def _without_repeated_headers(table: LabelledTable, first: str) -> LabelledTable:
    """Exports that were pasted one under another each bring their header.

    A ticked box may also hold its column's name, so every row with the `first` name must have all the others.
    """
    frame = table.frame
    if set(frame.dtypes) != {pl.String}:
        return table
    repeated = frame[first].is_in([first, f"\ufeff{first}"]).fill_null(False)
    if not repeated.any() or not all(
        c.eq_missing(c.name).all() for c in frame.filter(repeated) if c.name != first
    ):
        return table
    return replace(table, frame=frame.filter(~repeated), rows=table.rows.filter(~repeated))


def numbered(height: int, first: int = 1) -> pl.Series:
    return pl.int_range(first, first + height, dtype=pl.UInt32, eager=True).alias("row")


def code_text(code: object) -> str:
    """A code as a map would spell it: 1.0 is `1`."""
    return str(code).removesuffix(".0") if isinstance(code, float) else str(code).strip()


@contextmanager
def explaining(origin: str) -> Iterator[None]:
    """Name the file when a library cannot read it. Each library has its own errors, with no common base."""
    try:
        yield
    except HarmonizeError:
        raise
    except MemoryError as error:
        raise HarmonizeError(
            f"{origin} does not fit in memory. Save it as Parquet, or with only the columns that you need."
        ) from error
    except (Exception, pl.exceptions.PanicException) as error:
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise HarmonizeError(
            f"Could not read {origin}: {reason.rstrip('.')}. Check that the file is whole, has no password "
            "and is of the kind that its suffix says; or export it again."
        ) from error
