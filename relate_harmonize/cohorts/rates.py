"""Time since baseline and rates of change."""

import numpy as np
import polars as pl

from .status import STATUS, Status, filled, marked, observed_or_missing

DAYS_PER_MONTH = 365.25 / 12
PERSON = ("study", "participant")
# Visits less than half a day apart are on one day.
LEAST_MONTHS = 0.5 / DAYS_PER_MONTH


def months_since_first(date: pl.Expr, person: tuple[str, ...] = PERSON) -> pl.Expr:
    return (date - date.min().over(person)).dt.total_days() / DAYS_PER_MONTH


class Timeline:
    """The dated visits of a table, by person and time. Sorting once serves every rate."""

    def __init__(self, frame: pl.DataFrame) -> None:
        timed = "participant" in frame and "months" in frame
        keys = frame.select(key for key in (*PERSON, "months", "visit") if key in frame).with_row_index("row")
        if not timed:
            keys = keys.clear().with_columns(participant=pl.lit(""), months=pl.lit(0.0))
        keys = keys.drop_nulls("months")
        if not _in_order(keys):
            keys = keys.sort(keys.columns[1:], nulls_last=True, maintain_order=True)
        self.height = frame.height
        self.rows = keys["row"].cast(pl.Int64).to_numpy()
        self.months = keys["months"].to_numpy()
        self.person = np.cumsum(keys.select(new_person()).to_series().to_numpy())
        follows = np.zeros(self.height, dtype=bool)
        follows[self.rows[1:]] = (np.diff(self.person) == 0) & (np.diff(self.months) >= LEAST_MONTHS)
        self.can_have_rate = pl.Series(follows)

    def rate(self, values: pl.Series, status: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The change per month since the previous measured visit, and its status.

        A censored bound or a carried value is no measurement. First and undated visits can have no rate.
        """
        imputed = (status == Status.IMPUTED.value).to_numpy()
        measured = imputed | (status == Status.OBSERVED.value).to_numpy()
        numbers = (values.to_physical() if isinstance(values.dtype, pl.Enum) else values).cast(pl.Float64)
        places = np.flatnonzero(measured[self.rows])
        rows, elapsed = self.rows[places], np.diff(self.months[places])
        paired = (np.diff(self.person[places]) == 0) & (elapsed >= LEAST_MONTHS)
        now, before, value = rows[1:][paired], rows[:-1][paired], numbers.to_numpy()
        change = np.full(self.height, np.nan)
        change[now] = (value[now] - value[before]) / elapsed[paired]
        rate = pl.Series(change, nan_to_null=True)

        why = observed_or_missing(rate)
        if imputed.any():
            guessed = np.zeros(self.height, dtype=bool)
            guessed[now] = imputed[now] | imputed[before]
            why = marked(why, pl.Series(guessed), Status.IMPUTED)
        why = filled(Status.NOT_APPLICABLE, self.height).zip_with(~self.can_have_rate & rate.is_null(), why)
        inherited = status.is_in([Status.NOT_COLLECTED.value, Status.NOT_APPLICABLE.value])
        return rate, status.zip_with(inherited, why).cast(STATUS)


def new_person() -> pl.Expr:
    return pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in PERSON)


def _in_order(keys: pl.DataFrame) -> bool:
    """Whether each person's rows stand together, with time strictly rising, as `harmonize` leaves them."""
    starts = keys.select(new_person()).to_series()
    rising = (starts | (keys["months"].diff() > 0)).all()
    return bool(rising) and not keys.select(PERSON).filter(starts).is_duplicated().any()
