"""The caller's choices, checked."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from ..cohorts import Cohorts
from ..support.errors import HarmonizeError, as_list, listing, require_count, require_known

METHODS = ("default", "missforest", "mice", "pmm", "pypi_missforest")
MOST_STRATA = 1000


@dataclass(frozen=True)
class Settings:
    method: str = "default"
    groups: list[list[str]] | None = None
    within: str | None = None
    study_as_predictor: bool | None = None
    targets: list[str] | None = None
    predictors: list[str] | None = None
    trees: int | None = None
    sweeps: int | None = None
    seed: int = 0

    @classmethod
    def checked(cls, cohorts: Cohorts, **given: Any) -> "Settings":
        given = asdict(cls()) | given
        require_known([given["method"]], METHODS, "method")
        for name, least in (("trees", 1), ("sweeps", 1), ("seed", 0)):
            if given[name] is not None or name == "seed":
                require_count(given[name], name, least)
                given[name] = int(given[name])
        for role in ("targets", "predictors"):
            if given[role] is not None:
                given[role] = _variables(cohorts, as_list(given[role]), role)
        if given["groups"] is not None:
            given["groups"] = _groups(cohorts, given["groups"])
        if (within := given["within"]) is not None:
            require_known([within], cohorts.frame.columns, "column")
            if (strata := cohorts.frame[within].n_unique()) > min(
                MOST_STRATA, max(2, cohorts.frame.height / 2)
            ):
                raise HarmonizeError(
                    f"Column {within!r} has {strata:,} different values, too many to impute within each. "
                    "Choose a category, such as the study or the diagnosis."
                )
        return cls(**given)


def _variables(cohorts: Cohorts, names: list[str], role: str) -> list[str]:
    keys = ["months"] if role == "predictors" and "months" in cohorts.keys else []
    require_known(names, [*cohorts.variables, *keys], "variable")
    for variable in (cohorts.variables[name] for name in names if name not in keys):
        if not variable.is_modelled:
            kind = f"has the role {variable.role!r}" if variable.role else f"is {variable.type}"
            raise HarmonizeError(
                f"Variable {variable.name!r} {kind}, so it only passes through. "
                f"Leave it out of {role}, or declare it as a number or a category."
            )
    return names


def _groups(cohorts: Cohorts, groups: Any) -> list[list[str]]:
    groups = getattr(groups, "groups", groups)
    if not isinstance(groups, list | tuple) or not all(isinstance(g, list | tuple | set) for g in groups):
        raise HarmonizeError(
            "groups must be the result of rh.relate, or a list of lists of studies such as [['A', 'B'], ['C']]. "
            "To impute within the values of a column, use within=."
        )
    named = [sorted(map(str, group)) for group in groups if group]
    counts = Counter(study for group in named for study in group)
    require_known(counts, cohorts.studies, "study")
    if twice := [study for study, count in counts.items() if count > 1]:
        raise HarmonizeError(f"groups names {listing(twice)} more than once. Put each study in one group.")
    if absent := [study for study in cohorts.studies if study not in counts]:
        raise HarmonizeError(
            f"groups leaves out {listing(absent)}. Put each study in a group, alone if need be."
        )
    return named
