"""The map's three tables as pandera schemas, from which the exported schemas derive."""

import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ..cohorts.declaring import VARIABLE_CHOICES, VARIABLE_COLUMNS
from ..support.files import PathLike, replacing

if TYPE_CHECKING:
    from pandera.polars import DataFrameSchema

VERSION = 1
OWN_PREFIX = "x_"
# The header is row 1, as in a spreadsheet.
FIRST_ROW = 2

COLUMNS = {
    "variables": VARIABLE_COLUMNS,
    "rules": (
        *("variable", "study", "table", "source", "formula", "where", "visit"),
        *("missing", "recode", "unit", "date_format", "keep", "note"),
    ),
    "settings": ("setting", "value", "study", "note"),
}
REQUIRED = {"variables": ("name", "type"), "rules": ("variable",), "settings": ("setting",)}
STUDY_SETTINGS = ("fold_visits", "nearest_date", "visit_window", "unmatched")
CHOICES = {
    **VARIABLE_CHOICES,
    "keep": ("first", "last"),
    "setting": (
        *STUDY_SETTINGS,
        *("carry_adjacent", "carry_window", "require", "tests", "min_tests", "include"),
        *("max_missing", "always_keep", "version"),
    ),
}


@cache
def sheet_schema(sheet: str) -> "DataFrameSchema":
    """The schema of one table, for its filled rows, with the words of `CHOICES` in lower case."""
    from pandera import polars as pa

    columns = {
        name: pa.Column(
            pl.String,
            checks=[pa.Check.isin(list(CHOICES[name]))] if name in CHOICES else [],
            nullable=name not in REQUIRED[sheet],
            required=name in REQUIRED[sheet],
        )
        for name in COLUMNS[sheet]
    }
    return pa.DataFrameSchema(columns, strict=True, name=sheet)


def json_schema(sheet: str) -> dict[str, Any]:
    """The table as a JSON Schema of a list of rows, for editors and other languages."""
    columns = sheet_schema(sheet).columns
    properties = {}
    for name, column in columns.items():
        words = [word for check in column.checks for word in check.statistics["allowed_values"]]
        empty = [None] if column.nullable else []
        properties[name] = (
            {"enum": words + empty} if words else {"type": ["string", "null"][: 1 + len(empty)]}
        )
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"The {sheet} table of a variable map, version {VERSION}",
        "type": "array",
        "items": {
            "type": "object",
            "properties": properties,
            "patternProperties": {f"^{OWN_PREFIX}": {}},
            "required": [name for name, column in columns.items() if column.required],
            "additionalProperties": False,
        },
    }


def export_schemas(folder: PathLike) -> None:
    for sheet in COLUMNS:
        with replacing(Path(folder) / f"{sheet}.schema.json") as scratch:
            scratch.write_text(json.dumps(json_schema(sheet), indent=2) + "\n")
