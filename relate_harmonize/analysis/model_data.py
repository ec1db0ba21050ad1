"""From completed tables to the rows and design matrices of a model."""

import re
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import patsy
import polars as pl

from ..cohorts import Cohorts, Status, ancestors
from ..cohorts.derived import derive, holds
from ..cohorts.formulas import inputs_of
from ..cohorts.status import CENSORED, emptied, marked
from ..cohorts.variable import KEY_DTYPES
from ..support.errors import HarmonizeError, listing, require_known
from .model_fitting import Design
from .model_formula import Formula, environment

PERSON, STUDY = "person ", "study "
"""Names for the row's person and study numbers. No variable can have them."""

MOST_LEVELS = 200
MOST_SUBGROUP_VARIABLES = 3
NO_EVENT = re.compile(
    r"(n|no|none|false|neg|negative|absent|never|normal|healthy|controls?|ctrl|cn|hc|alive|survived|unaffected)$"
    r"|(no|non|not|without)[ _-]",
    re.IGNORECASE,
)


def shifted(
    cohorts: Cohorts, frame: pl.DataFrame, status: pl.DataFrame, shift: Mapping[str, float]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Add an amount to each named variable's imputed cells, and compute again what follows from them."""
    variables = cohorts.variables
    require_known(
        shift, [name for name, v in variables.items() if v.is_number and not v.rate_of], "number variable"
    )
    for name, amount in shift.items():
        if not isinstance(amount, Real) or not np.isfinite(float(amount)):
            raise HarmonizeError(
                f"The shift of {name!r} is {amount!r}. Give a number, in the variable's unit."
            )
    imputed = {name: status[name] == Status.IMPUTED.value for name in variables}
    frame = frame.with_columns(frame[name] + imputed[name] * float(amount) for name, amount in shift.items())
    follow = [name for name in variables if name not in shift and ancestors(name, variables) & set(shift)]
    again, _ = derive(
        frame.with_columns(emptied(frame[name], imputed[name]) for name in follow),
        status.with_columns(
            marked(status[name], imputed[name], Status.MISSING).alias(name) for name in follow
        ),
        variables,
        only=follow,
    )
    return again.with_columns(again[name].fill_null(frame[name]) for name in follow), status


def products(cohorts: Cohorts, formula: Formula, where: str | None) -> list[tuple[str, ...]]:
    """The terms that the draws must keep. A fit to a subgroup is an interaction with whatever defines it."""
    terms = formula.products
    read = inputs_of(where, {**KEY_DTYPES, **cohorts.frame.schema}) if where else ()
    for name in [name for name in read if name in cohorts.variables][:MOST_SUBGROUP_VARIABLES]:
        terms += [(*term, name) for term in [(), *terms] if name not in term]
    return terms


def model_rows(
    cohorts: Cohorts,
    frame: pl.DataFrame,
    status: pl.DataFrame,
    names: Sequence[str],
    where: str | None,
    censored: str | None,
) -> pl.DataFrame:
    """The rows that pass `where`, in an order that ignores shuffling, with dropped censored values emptied."""
    keep = (
        holds(where, frame, status).fill_null(False) if where else pl.repeat(True, frame.height, eager=True)
    )
    rows = frame[list(names)].with_columns(
        pl.Series(PERSON, cohorts.person_index), pl.Series(STUDY, cohorts.study_index)
    )
    for name in names:
        bounds = status[name].is_in(CENSORED) & keep
        if bounds.any() and censored is None:
            raise HarmonizeError(
                f"Variable {name!r} has {bounds.sum():,} censored values, such as >1700, whose true value is "
                "unknown. Pass censored='bound' to use the bound as the value, or censored='drop' to leave out "
                "those rows."
            )
        rows = rows.with_columns(emptied(rows[name], bounds)) if censored == "drop" else rows
    return rows[cohorts.order].filter(keep.gather(cohorts.order))


def designs(cohorts: Cohorts, formula: Formula, tables: Sequence[pl.DataFrame]) -> Iterator[Design]:
    """One design per table, all with the same levels, knots and centres, so that their estimates can be pooled."""
    levels = {name: found for name in formula.names if (found := levels_in(cohorts, name, tables))}
    if formula.has_plain_outcome and formula.outcome[0] in levels:
        levels[formula.outcome[0]] = event_last(levels[formula.outcome[0]])
    for name in formula.as_categories:
        _distinct(name, tables)
    try:
        data = [{name: _column(table[name], levels.get(name)) for name in formula.names} for table in tables]
        with np.errstate(all="ignore"):
            builders = patsy.incr_dbuilders(formula.description, lambda: iter(data), environment())
        for table, columns in zip(tables, data, strict=True):
            with np.errstate(all="ignore"):
                y, x = patsy.build_design_matrices(builders, columns, NA_action=patsy.NAAction(NA_types=[]))
            terms = [_plain(term) for builder in builders for term in builder.column_names]
            if y.shape[1] > 2:
                raise HarmonizeError(
                    f"The outcome {formula.outcome[0]!r} has {y.shape[1]} levels. Model a number, or compare "
                    f"one level with the rest: I({formula.outcome[0]} == {levels.get(formula.outcome[0], [0])[-1]!r})."
                )
            if broken := [
                t for t, fine in zip(terms, np.isfinite(np.c_[y, x]).all(axis=0), strict=True) if not fine
            ]:
                raise HarmonizeError(
                    f"{listing(broken)} cannot be computed for some rows, as with the log of 0. Change the term, "
                    "or declare the variable's min so that draws keep to it."
                )
            study, person = table[STUDY].to_numpy(), table[PERSON].to_numpy()
            yield Design(np.asarray(y)[:, -1], np.asarray(x), terms[y.shape[1] :], study, person)
    except HarmonizeError:
        raise
    except (patsy.PatsyError, ValueError, TypeError) as error:
        # patsy passes on the errors of bs(), center() and standardize() as they are.
        raise HarmonizeError(
            f"The model cannot be built: {getattr(error, 'message', error)}. Check that term's variables."
        ) from error


def _plain(term: str) -> str:
    """patsy names a level by its repr, such as np.float64(0.5)."""
    return re.sub(r"np\.float64\((.*?)(?:\.0)?\)", r"\1", term)


def levels_in(cohorts: Cohorts, name: str, tables: Sequence[pl.DataFrame]) -> list[Any]:
    """The levels that occur, in their declared order; none for a number, or for a category coded 0 and 1."""
    variable, dtype = cohorts.variables.get(name), tables[0][name].dtype
    if dtype == pl.Date:
        raise HarmonizeError(
            f"{name!r} is a date. Model months, or a number that a formula computes from it."
        )
    if dtype.is_numeric() and not (variable and variable.is_category and variable.levels != (0, 1)):
        return []
    found = _distinct(name, tables)
    declared = cohorts.studies if name == "study" else variable.levels if variable else ()
    return [level for level in declared or sorted(found) if level in found]


def event_last(levels: list[Any]) -> list[Any]:
    """An outcome's levels. In their own order, the odds of `case` against `control` would come out upside down."""
    return sorted(levels, key=lambda level: not NO_EVENT.match(str(level)))


def _distinct(name: str, tables: Sequence[pl.DataFrame]) -> set[Any]:
    found = set(pl.concat(table[name].unique() for table in tables))
    if len(found) > MOST_LEVELS:
        raise HarmonizeError(
            f"{name!r} has {len(found):,} levels, and a model takes {MOST_LEVELS}. Merge or drop them."
        )
    if len(found) < 2:
        raise HarmonizeError(
            f"{name!r} is {found.pop()!r} in every row of the model. Drop it, or keep more rows."
        )
    return found


def _column(values: pl.Series, levels: list[Any] | None) -> Any:
    import pandas as pd

    if levels is None:
        return values.cast(pl.Float64).to_numpy()
    return pd.Series(pd.Categorical(values.to_numpy(), levels, ordered=True))
