"""Time since baseline and rates of change."""

import polars as pl

DAYS_PER_MONTH = 365.25 / 12
PERSON = ("study", "participant")


def months_since_first(date: pl.Expr) -> pl.Expr:
    return (date - date.min().over(PERSON)).dt.total_days() / DAYS_PER_MONTH


def rate_of_change(value: pl.Expr) -> pl.Expr:
    """The change per month since the person's previous measured visit; none within one day."""
    months = pl.col("months")
    measured = value.is_not_null() & months.is_not_null()

    def since_previous(column: pl.Expr) -> pl.Expr:
        return column - pl.when(measured).then(column).forward_fill().shift()

    elapsed = since_previous(months)
    rate = pl.when(elapsed > 0).then(since_previous(value.cast(pl.Float64)) / elapsed)
    return rate.over(PERSON, order_by="months")
