"""psHarmonize's harmonization sheet as a map."""

import math
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

from ...cohorts.lists import join_list, number_text, to_number
from ...support.errors import HarmonizeError
from ..recodes import Interval, parse_interval
from .imported import Imported, Importer, Row, read_rows
from .r_syntax import parse_r

REQUIRED = ["id_var", "item", "study", "source_item"]


def import_psharmonize(sheet: Any) -> Imported:
    """Translate a psHarmonize harmonization sheet.

    Each study's source is then a dict of its data sets by the sheet's `source_dataset` names, or a folder
    of files with those names.

    Parameters
    ----------
    sheet : CSV file, workbook or frame

    Examples
    --------
    >>> import polars as pl
    >>> row = {"id_var": "id", "item": "height", "study": "A", "source_item": "ht", "code_type": "function"}
    >>> import_psharmonize(pl.DataFrame([row | {"code1": "x * 2.54"}])).map.rules["formula"].to_list()
    [None, 'ht * 2.54']
    """
    rows = read_rows(sheet, REQUIRED, "psHarmonize's harmonization sheet")
    importer, items = Importer(), defaultdict(list)
    keys = {(row["study"], row["source_dataset"], row["id_var"]): number for number, row in rows.items()}
    for (study, table, source), number in keys.items():
        if source:
            with importer.rule(number, study, source, variable="participant", table=table) as rule:
                rule["source"] = source
    for row in rows.values():
        items[row["item"]].append(row)
    for number, row in rows.items():
        fields = {"table": row["source_dataset"], "visit": row["visit"], "note": row["coding_notes"]}
        with importer.rule(number, row["study"], row["code1"], variable=row["item"], **fields) as rule:
            rule |= _translated(row, importer)
            _note_range(row, items[row["item"]], importer)
    return importer.result([_variable(name, item_rows) for name, item_rows in items.items()])


def _translated(row: Row, importer: Importer) -> Row:
    sources = [source.strip() for source in row["source_item"].split(";") if source.strip()]
    kind = row["code_type"].casefold()
    if not sources and not row["code1"]:
        return {"formula": "NULL"}
    if kind == "function":
        named = {f"x{k}": source for k, source in enumerate(sources, 1)}
        named |= {"x": sources[0]} if len(sources) == 1 else {}

        def column(name: str) -> str:
            if name not in named:
                raise HarmonizeError(f"It reads {name!r}, which is none of its source items.")
            return named[name]

        return importer.formula(parse_r(row["code1"]), column)
    if len(sources) != 1:
        raise HarmonizeError("Only a function can have no source item, or several.")
    if kind in ("recode category", "recode"):
        pairs = (f"{join_list([code])}={join_list([target])}" for code, target in _pairs(row["code1"]))
        return {"source": sources[0], "recode": "; ".join(pairs) or ";"}
    if kind or row["code1"]:
        raise HarmonizeError(f"The code_type {kind!r} is neither 'function' nor 'recode category'.")
    return {"source": sources[0]}


def _pairs(code: str) -> list[tuple[str, str]]:
    pairs = []
    for item in filter(str.strip, code.split(";")):
        source, found, target = (part.strip() for part in item.partition("="))
        if not found or source in ("", "*") or target == "*":
            raise HarmonizeError(f"{item.strip()[:60]!r} is not code = value.")
        pairs.append((source, "" if target == "NA" else target))
    return pairs


def _note_range(row: Row, item: list[Row], importer: Importer) -> None:
    if not (interval := parse_interval(row["possible_range"])):
        return
    if any(_range(other) != interval for other in item):
        importer.differs("A map has one range per variable: the widest given now holds for every study.")
    if (interval.open_low and math.isfinite(interval.low)) or (
        interval.open_high and math.isfinite(interval.high)
    ):
        importer.differs(f"A map's range includes its ends, which {interval} does not.")


def _range(row: Row) -> Interval | None:
    """None also for a range that cannot be read, which is reported with its own row."""
    with suppress(HarmonizeError):
        return parse_interval(row["possible_range"])
    return None


def _levels(row: Row) -> list[str]:
    """The values that a row may give: those that it allows, or else those that it names."""
    if row["possible_range"] and not re.match(r"[\[(]", row["possible_range"]):
        return [level.strip() for level in row["possible_range"].split(",")]
    if row["code_type"].casefold().startswith("recode"):
        return [item.partition("=")[2].strip() for item in row["code1"].split(";")]
    return []


def _variable(name: str, rows: list[Row]) -> dict[str, Any]:
    """The sheet has no types, so a variable is a number unless its rows list or give categories."""
    given = [
        [level for level in _levels(row) if level not in ("", "NA")] for row in rows if row["source_item"]
    ]
    levels = list(dict.fromkeys(level for row_levels in given for level in row_levels))
    gives_words = any(re.search("[\"']", row["code1"]) for row in rows if "date" not in row["code1"].lower())
    variable = {
        "name": name,
        "label": rows[0]["subdomain"],
        "type": "continuous",
        "min": "",
        "max": "",
        "levels": "",
    }
    if gives_words or any(to_number(level) is None for level in levels) or (given and all(given)):
        variable |= {"type": "nominal", "levels": join_list(levels) if all(given) else ""}
    elif ranges := [interval for row in rows if (interval := _range(row))]:
        variable |= {
            "min": number_text(min(r.low for r in ranges)),
            "max": number_text(max(r.high for r in ranges)),
        }
    return variable | {"x_domain": rows[0]["domain"]}
