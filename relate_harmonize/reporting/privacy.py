"""Keeping participants' ids out of the text that users typed, such as `RID <> 4021` in a map."""

import re
from collections.abc import Iterable

import polars as pl

from ..cohorts import Cohorts
from ..cohorts.inference import ID_NAME
from ..mapping import VariableMap

WITHHELD = "(withheld: it may name participants)"
BEFORE_AN_ID = r"""['\d]\s*[=<>!]+\s*"?"""
AFTER_AN_ID = (
    r"""["`)\s]*(?:as\s+\w+\)\s*)?(?:not\s+)?(?:(?:[=<>!#:]+|in\s*\(|like|between)\s*)?(?:'[\w%]|\d)"""
)


class Censor:
    """Withholds text that compares an id column with something, or follows its name with a number."""

    def __init__(self, tables: Iterable[Cohorts], maps: Iterable[VariableMap]) -> None:
        names, sheets = {"participant"}, [vmap.rules for vmap in maps]
        for cohorts in tables:
            names |= {name for name in cohorts.variables if ID_NAME.search(name)}
            sheets += [step.tables["rules"] for step in cohorts.steps if step.name == "harmonize"]
        for rules in sheets:
            for rule in rules.filter(_is_participant_rule()).iter_rows(named=True):
                names |= {rule.get("source") or "", *re.findall(r"[^\W\d]\w*", rule.get("formula") or "")}
        either = "|".join(re.escape(name) for name in sorted(names) if name)
        name = rf"(?<!\w)(?:{either})(?!\w)"
        self.pattern = re.compile(f"{name}{AFTER_AN_ID}|{BEFORE_AN_ID}{name}", re.IGNORECASE)

    def text(self, text: str) -> str:
        return WITHHELD if self.pattern.search(text) else text

    def table(self, sheet: pl.DataFrame) -> pl.DataFrame:
        """Every cell is censored. In a map, the rules for the participant key can list ids in any form."""
        sheet = sheet.with_columns(
            pl.Series(column.name, [text and self.text(text) for text in column], dtype=pl.String)
            for column in sheet.select(pl.col(pl.String))
        )
        if "variable" not in sheet or not {"source", "formula"} & set(sheet.columns):
            return sheet
        listed = [name for name in ("recode", "missing", "note") if name in sheet]
        return sheet.with_columns(
            pl.when(_is_participant_rule() & (pl.col(name) != ""))
            .then(pl.lit(WITHHELD))
            .otherwise(name)
            .alias(name)
            for name in listed
        )


def _is_participant_rule() -> pl.Expr:
    return pl.col("variable").str.strip_chars().str.to_lowercase() == "participant"
