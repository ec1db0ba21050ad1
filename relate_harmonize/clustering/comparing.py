"""Whether two sets of studies are alike: the default test, and what every test reports."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from math import comb

import numpy as np

from .baseline import Baseline
from .contrasts import Contrast, contrasts, mean_shifts
from .moments import StudyMoments

Group = tuple[int, ...]
"""Study numbers in ascending order."""

SHARE_OF_ALPHA = {"mean": 0.6, "spread": 0.2, "correlation": 0.2}
CLEAR = 0.05


@dataclass(frozen=True)
class Comparison:
    """One test. With no variable in common it has no p-value, and the two sides are never merged."""

    sizes: tuple[int, int]
    variables: tuple[str, ...] = ()
    statistic: float | None = None
    p_value: float | None = None
    p_adjusted: float | None = None
    effect: float | None = None
    largest: str | None = None
    likeness: float = -np.inf
    """Decides which of several possible merges comes first."""


Test = Callable[[Group, Group], Comparison]


class MomentTest:
    """Compares means, spreads and correlations, allowing for the ways to choose the two sides."""

    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline
        self.moments = StudyMoments(baseline)
        self.pooled = lru_cache(len(baseline.studies))(self.moments.of)
        self.shifts = cache(lambda left, right: mean_shifts(self.pooled(left), self.pooled(right)))
        self.made: dict[tuple[Group, Group], Comparison] = {}

    def __call__(self, left: Group, right: Group) -> Comparison:
        if (left, right) not in self.made:
            self.made[left, right] = self._compare(left, right)
        return self.made[left, right]

    def surely_differ(self, left: Group, right: Group, alpha: float, tolerance: float) -> bool:
        """Whether one mean alone settles it, so that the whole test can be skipped."""
        if (left, right) in self.made:
            return False
        effects, p_values = self.shifts(left, right)
        factor = (
            2
            * len(effects)
            / SHARE_OF_ALPHA["mean"]
            * choices(len(left), len(right), len(self.baseline.studies))
        )
        return bool(((np.abs(effects) >= tolerance) & (p_values * factor < min(alpha, CLEAR))).any())

    def _compare(self, left: Group, right: Group) -> Comparison:
        sizes = self.baseline.sizes
        people = int(sizes[list(left)].sum()), int(sizes[list(right)].sum())
        found = contrasts(self.moments, self.pooled(left), self.pooled(right))
        if not found:
            return Comparison(people)
        shares = sum(SHARE_OF_ALPHA[contrast.kind] for contrast in found)
        p_value, statistic = min((c.p_value * shares / SHARE_OF_ALPHA[c.kind], c.chi_squared) for c in found)
        owners = np.unique(self.moments.columns.owner[found[0].columns])
        return Comparison(
            people,
            tuple(self.baseline.variables[owner].name for owner in owners),
            float(statistic),
            min(p_value, 1.0),
            min(p_value * choices(len(left), len(right), len(sizes)), 1.0),
            *self._largest(found),
            likeness=sum(contrast.likeness for contrast in found),
        )

    def _largest(self, found: list[Contrast]) -> tuple[float, str]:
        """The largest of the clear differences or, when none is clear, the least doubtful."""
        p_values = np.concatenate([contrast.p_values * len(contrast.z) for contrast in found])
        effects = np.abs(np.concatenate([contrast.effect for contrast in found]))
        clear = p_values * len(found) < CLEAR
        at = int(np.argmax(effects * clear) if clear.any() else np.argmin(p_values))
        effect = float(effects[at])
        for contrast in found:
            if at < len(contrast.z):
                break
            at -= len(contrast.z)
        return effect, f"{contrast.kind} of {self.moments.columns.name(contrast.columns[at])}"


def choices(left: int, right: int, studies: int) -> float:
    """The factor on the p-value of a split that was chosen after seeing the data.

    A population of k studies gets k / studies of alpha. It shares that among the sizes a of the smaller
    side in proportion to 1 / a, and then equally among the splits of that size. So one odd study pays
    little, and the vast number of even splits is charged only to splits with many participants to pay it.
    """
    together, smaller = left + right, min(left, right)
    splits = comb(together, smaller) / (2 if left == right else 1)
    return splits * smaller * sum(1 / a for a in range(1, together // 2 + 1)) * studies / together
