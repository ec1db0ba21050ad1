"""SPSS, Stata and SAS files."""

from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from ..cohorts.wrapping import to_polars
from .limits import require_shape
from .numbers import tidy
from .table import LabelledTable, SourceTable, code_text, numbered

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


class StatisticalTable(SourceTable):
    path: Path

    def _load(self, **options: Any) -> tuple[Any, Any]:
        import pyreadstat

        with self.path.open("rb") as file:
            return getattr(pyreadstat, READERS[self.path.suffix.lower()])(
                file, output_format="polars", **options
            )

    @cached_property
    def _metadata(self) -> Any:
        return self._load(metadataonly=True)[1]

    def _header(self) -> list[str]:
        return list(self._metadata.column_names)

    def _cells(self, columns: list[str], numbers: Collection[str]) -> LabelledTable:
        # Transport and portable files do not say how many rows they have.
        require_shape(self.origin, self._metadata.number_rows or 0, len(columns))
        is_spss = READERS[self.path.suffix.lower()] == "read_sav"
        frame, meta = self._load(usecols=columns, **({"user_missing": True} if is_spss else {}))
        frame = to_polars(frame).select(columns)
        # Stata's single-precision 1.1 would otherwise come as 1.100000023841858.
        single = [name for name in columns if meta.readstat_variable_types[name] == "float"]
        shortest = pl.selectors.by_name(single) & pl.selectors.float()
        frame = frame.with_columns(
            shortest.cast(pl.Float32).cast(pl.String).cast(pl.Float64), tidy(pl.selectors.string())
        )
        missing = {name: spans for name, spans in meta.missing_ranges.items() if name in frame}
        frame = frame.with_columns(_without(frame[name], spans) for name, spans in missing.items())
        return LabelledTable(
            frame,
            numbered(frame.height),
            self.origin,
            labels=meta.column_names_to_labels,
            value_labels={
                name: {code_text(code): label for code, label in labels.items()}
                for name, labels in (meta.variable_value_labels or self._catalog_labels(meta)).items()
            },
            missing_codes={name: [_span_text(span) for span in spans] for name, spans in missing.items()},
        )

    def _catalog_labels(self, meta: Any) -> dict[str, Mapping[Any, str]]:
        """SAS keeps value labels in a catalog beside the data, under the name of each column's format."""
        import pyreadstat

        formats: dict[str, Any] = {}
        if self.path.suffix.lower() == ".sas7bdat" and meta.variable_to_label:
            catalogs = sorted(
                self.path.parent.glob("*.sas7bcat"), key=lambda c: (c.stem == self.path.stem, c)
            )
            for catalog in catalogs:
                formats |= pyreadstat.read_sas7bcat(catalog, output_format="dict")[1].value_labels
        return {name: formats[key] for name, key in meta.variable_to_label.items() if key in formats}


def _without(column: pl.Series, spans: list[dict[str, Any]]) -> pl.Series:
    """Empty the cells that hold a user-missing code."""
    for span in spans:
        if column.dtype == pl.String:
            column = column.set(column == code_text(span["lo"]), None)
        elif column.dtype != pl.Null:
            column = column.set(column.is_between(span["lo"], span["hi"]), None)
    return column


def _span_text(span: dict[str, Any]) -> str:
    low, high = code_text(span["lo"]), code_text(span["hi"])
    return low if low == high else f"[{low},{high}]"
