"""How far a model's estimates depend on the way that the gaps were filled."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ..cohorts import Cohorts
from ..figures.printing import interval_text, p_text
from ..imputation import Imputed
from ..support.display import Summarized, Summary
from ..support.errors import HarmonizeError, as_list, listing, require_known
from ..support.progress import Progress
from .distributions import require_imputed, sources
from .pooling import Pooled, pool

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COMPLETE_CASES = "complete cases"
USUAL_SHIFTS = (-1, -0.5, -0.25, 0.25, 0.5, 1)
"""In standard deviations of the observed values."""

SIDE = pl.when(pl.col("ci_low") > 0).then(1).when(pl.col("ci_high") < 0).then(-1).otherwise(0)
"""The conclusion that an interval leads to: above zero, below it, or neither."""


@dataclass(frozen=True, repr=False, eq=False)
class _Refits(Summarized):
    """One model, pooled several times."""

    cohorts: Cohorts
    settings: Mapping[str, Any]
    table: pl.DataFrame
    notes: tuple[str, ...]


@dataclass(frozen=True, repr=False, eq=False)
class StrategyComparison(_Refits):
    """One model under several strategies. `table` has the rows of `Pooled.table` for each `strategy`."""

    def summary(self) -> Summary:
        terms = _of_interest(self.table)
        numbers = terms["estimate", "ci_low", "ci_high", "p_value"].iter_rows()
        cells = [f"{interval_text(*interval)}; {p_text(p_value)}" for *interval, p_value in numbers]
        wide = terms.select("strategy", Term="term", cell=pl.Series(cells)).pivot("strategy", values="cell")
        title = f"{self.settings['formula']}, under each strategy"
        return Summary(title, self.notes, {"Estimate (95% interval); p-value": wide})

    def figures(self) -> dict[str, Figure]:
        """The figures, by title."""
        from ..figures.estimates import forest_plot

        rows = _of_interest(self.table).with_columns(panel="term", label="strategy", series=pl.lit(""))
        return {"Estimates under each strategy": forest_plot(rows, "Estimate and 95% interval", 0)}


@dataclass(frozen=True, repr=False, eq=False)
class ShiftSensitivity(_Refits):
    """One model with imputed values shifted. `table` has the rows of `Pooled.table` for each `shift`."""

    def summary(self) -> Summary:
        title = f"{self.settings['formula']}, with the imputed {self.settings['variable']} shifted"
        rows = _of_interest(self.table).select("term", "shift", "estimate", "ci_low", "ci_high", "p_value")
        return Summary(title, self.notes, {"Estimates": rows.sort("term", "shift")})

    def figures(self) -> dict[str, Figure]:
        """The figures, by title."""
        from ..figures.estimates import curve_plot

        rows = _of_interest(self.table).with_columns(panel="term", x="shift", series=pl.lit(""))
        label = f"Amount added to the imputed {self.settings['variable']}"
        return {"Estimates at each shift": curve_plot(rows, label, "Estimate and 95% interval", 0)}


def _of_interest(table: pl.DataFrame) -> pl.DataFrame:
    """Without the intercept, unless the model has nothing else."""
    rest = table.filter(pl.col("term") != "Intercept")
    return rest if rest.height else table


def _stacked(fits: Mapping[Any, Pooled], column: str) -> pl.DataFrame:
    tables = [fit.table.select(pl.lit(key).alias(column), pl.all()) for key, fit in fits.items()]
    return pl.concat(tables, how="vertical_relaxed")


def compare_strategies(
    imputations: Mapping[str, Imputed], formula: str, m: int = 20, progress: Progress = True, **pooling: Any
) -> StrategyComparison:
    """Pool one model under each imputation, and fit it to the complete cases.

    Parameters
    ----------
    imputations : dict of str to Imputed
        Imputations of the same table, by name.
    formula, m, **pooling
        As in `pool`.

    Examples
    --------
    >>> import relate_harmonize as rh
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 100))
    >>> cohorts = Cohorts.from_frame(pl.DataFrame({"x": [*x[:80], *[None] * 20], "y": x + noise}))
    >>> compared = compare_strategies({"forest": rh.impute(cohorts)}, "y ~ x", m=3)
    >>> compared.table.filter(term="x")["strategy"].to_list()
    ['forest', 'complete cases']
    """
    cohorts = _shared_table(imputations)
    pooling["progress"] = progress
    fits = {str(name): pool(imputed, formula, m, **pooling) for name, imputed in imputations.items()}
    notes = []
    pooling.pop("shift", None)
    try:
        fits[COMPLETE_CASES] = pool(cohorts, formula, **pooling)
    except HarmonizeError as error:
        notes.append(f"The complete cases could not be analysed. {error}")
    table = _stacked(fits, "strategy")
    sides = _of_interest(table).group_by("term", maintain_order=True).agg(SIDE.n_unique().alias("sides"))
    unsettled = sides.filter(pl.col("sides") > 1)["term"]
    verdict = (
        f"The conclusion at the 5% level depends on the strategy for {listing(unsettled)}."
        if unsettled.len()
        else "Every strategy leads to the same conclusions at the 5% level."
    )
    settings = dict(next(iter(fits.values())).settings)
    settings["imputation"] = {str(name): dict(each.settings) for name, each in imputations.items()}
    return StrategyComparison(cohorts, settings, table, (verdict, *notes, *_fit_notes(fits)))


def _shared_table(imputations: Mapping[str, Imputed]) -> Cohorts:
    if not isinstance(imputations, Mapping) or not imputations or {COMPLETE_CASES, "Term"} & set(imputations):
        raise HarmonizeError(
            "Give the imputations by name, such as {'pooled': rh.impute(cohorts)}. "
            "The complete cases are added for you."
        )
    tables = []
    for name, imputed in imputations.items():
        require_imputed(imputed, "compare_strategies")
        tables.append(imputed.cohorts)
        if not tables[-1].frame.equals(tables[0].frame):
            raise HarmonizeError(f"{name!r} imputed another table than the first. Impute the same Cohorts.")
    return tables[0]


def _fit_notes(fits: Mapping[str, Pooled]) -> Iterator[str]:
    """Each note once, with the strategies that it concerns."""
    for note in dict.fromkeys(note for fit in fits.values() for note in fit.notes):
        names = [name for name, fit in fits.items() if note in fit.notes]
        yield note if len(names) == len(fits) else f"{listing(names)}: {note}"


def shift_sensitivity(
    imputed: Imputed,
    formula: str,
    variable: str,
    shifts: Sequence[float] | None = None,
    m: int = 20,
    progress: Progress = True,
    **pooling: Any,
) -> ShiftSensitivity:
    """Pool a model as if the unmeasured values were higher or lower than imputed, and find what changes.

    Parameters
    ----------
    imputed : Imputed
    variable : str
        The number whose imputed cells are shifted.
    shifts : list of float, optional
        Amounts in the variable's units. By default a quarter, a half and one observed SD, up and down.
    formula, m, **pooling
        As in `pool`.

    Examples
    --------
    >>> import relate_harmonize as rh
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 100))
    >>> df = pl.DataFrame({"x": x, "y": [*(x + noise)[:80], *[None] * 20]})
    >>> shifted = shift_sensitivity(rh.impute(Cohorts.from_frame(df)), "y ~ x", "y", [1], m=3)
    >>> shifted.notes[0]
    "No conclusion at the 5% level changes for shifts of 'y' from 0 to 1."
    """
    require_imputed(imputed, "shift_sensitivity")
    cohorts = imputed.cohorts
    numbers = [name for name, each in cohorts.variables.items() if each.is_number]
    require_known(
        [variable], [name for name in numbers if sources(imputed, name)["imputed"].any()], "imputed number"
    )
    sd = float(np.nanstd(cohorts.matrix([variable])))
    amounts = [float(f"{k * sd:.2g}") for k in USUAL_SHIFTS] if shifts is None else as_list(shifts)
    if not amounts or not all(isinstance(amount, Real) and np.isfinite(float(amount)) for amount in amounts):
        raise HarmonizeError(f"shifts is {shifts!r}. Give amounts in the variable's units, such as [-2, 2].")
    fits = {
        amount: pool(imputed, formula, m, shift={variable: amount}, progress=progress, **pooling)
        for amount in sorted({0.0, *map(float, amounts)})
    }
    table = _stacked(fits, "shift")
    settings = {**fits[0].settings, "variable": variable, "shift": list(fits)}
    return ShiftSensitivity(cohorts, settings, table, (*_tipping_points(table, variable), *fits[0].notes))


def _tipping_points(table: pl.DataFrame, variable: str) -> Iterator[str]:
    unshifted = pl.col("shift") == 0
    terms = _of_interest(table)
    tipped = terms.filter(SIDE.filter(unshifted).first().over("term") != SIDE).sort(
        pl.col("shift").abs(), "shift"
    )
    for term, shift in tipped.unique("term", keep="first", maintain_order=True)["term", "shift"].iter_rows():
        yield f"The conclusion on {term} at the 5% level changes once {variable!r} is shifted by {shift:g}."
    if tipped.is_empty():
        low, high = table["shift"][0], table["shift"][-1]
        yield f"No conclusion at the 5% level changes for shifts of {variable!r} from {low:g} to {high:g}."
    moved = (pl.col("estimate") - pl.col("estimate").first()).abs() / pl.col("std_error")
    if not terms.select((moved.over("term") > 1e-6).any()).item():
        yield (
            "The shifts moved no estimate. Either the model does not use the variable, or only whole studies "
            "were imputed and the adjustment for study absorbs the shift. This does not test their slopes."
        )
