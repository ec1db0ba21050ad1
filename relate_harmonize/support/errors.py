"""The error for bad input, and the wording that its messages share."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from rapidfuzz import fuzz, process, utils


class HarmonizeError(ValueError):
    """Bad input. The message names the place, the value and the fix."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items: `'a', 'b' and 3 more`."""
    quoted = [repr(str(item)) for item in items]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def counted(count: int, noun: str) -> str:
    """`1 row`, `2 rows`, `3 studies`."""
    return f"{count:,} {noun if count == 1 else re.sub('dy$', 'die', noun) + 's'}"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a slip for, if any is close."""
    match = process.extractOne(
        name, list(known), scorer=fuzz.ratio, processor=utils.default_process, score_cutoff=60
    )
    return match[0] if match else None


def require_known(names: Iterable[object], known: Collection[str], what: str) -> None:
    """Refuse the first name that is not a known `what`, and offer the nearest."""
    for name in names:
        if name not in known:
            guess = nearest(str(name), known)
            hint = f"Did you mean {guess!r}? " if guess else ""
            raise HarmonizeError(f"There is no {what} {name!r}. {hint}Choose from {listing(known, 20)}.")


def require_count(value: object, name: str, least: int = 1) -> None:
    """Refuse a setting that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise HarmonizeError(f"{name} is {value!r}. Give a whole number of at least {least}.")


def as_list(value: Any) -> list[Any]:
    """One name or number, or several, as a list without repeats."""
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return list(dict.fromkeys(value)) if several else [value]
