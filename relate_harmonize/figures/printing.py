"""Estimates and p-values as a paper prints them."""

from math import floor, isfinite, log10


def p_text(p_value: float | None) -> str:
    if p_value is None or not isfinite(p_value):
        return ""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def interval_text(estimate: float | None, low: float | None, high: float | None) -> str:
    """An estimate and its limits, with two decimals or as many as a narrow interval needs.

    Examples
    --------
    >>> interval_text(1.5, 0.2, 2.8), interval_text(0.00412, 0.00301, 0.00523)
    ('1.50 (0.20, 2.80)', '0.0041 (0.0030, 0.0052)')
    """
    if estimate is None:
        return ""
    if low is None or high is None or not 0 < high - low < float("inf"):
        return f"{estimate:.3g}"
    decimals = max(2, 1 - floor(log10(4 * (high - low))))
    return "{:z.{d}f} ({:z.{d}f}, {:z.{d}f})".format(estimate, low, high, d=decimals)
