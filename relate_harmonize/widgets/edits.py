"""Changes to a map, each of which gives a new one. Rows have their spreadsheet numbers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import polars as pl

from ..cohorts.lists import code_key, join_list, split_list
from ..mapping import VariableMap
from ..mapping.format import FIRST_ROW
from ..support.errors import HarmonizeError

Row = Mapping[str, Any]


def row_of(vmap: VariableMap, sheet: str, number: int) -> dict[str, str]:
    """The filled cells of a row; none for a row past the end."""
    rows = vmap.sheets[sheet].slice(number - FIRST_ROW, 1).to_dicts()
    return {name: cell for row in rows for name, cell in row.items() if cell is not None}


def next_row(vmap: VariableMap, sheet: str) -> int:
    return vmap.sheets[sheet].height + FIRST_ROW


def with_rows(vmap: VariableMap, sheet: str, number: int, *rows: Row) -> VariableMap:
    """These rows in place of row `number`: none removes it, and `next_row` adds them."""
    frame, at = vmap.sheets[sheet], number - FIRST_ROW
    new = [pl.DataFrame([row], schema=dict.fromkeys(row, pl.String)) for row in rows if row]
    return replace(vmap, **{sheet: pl.concat([frame[:at], *new, frame[at + 1 :]], how="diagonal")})


def with_header(vmap: VariableMap, sheet: str, old: str, new: str) -> VariableMap:
    """Rename a column. Where `new` exists already, it takes the cells that it lacks."""
    frame = vmap.sheets[sheet]
    merged = frame.with_columns(pl.coalesce(frame[name] for name in (new, old) if name in frame).alias(new))
    return replace(vmap, **{sheet: merged.drop(old)})


def _names(frame: pl.DataFrame, column: str, names: Collection[str]) -> pl.Series:
    """Which rows name one of `names`, in any spelling that the map allows."""
    if column not in frame:
        return pl.repeat(False, frame.height, eager=True)
    keys = set(map(code_key, names))
    spellings = [name for name in frame[column].drop_nulls().unique() if code_key(name) in keys]
    return frame[column].is_in(pl.Series(spellings, dtype=pl.String).implode()).fill_null(False)


def rows_naming(vmap: VariableMap, sheet: str, column: str, names: Collection[str]) -> dict[int, Row]:
    frame = vmap.sheets[sheet]
    chosen = _names(frame, column, names)
    return dict(zip(chosen.arg_true() + FIRST_ROW, frame.filter(chosen).to_dicts(), strict=True))


def with_variable(vmap: VariableMap, number: int, row: Row | None) -> VariableMap:
    """Change a variable's row, or remove it. Its rules take its new name, or go with it."""
    old, rules = row_of(vmap, "variables", number).get("name"), vmap.rules
    if (
        row
        and (taken := rows_naming(vmap, "variables", "name", [row.get("name", "")]).keys() - {number})
        and row["name"] != old
    ):
        raise HarmonizeError(f"Row {min(taken)} already has the name {row['name']!r}. Choose another.")
    if row is not None and old and not row.get("name"):
        raise HarmonizeError("A variable needs a name. Type one, or remove the variable.")
    if old and len(rows_naming(vmap, "variables", "name", [old])) == 1:
        its = _names(rules, "variable", [old])
        if row is None:
            rules = rules.filter(~its)
        elif its.any() and row.get("name", old) != old:
            rules = rules.with_columns(rules["variable"].set(its, row["name"]))
    return with_rows(replace(vmap, rules=rules), "variables", number, row or {})


def studies_of(rule: Row) -> list[str]:
    """The studies that a rule names; none if it is for all."""
    named = split_list(rule.get("study"))
    return [] if "*" in named else named


@lru_cache(maxsize=1024)
def _study_keys(text: str | None) -> list[str]:
    return [code_key(study) for study in studies_of({"study": text})] or ["*"]


def rules_by_study(rules: Mapping[int, Row], studies: Sequence[str]) -> dict[str, list[int]]:
    """Of one variable's rules, the rows that hold in each study: its own replace those for all."""
    named: dict[str, list[int]] = {}
    for number, rule in rules.items():
        for key in _study_keys(rule.get("study")):
            named.setdefault(key, []).append(number)
    return {study: named.get(code_key(study)) or named.get("*", []) for study in studies}


def with_own_rules(vmap: VariableMap, variable: str, study: str) -> VariableMap:
    """The study gets copies of the rules that it shares, so that they can change for it alone."""
    numbers = rules_by_study(rows_naming(vmap, "rules", "variable", [variable]), [study])[study]
    for number in reversed(numbers):
        rule = row_of(vmap, "rules", number)
        named = studies_of(rule)
        others = [name for name in named if code_key(name) != code_key(study)]
        kept = [rule | {"study": join_list(others)}] if others else [] if named else [rule]
        vmap = with_rows(vmap, "rules", number, *kept, rule | {"study": join_list([study])})
    return vmap


def named_studies(vmap: VariableMap) -> list[str]:
    lists = vmap.rules["study"].drop_nulls().unique(maintain_order=True) if "study" in vmap.rules else ()
    return list(dict.fromkeys(study for text in lists for study in studies_of({"study": text})))


def with_study_name(vmap: VariableMap, old: str, new: str) -> VariableMap:
    def renamed(frame: pl.DataFrame) -> pl.DataFrame:
        lists = {text: split_list(text) for text in frame["study"].drop_nulls().unique()}
        changes = {
            text: join_list([new if code_key(name) == code_key(old) else name for name in names])
            for text, names in lists.items()
            if code_key(old) in map(code_key, names)
        }
        return frame.with_columns(frame["study"].replace(changes))

    return replace(
        vmap, **{s: renamed(vmap.sheets[s]) for s in ("rules", "settings") if "study" in vmap.sheets[s]}
    )


def common_settings(vmap: VariableMap, names: Collection[str]) -> dict[str, str]:
    rows = rows_naming(vmap, "settings", "setting", names).values()
    return {code_key(row["setting"]): row["value"] for row in rows if row.get("value")}


def with_setting(vmap: VariableMap, name: str, value: str | None) -> VariableMap:
    rows = rows_naming(vmap, "settings", "setting", [name])
    number = next(iter(rows), next_row(vmap, "settings"))
    return with_rows(
        vmap, "settings", number, {**rows.get(number, {}), "setting": name, "value": value} if value else {}
    )
