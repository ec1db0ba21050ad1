"""Cells that follow from other cells: formulas, not-applicable conditions and rates."""

from collections.abc import Collection, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import polars as pl

from ..support.errors import HarmonizeError, listing
from .bounds import through_bounds
from .cells import settle_levels
from .formulas import compile_condition, compile_typed, inputs_of, is_undecided, unless_all_missing
from .lists import code_key
from .rates import Timeline
from .status import GAPS, Status, emptied, marked
from .syntax import parse_formula
from .variable import KEY_DTYPES, Variable


def derive(
    frame: pl.DataFrame,
    status: pl.DataFrame,
    variables: Mapping[str, Variable],
    only: Collection[str] | None = None,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Fill empty formula cells, blank cells that do not apply, and compute every rate again.

    A formula's result is imputed when an input is, and is then kept within the variable's range. `only`
    limits the work to these variables.

    Examples
    --------
    >>> from relate_harmonize import Cohorts
    >>> double = [{"name": "y", "type": "continuous", "formula": "2 * x"}]
    >>> cohorts = Cohorts.from_frame(pl.DataFrame({"x": [1.5, None]}), variables=double)
    >>> filled = cohorts.frame.with_columns(pl.col("x").fill_null(4))
    >>> frame, _ = derive(filled, cohorts.status, cohorts.variables)
    >>> frame["y"].to_list()
    [3.0, 8.0]
    """
    table = Derivation(frame, status)
    for name in derivation_order(variables):
        if only is None or name in only:
            table.update(variables[name])
    return table.frame, table.status


def condition_inputs(variable: Variable, variables: Mapping[str, Variable]) -> list[str]:
    """What its `applies` reads, as `variables` spells it."""
    tested = parse_formula(variable.applies).columns if variable.applies else ()
    return [
        name if name in variables else next((n for n in variables if n.casefold() == name.casefold()), name)
        for name in tested
    ]


def _needs(variables: Mapping[str, Variable]) -> dict[str, list[str]]:
    """What each derived variable reads, in its formula or its condition."""
    return {
        name: [*variable.derived_from, *condition_inputs(variable, variables)]
        for name, variable in variables.items()
        if variable.formula or variable.applies or variable.rate_of
    }


def from_rates(variables: Mapping[str, Variable]) -> set[str]:
    """The rates, and whatever reads one. They depend on which visits a table keeps."""
    needs, found = _needs(variables), {name for name, variable in variables.items() if variable.rate_of}
    while more := {name for name, read in needs.items() if name not in found and found.intersection(read)}:
        found |= more
    return found


def derivation_order(variables: Mapping[str, Variable]) -> list[str]:
    """The variables that follow from others, each after those that it reads."""
    needs = _needs(variables)
    try:
        return [name for name in TopologicalSorter(needs).static_order() if name in needs]
    except CycleError as error:
        circle = listing(dict.fromkeys(error.args[1]))
        raise HarmonizeError(
            f"{circle} cannot depend on each other, or on itself. Break the circle."
        ) from None


def full_order(variables: Mapping[str, Variable]) -> list[str]:
    """Every variable, each after those that it reads."""
    derived = derivation_order(variables)
    return [*(name for name in variables if name not in derived), *derived]


class Derivation:
    """A table whose derived columns are brought up to date, one at a time.

    `rejected` holds, by variable, the formula results that it cannot take, and `blanked` the number of
    values that stood where it does not apply.
    """

    def __init__(self, frame: pl.DataFrame, status: pl.DataFrame) -> None:
        self.frame, self.status = frame, status
        self.rejected: dict[str, pl.Series] = {}
        self.blanked: dict[str, int] = {}

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.frame)

    def put(self, name: str, values: pl.Series, status: pl.Series) -> None:
        self.frame = self.frame.with_columns(values.alias(name))
        self.status = self.status.with_columns(status.alias(name))

    def establish(self, variable: Variable) -> Variable:
        """`update` for the first time. Returns the variable, with its levels if it is a category."""
        self.update(variable)
        if variable.lacks_levels:
            variable, values = settle_levels(variable, self.frame[variable.name].cast(pl.String))
            self.put(variable.name, values, self.status[variable.name])
        return variable

    def update(self, variable: Variable) -> None:
        name, source = variable.name, variable.rate_of
        if source and source in self.frame and self.frame[source].dtype != pl.String:
            self.put(name, *self.timeline.rate(self.frame[source], self.status[source]))
        if variable.applies:
            self._blank(name, variable.applies)
        if variable.formula and (gaps := self.status[name].is_in(GAPS) & self.frame[name].is_null()).any():
            self._fill(variable, variable.formula, gaps)

    def _any(self, status: Mapping[str, pl.Series], wanted: Status) -> pl.Series:
        found = pl.repeat(False, self.frame.height, eager=True)
        for cells in status.values():
            found |= cells == wanted.value
        return found

    def _blank(self, name: str, condition: str) -> None:
        _, status = _inputs(condition, self.frame, self.status)
        applies = holds(condition, self.frame, self.status)
        values = self.frame[name]
        real = values.is_not_null() & (self.status[name] != Status.IMPUTED.value)
        # A guess about the condition never removes what a study recorded.
        blank = ~applies.fill_null(True) & ~(real & self._any(status, Status.IMPUTED))
        self.blanked[name] = int((blank & real).sum())
        self.put(name, emptied(values, blank), marked(self.status[name], blank, Status.NOT_APPLICABLE))

    def _fill(self, variable: Variable, formula: str, gaps: pl.Series) -> None:
        inputs, status = _inputs(formula, self.frame, self.status)
        expr, _ = compile_typed(formula, inputs.schema, "date" if variable.type == "date" else None)
        expr = unless_all_missing(expr, inputs_of(formula, inputs.schema))
        results, verdicts = through_bounds(inputs, status, expr, parse_formula(formula).numbers)
        lacking = {name: cells.is_in(GAPS) for name, cells in status.items()}
        undecided = results.is_not_null() & is_undecided(formula, inputs, lacking)
        results = emptied(results, undecided)
        imputed = self._any(status, Status.IMPUTED)
        old, before = self.frame[variable.name], self.status[variable.name]
        values = _conform(results, variable, imputed, old.dtype)
        given = gaps & values.is_not_null()
        rejected = gaps & results.is_not_null() & ~given
        why = verdicts.fill_null(Status.OBSERVED.value)
        exact = why == Status.OBSERVED.value
        why = marked(why, exact & self._any(status, Status.CARRIED), Status.CARRIED)
        why = marked(why, exact & imputed, Status.IMPUTED)
        # Where the formula's inputs exist but are empty, the cell is missing rather than not collected.
        uncollected = self._any(status, Status.NOT_COLLECTED) | (before != Status.NOT_COLLECTED.value)
        before = marked(before, ~uncollected, Status.MISSING)
        inapplicable = gaps & ~undecided & self._any(status, Status.NOT_APPLICABLE)
        before = marked(before, inapplicable, Status.NOT_APPLICABLE)
        self.rejected[variable.name] = results.filter(rejected)
        after = marked(why.zip_with(given, before), rejected, Status.INVALID)
        self.put(variable.name, values.zip_with(given, old), after)


def holds(condition: str, frame: pl.DataFrame, status: pl.DataFrame) -> pl.Series:
    """Whether a condition is true in each row; empty where gaps or censored values leave that open."""
    inputs, cells = _inputs(condition, frame, status)
    expr = compile_condition(condition, inputs.schema)
    return through_bounds(inputs, cells, expr, parse_formula(condition).numbers)[0]


def _inputs(
    text: str, frame: pl.DataFrame, status: pl.DataFrame
) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """What a formula reads, and those columns' status. A key that the data lack is empty."""
    frame = frame.with_columns(
        pl.lit(None, t).alias(key) for key, t in KEY_DTYPES.items() if key not in frame
    )
    names = inputs_of(text, frame.schema)
    return frame[list(names or ["study"])], {name: status[name] for name in names if name in status}


def _conform(results: pl.Series, variable: Variable, imputed: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The results as the variable holds them; empty where it cannot."""
    if results.dtype == pl.Boolean:
        results = results.cast(pl.Float64)
    if results.dtype.is_float():
        results = emptied(results, ~results.is_finite())
    if isinstance(dtype, pl.Enum) or dtype == pl.String:
        text = results.cast(pl.String)
        text = text.str.strip_suffix(".0") if results.dtype.is_float() else text
        if not isinstance(dtype, pl.Enum):
            return text
        levels = {code_key(level): level for level in dtype.categories}
        spelled = {found: levels.get(code_key(found)) for found in text.drop_nulls().unique()}
        return text.replace_strict(spelled, default=None, return_dtype=pl.String).cast(dtype)
    numbers = results.to_physical().cast(pl.Float64, strict=False)
    if imputed.any():
        numbers = _nearest_allowed(numbers, variable).zip_with(imputed, numbers)
    return variable.from_numbers(emptied(numbers, ~variable.allows(numbers)))


def _nearest_allowed(numbers: pl.Series, variable: Variable) -> pl.Series:
    if variable.levels:
        levels = pl.Series(sorted(map(float, variable.levels)))
        midpoints = ((levels + levels.shift()) / 2).drop_nulls()
        return emptied(levels.gather(midpoints.search_sorted(numbers.fill_null(0))), numbers.is_null())
    numbers = numbers.round() if variable.type == "integer" else numbers
    return (
        numbers if variable.min is None and variable.max is None else numbers.clip(variable.min, variable.max)
    )
