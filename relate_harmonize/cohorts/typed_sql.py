"""From a formula's tree to SQL in which every value has one known kind.

Numbers are Float64 and dates are Float64 days, so `7 / 2` is 3.5, `'3' + '1'` is 4, and a date less a
date is a number of days.
"""

import datetime as dt
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from ..support.errors import HarmonizeError, require_known
from .lists import code_key, to_number
from .rates import DAYS_PER_MONTH
from .syntax import Node

Kind = Literal["condition", "text", "number", "date"]
KINDS: tuple[Kind, ...] = ("condition", "text", "number", "date")
SQL_TYPES = {"condition": "BOOLEAN", "text": "VARCHAR", "number": "DOUBLE", "date": "DOUBLE"}
EPOCH = dt.date(1970, 1, 1)
MOST_SQL = 200_000

# How firmly a term holds its kind when it meets another.
UNTYPED, GUESSED, QUOTED, FIRM = range(4)

LETTERS: dict[str, Kind] = {"n": "number", "t": "text", "d": "date", "c": "condition"}
AS_DATE = "CAST(TRY_CAST({0} AS INT) AS DATE)"
# In binary, 0.29 * 100 falls short of 29, and 81 / 1.8 ** 2 of 25. Numbers this close, for their size, are equal.
ROUNDING_ERROR = 1e-12
FLOOR = "FLOOR({} + 1.0e-10)"


def _elapsed(months: int) -> str:
    """Periods of their mean length, except that the whole number changes on the anniversary."""
    calendar = f"(CAST(YEAR({AS_DATE}) AS DOUBLE) * 12.0 + MONTH({AS_DATE}) + DAY({AS_DATE}) / 32.0)"
    whole = FLOOR.format(f"({calendar.format('{1}')} - {calendar}) / {months}.0")
    return f"GREATEST({whole}, LEAST({whole} + 0.999, ({{1}} - {{0}}) / {months * DAYS_PER_MONTH}))"


FUNCTIONS = {
    # Name and argument kinds: the result's kind, and its SQL.
    **{(f, "n"): ("n", f + "({0})") for f in ["ABS", "SQRT", "EXP", "LN", "LOG10", "LOG2", "SIGN"]},
    ("FLOOR", "n"): ("n", FLOOR.format("{0}")),
    ("CEIL", "n"): ("n", f"(0.0 - {FLOOR.format('0.0 - {0}')})"),
    **{(f, "t"): ("t", f + "({0})") for f in ("UPPER", "LOWER", "TRIM")},
    **{(f, "d"): ("n", f"CAST({f}({AS_DATE}) AS DOUBLE)") for f in ("YEAR", "MONTH", "DAY")},
    **{(f, "nn"): ("n", "POWER({0}, {1})") for f in ("POWER", "POW")},
    **{(f, "tn"): ("t", f + "({0}, TRY_CAST({1} AS INT))") for f in ("LEFT", "RIGHT")},
    # polars rounds a half to the even neighbour; SQL and spreadsheets round it away from zero.
    ("ROUND", "n"): ("n", f"(SIGN({{0}}) * {FLOOR.format('ABS({0}) + 0.5')})"),
    ("ROUND", "nn"): (
        "n",
        "(SIGN({0}) * FLOOR(ROUND(ABS({0}) * POWER(10.0, {1}), 9) + 0.5) / POWER(10.0, {1}))",
    ),
    ("LENGTH", "t"): ("n", "CAST(LENGTH({0}) AS DOUBLE)"),
    ("SUBSTR", "tn"): ("t", "SUBSTR({0}, TRY_CAST({1} AS INT))"),
    ("SUBSTR", "tnn"): ("t", "SUBSTR({0}, TRY_CAST({1} AS INT), TRY_CAST({2} AS INT))"),
    ("REPLACE", "ttt"): ("t", "REPLACE({0}, {1}, {2})"),
    ("LIKE", "tt"): ("c", "({0} ILIKE {1})"),
    ("DAYS_BETWEEN", "dd"): ("n", "({1} - {0})"),
    ("MONTHS_BETWEEN", "dd"): ("n", _elapsed(1)),
    ("YEARS_BETWEEN", "dd"): ("n", _elapsed(12)),
}
ANY_KIND = ("COALESCE", "LEAST", "GREATEST", "NULLIF")
CASTS: dict[str, Kind] = {
    **dict.fromkeys(("DOUBLE", "FLOAT", "REAL", "NUMERIC"), "number"),
    **dict.fromkeys(("TEXT", "VARCHAR"), "text"),
    "DATE": "date",
}


@dataclass(frozen=True)
class Term:
    """A value in a formula. A `column` is read only once its context says as what kind."""

    kind: Kind
    sql: str = ""
    firmness: int = FIRM
    literal: str | None = None
    column: str | None = None
    levels: tuple[str, ...] = ()


class Columns(Protocol):
    def term(self, name: str) -> Term:
        """The column that a formula calls `name`."""

    def read(self, column: str, kind: Kind) -> str:
        """The SQL that reads a term's `column` as `kind`."""


def quote(text: str, mark: str = "'") -> str:
    return mark + text.replace(mark, mark * 2) + mark


class Translator:
    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    def term(self, node: Node, hint: Kind | None = None) -> Term:
        """`hint` is the kind that the context would like, which settles only what nothing else does."""
        term = self._term(node, hint)
        if len(term.sql) > MOST_SQL:
            raise HarmonizeError("The formula is too involved. Split it up with helper variables.")
        return term

    def _term(self, node: Node, hint: Kind | None) -> Term:
        match node.kind:
            case "column":
                return self.columns.term(node.text)
            case "null":
                return Term("number", firmness=UNTYPED)
            case "number":
                return Term("number", _number_sql(node.text))
            case "text":
                return Term("text", quote(node.text), QUOTED, literal=node.text)
            case "truth":
                return Term("condition", node.text)
            case "not":
                return Term("condition", f"(NOT {self.sql(node.parts[0], 'condition')})")
            case "is_null":
                value = self.term(node.parts[0])
                kind = "text" if value.firmness == GUESSED else value.kind
                return Term("condition", f"({self.convert(value, kind)} IS NULL)")
            case "logic":
                return Term("condition", _chain([self.sql(p, "condition") for p in node.parts], node.signs))
            case "product":
                return Term("number", _chain([self.sql(p, "number") for p in node.parts], node.signs))
            case "concat":
                return Term("text", "(" + " || ".join(self.sql(p, "text") for p in node.parts) + ")")
            case "sum":
                return self._sum(node)
            case "compare":
                return self._compare(node)
            case "case":
                return self._case(node.parts, hint)
            case "cast":
                return self._cast(node)
        return self._call(node, hint)

    def sql(self, node: Node, kind: Kind) -> str:
        return self.convert(self.term(node, kind), kind)

    def convert(self, term: Term, kind: Kind) -> str:
        if term.column is not None:
            return self.columns.read(term.column, kind)
        if term.firmness == UNTYPED:
            return f"CAST(NULL AS {SQL_TYPES[kind]})"
        if term.kind == kind:
            return term.sql
        if term.literal is not None and kind in ("number", "date"):
            return _number_sql(term.literal) if kind == "number" else f"({epoch_days(term.literal)})"
        match term.kind, kind:
            case "condition", "number":
                return f"CAST({term.sql} AS DOUBLE)"
            case "number", "text":
                return f"REGEXP_REPLACE(CAST({term.sql} AS VARCHAR), '[.]0$', '')"
            case "date", "text":
                return f"CAST({AS_DATE.format(term.sql)} AS VARCHAR)"
        fix = {"condition": "Compare it with a value, as in x = 1.", "date": "Use a date variable."}
        usual = "Use DAYS_BETWEEN or YEAR." if term.kind == "date" else "Quote text, or CAST(... AS DOUBLE)."
        raise HarmonizeError(
            f"The formula has a {term.kind} value where it needs a {kind}. {fix.get(kind, usual)}"
        )

    def _unify(self, terms: Sequence[Term], hint: Kind | None) -> tuple[Kind, list[str]]:
        leader = max(terms, key=lambda term: (term.firmness, KINDS.index(term.kind)))
        kind = hint if hint and leader.firmness <= GUESSED else leader.kind
        return kind, [self.convert(term, kind) for term in terms]

    def _sum(self, node: Node) -> Term:
        terms = [self.term(part) for part in node.parts]
        dated = [term.kind == "date" for term in terms]
        dates = sum(-1 if sign == "-" else 1 for sign, d in zip(("+", *node.signs), dated, strict=True) if d)
        if dates not in (0, 1):
            raise HarmonizeError(
                "The formula adds dates. Subtract one date from another, or add days to one."
            )
        parts = [self.convert(t, "date" if d else "number") for t, d in zip(terms, dated, strict=True)]
        return Term("date" if dates else "number", _chain(parts, node.signs))

    def _compare(self, node: Node) -> Term:
        terms, sign = [self.term(part) for part in node.parts], node.text
        if any(term.firmness == UNTYPED for term in terms):
            raise HarmonizeError("A comparison with NULL is never true. Write IS NULL or IS NOT NULL.")
        ordering = sign not in ("=", "<>", "IN")
        if levels := next((term.levels for term in terms if term.levels), ()):
            terms = [_as_level(term, levels) for term in terms]
            if ordering:
                terms = [self._rank(term, levels) for term in terms]
        elif any(t.kind == "date" or (ordering and t.kind == "number") for t in terms):
            terms = [Term("text", t.sql, GUESSED, t.literal) if t.literal is not None else t for t in terms]
        kind, parts = self._unify(terms, None)
        if kind == "text":
            parts = [
                f"LOWER({sql})" if term.literal is None else quote(term.literal.strip().lower())
                for term, sql in zip(terms, parts, strict=True)
            ]
        elif kind == "number":
            parts = [_finite(sql) for sql in parts]
        computed = kind == "number" and any(
            part.kind in ("sum", "product", "call") for p in node.parts for part in p.walk()
        )
        test = _tolerantly if computed else "({} {} {})".format
        return Term("condition", _any([test(parts[0], "=" if sign == "IN" else sign, p) for p in parts[1:]]))

    def _rank(self, term: Term, levels: tuple[str, ...]) -> Term:
        if term.literal is not None:
            return Term("number", f"{levels.index(term.literal)}.0")
        ranks = " ".join(f"WHEN {quote(level)} THEN {rank}.0" for rank, level in enumerate(levels))
        return Term("number", f"(CASE {self.convert(term, 'text')} {ranks} ELSE NULL END)")

    def _case(self, parts: Sequence[Node], hint: Kind | None) -> Term:
        kind, results = self._unify([self.term(part, hint) for part in (*parts[1::2], parts[-1])], hint)
        tests = [self.sql(part, "condition") for part in parts[:-1:2]]
        branches = " ".join(f"WHEN {t} THEN {r}" for t, r in zip(tests, results, strict=False))
        return Term(kind, f"(CASE {branches} ELSE {results[-1]} END)")

    def _cast(self, node: Node) -> Term:
        require_known([node.text], CASTS, "type to cast to named")
        kind, value = CASTS[node.text], self.term(node.parts[0])
        if kind == "number" and value.kind == "text" and value.firmness == FIRM:
            return Term(kind, f"CAST({self.convert(value, 'text')} AS DOUBLE)")
        return Term(kind, self.convert(value, kind))

    def _call(self, node: Node, hint: Kind | None) -> Term:
        name, count = {"SUBSTRING": "SUBSTR", "CEILING": "CEIL"}.get(node.text, node.text), len(node.parts)
        if name == "IF" and count == 3:
            return self._case(node.parts, hint)
        if name == "CONCAT":
            return self.term(Node("concat", parts=node.parts))
        if name in ANY_KIND and count >= 2:
            kind, parts = self._unify([self.term(part, hint) for part in node.parts], hint)
            return Term(kind, f"{name}({', '.join(parts)})")
        for (known, letters), (result, template) in FUNCTIONS.items():
            if known == name and len(letters) == count:
                parts = [self.sql(p, LETTERS[k]) for p, k in zip(node.parts, letters, strict=True)]
                return Term(LETTERS[result], template.format(*parts))
        if name in ("SUM", "AVG", "MEAN", "MIN", "MAX", "COUNT", "MEDIAN"):
            raise HarmonizeError(f"A formula sees one row, so it has no {name}. Use +, LEAST or GREATEST.")
        if name == "LOG":
            raise HarmonizeError("LOG has another base in each program. Write LN, LOG10 or LOG2.")
        names = dict.fromkeys([*(known for known, _ in FUNCTIONS), *ANY_KIND, "IF", "CONCAT"])
        require_known([name], names, "function")
        raise HarmonizeError(f"{name} does not take {count} argument(s). Check its commas and brackets.")


def epoch_days(text: str) -> float:
    try:
        return float((dt.date.fromisoformat(text.strip().removesuffix(" 00:00:00")) - EPOCH).days)
    except ValueError:
        raise HarmonizeError(f"{text!r} is not a date. Write it as 2011-04-03.") from None


def _number_sql(text: str) -> str:
    number = to_number(text)
    if number is None or not math.isfinite(number):
        raise HarmonizeError(f"The formula has {text!r} where it needs a number. Write one, such as 2.5.")
    # Without its decimal point, polars would take 1e+20 for an integer.
    return f"({number:.17e})"


def _chain(parts: Sequence[str], signs: Sequence[str]) -> str:
    return "(" + parts[0] + "".join(f" {s} {p}" for s, p in zip(signs, parts[1:], strict=True)) + ")"


def _any(tests: Sequence[str]) -> str:
    """Halves keep a long list of choices shallow."""
    half = len(tests) // 2
    return f"({_any(tests[:half])} OR {_any(tests[half:])})" if half else tests[0]


def _tolerantly(left: str, sign: str, right: str) -> str:
    # The cap keeps long whole numbers, such as ids, apart.
    slack = f"LEAST(ABS({right}) * {ROUNDING_ERROR:.1e}, 0.001)"
    if sign in ("=", "<>"):
        return f"(ABS({left} - {right}) {'<=' if sign == '=' else '>'} {slack})"
    return f"({left} {sign} {right} {'+' if sign in ('>', '<=') else '-'} {slack})"


def _finite(sql: str) -> str:
    """polars ranks NaN above every number, so 0 / 0 would pass any threshold."""
    risky = re.search(r" [/%] |LN\(|LOG\d+\(|SQRT\(|POWER\(", sql)
    return f"(CASE WHEN ABS({sql}) < 1.0e308 THEN {sql} ELSE NULL END)" if risky else sql


def _as_level(term: Term, levels: tuple[str, ...]) -> Term:
    if term.literal is None:
        return term
    level = next((level for level in levels if code_key(level) == code_key(term.literal)), term.literal)
    require_known([level], levels, "level")
    return Term("text", quote(level), QUOTED, level)
