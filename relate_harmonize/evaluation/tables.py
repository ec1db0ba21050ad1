"""From the replicates' sums to the tables of an evaluation."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from .designs import OTHER_STUDIES, SAME_STUDY
from .replicates import TRUTH, Experiment, Key
from .scores import Sums, Tally, expected_coverage, interval, merge, metrics, slope

CONDITIONS = ("mechanism", "hidden_share", "donor_share", "size")
COVERAGE_SHORTFALL = 0.8

Record = tuple[dict[str, Any], Sums]


def _frame(rows: Iterable[dict[str, Any]]) -> pl.DataFrame:
    """A table with null wherever a metric is undefined."""
    number = pl.selectors.float()
    return pl.DataFrame(list(rows), infer_schema_length=None).with_columns(
        pl.when(number.is_finite()).then(number)
    )


def _grouped(records: Iterable[Record], columns: Sequence[str]) -> dict[Key, list[Record]]:
    groups = defaultdict(list)
    for labels, sums in records:
        groups[tuple((column, labels[column]) for column in columns if column in labels)].append(
            (labels, sums)
        )
    return groups


class Tables:
    """The tallies of a finished experiment, and each table that they give."""

    def __init__(self, experiment: Experiment, tallies: Mapping[Key, Tally]) -> None:
        self.experiment = experiment
        self.errors = [
            (dict(key), tally.views()) for key, tally in tallies.items() if "variable" in dict(key)
        ]
        self.slopes = {key: tally.views() for key, tally in tallies.items() if "outcome" in dict(key)}
        # Donors of the same study are only the yardstick, except where no other study has the variable.
        transferred = {
            labels["variable"] for labels, _ in self.errors if labels.get("donors") == OTHER_STUDIES
        }
        self.judged = [
            (labels, sums)
            for labels, sums in self.errors
            if labels.get("donors") != SAME_STUDY or labels["variable"] not in transferred
        ]

    def _metrics(self, records: list[Record]) -> dict[str, np.ndarray]:
        """The metrics of one variable, over all the cells of these records."""
        name = records[0][0]["variable"]
        sums = merge([sums for _, sums in records])
        return metrics(sums, self.experiment.cohorts.variables[name], self.experiment.scales[name][1])

    def _average(self, records: list[Record], metric: str) -> np.ndarray:
        """A metric's mean over the variables that have it."""
        each = [self._metrics(part).get(metric) for part in _grouped(records, ["variable"]).values()]
        defined = [views for views in each if views is not None and np.isfinite(views[0])]
        return np.mean(defined, axis=0) if defined else np.full_like(records[0][1]["n"], np.nan)

    def metrics(self) -> pl.DataFrame:
        return _frame(
            {**labels, "metric": metric, **interval(views, metric), "cells": int(sums["cells"][0])}
            for labels, sums in self.errors
            for metric, views in self._metrics([(labels, sums)]).items()
        )

    def by_variable(self, columns: Sequence[str], keep: Callable[[dict[str, Any]], bool]) -> pl.DataFrame:
        """Each variable's metrics over the judged cells, apart for each value of `columns`."""
        groups = _grouped([record for record in self.judged if keep(record[0])], ["variable", *columns])
        return _frame(
            {**dict(key), "metric": metric, **interval(views, metric)}
            for key, records in groups.items()
            for metric, views in self._metrics(records).items()
        )

    def ranks(self, columns: Sequence[str] = ()) -> pl.DataFrame:
        """The strategies in order of relative error, for each value of `columns`."""
        rows = []
        for condition, records in _grouped(self.judged, columns).items():
            parts = {key[0][1]: part for key, part in _grouped(records, ["strategy"]).items()}
            errors = {strategy: self._average(part, "relative_error") for strategy, part in parts.items()}
            order = sorted(errors, key=lambda strategy: errors[strategy][0])
            for strategy in order:
                error = errors[strategy]
                behind = interval(error - errors[order[0]])
                rows.append(
                    dict(condition)
                    | {"strategy": strategy, "rank": 1 + sum(int(e[0] < error[0]) for e in errors.values())}
                    | interval(error, "relative_error")
                    | {"clearly_worse": behind["ci_low"] > 0, **self._calibration(parts[strategy])}
                )
        return _frame(rows).rename({"estimate": "relative_error"})

    def _calibration(self, records: list[Record]) -> dict[str, Any]:
        """How much a strategy filled, and whether its draws vary as much as they should."""
        views = {metric: self._average(records, metric) for metric in ("filled", "spread", "coverage")}
        coverage, expected = interval(views["coverage"]), expected_coverage(self.experiment.draws)
        # A coverage of exactly zero has no interval.
        narrow = coverage["estimate"] < COVERAGE_SHORTFALL * expected and not coverage["ci_high"] >= expected
        means = {metric: float(each[0]) for metric, each in views.items()}
        return means | {"too_narrow": narrow if self.experiment.draws else None}

    def relations(self) -> pl.DataFrame:
        """How far each strategy moves the slope of a known relation from its value with nothing hidden."""
        rows, scales = [], self.experiment.scales
        for key, sums in self.slopes.items():
            labels = dict(key)
            if labels["strategy"] != TRUTH:
                units = scales[labels["outcome"]][1] / scales[labels["predictor"]][1]
                truth = units * slope(self.slopes[tuple((labels | {"strategy": TRUTH}).items())])
                rows.append(
                    {**labels, "true_slope": float(truth[0]), **interval(units * slope(sums) - truth)}
                )
        return _frame(rows).rename({"estimate": "bias"}, strict=False)
