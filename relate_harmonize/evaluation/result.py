"""`Evaluation`: its tables, summary and figures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from ..cohorts import Cohorts
from ..figures.printing import interval_text
from ..support.display import Summarized, Summary
from .scores import expected_coverage
from .strategies import COMPLETE_CASES
from .tables import CONDITIONS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN = ("mae", "nrmse", "correlation", "misclassification", "bias", "spread", "coverage")
RELATIVE_ERROR = "Error relative to the baseline"
HIDDEN = "Hidden (%)"
WORDING = {
    "study": "{}",
    "donors": "from {}",
    "mechanism": "{}",
    "strategy": "{}",
    "hidden": "{} hidden",
    "hidden_share": "{:.0%} hidden",
    "donor_share": "{:.0%} of donors",
    "size": "n = {:,}",
}


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Summarized):
    """How well hidden values were recovered. Every interval is a 95% interval.

    Attributes
    ----------
    recommendation : tuple of str
        Which strategy to use, and which variables not to impute.
    verdicts : polars.DataFrame
        A verdict and its reason for each variable, under the best strategy.
    overall, ranks : polars.DataFrame
        The strategies in order of relative error: over everything, and in each condition.
    metrics : polars.DataFrame
        A row per variable, condition, strategy and metric, with `estimate`, `ci_low` and `ci_high`.
    relations : polars.DataFrame
        The bias in the slope of each known relation.
    """

    cohorts: Cohorts
    settings: Mapping[str, Any]
    recommendation: tuple[str, ...]
    verdicts: pl.DataFrame
    overall: pl.DataFrame
    ranks: pl.DataFrame
    metrics: pl.DataFrame
    relations: pl.DataFrame

    def summary(self) -> Summary:
        best = self.overall["strategy"][0]
        tables = {"Variables": self.verdicts}
        if self.overall.height > 1:
            tables["Strategies"] = self.overall
        tables[f"Accuracy of {best!r}, with 95% intervals"] = _wide(self.metrics.filter(strategy=best))
        if self.relations.height:
            tables["Bias in the slope of known relations"] = _varying_only(self.relations)
        design = "across studies" if self.settings["design"] == "across" else "by mechanism of missingness"
        return Summary(f"Evaluation {design}", [*self.recommendation, *self._reading_notes()], tables)

    def _reading_notes(self) -> Iterator[str]:
        if draws := self.settings["draws"]:
            yield (
                f"Bias, spread and coverage come from {draws} draws. Coverage is the share of true values "
                f"within the draws' range; ideally it is {expected_coverage(draws):.2f}, and the spread is 1."
            )
            if any("missforest" in each["method"] for each in self.settings["strategies"].values()):
                yield "missForest makes no draws of its own: the default method draws for it."
        if driver := self.settings.get("driver"):
            yield f"Under MAR, rows with a high {driver} lose more values, and {driver} itself is kept."

    def figures(self) -> dict[str, Figure]:
        """The figures, by title."""
        from ..figures.estimates import curve_plot, forest_plot, rank_plot

        def laid_out(table: pl.DataFrame, subject: pl.Expr) -> pl.DataFrame:
            # A strategy keeps its colour from one figure to the next.
            order = pl.Enum([*self.settings["strategies"], COMPLETE_CASES])
            return _laid_out(table.sort(pl.col("strategy").cast(order), maintain_order=True), subject)

        def plot(table: pl.DataFrame, label: str, reference: float | None) -> Figure:
            if table["x"].n_unique() == 1:
                return forest_plot(table, label, reference)
            return curve_plot(table, HIDDEN, label, reference)

        figures = {}
        if self.settings["design"] == "across":
            for metric, title, label, reference in (
                ("relative_error", "Error of the imputed values", RELATIVE_ERROR, 1),
                ("correlation", "Agreement with the true values", "Correlation", None),
            ):
                if (rows := self.metrics.filter(metric=metric)).height:
                    figures[title] = plot(laid_out(rows, pl.col("variable")), label, reference)
        else:
            ranks = laid_out(self.ranks.rename({"relative_error": "estimate"}), pl.lit(""))
            figures["Error of the imputed values"] = plot(ranks, RELATIVE_ERROR, 1)
            if self.overall.height > 1 and ranks["x"].n_unique() > 1:
                figures["Rank of each strategy"] = rank_plot(ranks, HIDDEN)
        if self.relations.height:
            relation = pl.format("{} on {}", "outcome", "predictor")
            biases = laid_out(self.relations.rename({"bias": "estimate"}), relation)
            figures["Bias in known relations"] = plot(biases, "Bias in the slope", 0)
        return figures


def _laid_out(table: pl.DataFrame, subject: pl.Expr) -> pl.DataFrame:
    """Name each row's panel, label and series. Curves over the hidden share need a panel per place."""
    place = "study" if "study" in table else "mechanism"

    def words(*columns: str) -> pl.Series:
        varying = [c for c in columns if c in table and (c == place or table[c].n_unique() > 1)]
        parts = [[WORDING[column].format(value) for value in table[column]] for column in varying]
        return pl.Series([", ".join(row) for row in zip(*parts, strict=True)] or [""] * table.height)

    label = words(place, "size", *(["hidden"] if place == "study" else []))
    curves = table["hidden_share"].n_unique() > 1
    return table.with_columns(
        panel=pl.concat_str(subject, label, separator=", ").str.strip_chars(", ") if curves else subject,
        label=label,
        series=words("strategy", "donors", "donor_share"),
        x=100 * pl.col("hidden_share"),
    )


def _varying_only(table: pl.DataFrame) -> pl.DataFrame:
    return table.drop(name for name in CONDITIONS if name in table and table[name].n_unique() == 1)


def _wide(metrics: pl.DataFrame) -> pl.DataFrame:
    """A column of text for each metric."""
    shown = metrics.filter(pl.col("metric").is_in(SHOWN))
    text = [interval_text(*row) for row in shown.select("estimate", "ci_low", "ci_high").iter_rows()]
    cells = _varying_only(shown).drop("strategy", "estimate", "ci_low", "ci_high", "cells")
    wide = cells.with_columns(text=pl.Series(text)).pivot("metric", values="text")
    wide = wide.sort(
        pl.col("variable").cast(pl.Enum(wide["variable"].unique(maintain_order=True))), maintain_order=True
    )
    return wide.select(pl.exclude(SHOWN), *(metric for metric in SHOWN if metric in wide))
