"""Why each cell holds what it holds."""

from enum import StrEnum

import polars as pl


class Status(StrEnum):
    OBSERVED = "observed"
    CARRIED = "carried"
    CENSORED_BELOW = "censored_below"
    CENSORED_ABOVE = "censored_above"
    MISSING = "missing"
    NOT_COLLECTED = "not_collected"
    NOT_APPLICABLE = "not_applicable"
    INVALID = "invalid"
    IMPUTED = "imputed"
    NO_DONOR = "no_donor"

    @property
    def lit(self) -> pl.Expr:
        return pl.lit(self.value, dtype=STATUS)


STATUS = pl.Enum([status.value for status in Status])

GAPS = [Status.MISSING.value, Status.NOT_COLLECTED.value, Status.INVALID.value, Status.NO_DONOR.value]
"""The empty cells that imputation may fill."""

CENSORED = [Status.CENSORED_BELOW.value, Status.CENSORED_ABOVE.value]


def plain_status(frame: pl.DataFrame) -> pl.DataFrame:
    """The status of a table with no history: a study with no value of a variable did not collect it."""
    return frame.select(
        pl.when(pl.col(name).is_not_null())
        .then(Status.OBSERVED.lit)
        .when(pl.col(name).is_not_null().any().over("study"))
        .then(Status.MISSING.lit)
        .otherwise(Status.NOT_COLLECTED.lit)
        .alias(name)
        for name in frame.columns
    )
