"""Which rows are a batch, which are its controls, and which variables are measurements."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from ..cohorts import Cohorts, Variable
from ..cohorts.cells import as_text
from ..cohorts.formulas import inputs_of
from ..support.errors import HarmonizeError, require_known

Condition = str | pl.Expr | pl.Series | np.ndarray

MOST_CODES = 5


def batch_labels(cohorts: Cohorts, columns: Sequence[str]) -> pl.Series:
    require_known(columns, cohorts.frame.columns, "column")
    if not columns:
        raise HarmonizeError("batch is empty. Name the column that tells batches apart, such as 'study'.")
    for name in columns:
        if (empty := cohorts.frame[name].is_null().arg_true()).len():
            raise HarmonizeError(f"Column {name!r} is empty in row {empty[0] + 1}. Give every row its batch.")
    labels = pl.DataFrame([as_text(cohorts.frame[name]) for name in columns])
    return labels.select(batch=pl.concat_str(pl.all(), separator=" / ")).to_series()


def columns_read(cohorts: Cohorts, condition: Condition | None) -> Collection[str]:
    if isinstance(condition, str):
        return inputs_of(condition, cohorts.frame.schema)
    return condition.meta.root_names() if isinstance(condition, pl.Expr) else ()


def measurements(cohorts: Cohorts, names: Sequence[str] | None, design: Collection[str] = ()) -> list[str]:
    """The numbers in `names` or, by default, all that are not codes, derived, or part of the `design`."""
    if names is None:
        names = [
            name
            for name, variable in cohorts.variables.items()
            if name not in design and _is_measurement(variable, cohorts.frame[name])
        ]
    require_known(names, cohorts.variables, "variable")
    for name in names:
        if not cohorts.variables[name].is_number or cohorts.variables[name].rate_of:
            raise HarmonizeError(f"{name!r} is not a measured number. Leave it out of variables=.")
    if not names:
        raise HarmonizeError("No variable is a measured number. Name the ones to use with variables=.")
    return list(names)


def _is_measurement(variable: Variable, column: pl.Series) -> bool:
    if not (variable.is_number and variable.is_modelled) or variable.formula or variable.rate_of:
        return False
    distinct = column.drop_nulls().n_unique()
    coded = variable.type == "integer" and 0 < distinct <= min(MOST_CODES, column.count() / MOST_CODES)
    return not (coded or variable.levels)
