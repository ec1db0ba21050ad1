"""The study-aware model of one variable: from a block's rows to best guesses or a draw."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from ..support.progress import Advance
from .blending import Effort
from .block import Block, Column, run_numbers, run_starts
from .categories import CategoryModel
from .features import Doubt, Features, LevelMeans
from .numbers import NumberModel
from .piles import Pile
from .planning import Task
from .products import Products
from .sample import Sample, choose_donors

ROWS_AT_ONCE = 20_000
MOST_ORDERED_CLASSES = 12
MOST_NUMBERS_DRAWN_AS_CLASSES = 5


def is_class(column: Column, drawing: bool) -> bool:
    """Whether to model probabilities. Rounding a drawn number to one of a few values would bias it."""
    count = np.inf if column.domain.values is None else len(column.domain.values)
    if column.variable.is_category:
        return column.is_nominal or count <= MOST_ORDERED_CLASSES
    return count <= (MOST_NUMBERS_DRAWN_AS_CLASSES if drawing else 2)


@dataclass(frozen=True)
class Inputs:
    features: Features
    levels: tuple[LevelMeans, ...]

    def __call__(
        self, block: Block, rows: np.ndarray, sample: Sample, hidden: tuple[int, ...] = ()
    ) -> np.ndarray:
        """For some sorted rows, as if the `hidden` columns had not been collected."""
        whole = block.rows_of_people(rows) if len(self.features.history) else rows
        x = self.features(block, whole, np.array([at for j in hidden for at in block.inputs_of[j]]))
        x = x if len(whole) == len(rows) else x[np.searchsorted(whole, rows)]
        encoded = [
            means(block.values[means.column, rows] + (np.nan if means.column in hidden else 0), sample)
            for means in self.levels
        ]
        return np.hstack([x, *encoded]) if encoded else x


@dataclass(frozen=True)
class Model:
    """`donors` are the block's people that it learnt from; a fitted model is applied to others with none."""

    target: int
    inputs: Inputs
    core: NumberModel | CategoryModel
    donors: np.ndarray
    doubt: Doubt | None
    pile: Pile | None

    @classmethod
    def fit(
        cls, block: Block, task: Task, effort: Effort, drawing: bool = False
    ) -> tuple["Model", "HeldOut"]:
        """For a draw, the donors are resampled and each study without the variable gets a random effect."""
        rows = choose_donors(block, task.target, task.receivers, effort.rng)
        donors, y = np.unique(block.person[rows]), block.values[task.target, rows]
        sample, as_class = _sample(block, rows, donors), is_class(block.columns[task.target], drawing)
        levels = []
        for j in task.predictors:
            if block.columns[j].has_many_levels:
                outcome = (y[:, None] == np.unique(y)).astype(float) if as_class else y[:, None]
                count = len(block.columns[j].variable.levels)
                levels.append(LevelMeans.fit(j, block.values[j, rows], count, outcome, sample))
        trends = drawing and effort.final and not block.columns[task.target].per_person
        products = Products.of(block, task.target, task.predictors, len(rows))
        inputs = Inputs(Features.of(block, task.predictors, products, trends), tuple(levels))
        x = inputs(block, rows, sample)
        doubt = Doubt.of(block, task.target, inputs.features.inputs) if drawing and not as_class else None
        if drawing:
            chosen, sample = sample.resampled(effort.rng)
            rows, x, y = rows[chosen], x[chosen], y[chosen]
            sample = replace(sample, doubt=doubt(block, rows)) if doubt else sample
        terms = inputs.features.terms
        pile = Pile.fit(x, y, terms, sample, effort) if drawing and not as_class else None
        if pile:
            rest = np.flatnonzero(y != pile.value)
            rows, x, y, sample = rows[rest], x[rest], y[rest], sample.take(rest)
        core, predicted = (CategoryModel if as_class else NumberModel).fit(x, y, terms, sample, effort)
        if drawing:
            receivers = np.array(task.receivers) * block.study_effects
            core, pile = core.drawn(receivers, effort.rng), pile and pile.drawn(receivers, effort.rng)
        return cls(task.target, inputs, core, donors, doubt, pile), HeldOut(rows, sample, predicted)

    def for_new_people(self) -> "Model":
        return replace(self, donors=self.donors[:0])

    def fill(
        self, block: Block, gaps: np.ndarray, advance: Advance, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Best guesses for these rows or, with `rng`, a draw."""
        column = block.columns[self.target]
        wanted = gaps[run_starts(block.person[gaps])] if column.per_person else gaps
        rows = wanted if column.per_person else block.rows_of_people(gaps)
        known = np.where(block.gaps[self.target, rows], np.nan, block.values[self.target, rows])
        # Whole people at a time, so that memory stays flat however long the table is.
        cuts = np.unique(np.searchsorted(block.person[rows], block.person[rows[::ROWS_AT_ONCE]]))
        fills = []
        for start, stop in pairwise([*cuts, len(rows)]):
            advance(0)
            part, y = rows[start:stop], known[start:stop]
            sample = _sample(block, part, self.donors)
            at = np.flatnonzero(np.isin(part, wanted, kind="table"))
            x = self.inputs(block, part, sample)
            if rng is None:
                fills.append(self.core.with_history(self.core.predict(x, sample), y, at, sample))
            else:
                sample = replace(sample, doubt=self.doubt(block, part)) if self.doubt else sample
                draw = partial(self.pile.draw, self.core) if self.pile else self.core.draw
                fills.append(draw(x, y, at, sample, rng))
        values = column.domain.snap(np.concatenate(fills))
        return values[run_numbers(block.person[gaps])] if column.per_person else values


@dataclass(frozen=True)
class HeldOut:
    """The donors' rows, with what the model predicted for each while it did not see that person."""

    rows: np.ndarray
    sample: Sample
    predicted: np.ndarray

    def take(self, positions: np.ndarray) -> "HeldOut":
        return HeldOut(self.rows[positions], self.sample.take(positions), self.predicted[positions])


def _sample(block: Block, rows: np.ndarray, donors: np.ndarray) -> Sample:
    person = block.person[rows]
    number = np.full(max(person[-1], donors.max(initial=0)) + 1, -1)
    number[donors] = np.arange(len(donors))
    return Sample(
        block.study[rows] * block.study_effects, run_numbers(person), number[person], block.months[rows]
    )
