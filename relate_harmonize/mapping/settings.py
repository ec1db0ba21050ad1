"""The `settings` table, parsed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ..cohorts.declaring import Row, plain_word
from ..cohorts.derived import from_rates
from ..cohorts.formulas import compile_condition
from ..cohorts.lists import code_key, raw_items, split_list, to_number, unquote, visit_key
from ..cohorts.variable import KEY_DTYPES, Variable
from ..support.errors import HarmonizeError, listing, require_known
from .findings import Log
from .format import CHOICES, STUDY_SETTINGS, VERSION
from .recodes import split_pair

EVERY_STUDY = "*"
NEEDS = {"tests": "min_tests", "min_tests": "tests", "carry_window": "carry_adjacent"}


@dataclass(frozen=True)
class Settings:
    """The settings that hold in one study. `rows` says where each was given."""

    fold_visits: Mapping[str, str] = field(default_factory=dict)
    nearest_date: tuple[str, ...] = ()
    visit_window: float | None = None
    unmatched: str = "keep"
    carry_adjacent: tuple[str, ...] = ()
    carry_window: float | None = None
    require: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    min_tests: int = 0
    include: str | None = None
    max_missing: float | None = None
    always_keep: tuple[str, ...] = ()
    version: int = VERSION
    rows: Mapping[str, int] = field(default_factory=dict)

    def log(self, log: Log, setting: str) -> Log:
        return log.at(sheet="settings", row=self.rows.get(setting), column="value")


def parse_settings(
    rows: Mapping[int, Row], variables: Mapping[str, Variable], log: Log
) -> dict[str, Settings]:
    """The settings of `EVERY_STUDY`, and of each study that has its own, by `code_key` of its name."""
    given: dict[str, dict[str, tuple[int, Any]]] = {EVERY_STUDY: {}}
    # Rates are computed after the exclusions, so no setting can read them.
    late = from_rates(variables)
    variables = {name: variable for name, variable in variables.items() if name not in late}
    for number, row in rows.items():
        name, text = plain_word(row.get("setting")), row.get("value")
        if name not in CHOICES["setting"] or text is None:
            continue
        with log.at(sheet="settings", row=number).catching("bad_setting", "value"):
            value = _value(name, text, variables)
            for study in map(code_key, split_list(row.get("study")) or [EVERY_STUDY]):
                if study != EVERY_STUDY and name not in STUDY_SETTINGS:
                    raise HarmonizeError(f"{name} holds for all studies. Empty the row's study.")
                if (first := given.setdefault(study, {}).setdefault(name, (number, value))[0]) != number:
                    raise HarmonizeError(f"{name} is also set in row {first}. Keep one row.")
    common = given[EVERY_STUDY]
    named = {plain_word(row.get("setting")) for row in rows.values() if row.get("value")}
    for name, needed in NEEDS.items():
        if name in common and needed not in named:
            message = f"{name} does nothing without {needed}. Add that setting."
            log.add("bad_setting", message, sheet="settings", row=common[name][0])
    return {study: _settings(common | own) for study, own in given.items()}


def _settings(given: Mapping[str, tuple[int, Any]]) -> Settings:
    rows = {name: row for name, (row, _) in given.items()}
    return Settings(**{name: value for name, (_, value) in given.items()}, rows=rows)


def _value(name: str, text: str, variables: Mapping[str, Variable]) -> Any:
    match name:
        case "fold_visits":
            return _folds(text)
        case "nearest_date":
            return tuple(split_list(text))
        case "visit_window" | "carry_window":
            return _number(text.lower().removesuffix("days"), "a number of days")
        case "unmatched":
            require_known([text.lower()], ("keep", "drop"), "choice")
            return text.lower()
        case "min_tests":
            if not (count := _number(text, "a whole number")).is_integer():
                raise HarmonizeError(f"{text!r} is not a whole number. Give one.")
            return int(count)
        case "include":
            known = {name: v.dtype for name, v in variables.items()}
            compile_condition(
                text, KEY_DTYPES | known | {n: pl.Null() for n in known if variables[n].lacks_levels}
            )
            return text
        case "max_missing":
            share = _number(text.removesuffix("%"), "a share") / (100 if text.endswith("%") else 1)
            if not 0 < share <= 1:
                raise HarmonizeError(f"{text!r} is not a share above 0 and up to 1. Write 0.5 or 50%.")
            return share
        case "version":
            if to_number(text) != VERSION:
                raise HarmonizeError(
                    f"The map has version {text}, and this release reads {VERSION}. Upgrade."
                )
            return VERSION
    spelling = {code_key(name): name for name in variables}
    spelling |= {key: key for key in KEY_DTYPES if name == "require"}
    names = tuple(dict.fromkeys(spelling.get(code_key(item), item) for item in split_list(text)))
    require_known(names, list(spelling.values()), "variable")
    return names


def _number(text: str, what: str) -> float:
    number = to_number(text.replace("0,", "0.", 1) if text.startswith("0,") else text)
    if number is None or number < 0:
        raise HarmonizeError(f"{text.strip()!r} is not {what}. Give one that is 0 or more.")
    return number


def _folds(text: str) -> dict[str, str]:
    pairs = [tuple(map(unquote, split_pair(item))) for item in raw_items(text)]
    folds = {visit_key(source): target for source, target in pairs}
    if len(folds) < len(pairs) or not all(folds.values()):
        raise HarmonizeError(f"{text!r} must give each visit one visit to fold into, as in sc=bl.")
    if onward := [target for target in folds.values() if visit_key(target) in folds]:
        raise HarmonizeError(
            f"{listing(onward)} is both folded and folded into. Fold straight to the last visit."
        )
    return folds
