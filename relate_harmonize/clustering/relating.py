"""`relate`: both stages, from Cohorts to groups."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from ..cohorts import Cohorts
from ..cohorts.table import require_cohorts
from ..support.errors import HarmonizeError, require_count, require_known
from ..support.progress import Advance, Progress, tracking
from ..support.threads import serial_blas, thread_count
from .baseline import MOST_LEVELS, Baseline, take_baseline
from .biswas_ghosh import PublishedTest
from .comparing import Group, MomentTest
from .distance import study_distances, ward_linkage
from .explaining import TOLERANCES, donor_table, group_differences, square_table, stranded, tests_table
from .grouping import Grouping
from .result import Related

USUAL_ALPHA = {"default": 0.01, "published": 0.05}
RESAMPLED_SHARE = 0.8
MOST_STUDIES = 300
MOST_CELLS = 8_000_000
"""Studies times columns squared: the moments then take under 1 GB."""


def relate(
    cohorts: Cohorts,
    *,
    variables: Sequence[str] | None = None,
    test: str = "default",
    alpha: float | None = None,
    tolerance: float = 0.0,
    permutations: int | None = None,
    impute: bool = False,
    max_missing: float = 0.6,
    trees: int = 100,
    resamples: int = 0,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = True,
) -> Related:
    """Group the studies whose participants look like one population at entry.

    A forest orders the studies in a dendrogram, and tests decide which of them merge.

    Parameters
    ----------
    cohorts : Cohorts
    variables : list of str, optional
        What to compare. By default every number and category, except rates and other derived columns.
    test : "default" or "published"
        Means, spreads and correlations, allowing for the choice of groups; or the Biswas-Ghosh test.
    alpha : float, optional
        By default 0.01, the most that one population risks being split. For the published test it is the
        level of each comparison, by default 0.05.
    tolerance : float
        Studies also merge when their largest clear difference is below this, such as 0.2: in standard
        deviations for a mean, as a log ratio for a spread, and as it is for a correlation.
    permutations : int, optional
        Published test only: 0 for the asymptotic p-value. By default 999 when a side has under 30 rows.
    impute : bool
        Published test only: fill a merged group's gaps before it is compared again.
    max_missing : float
        A variable with this share missing in a study, or more, counts as not collected there.
    trees : int
    resamples : int
        Repeat both stages on this many samples of 80% of the participants, for `.stability`.
    seed, threads, progress

    Returns
    -------
    Related

    Examples
    --------
    >>> import polars as pl
    >>> ages = np.tile(np.arange(40.0, 80), 3) + np.repeat([0, 0.5, 30], 40)
    >>> df = pl.DataFrame({"study": np.repeat(["A", "B", "C"], 40), "age": ages})
    >>> relate(Cohorts.from_frame(df), progress=False).groups
    [['A', 'B'], ['C']]
    """
    require_cohorts(cohorts, "relate")
    require_known([test], USUAL_ALPHA, "test")
    settings = _checked(
        variables=[variables] if isinstance(variables, str) else variables,
        test=test,
        alpha=USUAL_ALPHA[test] if alpha is None else alpha,
        tolerance=tolerance,
        permutations=permutations,
        impute=bool(impute),
        max_missing=max_missing,
        trees=trees,
        resamples=resamples,
        seed=seed,
    )
    threads = thread_count(threads)
    _require_size(len(cohorts.studies), 0)
    with tracking(progress, 2 * trees * (1 + resamples), "Relating studies") as advance, serial_blas():
        baseline = take_baseline(cohorts, settings["variables"], max_missing, seed, advance)
        widths = [min(len(v.levels), MOST_LEVELS) if v.type == "nominal" else 1 for v in baseline.variables]
        _require_size(len(cohorts.studies), sum(widths))
        distances = study_distances(baseline, trees, seed, threads, advance)
        linkage, studies = ward_linkage(distances), baseline.studies
        grouping = second_stage(baseline, settings, threads, advance)
        groups = grouping.partition(linkage)
        return Related(
            cohorts=cohorts,
            settings=settings,
            groups=_named(groups, studies),
            distances=square_table(distances, studies),
            linkage=linkage,
            tests=tests_table(grouping.close(groups), studies),
            differences=group_differences(baseline, groups),
            tolerances=_tolerances(cohorts, grouping.looser(groups, linkage), distances, max_missing),
            participants=dict(zip(studies, baseline.sizes.tolist(), strict=True)),
            left_out=baseline.left_out,
            stability=_stability(baseline, settings, threads, advance) if resamples else None,
        )


def second_stage(baseline: Baseline, settings: Mapping[str, Any], threads: int, advance: Advance) -> Grouping:
    """The test that the settings ask for, ready to partition the studies."""
    published = settings["permutations"], settings["impute"], settings["seed"], threads, advance
    test = PublishedTest(baseline, *published) if settings["test"] == "published" else MomentTest(baseline)
    return Grouping(test, settings["alpha"], settings["tolerance"], advance)


def _named(groups: Sequence[Group], studies: Sequence[str]) -> list[list[str]]:
    return [[studies[k] for k in group] for group in groups]


def _tolerances(
    cohorts: Cohorts, partitions: Mapping[float, list[Group]], distances: np.ndarray, max_missing: float
) -> pl.DataFrame:
    rows = []
    for tolerance, partition in partitions.items():
        groups = _named(partition, cohorts.studies)
        rows.append(
            (tolerance, groups, stranded(donor_table(cohorts, groups, distances, max_missing)).height)
        )
    return pl.DataFrame(rows, TOLERANCES, orient="row")


def _stability(
    baseline: Baseline, settings: Mapping[str, Any], threads: int, advance: Advance
) -> pl.DataFrame:
    """How often each two studies share a group. A bootstrap would double the noise that the tests expect."""
    together = np.zeros((len(baseline.studies),) * 2)
    for number in range(settings["resamples"]):
        rng = np.random.default_rng([settings["seed"], number])
        sample = baseline.subsample(np.ceil(RESAMPLED_SHARE * baseline.sizes).astype(int), rng)
        distances = study_distances(sample, settings["trees"], settings["seed"], threads, advance)
        for group in second_stage(sample, settings, threads, advance).partition(ward_linkage(distances)):
            together[np.ix_(group, group)] += 1
    return square_table(together / settings["resamples"], baseline.studies)


def _checked(**settings: Any) -> dict[str, Any]:
    for name, least in {"trees": 1, "resamples": 0, "seed": 0, "permutations": 0}.items():
        if name != "permutations" or settings[name] is not None:
            require_count(settings[name], name, least)
            settings[name] = int(settings[name])
    for name, wanted, holds in (
        ("alpha", "between 0 and 1, such as 0.01", lambda value: 0 < value < 1),
        ("max_missing", "above 0 and at most 1, such as 0.6", lambda value: 0 < value <= 1),
        ("tolerance", "of 0 or more, such as 0.2", lambda value: 0 <= value < np.inf),
    ):
        if not isinstance(settings[name], Real) or not holds(settings[name]):
            raise HarmonizeError(f"{name} is {settings[name]!r}. Give a number {wanted}.")
        settings[name] = float(settings[name])
    if settings["test"] != "published" and (settings["impute"] or settings["permutations"] is not None):
        raise HarmonizeError('impute and permutations belong to the published test. Add test="published".')
    if settings["permutations"] and (settings["permutations"] + 1) * settings["alpha"] <= 1:
        raise HarmonizeError(
            f"With {settings['permutations']} permutations no p-value can fall below alpha, so every study "
            f"would merge. Give at least {int(1 / settings['alpha'])}."
        )
    if settings["variables"] is not None:
        settings["variables"] = list(settings["variables"])
        if not settings["variables"]:
            raise HarmonizeError("variables is empty. Name at least one, or leave it out to compare all.")
    return settings


def _require_size(studies: int, columns: int) -> None:
    if studies < 2:
        raise HarmonizeError(
            "relate compares studies, and this table has only one. Impute it without groups, or name the "
            "column that tells its studies apart with study=."
        )
    if studies > MOST_STUDIES:
        raise HarmonizeError(
            f"The table has {studies:,} studies, and relate takes at most {MOST_STUDIES}. "
            "Check that the study column does not hold participants' ids."
        )
    if studies * columns**2 > MOST_CELLS:
        raise HarmonizeError(
            f"The variables make {columns:,} columns, and with {studies} studies relate takes at most "
            f"{int((MOST_CELLS / studies) ** 0.5):,}. Choose those of your analysis with variables=."
        )
