"""Draws of a number at one end of whose scale many people stand exactly, such as the non-smokers' pack-years.

A prediction plus a residual lands beside such a pile and seldom on it. So one model draws who stands there, and
another the values of the rest.
"""

from dataclasses import dataclass, replace

import numpy as np

from .blending import Effort
from .categories import CategoryModel
from .linear import Terms
from .numbers import NumberModel
from .sample import Sample

SMALLEST_SHARE = 0.1
TIMES_ITS_NEIGHBOURS = 3
FEWEST_DONORS = 15


@dataclass(frozen=True)
class Pile:
    """`beside` is the nearest other value that a donor has."""

    value: float
    beside: float
    whether: CategoryModel

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, terms: Terms, sample: Sample, effort: Effort) -> "Pile | None":
        """At the lowest or highest value, if it is common, and far more so than the three next to it."""
        values, counts = np.unique(y, return_counts=True)
        if counts[-1] > counts[0]:
            values, counts = values[::-1], counts[::-1]
        if counts[0] < max(SMALLEST_SHARE * len(y), TIMES_ITS_NEIGHBOURS * counts[1:4].max(initial=0)):
            return None
        piled = y == values[0]
        if min(len(np.unique(sample.donor[side])) for side in (piled, ~piled)) < FEWEST_DONORS:
            return None
        return cls(values[0], values[1], CategoryModel.fit(x, 1.0 * piled, terms, sample, effort)[0])

    def drawn(self, receivers: np.ndarray, rng: np.random.Generator) -> "Pile":
        return replace(self, whether=self.whether.drawn(receivers, rng))

    def draw(
        self,
        rest: NumberModel | CategoryModel,
        x: np.ndarray,
        y: np.ndarray,
        wanted: np.ndarray,
        sample: Sample,
        rng: np.random.Generator,
    ) -> np.ndarray:
        piled = self.whether.draw(x, np.where(np.isnan(y), np.nan, y == self.value), wanted, sample, rng)
        values = rest.draw(x, np.where(y == self.value, np.nan, y), wanted, sample, rng)
        keep_off = np.maximum if self.value < self.beside else np.minimum
        return np.where(piled, self.value, keep_off(values, self.beside))
