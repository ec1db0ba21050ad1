"""How studies differ from what the common model predicts, as random effects."""

from dataclasses import dataclass, replace

import numpy as np

from .block import run_starts
from .sample import Sample

FEWEST_DEGREES = 3


@dataclass(frozen=True)
class StudyEffect:
    """One number per donor study, shrunk to their `mean`. `between` is their variance about it."""

    studies: np.ndarray
    effects: np.ndarray
    mean: float
    between: float

    @classmethod
    def fit(cls, residual: np.ndarray, term: np.ndarray, sample: Sample, caution: float = 0) -> "StudyEffect":
        """The coefficient of `term` in each study, with the DerSimonian-Laird variance between studies.

        `caution` is how many standard deviations of chance the studies must differ by before any of it counts.
        """
        starts = np.flatnonzero(run_starts(sample.study))
        size = np.add.reduceat(term * term, starts) + 1e-12
        estimates = np.add.reduceat(residual * term, starts) / size
        scores = (residual - np.repeat(estimates, np.diff(starts, append=len(term))) * term) * term
        people, degrees = sample.person[-1] + 1, len(starts) - 1
        noise = (np.bincount(sample.person, scores) ** 2).sum() * people / max(people - len(starts), 1)
        variances = (noise + 1e-12 * size.sum()) / size.sum() / size
        weights, between = 1 / variances, 0.0
        if degrees and people > len(starts):
            q = (weights * (estimates - np.average(estimates, weights=weights)) ** 2).sum()
            chance = sample.inflation * (degrees + caution * np.sqrt(2 * degrees))
            between = max(0.0, (q - chance) / (weights.sum() - (weights**2).sum() / weights.sum() + 1e-300))
        mean = np.average(estimates, weights=1 / (variances + between))
        effects = mean + (estimates - mean) * between / (between + variances)
        return cls(sample.study[starts], effects, float(mean), between)

    def of(self, study: np.ndarray) -> np.ndarray:
        at = np.searchsorted(self.studies, study).clip(max=len(self.studies) - 1)
        return np.where(self.studies[at] == study, self.effects[at], self.mean)

    def drawn(self, receivers: np.ndarray, rng: np.random.Generator) -> "StudyEffect":
        """With a random effect for each receiver that is no donor, allowing for how few studies gave the spread."""
        new, count = np.setdiff1d(receivers, self.studies), len(self.studies)
        degrees = max(count - 1, FEWEST_DEGREES)
        spread = np.sqrt(self.between * degrees / rng.chisquare(degrees))
        effects = self.mean + spread * (rng.normal() / np.sqrt(count) + rng.normal(size=len(new)))
        order = np.argsort(np.r_[self.studies, new])
        return replace(
            self, studies=np.r_[self.studies, new][order], effects=np.r_[self.effects, effects][order]
        )


@dataclass(frozen=True)
class Calibration:
    """Each study's own level and steepness for one linear prediction."""

    level: StudyEffect
    steepness: StudyEffect
    centre: float

    @classmethod
    def fit(cls, y: np.ndarray, predicted: np.ndarray, sample: Sample) -> "Calibration":
        def within(values: np.ndarray) -> np.ndarray:
            sums, counts = np.bincount(sample.study, values), np.bincount(sample.study)
            return values - sums[sample.study] / counts[sample.study]

        steepness = StudyEffect.fit(within(y - predicted), within(predicted), sample, caution=2)
        # Only the differences count: the common steepness is the regression's, and was tuned with it.
        steepness = replace(steepness, effects=steepness.effects - steepness.mean, mean=0.0)
        centre = float(predicted.mean())
        residual = y - predicted - steepness.of(sample.study) * (predicted - centre)
        return cls(StudyEffect.fit(residual, np.ones(len(y)), sample), steepness, centre)

    def __call__(self, predicted: np.ndarray, study: np.ndarray) -> np.ndarray:
        return predicted + self.level.of(study) + self.steepness.of(study) * (predicted - self.centre)

    def drawn(self, receivers: np.ndarray, rng: np.random.Generator) -> "Calibration":
        return Calibration(
            self.level.drawn(receivers, rng), self.steepness.drawn(receivers, rng), self.centre
        )

    def complement(self) -> "Calibration":
        """The same for one minus the prediction."""
        level = replace(self.level, effects=-self.level.effects, mean=-self.level.mean)
        return Calibration(level, self.steepness, 1 - self.centre)
