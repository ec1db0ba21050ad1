"""The verdict on each variable, and the recommendation in plain words."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from ..cohorts import Cohorts
from ..support.errors import listing
from .designs import SAME_STUDY
from .scores import expected_coverage
from .tables import Tables

IMPUTE, WITH_CARE, DO_NOT, UNCLEAR = "impute", "impute with care", "do not impute", "too few values to tell"
USELESS = 0.95
"""A relative error above this removes under a tenth of the variance that the baseline leaves."""

USEFUL = 0.8
"""A variable is not written off while its interval still reaches down to this relative error."""

NOTABLE_BIAS, LARGE_BIAS = 0.2, 0.5
"""Cohen's small and medium effects, in standard deviations."""


def verdicts(tables: Tables, strategy: str, settings: Mapping[str, Any]) -> pl.DataFrame:
    """Judge each variable under one strategy. MNAR defeats every method, so it counts only on its own."""
    only_mnar = settings.get("mechanisms") == ["MNAR"]

    def counts(labels: dict[str, Any]) -> bool:
        return labels["strategy"] == strategy and (only_mnar or labels.get("mechanism") != "MNAR")

    overall, apart = (
        tables.by_variable(["donors"], counts),
        tables.by_variable(["study", "mechanism"], counts),
    )
    rows = []
    for error in overall.filter(metric="relative_error").iter_rows(named=True):
        name = error["variable"]
        filled = overall.filter(variable=name, metric="filled")["estimate"].item()
        verdict, reason = _judge(error, filled, apart.filter(variable=name, metric="standardized_bias"))
        if error.get("donors") == SAME_STUDY:
            reason += " Too few people elsewhere have it, so its transfer between studies is unchecked."
        rows.append((name, verdict, error["estimate"], error["ci_low"], error["ci_high"], reason))
    numbers = dict.fromkeys(("relative_error", "ci_low", "ci_high"), pl.Float64)
    schema = {"variable": pl.String, "verdict": pl.String, **numbers, "reason": pl.String}
    return pl.DataFrame(rows, schema=schema, orient="row")


def _judge(error: dict[str, Any], filled: float | None, biases: pl.DataFrame) -> tuple[str, str]:
    if not filled:
        return DO_NOT, "This strategy found no donors for it."
    if error["estimate"] is None:
        return UNCLEAR, "Its hidden values hardly vary."
    if error["estimate"] > USELESS and (error["ci_low"] is None or error["ci_low"] > USEFUL):
        return DO_NOT, "It is imputed no better than by the donors' mean or commonest level."
    if error["estimate"] > USELESS or error["ci_high"] is None or error["ci_high"] >= 1:
        return UNCLEAR, "It may or may not beat the donors' mean or commonest level."
    gain = f"Its error is {1 - error['estimate']:.0%} below the baseline's"
    sure = biases.filter(pl.col("ci_low") * pl.col("ci_high") > 0, pl.col("estimate").abs() > NOTABLE_BIAS)
    if sure.is_empty():
        return IMPUTE, f"{gain}."
    worst = sure.sort(pl.col("estimate").abs()).row(-1, named=True)
    place = f"in {worst['study']}" if "study" in worst else f"under {worst['mechanism']}"
    shift = f"{abs(worst['estimate']):.2f} SD too {'high' if worst['estimate'] > 0 else 'low'}"
    large = min(abs(worst["ci_low"]), abs(worst["ci_high"])) > LARGE_BIAS
    return DO_NOT if large else WITH_CARE, f"{gain}, but {place} the imputed values are {shift}."


def recommendation(
    overall: pl.DataFrame, judged: pl.DataFrame, unchecked: list[str], settings: Mapping[str, Any]
) -> Iterator[str]:
    yield from _on_strategies(overall, settings["draws"])
    named = {key[0]: listing(part["variable"], 50) for key, part in judged.group_by("verdict")}
    if DO_NOT in named:
        yield f"Do not impute {named[DO_NOT]}."
    if WITH_CARE in named:
        yield f"Impute {named[WITH_CARE]} with care: the values were shifted, so run a sensitivity analysis."
    if IMPUTE in named:
        yield f"The checks support imputing {named[IMPUTE]}."
    if UNCLEAR in named:
        yield f"There were too few values to judge {named[UNCLEAR]}."
    if unchecked:
        yield f"These also have gaps, and were not checked: {listing(unchecked, 20)}."


def on_scattered_gaps(cohorts: Cohorts, judged: pl.DataFrame) -> Iterator[str]:
    """A study's own donors, and a participant's other visits, make scattered gaps easier to fill."""
    lacking = cohorts.missingness.filter(pl.col("share") == 1)["variable"]
    if names := [
        name for name in judged.filter(pl.col("verdict") != IMPUTE)["variable"] if name not in lacking
    ]:
        yield (
            "These verdicts are for a study that lacks the variable altogether. Every study has some values "
            f"of {listing(names, 20)}; to judge such scattered gaps, evaluate by mechanism."
        )


def on_mnar(tables: Tables, strategy: str) -> Iterator[str]:
    """What it would cost if the gaps hid high values, which no data can rule out."""
    found = tables.by_variable([], lambda row: (row["strategy"], row.get("mechanism")) == (strategy, "MNAR"))
    if found.height and (biases := found.filter(metric="standardized_bias")["estimate"].drop_nulls()).len():
        yield (
            f"Where high values went missing because they were high (MNAR), the imputed values were off by "
            f"{biases.to_numpy().mean():+.2f} SD on average. If that could be so here, run a sensitivity analysis."
        )


def _on_strategies(overall: pl.DataFrame, draws: int) -> Iterator[str]:
    best, rest = overall.row(0, named=True), overall[1:]
    if best["relative_error"] is None:
        return
    error = f"{best['relative_error']:.2f} times that of filling in the donors' mean or commonest level"
    if rest.is_empty():
        yield f"The one strategy tried, {best['strategy']!r}, had an error {error}."
    elif best["relative_error"] > USELESS:
        yield f"No strategy helped much: the lowest error, of {best['strategy']!r}, was {error}."
    else:
        yield f"Use the strategy {best['strategy']!r}. Its error was the lowest, {error}."
        if (close := rest.filter(~pl.col("clearly_worse"))["strategy"]).len():
            yield f"The data cannot tell it from {listing(close)}."
    if best["filled"] < 1:
        yield f"It left {1 - best['filled']:.1%} of the hidden cells empty, for lack of donors."
    if best["too_narrow"]:
        yield (
            f"Its draws held {best['coverage']:.0%} of the true values, not {expected_coverage(draws):.0%}: "
            "intervals pooled from them will be too narrow."
        )
