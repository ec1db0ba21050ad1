"""The table of errors to expect, with the reasons to be careful."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..support.errors import listing
from .block import Block, Column, run_starts
from .planning import candidates
from .problem import Problem

FEWEST_SCORED = 20
FEW_DONORS = 30
MOSTLY_MISSING = 0.4
RANGES_CHECKED = 8
NOTABLE_ASSOCIATION = 0.1
SHARE_OUTSIDE = 0.05

SCHEMA = pl.Schema(
    {
        "variable": pl.String(),
        "study": pl.String(),
        "stratum": pl.String(),
        "gap": pl.String(),
        "cells": pl.Int64(),
        "metric": pl.String(),
        "error": pl.Float64(),
        "baseline": pl.Float64(),
        "flags": pl.List(pl.String),
        "donors": pl.List(pl.String),
        "donor_participants": pl.Int64(),
        "predictors": pl.List(pl.String),
    }
)


class Score(NamedTuple):
    error: float | None
    baseline: float | None
    predictors: Sequence[int] | None = None

    @classmethod
    def of(
        cls,
        column: Column,
        expected: float,
        y: np.ndarray,
        between: float = 0,
        predictors: Sequence[int] | None = None,
    ) -> "Score":
        """From a mean `loss` on the values `y`, beside always guessing their mean or commonest class."""
        if len(y) < 2:
            return cls(None, None, predictors)
        if column.variable.is_category:
            return cls(expected, 1 - np.bincount(y.astype(np.int64)).max() / len(y), predictors)
        error, baseline = np.sqrt(np.array([expected, y.var(ddof=1)]) + between) / column.scale
        return cls(error, baseline, predictors)


Scores = dict[tuple[int, int, int], Score]
"""By block, column and study."""


def loss(column: Column, guesses: np.ndarray, y: np.ndarray) -> float:
    return float(np.mean(guesses != y if column.variable.is_category else (guesses - y) ** 2))


def error_table(problem: Problem, scores: Scores) -> pl.DataFrame:
    rows = [row for part in range(len(problem.parts)) for row in _rows(problem, part, scores)]
    table = pl.DataFrame(rows, schema=SCHEMA).sort(
        pl.col("variable").cast(pl.Enum(problem.targets)),
        pl.col("study").cast(pl.Enum(problem.cohorts.studies)),
        maintain_order=True,
    )
    return table if problem.settings.within not in (None, "study") else table.drop("stratum")


def _rows(problem: Problem, part: int, scores: Scores) -> Iterator[dict[str, Any]]:
    block, within = problem.blocks[part], problem.settings.within
    stratum = within and problem.cohorts.frame[within][int(problem.cohorts.order[problem.parts[part][0]])]
    collected, names = block.collected(), [column.name for column in block.columns]
    for j, column in enumerate(block.columns):
        if column.name not in problem.targets or not block.gaps[j].any():
            continue
        known, usable = block.known_rows(j), candidates(block, j)
        donors = [problem.studies[study] for study in np.flatnonzero(collected[j])]
        people = int(run_starts(block.person[known]).sum())
        limits = _limits(block, j, known, usable)
        for study in np.flatnonzero(np.bincount(block.study[block.gaps[j]])).tolist():
            rows = block.rows_of_study(study)
            gaps = rows.start + np.flatnonzero(block.gaps[j, rows])
            seen = np.count_nonzero(~np.isnan(block.values[j, rows]))
            score = scores.get((part, j, study), Score(None, None))
            used = (
                [k for k in usable if collected[k, study]] if score.predictors is None else score.predictors
            )
            apart = [
                names[k]
                for k in np.flatnonzero(collected[:, study] & (block.pairs[j] == 0))
                if names[k] not in column.kin
            ]
            outside = [names[k] for k in limits if _is_outside(block.values[k, gaps], *limits[k], people)]
            flags = {
                "one donor study": not seen and len(donors) == 1,
                f"under {FEW_DONORS} donors": people < FEW_DONORS,
                f"over {MOSTLY_MISSING:.0%} missing": seen
                and len(gaps) > MOSTLY_MISSING * (len(gaps) + seen),
                "no predictor": not used,
                f"outside the donors' range of {listing(outside)}": outside,
                f"never observed with {listing(apart)}": apart,
            }
            yield {
                "variable": column.name,
                "study": problem.studies[study],
                "stratum": None if stratum is None else str(stratum),
                "gap": "scattered" if seen else "whole study",
                "cells": len(gaps),
                "metric": "misclassification" if column.variable.is_category else "nrmse",
                "error": score.error,
                "baseline": score.baseline,
                "flags": [flag for flag, raised in flags.items() if raised] if people else ["no donor"],
                "donors": donors,
                "donor_participants": people,
                "predictors": [names[k] for k in used],
            }


def _limits(block: Block, j: int, known: np.ndarray, usable: Sequence[int]) -> dict[int, tuple[float, float]]:
    """The donors' range of the predictors that matter most."""
    ranged = [
        k
        for k in usable
        if not block.columns[k].is_nominal and block.associations[j, k] > NOTABLE_ASSOCIATION
    ]
    values = {k: block.values[k, known] for k in ranged[:RANGES_CHECKED]}
    return {k: (np.fmin.reduce(x), np.fmax.reduce(x)) for k, x in values.items()}


def _is_outside(values: np.ndarray, low: float, high: float, donors: int) -> bool:
    """Whether more receivers lie outside than the 2 in `donors` + 1 that chance puts there."""
    outside = np.count_nonzero((values < low) | (values > high))
    return bool(outside > 1 + (SHARE_OUTSIDE + 4 / (donors + 1)) * np.count_nonzero(~np.isnan(values)))
