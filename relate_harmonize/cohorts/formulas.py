"""Formulas and conditions as polars expressions, compiled by `polars.sql_expr` and never by `eval`."""

from collections.abc import Mapping
from functools import lru_cache

import polars as pl

from ..support.errors import HarmonizeError, require_known
from .syntax import Node, chained, is_unknown, parse_formula, strictly
from .typed_sql import GUESSED, ROUNDING_ERROR, SQL_TYPES, Columns, Kind, Term, Translator, quote
from .variable import KEYS

Schema = Mapping[str, pl.DataType]


def compile_formula(text: str, schema: Schema) -> pl.Expr:
    """A formula over a table with this schema.

    Numbers come out as Float64. A value is missing when every input is; a condition is left as SQL has it,
    so that `x IS NULL` works.

    Examples
    --------
    >>> df = pl.DataFrame({"mmse": [29, 21, None]})
    >>> low = compile_formula("CASE WHEN mmse < 24 THEN 1 ELSE 0 END", df.schema)
    >>> df.select(low).to_series().to_list()
    [0.0, 1.0, None]
    """
    expr, kind = compile_typed(text, schema)
    return expr if kind == "condition" else unless_all_missing(expr, inputs_of(text, schema))


def compile_condition(text: str, schema: Schema) -> pl.Expr:
    """As `compile_formula`, for text that must be true or false."""
    return compile_typed(text, schema, "condition")[0]


def compile_typed(text: str, schema: Schema, hint: Kind | None = None) -> tuple[pl.Expr, Kind]:
    return _compile_typed(text, tuple((name, schema[name]) for name in inputs_of(text, schema)), hint)


@lru_cache(maxsize=1024)
def _compile_typed(
    text: str, inputs: tuple[tuple[str, pl.DataType], ...], hint: Kind | None
) -> tuple[pl.Expr, Kind]:
    return compile_tree(parse_formula(text), _TypedColumns(dict(inputs)), hint)


def is_undecided(text: str, inputs: pl.DataFrame, gaps: Mapping[str, pl.Series]) -> pl.Series:
    """The rows that have no result once a condition that the inputs' `gaps` leave unknown stops the formula."""
    marks = {name: f"gap in {name}" for name in gaps}

    def is_open(test: Node) -> Node:
        read = (marks.get(_spelling(name, inputs.schema)) for name in test.columns)
        return chained("AND", [is_unknown(test), chained("OR", (Node("column", m) for m in read if m))])

    tree = parse_formula(text)
    if (strict := strictly(tree, is_open)) == tree:
        return pl.repeat(False, inputs.height, eager=True)
    table = inputs.with_columns(gaps[name].alias(mark) for name, mark in marks.items())
    return evaluate(table, compile_tree(strict, _TypedColumns(table.schema), None)[0]).is_null()


def compile_tree(tree: Node, columns: Columns, hint: Kind | None) -> tuple[pl.Expr, Kind]:
    """The expression and its kind. Of the hints, only "condition" is binding."""
    translator = Translator(columns)
    term = translator.term(tree, hint)
    kind = hint if hint and (hint == "condition" or term.firmness <= GUESSED) else term.kind
    sql = translator.convert(term, kind)
    try:
        expr = pl.sql_expr(sql)
    except pl.exceptions.PolarsError as error:
        raise unworkable(error) from None
    return (expr.round().cast(pl.Int32, strict=False).cast(pl.Date) if kind == "date" else expr), kind


def evaluate(frame: pl.DataFrame, expr: pl.Expr) -> pl.Series:
    """One value per row, even from a constant."""
    try:
        values = frame.select(expr).to_series()
    except pl.exceptions.PolarsError as error:
        raise unworkable(error) from None
    if values.dtype == pl.Float64:
        # 0.1 + 0.2 should match the code 0.3, and fall on the same side of a later cut-off.
        exact, short = pl.first(), pl.first().round_sig_figs(10)
        meant = ((exact - short).abs() <= exact.abs() * ROUNDING_ERROR) & (exact != exact.floor())
        values = values.to_frame().select(pl.when(meant).then(short).otherwise(exact)).to_series()
    return values if values.len() == frame.height else values.new_from_index(0, frame.height)


def unworkable(error: Exception) -> HarmonizeError:
    return HarmonizeError(f"The formula cannot be computed: {str(error).splitlines()[0][:200]}. Correct it.")


def unless_all_missing(expr: pl.Expr, inputs: tuple[str, ...]) -> pl.Expr:
    return pl.when(pl.any_horizontal(pl.col(inputs).is_not_null())).then(expr) if inputs else expr


def inputs_of(text: str, names: Mapping[str, object]) -> tuple[str, ...]:
    """The names that a formula reads, as `names` spells them."""
    return tuple(dict.fromkeys(_spelling(name, names) for name in parse_formula(text).columns))


def _spelling(name: str, names: Mapping[str, object]) -> str:
    if name not in names and len(alike := [n for n in names if n.casefold() == name.casefold()]) == 1:
        return alike[0]
    require_known([name], names, "variable")
    return name


class _TypedColumns:
    """The columns of a harmonized table. One of dtype Null has no type yet, and reads as any kind."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def term(self, name: str) -> Term:
        name = _spelling(name, self.schema)
        dtype, sql = self.schema[name], quote(name, '"')
        if dtype == pl.Null:
            return Term("number", firmness=GUESSED, column=name)
        if dtype == pl.String and name in KEYS:
            return Term("text", firmness=GUESSED, column=name)
        if dtype == pl.Boolean:
            return Term("condition", sql)
        if dtype in (pl.Date, pl.Datetime):
            return Term("date", f"CAST(CAST({sql} AS DATE) AS DOUBLE)")
        if dtype.is_numeric():
            return Term("number", f"CAST({sql} AS DOUBLE)")
        levels = tuple(dtype.categories) if isinstance(dtype, pl.Enum) else ()
        return Term("text", f"CAST({sql} AS VARCHAR)", levels=levels)

    def read(self, column: str, kind: Kind) -> str:
        if self.schema[column] == pl.String and kind in ("date", "condition"):
            raise HarmonizeError(f"The key {column!r} is text, not a {kind}. Compare it with a value.")
        return f"""TRY_CAST({quote(column, '"')} AS {SQL_TYPES[kind]})"""
