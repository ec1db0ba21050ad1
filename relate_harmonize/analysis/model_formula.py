"""Model formulas. patsy evaluates their terms as Python, so each term is vetted first."""

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice, product
from types import SimpleNamespace

import numpy as np
import patsy

from ..support.errors import HarmonizeError, listing, require_known

LONGEST = 2000
MOST_TERMS = 1000
MOST_PRODUCTS_PER_TERM = 27
LARGEST_SETTING = 20
MATHS = {name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")}
FUNCTIONS = (*MATHS, "C", "I", "Q", "Treatment", "center", "standardize", "bs")
KEYWORDS = ("df", "degree")
OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub, ast.UAdd)
COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)


@dataclass(frozen=True)
class Formula:
    description: patsy.ModelDesc
    outcome: list[str]
    names: list[str]

    @classmethod
    def parse(cls, text: str, known: Collection[str]) -> "Formula":
        if not isinstance(text, str) or len(text) > LONGEST:
            raise HarmonizeError(
                f"Write the model as text of up to {LONGEST:,} characters, such as 'y ~ x + z'."
            )
        code = re.sub(r"`([^`]*)`", lambda name: f"Q({name[1]!r})", text)
        try:
            if _terms_at_most(patsy.parse_formula.parse_formula(code)) > MOST_TERMS:
                raise HarmonizeError(
                    f"The model {text!r} expands to over {MOST_TERMS} terms. Use fewer interactions."
                )
            description = patsy.ModelDesc.from_formula(code)
            left, right = (
                [name for term in side for name in _term_names(term)]
                for side in (description.lhs_termlist, description.rhs_termlist)
            )
        except (patsy.PatsyError, SyntaxError, RecursionError, AssertionError) as error:
            raise HarmonizeError(
                f"The model {text!r} cannot be read. Write it like 'y ~ x + z', with backticks around a name "
                "that has spaces."
            ) from error
        if len(description.lhs_termlist) != 1 or not left or not description.rhs_termlist:
            raise HarmonizeError(
                f"The model {text!r} needs one outcome, then ~, then its terms: 'y ~ x + z'."
            )
        if any(_calls(factor, "Treatment") for factor in _factors(description.lhs_termlist[0])):
            raise HarmonizeError(
                f"An outcome has no reference level. Name the event instead: I({left[0]} == 'its level') ~ x."
            )
        require_known([*left, *right], known, "variable")
        return cls(description, left, list(dict.fromkeys([*left, *right])))

    @property
    def has_plain_outcome(self) -> bool:
        name = self.outcome[0]
        return self.description.lhs_termlist[0].name() in (name, f"Q({name!r})", f"C({name})")

    @property
    def products(self) -> list[tuple[str, ...]]:
        """The outcome and each term, as the variables that it multiplies. A curve counts as a square."""
        terms = self.description.lhs_termlist + self.description.rhs_termlist
        return [
            sum(choice, ())
            for term in terms
            if term.factors
            for choice in islice(product(*map(_products, _factors(term))), MOST_PRODUCTS_PER_TERM)
        ]

    @property
    def has_study_term(self) -> bool:
        """Whether the study is a main effect. An interaction alone, as in x:study, does not adjust for it."""
        return any(set(_term_names(term)) == {"study"} for term in self.description.rhs_termlist)

    @property
    def as_categories(self) -> set[str]:
        """The variables that stand alone in C()."""
        factors = (
            f
            for term in self.description.rhs_termlist + self.description.lhs_termlist
            for f in _factors(term)
        )
        inner = (call.args[0] for factor in factors for call in _calls(factor, "C"))
        return {
            name
            for node in inner
            if isinstance(node, ast.Name) or _calls(node, "Q")[:1] == [node]
            for name in _names(node)
        }


class _Treatment(patsy.Treatment):
    """patsy takes a whole number that is no level for a position among the levels."""

    def code_without_intercept(self, levels: Sequence[object]) -> patsy.ContrastMatrix:
        if self.reference not in levels:
            raise HarmonizeError(
                f"The reference level {self.reference!r} does not occur. Choose from {listing(levels, 20)}."
            )
        return super().code_without_intercept(levels)


def environment() -> patsy.EvalEnvironment:
    return patsy.EvalEnvironment([{**MATHS, "np": SimpleNamespace(**MATHS), "Treatment": _Treatment}])


def _factors(term: patsy.Term) -> list[ast.expr]:
    return [ast.parse(factor.code, mode="eval").body for factor in term.factors]


def _term_names(term: patsy.Term) -> list[str]:
    return [name for factor in _factors(term) for name in _names(factor)]


def _products(node: ast.expr) -> list[tuple[str, ...]]:
    """A vetted factor as a sum of products of variables."""
    names = tuple(dict.fromkeys(_names(node)))
    singly: list[tuple[str, ...]] = [(name,) for name in names]
    operations = [n for n in ast.walk(node) if isinstance(n, ast.BinOp)]
    if len(names) == 1:
        curved = _calls(node, "bs") or any(
            isinstance(n.op, ast.Pow) or (isinstance(n.op, ast.Mult) and _names(n.left) and _names(n.right))
            for n in operations
        )
        return [names, names * 2] if curved else singly
    return (
        singly
        if operations and all(isinstance(n.op, ast.Add | ast.Sub) for n in operations)
        else [*singly, names]
    )


def _calls(node: ast.expr, function: str) -> list[ast.Call]:
    return [n for n in ast.walk(node) if isinstance(n, ast.Call) and ast.unparse(n.func) == function]


def _terms_at_most(node: patsy.infix_parser.ParseNode) -> float:
    sizes = [_terms_at_most(child) for child in node.args]
    match node.type:
        case "**" if sizes[0] == 1:
            # patsy reads x**2 as x crossed with itself, which is x.
            raise HarmonizeError(f"A power needs I() around it. Write I({node.origin.relevant_code()}).")
        case "**" if node.args[1].type == "NUMBER":
            return sizes[0] ** min(float(node.args[1].token.extra), LARGEST_SETTING)
        case ":":
            return sizes[0] * sizes[1]
        case "*":
            return sizes[0] * sizes[1] + sum(sizes)
    return sum(sizes) or 1.0


def _names(node: ast.expr) -> list[str]:
    """The variables that a term reads. Anything but arithmetic, comparisons and the listed functions is refused."""
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str() as name)], []):
            return [name]
        case ast.Constant(int() | float()):
            return []
        case ast.UnaryOp(op, operand) if isinstance(op, OPERATORS):
            return _names(operand)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right) if _is_truth(left) and _is_truth(right):
            # numpy's sum of two truths is their "or", where R counts them.
            raise HarmonizeError(
                f"{ast.unparse(node)!r} adds conditions. Make each a number first: I(1 * (a > 0) + 1 * (b > 0))."
            )
        case ast.BinOp(left, op, right) if isinstance(op, OPERATORS):
            return _names(left) + _names(right)
        case ast.BinOp(left, ast.Pow(), right) if (base := _names(left)) and _is_small(right):
            return base
        case ast.Compare(left, [op], [right]) if isinstance(op, COMPARISONS):
            return _names(left) + ([] if isinstance(right, ast.Constant) else _names(right))
        case ast.Call(ast.Name("Treatment"), [ast.Constant()], []) | ast.Call(
            ast.Name("Treatment"), [], [ast.keyword("reference", ast.Constant())]
        ):
            return []
        case ast.Call(
            ast.Name(function) | ast.Attribute(ast.Name("np"), function), [first, *rest], keywords
        ) if (
            function in FUNCTIONS
            and function != "Q"
            and (not rest or function == "C")
            and all(keyword.arg in KEYWORDS and _is_small(keyword.value) for keyword in keywords)
        ):
            return [name for argument in (first, *rest) for name in _names(argument)]
    raise HarmonizeError(
        f"A model may not contain {ast.unparse(node)!r}. Use variables, + - * / :, powers such as I(x**2), "
        f"comparisons, and the functions {listing(FUNCTIONS, 20)}."
    )


def _is_truth(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, ast.Mult(), right):
            return _is_truth(left) and _is_truth(right)
        case ast.Call(ast.Name("I"), [inner]):
            return _is_truth(inner)
    return isinstance(node, ast.Compare)


def _is_small(node: ast.expr) -> bool:
    node = node.operand if isinstance(node, ast.UnaryOp) else node
    return (
        isinstance(node, ast.Constant)
        and isinstance(node.value, int | float)
        and node.value <= LARGEST_SETTING
    )
