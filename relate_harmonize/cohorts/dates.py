"""Dates as studies write them. A spelling that could be read two ways is never guessed."""

import datetime as dt
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import polars as pl

from ..support.errors import HarmonizeError
from .lists import to_number
from .quoting import CellError

FIRST_DAY, LAST_DAY = dt.date(1800, 1, 1), dt.date(2199, 12, 31)
DAY_ZERO = {"excel": dt.date(1899, 12, 30), "sas": dt.date(1960, 1, 1), "stata": dt.date(1960, 1, 1)}
# As Excel's these counts are 1982 to 2064; as SAS's or Stata's they would all lie after 2042.
ONLY_EXCEL = (30_000, 60_000)
# Two-digit years end here, as in Excel, unless the map says where. Today's date would not give one answer.
USUAL_LATEST = dt.date(2029, 12, 31)
LONGEST_USUAL_SPAN = dt.timedelta(80 * 365)
BIRTH = re.compile("bi?rth|bday|dob|born|naiss|geburt|gebdat|nacim|nasc", re.IGNORECASE)
UNTIL = re.compile(r"until +(19|20|21)[0-9]{2}", re.IGNORECASE)
MONTHS = {
    spelling: number
    for number, name in enumerate(
        [
            "january",
            "february",
            "march",
            "april",
            "may",
            "june",
            "july",
            "august",
            "september",
            "october",
            "november",
            "december",
        ],
        1,
    )
    for spelling in (name, name[:3], name[:4])
}
CLOCK = re.compile(
    r"[ T:,]+[0-9]{1,2}:[0-9]{2}(:[0-9.]+)? ?([AP]M)? ?(Z|UTC|[+-][0-9:]{2,5})?$", re.IGNORECASE
)
ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([ T]|$)"
PART = re.compile(r"([0-9]+)(?:st|nd|rd|th)?|([^\W\d]+)")
UNKNOWN_PARTS = {"un", "unk", "uk", "xx", "xxx", "00"}

Readings = tuple[dt.date | None, dt.date | None]


class AmbiguousDates(CellError):
    """The column needs a `date_format`."""


def read_dates(texts: pl.Series, formats: Sequence[str] = (), latest: dt.date | None = None) -> pl.Series:
    """The dates that distinct cells spell; empty where a cell is none.

    A month alone is its 15th, and a year alone its 1 July. A two-digit year, which needs a format, is the
    most recent that does not pass the formats' `until 1999`, or else `latest`, or else 2029.

    Examples
    --------
    >>> read_dates(pl.Series(["2011-04-03", "25/12/2011", "03/04/2011", "/1935"])).cast(str).to_list()
    ['2011-04-03', '2011-12-25', '2011-04-03', '1935-07-01']
    """
    dates = pl.Series(dtype=pl.Date).extend_constant(None, texts.len())
    if not any(spelling.startswith("%Y-%d") for spelling in formats):
        iso = texts.set(~texts.str.contains(ISO), None).str.head(10)
        dates = iso.str.to_date("%Y-%m-%d", strict=False, cache=False)
    rest = (dates.is_null() & texts.is_not_null()).arg_true()
    if rest.len():
        others = texts.gather(rest).to_list()
        spellings = tuple(spelling for spelling in formats if not UNTIL.fullmatch(spelling))
        latest = next((dt.date(int(f[-4:]), 12, 31) for f in formats if UNTIL.fullmatch(f)), latest)
        found = _by_format(others, spellings, latest, texts.name) if spellings else _inferred(others)
        dates = dates.scatter(rest, pl.Series(found, dtype=pl.Date))
    return dates


def looks_like_date(text: str) -> bool:
    try:
        return to_number(text) is None and any(_readings(text))
    except AmbiguousDates:
        return True


def check_date_format(spelling: str) -> str:
    """The format, once it is known to read a year."""
    if spelling.lower() in DAY_ZERO or UNTIL.fullmatch(spelling):
        return spelling.lower()
    spelling = spelling.replace("%-", "%").replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
    with suppress(ValueError, re.error):
        sample = dt.datetime(2011, 4, 23, 5, 6, 7, tzinfo=dt.UTC)
        read = dt.datetime.strptime(sample.strftime(spelling), spelling) if "%y" in spelling.lower() else None
        minutes_for_months = "%M" in spelling and not re.search("%[HI]", spelling)
        if read and f"{read:%Y%m%d}" in ("20110423", "20110401", "20110101") and not minutes_for_months:
            return spelling
    raise HarmonizeError(
        f"{spelling!r} is not a date format. Write one such as %d/%m/%Y, or excel, sas or stata."
    )


def _by_format(
    texts: list[str], formats: tuple[str, ...], latest: dt.date | None, header: str
) -> list[dt.date | None]:
    dates = [_formatted(text, formats, latest or USUAL_LATEST) for text in texts]
    if latest or not any("%y" in spelling for spelling in formats):
        return dates
    pairs = zip(texts, dates, strict=True)
    short = {date: text for text, date in pairs if date and date != _formatted(text, formats, FIRST_DAY)}
    # The century is in doubt for a date yet to come or a hundred years old, for dates that wrap around,
    # and for births, since cohorts of the 1910s are as real as those of the 2010s.
    today = dt.date.today()
    doubtful = [text for date, text in short.items() if date != _formatted(text, formats, today)]
    wraps = short and max(short) - min(short) > LONGEST_USUAL_SPAN
    if wraps or (short and max(short).year >= 2000 and BIRTH.search(header)):
        doubtful.append(short[max(short)])
    if doubtful:
        raise AmbiguousDates(
            "The century of a two-digit year{examples} is unclear. End date_format with the last year "
            f"that the dates can have, as in {formats[0]}; until 1999.",
            repr(doubtful[0]),
        )
    return dates


def _inferred(texts: list[str]) -> list[dt.date | None]:
    counts = {text: n for text in texts if re.fullmatch(r"[0-9]{5}(\.[0-9]+)?", text) and (n := float(text))}
    counts = {text: n for text, n in counts.items() if n < ONLY_EXCEL[1]}
    if counts and max(counts.values()) < ONLY_EXCEL[0]:
        raise AmbiguousDates(
            "A date{examples} counts days, but from when? Set date_format to excel, sas or stata.",
            repr(next(iter(counts))),
        )
    readings = [(_counted(text, "excel"),) * 2 if text in counts else _readings(text) for text in texts]
    pairs = list(zip(texts, readings, strict=True))
    day_first = next((text for text, (dmy, mdy) in pairs if dmy and not mdy), None)
    month_first = next((text for text, (dmy, mdy) in pairs if mdy and not dmy), None)
    if day_first and month_first:
        raise AmbiguousDates(
            "One date has the day first, but another has the month first{examples}. Correct the file, or "
            "set date_format to %d/%m/%Y or %m/%d/%Y.",
            f"{day_first!r}, {month_first!r}",
        )
    if not (day_first or month_first) and (either := next((t for t, (a, b) in pairs if a != b), None)):
        mark = next((character for character in either if not character.isdigit()), "/")
        raise AmbiguousDates(
            "A date{examples} could have the day or the month first, and no date in the column shows which. "
            f"Set date_format to %d{mark}%m{mark}%Y or %m{mark}%d{mark}%Y.",
            repr(either),
        )
    return [mdy if month_first else dmy for dmy, mdy in readings]


@lru_cache(maxsize=1 << 16)
def _readings(text: str) -> Readings:
    """The date with the day before the month, and after it. Most spellings leave no such choice."""
    bare = CLOCK.sub("", text.strip()).lower().removesuffix(".0" if to_number(text) else "")
    if re.fullmatch(r"(18|19|20)[0-9]{6}", bare):
        bare = f"{bare[:4]}-{bare[4:6]}-{bare[6:]}"
    if to_number(bare) is not None and not re.fullmatch(r"[0-9]{4}|[0-9]{2}\.[0-9]{4}", bare):
        return None, None
    if not re.fullmatch(r"[\w\s/.,-]+", bare):
        return None, None
    parts = [number or word for number, word in PART.findall(bare)]
    named = [MONTHS[part] for part in parts if part in MONTHS]
    figures = [part for part in parts if part not in MONTHS and part not in UNKNOWN_PARTS]
    if (
        len(named) > 1
        or len(parts) > 3
        or not all(f.isascii() and f.isdigit() and len(f) < 5 for f in figures)
    ):
        return None, None
    years = [int(figure) for figure in figures if len(figure) == 4]
    small = [int(figure) for figure in figures if len(figure) < 3]
    if not years and (len(parts) == 3 or named) and ((named and small) or any(0 < n <= 12 for n in small)):
        raise AmbiguousDates(
            "A date{examples} has a two-digit year. Set date_format, such as %d/%m/%y or %m/%d/%y.",
            repr(text),
        )
    if len(years) != 1 or len(years) + len(small) < len(figures):
        return None, None
    if not named and ("---" in bare or (len(parts) == 3 and parts[1] in UNKNOWN_PARTS)):
        # Without its month a day says nothing; but in 04/00/1935 the month may come first.
        slashed = len(parts[0]) < 3 and len(parts[1]) == 2
        return _middle(years[0]), _middle(years[0], *small[: int(slashed)])
    if named or len(small) < 2 or len(parts[0]) == 4:
        return (_middle(years[0], *named, *small),) * 2
    return _middle(years[0], small[1], small[0]), _middle(years[0], small[0], small[1])


def _middle(year: int, month: int | None = None, day: int | None = None) -> dt.date | None:
    try:
        return dt.date(year, 7, 1) if month is None else dt.date(year, month, 15 if day is None else day)
    except ValueError:
        return None


def _counted(text: str, system: str) -> dt.date | None:
    days = to_number(text)
    return None if days is None or abs(days) > 200_000 else DAY_ZERO[system] + dt.timedelta(days // 1)


@lru_cache(maxsize=1 << 16)
def _formatted(text: str, formats: tuple[str, ...], latest: dt.date) -> dt.date | None:
    for spelling in formats:
        if spelling in DAY_ZERO:
            if date := _counted(text, spelling):
                return date
            continue
        with suppress(ValueError):
            read = dt.datetime.strptime(text if "%M" in spelling else CLOCK.sub("", text), spelling)
            month = read.month if re.search("%[mbBj]", spelling) else None
            day = read.day if re.search("%[dj]", spelling) else None
            year = read.year if "%Y" in spelling else latest.year - (latest.year - read.year) % 100
            date = _middle(year, month, day)
            return _middle(year - 100, month, day) if "%y" in spelling and date and date > latest else date
    return None
