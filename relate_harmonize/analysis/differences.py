"""Tests and standardized differences between independent groups."""

import numpy as np
from scipy import stats

SIMULATED_TABLES = 9999


def compare_numbers(groups: list[np.ndarray], skewed: bool) -> tuple[str | None, float | None]:
    """The name and p-value of a test of location. Welch's tests do not assume equal variances."""
    if len(groups) < 2 or np.ptp(np.concatenate(groups)) == 0:
        return None, None
    if skewed or any(np.ptp(group) == 0 for group in groups):
        if len(groups) == 2:
            return "Mann-Whitney", float(stats.mannwhitneyu(*groups).pvalue)
        return "Kruskal-Wallis", float(stats.kruskal(*groups).pvalue)
    if len(groups) == 2:
        return "Welch t", float(stats.ttest_ind(*groups, equal_var=False).pvalue)
    return "Welch ANOVA", float(stats.f_oneway(*groups, equal_var=False).pvalue)


def compare_counts(counts: np.ndarray) -> tuple[str | None, float | None]:
    """The name and p-value of a test of independence in a groups-by-levels table."""
    counts = counts[:, counts.sum(axis=0) > 0]
    if min(counts.shape) < 2:
        return None, None
    test = stats.chi2_contingency(counts)
    # Cochran's rule for when the chi-squared approximation holds.
    if test.expected_freq.min() >= 1 and (test.expected_freq < 5).mean() <= 0.2:
        return "chi-squared", float(test.pvalue)
    if counts.shape == (2, 2):
        return "Fisher exact", float(stats.fisher_exact(counts).pvalue)
    method = stats.MonteCarloMethod(n_resamples=SIMULATED_TABLES, batch=500, rng=np.random.default_rng(0))
    simulated = stats.chi2_contingency(counts, correction=False, method=method)
    return "chi-squared, simulated", float(simulated.pvalue)


def largest_difference(means: np.ndarray, covariances: np.ndarray) -> float | None:
    """The largest standardized difference between two groups, each with a mean vector and covariance.

    It is the Mahalanobis distance under the pair's average covariance: the usual standardized mean
    difference for one number, and Yang and Dalton's extension for a category.
    """
    if len(means) < 2:
        return None
    first, second = np.triu_indices(len(means), 1)
    spreads, axes = np.linalg.eigh((covariances[first] + covariances[second]) / 2)
    gaps = np.einsum("pij,pi->pj", axes, means[first] - means[second])
    flat = spreads <= 1e-12 * spreads.max(axis=1, keepdims=True)
    # Groups that differ where neither varies do not overlap at all.
    if (np.abs(gaps[flat]) > 1e-9).any():
        return float("inf")
    return float(np.sqrt((gaps**2 / np.where(flat, np.inf, spreads)).sum(axis=1).max()))


def number_difference(groups: list[np.ndarray]) -> float | None:
    means, variances = np.array([g.mean() for g in groups]), np.array([g.var(ddof=1) for g in groups])
    return largest_difference(means[:, None], variances[:, None, None])


def count_difference(counts: np.ndarray) -> float | None:
    shares = counts / counts.sum(axis=1, keepdims=True)
    return largest_difference(shares, shares[:, :, None] * (np.eye(shares.shape[1]) - shares[:, None, :]))
