"""What to fill from what."""

from dataclasses import dataclass

import numpy as np

from .block import Block

MOST_PREDICTORS = 60
MOST_MODELS = 4
FEWEST_SHARED_ROWS = 3


@dataclass(frozen=True)
class Task:
    """One model: it fills `target` in the `receivers`, which are study numbers, from these columns."""

    target: int
    predictors: tuple[int, ...]
    receivers: tuple[int, ...]

    def rows(self, block: Block) -> np.ndarray:
        gaps = np.flatnonzero(block.gaps[self.target])
        return gaps[np.isin(block.study[gaps], self.receivers)]


def candidates(block: Block, target: int) -> list[int]:
    """The columns that were observed together with the target and do not leak it, strongest first.

    An analysis's own variables lead, since one can modify an effect and yet correlate with nothing.
    """
    kin = block.columns[target].kin
    usable = block.may_predict & (block.pairs[target] >= FEWEST_SHARED_ROWS)
    strength = block.associations[target].round(9)
    if analysed := {name for term in block.terms for name in term}:
        strength = strength + [column.name in analysed for column in block.columns]
    strongest = np.argsort(-strength, kind="stable")
    return [int(j) for j in strongest if usable[j] and block.columns[j].name not in kin]


def plan(block: Block, target: int, collected: np.ndarray, most_models: int = MOST_MODELS) -> list[Task]:
    """A model for each set of predictors that receiving studies have. `collected` is columns by study.

    Past a few sets, the smaller receivers share one model. What such a study lacks is averaged out of
    that model, given what it has, so it still informs none of the study's values.
    """
    usable = candidates(block, target)
    cells = np.bincount(block.study[block.gaps[target]])
    receivers: dict[tuple[int, ...], list[int]] = {}
    for study in np.flatnonzero(cells):
        own = tuple(j for j in usable if collected[j, study])[:MOST_PREDICTORS]
        receivers.setdefault(own, []).append(int(study))
    tasks = [Task(target, predictors, tuple(studies)) for predictors, studies in receivers.items()]
    if len(tasks) <= most_models:
        return tasks
    tasks.sort(key=lambda task: -cells[list(task.receivers)].sum())
    large = [
        t for t in tasks[: most_models - 1] if cells[list(t.receivers)].sum() > cells.sum() / most_models
    ]
    rest = sorted(study for task in tasks[len(large) :] for study in task.receivers)
    shared = tuple(j for j in usable if collected[j, rest].any())[:MOST_PREDICTORS]
    return [*large, Task(target, shared, tuple(rest))]


def fill_order(block: Block) -> list[int]:
    """The columns that have gaps and a donor, from the least missing to the most."""
    gaps = block.gaps.sum(axis=1)
    return [int(j) for j in np.argsort(gaps, kind="stable") if gaps[j] and block.pairs[j, j]]
