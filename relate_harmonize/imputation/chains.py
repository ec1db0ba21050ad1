"""Draws by chained equations. One chain serves every method; they differ in how one variable is drawn."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..support.progress import Advance
from .blending import Effort
from .block import Block
from .missforest import plain_forest
from .model import Model, is_class
from .planning import MOST_MODELS, MOST_PREDICTORS, candidates, fill_order, plan
from .problem import Fill
from .settings import Settings

TREES = 10
FULL_TREES = 30
ROWS_PER_TREE = 3000
MATCHED_DONORS = 5

Step = Callable[[Block, int, Effort], Iterable[tuple[np.ndarray, np.ndarray]]]
"""Draws one column's gaps from the block as it now stands, and gives rows with their values."""


def _study_aware(block: Block, j: int, effort: Effort) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    """What was drawn earlier counts as collected, so variables that are missing together stay associated."""
    collected, as_class = block.collected(), is_class(block.columns[j], drawing=True)
    if as_class:
        # Odds that count on a predictor are too sure where it is missing along with the target.
        seen = ~np.isnan(block.values)
        collected[seen[:, block.gaps[j]].mean(axis=1) < seen[:, block.known_rows(j)].mean(axis=1) / 4] = False
    for task in plan(block, j, collected, MOST_MODELS if effort.final or as_class else 1):
        model, rows = Model.fit(block, task, effort, drawing=True)[0], task.rows(block)
        yield rows, model.fill(block, rows, effort.advance, effort.rng)


def _forest_donor(block: Block, j: int, effort: Effort) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    """MICErf: the value of a donor who shares a leaf with the receiver."""
    known, rows, used = block.known_rows(j), np.flatnonzero(block.gaps[j]), candidates(block, j)
    seed = int(effort.rng.integers(2**62))
    forest, x = plain_forest(block, j, used, known, trees=effort.trial_trees, seed=seed)
    yield rows, forest.y[forest.neighbours(x, effort.rng)]


def _matched_donor(block: Block, j: int, effort: Effort) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    """Predictive mean matching, of type 1. A nominal variable has no mean to match, so a forest draws it."""
    from scipy.spatial import KDTree

    if block.columns[j].is_nominal and len(block.columns[j].variable.levels) > 2:
        yield from _forest_donor(block, j, effort)
        return
    known, rows, rng = block.known_rows(j), np.flatnonzero(block.gaps[j]), effort.rng
    inputs = [at for k in candidates(block, j)[:MOST_PREDICTORS] for at in block.inputs_of[k]]
    x, y = (
        np.column_stack([np.ones(len(block.study)), np.nan_to_num(block.inputs[:, inputs])]),
        block.values[j, known],
    )
    covariance = np.linalg.inv(x[known].T @ x[known] + 1e-5 * len(known) * np.eye(x.shape[1]))
    fitted = covariance @ x[known].T @ (y - y.mean())
    predicted = x[known] @ fitted
    spread = np.sqrt(((y - y.mean() - predicted) ** 2).sum() / rng.chisquare(max(len(known) - x.shape[1], 1)))
    drawn = fitted + spread * np.linalg.cholesky((covariance + covariance.T) / 2) @ rng.normal(
        size=x.shape[1]
    )
    ranks = np.arange(min(MATCHED_DONORS, len(known))) + 1
    nearest = KDTree(predicted[:, None]).query((x[rows] @ drawn)[:, None], k=ranks)[1]
    chosen = predicted[nearest[np.arange(len(rows)), rng.integers(len(ranks), size=len(rows))]]
    # Any donor with that same prediction will do; otherwise ties would hand everyone the same five.
    order = np.argsort(predicted, kind="stable")
    first, last = (
        np.searchsorted(predicted[order], chosen),
        np.searchsorted(predicted[order], chosen, "right"),
    )
    yield rows, y[order[rng.integers(first, last)]]


class Sampler(NamedTuple):
    step: Step
    sweeps: int
    random_start: bool


SAMPLERS = {
    "default": Sampler(_study_aware, 2, random_start=False),
    "mice": Sampler(_forest_donor, 5, random_start=True),
    "pmm": Sampler(_matched_donor, 5, random_start=True),
}


def chain(
    block: Block, sampler: Sampler, settings: Settings, rng: np.random.Generator, advance: Advance
) -> list[Fill]:
    """One completed copy of the block's gaps."""
    order, block = fill_order(block), block.working_copy()
    gaps = {j: np.flatnonzero(block.gaps[j]) for j in order}
    if sampler.random_start:
        for j, rows in gaps.items():
            block.write(j, rows, rng.choice(block.values[j, block.known_rows(j)], len(rows)))
    effort = Effort(rng, advance, settings.trees or FULL_TREES, settings.trees or TREES, ROWS_PER_TREE)
    # With one variable to fill, nothing that its model reads can change between sweeps.
    for left in reversed(range((settings.sweeps or sampler.sweeps) if len(order) > 1 else 1)):
        effort = replace(effort, final=not left)
        for j in order:
            advance(0)
            for rows, values in list(sampler.step(block, j, effort)):
                block.write(j, rows, block.one_per_person(j, rows, values))
    return [Fill(j, rows, block.values[j, rows]) for j, rows in gaps.items()]
