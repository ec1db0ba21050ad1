"""The pandera schema that a harmonized table must meet, built from the map's variables."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ..cohorts.typed_sql import EPOCH
from ..cohorts.variable import KEY_DTYPES, Variable

if TYPE_CHECKING:
    from pandera.polars import DataFrameSchema


def table_schema(variables: Mapping[str, Variable], keys: Sequence[str]) -> "DataFrameSchema":
    """Every column with its dtype, range and levels, in order. It also serves to check a later copy.

    Examples
    --------
    >>> import polars as pl
    >>> schema = table_schema({"mmse": Variable("mmse", "integer", min=0, max=30)}, ["study"])
    >>> schema.validate(pl.DataFrame({"study": ["A"], "mmse": [28]})).height
    1
    """
    from pandera import polars as pa

    columns = {key: pa.Column(KEY_DTYPES[key], nullable=key not in ("study", "participant")) for key in keys}
    for name, variable in variables.items():
        limits = ((pa.Check.ge, variable.min), (pa.Check.le, variable.max))
        checks = [
            check(EPOCH + dt.timedelta(limit) if variable.type == "date" else limit)
            for check, limit in limits
            if limit is not None and (variable.holds_numbers or variable.type == "date")
        ]
        if variable.holds_numbers and variable.levels:
            cast = float if variable.dtype.is_float() else int
            checks.append(pa.Check.isin([cast(level) for level in variable.levels]))
        columns[name] = pa.Column(variable.dtype, checks, nullable=True, title=variable.label)
    return pa.DataFrameSchema(columns, strict=True, ordered=True)
