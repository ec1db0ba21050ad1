"""A harmonized variable: its type, the values that it can take, and what it is derived from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from .lists import Level
from .syntax import parse_formula

KEY_DTYPES: dict[str, pl.DataType] = {
    "study": pl.String(),
    "participant": pl.String(),
    "visit": pl.String(),
    "date": pl.Date(),
    "months": pl.Float64(),
}
KEYS = tuple(KEY_DTYPES)
# Arithmetic may leave a value this far from the limit, level or whole number that it stands for.
ROUNDING = 1e-9
LARGEST = 1e290

Type = Literal["continuous", "integer", "ordinal", "nominal", "date", "text"]


@dataclass(frozen=True)
class Variable:
    """One column of `Cohorts`, as a row of the map's `variables` table declares it.

    `levels` are all numbers or all text. Categories with numbered levels stay numbers in the table, and
    those with text levels are a polars Enum. A rate column has `rate_of`. `derived_from` names the
    variables and keys that a formula or a rate reads. A date's `min` and `max` are days since 1970.
    """

    name: str
    type: Type = "continuous"
    label: str | None = None
    unit: str | None = None
    min: float | None = None
    max: float | None = None
    levels: tuple[Level, ...] = ()
    scope: Literal["visit", "participant"] = "visit"
    rate: bool = False
    formula: str | None = None
    applies: str | None = None
    role: Literal["carry", "helper"] | None = None
    derived_from: tuple[str, ...] = ()
    rate_of: str | None = None

    @property
    def is_number(self) -> bool:
        return self.type in ("continuous", "integer")

    @property
    def is_category(self) -> bool:
        return self.type in ("ordinal", "nominal")

    @property
    def holds_numbers(self) -> bool:
        return self.is_number or (bool(self.levels) and not isinstance(self.levels[0], str))

    @property
    def is_constrained(self) -> bool:
        return self.type == "integer" or bool(self.levels) or self.min is not None or self.max is not None

    @property
    def lacks_levels(self) -> bool:
        return self.is_category and not self.levels

    @property
    def is_modelled(self) -> bool:
        """Whether it may predict and be filled. Dates, free text and carried columns only pass through."""
        return (self.is_number or self.is_category) and self.role is None

    @property
    def dtype(self) -> pl.DataType:
        if not self.is_category:
            return {"continuous": pl.Float64, "integer": pl.Int64, "date": pl.Date, "text": pl.String}[
                self.type
            ]()
        if not self.levels or isinstance(self.levels[0], str):
            return pl.Enum([str(level) for level in self.levels])
        return pl.Int64() if all(float(level).is_integer() for level in self.levels) else pl.Float64()

    def allows(self, column: pl.Series) -> pl.Series:
        """Whether each Float64 is empty, or else fits the range, the type and any levels."""
        numbers = column.to_numpy()
        largest = 2.0**53 - 1 if self.type == "integer" else LARGEST
        low = -largest if self.min is None else max(-largest, self.min - ROUNDING)
        high = largest if self.max is None else min(largest, self.max + ROUNDING)
        refused = (numbers < low) | (numbers > high)
        with np.errstate(over="ignore", invalid="ignore"):
            if self.levels:
                levels = np.array(self.levels, dtype=float).round(9)
                refused |= ~(np.isin(numbers.round(9), levels) | np.isnan(numbers))
            if self.type == "integer":
                refused |= np.abs(numbers - np.rint(numbers)) > ROUNDING
        return pl.Series(~refused)

    def from_numbers(self, numbers: pl.Series) -> pl.Series:
        """Allowed Float64s in the variable's dtype, rid of rounding error at levels and limits."""
        if self.dtype != pl.Float64:
            return numbers.round().cast(pl.Int64).cast(self.dtype)
        if self.levels:
            return numbers.round(9).replace({np.round(float(level), 9): level for level in self.levels})
        low = self.min is not None and (numbers < self.min).any()
        high = self.max is not None and (numbers > self.max).any()
        return numbers.clip(self.min, self.max) if low or high else numbers

    def encode(self, column: pl.Series) -> np.ndarray:
        """Floats with NaN for empty cells. A category becomes the position of its level."""
        if isinstance(column.dtype, pl.Enum):
            column = column.to_physical()
        elif self.is_category:
            levels = pl.Series(self.levels, strict=False).cast(column.dtype)
            column = column.replace_strict(levels, range(len(levels)), default=None, return_dtype=pl.Int64)
        return column.cast(pl.Float64).fill_null(np.nan).to_numpy()

    def decode(self, values: np.ndarray) -> pl.Series:
        """The inverse of `encode`."""
        column = pl.Series(self.name, values, dtype=pl.Float64, nan_to_null=True)
        if self.is_category:
            levels = pl.Series(self.name, self.levels, strict=False).cast(self.dtype)
            return levels.gather(column.cast(pl.UInt32))
        return (column.round() if self.type == "integer" else column).cast(self.dtype)


def ancestors(name: str, variables: Mapping[str, Variable]) -> set[str]:
    """Every variable and key that `name` is computed from, directly or not."""
    found: set[str] = set()
    waiting = [name]
    while waiting:
        variable = variables.get(waiting.pop())
        new = set(variable.derived_from) - found if variable else set()
        found |= new
        waiting += new
    return found


def kept_variables(variables: Mapping[str, Variable], names: Iterable[str]) -> dict[str, Variable]:
    """These variables alone. One whose formula or condition reads a dropped variable stands by its values."""
    kept = {name: variables[name] for name in names}
    available = {name.casefold() for name in (*kept, *KEYS)}

    def if_computable(text: str | None) -> str | None:
        return text if text and {n.casefold() for n in parse_formula(text).columns} <= available else None

    return {
        name: replace(v, formula=if_computable(v.formula), applies=if_computable(v.applies))
        for name, v in kept.items()
    }
