"""Checking the settings of an evaluation, and listing its conditions."""

from collections.abc import Mapping, Sequence
from itertools import product
from numbers import Real
from typing import Any

import polars as pl

from ..cohorts import Cohorts, Status, ancestors
from ..support.errors import HarmonizeError, as_list, listing, require_count, require_known
from .choosing import FEWEST_PARTICIPANTS, checkable, receiving_studies, require_checkable, usual_variables
from .designs import MECHANISMS, Across, ByMechanism, usual_driver

USUAL_ACROSS_SHARE = 0.25
USUAL_MECHANISM_SHARES = (0.05, 0.1, 0.2, 0.3, 0.4)
OPTIONS = {
    "across": ("studies", "donor_shares", "equal_donors"),
    "mechanism": ("mechanisms", "sizes", "driver"),
}


def require_measured(cohorts: Cohorts) -> None:
    if filled := [column.name for column in cohorts.status if (column == Status.IMPUTED.value).any()]:
        raise HarmonizeError(
            f"{listing(filled)} already hold imputed values, which carry traces of the values to be hidden. "
            "Evaluate the table from before imputation, imputed.cohorts."
        )


def read_design(cohorts: Cohorts, design: str | None, options: Mapping[str, Any]) -> str:
    """The design that was named, or that the options given belong to."""
    given = [name for name, value in options.items() if value is not None and value is not False]
    if design is None:
        scattered = len(cohorts.studies) == 1 or any(name in OPTIONS["mechanism"] for name in given)
        design = "mechanism" if scattered else "across"
    require_known([design], OPTIONS, "design")
    if stray := [name for name in given if name not in OPTIONS[design]]:
        raise HarmonizeError(f"The design {design!r} does not use {listing(stray)}. Leave that out.")
    return design


def read_relations(cohorts: Cohorts, relations: Sequence[Sequence[str]]) -> list[list[str]]:
    pairs = [as_list(pair) for pair in relations]
    for pair in pairs:
        if len(pair) != 2:
            raise HarmonizeError("Give each relation as two variables, such as relations=[('AST', 'ALT')].")
        require_known(pair, cohorts.variables, "variable")
        if not all(cohorts.variables[name].is_number for name in pair):
            raise HarmonizeError(f"The relation of {listing(pair)} has no slope. Choose two numbers.")
        if cohorts.frame[pair].drop_nulls().height < FEWEST_PARTICIPANTS:
            raise HarmonizeError(
                f"{listing(pair)} are hardly ever measured together, so their relation is not known. "
                "Choose another pair."
            )
    return pairs


def read_variables(
    cohorts: Cohorts, variables: Sequence[str] | None, relations: list[list[str]]
) -> list[str]:
    if variables is None:
        related = [name for pair in relations for name in pair if name in checkable(cohorts)]
        variables = [*related, *usual_variables(cohorts)]
    names = as_list(variables)
    if not names:
        raise HarmonizeError(
            f"There is nothing to check. Name a number or category that {FEWEST_PARTICIPANTS} or more "
            "participants have."
        )
    require_checkable(cohorts, names)
    for pair in relations:
        if not set(pair) & set(names):
            raise HarmonizeError(f"Neither of {listing(pair)} is hidden. Add one to variables=.")
    return names


def _or_usual(given: Any, usual: Any) -> list[Any]:
    return as_list(() if given is None else given) or as_list(usual)


def _shares(shares: Any, name: str, usual: Any, whole: bool = True) -> list[float]:
    values = _or_usual(shares, usual)
    if not all(isinstance(v, Real) and (0 < float(v) < 1 or (whole and v == 1)) for v in values):
        raise HarmonizeError(f"{name} is {shares!r}. Give shares between 0 and 1, such as [0.1, 0.25].")
    return sorted(map(float, values))


def plan_across(
    cohorts: Cohorts, names: list[str], hidden_shares: Any, options: Mapping[str, Any]
) -> tuple[list[Across], dict[str, Any]]:
    studies = None if options["studies"] is None else [str(study) for study in as_list(options["studies"])]
    require_known(studies or (), cohorts.studies, "study")
    hidden = _shares(hidden_shares, "hidden_shares", USUAL_ACROSS_SHARE)
    donors = _shares(options["donor_shares"], "donor_shares", 1)
    equal = bool(options["equal_donors"])
    absent = cohorts.missingness.filter(pl.col("share") == 1)
    lacks = absent.group_by("study", maintain_order=True).agg("variable")["variable"].to_list()
    conditions = [
        Across(
            name, study, *shares, equal, [[v for v in lack if v != name] for lack in lacks if name in lack]
        )
        for name in names
        for study in receiving_studies(cohorts, name, studies)
        for shares in product(hidden, donors)
    ]
    if not conditions:
        raise HarmonizeError(
            f"No chosen study has {FEWEST_PARTICIPANTS} participants with a value of {listing(names)}. "
            "Choose other studies, or design='mechanism'."
        )
    used = [study for study in cohorts.studies if any(each.study == study for each in conditions)]
    return conditions, {
        "studies": used,
        "hidden_shares": hidden,
        "donor_shares": donors,
        "equal_donors": equal,
    }


def plan_mechanisms(
    cohorts: Cohorts, names: list[str], hidden_shares: Any, options: Mapping[str, Any]
) -> tuple[list[ByMechanism], dict[str, Any]]:
    mechanisms = [str(name).upper() for name in _or_usual(options["mechanisms"], MECHANISMS)]
    require_known(mechanisms, MECHANISMS, "mechanism")
    hidden = _shares(hidden_shares, "hidden_shares", USUAL_MECHANISM_SHARES, whole=False)
    people = int(cohorts.person_index.max()) + 1
    sizes = _or_usual(options["sizes"], people)
    for size in sizes:
        require_count(size, "sizes", FEWEST_PARTICIPANTS)
        if size > people:
            raise HarmonizeError(f"sizes has {size}, but there are {people} participants. Choose fewer.")
    sizes = sorted(map(int, sizes))
    driver = _driver(cohorts, names, options["driver"]) if "MAR" in mechanisms else None
    conditions = [
        ByMechanism(names, m, share, n, driver) for n, m, share in product(sizes, mechanisms, hidden)
    ]
    return conditions, {"mechanisms": mechanisms, "hidden_shares": hidden, "sizes": sizes, "driver": driver}


def _driver(cohorts: Cohorts, names: list[str], driver: str | None) -> str:
    if driver is None:
        return usual_driver(cohorts, names, checkable(cohorts))
    # A variable that is derived from a hidden one would be hidden with it, and make the gaps MNAR.
    usable = [
        name
        for name, variable in cohorts.variables.items()
        if variable.is_modelled and [name] != names and not ancestors(name, cohorts.variables) & set(names)
    ]
    require_known([driver], usable, "usable driver")
    return driver
