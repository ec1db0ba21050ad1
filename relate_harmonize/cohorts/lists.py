"""Lists, numbers and codes, as people type them in a map and as studies write them in cells."""

import re
from collections.abc import Iterable
from typing import Any

from ..support.errors import HarmonizeError

Level = str | int | float

MISSING_MARKS = ["", "?", ".", "na", "n/a", "#n/a", "nan", "null", "<na>", "nat"]
MISSING_MARKS += [f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz_"]

NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
SEPARATORS = ";|\n\r"
QUOTED = re.compile(r'"((?:[^"]|"")*)"')
EARLY_VISITS = (
    re.compile(r"scr?(?![a-z])|scmri|(pre.?)?screen|recruit"),
    re.compile(
        r"(bl|pre)(?![a-z])|base|pre.?(test|op|treat)|enrol|entry|inclusion|init|admission|before|start"
    ),
)
CURLY_QUOTES = str.maketrans("\u201c\u201d", '""')


def is_pattern(name: str) -> bool:
    """Whether polars would take a column's name for a pattern that selects columns."""
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def to_number(text: str) -> float | None:
    """The finite number that the text spells, if it does."""
    text = text.strip().replace("\u2212", "-")
    return float(text) if NUMBER.fullmatch(text) and abs(float(text)) < float("inf") else None


def number_text(number: float) -> str:
    """A number with 1.0 written 1."""
    return repr(float(number) + 0.0).removesuffix(".0")


def value_text(value: object) -> str | None:
    return None if value is None else number_text(value) if isinstance(value, float) else str(value)


def code_key(text: str) -> str:
    """What two spellings of one code share: `"No "` and `no`, or `1.0` and `1`."""
    key = " ".join(text.split()).casefold().replace("\u2212", "-")
    return key.partition(".")[0] if re.fullmatch(r"-?[0-9]+\.0+", key) else key


def natural_key(name: str) -> tuple[list[Any], str]:
    return [int(part) if k % 2 else part.casefold() for k, part in enumerate(re.split(r"(\d+)", name))], name


def split_outside_quotes(text: str, separators: str) -> list[str]:
    """The pieces between separators, with their quotes still on."""
    pieces, start, quoted = [], 0, False
    text = text.translate(CURLY_QUOTES)
    for position, character in enumerate(text):
        quoted ^= character == '"'
        if character in separators and not quoted:
            pieces.append(text[start:position])
            start = position + 1
    if quoted:
        raise HarmonizeError(f"{text[:200]!r} opens a double quote and does not close it. Close it.")
    return [*pieces, text[start:]]


def unquote(item: str) -> str:
    match = QUOTED.fullmatch(item := item.strip())
    return match[1].replace('""', '"').strip() if match else item


def raw_items(text: str | None) -> list[str]:
    return [item.strip() for item in split_outside_quotes(text or "", SEPARATORS) if item.strip()]


def split_list(text: str | None) -> list[str]:
    """The items of a list.

    Examples
    --------
    >>> split_list('CN | MCI; "AD; mixed";')
    ['CN', 'MCI', 'AD; mixed']
    """
    return [unquote(item) for item in raw_items(text)]


def join_list(items: list[str]) -> str:
    """The inverse of `split_list`."""
    return "; ".join(
        '"' + item.replace('"', '""') + '"' if re.search('[;|\n\r",=]', item) else item for item in items
    )


def refuse_run_together(item: str) -> None:
    """Refuse `-4, -1` and `0,5`, which would otherwise be one code that matches nothing."""
    parts = [part for part in re.split(r"[,'\s]+", item) if part]
    if parts != [item] and all(to_number(part) is not None for part in parts):
        raise HarmonizeError(
            f"{item!r} is not one number. Separate items with ';' and use a decimal point, or quote the item."
        )


def as_levels(items: Iterable[str]) -> tuple[Level, ...]:
    """Numbers if every item is one, and text otherwise. A code such as `01` is text."""
    texts = tuple(items)
    numbers = [n for text in texts if (n := to_number(text)) is not None and not _zero_padded(text)]
    if len(numbers) < len(texts) or any(abs(number) > 2**53 for number in numbers):
        return texts
    return tuple(map(int, numbers)) if all(number.is_integer() for number in numbers) else tuple(numbers)


def _zero_padded(text: str) -> bool:
    return text[:1] == "0" and text[1:2].isdigit()


def visit_key(text: str) -> str:
    """What two spellings of one visit share. Spreadsheets drop the zero of `01`."""
    key = code_key(text)
    return (key.lstrip("0") or "0") if key.isdigit() else key


def visit_order(code: str) -> tuple[object, ...]:
    """For visits with no date: screening, then baseline, then numbers, then other codes in natural order."""
    key, number = code_key(code), to_number(code)
    phase = next((k for k, words in enumerate(EARLY_VISITS) if words.match(key)), len(EARLY_VISITS))
    return phase, float("inf") if number is None else number, natural_key(code)
