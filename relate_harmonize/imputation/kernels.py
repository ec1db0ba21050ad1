"""The row-by-row loops of imputation. Rows are in order of person and time."""

import numpy as np

from ..forest import kernel

NEAREST_VISITS = 10


@kernel
def _factor(a: np.ndarray, size: int) -> None:
    """Cholesky, in place in the lower triangle."""
    for i in range(size):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= a[i, k] * a[j, k]
            a[i, j] = np.sqrt(max(rest, 1e-12)) if i == j else rest / a[j, j]


@kernel
def _solve(factor: np.ndarray, b: np.ndarray, size: int) -> None:
    for i in range(size):
        for k in range(i):
            b[i] -= factor[i, k] * b[k]
        b[i] /= factor[i, i]
    for i in range(size - 1, -1, -1):
        b[i] /= factor[i, i]
        for k in range(i):
            b[k] -= factor[i, k] * b[i]


@kernel
def complete(
    x: np.ndarray,
    precision: np.ndarray,
    uncertainty: np.ndarray,
    last_spread: np.ndarray,
    absent: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
) -> None:
    """Replace NaN in centred rows by its Gaussian mean given the rest of the row.

    Unless `uncertainty` is empty, the covariance of what was replaced is added to it. `last_spread` gets
    the standard deviation of each row's last replaced value.
    """
    width = x.shape[1]
    for row in range(len(x)):
        size = 0
        for j in range(width):
            if x[row, j] != x[row, j]:
                absent[size], x[row, j] = j, 0.0
                size += 1
        for i in range(size):
            pull, at = 0.0, absent[i]
            for j in range(width):
                pull -= precision[at, j] * x[row, j]
            b[i] = pull
            for j in range(i + 1):
                a[i, j] = precision[at, absent[j]]
        _factor(a, size)
        _solve(a, b, size)
        last_spread[row] = 1 / a[size - 1, size - 1] if size else 0.0
        for i in range(size):
            x[row, absent[i]] = b[i]
        for i in range(size if len(uncertainty) else 0):
            for j in range(size):
                b[j] = i == j
            _solve(a, b, size)
            for j in range(size):
                uncertainty[absent[i], absent[j]] += b[j]


@kernel
def add_history(
    x: np.ndarray, inputs: np.ndarray, first: int, starts: np.ndarray, months: np.ndarray, damping: float
) -> None:
    """From column `first` on, write each person's mean of the `inputs`, then the change that their rate implies.

    The rate is the slope over all their dated visits, damped towards zero when those span little time.
    """
    count = len(inputs)
    for person in range(len(starts) - 1):
        start, stop = starts[person], starts[person + 1]
        dated, middle, spread = 0, 0.0, damping
        for row in range(start, stop):
            if months[row] == months[row]:
                dated, middle = dated + 1, middle + months[row]
        middle /= max(dated, 1)
        for row in range(start, stop):
            spread += (months[row] - middle) ** 2 if months[row] == months[row] else 0.0
        for k in range(count):
            total, moment = 0.0, 0.0
            for row in range(start, stop):
                total += x[row, inputs[k]]
                moment += x[row, inputs[k]] * (months[row] - middle) if months[row] == months[row] else 0.0
            for row in range(start, stop):
                elapsed = months[row] - middle if months[row] == months[row] else 0.0
                x[row, first + k] = total / (stop - start)
                x[row, first + count + k] = moment / spread * elapsed


@kernel
def expand(
    x: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    knots: np.ndarray,
    signs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Copy the `rows`, and follow each with how far its `columns` lie past their knots, on the side of the sign."""
    for i in range(len(rows)):
        row, copy, bent = x[rows[i]], out[i], out[i, x.shape[1] :]
        for j in range(len(row)):
            copy[j] = row[j]
        for k in range(len(columns)):
            bent[k] = max((row[np.uint64(columns[k])] - knots[k]) * signs[k], 0.0)


@kernel
def _closeness(a: float, b: float, reach: float) -> float:
    """How much of what fades with time two visits share. Undated visits count as one `reach` apart."""
    apart = abs(a - b) / reach
    return np.exp(-apart if apart == apart else -1.0)


@kernel
def krige(
    z: np.ndarray,
    wanted: np.ndarray,
    person: np.ndarray,
    months: np.ndarray,
    lasting: float,
    fading: float,
    reach: float,
    shocks: np.ndarray,
    out: np.ndarray,
    near: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
) -> None:
    """Predict unit-variance residuals at the `wanted` rows from the person's nearest other known ones.

    With `shocks`, each is drawn instead, and written to `z` for the later visits to build on.
    """
    for k in range(len(wanted)):
        row, size, step, inside = wanted[k], 0, 1, True
        while inside and size < NEAREST_VISITS:
            inside = False
            for other in range(row - step, row + step + 1, 2 * step):
                if 0 <= other < len(z) and person[other] == person[row]:
                    inside, near[size] = True, other
                    size += z[other] == z[other]
            step += 1
        for i in range(size):
            a[i, i] = 1.0
            for j in range(i):
                a[i, j] = lasting + fading * _closeness(months[near[i]], months[near[j]], reach)
            b[0, i] = b[1, i] = lasting + fading * _closeness(months[near[i]], months[row], reach)
        _factor(a, size)
        _solve(a, b[0], size)
        mean, variance = 0.0, 1.0
        for i in range(size):
            mean += b[0, i] * z[near[i]]
            variance -= b[0, i] * b[1, i]
        out[k] = mean
        if len(shocks):
            out[k] = z[row] = mean + np.sqrt(max(variance, 0.0)) * shocks[k]


@kernel
def add_votes(
    label: np.ndarray,
    surprise: np.ndarray,
    starts: np.ndarray,
    months: np.ndarray,
    reach: float,
    votes: np.ndarray,
) -> None:
    """Let each known visit vote for its own class at the person's other visits, less so the further off."""
    for person in range(len(starts) - 1):
        start, stop = starts[person], starts[person + 1]
        for row in range(start, stop):
            for other in range(max(start, row - 3 * NEAREST_VISITS), min(stop, row + 3 * NEAREST_VISITS)):
                if other != row and label[other] >= 0:
                    votes[row, label[other]] += surprise[other] * _closeness(
                        months[row], months[other], reach
                    )
