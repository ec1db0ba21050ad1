"""R expressions as the map's formulas, with R's treatment of missing values."""

import re
from collections.abc import Callable, Sequence

from ...cohorts.syntax import MOST_CHARACTERS, RESERVED
from ...cohorts.typed_sql import quote
from ...support.errors import HarmonizeError
from .r_syntax import Tree

CONSTANTS = {
    **dict.fromkeys(("NA", "NA_real_", "NA_integer_", "NA_character_", "NA_Date_", "NaN"), "NULL"),
    **{"TRUE": "TRUE", "FALSE": "FALSE"},
}
OPERATORS = {"==": "=", "!=": "<>", "&": "AND", "&&": "AND", "|": "OR", "||": "OR"}
OPERATORS |= {sign: sign for sign in ("+", "-", "*", "/", "<", "<=", ">", ">=")}
# By function and number of arguments.
TEMPLATES = {
    **{(r, 2): f"({{0}} {sql} {{1}})" for r, sql in OPERATORS.items()},
    **{(r, 1): r.upper() + "({0})" for r in ("abs", "sqrt", "exp", "floor", "log10", "log2", "sign")},
    **{(r, 1): r.upper() + "({0})" for r in ("year", "month", "day")},
    **{(r, 1): "CAST({0} AS DOUBLE)" for r in ("as.numeric", "as.double")},
    **{(r, 2): "POWER({0}, {1})" for r in ("^", "**")},
    # A missing condition gives a missing result, which ELSE would not.
    **{(r, 3): "CASE WHEN {0} THEN {1} WHEN NOT {0} THEN {2} END" for r in ("ifelse", "if_else")},
    ("-", 1): "(0 - {0})",
    ("!", 1): "(NOT {0})",
    ("%%", 2): "({0} - {1} * FLOOR({0} / {1}))",
    ("%/%", 2): "FLOOR({0} / {1})",
    ("log", 1): "LN({0})",
    ("log", 2): "(LN({0}) / LN({1}))",
    ("ceiling", 1): "CEIL({0})",
    ("as.integer", 1): "(SIGN({0}) * FLOOR(ABS({0})))",
    ("trunc", 1): "(SIGN({0}) * FLOOR(ABS({0})))",
    # R rounds a half to the even neighbour.
    ("round", 1): "CASE WHEN {0} - FLOOR({0}) = 0.5 THEN 2 * ROUND({0} / 2) ELSE ROUND({0}) END",
    ("round", 2): "ROUND({0}, {1})",
    ("as.character", 1): "CAST({0} AS TEXT)",
    ("tolower", 1): "LOWER({0})",
    ("toupper", 1): "UPPER({0})",
    ("trimws", 1): "TRIM({0})",
    ("nchar", 1): "LENGTH({0})",
    ("substr", 3): "SUBSTR({0}, {1}, {2} - {1} + 1)",
    ("is.na", 1): "({0} IS NULL)",
    ("na_if", 2): "NULLIF({0}, {1})",
    ("replace_na", 2): "COALESCE({0}, {1})",
    ("between", 3): "({0} BETWEEN {1} AND {2})",
    ("pmin", 2): "CASE WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN {1} END",
    ("pmax", 2): "CASE WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1} END",
}
LAST_ARGUMENT = {"round": "digits", "log": "base", "as.Date": "format", "as_any_date": "format"}
DATE_ORDERS = ("ymd", "mdy", "dmy")


def quote_name(name: str) -> str:
    is_plain = name.isidentifier() and name.upper() not in {*RESERVED, "CASE", "END", "NULL", "TRUE", "FALSE"}
    return name if is_plain else quote(name, '"')


class Translation:
    """Turns trees into SQL, with `column` spelling each name, and gathers their `date_formats`."""

    def __init__(self, column: Callable[[str], str]) -> None:
        self.column = column
        self.date_formats: list[str] = []

    def formula(self, tree: Tree) -> str:
        sql = self.sql(tree)
        return sql[1:-1] if sql.startswith("(") else sql

    def sql(self, tree: Tree) -> str:
        if tree.kind == "number":
            return tree.text
        if tree.kind == "text":
            return quote(tree.text)
        if tree.kind == "name":
            return CONSTANTS.get(tree.text) or self.column(tree.text)
        sql = self._call(tree.text, _positional(tree))
        if len(sql) > MOST_CHARACTERS:
            raise HarmonizeError("Its translation would be too long for a formula.")
        return sql

    def _call(self, name: str, parts: Sequence[Tree]) -> str:
        if name == "round" and len(parts) == 2 and parts[1] == Tree("number", "0"):
            parts = parts[:1]
        if name == "case_when" and parts:
            return self._case(parts)
        if name == "%in%" and len(parts) == 2:
            return self._among(*parts)
        if name == "coalesce" and len(parts) > 1:
            return f"COALESCE({', '.join(map(self.sql, parts))})"
        if name in (*DATE_ORDERS, "as.Date", "as_any_date") and len(parts) in (1, 2):
            return self._date(name, *parts)
        if (name, len(parts)) not in TEMPLATES:
            raise HarmonizeError(f"{name!r} with {len(parts)} arguments has no translation.")
        return TEMPLATES[name, len(parts)].format(*map(self.sql, parts))

    def _case(self, branches: Sequence[Tree]) -> str:
        clauses: list[str] = []
        for branch in branches:
            if not (branch.calls("~") or (branch.calls("=") and branch.parts[0].names(".default"))):
                raise HarmonizeError("Each part of case_when must be condition ~ value.")
            test, value = branch.parts
            if test.names("ELSE", "TRUE", ".default"):
                result = self.formula(value)
                clauses += [] if result == "NULL" and clauses else [f"ELSE {result}"]
                break
            clauses.append(f"WHEN {self.formula(test)} THEN {self.formula(value)}")
        return f"CASE {' '.join(clauses)} END"

    def _among(self, value: Tree, among: Tree) -> str:
        """Unlike SQL's IN, `%in%` is never missing."""
        subject, items = self.sql(value), listed(among)
        codes = [sql for item in items if (sql := self.sql(item)) != "NULL"]
        test = f"{subject} IN ({', '.join(codes)})" if codes else "FALSE"
        gap = "IS NULL OR" if len(codes) < len(items) else "IS NOT NULL AND"
        return f"({subject} {gap} {test})"

    def _date(self, name: str, value: Tree, spelling: Tree | None = None) -> str:
        if spelling and spelling.kind != "text":
            raise HarmonizeError(f"The format of {name} must be text.")
        order = spelling.text if spelling else name
        if order in DATE_ORDERS:
            formats = [mark.join("%" + part.replace("y", "Y") for part in order) for mark in "/-."]
        else:
            formats = [order] if spelling else []
        if self.date_formats and formats != self.date_formats:
            raise HarmonizeError("It reads dates in two formats, and a rule has one.")
        self.date_formats = formats
        return f"CAST({self.sql(value)} AS DATE)"


def _positional(tree: Tree) -> Sequence[Tree]:
    """The arguments, without the name that the last one is often given."""
    last = tree.parts[-1] if tree.parts else tree
    if last.calls("=") and tree.text in LAST_ARGUMENT and last.parts[0].names(LAST_ARGUMENT[tree.text]):
        return (*tree.parts[:-1], last.parts[1])
    return tree.parts


def listed(tree: Tree) -> list[Tree]:
    """The constants in `c(1, 2)`, `1:3` or a lone value."""
    if tree.calls("c"):
        return [item for part in tree.parts for item in listed(part)]
    if tree.calls(":") and all(p.kind == "number" and re.fullmatch(r"-?\d{1,3}", p.text) for p in tree.parts):
        low, high = sorted(int(part.text) for part in tree.parts)
        return [Tree("number", str(number)) for number in range(low, high + 1)]
    if tree.kind in ("number", "text") or tree.names(*CONSTANTS):
        return [tree]
    raise HarmonizeError("A list of values may hold only numbers, text and short ranges.")
