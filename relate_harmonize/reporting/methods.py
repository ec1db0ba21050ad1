"""A methods paragraph, written from the settings that each result keeps."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .. import __version__
from ..analysis import GroupComparison, Pooled, ShiftSensitivity, StrategyComparison, TableOne
from ..clustering import Related
from ..cohorts import Cohorts, Step
from ..evaluation import Evaluation
from ..imputation import Imputed

Settings = Mapping[str, Any]

IMPUTERS = {
    "default": (
        "regression within studies combined with random forests, using only variables that both the donors "
        "and the receiving study collected, and each participant's other visits where there were any"
    ),
    "missforest": "missForest (Stekhoven and Bühlmann, 2012)",
    "pypi_missforest": "the Python package missforest",
    "mice": "chained equations with random-forest donors",
    "pmm": "chained equations with predictive mean matching",
}


def describe_methods(steps: Sequence[Step], results: Sequence[object]) -> list[str]:
    """A paragraph on the data, and one on the analyses. What was done twice is said once."""
    cohorts = next((result for result in results if isinstance(result, Cohorts)), None)
    data = [
        f"The data were processed with relate-harmonize {__version__}.",
        *(sentence for step in steps for sentence in _on_step(step)),
        *([_on_size(cohorts)] if cohorts else []),
    ]
    analyses = [sentence for result in results for sentence in _on_result(result)]
    return [" ".join(dict.fromkeys(paragraph)) for paragraph in (data, analyses) if paragraph]


def _series(items: Sequence[object], form: str = "{}") -> str:
    *first, last = (form.format(item) for item in items)
    return f"{', '.join(first)} and {last}" if first else last


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or f'{one}s'}"


def _on_size(cohorts: Cohorts) -> str:
    people = _count(int(cohorts.person_index.max()) + 1, "participant")
    studies = _count(len(cohorts.studies), "study", "studies")
    visits = f"{_count(cohorts.frame.height, 'visit')} of " if "participant" in cohorts.keys else ""
    return f"The final table held {visits}{people} from {studies}."


def _on_step(step: Step) -> Iterator[str]:
    settings = step.settings
    if step.name == "harmonize":
        yield (
            "Each study's variables were recoded to a common schema by the map given below, validated "
            "against it, and joined in long format, with one row per visit."
        )
    elif step.name == "centre_batches":
        moved = "shifted" if settings["method"] == "shift" else "rescaled"
        yield (
            f"The values of each {_series(settings['batch'])} were {moved} so that the median of its "
            "controls equalled the grand median of the reference controls; values that this made "
            "impossible were set aside."
        )
    elif step.name == "drop_sparse":
        yield (
            f"Variables with more than {settings['max_variable_missing']:.0%} of values missing were "
            f"dropped, and then rows with more than {settings['max_row_missing']:.0%}."
        )
    elif step.name == "filter":
        yield f"A selection kept {settings['rows_after']:,} of {settings['rows_before']:,} rows."
    elif step.name == "impute":
        yield f"{_on_imputation(settings)} The table holds one best guess for each."


def _on_imputation(settings: Settings) -> str:
    scopes = [f"each of {_count(len(settings['groups']), 'group')} of studies"] if settings["groups"] else []
    scopes += [f"each {settings['within']}"] if settings["within"] else []
    scope = f"separately in {_series(scopes)}" if scopes else "with all studies pooled"
    subject = f"values of {_series(settings['targets'])}" if settings["targets"] else "values"
    return f"Missing {subject} were imputed {scope}, by {IMPUTERS[settings['method']]}."


def _on_result(result: object) -> Iterator[str]:
    settings = getattr(result, "settings", {})
    if isinstance(result, TableOne) and (tests := sorted(set(result.tests["test"].drop_nulls()))):
        yield (
            f"Participants were compared by {settings['by']} at their first visit, with standardized "
            f"differences and these tests: {'; '.join(tests)}."
        )
    elif isinstance(result, Related):
        yield from _on_relating(settings, len(result.groups))
    elif isinstance(result, Imputed):
        yield _on_imputation(settings)
    elif isinstance(result, Evaluation):
        yield from _on_evaluation(settings)
    elif isinstance(result, GroupComparison):
        yield (
            f"Values of {_series(settings['variables'])} were also imputed without {settings['by']}, and "
            "observed and imputed values were compared between its levels by t-tests and Cohen's d, pooled "
            f"over {settings['m']} draws."
        )
    elif isinstance(result, Pooled | StrategyComparison | ShiftSensitivity):
        yield from _on_model(result, settings)
        if isinstance(result, Pooled):
            yield f"It was a {result.notes[0][0].lower()}{result.notes[0][1:]}"


def _on_relating(settings: Settings, groups: int) -> Iterator[str]:
    test = (
        f"the Biswas-Ghosh test, each at a level of {settings['alpha']:g}"
        if settings["test"] == "published"
        else f"tests of means, spreads and correlations, at an overall level of {settings['alpha']:g}"
    )
    tolerance = f", ignoring differences below {settings['tolerance']:g}" if settings["tolerance"] else ""
    found = len(settings["found_groups"]) if "found_groups" in settings else groups
    yield (
        f"Studies were ordered by Ward clustering of random-forest distances ({settings['trees']} trees) and "
        f"merged along the dendrogram by {test}{tolerance}, which gave {_count(found, 'group')}."
    )
    if "found_groups" in settings:
        yield f"These were then rearranged by hand into {_count(groups, 'group')}."


def _on_evaluation(settings: Settings) -> Iterator[str]:
    names, shares = _series(settings["variables"]), _series(settings["hidden_shares"], "{:.0%}")
    repeats = _count(settings["replicates"], "replicate")
    if settings["design"] == "across":
        yield (
            f"To check the imputation, each of {names} was hidden in {shares} of one study's participants, "
            "and imputed from the other studies that measured it and from the rest of the same study "
            f"({repeats})."
        )
    else:
        yield (
            f"To check the imputation, {shares} of the known values of {names} were hidden under "
            f"{_series(settings['mechanisms'])}, in {_series(settings['sizes'], '{:,}')} participants, and "
            f"imputed ({repeats})."
        )
    yield (
        "Everything derived from a hidden value was hidden with it. Intervals for the errors came from a "
        "jackknife over blocks of participants, plus the variation between replicates."
    )


def _on_model(result: object, settings: Settings) -> Iterator[str]:
    model, imputation = f"The model {settings['formula']}", settings["imputation"]
    rubin = "combined by Rubin's rules, with Barnard-Rubin degrees of freedom"
    if imputation is None:
        yield f"{model} was fitted to the complete cases."
    elif isinstance(result, StrategyComparison):
        yield (
            f"{model} was fitted to {settings['m']} draws under each strategy ({_series(list(imputation))}), "
            f"{rubin}, and compared with the complete cases where there were enough."
        )
    else:
        yield _on_imputation(imputation)
        if imputation["method"].endswith("missforest"):
            yield f"As that gives no draws, those for analysis came from {IMPUTERS['default']}."
        yield f"{model} was fitted to {settings['m']} draws, and the fits were {rubin}."
        if isinstance(result, ShiftSensitivity):
            amounts = _series([shift for shift in settings["shift"] if shift] or [0], "{:g}")
            yield f"As a sensitivity analysis, the imputed {settings['variable']} was shifted by {amounts}."
        elif settings["shift"]:
            shifts = [f"{name} by {amount:g}" for name, amount in settings["shift"].items()]
            yield f"Imputed values were shifted: {_series(shifts)}."
