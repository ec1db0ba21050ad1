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

_ALONE = {status: pl.Series([status.value], dtype=STATUS) for status in Status}
_NOWHERE = pl.Series([None], dtype=pl.UInt32)
_BY_EMPTINESS = pl.Series([Status.OBSERVED.value, Status.MISSING.value], dtype=STATUS)


def filled(status: Status, height: int) -> pl.Series:
    return _ALONE[status].new_from_index(0, height)


def observed_or_missing(values: pl.Series) -> pl.Series:
    if not values.has_nulls():
        return _BY_EMPTINESS.new_from_index(0, values.len())
    return _BY_EMPTINESS[values.is_null().cast(pl.UInt32)]


def marked(status: pl.Series, where: pl.Series, mark: Status) -> pl.Series:
    """`status`, with `mark` where `where` is true."""
    return _ALONE[mark].zip_with(where, status).alias(status.name)


def emptied(values: pl.Series, where: pl.Series) -> pl.Series:
    """`values`, empty where `where` is true."""
    return values[_NOWHERE].zip_with(where, values) if where.any() else values


def plain_status(frame: pl.DataFrame) -> pl.DataFrame:
    """The status of a table with no history: a study with no value of a variable did not collect it."""
    study = frame["study"].cast(pl.Enum(frame["study"].unique())).to_physical()
    gappy = [column.name for column in frame if column.has_nulls()]
    collected = frame.group_by(study).agg(pl.col(gappy).count() > 0).sort("study") if gappy else frame.clear()
    status = {column.name: observed_or_missing(column) for column in frame}
    for name in gappy:
        if not collected[name].all():
            status[name] = marked(status[name], ~collected[name].gather(study), Status.NOT_COLLECTED)
    return pl.DataFrame(status)
