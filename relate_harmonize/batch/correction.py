"""The correction as two small tables, which can be kept: each variable's target, and each batch's median."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import Any

import polars as pl

from ..cohorts import Cohorts, Status, Step, Variable, ancestors
from ..cohorts.derived import derivation_order, derive
from ..cohorts.status import CENSORED, emptied, marked
from ..support.errors import HarmonizeError, listing

STEP = "centre_batches"
FEWEST_CONTROLS = 2
ROUNDING = 1e-12
TARGETS = {
    "variable": pl.String,
    "unit": pl.String,
    "target": pl.Float64,
    "min": pl.Float64,
    "max": pl.Float64,
}
BATCH_KEY = ["variable", "batch"]


def _cells(cohorts: Cohorts, name: str, rows: pl.Series) -> pl.DataFrame:
    """A variable's values, and as `control` the measured ones among `rows`."""
    values, status = cohorts.frame[name].cast(pl.Float64), cohorts.status[name]
    control = emptied(values, ~rows | (status == Status.IMPUTED.value))
    return pl.DataFrame({"value": values, "control": control, "censored": status.is_in(CENSORED)})


def grand_medians(cohorts: Cohorts, names: Sequence[str], reference: pl.Series) -> pl.DataFrame:
    """What each variable's batches are centred on, and the range of its possible values."""
    rows = []
    for name in names:
        variable, cells = cohorts.variables[name], _cells(cohorts, name, reference)
        # With no declared minimum, a variable that was never negative is taken to be unable to be.
        low = variable.min if variable.min is not None or (cells["value"] < 0).any() else 0
        rows.append((name, variable.unit, cells["control"].median(), low, variable.max))
    return pl.DataFrame(rows, TARGETS, orient="row")


def batch_medians(
    cohorts: Cohorts, names: Sequence[str], batches: pl.Series, controls: pl.Series
) -> pl.DataFrame:
    """Each batch's control median of each variable that it has, or the `problem` with it."""
    count, censored = pl.col("control").count(), (pl.col("censored") & pl.col("control").is_not_null()).sum()
    problem = (
        pl.when(count == 0)
        .then(pl.lit("no control value"))
        .when(count < FEWEST_CONTROLS)
        .then(pl.lit("only one control value"))
        .when(2 * censored >= count)
        .then(pl.lit("half or more of its control values censored"))
    )
    return pl.concat(
        _cells(cohorts, name, controls)
        .with_columns(variable=pl.lit(name), batch=batches)
        .drop_nulls("value")
        .group_by(BATCH_KEY)
        .agg(controls=count.cast(pl.Int64), median=pl.col("control").median(), problem=problem)
        .sort("batch")
        for name in names
    )


def with_corrections(medians: pl.DataFrame, targets: pl.DataFrame, method: str) -> pl.DataFrame:
    """Add what each batch's values are shifted or multiplied by."""
    target, median = pl.col("target"), pl.col("median")
    problem = pl.coalesce(
        "problem",
        pl.when(target.is_null()).then(pl.lit("no reference control in any batch")),
        pl.when(pl.lit(method == "ratio") & ((median <= 0) | (target <= 0))).then(
            pl.lit("a median of 0 or less, which gives no ratio")
        ),
    )
    correction = pl.when(problem.is_null()).then(target / median if method == "ratio" else target - median)
    joined = medians.join(targets["variable", "target"], on="variable", how="left", maintain_order="left")
    return joined.select(*BATCH_KEY, "controls", "median", correction=correction, problem=problem)


def apply_correction(
    cohorts: Cohorts,
    batches: pl.Series,
    controls: pl.Series,
    targets: pl.DataFrame,
    corrections: pl.DataFrame,
    settings: Mapping[str, Any],
) -> Cohorts:
    """Correct the variables in `settings`, set aside what became impossible, and derive the rest again."""
    problems = corrections.drop_nulls("problem").filter(
        pl.col("batch").is_in(batches.unique().implode()), pl.col("variable").is_in(settings["variables"])
    )
    if problems.height and settings["without_controls"] == "stop":
        raise HarmonizeError(
            f"Cannot centre: {_spell(problems)}. Correct the controls, or leave the variable out of "
            'variables=. Or pass without_controls="keep" to leave such values uncorrected, or "set_aside" '
            "to empty them."
        )
    frame, status, variables = cohorts.frame, cohorts.status, dict(cohorts.variables)
    batch, counts = batches.rank("dense") - 1, []
    labels = batches.unique().sort().to_list()
    for name, _, _, *limits in targets.filter(pl.col("variable").is_in(settings["variables"])).iter_rows():
        own = dict(corrections.filter(variable=name)["batch", "correction"].iter_rows())
        amount = pl.Series(map(own.get, labels), dtype=pl.Float64).gather(batch)
        raw = frame[name].cast(pl.Float64)
        centred, impossible = _corrected(raw, amount, limits, settings)
        lost = centred.is_null() & raw.is_not_null()
        frame = frame.with_columns(centred.alias(name))
        status = status.with_columns(marked(status[name], lost, Status.INVALID))
        variables[name] = _as_centred(variables[name], settings["batch"])
        counts.append((name, raw.count(), impossible, raw.filter(amount.is_null()).count()))
    counted = pl.DataFrame(counts, ["variable", "values", "impossible", "without_controls"], orient="row")
    tables = {"targets": targets, "corrections": corrections, "set_aside": counted}
    notes = _notes(cohorts, counted, problems, settings)
    step = Step(STEP, {**settings, "notes": notes}, tables, {"controls": controls.to_frame("control")})
    frame, status = _derive_again(Cohorts(frame, status, variables), cohorts, settings["variables"])
    return cohorts.after(step, frame, status, variables)


def _corrected(
    raw: pl.Series, amount: pl.Series, limits: Sequence[float | None], settings: Mapping[str, Any]
) -> tuple[pl.Series, int]:
    """The corrected values without the impossible ones, and how many those were."""
    low, high = limits
    centred = raw * amount if settings["method"] == "ratio" else raw + amount
    within = centred.clip(-inf if low is None else low, inf if high is None else high)
    # A value shifted exactly onto a limit may miss it by a rounding error.
    impossible = (centred - within).abs() > ROUNDING * raw.abs()
    kept = within.fill_null(raw) if settings["without_controls"] == "keep" else within
    return emptied(kept, impossible), int(impossible.sum())


def _as_centred(variable: Variable, batch: Sequence[str]) -> Variable:
    """It is no longer whole or what its formula gives, and a person's visits may be in different batches."""
    scope = variable.scope if batch == ["study"] else "visit"
    return replace(variable, type="continuous", levels=(), formula=None, scope=scope)


def _derive_again(centred: Cohorts, raw: Cohorts, names: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    frame, status, variables = centred.frame, centred.status, centred.variables
    stale = [name for name in derivation_order(variables) if ancestors(name, variables) & set(names)]
    for name in stale:
        if variables[name].formula:
            # A value that a study gave without the formula's inputs cannot be computed again, and stays.
            without = _cleared(raw.frame, raw.status, name, raw.frame[name].is_not_null())
            computable = derive(*without, raw.variables, [name])[0][name].is_not_null()
            frame, status = _cleared(frame, status, name, computable)
    return derive(frame, status, variables, stale)


def _cleared(
    frame: pl.DataFrame, status: pl.DataFrame, name: str, where: pl.Series
) -> tuple[pl.DataFrame, pl.DataFrame]:
    values, marks = emptied(frame[name], where).alias(name), marked(status[name], where, Status.MISSING)
    return frame.with_columns(values), status.with_columns(marks)


def _spell(problems: pl.DataFrame) -> str:
    by_batch = problems.group_by("batch", "problem", maintain_order=True).agg("variable")
    parts = [
        f"batch {batch!r} has {why} for {listing(names, 4)}"
        for batch, why, names in by_batch.head(4).iter_rows()
    ]
    return "; ".join(parts) + (f"; and {by_batch.height - 4} more" if by_batch.height > 4 else "")


def _notes(
    cohorts: Cohorts, counted: pl.DataFrame, problems: pl.DataFrame, settings: Mapping[str, Any]
) -> list[str]:
    notes = [f"Centred on control medians by {settings['method']}: {listing(counted['variable'], 30)}."]
    numbers = (name for name, v in cohorts.variables.items() if v.is_number and not v.derived_from)
    if others := [name for name in numbers if name not in settings["variables"]]:
        notes.append(f"Numbers left as they were: {listing(others, 30)}.")
    if (lost := counted.filter(pl.col("impossible") > 0)).height:
        each = ", ".join(f"{count:,} of {name}" for name, count in lost["variable", "impossible"].iter_rows())
        notes.append(f"Set aside as invalid, since centring made them impossible: {each}.")
    if problems.height:
        fate = "Left uncorrected" if settings["without_controls"] == "keep" else "Set aside as invalid"
        notes.append(f"{fate}: {_spell(problems)}.")
    return notes
