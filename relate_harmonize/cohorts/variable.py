"""A harmonized variable: its type, the values that it can take, and what it is derived from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

KEYS = ("study", "participant", "visit", "date", "months")

Type = Literal["continuous", "integer", "ordinal", "nominal", "date", "text"]
Level = str | int | float


@dataclass(frozen=True)
class Variable:
    """One column of `Cohorts`, as a row of the map's `variables` table declares it.

    `levels` are all numbers or all text. Categories with numbered levels stay numbers in the table, and
    those with text levels are a polars Enum. A rate column has `rate_of`. `derived_from` names the
    variables and keys that a formula or a rate reads.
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
