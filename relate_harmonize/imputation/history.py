"""What a person's other visits say about the target itself."""

from dataclasses import dataclass

import numpy as np

from . import kernels
from .features import typical_interval
from .sample import Sample

LAGS = (1, 2, 3, 5, 8)
REACHES = (1, 3, 9)
FEWEST_PAIRS = 10
HIGHEST_CORRELATION = 0.995
UNKNOWN_CORRELATION = 0.5
DOUBTS = np.array([1e9, 10, 3, 1, 0.3, 0.1, 0.03, 0.01])


def visit_pairs(person: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    earlier = [np.flatnonzero(person[lag:] == person[:-lag]) for lag in LAGS]
    return np.concatenate(earlier), np.concatenate(
        [rows + lag for rows, lag in zip(earlier, LAGS, strict=True)]
    )


@dataclass(frozen=True)
class Persistence:
    """The correlation of one person's residuals: a part that lasts, and one that fades over `reach` months."""

    lasting: float
    fading: float
    reach: float

    @classmethod
    def fit(cls, z: np.ndarray, sample: Sample) -> "Persistence":
        a, b = visit_pairs(sample.person)
        if len(a) < FEWEST_PAIRS:
            return cls(UNKNOWN_CORRELATION, 0.0, 1.0)
        # Half the squared difference has far less noise than the product, where correlation is high.
        alike = 1 - (z[a] - z[b]) ** 2 / 2 / ((z[a] ** 2 + z[b] ** 2).mean() / 2 + 1e-12)
        apart, interval = (
            abs(sample.months[a] - sample.months[b]),
            typical_interval(sample.person, sample.months),
        )

        def at(reach: float) -> tuple[float, Persistence]:
            close = np.exp(-np.nan_to_num(apart / reach, nan=1.0))
            slope = ((close - close.mean()) * alike).mean() / (close.var() + 1e-3)
            room = (HIGHEST_CORRELATION - alike.mean()) / (1 - close.mean() + 1e-9)
            fading = max(0.0, min(slope, alike.mean() / (close.mean() + 1e-9), room))
            lasting = float(np.clip(alike.mean() - fading * close.mean(), 0, HIGHEST_CORRELATION))
            return ((alike - lasting - fading * close) ** 2).sum(), cls(lasting, float(fading), reach)

        return min((at(interval * multiple) for multiple in REACHES), key=lambda fit: fit[0])[1]

    def expected(
        self, z: np.ndarray, wanted: np.ndarray, sample: Sample, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """The residual at each wanted row given the person's other known ones or, with `rng`, a draw of it."""
        out, most = np.empty(len(wanted)), kernels.NEAREST_VISITS + 2
        shocks = np.empty(0) if rng is None else rng.normal(size=len(wanted))
        scratch = np.empty(most, np.int64), np.empty((most, most)), np.empty((2, most))
        process = self.lasting, self.fading, self.reach
        kernels.krige(z.copy(), wanted, sample.person, sample.months, *process, shocks, out, *scratch)
        return out


@dataclass(frozen=True)
class Stickiness:
    """How people keep their category from visit to visit.

    As in Polya's urn, each known visit adds to the odds of its own class, against a weight of `doubt`.
    In draws, `shared` is the chance that two visits of a person use the same random number.
    """

    doubt: float
    reach: float
    shared: float

    @classmethod
    def fit(cls, shares: np.ndarray, label: np.ndarray, sample: Sample) -> "Stickiness":
        a, b = visit_pairs(sample.person)
        if len(a) < FEWEST_PAIRS:
            return cls(1.0, np.inf, UNKNOWN_CORRELATION)
        rows, fits = np.arange(len(label)), []
        for reach in typical_interval(sample.person, sample.months) * np.array([0.5, 2, np.inf]):
            votes = _votes(shares, label, sample, reach)
            own, every = votes[rows, label, None], (votes * shares).sum(axis=1, keepdims=True)
            fit = np.log((DOUBTS + own) / (DOUBTS + every)).sum(axis=0)
            fits.append((fit.max(), float(DOUBTS[fit.argmax()]), float(reach)))
        upper = shares.cumsum(axis=1)
        overlap = np.minimum(upper[a], upper[b]) - np.maximum((upper - shares)[a], (upper - shares)[b])
        coupled, chance = overlap.clip(0).sum(), (shares[a] * shares[b]).sum()
        shared = ((label[a] == label[b]).sum() - chance) / (coupled - chance + 1e-9)
        return cls(*max(fits)[1:], float(np.clip(shared, 0, 1)))

    def updated(self, shares: np.ndarray, label: np.ndarray, sample: Sample) -> np.ndarray:
        """Each row's class probabilities given the person's other known labels; -1 is unknown."""
        odds = shares * (self.doubt + _votes(shares, label, sample, self.reach))
        return odds / odds.sum(axis=1, keepdims=True)

    def uniforms(self, person: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        own = rng.random(person.max(initial=0) + 1)[person]
        return np.where(rng.random(len(person)) < np.sqrt(self.shared), own, rng.random(len(person)))


def _votes(shares: np.ndarray, label: np.ndarray, sample: Sample, reach: float) -> np.ndarray:
    votes = np.zeros(shares.shape)
    surprise = 1 / shares[np.arange(len(label)), label]
    kernels.add_votes(label, surprise, sample.starts, sample.months, reach, votes)
    return votes
