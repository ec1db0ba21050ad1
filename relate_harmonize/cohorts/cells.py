"""What a column's cells mean: missing marks, numbers, censored bounds, dates, levels and ids."""

import datetime as dt
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from ..support.errors import HarmonizeError, listing
from .dates import FIRST_DAY, LAST_DAY, read_dates
from .lists import MISSING_MARKS, as_levels, code_key, natural_key, number_text, to_number
from .quoting import CellError
from .status import STATUS, Status, emptied, marked, observed_or_missing
from .typed_sql import EPOCH
from .variable import Variable

MARKS = frozenset(MISSING_MARKS)
TRUTHS = {"true": "1", "false": "0"}
BOUND = re.compile(r"([<>≤≥])=?\s*(.+)")
DECIMAL_COMMA = re.compile(r"(?<=[0-9]),(?![0-9]{3}$)")
MOST_LEVELS = 10_000


@dataclass(frozen=True)
class Cells:
    """Values with their status. `faults` says, for each kind of fault, which cells are invalid for it."""

    values: pl.Series
    status: pl.Series
    faults: Mapping[str, pl.Series] = field(default_factory=dict)

    @classmethod
    def plain(cls, values: pl.Series) -> "Cells":
        return cls(values, observed_or_missing(values))

    def rejecting(self, fault: str, where: pl.Series) -> "Cells":
        if not where.any():
            return self
        where = where.fill_null(False)
        faults = {**self.faults, fault: where | self.faults[fault] if fault in self.faults else where}
        return Cells(emptied(self.values, where), marked(self.status, where, Status.INVALID), faults)

    def gather(self, places: pl.Series) -> "Cells":
        """The cells at these places; a missing cell where the place is empty."""
        # A gather from many chunks must search for each cell's. Indexing skips the query that `gather` plans.
        status = self.status.rechunk()[places]
        status = status.fill_null(Status.MISSING.value) if places.has_nulls() else status
        faults = {fault: where[places].fill_null(False) for fault, where in self.faults.items()}
        return Cells(self.values.rechunk()[places], status, faults)


def factorize(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct values and each cell's place among them, so that a code is read once."""
    if column.dtype in (pl.Categorical, pl.Enum, pl.Null, pl.Boolean):
        column = column.cast(pl.String)
    if column.dtype in (pl.Float64, pl.Int64) and (small := _small_codes(column)):
        return small
    distinct = column.unique().drop_nulls()
    if column.dtype == pl.String:
        return distinct, column.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32)
    distinct = distinct.sort()
    return distinct, emptied(distinct.search_sorted(column), column.is_null())


def _small_codes(column: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """`factorize` without hashing, for whole numbers from -128 to 127, as most codes are."""
    small = column.cast(pl.Int8, strict=False)
    if small.null_count() > column.null_count() or not (small == column).all():
        return None
    distinct = small.unique().drop_nulls()
    places = np.zeros(256, dtype=np.uint32)
    places[distinct.to_numpy()] = np.arange(distinct.len())
    return distinct.cast(column.dtype), pl.Series(places).gather(small.reinterpret(signed=False))


def as_text(column: pl.Series) -> pl.Series:
    """Ids and codes as trimmed text, with the number 1.0 written 1."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        raise HarmonizeError(f"Column {column.name!r} holds {column.dtype}. Convert it to numbers or text.")
    text = column.cast(pl.String)
    if column.dtype.is_numeric():
        return text if column.dtype.is_integer() else text.str.replace(r"\.0+$", "")
    if column.dtype == pl.Datetime:
        return text.str.replace(r" 00:00:00\.0+$", "")
    text = text.str.strip_chars()
    return emptied(text, text == "")


def without_marks(text: pl.Series) -> pl.Series:
    return emptied(text, text.str.to_lowercase().is_in(MISSING_MARKS))


def as_floats(column: pl.Series) -> pl.Series:
    """The cells that are plainly numbers."""
    if column.dtype.is_integer() or column.dtype in (pl.Float64, pl.Boolean, pl.String):
        return column.cast(pl.Float64, strict=False)
    # Through text, a Float32's 0.1 stays 0.1, and a date is no number.
    return as_text(column).cast(pl.Float64, strict=False)


def read_numbers(column: pl.Series) -> Cells:
    """Float64 values. `>1700` is its bound, censored; a word is invalid unless it is a missing mark.

    Examples
    --------
    >>> read_numbers(pl.Series(["1.5", ">1700", "NA", "high"])).status.to_list()
    ['observed', 'censored_above', 'missing', 'invalid']
    """
    numbers = as_floats(column)
    if numbers.null_count() == column.null_count() and math.isfinite(numbers.sum()):
        return Cells.plain(numbers)
    odd = (column.is_not_null() & ~numbers.is_finite().fill_null(False)).arg_true()
    distinct, places = factorize(column.gather(odd).cast(pl.String))
    readings = [read_number(text) for text in distinct]
    values = pl.Series([value for value, _ in readings], dtype=pl.Float64).gather(places)
    why = pl.Series([status.value for _, status in readings], dtype=STATUS).gather(places)
    cells = Cells(numbers.clone().scatter(odd, values), observed_or_missing(numbers).scatter(odd, why))
    return cells.rejecting("unreadable", cells.status == Status.INVALID.value)


def read_number(text: str) -> tuple[float | None, Status]:
    key = code_key(text)
    if key in MARKS:
        return None, Status.MISSING
    if (number := to_number(TRUTHS.get(key, key))) is not None:
        return number, Status.OBSERVED
    if (bound := BOUND.fullmatch(key)) and (
        number := to_number(DECIMAL_COMMA.sub(".", bound[2]))
    ) is not None:
        return number, Status.CENSORED_BELOW if bound[1] in "<≤" else Status.CENSORED_ABOVE
    return None, Status.INVALID


def read_date_cells(column: pl.Series, formats: Sequence[str] = (), latest: float | None = None) -> Cells:
    if column.dtype in (pl.Date, pl.Datetime):
        dates = Cells.plain(column.dt.date())
    else:
        distinct, places = factorize(column)
        text = without_marks(as_text(distinct))
        read = read_dates(text, formats, None if latest is None else EPOCH + dt.timedelta(latest))
        dates = Cells.plain(read).rejecting("unreadable", read.is_null() & text.is_not_null()).gather(places)
    return dates.rejecting("unreadable", (dates.values < FIRST_DAY) | (dates.values > LAST_DAY))


class Codes:
    """Finds a cell among codes, however either is spelled."""

    def __init__(self, codes: Sequence[str]) -> None:
        self.by_text = {code: place for place, code in enumerate(codes)}
        self.by_key = {code_key(code): place for place, code in enumerate(codes)}
        places: dict[float, list[int]] = {}
        for key, place in self.by_key.items():
            if (number := to_number(key)) is not None:
                places.setdefault(number, []).append(place)
        # Where both 01 and 1 are codes, or a code is too long for a float, only the spelling can tell.
        self.by_number = {n: found[0] for n, found in places.items() if len(found) == 1 and abs(n) < 2**53}
        self.shared_numbers = [number for number in places if number not in self.by_number]

    def find(self, text: str) -> int | None:
        if (key := code_key(text)) in self.by_key:
            return self.by_text.get(text, self.by_key[key])
        number = to_number(TRUTHS.get(key, key))
        return None if number is None else self.by_number.get(number)


def conform(
    column: pl.Series,
    variable: Variable,
    scale: tuple[float, float] | None = None,
    date_formats: Sequence[str] = (),
) -> Cells:
    """A column as `variable` holds it, after `scale`'s factor and offset.

    A category that has no levels yet stays text, until `settle_levels` has seen every study.
    """
    if variable.type == "date":
        cells = read_date_cells(column, date_formats, variable.max)
        return cells.rejecting("out_of_range", ~variable.allows(cells.values.to_physical().cast(pl.Float64)))
    if variable.holds_numbers:
        return conform_numbers(read_numbers(column), variable, scale)
    if variable.type == "text":
        return Cells.plain(without_marks(as_text(column)))
    distinct, places = factorize(column)
    text = as_text(distinct)
    if not variable.levels:
        return Cells.plain(without_marks(text).gather(places))
    levels, texts = Codes([str(level) for level in variable.levels]), [cell or "" for cell in text]
    found = [levels.find(cell) for cell in texts]
    strange = [
        place is None and code_key(cell) not in MARKS for place, cell in zip(found, texts, strict=True)
    ]
    values = pl.Series(variable.levels, dtype=variable.dtype).gather(pl.Series(found, dtype=pl.UInt32))
    return (
        Cells.plain(values).rejecting("uncovered_code", pl.Series(strange, dtype=pl.Boolean)).gather(places)
    )


def conform_numbers(cells: Cells, variable: Variable, scale: tuple[float, float] | None = None) -> Cells:
    if scale:
        # Unrounded, 216 months fall just short of 18 years, and so on the wrong side of a cut-off.
        scaled = cells.values * scale[0] + scale[1]
        cells = replace(cells, values=scaled.round(10) if scale[1] else scaled.round_sig_figs(13))
    if variable.is_category:
        bounds = cells.values.is_not_null() & (cells.status != Status.OBSERVED.value)
        cells = cells.rejecting("uncovered_code", bounds)
    if variable.is_constrained and (refused := ~variable.allows(cells.values)).any():
        in_range = replace(variable, type="continuous", levels=()).allows(cells.values)
        cells = cells.rejecting("out_of_range", ~in_range)
        cells = cells.rejecting("uncovered_code" if variable.levels else "not_whole", refused & in_range)
    return replace(cells, values=variable.from_numbers(cells.values))


def one_spelling(text: pl.Series) -> pl.Series:
    """Each code in its commonest spelling."""
    counts = sorted(text.drop_nulls().alias("code").value_counts().iter_rows(), key=lambda c: (-c[1], c[0]))
    usual: dict[str, str] = {}
    changes = {code: to for code, _ in counts if (to := usual.setdefault(code_key(code), code)) != code}
    return text.replace(changes) if changes else text


def genotypes(text: pl.Series) -> list[str]:
    """In AA, Aa and aa the case is the value, so they cannot be taken for spellings of one code."""
    codes = sorted(set(text.drop_nulls().unique().str.strip_chars()))
    doubled = [code for code in codes if re.fullmatch(r"([a-z])\1", code.casefold())]
    return doubled if len({code.casefold() for code in doubled}) < len(doubled) else []


def _refuse_genotypes(name: str, text: pl.Series) -> None:
    if doubled := genotypes(text):
        raise CellError(
            f"{name!r} has codes that differ only in case{{examples}}, and may be genotypes. "
            "Give each its own code in the data, such as the number of alleles.",
            listing(doubled),
        )


def settle_levels(variable: Variable, text: pl.Series) -> tuple[Variable, pl.Series]:
    """Give a category that declares no levels those that its cells hold."""
    if text.n_unique() > MOST_LEVELS:
        raise HarmonizeError(f"{variable.name!r} has over {MOST_LEVELS:,} levels. Give it the type text.")
    _refuse_genotypes(variable.name, text)
    text = one_spelling(text)
    levels = as_levels(sorted(text.drop_nulls().unique(), key=natural_key))
    if levels and not isinstance(levels[0], str):
        variable = replace(variable, levels=tuple(sorted(set(levels))))
        return variable, text.cast(pl.Float64).cast(variable.dtype)
    if levels and variable.type == "ordinal":
        raise CellError(
            f"{variable.name!r} is ordinal, with words as values{{examples}}. List its levels in order.",
            listing(levels),
        )
    variable = replace(variable, levels=levels)
    return variable, text.cast(variable.dtype)


def describe_fault(fault: str, variable: Variable) -> str:
    """What is wrong with such cells, to follow "3 values"."""

    def limit(number: float) -> str:
        return str(EPOCH + dt.timedelta(number)) if variable.type == "date" else number_text(number)

    limits = (("below", variable.min), ("above", variable.max))
    beyond = " or ".join(f"{side} {limit(number)}" for side, number in limits if number is not None)
    return {
        "unreadable": "that cannot be read as " + ("a date" if variable.type == "date" else "a number"),
        "out_of_range": beyond or "beyond any range",
        "not_whole": "not whole",
        "uncovered_code": f"not among the levels {listing(variable.levels)}",
    }[fault]
