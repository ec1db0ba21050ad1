"""The one pass over a map and its sources, which `check_map` reports on and `harmonize` keeps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from ..cohorts.cells import as_text
from ..cohorts.derived import Derivation, from_rates, full_order
from ..cohorts.lists import code_key
from ..cohorts.status import emptied
from ..cohorts.variable import Variable, kept_variables
from ..joining.inclusion import Flow, carry_adjacent, exclude_visits, sparse_variables
from ..joining.loading import Observer, Options
from ..joining.stacking import Stacked, stack
from ..joining.studies import Studies, Table
from ..joining.study import Joined, join_study
from ..mapping.findings import Log, suggestion
from ..mapping.plan import Plan
from ..support.errors import counted, listing, require_known
from ..support.progress import Progress, tracking
from ..support.threads import thread_count, thread_map
from .plausibility import Plausibility

# Each holds its files in memory while it is joined.
MOST_STUDIES_AT_ONCE = 4


@dataclass(frozen=True)
class Outcome:
    table: Stacked
    variables: dict[str, Variable]
    studies: list[Joined]
    flow: pl.DataFrame


def sets_aside(invalid: str) -> bool:
    require_known([invalid], ("stop", "set_aside"), "choice of invalid named")
    return invalid == "set_aside"


def as_studies(sources: Any) -> Studies:
    return sources if isinstance(sources, Studies) else Studies(sources, keep=False)


def run(
    plan: Plan,
    studies: Studies,
    log: Log,
    set_aside: bool,
    progress: Progress,
    observers: Sequence[Observer] = (),
    before_reading: Callable[[Table], None] | None = None,
) -> Outcome | None:
    """Goes as far as errors allow, so that all of them are found. None if no study could be joined."""
    plausibility = Plausibility()
    cores = thread_count(None)
    together = min(cores, len(studies.names), MOST_STUDIES_AT_ONCE)
    options = Options(set_aside, [plausibility.observe, *observers], cores // together, before_reading)
    # A log per study keeps the findings in one order, whichever study finishes first.
    logs = {name: Log().at(study=name) for name in studies.names}
    with tracking(progress, len(studies.names) + 1, "Harmonizing") as advance:

        def join(name: str) -> Joined | None:
            study = None
            with logs[name].catching("unreadable_source"):
                study = join_study(name, studies.tables(name), plan, logs[name], options, advance)
            advance()
            return study

        joined = [study for study in thread_map(join, studies.names, together) if study]
        plausibility.compare_studies()
        log.found += [finding for own in logs.values() for finding in own.found]
        _check_study_names(plan, studies.names, joined, log)
        outcome = _finish(joined, plan, log, set_aside) if joined else None
        advance()
    return outcome


def _check_study_names(plan: Plan, given: Sequence[str], joined: Sequence[Joined], log: Log) -> None:
    """A map may cover studies that are not at hand; but a slip in a name would let the `*` rules apply."""
    known, shapes = set(map(code_key, given)), set(map(_letters, given))
    inner = {code_key(name) for s in joined if "study" in s.offers for name in s.keys["study"].unique()}
    places = [(name, "rules", rule.row) for rule in plan.rules for name in rule.studies]
    for name, settings in plan.settings.items():
        own = set(settings.rows.values()) - set(plan.settings_for().rows.values())
        places += [(name, "settings", row) for row in sorted(own)]
    for name, sheet, row in places:
        if code_key(name) in known:
            continue
        known.add(code_key(name))
        place = log.at(sheet=sheet, row=row, column="study")
        if code_key(name) in inner:
            place.add("unknown_study", f"{name!r} is within a source. Name the source, and use a where.")
        elif any(_letters(part) in shapes for part in (name, *name.split(","))):
            message = f"No source is called {name!r}. {suggestion(name, given)} Separate names with ';'."
            place.add("unknown_study", message)
        else:
            message = f"No source is given for {name!r}, so its rows of the map are not used."
            place.add("unknown_study", message, "warning")


def _letters(name: str) -> str:
    """What slips of spacing, punctuation and letter order leave as it was."""
    return "".join([*sorted(filter(str.isalpha, name.casefold())), *filter(str.isdigit, name)])


def _finish(joined: list[Joined], plan: Plan, log: Log, set_aside: bool) -> Outcome:
    table, flow, settings = stack(joined, plan.variables, log), Flow(), plan.settings_for()
    for study in joined:
        for origin, reason, count in study.left_out:
            flow.note(study.source, f"{origin}: {reason}", count, "rows")
    flow.count_visits("joined", table.frame)
    variables = dict(plan.variables)
    # Without the variables that have errors, formulas and settings would only repeat those errors.
    if not any(finding.severity == "error" and finding.sheet == "variables" for finding in log.found):
        order, late = full_order(variables), from_rates(variables)
        _derive(table, variables, [name for name in order if name not in late], plan, log, set_aside)
        exclude_visits(table, settings, flow, log)
        _derive(table, variables, [name for name in order if name in late], plan, log, set_aside)
    dropped = set(sparse_variables(table, variables, settings, flow, log))
    kept = [name for name, v in variables.items() if v.role != "helper" and not {name, v.rate_of} & dropped]
    return Outcome(table, kept_variables(variables, kept), joined, flow.table)


def _derive(
    table: Stacked, variables: dict[str, Variable], names: list[str], plan: Plan, log: Log, set_aside: bool
) -> None:
    """Formulas, conditions, carried values and rates, in this order. Categories get their levels."""
    settings, derivation = plan.settings_for(), Derivation(table.frame, table.status)
    for name in names if table.frame.height else ():
        place = plan.log(log, variables[name].rate_of or name)
        with place.catching("bad_formula" if variables[name].formula else "bad_levels"):
            variables[name] = derivation.establish(variables[name])
        if variables[name].formula:
            computed = table.frame[name].is_null() & derivation.frame[name].is_not_null()
            table.rows = table.rows.with_columns(emptied(table.rows[name], computed).alias(name))
        table.frame, table.status = derivation.frame, derivation.status
        if name in settings.carry_adjacent:
            carry_adjacent(table, name, settings, log)
            derivation.put(name, table.frame[name], table.status[name])
        _report_derived(derivation, variables[name], place, set_aside)


def _report_derived(derivation: Derivation, variable: Variable, log: Log, set_aside: bool) -> None:
    name = variable.name
    if (results := derivation.rejected.get(name)) is not None and results.len():
        ending = (
            "They are set aside as invalid."
            if set_aside
            else "Correct the formula, its inputs or the variable."
        )
        log.add(
            "out_of_range",
            f"The formula gives {counted(results.len(), 'value')} that {name!r} cannot take"
            f"{{examples}}. {ending}",
            "warning" if set_aside else "error",
            count=results.len(),
            examples=listing(as_text(results.unique(maintain_order=True).head(5))),
        )
    if count := derivation.blanked.get(name):
        message = f"{counted(count, 'value')} of {name!r} stand where it does not apply, and are removed."
        log.add("not_applicable", message, "warning", column="applies", count=count)
    if variable.rate_of and not derivation.frame[name].count():
        message = f"{name!r} is empty: no participant has two measured visits with a date or months."
        log.add("no_rate", message, "warning", column="rate")
