"""The studies' visits as one long table that remembers where each cell came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from ..cohorts.cells import one_spelling
from ..cohorts.lists import code_key
from ..cohorts.status import Status, filled, marked, observed_or_missing, plain_status
from ..cohorts.variable import KEY_DTYPES, Variable
from ..mapping.findings import Log
from .study import Joined


@dataclass
class Stacked:
    """`rows` and `offers` give each cell's file row and offer, and `sources` each visit's source."""

    frame: pl.DataFrame
    status: pl.DataFrame
    rows: pl.DataFrame
    offers: pl.DataFrame
    sources: pl.Series

    def keep(self, wanted: pl.Series) -> None:
        if not wanted.all():
            self.frame, self.status = self.frame.filter(wanted), self.status.filter(wanted)
            self.rows, self.offers = self.rows.filter(wanted), self.offers.filter(wanted)
            self.sources = self.sources.filter(wanted)


def stack(studies: Sequence[Joined], variables: Mapping[str, Variable], log: Log) -> Stacked:
    """A variable with no rule in a study is not collected there."""
    keys = [key for key in KEY_DTYPES if any(key in study.keys for study in studies)]
    if not any(study.has_ids for study in studies):
        keys.remove("participant")
    _check_names(studies, log)
    parts = [_aligned(study, keys, variables) for study in studies]
    frame, status, rows, offers = (pl.concat(frames, rechunk=False) for frames in zip(*parts, strict=True))
    if "visit" in keys and len(studies) > 1:
        frame = frame.with_columns(one_spelling(frame["visit"]))
    names = pl.Series([study.source for study in studies]).cast(pl.Enum([study.source for study in studies]))
    sources = pl.concat([names.new_from_index(k, study.keys.height) for k, study in enumerate(studies)])
    return Stacked(frame, status, rows, offers, sources)


def _aligned(study: Joined, keys: Sequence[str], variables: Mapping[str, Variable]) -> list[pl.DataFrame]:
    height = study.keys.height
    uncollected = filled(Status.NOT_COLLECTED, height)
    # Columns with nothing to say share these, and so take no memory of their own.
    no_rows, first = (
        pl.repeat(v, height, dtype=t, eager=True) for v, t in ((None, pl.UInt32), (0, pl.UInt16))
    )
    values, status, rows, offers = {}, {}, {}, {}
    for key in keys:
        given = key in study.keys
        values[key] = study.keys[key] if given else no_rows.cast(KEY_DTYPES[key])
        status[key] = observed_or_missing(values[key]) if given else uncollected
    for name, variable in variables.items():
        chosen = study.columns.get(name)
        dtype = pl.String() if variable.lacks_levels else variable.dtype
        values[name] = chosen.values if chosen else pl.Series(dtype=dtype).extend_constant(None, height)
        status[name] = chosen.status if chosen else uncollected
        rows[name] = chosen.rows if chosen else no_rows
        offers[name] = chosen.offer if chosen and chosen.offer is not None else first
    if "study" in study.offers:
        # One file's rules hold for all its studies, so only the values show which of them lack a variable.
        plain = plain_status(pl.DataFrame(values))
        for name in study.columns:
            lacking = (plain[name] == Status.NOT_COLLECTED.value) & (status[name] == Status.MISSING.value)
            status[name] = marked(status[name], lacking, Status.NOT_COLLECTED)
    return [pl.DataFrame(columns) for columns in (values, status, rows, offers)]


def _check_names(studies: Sequence[Joined], log: Log) -> None:
    source_of: dict[str, str] = {}
    for study in studies:
        for name in study.keys["study"].unique() if "study" in study.offers else [study.source]:
            if (other := source_of.setdefault(code_key(name), study.source)) != study.source:
                message = (
                    f"Both {other!r} and {study.source!r} hold a study named {name!r}. Give its files "
                    "as the tables of one source, or recode one name."
                )
                log.add("duplicate_study", message, study=study.source)
