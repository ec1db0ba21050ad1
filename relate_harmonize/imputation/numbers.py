"""The model of a number: a regression within studies, bent to the scale's ends, and forests for what it misses."""

from dataclasses import dataclass, replace

import numpy as np

from ..forest import Forest
from .blending import Effort, blend, is_worthwhile, out_of_bag, weight_of
from .block import run_starts
from .effects import Calibration
from .history import Persistence
from .linear import Bends, Linear, Terms
from .neighbours import Neighbours
from .noise import Noise, Widening
from .sample import Sample
from .scales import Scale, scaled_regression

SMALL_TABLE = 1500
TRIAL_DRAWS = 4
USUAL_WEIGHTS = np.array([0.15, 0.5])


@dataclass(frozen=True)
class Link:
    """A spline of the linear prediction, for the floor and the ceiling of a score."""

    bends: Bends
    coefficients: np.ndarray

    @classmethod
    def fit(cls, predicted: np.ndarray, y: np.ndarray, sample: Sample) -> "Link":
        link = cls(Bends.of(predicted[:, None], np.array([0])), np.empty(0))
        terms, residual = link._terms(predicted), y - predicted
        coefficients = np.linalg.lstsq(terms.T @ terms, terms.T @ residual, rcond=1e-10)[0]
        # Five terms fit chance too: in t, about the root of their number.
        return cls(link.bends, coefficients * (sample.evidence(terms @ coefficients * residual) > 4))

    def _terms(self, predicted: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(predicted)), self.bends.design(predicted[:, None])])

    def __call__(self, predicted: np.ndarray) -> np.ndarray:
        return predicted + self._terms(predicted) @ self.coefficients


@dataclass(frozen=True)
class Correction:
    """A forest of the residuals, and one of the outcome itself for where a straight line misleads."""

    of_residual: Forest | None = None
    of_outcome: Forest | None = None
    weights: tuple[float, ...] = (0.0, 0.0)

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, sample: Sample, effort: Effort
    ) -> tuple["Correction", np.ndarray]:
        """The last column of `x` is the regression's prediction. Also returns the held-out correction."""
        residual = y - x[:, -1]
        if not effort.final:
            return cls(), np.zeros(len(y))
        if len(y) > SMALL_TABLE or sample.inflation > 1:
            trial = cls(effort.trial(x, residual, sample))
            change = trial._changes(x, sample)[:, 0]
            weight = weight_of(change, residual, sample)
            if not is_worthwhile(weight * change, residual):
                return replace(trial, weights=(weight, 0.0)) if weight else cls(), weight * change
        both = cls(effort.grow(x, residual, sample), effort.grow(x, y, sample))
        changes = both._changes(x, sample)
        weights = blend(changes, residual, USUAL_WEIGHTS, sample).clip(max=(1.5, 1.0))
        return replace(both, weights=tuple(weights)), changes @ weights

    def _changes(self, x: np.ndarray, sample: Sample) -> np.ndarray:
        changes = np.zeros((len(x), 2))
        if self.of_residual:
            changes[:, 0] = out_of_bag(self.of_residual, x, sample, 0.0)
        if self.of_outcome:
            changes[:, 1] = out_of_bag(self.of_outcome, x, sample, x[:, -1]) - x[:, -1]
        return changes

    def __call__(self, x: np.ndarray, sample: Sample) -> np.ndarray:
        return self._changes(x, sample) @ self.weights


@dataclass(frozen=True)
class NumberModel:
    linear: Linear
    calibration: Calibration
    link: Link
    correction: Correction
    widening: Widening
    noise: Noise
    persistence: Persistence
    neighbours: Neighbours | None
    scale: Scale

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, terms: Terms, sample: Sample, effort: Effort
    ) -> tuple["NumberModel", np.ndarray]:
        """The model, and its held-out predictions before any use of a person's own values."""
        scale, linear, held_out = scaled_regression(x, y, terms, sample)
        y = scale(y)
        calibration = Calibration.fit(y, held_out[:, 0], sample)
        calibrated = calibration(held_out[:, 0], sample.study)
        link = Link.fit(calibrated, y, sample)
        x = np.column_stack([x, link(calibrated)])
        correction, change = Correction.fit(x, y, sample, effort)
        predicted = x[:, -1] + change
        residual = (y - predicted) / sample.doubt
        widening = Widening.fit(x, terms.widening, residual)
        residual /= widening(x)
        noise = Noise.fit(predicted, residual)
        standard, neighbours = residual / noise.spread(predicted), None
        if sample.inflation > 1:
            common = np.column_stack([x[:, :-1], held_out])
            neighbours = Neighbours(common, y - calibrated + held_out[:, 0], standard, sample, effort)
            standard = noise.scores(standard, predicted)
        if scale.offset is not None:
            spread = noise.spread(predicted) * sample.doubt * widening(x)
            again = [
                noise.residuals(scores, predicted) for scores in effort.rng.normal(size=(TRIAL_DRAWS, len(y)))
            ]
            scale = scale.matched(predicted + spread * np.array(again), y)
        persistence = Persistence.fit(standard, sample)
        return cls(
            linear, calibration, link, correction, widening, noise, persistence, neighbours, scale
        ), predicted

    def drawn(self, receivers: np.ndarray, rng: np.random.Generator) -> "NumberModel":
        return replace(self, calibration=self.calibration.drawn(receivers, rng))

    @property
    def between_studies(self) -> float:
        """How much further a new study lies from the donors' mean than the donors do, as a variance."""
        level = self.calibration.level
        return 2 * level.between / len(level.studies)

    def predict(self, x: np.ndarray, sample: Sample) -> np.ndarray:
        x = np.column_stack([x, self.link(self.calibration(self.linear.predict(x)[:, 0], sample.study))])
        return x[:, -1] + self.correction(x, sample)

    def with_history(
        self, predicted: np.ndarray, y: np.ndarray, wanted: np.ndarray, sample: Sample
    ) -> np.ndarray:
        """Best guesses at the wanted rows, moved by how the person differed from prediction at other visits."""
        spread = self.noise.spread(predicted)
        expected = self.persistence.expected((y - predicted) / spread, wanted, sample)
        return predicted[wanted] + spread[wanted] * expected

    def draw(
        self, x: np.ndarray, y: np.ndarray, wanted: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> np.ndarray:
        """A person with no value gets their first residual from a donor in the same forest leaf.

        That keeps curves and interactions which the prediction smooths over. Every other residual is drawn
        given the person's earlier ones.
        """
        assert self.neighbours
        predicted = self.predict(x, sample)
        spread = self.noise.spread(predicted) * sample.doubt * self.widening(x)
        standard = (self.scale(y) - predicted) / spread
        unknown = np.bincount(sample.person, ~np.isnan(standard))[sample.person[wanted]] == 0
        opening = unknown & run_starts(sample.person[wanted])
        opening &= self.neighbours.matter_for(opening.sum())
        first, later = wanted[opening], wanted[~opening]
        if len(first):
            # Without the study's level: a drawn one would push everyone towards the same few donors at the edge.
            standard[first] = self.neighbours.draw(np.hstack([x[first], self.linear.predict(x[first])]), rng)
        if len(later):
            scores = self.persistence.expected(self.noise.scores(standard, predicted), later, sample, rng)
            standard[later] = self.noise.residuals(scores, predicted[later])
        return self.scale.undone((predicted + spread * standard)[wanted])
