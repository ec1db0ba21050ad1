"""Metrics from sums, with intervals that count each participant once however often they were tested.

Participants are dealt into fixed blocks, and a trial reports only sums per block. A metric is then
computed on several *views* of those sums at once: all of them, all but each block, and each replicate.
Averages and differences of metrics are taken view by view, which keeps comparisons paired.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from ..cohorts import Variable

BLOCKS = 20
FEW_VALUES = 20
BOUNDS = {
    **dict.fromkeys(("relative_error", "mae", "nrmse", "spread"), (0.0, np.inf)),
    **dict.fromkeys(("misclassification", "coverage", "filled"), (0.0, 1.0)),
    "correlation": (-1.0, 1.0),
}

Sums = dict[str, np.ndarray]


@dataclass
class Tally:
    """The sums of one comparison's replicates so far."""

    by_block: Sums = field(default_factory=dict)
    by_replicate: dict[str, list[float]] = field(default_factory=dict)

    def add(self, sums: Sums) -> None:
        for name, blocks in sums.items():
            self.by_block[name] = self.by_block.get(name, 0) + blocks
            self.by_replicate.setdefault(name, []).append(blocks.sum())

    def views(self) -> Sums:
        return {
            name: np.concatenate([[blocks.sum()], blocks.sum() - blocks, self.by_replicate[name]])
            for name, blocks in self.by_block.items()
        }


def merge(parts: list[Sums]) -> Sums:
    return {name: np.sum([part[name] for part in parts], axis=0) for name in parts[0]}


def interval(views: np.ndarray, metric: str = "") -> dict[str, float]:
    """A metric's estimate and 95% interval.

    The jackknife over blocks gives the variance that comes from who took part, which more replicates
    cannot reduce. The spread between replicates adds that of the random choices, which they can.
    """
    estimate, left_out, replicates = views[0], views[1 : 1 + BLOCKS], views[1 + BLOCKS :]
    blocks = np.count_nonzero(left_out != estimate)
    margin = np.nan
    if blocks > 1:
        replicates = replicates[np.isfinite(replicates)]
        chance = replicates.var(ddof=1) / len(replicates) if len(replicates) > 1 else 0
        margin = stdtrit(blocks - 1, 0.975) * np.sqrt((BLOCKS - 1) * left_out.var() + chance)
    low, high = np.clip([estimate - margin, estimate + margin], *BOUNDS.get(metric, (-np.inf, np.inf)))
    return {"estimate": float(estimate), "ci_low": float(low), "ci_high": float(high)}


def baseline_guess(variable: Variable, donors: np.ndarray) -> float:
    """What one would fill in knowing nothing of the participant: the donors' mean or commonest level."""
    values, counts = np.unique(donors, return_counts=True)
    if variable.is_category:
        return values[counts.argmax()]
    # Imputation fills such a number only with values that it can take, and so must its rival.
    return values[np.abs(values - donors.mean()).argmin()] if len(values) <= FEW_VALUES else donors.mean()


def cell_sums(
    variable: Variable,
    truth: np.ndarray,
    guess: np.ndarray,
    draws: np.ndarray,
    baseline: float,
    block: np.ndarray,
) -> Sums:
    """The sums behind every metric. `draws` has a row per draw; a cell that stayed empty is NaN."""

    def loss(values: np.ndarray | float) -> np.ndarray:
        return np.not_equal(values, truth) if variable.is_category else (values - truth) ** 2

    filled = ~np.isnan(guess) & ~np.isnan(draws).any(axis=0)
    # An empty cell costs what the baseline costs, so no strategy gains by skipping the hard cells.
    every = {
        "cells": np.ones(len(truth)),
        "loss": loss(np.where(filled, guess, baseline)),
        "base": loss(baseline),
    }
    terms = {
        "n": filled,
        "absolute": np.abs(guess - truth),
        "squared": (guess - truth) ** 2,
        "wrong": guess != truth,
        **_moments(truth, guess),
    }
    if len(draws):
        terms |= {"d": draws.mean(axis=0), "dd": (draws**2).mean(axis=0), "covered": _covered(truth, draws)}
    return _by_block(every, block) | _by_block(terms, block, filled)


def _covered(truth: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The chance that the truth is neither first nor last among the draws, with ties broken at random."""
    first, last = (draws >= truth).all(axis=0), (draws <= truth).all(axis=0)
    return 1 - (first.astype(int) + last) / (1 + (draws == truth).sum(axis=0))


def expected_coverage(draws: int) -> float:
    """How often a true value lies between the lowest and highest draw when it is just like one of them."""
    return (draws - 1) / (draws + 1)


def _moments(x: np.ndarray, y: np.ndarray) -> Sums:
    return {"x": x, "y": y, "xx": x * x, "yy": y * y, "xy": x * y}


def _by_block(terms: Sums, block: np.ndarray, counted: np.ndarray | bool = True) -> Sums:
    return {name: np.bincount(block, np.where(counted, term, 0), BLOCKS) for name, term in terms.items()}


def _scatter(sums: Sums, a: str, b: str) -> np.ndarray:
    """The sum of products about the means, taken as zero where only rounding error is left."""
    scatter = sums[a + b] - sums[a] * sums[b] / sums["n"]
    return np.where(np.abs(scatter) > 1e-10 * np.abs(sums[a + b]), scatter, 0)


def metrics(sums: Sums, variable: Variable, sd: float) -> dict[str, np.ndarray]:
    """The metrics that suit the variable's type, from the sums of standardized values."""
    n, ratio = sums["n"], sums["loss"] / sums["base"]
    found = {"relative_error": ratio if variable.is_category else np.sqrt(ratio), "filled": n / sums["cells"]}
    if variable.is_category:
        found["misclassification"] = sums["wrong"] / n
    if variable.type != "nominal":
        found["mae"] = sd * sums["absolute"] / n
        found["nrmse"] = np.sqrt(sums["squared"] / n)
        spreads = _scatter(sums, "x", "x") * _scatter(sums, "y", "y")
        found["correlation"] = _scatter(sums, "x", "y") / np.sqrt(spreads)
    if "d" in sums and (variable.type != "nominal" or len(variable.levels) == 2):
        found["standardized_bias"] = (sums["d"] - sums["x"]) / n
        found["bias"] = sd * found["standardized_bias"]
        found["spread"] = np.sqrt(_scatter(sums, "d", "d") / _scatter(sums, "x", "x"))
        found["coverage"] = sums["covered"] / n
    return found


def slope_sums(tables: list[np.ndarray], block: np.ndarray) -> Sums:
    """The sums for a regression of the first column on the second, over the complete rows of all tables."""
    y, x = np.concatenate(tables).T
    complete = ~np.isnan(x + y)
    return _by_block({"n": complete, **_moments(x, y)}, np.tile(block, len(tables)), complete)


def slope(sums: Sums) -> np.ndarray:
    return _scatter(sums, "x", "y") / _scatter(sums, "x", "x")
