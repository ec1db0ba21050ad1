"""The part of SQL that a formula may use, parsed to a tree.

Whatever this grammar lacks is refused, so that aliases, comments, aggregates and subqueries never reach
polars, which would misread or run them.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby

from ..support.errors import HarmonizeError

MOST_CHARACTERS = 20_000
MOST_NESTING = 25
MOST_TERMS = 500

TOKEN = re.compile(
    r"""(?P<comment>--|/\*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))
    |(?P<text>'(?:[^']|'')*')
    |(?P<quoted>"(?:[^"]|"")+"|`[^`]+`)
    |(?P<word>[^\W\d][\w.]*)
    |(?P<sign><=|>=|<>|!=|==|\|\||[-+*/%=<>(),])
    |(?P<stray>\S)""",
    re.VERBOSE,
)
# What word processors and spreadsheets put in place of the plain signs.
TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2212", "''\"\"-")
COMPARISONS = {"=": "=", "==": "=", "<>": "<>", "!=": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
RESERVED = {"AND", "OR", "NOT", "IN", "IS", "LIKE", "BETWEEN", "WHEN", "THEN", "ELSE", "AS", "SELECT"}
HINTS = {
    "--": "Comments are not allowed: use the note column.",
    "/*": "Comments are not allowed: use the note column.",
    "^": "Write POWER(a, b).",
    "&": "Write AND.",
    "|": "Write OR.",
    "'": "Close the quote.",
    '"': "Close the quote.",
    ",": "Numbers take a decimal point.",
    "AS": "A formula takes no alias.",
    "SELECT": "A formula takes no subquery.",
}


@dataclass(frozen=True)
class Node:
    """`kind` says what it is; `text` is its name, literal or operator; a chain has a sign per later term."""

    kind: str
    text: str = ""
    parts: tuple["Node", ...] = ()
    signs: tuple[str, ...] = ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.text for node in self.walk() if node.kind == "column"))

    @property
    def numbers(self) -> tuple[float, ...]:
        return tuple({float(node.text) for node in self.walk() if node.kind == "number"})


NULL = Node("null")


def chained(sign: str, tests: Iterable[Node]) -> Node:
    parts = tuple(tests)
    return Node("logic", parts=parts, signs=(sign,) * (len(parts) - 1)) if parts else Node("truth", "FALSE")


def is_unknown(test: Node) -> Node:
    return Node("is_null", parts=(test,))


def strictly(tree: Node, is_open: Callable[[Node], Node] = is_unknown) -> Node:
    """The formula with no result where a condition is open, which SQL would take for false."""
    parts = tuple(strictly(part, is_open) for part in tree.parts)
    if tree.kind != "case" and (tree.kind, tree.text, len(parts)) != ("call", "IF", 3):
        return replace(tree, parts=parts)
    guarded: list[Node] = []
    # Of neighbouring branches with one result, any that is true settles it.
    for result, branches in groupby(range(0, len(parts) - 1, 2), lambda k: parts[k + 1]):
        places = list(branches)
        guarded += [chained("OR", (parts[k] for k in places)), result]
        guarded += [chained("OR", (is_open(tree.parts[k]) for k in places)), NULL]
    return Node("case", parts=(*guarded, parts[-1]))


@lru_cache(maxsize=4096)
def parse_formula(text: str) -> Node:
    """The tree of a formula.

    Examples
    --------
    >>> parse_formula('AVTOT5 - "delayed recall"').columns
    ('AVTOT5', 'delayed recall')
    """
    if len(text) > MOST_CHARACTERS:
        raise HarmonizeError(f"The formula is over {MOST_CHARACTERS:,} characters long. Split it up.")
    parser = _Parser(text)
    tree = parser.expression()
    if parser.token[0] != "end":
        raise parser.unexpected("an operator")
    return tree


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.depth = text, 0
        plain = text if "'" in text else text.translate(TYPOGRAPHY)
        found = [(str(match.lastgroup), match[0]) for match in TOKEN.finditer(plain)]
        self.tokens = [("end", ""), *reversed(found)]

    @property
    def token(self) -> tuple[str, str]:
        return self.tokens[-1]

    def take(self, *choices: str) -> str | None:
        kind, text = self.token
        return self.tokens.pop()[1].upper() if kind in ("word", "sign") and text.upper() in choices else None

    def expect(self, wanted: str) -> None:
        if not self.take(wanted):
            raise self.unexpected(repr(wanted))

    def unexpected(self, wanted: str) -> HarmonizeError:
        kind, text = self.token
        found = "it ends" if kind == "end" else f"it has {text!r}"
        usual = "Complete it." if kind == "end" else "Put a name with spaces or signs in double quotes."
        hint = HINTS.get(text.upper(), usual)
        return HarmonizeError(f"Cannot read {self.text[:200]!r}: {found} where {wanted} should be. {hint}")

    def nested(self, parse: Callable[[], Node]) -> Node:
        self.depth += 1
        if self.depth > MOST_NESTING:
            raise HarmonizeError(f"The formula nests more than {MOST_NESTING} deep. Split it up.")
        node = parse()
        self.depth -= 1
        return node

    def chain(self, kind: str, term: Callable[[], Node], *operators: str) -> Node:
        parts, signs = [term()], []
        while sign := self.take(*operators):
            signs.append(sign)
            parts.append(term())
        if len(parts) > MOST_TERMS:
            raise HarmonizeError(f"The formula has more than {MOST_TERMS} terms in a row. Split it up.")
        return Node(kind, parts=tuple(parts), signs=tuple(signs)) if signs else parts[0]

    def expression(self) -> Node:
        return self.nested(lambda: self.chain("logic", self.conjunction, "OR"))

    def conjunction(self) -> Node:
        return self.chain("logic", self.negation, "AND")

    def negation(self) -> Node:
        return Node("not", parts=(self.nested(self.negation),)) if self.take("NOT") else self.comparison()

    def comparison(self) -> Node:
        left = self.joined()
        if sign := self.take(*COMPARISONS):
            return Node("compare", COMPARISONS[sign], (left, self.joined()))
        is_null = self.take("IS")
        negated = self.take("NOT")
        if is_null:
            self.expect("NULL")
            test = Node("is_null", parts=(left,))
        elif self.take("IN"):
            self.expect("(")
            test = Node("compare", "IN", (left, *self.arguments()))
        elif self.take("LIKE", "ILIKE"):
            test = Node("call", "LIKE", (left, self.joined()))
        elif self.take("BETWEEN"):
            low = Node("compare", ">=", (left, self.joined()))
            self.expect("AND")
            test = Node("logic", parts=(low, Node("compare", "<=", (left, self.joined()))), signs=("AND",))
        elif negated:
            raise self.unexpected("IN, LIKE or BETWEEN")
        else:
            return left
        return Node("not", parts=(test,)) if negated else test

    def joined(self) -> Node:
        return self.chain("concat", lambda: self.chain("sum", self.product, "+", "-"), "||")

    def product(self) -> Node:
        return self.chain("product", self.signed, "*", "/", "%")

    def signed(self) -> Node:
        if not (sign := self.take("-", "+")):
            return self.atom()
        if self.token[0] == "number":
            return Node("number", sign + self.tokens.pop()[1])
        return Node("sum", parts=(Node("number", "0"), self.nested(self.signed)), signs=(sign,))

    def atom(self) -> Node:
        if self.take("("):
            inner = self.expression()
            self.expect(")")
            return inner
        kind, text = self.token
        if kind not in ("number", "text", "quoted", "word") or text.upper() in RESERVED:
            raise self.unexpected("a value")
        self.tokens.pop()
        if kind == "word":
            return self.word(text)
        if kind == "number":
            return Node(kind, text)
        return Node("text" if kind == "text" else "column", text[1:-1].replace(text[0] * 2, text[0]))

    def word(self, text: str) -> Node:
        word = text.upper()
        # Case-control studies have a column named case.
        if word == "CASE" and ("word", "WHEN") in ((kind, text.upper()) for kind, text in self.tokens):
            kind, following = self.token
            if (kind != "sign" and following.upper() not in RESERVED - {"WHEN"}) or following == "(":
                return self.case()
        if word in ("NULL", "TRUE", "FALSE"):
            return NULL if word == "NULL" else Node("truth", word)
        if word == "DATE" and self.token[0] == "text":
            return Node("cast", "DATE", (self.atom(),))
        if not self.take("("):
            return Node("column", text)
        if word != "CAST":
            return Node("call", word, self.arguments())
        value = self.expression()
        self.expect("AS")
        if self.token[0] != "word":
            raise self.unexpected("a type")
        cast = Node("cast", self.tokens.pop()[1].upper(), (value,))
        self.expect(")")
        return cast

    def arguments(self) -> tuple[Node, ...]:
        parts = [self.expression()]
        while self.take(","):
            parts.append(self.expression())
        self.expect(")")
        return tuple(parts)

    def case(self) -> Node:
        subject = None if self.token[1].upper() == "WHEN" else self.expression()
        parts: list[Node] = []
        self.expect("WHEN")
        while not parts or self.take("WHEN"):
            test = self.expression()
            self.expect("THEN")
            parts += [Node("compare", "=", (subject, test)) if subject else test, self.expression()]
        parts.append(self.expression() if self.take("ELSE") else NULL)
        self.expect("END")
        return Node("case", parts=tuple(parts))
