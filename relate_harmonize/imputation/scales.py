"""The scale on which a number is drawn.

Most biomarkers are skewed, and analysed in logs. Residuals that were added on their own scale would heap the draws
on the floor, whose log lies far from any real value.
"""

from dataclasses import dataclass

import numpy as np

from .linear import Linear, Terms
from .sample import Sample

LEAST_SKEWNESS = 1.0
LARGEST_LOG = 700


@dataclass(frozen=True)
class Scale:
    """The log of the value plus `offset` or, with none, the value itself."""

    offset: float | None = None

    def __call__(self, y: np.ndarray) -> np.ndarray:
        return y if self.offset is None else np.log(np.where(y + self.offset > 0, y + self.offset, np.nan))

    def undone(self, values: np.ndarray) -> np.ndarray:
        return values if self.offset is None else np.exp(values.clip(max=LARGEST_LOG)) - self.offset


def scaled_regression(
    x: np.ndarray, y: np.ndarray, terms: Terms, sample: Sample
) -> tuple[Scale, Linear, np.ndarray]:
    """`Linear.fit` on the scale with the higher Box-Cox likelihood. Best guesses, being means, keep their own."""
    linear, held_out = Linear.fit(x, y[:, None], terms, sample)
    centred = y - y.mean()
    if (
        sample.inflation > 1
        and 0 <= y.min() < y.max()
        and (centred**3).mean() > LEAST_SKEWNESS * y.std() ** 3
    ):
        scale = Scale(0.0 if y.min() > 0 else y[y > 0].min())
        logs = scale(y)
        in_logs, logs_held_out = Linear.fit(x, logs[:, None], terms, sample)
        if (logs - logs_held_out[:, 0]).std() * np.exp(logs.mean()) < (y - held_out[:, 0]).std():
            return scale, in_logs, logs_held_out
    return Scale(), linear, held_out
