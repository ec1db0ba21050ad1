"""The model of a category: discriminant scores within studies, a logistic model of those, and a forest."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from ..forest import Forest
from .blending import Effort, blend, out_of_bag, weight_of
from .effects import Calibration
from .history import Stickiness
from .linear import Linear, Terms
from .sample import Sample

MOST_CLASSES_FOR_SCORES = 12
RAREST = 1e-6
USUAL_WEIGHT = np.array([0.4])


@dataclass(frozen=True)
class Logistic:
    """Ridge regression finds the directions that part the classes; a small logistic model makes them odds.

    It reads the `analysed` inputs too, since an interaction in shares is not the one in log odds.
    """

    linear: Linear
    calibrations: tuple[Calibration, ...]
    prior: np.ndarray
    analysed: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def fit(
        cls, x: np.ndarray, onehot: np.ndarray, terms: Terms, sample: Sample
    ) -> tuple["Logistic", np.ndarray]:
        from sklearn.linear_model import LogisticRegression

        linear, held_out = Linear.fit(x, onehot, terms, sample)
        calibrations = tuple(Calibration.fit(y, p, sample) for y, p in zip(onehot.T, held_out.T, strict=True))
        model = cls(linear, calibrations, onehot.mean(axis=0), terms.analysed, np.empty(0), np.empty(0))
        scores = model.calibrated(held_out, sample)
        # Newton's line search warns when it starts at the answer, as it does if the scores say nothing.
        solver = "newton-cholesky" if scores.std(axis=0).max() > 0.3 else "lbfgs"
        fitted = LogisticRegression(solver=solver).fit(
            np.hstack([scores, x[:, terms.analysed]]), onehot.argmax(axis=1)
        )
        # With two classes scikit-learn leaves out the first, whose logit is zero.
        extra = len(model.prior) - len(fitted.coef_)
        coefficients, intercepts = (
            np.pad(fitted.coef_.T, ((0, 0), (extra, 0))),
            np.pad(fitted.intercept_, (extra, 0)),
        )
        return replace(model, coefficients=coefficients, intercepts=intercepts), scores

    def calibrated(self, predicted: np.ndarray, sample: Sample) -> np.ndarray:
        """Scores on about the scale of log odds, so that the logistic model's penalty is mild."""
        own = [
            calibrate(p, sample.study) for calibrate, p in zip(self.calibrations, predicted.T, strict=True)
        ]
        return (np.column_stack(own) - self.prior) * 2 / np.sqrt(self.prior * (1 - self.prior))

    def shares(self, scores: np.ndarray, x: np.ndarray) -> np.ndarray:
        return softmax(np.hstack([scores, x[:, self.analysed]]) @ self.coefficients + self.intercepts, axis=1)


@dataclass(frozen=True)
class CategoryModel:
    """`values` are the classes that the donors had, in order."""

    values: np.ndarray
    prior: np.ndarray
    logistic: Logistic | None
    forest: Forest | None
    weight: float
    stickiness: Stickiness

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, terms: Terms, sample: Sample, effort: Effort
    ) -> tuple["CategoryModel", np.ndarray]:
        """The model, and its held-out probabilities before any use of a person's own values."""
        values, label = np.unique(y, return_inverse=True)
        onehot = (label[:, None] == np.arange(len(values))).astype(float)
        logistic, forest, weight = None, None, 0.0
        shares = np.tile(onehot.mean(axis=0), (len(y), 1))
        if 1 < len(values) <= MOST_CLASSES_FOR_SCORES:
            logistic, scores = Logistic.fit(x, onehot, terms, sample)
            x, shares = np.hstack([x, scores]), logistic.shares(scores, x)
        if len(values) > 1 and x.shape[1]:
            forest = effort.grow(x, label, sample, classes=len(values))
            change = out_of_bag(forest, x, sample, shares) - shares
            if sample.inflation > 1:
                weight = min(1.0, weight_of(change, onehot - shares, sample))
            else:
                weight = min(1.0, float(blend(change, onehot - shares, USUAL_WEIGHT, sample)[0]))
            shares += weight * change
        shares = shares.clip(RAREST)
        stickiness = Stickiness.fit(shares, label, sample)
        return cls(
            values, onehot.mean(axis=0), logistic, forest if weight else None, weight, stickiness
        ), shares

    def drawn(self, receivers: np.ndarray, rng: np.random.Generator) -> "CategoryModel":
        if not self.logistic:
            return self
        calibrations = [calibration.drawn(receivers, rng) for calibration in self.logistic.calibrations]
        if len(calibrations) == 2:
            # Two scores are one and its complement, so their study effects must mirror each other.
            calibrations[0] = calibrations[1].complement()
        return replace(self, logistic=replace(self.logistic, calibrations=tuple(calibrations)))

    def predict(self, x: np.ndarray, sample: Sample) -> np.ndarray:
        shares = np.tile(self.prior, (len(x), 1))
        if self.logistic:
            scores = self.logistic.calibrated(self.logistic.linear.predict(x), sample)
            x, shares = np.hstack([x, scores]), self.logistic.shares(scores, x)
        if self.forest:
            shares += self.weight * (out_of_bag(self.forest, x, sample, shares) - shares)
        return shares.clip(RAREST)

    def _shares_given(self, shares: np.ndarray, y: np.ndarray, sample: Sample) -> np.ndarray:
        label = np.searchsorted(self.values, y).clip(max=len(self.values) - 1)
        return self.stickiness.updated(shares, np.where(self.values[label] == y, label, -1), sample)

    def with_history(
        self, shares: np.ndarray, y: np.ndarray, wanted: np.ndarray, sample: Sample
    ) -> np.ndarray:
        """The likeliest class at the wanted rows, given the person's classes at other visits."""
        return self.values[self._shares_given(shares, y, sample)[wanted].argmax(axis=1)]

    def draw(
        self, x: np.ndarray, y: np.ndarray, wanted: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> np.ndarray:
        upper = self._shares_given(self.predict(x, sample), y, sample)[wanted].cumsum(axis=1)
        uniforms = self.stickiness.uniforms(sample.person[wanted], rng)
        return self.values[(upper[:, :-1] < uniforms[:, None]).sum(axis=1)]
