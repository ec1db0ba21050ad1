"""A model's inputs: this visit's predictors, and each person's means and rates of change in them."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from . import kernels
from .block import Block, run_starts
from .gaussian import Gaussian
from .linear import Terms
from .products import Products
from .sample import FOLDS, Sample

WITH_HISTORY = 16
WITH_CURVES = 20
WITH_TRENDS = 12
MOST_ENCODED_CLASSES = 8
LEVEL_PRIOR_ROWS = 3


@dataclass(frozen=True)
class Features:
    """`inputs` are positions among the block's inputs; the other arrays are positions among those.

    `trends` are pairs to multiply: months, and a trait or a category by which change over time may differ.
    """

    inputs: np.ndarray
    history: np.ndarray
    curved: np.ndarray
    trends: np.ndarray
    products: Products
    gaussian: Gaussian
    damping: float

    @classmethod
    def of(
        cls, block: Block, predictors: tuple[int, ...], products: Products, with_trends: bool
    ) -> "Features":
        owners = [block.columns[j] for j in predictors for _ in block.inputs_of[j]]
        inputs = np.array([at for j in predictors for at in block.inputs_of[j]], np.int64)
        repeats = ~block.is_first_visit[1:]
        changing = [k for k, column in enumerate(owners) if not column.per_person] if repeats.any() else []
        history = np.array(changing[:WITH_HISTORY], np.int64)
        curved = [k for k, column in enumerate(owners) if not column.is_nominal][:WITH_CURVES]
        damping = typical_interval(block.person, block.months) ** 2
        clock = [k for k, column in enumerate(owners) if column.name == "months" and with_trends and changing]
        traits = [k for k, column in enumerate(owners) if column.per_person or column.variable.is_category]
        trends = np.array(list(product(clock, traits[:WITH_TRENDS])), np.int64).reshape(-1, 2)
        return cls(
            inputs, history, np.array(curved, np.int64), trends, products, Gaussian.of(block, inputs), damping
        )

    @property
    def terms(self) -> Terms:
        history = len(self.inputs) + np.arange(2 * len(self.history))
        products = len(self.inputs) + len(history) + np.arange(len(self.products.members))
        return Terms(
            self.curved, history, np.r_[self.products.used, products], products[self.products.widening]
        )

    def __call__(self, block: Block, rows: np.ndarray, hidden: np.ndarray | None = None) -> np.ndarray:
        """For rows that hold whole people. `hidden` inputs are treated as if they had not been collected."""
        present = block.inputs.take(rows, axis=0).take(self.inputs, axis=1)
        if hidden is not None:
            present[:, np.isin(self.inputs, hidden)] = np.nan
        plain = len(self.inputs) + 2 * len(self.history)
        x = np.empty((len(rows), plain + len(self.products.members) + len(self.trends)))
        x[:, : len(self.inputs)] = self.gaussian.completed(present)
        if len(self.history):
            starts = np.append(np.flatnonzero(run_starts(block.person[rows])), len(rows))
            kernels.add_history(x, self.history, len(self.inputs), starts, block.months[rows], self.damping)
        products = self.products(x, self.gaussian.mean)
        for at, column in enumerate([*products, *(x[:, a] * x[:, b] for a, b in self.trends)], plain):
            x[:, at] = column
        return x


@dataclass(frozen=True)
class Doubt:
    """How much wider a number's scatter is in a row that lacks some of its predictors, up to a constant."""

    inputs: np.ndarray
    joint: Gaussian

    @classmethod
    def of(cls, block: Block, target: int, inputs: np.ndarray) -> "Doubt":
        return cls(inputs, Gaussian.of(block, np.r_[inputs, block.inputs_of[target]]))

    def __call__(self, block: Block, rows: np.ndarray) -> np.ndarray:
        return self.joint.spread_of_last(block.inputs.take(rows, axis=0).take(self.inputs, axis=1))


def typical_interval(person: np.ndarray, months: np.ndarray) -> float:
    apart = np.diff(months[:20_000])[np.diff(person[:20_000]) == 0]
    return float(np.median(apart[apart > 0])) if (apart > 0).any() else 1.0


@dataclass(frozen=True)
class LevelMeans:
    """A predictor with many levels, as the donors' mean outcome at each level.

    A donor's own rows read the means that were taken without their fold, and so never their own outcome.
    """

    column: int
    means: np.ndarray

    @classmethod
    def fit(cls, column: int, levels: np.ndarray, count: int, y: np.ndarray, sample: Sample) -> "LevelMeans":
        y = y[:, np.argsort(-y.var(axis=0), kind="stable")[:MOST_ENCODED_CLASSES]]
        y = (y - y.mean(axis=0)) / (y.std(axis=0) + 1e-12)
        seen = ~np.isnan(levels)
        sums = np.zeros((FOLDS + 1, count + 1, y.shape[1] + 1))
        np.add.at(sums, (sample.fold[seen], levels[seen].astype(np.int64)), np.c_[y, np.ones(len(y))][seen])
        others = sums.sum(axis=0) - sums
        return cls(column, others[..., :-1] / (others[..., -1:] + LEVEL_PRIOR_ROWS))

    def __call__(self, levels: np.ndarray, sample: Sample) -> np.ndarray:
        fold = np.where(sample.donor < 0, FOLDS, sample.fold)
        return self.means[fold, np.nan_to_num(levels, nan=-1).astype(np.int64)]
