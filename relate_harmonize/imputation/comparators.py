"""Best guesses by the methods that are there to compare with, and their errors on hidden values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import mode

from ..support.progress import Advance, Progress, tracking
from ..support.threads import thread_map
from . import missforest
from .block import Block
from .chains import SAMPLERS, chain
from .expectations import FEWEST_SCORED, Score, Scores, loss
from .planning import fill_order
from .problem import Fill, Problem
from .settings import Settings

CHAINS_AVERAGED = 5
PEOPLE_HIDDEN = 0.25
CELLS_HIDDEN = 0.1


def best_guesses(
    blocks: Sequence[Block], settings: Settings, threads: int | None, progress: Progress
) -> list[tuple[int, Fill]]:
    method = {"missforest": missforest.published, "pypi_missforest": missforest.from_pypi}.get(
        settings.method
    )
    steps = [
        len(fill_order(b)) * (settings.sweeps or missforest.SWEEPS) if method else CHAINS_AVERAGED
        for b in blocks
    ]
    with tracking(progress, sum(steps), "Imputing") as advance:
        fills = [(method or _mean_of_chains)(block, settings, threads, advance) for block in blocks]
    return [(part, fill) for part, found in enumerate(fills) for fill in found]


def _mean_of_chains(block: Block, settings: Settings, threads: int | None, advance: Advance) -> list[Fill]:
    def run(number: int) -> list[Fill]:
        fills = chain(
            block,
            SAMPLERS[settings.method],
            settings,
            np.random.default_rng([settings.seed, number]),
            advance,
        )
        advance()
        return fills

    merged = []
    for fills in zip(*thread_map(run, range(CHAINS_AVERAGED), threads), strict=True):
        column, draws = block.columns[fills[0].column], np.array([fill.values for fill in fills])
        guess = mode(draws).mode if column.variable.is_category else column.domain.snap(draws.mean(axis=0))
        merged.append(fills[0]._replace(values=guess))
    return merged


def hold_out_scores(problem: Problem) -> Scores:
    """Run the method once more, on a copy with known values hidden the way that the real gaps lie."""
    rng = np.random.default_rng([problem.settings.seed, 1])
    trials = [_hide(block, rng) for block in problem.blocks]
    scores = {}
    for part, (j, rows, values) in best_guesses(
        [t[0] for t in trials], problem.settings, None, progress=True
    ):
        block, (_, whole, scattered) = problem.blocks[part], trials[part]
        guesses, collected = np.full(len(block.study), np.nan), block.collected()[j]
        guesses[rows] = values
        for study in np.unique(block.study[block.gaps[j]]):
            scored = (scattered if collected[study] else whole)[j]
            own = scored & (block.study == study)
            scored = own if own.sum() >= FEWEST_SCORED else scored
            if scored.any():
                column, y = block.columns[j], block.values[j, scored]
                scores[part, j, int(study)] = Score.of(column, loss(column, guesses[scored], y), y)
    return scores


def _hide(block: Block, rng: np.random.Generator) -> tuple[Block, np.ndarray, np.ndarray]:
    """Some people lose all that a receiving study lacks; the others lose scattered cells."""
    seen, collected, people = ~np.isnan(block.values), block.collected(), block.person[-1] + 1
    lacked = ~collected & collected.any(axis=1, keepdims=True)
    receivers = [study for study in np.unique(block.study) if lacked[:, study].any()]
    whole = np.zeros_like(seen)
    if receivers:
        tested = (rng.random(people) < PEOPLE_HIDDEN)[block.person]
        whole = seen & tested & lacked[:, rng.choice(receivers, people)[block.person]]
    chance = np.array(
        [
            rng.random(people)[block.person] if c.per_person else rng.random(len(block.study))
            for c in block.columns
        ]
    )
    scattered = seen & ~whole & (chance < CELLS_HIDDEN) & block.gaps.any(axis=1, keepdims=True)
    hidden = whole | scattered
    for j, column in enumerate(block.columns):
        for k, other in enumerate(block.columns):
            # What is derived from a hidden value goes with it; a rate also at the person's later visits.
            if k != j and other.name in column.kin and other.variable.derived_from:
                rows = np.flatnonzero(whole[j] | scattered[j])
                hidden[k, block.rows_of_people(rows) if other.variable.rate_of else rows] = True
    values = np.where(hidden, np.nan, block.values)
    return replace(block, values=values, gaps=block.gaps | (hidden & seen), cache={}), whole, scattered
