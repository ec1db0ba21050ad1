"""The default imputer as a scikit-learn transformer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ..cohorts import Cohorts, Variable
from ..cohorts.derived import derive
from ..cohorts.status import emptied, plain_status
from ..cohorts.wrapping import as_text, conform, to_polars
from ..support.errors import HarmonizeError, as_list
from ..support.progress import ignore
from ..support.threads import serial_blas, thread_map
from . import study_aware
from .model import Model
from .planning import MOST_PREDICTORS, Task, candidates
from .problem import Fill, Problem
from .settings import Settings


class CohortImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Learn a model of every column once, then fill new rows, or a new study, with best guesses.

    An array gives an array, and a pandas or polars frame gives a frame of its kind with the same columns.
    Values that are there are never changed. A level that `fit` did not see is kept, and predicts nothing.

    Parameters
    ----------
    study, participant, time, categorical, variables
        As in `Cohorts.from_frame`. An array's columns are named x0, x1, and so on.
    trees, seed, threads
        As in `impute`.

    Examples
    --------
    >>> x = np.arange(100.0)
    >>> CohortImputer().fit(np.c_[x, 2 * x]).transform([[40, np.nan]])
    array([[40., 80.]])
    """

    def __init__(
        self,
        study: str | None = None,
        participant: str | None = None,
        time: str | None = None,
        categorical: Sequence[str] = (),
        variables: Any = None,
        trees: int | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.study = study
        self.participant = participant
        self.time = time
        self.categorical = categorical
        self.variables = variables
        self.trees = trees
        self.seed = seed
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> "CohortImputer":
        keys = self.study, self.participant, self.time
        cohorts = Cohorts.from_frame(
            self._table(X, reset=True), *keys, as_list(self.categorical), self.variables
        )
        settings = Settings.checked(cohorts, trees=self.trees, seed=self.seed)
        problem = Problem(cohorts, settings)
        block = problem.whole
        studies = tuple(range(len(problem.studies)))

        def fit(j: int) -> Model:
            task = Task(j, tuple(candidates(block, j)[:MOST_PREDICTORS]), studies)
            return study_aware.fit(block, task, settings, ignore)[0].for_new_people()

        targets = [
            j
            for j, column in enumerate(block.columns)
            if column.name in problem.targets and block.pairs[j, j]
        ]
        with serial_blas():
            self.models_ = thread_map(fit, targets, self.threads)
        self.variables_, self.columns_, self.studies_ = (
            dict(cohorts.variables),
            block.columns,
            problem.studies,
        )
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        table = self._table(X, reset=False)
        problem = Problem(self._as_fitted(table), Settings())
        new, numbers = problem.whole, {name: k for k, name in enumerate(self.studies_)}
        study = np.array([numbers.get(name, -1) for name in problem.studies])[new.study]
        block = replace(new, columns=self.columns_, study=study)
        with serial_blas():
            gaps = [(model, np.flatnonzero(block.gaps[model.target])) for model in self.models_]
            fills = [(0, Fill(m.target, rows, m.fill(block, rows, ignore))) for m, rows in gaps if len(rows)]
        filled = problem.finish(problem.gather(fills))[0]
        names = [
            name
            for name in self.variables_
            if name in table and (table[name].is_null() & filled[name].is_not_null()).any()
        ]
        result = table.with_columns(_merged(table[name], filled[name]) for name in names)
        if isinstance(X, pd.DataFrame):
            return _like(X, table.schema, result, names)
        return result if isinstance(X, pl.DataFrame) else result.cast(pl.Float64).to_numpy()

    def _table(self, X: Any, reset: bool) -> pl.DataFrame:
        is_frame = isinstance(X, pd.DataFrame | pl.DataFrame)
        try:
            X = validate_data(
                self,
                X,
                reset=reset,
                skip_check_array=is_frame,
                dtype=np.float64,
                ensure_all_finite="allow-nan",
            )
        except ValueError as error:
            fix = "Pass the columns that fit saw." if is_frame else "Pass rows of numbers, or a data frame."
            raise HarmonizeError(f"{str(error).strip()}\n{fix}") from error
        if not is_frame:
            return to_polars(pl.from_numpy(X, self._names(), orient="row"))
        return to_polars(X).rename(dict(zip(map(str, X.columns), self._names(), strict=True)))

    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{k}" for k in range(self.n_features_in_)]))

    def _as_fitted(self, table: pl.DataFrame) -> Cohorts:
        """New rows under the fitted types. Only the keys are read afresh, so one row is typed as many are."""
        others = table.drop(self.variables_, strict=False)
        keys = Cohorts.from_frame(
            others.with_columns(pl.repeat(0, table.height).alias("_")),
            self.study,
            self.participant,
            self.time,
        )
        variables = {
            # A new value may be a fraction where those fitted were whole; the fitted columns keep fills whole.
            name: replace(variable, type="continuous") if variable.type == "integer" else variable
            for name, variable in self.variables_.items()
        }
        empty = pl.repeat(None, table.height, eager=True)
        columns = (
            _typed(table.get_column(name, default=empty), variable) for name, variable in variables.items()
        )
        frame = keys.frame[keys.keys].with_columns(columns)
        return Cohorts(*derive(frame, plain_status(frame), variables), variables)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _typed(column: pl.Series, variable: Variable) -> pl.Series:
    column = column.alias(variable.name)
    if isinstance(variable.dtype, pl.Enum):
        return conform(column, variable).values.alias(variable.name)
    if not (variable.is_number or variable.is_category):
        return column.cast(variable.dtype, strict=False)
    numbers = (column if column.dtype.is_numeric() or column.dtype == pl.Boolean else as_text(column)).cast(
        pl.Float64, strict=False
    )
    if variable.is_category:
        return emptied(numbers, ~numbers.is_in([float(level) for level in variable.levels])).cast(
            variable.dtype
        )
    if (unread := column.filter(~numbers.is_finite().fill_null(False)).drop_nulls()).len():
        raise HarmonizeError(
            f"Column {variable.name!r} holds {unread[0]!r}. Give a number, or leave the cell empty."
        )
    return numbers


def _merged(given: pl.Series, filled: pl.Series) -> pl.Series:
    """The caller's own values, in their own type where that can hold the fills."""
    if given.dtype.is_temporal():
        return given.fill_null(filled.cast(given.dtype))
    is_number = given.dtype.is_numeric() or given.dtype == pl.Boolean
    if given.null_count() == given.len() and not (is_number and filled.dtype.is_numeric()):
        return filled
    filled = filled if is_number and filled.dtype.is_numeric() else as_text(filled)
    own = filled.cast(given.dtype, strict=False)
    if given.dtype.is_float() or own.cast(filled.dtype).equals(filled):
        return given.fill_null(own)
    return given.cast(pl.Float64 if is_number else pl.String).fill_null(filled)


def _like(given: pd.DataFrame, types: pl.Schema, result: pl.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    out = given.copy()
    for name in names:
        at = result.columns.index(name)
        column, filled = given.iloc[:, at], result[name].to_pandas().set_axis(given.index)
        if isinstance(column.dtype, pd.CategoricalDtype):
            filled = _in_own_categories(column, result[name])
        elif column.dtype == object:
            filled = column.where(column.notna(), filled.astype(object))
        elif result[name].dtype == types[name]:
            filled = filled.astype(column.dtype)
        out.isetitem(at, filled)
    return out


def _in_own_categories(given: pd.Series, filled: pl.Series) -> pd.Categorical:
    """The caller's categories keep their order and codes; a level that they lack comes after them."""
    categories = given.cat.categories
    own = to_polars(pd.DataFrame({"level": pd.Categorical(categories)}))["level"]
    code = {text: k for k, text in enumerate(as_text(own))}
    new = filled.filter(~as_text(filled).is_in(list(code))).unique(maintain_order=True)
    code |= {text: len(categories) + k for k, text in enumerate(as_text(new))}
    codes = [code.get(text, -1) for text in as_text(filled)]
    return pd.Categorical.from_codes(
        codes, given.cat.add_categories(new.to_list()).dtype.categories, given.cat.ordered
    )
