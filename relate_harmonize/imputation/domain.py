"""The values that a variable can take."""

from dataclasses import dataclass

import numpy as np

from ..cohorts import Variable

FEW_VALUES = 20
STEPS = (1, 0.5, 0.25, 0.1, 0.05, 0.01)
STEP_DECIMALS = 2
USUAL_CEILINGS = (1, 100)
FURTHEST_RANGES = 2


@dataclass(frozen=True)
class Domain:
    """Either a list of `values`, or a range with an optional step. A category's values are level positions."""

    values: np.ndarray | None = None
    low: float = -np.inf
    high: float = np.inf
    step: float | None = None

    @classmethod
    def of(cls, variable: Variable, seen: np.ndarray) -> "Domain":
        """What is declared holds; the rest is judged from the values seen."""
        if variable.is_category:
            return cls(np.arange(len(variable.levels), dtype=float))
        if variable.levels:
            return cls(np.unique(np.array(variable.levels, float)))
        distinct = np.unique(seen)
        if not len(distinct):
            return cls()
        if len(distinct) <= min(FEW_VALUES, max(1, len(seen) / 2)):
            return cls(distinct)
        step = next((s for s in STEPS if np.allclose(distinct / s, np.round(distinct / s), 0, 1e-6)), None)
        step = step if step and np.ptp(distinct) >= step else None
        low, high = (distinct[0], distinct[-1]) if step and step >= 0.25 else _natural_range(seen)
        low = low if variable.min is None else variable.min
        high = high if variable.max is None else variable.max
        if step:
            low, high = np.ceil(low / step - 1e-9) * step, np.floor(high / step + 1e-9) * step
        return cls(None, low, high, step)

    def snap(self, numbers: np.ndarray) -> np.ndarray:
        """The nearest possible values."""
        if self.values is not None:
            return np.where(np.isnan(numbers), np.nan, self.values[self.position(numbers)])
        numbers = np.clip(numbers, self.low, self.high)
        return (np.round(numbers / self.step) * self.step).round(STEP_DECIMALS) if self.step else numbers

    def position(self, numbers: np.ndarray) -> np.ndarray:
        assert self.values is not None
        return np.searchsorted((self.values[1:] + self.values[:-1]) / 2, numbers)


def _natural_range(seen: np.ndarray) -> tuple[float, float]:
    """A measurement may go some way past the range seen, but not its sign, a limit where values pile up, or 100%."""
    low, high = seen.min(), seen.max()
    pile = max(3, 0.01 * len(seen))
    reach = FURTHEST_RANGES * (high - low)
    floor = low if low >= 0 or (seen == low).sum() >= pile else low - reach
    if low > 0 and (seen == low).sum() < pile:
        floor = max(low / 2, low - reach)
    if (seen == high).sum() >= pile or high <= 0:
        return floor, high
    return floor, next((top for top in USUAL_CEILINGS if 0.9 * top < high <= top and low >= 0), high + reach)
