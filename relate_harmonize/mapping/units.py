"""Converting units, through pint."""

import re
from functools import cache
from typing import Any

from ..support.errors import HarmonizeError

# pint computes whatever arithmetic a unit holds, so it sees only names, ratios and small powers.
PLAIN_UNIT = re.compile(r"(?:1|[^\W\d]+|[%°][CF]?)(?:\^-?\d)?(?:\s*[/* ]\s*[^\W\d]+(?:\^-?\d)?){0,5}")
# Clinical spellings that pint does not know, or takes for something else.
SPELLINGS = {
    **{"c": "degC", "°c": "degC", "f": "degF", "°f": "degF", "mmhg": "mmHg", "mcg": "ug", "gm": "g"},
    # In capitals, pint would read Mg as megagrams and Pg as petagrams.
    **{
        unit: unit
        for unit in ("kg", "g", "mg", "ug", "ng", "pg", "ml", "dl", "cm", "mmol", "pmol", "lb", "lbs")
    },
    **dict.fromkeys(("y", "yrs", "years"), "year"),
    **dict.fromkeys(("mo", "mos", "months"), "month"),
    **dict.fromkeys(("wk", "wks"), "week"),
}
# pint reads these as grains, as the calorie that is a thousandth of a food label's, and with mega for milli.
AMBIGUOUS = re.compile(r"\b(gr|cal|calories?|M[msU])\b")


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


@cache
def conversion(source: str, target: str) -> tuple[float, float] | None:
    """The factor and offset from one unit to another; None if they are the same.

    Examples
    --------
    >>> conversion("in", "cm"), conversion("mEq/L", "mEq/L")
    ((2.54, 0.0), None)
    """
    spellings = {unit.replace(" ", "").lower() for unit in (source, target)}
    if len(spellings) == 1:
        return None
    if "mmol/mol" in spellings:
        raise HarmonizeError(
            f"HbA1c in {source!r} and in {target!r} differs by more than a factor. Empty the unit, and use a "
            "formula: HBA1C * 0.09148 + 2.152 gives %, and (HBA1C - 2.152) / 0.09148 gives mmol/mol."
        )
    try:
        units = [_unit(source), _unit(target)]
        zero, big = (
            _registry().Quantity(number, units[0]).to(units[1]).magnitude for number in (0.0, 2.0**20)
        )
    except Exception:  # pint's parser raises errors of many kinds.
        raise HarmonizeError(
            f"Cannot convert {source!r} to {target!r}. Check both spellings. Where the factor depends on the "
            "substance, as from mg/dL to mmol/L, empty the unit and use a formula such as GLUC / 18.016."
        ) from None
    # Fifteen digits drop the rounding error of pint's chain of definitions.
    scale = float(f"{(big - zero) / 2.0**20:.15g}"), float(f"{zero:.15g}")
    return None if scale == (1, 0) else scale


def _unit(text: str) -> Any:
    text = text.replace("²", "2").replace("³", "3").replace("**", "^")
    text = re.sub(r"(?<=[^\W\d])(\d)\b", r"^\1", re.sub(r"(?i)\bmm hg\b", "mmHg", text))
    text = re.sub(r"°?[^\W\d]+", lambda word: SPELLINGS.get(word[0].lower(), word[0]), text)
    if not PLAIN_UNIT.fullmatch(text) or AMBIGUOUS.search(text):
        raise ValueError(text)
    return _registry().parse_units(text)
