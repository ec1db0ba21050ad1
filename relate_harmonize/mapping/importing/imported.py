"""What both importers share: reading a sheet, checking each translated rule, and the result."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl

from ...cohorts.cells import as_text
from ...cohorts.formulas import compile_formula, evaluate
from ...cohorts.lists import join_list
from ...cohorts.wrapping import to_polars
from ...reading import read_sheets
from ...support.display import Summarized, Summary
from ...support.errors import HarmonizeError, listing
from ..recodes import parse_recode
from ..variable_map import VariableMap
from .r_syntax import Tree
from .r_to_sql import Translation, quote_name

Row = dict[str, str]
REMARK = {"row": pl.Int64, "variable": pl.String, "study": pl.String, "text": pl.String, "reason": pl.String}


@dataclass(frozen=True, repr=False, eq=False)
class Imported(Summarized):
    """A map made from another tool's sheets.

    Attributes
    ----------
    map : VariableMap
    untranslated : polars.DataFrame
        `row` in the imported sheet, `variable`, `study`, the rule's `text` and the `reason`. Each stands in
        the map with neither source nor formula, so that harmonizing stops until it is written or deleted.
    differences : polars.DataFrame
        The same columns, for translated rules that do not give what the other tool gives in every case.
    """

    map: VariableMap
    untranslated: pl.DataFrame
    differences: pl.DataFrame

    def summary(self) -> Summary:
        title = (
            f"Imported map: {self.map.variables.height} variables, {self.map.rules.height} rules, "
            f"{self.untranslated.height} not translated"
        )
        tables = {"Not translated": self.untranslated, "Translated with a difference": self.differences}
        return Summary(title, tables={name: table for name, table in tables.items() if table.height})


class Importer:
    """Gathers rules, and what could not be carried over."""

    def __init__(self) -> None:
        self.rules: list[Row] = []
        self.untranslated: list[tuple[Any, ...]] = []
        self.differences: list[tuple[Any, ...]] = []
        self._place: tuple[Any, ...] = ()

    @contextmanager
    def rule(self, number: int, study: str, text: str, **fields: str) -> Iterator[Row]:
        """Yield a rule to complete. An error in doing so lists it as untranslated."""
        self._place, known = (number, fields["variable"], study, text), len(self.differences)
        bare = fields | {"study": join_list([study])}
        try:
            yield (rule := dict(bare))
            if rule.get("recode"):
                parse_recode(rule["recode"])
        except HarmonizeError as error:
            del self.differences[known:]
            self.untranslated.append((*self._place, str(error)))
            rule = bare | {"note": f"Not translated: {text}"}
        self.rules.append(rule)

    def differs(self, reason: str) -> None:
        self.differences.append((*self._place, reason))

    def formula(self, tree: Tree, column: Callable[[str], str] = str) -> Row:
        """The fields of a rule that computes this. `column` gives the header that an R name stands for."""
        headers: list[str] = []

        def spell(name: str) -> str:
            headers.append(column(name))
            return quote_name(column(name))

        translation = Translation(spell)
        sql = translation.formula(tree)
        # One more input, which has a value, lets the formula run with all of its own missing.
        blank = pl.DataFrame({header: [None] for header in headers} | {"(row)": [1]})
        computed = evaluate(blank, compile_formula(f'CASE WHEN "(row)" = 1 THEN {sql} END', blank.schema))
        if headers and computed.item() is not None:
            self.differs("Where all its inputs are missing, R gives a value and the map gives none.")
        return {"formula": sql, "date_format": "; ".join(translation.date_formats)}

    def result(self, variables: Sequence[Mapping[str, Any]]) -> Imported:
        order = ["variable", "study", "table", "source", "formula", "visit", "recode", "date_format", "note"]
        used = [column for column in order if any(rule.get(column) for rule in self.rules)]
        rules = [{column: rule.get(column) for column in used} for rule in self.rules]
        remarks = (pl.DataFrame(rows, REMARK, orient="row") for rows in (self.untranslated, self.differences))
        return Imported(VariableMap(variables, rules), *remarks)  # type: ignore[arg-type]


def read_rows(source: Any, required: Sequence[str], what: str, sheet: str | None = None) -> dict[int, Row]:
    """A sheet's rows by number, with lower-case headers and empty text for an empty cell or R's `NA`.

    In a workbook it is the sheet with that name, or else the first with the required columns.
    """
    tables: dict[str, tuple[pl.DataFrame, pl.Series | None]]
    if isinstance(source, str | os.PathLike):
        tables = {name.casefold(): (t.frame, t.rows) for name, t in read_sheets(source).items()}
    else:
        frames = source if isinstance(source, Mapping) else {sheet or "": source}
        tables = {str(name).casefold(): (to_polars(frame), None) for name, frame in frames.items()}
    for frame, numbers in [tables[sheet]] if sheet in tables else tables.values():
        columns = {column.name.strip().casefold(): as_text(column).to_list() for column in frame}
        if set(required) <= set(columns):
            places = enumerate(range(2, frame.height + 2) if numbers is None else numbers)
            rows = {
                n: {h: cells[k] for h, cells in columns.items() if cells[k] not in (None, "NA")}
                for k, n in places
            }
            return {number: defaultdict(str, row) for number, row in rows.items() if row}
    raise MissingSheet(f"Found no table with the columns {listing(required)}. Give {what}.")


class MissingSheet(HarmonizeError):
    """No sheet has the columns that are needed."""
