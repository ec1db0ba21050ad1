"""The part of R's expression syntax that harmonization sheets use, parsed to a tree."""

import re
from dataclasses import dataclass

from ...support.errors import HarmonizeError

MOST_CHARACTERS, MOST_DEPTH = 20_000, 60
TOKEN = re.compile(
    r"""\s+|\#[^\n]*
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?
    |(?P<text>"(?:[^"\\]|\\["'\\])*"|'(?:[^'\\]|\\["'\\])*')
    |(?P<name>`[^`]+`|(?:\w+:::?)?(?:[^\W\d]|\.)[\w.]*)
    |(?P<sign>%in%|%%|%/%|\*\*|<-|[<>=!]=|&&|\|\||[-+*/^<>=!&|~:(),;])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
# From the loosest binding to the tightest, as in R's own table.
LEVELS = ["=", "~", "| ||", "& &&", "!", "== != < <= > >=", "+ -", "* /", "%in% %% %/%", ":", "unary", "^ **"]
BINDING = {sign: level for level, signs in enumerate(LEVELS) for sign in signs.split()}


@dataclass(frozen=True)
class Tree:
    """A `number`, `text` or `name`; or a `call` of a function or an operator."""

    kind: str
    text: str
    parts: tuple["Tree", ...] = ()
    depth: int = 0

    def calls(self, *names: str) -> bool:
        return self.kind == "call" and self.text in names

    def names(self, *names: str) -> bool:
        return self.kind == "name" and self.text in names


def parse_r(text: str) -> Tree:
    """The tree of one expression. Arguments may be separated by `;`, as Rmonize writes them.

    Examples
    --------
    >>> tree = parse_r("-x^2")
    >>> tree.text, tree.parts[0].text
    ('-', '^')
    """
    if len(text) > MOST_CHARACTERS:
        raise HarmonizeError(f"It is over {MOST_CHARACTERS:,} characters long.")
    parser = _Parser(text.translate(str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")))
    tree = parser.expression(0, 0)
    parser.expect("")
    return tree


def _call(name: str, *parts: Tree) -> Tree:
    depth = 1 + max((part.depth for part in parts), default=0)
    if depth > MOST_DEPTH:
        raise HarmonizeError("It is nested too deeply.")
    return Tree("call", name, parts, depth)


class _Parser:
    def __init__(self, text: str) -> None:
        found = [(m.lastgroup, m[m.lastgroup]) for m in TOKEN.finditer(text) if m.lastgroup]
        self.tokens = [("sign", ""), *reversed(found)]

    @property
    def sign(self) -> str | None:
        """The next token if it is a sign, and empty at the end."""
        kind, text = self.tokens[-1]
        return text if kind == "sign" else None

    def unexpected(self) -> HarmonizeError:
        text = self.tokens[-1][1]
        return HarmonizeError(
            f"It has {text[:40]!r} where that cannot be read." if text else "It ends too early."
        )

    def expect(self, sign: str) -> None:
        if self.sign != sign:
            raise self.unexpected()
        self.tokens.pop()

    def expression(self, least: int, depth: int) -> Tree:
        if depth > MOST_DEPTH:
            raise HarmonizeError("It is nested too deeply.")
        left = self.operand(depth + 1)
        while (sign := self.sign or "") != "!" and (binding := BINDING.get(sign, -1)) >= least:
            self.tokens.pop()
            # Powers alone group from the right.
            left = _call(sign, left, self.expression(binding + (binding != BINDING["^"]), depth + 1))
        return left

    def operand(self, depth: int) -> Tree:
        kind, text = self.tokens[-1]
        if kind == "stray" or self.sign not in (None, "(", "-", "+", "!"):
            raise self.unexpected()
        self.tokens.pop()
        if kind == "number":
            return Tree(kind, text)
        if kind == "text":
            return Tree(kind, re.sub(r"\\(.)", r"\1", text[1:-1]))
        if kind == "name":
            if self.sign == "(":
                return _call(text.rpartition(":")[2], *self.arguments(depth))
            return Tree(kind, text.strip("`"))
        if text == "(":
            inner = self.expression(0, depth)
            self.expect(")")
            return inner
        inner = self.expression(BINDING["!" if text == "!" else "unary"], depth)
        if text == "-" and inner.kind == "number" and not inner.text.startswith("-"):
            return Tree("number", "-" + inner.text)
        return inner if text == "+" else _call(text, inner)

    def arguments(self, depth: int) -> list[Tree]:
        self.expect("(")
        parts = []
        while self.sign != ")":
            parts.append(self.expression(0, depth))
            if self.sign not in (",", ";"):
                break
            self.tokens.pop()
        self.expect(")")
        return parts
