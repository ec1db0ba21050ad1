"""A whole map, validated and parsed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import polars as pl

from ..cohorts.declaring import Flaw, Row, declare, plain_word
from ..cohorts.lists import as_levels, code_key
from ..cohorts.variable import Variable
from ..support.errors import listing
from .findings import Log, suggestion
from .format import CHOICES, COLUMNS, OWN_PREFIX, REQUIRED, sheet_schema
from .rules import KEY_VARIABLES, Rule, parse_rule
from .settings import EVERY_STUDY, Settings, parse_settings
from .variable_map import VariableMap

FLAW_CODES = {"name": "bad_name", "levels": "bad_levels", "formula": "bad_formula", "applies": "bad_formula"}


@dataclass(frozen=True)
class Plan:
    """What the sound parts of a map say. `rows` gives each variable's row."""

    variables: Mapping[str, Variable]
    rules: list[Rule]
    settings: Mapping[str, Settings]
    rows: Mapping[str, int]

    def rules_for(self, study: str) -> list[Rule]:
        """A study's own rules for a variable replace the `*` rules."""
        key = code_key(study)
        own = {rule.row for rule in self.rules if key in rule.study_keys}
        replaced = {rule.name for rule in self.rules if rule.row in own}
        return [
            rule
            for rule in self.rules
            if (rule.row in own or not (rule.studies or rule.name in replaced)) and not rule.collects_nothing
        ]

    def settings_for(self, study: str = EVERY_STUDY) -> Settings:
        return self.settings.get(code_key(study), self.settings[EVERY_STUDY])

    def log(self, log: Log, variable: str) -> Log:
        return log.at(sheet="variables", row=self.rows.get(variable), variable=variable)


def parse_map(vmap: VariableMap, log: Log) -> Plan:
    rows = {sheet: vmap.rows(sheet) for sheet in COLUMNS}
    for sheet, frame in vmap.sheets.items():
        validate_sheet(sheet, frame.columns, rows[sheet], log)
    plan = parse_rules(rows["variables"], rows["rules"], log)
    flawed = {name: Variable(name, "nominal") for name in plan.rows if name not in plan.variables}
    plan = replace(plan, settings=parse_settings(rows["settings"], {**flawed, **plan.variables}, log))
    mapped = {code_key(row.get("variable") or "") for row in rows["rules"].values()}
    for name, variable in plan.variables.items():
        if code_key(name) not in mapped and not (variable.formula or variable.rate_of):
            message = f"No rule or formula gives {name!r} a value. Add one, or remove the variable."
            plan.log(log, name).add("unmapped_variable", message, "warning")
    for sheet in ("variables", "rules"):
        if not rows[sheet]:
            log.add("empty_map", f"The {sheet} table has no rows. Add some.", sheet=sheet)
    return plan


def parse_rules(variable_rows: Mapping[int, Row], rule_rows: Mapping[int, Row], log: Log) -> Plan:
    """The variables and these rules, without the checks that need the whole map."""
    variables, flaws = _declared(tuple((number, tuple(row.items())) for number, row in variable_rows.items()))
    reported = {(finding.row, finding.column) for finding in log.found if finding.sheet == "variables"}
    for flaw in flaws:
        if not {(flaw.row, flaw.column), (1, flaw.column)} & reported:
            place = log.at(sheet="variables", row=flaw.row, variable=flaw.name, column=flaw.column)
            place.add(FLAW_CODES.get(flaw.column, "bad_value"), flaw.message)
    places = {name: number for number, row in reversed([*variable_rows.items()]) if (name := row.get("name"))}
    targets: dict[str, Variable | None] = dict.fromkeys(map(code_key, places))
    targets |= {code_key(name): v for name, v in (variables | KEY_VARIABLES).items() if not v.rate_of}
    rules = [rule for n, row in rule_rows.items() if (rule := parse_rule(n, row, targets, log))]
    return _with_recoded_levels(Plan(variables, rules, {EVERY_STUDY: Settings()}, places))


@lru_cache(maxsize=4)
def _declared(
    rows: tuple[tuple[int, tuple[tuple[str, str | None], ...]], ...],
) -> tuple[dict[str, Variable], list[Flaw]]:
    """Cached, since a panel checks one rule after another against the same variables."""
    return declare({number: dict(row) for number, row in rows})


def _with_recoded_levels(plan: Plan) -> Plan:
    """A nominal variable with no levels, which is always recoded, has its recodes' targets as levels."""
    targets: dict[str, dict[str, str] | None] = {}
    for rule in plan.rules:
        if rule.variable.lacks_levels and rule.variable.type == "nominal" and not rule.variable.formula:
            found = targets.setdefault(rule.name, {})
            if rule.recode is None or rule.recode.passes_on:
                targets[rule.name] = None
            elif found is not None:
                found |= {code_key(t): t for t in rule.recode.named_targets if code_key(t) not in found}
    settled = {
        name: replace(plan.variables[name], levels=tuple(dict.fromkeys(as_levels(found.values()))))
        for name, found in targets.items()
        if found
    }
    rules = [
        replace(rule, variable=settled[rule.name]) if rule.name in settled else rule for rule in plan.rules
    ]
    return replace(plan, variables={**plan.variables, **settled}, rules=rules)


def validate_sheet(sheet: str, headers: list[str], rows: Mapping[int, Row], log: Log) -> None:
    """Report what the sheet's pandera schema refuses: headers, empty cells and unknown words."""
    from pandera.errors import SchemaErrors

    def cells(name: str) -> list[str | None]:
        return [plain_word(row.get(name)) if name in CHOICES else row.get(name) for row in rows.values()]

    named = [name for name in headers if not name.startswith(OWN_PREFIX)]
    frame = pl.DataFrame({name: cells(name) for name in named}, schema=dict.fromkeys(named, pl.String))
    try:
        sheet_schema(sheet).validate(frame, lazy=True)
    except SchemaErrors as errors:
        numbers = list(rows)
        for case in errors.failure_cases.iter_rows(named=True):
            number = 1 if case["index"] is None else numbers[case["index"]]
            row = rows.get(number, {})
            place = log.at(sheet=sheet, row=number, variable=row.get("name") or row.get("variable"))
            _report(case["check"], case["column"], case["failure_case"], sheet, place)


def _report(check: str, column: str, value: str, sheet: str, log: Log) -> None:
    if check == "column_in_schema":
        hint = suggestion(value, COLUMNS[sheet])
        message = f"{value!r} is not a column of this table. {hint} Start your own headers with {OWN_PREFIX}."
        log.add("unknown_header", message, column=value)
    elif check == "column_in_dataframe":
        log.add("missing_header", f"The table needs the columns {listing(REQUIRED[sheet])}.", column=value)
    elif check == "not_nullable":
        choices = f" Choose from {listing(CHOICES[column], 20)}." if column in CHOICES else " Fill it in."
        log.add("empty_cell", f"The row has no {column}.{choices}", column=column)
    else:
        log.add(
            "bad_value", f"{value!r} is not a {column}. {suggestion(value, CHOICES[column])}", column=column
        )
