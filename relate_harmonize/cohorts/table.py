"""`Cohorts`: several studies in one long table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ..support.display import Summarized, Summary
from ..support.errors import HarmonizeError, counted, require_known
from .derived import holds
from .formulas import evaluate
from .lists import natural_key, visit_order
from .status import GAPS, Status
from .variable import KEYS, Variable, kept_variables

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Step:
    """One thing that was done to a table.

    `settings` are plain JSON values. `tables` are summaries that a report may print; `rows` describe
    single participants, and are never displayed.
    """

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict, repr=False)
    rows: Mapping[str, pl.DataFrame] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, repr=False, eq=False)
class Cohorts(Summarized):
    """Studies joined in long format: a row per visit, the keys and then the variables.

    Attributes
    ----------
    frame : polars.DataFrame
        The keys `study`, `participant`, `visit`, `date` and `months`, where the data have them, then
        the variables.
    status : polars.DataFrame
        The frame's shape; says why each cell holds what it holds.
    variables : mapping of str to Variable
    steps : tuple of Step
        What made this table, oldest first.
    parent : Cohorts or None
        The input of the last step.
    """

    frame: pl.DataFrame
    status: pl.DataFrame
    variables: Mapping[str, Variable]
    steps: tuple[Step, ...] = ()
    parent: Cohorts | None = None

    @classmethod
    def from_frame(
        cls,
        df: pl.DataFrame | pd.DataFrame,
        study: str | None = None,
        participant: str | None = None,
        time: str | None = None,
        categorical: Sequence[str] = (),
        variables: Any = None,
    ) -> Cohorts:
        """Wrap a table that is already harmonized, keeping its row order.

        Parameters
        ----------
        df : pandas or polars DataFrame
        study, participant, time : str, optional
            The columns that hold these keys; `time` is in months, or a date. A column that already has
            a key's name is that key. With no study, all rows are one study; with no participant, each
            row is a person.
        categorical : list of str
            Columns of codes that are categories.
        variables : table, optional
            Declarations, as in the map's `variables` table: a frame, a list of dicts, or `Variable`s. Other
            columns' types are inferred. A variable with a formula needs no column.

        Examples
        --------
        >>> df = pl.DataFrame({"site": ["A", "A", "B"], "sbp": [120.5, None, 135.0]})
        >>> Cohorts.from_frame(df, study="site").status["sbp"].to_list()
        ['observed', 'missing', 'observed']
        """
        from .wrapping import wrap

        frame, status, declared = wrap(df, study, participant, time, categorical, variables)
        settings = {"study": study, "participant": participant, "time": time}
        return cls(frame, status, declared, (Step("from_frame", settings),))

    @property
    def keys(self) -> list[str]:
        return [key for key in KEYS if key in self.frame.columns]

    @cached_property
    def studies(self) -> list[str]:
        """The study names in natural order, with `2` before `10`."""
        return sorted(self.frame["study"].unique(), key=natural_key)

    @cached_property
    def visits(self) -> list[str]:
        """The visit codes, in the order that holds where there are no dates."""
        return (
            sorted(self.frame["visit"].drop_nulls().unique(), key=visit_order) if "visit" in self.keys else []
        )

    @cached_property
    def study_index(self) -> np.ndarray:
        """Each row's position in `studies`."""
        return self.frame["study"].cast(pl.Enum(self.studies)).to_physical().cast(pl.Int64).to_numpy()

    @cached_property
    def order(self) -> np.ndarray:
        """Row numbers by study, person and time: the same sequence of rows however they were shuffled."""
        keys = [key for key in ("study", "participant", "months", "date", "visit") if key in self.keys]
        distinct = "participant" in keys and not self.frame.select(keys).is_duplicated().any()
        by = [pl.col(key).cast(pl.Enum(self.visits)) if key == "visit" else pl.col(key) for key in keys]
        by += [] if distinct else map(pl.col, self.variables)
        order = self.frame.select(pl.arg_sort_by(by, nulls_last=True, maintain_order=True))
        return order.to_series().cast(pl.Int64).to_numpy()

    def in_time(self, rng: np.random.Generator) -> np.ndarray:
        """`order`, but with a person's rows that share a time at random: by value, the first would be the lowest."""
        time = self.frame.select(pl.struct(self.keys).gather(self.order).rle_id()).to_series().to_numpy()
        return self.order[np.lexsort([rng.random(len(time)), time, self.person_index[self.order]])]

    @cached_property
    def person_index(self) -> np.ndarray:
        """Each row's person, numbered from 0 along `order`."""
        index = np.arange(self.frame.height)
        if "participant" in self.keys:
            people = self.frame.select(pl.struct("study", "participant").gather(self.order).rle_id())
            index = people.to_series().cast(pl.Int64).to_numpy()
        person = np.empty_like(index)
        person[self.order] = index
        return person

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """Number and category variables as floats, rows by names: see `Variable.encode`."""
        values = np.empty((len(names), self.frame.height))
        for row, name in zip(values, names, strict=True):
            row[:] = self.variables[name].encode(self.frame[name])
        return values.T

    @cached_property
    def missingness(self) -> pl.DataFrame:
        """For each study and variable: the cells that can hold a value, the gaps, and their share."""
        status = self.status.select(self.frame["study"], *(self.status[name] for name in self.variables))

        def count(cells: pl.Expr, name: str) -> pl.DataFrame:
            counts = status.group_by("study").agg(cells.sum().cast(pl.Int64))
            ordered = counts.sort(pl.col("study").cast(pl.Enum(self.studies)))
            return ordered.unpivot(index="study", variable_name="variable", value_name=name)

        return (
            count(pl.exclude("study") != Status.NOT_APPLICABLE.value, "cells")
            .with_columns(count(pl.exclude("study").is_in(GAPS), "missing")["missing"])
            .with_columns(share=(pl.col("missing") / pl.col("cells")).fill_nan(None))
        )

    def after(
        self,
        step: Step,
        frame: pl.DataFrame,
        status: pl.DataFrame,
        variables: Mapping[str, Variable] | None = None,
    ) -> Cohorts:
        """The result of `step`, which keeps this table as its parent."""
        variables = self.variables if variables is None else variables
        return Cohorts(frame, status, variables, (*self.steps, step), self)

    def mask(self, keep: str | pl.Expr | pl.Series | np.ndarray) -> pl.Series:
        """Where `keep` is true: an expression, a mask, or SQL such as `age >= 60 AND sex = 'Male'`."""
        if isinstance(keep, str):
            mask = holds(keep, self.frame, self.status)
        else:
            mask = evaluate(self.frame, keep) if isinstance(keep, pl.Expr) else pl.Series(keep)
        if mask.dtype != pl.Boolean or mask.len() != self.frame.height:
            raise HarmonizeError("The filter must be true or false for each row. Give a condition.")
        return mask.fill_null(False)

    def filter(self, keep: str | pl.Expr | pl.Series | np.ndarray) -> Cohorts:
        """The rows where `keep` is true: see `mask`."""
        mask, condition = self.mask(keep), {"where": keep} if isinstance(keep, str) else {}
        if not mask.any():
            raise HarmonizeError("The filter keeps no row. Loosen its condition.")
        step = Step("filter", {**condition, "rows_before": self.frame.height, "rows_after": int(mask.sum())})
        return self.after(step, self.frame.filter(mask), self.status.filter(mask))

    def select(self, names: Iterable[str]) -> Cohorts:
        """The keys and these variables."""
        names = [name for name in dict.fromkeys(names) if name not in KEYS]
        require_known(names, self.variables, "variable")
        columns = [*self.keys, *names]
        kept = kept_variables(self.variables, names)
        return self.after(
            Step("select", {"variables": names}), self.frame[columns], self.status[columns], kept
        )

    def to_pandas(self) -> pd.DataFrame:
        """The frame in pandas, where only ordinal variables are ordered categoricals."""
        df = self.frame.to_pandas()
        for name, variable in self.variables.items():
            if isinstance(self.frame[name].dtype, pl.Enum):
                df[name] = df[name].cat.set_categories(variable.levels, ordered=variable.type == "ordinal")
        return df

    def summary(self) -> Summary:
        rates = [name for name, variable in self.variables.items() if variable.rate_of]
        lacking = self.missingness.filter(pl.col("share") == 1, ~pl.col("variable").is_in(rates))
        absent = lacking.group_by("study").agg(lacks=pl.col("variable"))
        sizes = pl.DataFrame({"study": self.frame["study"], "person": self.person_index})
        studies = (
            sizes.group_by("study")
            .agg(participants=pl.col("person").n_unique(), visits=pl.len())
            .join(absent, on="study", how="left")
            .sort(pl.col("study").cast(pl.Enum(self.studies)))
        )
        title = (
            f"Cohorts: {counted(len(self.studies), 'study')}, {studies['participants'].sum():,} participants, "
            f"{self.frame.height:,} visits, {len(self.variables)} variables"
        )
        notes = self.steps[-1].settings.get("notes", ()) if self.steps else ()
        return Summary(title, notes, tables={"Studies": studies})


def require_cohorts(value: object, caller: str) -> None:
    if not isinstance(value, Cohorts):
        raise HarmonizeError(
            f"{caller} takes Cohorts, not a {type(value).__name__}. "
            "Make them with rh.harmonize(...) or rh.Cohorts.from_frame(df, study=...)."
        )
