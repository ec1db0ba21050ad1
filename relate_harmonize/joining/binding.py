"""Which table and columns each of a study's rules reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..cohorts.variable import KEYS
from ..mapping.findings import Log, suggestion
from ..mapping.rules import Rule
from ..support.errors import listing
from .studies import Table

TIME_KEYS = ("visit", "months", "date")


@dataclass(frozen=True, eq=False)
class Bound:
    """`headers` gives the table's spelling of each column that the rule names."""

    rule: Rule
    table: Table
    headers: Mapping[str, str]


@dataclass(frozen=True)
class Absent:
    """Why a rule does not resolve. `table` is set if the rule named a table that is there."""

    rule: Rule
    code: str
    message: str
    table: Table | None = None


def bind_rules(rules: Sequence[Rule], tables: Sequence[Table], log: Log) -> list[Bound]:
    """Every rule with each table that it reads, in the map's order."""
    bound: list[Bound] = []
    absent: list[Absent] = []
    roaming = [rule for rule in rules if rule.name in KEYS and not rule.table]
    for rule in sorted((r for r in rules if r not in roaming), key=lambda rule: not rule.inputs):
        found = _bind(rule, tables if rule.inputs or rule.table or not bound else [bound[0].table], log)
        if isinstance(found, Bound):
            bound.append(found)
        elif found:
            absent.append(found)
    # A key may bring in a table, which then needs the keys after it in order to join.
    for key in ("date", "months", "visit", "study", "participant"):
        _bind_key([rule for rule in roaming if rule.name == key], tables, bound, absent, log)

    resolved = {(b.rule.name, b.rule.visit, table) for b in bound for table in (b.table, None)}
    for miss in absent:
        rule = miss.rule
        if (rule.name, rule.visit, miss.table if rule.name in KEYS else None) in resolved:
            rule.log(log).add("rule_not_used", f"Another rule stands in for this one. {miss.message}", "info")
        else:
            rule.log(log).add(
                miss.code, miss.message, column="table" if miss.code == "unknown_table" else "source"
            )
    return sorted(bound, key=lambda b: b.rule.row)


def _bind(rule: Rule, tables: Sequence[Table], log: Log) -> Bound | Absent | None:
    if rule.table:
        found = [table for table in tables if table.is_called(rule.table, exactly=True)]
        if not found and (found := [table for table in tables if table.is_called(rule.table)]):
            message = f"No table is called {rule.table!r}; {found[0].name!r}, which differs in case, is read."
            rule.log(log).add("table_case", message, "warning", column="table")
        if not found:
            hint = suggestion(rule.table, (table.name for table in tables))
            return Absent(rule, "unknown_table", f"No table matches {rule.table!r}. {hint}")
    else:
        found = [table for table in tables if len(tables) == 1 or _has(table, rule.columns)]
        if not found:
            return _nowhere(rule, tables)
    if len(found) > 1:
        message = f"The rule could read {listing(table.name for table in found)}. Name one in its table cell."
        rule.log(log).add("ambiguous_table", message, column="table")
        return None
    return _in_table(rule, found[0])


def _has(table: Table, columns: Sequence[str]) -> bool:
    return all(table.header_of(name) for name in columns)


def _in_table(rule: Rule, table: Table) -> Bound | Absent:
    headers = {}
    for name in rule.columns:
        if (header := table.header_of(name)) is None:
            hint = suggestion(name, table.source.columns)
            return Absent(rule, "unknown_column", f"{table.origin} has no column {name!r}. {hint}", table)
        headers[name] = header
    return Bound(rule, table, headers)


def _nowhere(rule: Rule, tables: Sequence[Table]) -> Absent:
    lacking = [name for name in rule.columns if not any(table.header_of(name) for table in tables)]
    if not lacking:
        message = f"No one table has all of {listing(rule.columns)}. Use helper variables and a formula."
        return Absent(rule, "unknown_column", message)
    hint = suggestion(lacking[0], dict.fromkeys(name for table in tables for name in table.source.columns))
    place = f"{tables[0].origin} has no" if len(tables) == 1 else "No table has a"
    return Absent(rule, "unknown_column", f"{place} column {lacking[0]!r}. {hint}")


def visit_tables(bound: Sequence[Bound]) -> list[Table]:
    """The tables whose rows are visits: not those that only describe people, unless there is no other."""
    timed = [b.table for b in bound if b.rule.variable.scope == "visit" and b.rule.name != "participant"]
    return list(dict.fromkeys(timed or (b.table for b in bound)))


def _bind_key(
    rules: Sequence[Rule], tables: Sequence[Table], bound: list[Bound], absent: list[Absent], log: Log
) -> None:
    """A key's rules that name no table read each table in use that has their column.

    Only if none has it is another table brought in, so that a folder's unmapped files add no visits.
    """
    if not rules:
        return
    key = rules[0].name
    in_use = visit_tables(bound) if key in TIME_KEYS else list(dict.fromkeys(b.table for b in bound))
    named = {(b.table, b.rule.visit) for b in bound if b.rule.name == key}
    if not in_use or not (named or any(_has(table, rule.inputs) for rule in rules for table in in_use)):
        in_use = list(tables)
    for rule in rules:
        holders = [table for table in in_use if _has(table, rule.inputs)]
        if not holders:
            absent.append(_nowhere(rule, in_use))
        for table in (table for table in holders if (table, rule.visit) not in named):
            found = _in_table(rule, table)
            if isinstance(found, Bound):
                bound.append(found)
            else:
                absent.append(found)
