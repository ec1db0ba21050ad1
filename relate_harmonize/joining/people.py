"""Who is who within one source."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl

from ..mapping.findings import Log
from ..support.errors import counted
from .keying import Keyed

ID, STUDY = ("participant", None), ("study", None)


def number_people(tables: Sequence[Keyed], log: Log) -> pl.Series:
    """Give each table's rows their person's number, and return the ids in that order: 2 before 10.

    With no ids each row is a person, named after its row. Where every table says which study a row
    belongs to, a person is a study and an id together.
    """
    if ID not in tables[0].keys:
        tables[0].person = np.arange(tables[0].rows.len())
        return "row " + tables[0].rows.cast(pl.String)
    keys = [STUDY, ID] if all(STUDY in table.keys for table in tables) else [ID]
    names = [name for name, _ in keys]
    frames = [pl.DataFrame({key[0]: table.keys[key] for key in keys}) for table in tables]
    frames = [frame.with_columns(pl.col(names[:-1]).str.to_lowercase()) for frame in frames]
    people = (
        pl.concat(frames).unique().sort(*names[:-1], pl.col("participant").str.len_bytes(), "participant")
    )
    numbered = people.with_row_index("person")
    for table, frame in zip(tables, frames, strict=True):
        matched = frame.join(numbered, on=names, how="left", maintain_order="left")
        table.person = matched["person"].cast(pl.Int64).to_numpy()
    if len(tables) > 1:
        _check_ids_meet(tables, people["participant"], log)
    elif names == ["participant"]:
        _check_spellings(tables[0], people["participant"], log)
    return people["participant"]


def _check_ids_meet(tables: Sequence[Keyed], ids: pl.Series, log: Log) -> None:
    """Warn where two tables seem to spell the same people differently, as when a spreadsheet drops zeros."""
    bare = ids.str.to_lowercase().str.replace_all(r"^0+|\.0+$", "").rank("dense").to_numpy()
    if bare.max(initial=0) == ids.len():
        return
    present = [np.unique(table.person) for table in tables]
    for (a, in_a), (b, in_b) in combinations(zip(tables, present, strict=True), 2):
        if count := np.intersect1d(bare[np.setdiff1d(in_a, in_b)], bare[np.setdiff1d(in_b, in_a)]).size:
            message = (
                f"{a.origin} and {b.origin} have {counted(count, 'id')} alike but for case or zeros, "
                "taken for different people. If they are the same, use CAST(ID AS DOUBLE) or UPPER(ID)."
            )
            b.key_rules[ID].log(log).add("similar_ids", message, "warning", count=count, file=b.origin)


def _check_spellings(table: Keyed, ids: pl.Series, log: Log) -> None:
    if count := ids.len() - ids.str.to_lowercase().str.strip_suffix(".0").n_unique():
        message = (
            f"{table.origin} has {counted(count, 'id')} alike but for case or a closing .0, taken for different "
            "people. If they are the same, use UPPER(ID) or CAST(ID AS DOUBLE)."
        )
        table.key_rules[ID].log(log).add("similar_ids", message, "warning", count=count, file=table.origin)
