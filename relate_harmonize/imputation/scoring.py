"""A model's error in each receiving study, measured on donors whom it did not see."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from .block import Block
from .expectations import FEWEST_SCORED, Score, loss
from .features import Doubt
from .model import HeldOut, Model
from .numbers import NumberModel
from .planning import Task

ROWS_TO_RESCORE = 2000
ROWS_FOR_DOUBT = 300


def scores(
    block: Block, task: Task, model: Model, held_out: HeldOut, collected: np.ndarray
) -> Iterator[tuple[int, Score]]:
    """A study's own people stand in for its gaps if it has enough, and otherwise other studies' people do."""
    column, values, core = block.columns[task.target], block.values[task.target], model.core
    one_study = held_out.sample.study[0] == held_out.sample.study[-1]
    stride = -(-len(held_out.rows) // ROWS_TO_RESCORE)
    some = held_out.take(np.flatnonzero(held_out.sample.person % stride == 0))

    @cache
    def predicted(lacking: tuple[int, ...], as_strangers: bool) -> np.ndarray:
        sample = replace(some.sample, study=np.full(len(some.rows), -1)) if as_strangers else some.sample
        return core.predict(model.inputs(block, some.rows, sample, lacking), sample)

    def strangers(lacking: tuple[int, ...]) -> HeldOut:
        """The held-out predictions as they would be in an unknown study that lacks these predictors."""
        if one_study and not lacking:
            return held_out
        moved = some.predicted + predicted(lacking, True) - predicted((), False)
        return replace(some, predicted=moved if moved.ndim == 1 else moved.clip(some.predicted.min()))

    def error(stand_ins: HeldOut, with_history: bool) -> float:
        y = values[stand_ins.rows]
        known = y if with_history else np.full(len(y), np.nan)
        guesses = core.with_history(stand_ins.predicted, known, np.arange(len(y)), stand_ins.sample)
        return loss(column, column.domain.snap(guesses), y)

    def lack_of_predictors(gaps: np.ndarray, known: np.ndarray) -> float:
        """How much harder the gaps are than the known cells, where predictors go missing together."""
        if not doubt:
            return 1.0
        hard, easy = (doubt(block, rows[:: -(-len(rows) // ROWS_FOR_DOUBT)]) for rows in (gaps, known))
        return float((hard**2).mean() / (easy**2).mean())

    doubt = (
        None if column.variable.is_category else Doubt.of(block, task.target, model.inputs.features.inputs)
    )
    donor_study = block.study[held_out.rows]
    for study in task.receivers:
        own, rows = np.flatnonzero(donor_study == study), block.rows_of_study(study)
        if len(own) >= FEWEST_SCORED:
            stand_ins, between = held_out.take(own), 0.0
        else:
            stand_ins = strangers(tuple(j for j in task.predictors if not collected[j, study]))
            between = core.between_studies if isinstance(core, NumberModel) else 0.0
        person = block.person[rows]
        helped = np.isin(person[block.gaps[task.target, rows]], person[~np.isnan(values[rows])]).mean()
        expected = (1 - helped) * error(stand_ins, False) + (helped and helped * error(stand_ins, True))
        if len(own) >= FEWEST_SCORED:
            expected *= lack_of_predictors(
                rows.start + np.flatnonzero(block.gaps[task.target, rows]), stand_ins.rows
            )
        predictors = [j for j in task.predictors if collected[j, study]]
        yield study, Score.of(column, expected, values[stand_ins.rows], between, predictors)
