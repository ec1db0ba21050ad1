"""The scale on which a number is drawn.

Most biomarkers are skewed, and analysed in logs. Residuals that were added on their own scale would heap the draws
on the floor, whose log lies far from any real value.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtr, ndtri

from .linear import Linear, Terms
from .sample import Sample

LEAST_SKEWNESS = 1.0
LARGEST_LOG = 700
KNOTS = 15


@dataclass(frozen=True)
class Scale:
    """The log of the value plus `offset` or, with none, the value itself.

    On the way back, a log at one of the `knots` moves by its `shifts`.
    """

    offset: float | None = None
    knots: np.ndarray = field(default_factory=lambda: np.zeros(1))
    shifts: np.ndarray = field(default_factory=lambda: np.zeros(1))

    def __call__(self, y: np.ndarray) -> np.ndarray:
        return y if self.offset is None else np.log(np.where(y + self.offset > 0, y + self.offset, np.nan))

    def undone(self, values: np.ndarray) -> np.ndarray:
        if self.offset is None:
            return values
        return (
            np.exp((values + np.interp(values, self.knots, self.shifts)).clip(max=LARGEST_LOG)) - self.offset
        )

    def matched(self, drawn: np.ndarray, true: np.ndarray) -> "Scale":
        """With shifts that give the donors' own draws their true quantiles.

        A slight misfit at the top, in logs, is a few huge values that flatten every slope on the original scale.
        """
        shares = ndtr(np.linspace(-1, 1, KNOTS) * ndtri(1 - 0.5 / len(true)))
        knots = np.quantile(drawn, shares, method="hazen")
        wanted = np.quantile(true, shares, method="hazen")
        # Past the last donor, the top quarter's slope goes on.
        top = -KNOTS // 4
        slope = min(1.0, np.ptp(wanted[top:]) / (np.ptp(knots[top:]) + 1e-300))
        knots, wanted = np.r_[knots, knots[-1] + LARGEST_LOG], np.r_[wanted, wanted[-1] + slope * LARGEST_LOG]
        return replace(self, knots=knots, shifts=wanted - knots)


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
