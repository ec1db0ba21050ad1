"""The default method: one pass of study-aware models, each scored on people whom it did not see."""

from zlib import crc32

import numpy as np

from ..support.progress import Advance, Progress, tracking
from ..support.threads import thread_map
from .blending import Effort
from .block import Block
from .expectations import Scores
from .model import HeldOut, Model
from .planning import Task, fill_order, plan
from .problem import Fill, Problem
from .scoring import scores
from .settings import Settings

TREES = 100
TRIAL_TREES = 30


def best_guesses(
    problem: Problem, threads: int | None, progress: Progress
) -> tuple[list[tuple[int, Fill]], Scores]:
    jobs = []
    for part, block in enumerate(problem.blocks):
        collected = block.collected()
        jobs += [(part, task, collected) for j in fill_order(block) for task in plan(block, j, collected)]

    with tracking(progress, len(jobs), "Imputing") as advance:

        def run(job: tuple[int, Task, np.ndarray]) -> tuple[tuple[int, Fill], Scores]:
            part, task, collected = job
            block = problem.blocks[part]
            model, held_out = fit(block, task, problem.settings, advance)
            rows = task.rows(block)
            found = scores(block, task, model, held_out, collected)
            scored = {(part, task.target, study): score for study, score in found}
            fill = Fill(task.target, rows, model.fill(block, rows, advance))
            advance()
            return (part, fill), scored

        done = thread_map(run, jobs, threads)
    return [fill for fill, _ in done], {key: score for _, scored in done for key, score in scored.items()}


def fit(block: Block, task: Task, settings: Settings, advance: Advance) -> tuple[Model, HeldOut]:
    # Seeded by name, so that a variable's values do not depend on which others are filled.
    rng = np.random.default_rng(
        [settings.seed, crc32(block.columns[task.target].name.encode()), task.receivers[0]]
    )
    trees = settings.trees or TREES
    return Model.fit(block, task, Effort(rng, advance, trees, min(trees, TRIAL_TREES)))
