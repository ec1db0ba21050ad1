"""Rmonize's DataSchema and data processing elements as a map."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from ...cohorts.lists import code_key, join_list
from ...cohorts.typed_sql import quote
from ...support.errors import HarmonizeError
from .imported import Imported, Importer, MissingSheet, Row, read_rows
from .r_syntax import Tree, parse_r
from .r_to_sql import CONSTANTS, listed

TYPES = {
    "integer": "integer",
    "decimal": "continuous",
    "boolean": "nominal",
    "date": "date",
    "datetime": "date",
}
ELEMENTS = ["dataschema_variable", "input_dataset", "input_variables"]
CATEGORY, ALGORITHM, COMMENT = (f"mlstr_harmo::{name}" for name in ("rule_category", "algorithm", "comment"))
OPEN_ENDS = {"lo": "-inf", "LO": "-inf", "hi": "inf", "HI": "inf"}


def import_rmonize(dataschema: Any, elements: Any) -> Imported:
    """Translate an Rmonize DataSchema and its data processing elements.

    Each `input_dataset` becomes a study of that name, and the `id_creation` variable becomes the key
    `participant`. Categories keep their codes, with their labels in the variable's `note`.

    Parameters
    ----------
    dataschema : workbook, or dict of frames
        With the sheet `Variables` and, if it has any, `Categories`.
    elements : CSV file, workbook or frame

    Examples
    --------
    >>> import polars as pl
    >>> schema = {"Variables": pl.DataFrame({"name": ["smoker"], "valueType": ["integer"]})}
    >>> element = {"dataschema_variable": "smoker", "input_dataset": "A", "input_variables": "SMO"}
    >>> element |= {"Mlstr_harmo::rule_category": "recode", "Mlstr_harmo::algorithm": "recode(1=0; c(2,3)=1)"}
    >>> import_rmonize(schema, pl.DataFrame([element])).map.rules["recode"].item()
    '1=0; 2=1; 3=1; *=*'
    """
    declared = read_rows(dataschema, ["name", "valuetype"], "Rmonize's DataSchema", "variables")
    rows = read_rows(elements, [*ELEMENTS, CATEGORY, ALGORITHM], "Rmonize's data processing elements")
    levels, gaps = _categories(dataschema)
    importer = Importer()
    ids = {row["dataschema_variable"] for row in rows.values() if row[CATEGORY].casefold() == "id_creation"}
    for number, row in rows.items():
        name = row["dataschema_variable"]
        fields = {"variable": "participant" if name in ids else name, "note": row[COMMENT]}
        with importer.rule(number, row["input_dataset"], row[ALGORITHM], **fields) as rule:
            rule |= _translated(row, importer, gaps[name])
    return importer.result(
        [_variable(row, levels[row["name"]]) for row in declared.values() if row["name"] not in ids]
    )


def _label(row: Row) -> str:
    return (
        row["label"]
        or row["label:en"]
        or next((t for h, t in row.items() if h.startswith("label:") and t), "")
    )


def _categories(dataschema: Any) -> tuple[dict[str, dict[str, str]], dict[str, list[str]]]:
    """Each variable's codes with their labels, and the codes that are declared to mean missing."""
    levels: dict[str, dict[str, str]] = defaultdict(dict)
    gaps = defaultdict(list)
    with suppress(MissingSheet):
        for row in read_rows(dataschema, ["variable", "name"], "categories", "categories").values():
            if code_key(row["missing"]) in ("true", "1"):
                gaps[row["variable"]].append(row["name"])
            else:
                levels[row["variable"]][row["name"]] = _label(row)
    return levels, gaps


def _variable(row: Row, levels: dict[str, str]) -> Row:
    return {
        "name": row["name"],
        "label": _label(row),
        "type": "nominal" if levels else TYPES.get(row["valuetype"].casefold(), "text"),
        "unit": row["unit"],
        "levels": join_list(list(levels)),
        "note": "; ".join(f"{code}={label}" for code, label in levels.items() if label and label != code),
    }


def _translated(row: Row, importer: Importer, gaps: list[str]) -> Row:
    kind, algorithm = row[CATEGORY].casefold(), row[ALGORITHM]
    sources = [
        s for part in row["input_variables"].split(";") if (s := part.strip()) not in ("", "__BLANK__")
    ]
    pairs = {"*": "*"}
    if kind == "impossible":
        return {"formula": "NULL"}
    if kind in ("id_creation", "direct_mapping", "rename", "recode"):
        if len(sources) != 1:
            raise HarmonizeError(f"A {kind} rule needs one input variable.")
        rule = {"source": sources[0]}
        pairs = _recode(parse_r(algorithm), importer) if kind == "recode" else pairs
    elif (
        kind == "paste"
        and algorithm[:1] not in "\"'"
        and algorithm not in CONSTANTS
        and not algorithm[:1].isdigit()
    ):
        rule = {"formula": quote(algorithm)}
    elif kind in ("paste", "operation", "case_when"):
        rule = importer.formula(parse_r(algorithm))
    else:
        raise HarmonizeError(f"The rule category {kind!r} has no translation.")
    # A DataSchema may keep codes for "refused" and the like as values; here they are gaps.
    unanswered = [join_list([code]) for code in gaps]
    pairs = {code: "" if target in unanswered else target for code, target in pairs.items()}
    if pairs["*"] == "*":
        pairs = dict.fromkeys(unanswered, "") | pairs
    others = pairs.pop("*")
    recode = "; ".join(f"{code}={target}" for code, target in (*pairs.items(), ("*", others)))
    return rule if recode == "*=*" else rule | {"recode": recode}


def _recode(tree: Tree, importer: Importer) -> Row:
    """Targets by code or interval. A value that the recode does not name passes on, as it does in R."""
    if not tree.calls("recode") or not all(part.calls("=") for part in tree.parts):
        raise HarmonizeError("It is not of the form recode(code = value ; ...).")
    pairs: Row = {}
    for source, target in (part.parts for part in tree.parts):
        to = _constant(target)
        if source.names("ELSE", "else"):
            if to:
                importer.differs("ELSE gives its value to other codes, but a missing cell stays missing.")
            return pairs | {"*": to}
        if source.calls(":"):
            ends = (OPEN_ENDS[end.text] if end.names(*OPEN_ENDS) else _constant(end) for end in source.parts)
            pairs.setdefault(f"[{','.join(ends)}]", to)
            continue
        for code in map(_constant, listed(source)):
            if code:
                pairs.setdefault(code, to)
            elif to:
                raise HarmonizeError("It gives missing cells a value, which a map never does.")
    return pairs | {"*": "*"}


def _constant(tree: Tree) -> str:
    """A value as a recode spells it; empty for NA."""
    if tree.names(*CONSTANTS):
        return CONSTANTS[tree.text].replace("NULL", "")
    if tree.kind not in ("number", "text"):
        raise HarmonizeError("A recode may hold only numbers, text and NA.")
    is_special = tree.text[:1] in ("*", "[", "(", "]")
    return quote(tree.text, '"') if is_special else join_list([tree.text])
