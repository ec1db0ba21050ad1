"""`impute`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import polars as pl

from ..cohorts import Cohorts, Status
from ..cohorts.table import require_cohorts
from ..support.errors import HarmonizeError
from ..support.progress import Progress
from ..support.threads import serial_blas, thread_count
from . import study_aware
from .expectations import Scores, error_table
from .problem import Problem
from .result import Imputed
from .settings import Settings


def impute(
    cohorts: Cohorts,
    groups: Any = None,
    *,
    method: str = "default",
    within: str | None = None,
    study_as_predictor: bool | None = None,
    targets: Sequence[str] | None = None,
    predictors: Sequence[str] | None = None,
    trees: int | None = None,
    sweeps: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = True,
) -> Imputed:
    """Fill what a study never measured, and the scattered gaps in what it did.

    Parameters
    ----------
    cohorts : Cohorts
    groups : the result of `relate`, or a list of lists of studies, optional
        Donors come only from a study's own group. By default all studies are pooled.
    method : {"default", "missforest", "mice", "pmm", "pypi_missforest"}
        The default is aware of studies and participants. The others are the published missForest, chained
        equations with forest donors or with predictive mean matching, and the PyPI package.
    within : str, optional
        Impute separately for each value of this column, such as "study".
    study_as_predictor : bool, optional
        The default method gives each study its own level unless this is False. The others see the study
        only if it is True.
    targets, predictors : list of str, optional
        The variables to fill, and those to fill them from. By default, all numbers and categories.
    trees, sweeps : int, optional
        Trees per forest and passes over the variables, where the method's own do not suit.
    seed : int
    threads : int, optional
        All cores by default. The result does not depend on it.
    progress : bool or function of (done, total, label)

    Returns
    -------
    Imputed

    Examples
    --------
    >>> from relate_harmonize.simulate.workloads import missing_confounder
    >>> imputed = impute(Cohorts.from_frame(missing_confounder(seed=0), study="cohort"))
    >>> imputed.best_guess["z"].null_count()
    0
    >>> imputed.errors["study"].to_list()
    ['4', '5', '6']
    """
    require_cohorts(cohorts, "impute")
    threads = thread_count(threads)
    settings = Settings.checked(
        cohorts,
        method=method,
        groups=groups,
        within=within,
        study_as_predictor=study_as_predictor,
        targets=targets,
        predictors=predictors,
        trees=trees,
        sweeps=sweeps,
        seed=seed,
    )
    if cohorts.status.select(pl.any_horizontal(pl.all() == Status.IMPUTED.value).any()).item():
        raise HarmonizeError(
            "This table holds imputed values, which a second imputation would take for measurements. "
            "Impute the original table, imputed.cohorts."
        )
    problem, scores = Problem(cohorts, settings), Scores()
    with serial_blas():
        if method == "default":
            fills, scores = study_aware.best_guesses(problem, threads, progress)
        else:
            from . import comparators

            fills = comparators.best_guesses(problem.blocks, settings, threads, progress)
        plan = error_table(problem, scores)
    return Imputed(cohorts, asdict(settings), *problem.finish(problem.gather(fills)), plan)
