"""What a formula can say when an input is only a bound, such as `>1700`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from .formulas import evaluate
from .status import STATUS, Status

# Distances beyond a bound, relative to its size.
STEPS = (1e-9, 0.01, 0.1, 0.5, 1.0, 3.0, 10.0, 1e3, 1e6)


def through_bounds(
    frame: pl.DataFrame, status: Mapping[str, pl.Series], expr: pl.Expr, thresholds: Sequence[float]
) -> tuple[pl.Series, pl.Series]:
    """The formula's values, and a status for the rows that have a censored input.

    The formula is tried at points beyond each bound, including around the `thresholds` that it names. If
    all give one result, that is exact. If all lie on one side of the result at the bound, that is a bound
    in turn. Otherwise the value is missing.
    """
    values = evaluate(frame, expr)
    verdicts = pl.Series(dtype=STATUS).extend_constant(None, frame.height)
    sides = {
        name: (cells == Status.CENSORED_ABOVE.value).cast(pl.Int8)
        - (cells == Status.CENSORED_BELOW.value).cast(pl.Int8)
        for name, cells in status.items()
    }
    censored = pl.DataFrame({name: side for name, side in sides.items() if (side != 0).any()})
    if not censored.width:
        return values, verdicts
    rows = censored.select(pl.any_horizontal(pl.all() != 0)).to_series().arg_true()
    trials = _trials(frame[rows], censored[rows], expr, thresholds)
    exact = pl.all_horizontal(pl.all().eq_missing(pl.first()))
    verdict: Any = pl.when(exact).then(Status.OBSERVED.lit)
    if values.dtype.is_numeric():
        at_bound = pl.lit(values.gather(rows))
        verdict = verdict.when(pl.all_horizontal(pl.all() >= at_bound)).then(Status.CENSORED_ABOVE.lit)
        verdict = verdict.when(pl.all_horizontal(pl.all() <= at_bound)).then(Status.CENSORED_BELOW.lit)
    judged = trials.select(verdict=verdict.otherwise(Status.MISSING.lit), exact=pl.first())
    result = (
        pl.when(pl.col("verdict") == Status.OBSERVED.value)
        .then("exact")
        .when(pl.col("verdict") != Status.MISSING.value)
        .then(values.gather(rows))
    )
    return values.clone().scatter(rows, evaluate(judged, result)), verdicts.scatter(rows, judged["verdict"])


def _trials(
    inputs: pl.DataFrame, sides: pl.DataFrame, expr: pl.Expr, thresholds: Sequence[float]
) -> pl.DataFrame:
    """The formula's results with each censored input moved alone, and with all moved together."""
    points = {side.name: _beyond(inputs[side.name], side, thresholds) for side in sides}
    nearest = inputs.with_columns(column[0] for column in points.values())
    moves = [[point] for column in points.values() for point in column]
    if len(points) > 1:
        moves += [list(together) for together in zip(*points.values(), strict=True)]
    return pl.DataFrame({str(k): evaluate(nearest.with_columns(move), expr) for k, move in enumerate(moves)})


def _beyond(column: pl.Series, sides: pl.Series, thresholds: Sequence[float]) -> list[pl.Series]:
    bound, side = column.cast(pl.Float64).to_numpy(), sides.to_numpy()
    # What lies under a positive limit of detection is still positive.
    shrinks = (side < 0) & (bound > 0)
    size = np.where(bound == 0, 1, np.abs(bound))
    points = [np.where(shrinks, bound / (1 + step), bound + side * size * step) for step in STEPS]
    for threshold in (number * (1 + nudge) for number in thresholds for nudge in (-1e-9, 0, 1e-9)):
        reachable = (side * (threshold - bound) > 0) & ~(shrinks & (threshold <= 0))
        points.append(np.where(reachable, threshold, points[0]))
    return [pl.Series(column.name, point, nan_to_null=True) for point in points]
