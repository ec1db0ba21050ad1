"""Ridge regression within studies, with bends where they help, tuned on held-out participants."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from . import kernels
from .block import run_starts
from .sample import FOLDS, Sample

PENALTIES_PER_ROW = np.array([1e-7, 1e-5, 3e-4, 2e-3, 0.01, 0.04, 0.15, 0.6, 3, 100])
BEND_PENALTIES_PER_ROW = np.array([1e-5, 3e-4, 3e-3, 0.02, 0.15])
AUXILIARY_PENALTIES_PER_ROW = (0, 0.04, 0.2, 1, 10)
KNOT_QUANTILES = (0.1, 0.35, 0.65, 0.9)
ROWS_FOR_KNOTS = 1000
FEWEST_ROWS_TO_BEND = 40
SMALL_SAMPLE_PENALTY = 100


class Terms(NamedTuple):
    """Positions among a model's inputs.

    `curved` may bend, and no analyst's model would name the `auxiliary`. `analysed` are the `Products` and their
    factors, and the variance may differ by `widening`.
    """

    curved: np.ndarray
    auxiliary: np.ndarray
    analysed: np.ndarray
    widening: np.ndarray


@dataclass(frozen=True)
class Bends:
    """Terms that are zero up to a knot and rise outwards from it: with a straight term, a linear spline."""

    columns: np.ndarray
    knots: np.ndarray
    signs: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, columns: np.ndarray) -> "Bends":
        sample = np.sort(x[:: -(-len(x) // ROWS_FOR_KNOTS), columns], axis=0)
        quantiles = np.array(KNOT_QUANTILES)
        knots = sample[(quantiles * len(sample)).astype(int)]
        useful = (knots > np.vstack([sample[:1], knots[:-1]])) & (knots < sample[-1])
        useful &= len(x) >= FEWEST_ROWS_TO_BEND
        which, column = np.nonzero(useful)
        return cls(columns[column], knots[useful], np.where(quantiles[which] < 0.5, -1.0, 1.0))

    def design(self, x: np.ndarray, rows: np.ndarray | None = None, spare: int = 0) -> np.ndarray:
        """The straight terms, the bends, and `spare` columns for the caller to fill."""
        rows = np.arange(len(x)) if rows is None else rows
        terms = np.empty((len(rows), x.shape[1] + len(self.knots) + spare))
        kernels.expand(np.ascontiguousarray(x), rows, self.columns, self.knots, self.signs, terms)
        return terms


@dataclass(frozen=True)
class Linear:
    bends: Bends
    coefficients: np.ndarray
    intercept: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, terms: Terms, sample: Sample) -> tuple["Linear", np.ndarray]:
        """The model of the columns of `y`, and predictions whose residuals are the size to expect in new people."""
        bends = Bends.of(x, terms.curved)
        rows, straight, width = len(x), x.shape[1], x.shape[1] + len(bends.knots)
        level, members = y.mean(axis=0), [np.flatnonzero(sample.fold == fold) for fold in range(FOLDS)]
        folds = [bends.design(x, at, y.shape[1]) for at in members]
        for at, part in zip(members, folds, strict=True):
            part[:, width:] = y[at] - level
        grams, mean = _within_studies(folds, [sample.study[at] for at in members])

        # A handful of people can favour no penalty by chance. Much shrinking suits prediction, but in a
        # draw it would pull the analyst's estimates towards zero.
        people = sample.person[-1] + 1
        least = SMALL_SAMPLE_PENALTY * straight / people**2 * rows / people
        most = max(least, 0.1 + 2 * straight**2 / people) if sample.inflation > 1 else np.inf
        options = [np.full(straight, p) for p in np.unique((PENALTIES_PER_ROW * rows).clip(least, most))]
        penalties, loss = _best(grams, width, options)
        if sample.inflation > 1 and len(terms.auxiliary):
            # Shrinking these biases nobody's estimate, while their noise would blur every association.
            is_auxiliary = np.isin(range(straight), terms.auxiliary)
            options = [
                np.where(is_auxiliary, max(p * rows, penalties[0]), penalties)
                for p in AUXILIARY_PENALTIES_PER_ROW
            ]
            penalties, loss = _best(grams, width, options)
        if width > straight:
            options = [np.r_[penalties, np.full(width - straight, p * rows)] for p in BEND_PENALTIES_PER_ROW]
            with_bends, bent_loss = _best(grams, width, options)
            if bent_loss < loss * (1 - 2 * sample.inflation / people):
                penalties = with_bends
        used = len(penalties)
        bends = bends if used > straight else Bends.of(x, terms.curved[:0])

        by_fold = _coefficients(grams, width, penalties)
        if sample.inflation > 1:
            # A bootstrap adds estimation error itself; held-out residuals alone would count it twice.
            by_fold = (by_fold + by_fold[-1]) / 2
        intercepts, held_out = level - mean[:used] @ by_fold, np.empty(y.shape)
        for fold, (at, part) in enumerate(zip(members, folds, strict=True)):
            held_out[at] = part[:, :used] @ by_fold[fold] + intercepts[fold]
        return cls(bends, by_fold[-1], intercepts[-1]), held_out

    def predict(self, x: np.ndarray) -> np.ndarray:
        return (self.bends.design(x) if len(self.bends.knots) else x) @ self.coefficients + self.intercept


def _within_studies(folds: list[np.ndarray], studies: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each fold's sums of products, then an empty fold's, with a study's mean weighing as one row; and the mean."""
    width, count = folds[0].shape[1], max(study.max(initial=0) for study in studies) + 1
    grams, sums = np.zeros((FOLDS + 1, width, width)), np.zeros((FOLDS + 1, count, width))
    sizes = np.zeros((FOLDS + 1, count, 1))
    for fold, (part, study) in enumerate(zip(folds, studies, strict=True)):
        grams[fold] = part.T @ part
        for start, stop in pairwise([*np.flatnonzero(run_starts(study)), len(study)]):
            sizes[fold, study[start]] = stop - start
            # np.dot lets go of the GIL where @, with so small a result, keeps it.
            sums[fold, study[start]] = np.dot(np.ones(stop - start), part[start:stop])
    total, size = sums.sum(axis=0), sizes.sum(axis=0)
    mean = total.sum(axis=0) / size.sum()
    offsets = mean + (total / size.clip(1) - mean) * (1 - 1 / np.sqrt(1 + size))
    crossed = offsets.T @ (sums - sizes * offsets / 2)
    return grams - crossed - crossed.swapaxes(1, 2), mean


def _coefficients(grams: np.ndarray, width: int, penalties: np.ndarray) -> np.ndarray:
    """The ridge solution without each fold, on as many leading terms as there are penalties."""
    used = len(penalties)
    training = grams[:, :used].sum(axis=0) - grams[:, :used]
    return np.linalg.solve(training[..., :used] + np.diag(penalties), training[..., width:])


def _best(grams: np.ndarray, width: int, options: list[np.ndarray]) -> tuple[np.ndarray, float]:
    def loss(penalties: np.ndarray) -> float:
        used, held = len(penalties), grams[:FOLDS]
        b = _coefficients(held, width, penalties)
        explained = (b * (2 * held[:, :used, width:] - held[:, :used, :used] @ b)).sum()
        return float(np.trace(held[:, width:, width:].sum(axis=0)) - explained)

    # Strongest first, so that a tie, as with one donor, goes to the more cautious model.
    losses = [loss(penalties) for penalties in reversed(options)]
    return options[-1 - int(np.argmin(losses))], min(losses)
