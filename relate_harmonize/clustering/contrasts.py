"""How two sets of studies differ in their means, spreads and correlations, and how surely.

Grouping rests on p-values near 1e-4 in cohorts of 25, so each z is made to err on the small side there.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr

from .moments import Moments, StudyMoments, ratio

FEWEST_PAIRS = 10
LEAST_VARIANCE = 1e-4
RIDGE = 0.05
NO_OVERLAP = 5.0
"""Effects stop here, since that of a variable that is constant within studies is infinite."""

PLAUSIBLE = {"mean": 0.5, "spread": 0.15, "correlation": 0.15}
"""The size of a typical difference between unlike studies. It only ranks the groups that a study fits."""


@dataclass(frozen=True)
class Contrast:
    """One kind of difference, left minus right, for each column or pair of columns that both sides have.

    An effect is a difference of means in standard deviations, the log of a ratio of standard deviations,
    or a difference of correlations. `chi_squared`, on `freedom` degrees of freedom, takes them together.
    """

    kind: str
    columns: np.ndarray
    effect: np.ndarray
    variance: np.ndarray
    z: np.ndarray
    chi_squared: float
    freedom: float

    @property
    def p_values(self) -> np.ndarray:
        return 2 * ndtr(-np.abs(self.z))

    @property
    def p_value(self) -> float:
        """Small for many slight differences, or for one clear one."""
        together = chdtrc(self.freedom, max(self.chi_squared, 0))
        return float(2 * min(together, len(self.z) * 2 * ndtr(-np.abs(self.z).max())))

    @property
    def likeness(self) -> float:
        """Roughly the log Bayes factor for no difference. Unlike a p-value, it grows with the evidence."""
        signal = PLAUSIBLE[self.kind] ** 2 / self.variance
        reward = self.freedom * np.log1p(signal).mean()
        return float(reward - self.chi_squared * (signal / (1 + signal)).mean()) / 2


def contrasts(moments: StudyMoments, left: Moments, right: Moments) -> list[Contrast]:
    """Every kind of difference that the two sides' shared variables can show."""
    both = left + right
    shared = _shared(left, right, both)
    if not shared.any():
        return []
    found = [_means(left, right, both, np.flatnonzero(shared))]
    # A binary variable's spread only repeats its mean.
    if len(graded := np.flatnonzero(shared & (moments.distinct > 2) & (both.variance > 1e-12))):
        found.append(_spreads(left, right, both, graded, moments.tied[graded]))
    owner = moments.columns.owner
    paired = (owner[:, None] < owner) & (np.minimum(left.pair_freedom, right.pair_freedom) >= FEWEST_PAIRS)
    if (paired := paired & (np.minimum(left.scale, right.scale) > 1e-9)).any():
        found.append(_correlations(left, right, both, paired))
    return found


def mean_shifts(left: Moments, right: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Only the effects and p-values of the single means, at a tenth of the cost of `contrasts`."""
    both = left + right
    at = np.flatnonzero(_shared(left, right, both))
    effect, _, z = _single_means(left, right, both, at) if len(at) else (at, at, at)
    return effect, 2 * ndtr(-np.abs(z))


def _shared(left: Moments, right: Moments, both: Moments) -> np.ndarray:
    varies = (both.variance > 1e-12) | (np.abs(left.mean - right.mean) > 1e-9)
    return (left.freedom > 0) & (right.freedom > 0) & varies


def _single_means(left: Moments, right: Moments, both: Moments, at: np.ndarray) -> tuple[np.ndarray, ...]:
    m, n = left.count[at], right.count[at]
    effect = (left.mean - right.mean)[at] / np.sqrt(np.maximum(both.variance[at], LEAST_VARIANCE))
    wider = [_widening(side.variance, both.variance, at) for side in (left, right)]
    variance = wider[0] / m + wider[1] / n
    z = _unskewed(_student_to_normal(effect / np.sqrt(variance), both.freedom[at]), both.skewness[at], m, n)
    return np.clip(effect, -NO_OVERLAP, NO_OVERLAP), variance, z


def _means(left: Moments, right: Moments, both: Moments, at: np.ndarray) -> Contrast:
    effect, variance, z = _single_means(left, right, both, at)
    joint = _hotelling(z, both.correlation, left, right, at)
    return Contrast("mean", at[:, None], effect, variance, z, joint, len(at))


def _spreads(left: Moments, right: Moments, both: Moments, at: np.ndarray, tied: np.ndarray) -> Contrast:
    m, n = left.freedom[at], right.freedom[at]
    first, second = left.variance[at] / both.variance[at], right.variance[at] / both.variance[at]
    kurtosis = both.cokurtosis.diagonal()
    variance = (np.maximum(kurtosis[at], 3) - 1) * (1 / m + 1 / n)
    # A variance's cube root is nearly normal, except that tied values can have no spread at all by chance.
    gap = 3 * (np.cbrt(first) - np.cbrt(second))
    z = np.where(tied, _nearer_zero(gap, first - second), gap) / np.sqrt(variance)
    excess = np.sqrt(np.maximum(kurtosis - 1, 0))
    of_squares = np.clip(ratio(both.cokurtosis - 1, np.outer(excess, excess)), -1, 1)
    effect = np.log(np.maximum(first, LEAST_VARIANCE) / np.maximum(second, LEAST_VARIANCE)) / 2
    joint = _hotelling(z, of_squares, left, right, at)
    return Contrast("spread", at[:, None], effect, variance / 4, z, joint, len(at))


def _correlations(left: Moments, right: Moments, both: Moments, paired: np.ndarray) -> Contrast:
    m, n = left.pair_freedom[paired] - 2, right.pair_freedom[paired] - 2
    first, second, pooled = (np.clip(side.correlation[paired], -0.995, 0.995) for side in (left, right, both))
    wider = [_widening(side.cokurtosis, both.cokurtosis, paired) for side in (left, right)]
    variance = both.correlation_variance[paired] * (wider[0] / m + wider[1] / n)
    # Fisher's z is right for a correlation that falls, but binary columns can reach 1 by chance.
    gap = _nearer_zero((np.arctanh(first) - np.arctanh(second)) * (1 - pooled**2), first - second)
    z = _unskewed(gap / np.sqrt(variance), np.outer(both.skewness, both.skewness)[paired], m, n)
    # The sum of squares weighs chi-squares by products of eigenvalues. One scaled chi-square with its mean,
    # its variance and its largest weight has a tail that is no lighter.
    used = np.flatnonzero(paired.any(axis=0) | paired.any(axis=1))
    roots = np.linalg.eigvalsh(both.correlation[used][:, used])
    largest = min(roots[-1] ** 2, len(z))
    freedom = max(len(z) * np.mean(roots**2) ** 2 / largest**2, 1)
    joint = freedom + (z @ z - len(z)) / largest
    return Contrast("correlation", np.argwhere(paired), first - second, variance, z, joint, freedom)


def _hotelling(
    z: np.ndarray, correlation: np.ndarray, left: Moments, right: Moments, at: np.ndarray
) -> float:
    """z' R^-1 z, where two columns' z correlate only through the rows that have both."""
    m, n = left.count[at], right.count[at]
    overlap = left.overlap[at][:, at] / np.outer(m, m) + right.overlap[at][:, at] / np.outer(n, n)
    scale = np.sqrt(overlap.diagonal())
    of_z = correlation[at][:, at] * overlap / np.outer(scale, scale)
    np.fill_diagonal(of_z, 1)
    roots, axes = np.linalg.eigh(of_z)
    # The ridge offsets the noise in R, which would otherwise inflate the statistic in small samples.
    ridge = RIDGE + len(at) / np.mean(m + n)
    return float(np.sum((z @ axes) ** 2 / (np.maximum(roots, 0) + ridge)))


def _widening(own: np.ndarray, pooled: np.ndarray, at: np.ndarray) -> float:
    """A few participants who are extreme in everything make all of a small side's statistics noisier."""
    return max(float(ratio(own[at], pooled[at]).mean()), 1.0)


def _student_to_normal(t: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    return np.sign(t) * np.sqrt((freedom - 0.5) * np.log1p(t**2 / freedom))


def _unskewed(z: np.ndarray, skewness: np.ndarray, m: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Shrink a z that lies in its long tail to the Poisson deviance with the same skewness."""
    x = np.maximum(z * skewness * (1 / m - 1 / n) / np.sqrt(1 / m + 1 / n), 1e-4)
    return z * np.sqrt(2 * ((1 + x) * np.log1p(x) - x)) / x


def _nearer_zero(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where(np.abs(first) < np.abs(second), first, second)
