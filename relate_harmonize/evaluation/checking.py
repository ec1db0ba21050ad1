"""`evaluate`: hide known values, impute them, and score the result."""

from collections.abc import Sequence
from itertools import product
from typing import Any, Literal

import numpy as np

from ..cohorts import Cohorts
from ..cohorts.table import require_cohorts
from ..support.errors import HarmonizeError, require_count
from ..support.progress import Progress
from . import planning
from .choosing import gap_counts
from .recommending import on_mnar, on_scattered_gaps, recommendation, verdicts
from .replicates import Experiment
from .result import Evaluation
from .strategies import Strategies, read_strategies
from .tables import CONDITIONS, Tables

MOST_TRIALS = 1_000_000


def evaluate(
    cohorts: Cohorts,
    variables: Sequence[str] | None = None,
    *,
    design: Literal["across", "mechanism"] | None = None,
    strategies: Strategies | None = None,
    hidden_shares: float | Sequence[float] | None = None,
    studies: Sequence[str] | None = None,
    donor_shares: float | Sequence[float] | None = None,
    equal_donors: bool = False,
    mechanisms: Sequence[str] | None = None,
    sizes: int | Sequence[int] | None = None,
    driver: str | None = None,
    relations: Sequence[Sequence[str]] = (),
    replicates: int = 4,
    draws: int = 3,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = True,
) -> Evaluation:
    """Hide known values, impute them, and say which strategy to use and what not to impute.

    Parameters
    ----------
    cohorts : Cohorts
        The table before imputation.
    variables : list of str, optional
        What to hide. By default, up to ten of the variables with the most gaps.
    design : {"across", "mechanism"}, optional
        "across" hides a variable in part of one study, and imputes it from the other studies and, for
        comparison, from the rest of the same study. "mechanism" hides scattered cells; it is the default
        when there is one study, or when one of its options is given.
    strategies : list of str, or dict, optional
        Methods, or keywords of `impute` by name: `{"pooled": {}, "related": {"groups": related}}`.
    hidden_shares : float or list of float, optional
        Of a study's participants (across, 0.25 by default), or of the cells (mechanism, 0.05 to 0.4).
    studies : list of str, optional
        Across: where to hide. By default up to four studies per variable, from smallest to largest.
    donor_shares : float or list of float, optional
        Across: the share of the available donor participants to learn from; all by default.
    equal_donors : bool
        Across: take as many donors from the other studies as from the same study.
    mechanisms : list of {"MCAR", "MAR", "MNAR"}, optional
    sizes : int or list of int, optional
        Mechanism: numbers of participants to sample; all by default.
    driver : str, optional
        Mechanism: the variable whose high values make others go missing under MAR.
    relations : list of (outcome, predictor)
        Pairs of numbers whose regression slope should survive imputation.
    replicates : int
    draws : int
        Draws per imputation, for bias, spread, coverage and relations. 0 skips those, and is faster.
    seed, threads, progress
        Replicates run through joblib: on threads, or on the backend that `joblib.parallel_config` names.

    Examples
    --------
    >>> import polars as pl
    >>> x, noise, other = np.random.default_rng(0).normal(size=(3, 400))
    >>> df = pl.DataFrame({"study": ["A", "B"] * 200, "x": x, "y": x + 0.3 * noise, "z": other})
    >>> checked = evaluate(Cohorts.from_frame(df), ["y", "z"], draws=0, progress=False)
    >>> checked.verdicts.select("variable", "verdict").rows()
    [('y', 'impute'), ('z', 'do not impute')]
    """
    require_cohorts(cohorts, "evaluate")
    planning.require_measured(cohorts)
    options = {"studies": studies, "donor_shares": donor_shares, "equal_donors": equal_donors}
    options |= {"mechanisms": mechanisms, "sizes": sizes, "driver": driver}
    chosen = planning.read_design(cohorts, design, options)
    pairs = planning.read_relations(cohorts, relations)
    names = planning.read_variables(cohorts, variables, pairs)
    plan = planning.plan_across if chosen == "across" else planning.plan_mechanisms
    conditions, planned = plan(cohorts, names, hidden_shares, options)
    settings = {"design": chosen, "variables": names, **planned, "relations": pairs}
    settings |= {"strategies": read_strategies(strategies, cohorts, chosen)}
    settings |= _counts(len(conditions), replicates, draws, seed, pairs)

    experiment = Experiment.prepare(cohorts, settings)
    tallies = experiment.tally(list(product(conditions, range(replicates))), threads, progress)
    with np.errstate(divide="ignore", invalid="ignore"):
        return _conclude(cohorts, settings, Tables(experiment, tallies))


def _counts(conditions: int, replicates: int, draws: int, seed: int, relations: list) -> dict[str, int]:
    require_count(replicates, "replicates")
    require_count(seed, "seed", 0)
    if draws != 0 or relations:
        require_count(draws, "draws", 2)
    if conditions * replicates > MOST_TRIALS:
        raise HarmonizeError(
            f"{conditions:,} conditions times {replicates:,} replicates exceed {MOST_TRIALS:,} trials. "
            "Choose fewer."
        )
    return {"replicates": int(replicates), "draws": int(draws), "seed": int(seed)}


def _conclude(cohorts: Cohorts, settings: dict[str, Any], tables: Tables) -> Evaluation:
    if not tables.errors:
        raise HarmonizeError("Hiding everyone leaves no donors. Choose hidden_shares below 1.")
    overall = tables.ranks()
    best = overall["strategy"][0]
    judged = verdicts(tables, best, settings)
    wanted = [*settings["variables"], *(name for name, gaps in gap_counts(cohorts).items() if gaps)]
    unchecked = [name for name in dict.fromkeys(wanted) if name not in judged["variable"]]
    caveat = on_scattered_gaps(cohorts, judged) if settings["design"] == "across" else on_mnar(tables, best)
    advice = (*recommendation(overall, judged, unchecked, settings), *caveat)
    ranks = tables.ranks(CONDITIONS)
    return Evaluation(cohorts, settings, advice, judged, overall, ranks, tables.metrics(), tables.relations())
