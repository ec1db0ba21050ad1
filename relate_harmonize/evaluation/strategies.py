"""Strategies: named sets of `impute` keywords, as plain values that can be stored and sent to a worker."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ..cohorts import Cohorts
from ..imputation.settings import Settings
from ..support.errors import HarmonizeError, as_list, require_known

Strategies = Mapping[str, Mapping[str, Any]] | Sequence[str]
COMPLETE_CASES = "complete cases"
SET_BY_EVALUATE = ("targets", "seed")


def read_strategies(
    strategies: Strategies | None, cohorts: Cohorts, design: str
) -> dict[str, dict[str, Any]]:
    if strategies is None:
        # A study cannot fill its own whole gap, so there is only a choice when the gaps are scattered.
        stratified = design == "mechanism" and len(cohorts.studies) > 1
        strategies = {"pooled": {}, **({"within study": {"within": "study"}} if stratified else {})}
    if not isinstance(strategies, Mapping):
        strategies = {str(method): {"method": method} for method in as_list(strategies)}
    if not strategies or not all(isinstance(options, Mapping) for options in strategies.values()):
        raise HarmonizeError(
            "Give strategies as a list of methods, or as keywords of rh.impute by name, such as "
            "{'pooled': {}, 'related': {'groups': related}}."
        )
    if COMPLETE_CASES in strategies or "" in strategies:
        raise HarmonizeError(f"A strategy's name cannot be empty or {COMPLETE_CASES!r}. Rename it.")
    return {str(name): _plain(options, cohorts) for name, options in strategies.items()}


def _plain(options: Mapping[str, Any], cohorts: Cohorts) -> dict[str, Any]:
    defaults = asdict(Settings())
    require_known(options, [name for name in defaults if name not in SET_BY_EVALUATE], "strategy keyword")
    checked = asdict(Settings.checked(cohorts, **{**defaults, **options}))
    return {name: checked[name] for name in ("method", *options) if checked[name] is not None}


def for_table(options: Mapping[str, Any], table: Cohorts) -> dict[str, Any]:
    """A strategy's keywords for a trial's table, which may lack some studies."""
    if "groups" not in options:
        return dict(options)
    groups = [[study for study in group if study in table.studies] for group in options["groups"]]
    return {**options, "groups": [group for group in groups if group]}
