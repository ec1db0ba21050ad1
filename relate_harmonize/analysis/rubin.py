"""Rubin's rules, with the degrees of freedom of Barnard and Rubin."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit


def combine(
    estimates: ArrayLike, variances: ArrayLike, complete_df: float | np.ndarray = np.inf
) -> pl.DataFrame:
    """Pool draws (rows) of one or more quantities (columns), and return a row for each quantity.

    Examples
    --------
    >>> pooled = combine([1.0, 1.2, 0.9, 1.1, 1.3], [0.04, 0.05, 0.045, 0.05, 0.04], complete_df=100)
    >>> round(pooled["estimate"][0], 6), round(pooled["df"][0], 4)
    (1.1, 17.5449)
    """
    q, u = (np.asarray(values, float).reshape(np.shape(values)[0], -1) for values in (estimates, variances))
    m, estimate = len(q), q.mean(axis=0)
    between = (1 + 1 / m) * (q - q[0]).var(axis=0, ddof=1) if m > 1 else np.zeros(q.shape[1])
    total = u.mean(axis=0) + between
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(between > 0, between / total, 0)
        observed_df = complete_df * (1 - 2 / (complete_df + 3)) * (1 - share)
        # Where the draws all agree nothing was imputed that matters, and the plain analysis holds.
        df = np.where(share > 0, 1 / (share**2 / (m - 1) + 1 / observed_df), complete_df)
        error = np.sqrt(total)
        margin = stdtrit(df, 0.975) * error
        return pl.DataFrame(
            {
                "estimate": estimate,
                "std_error": error,
                "ci_low": estimate - margin,
                "ci_high": estimate + margin,
                "p_value": 2 * stdtr(df, -abs(estimate / error)),
                "df": df.astype(float),
                "fmi": np.where(share > 0, share + (1 - share) * 2 / (df + 3), 0.0),
            }
        )
