"""`pool`: one model on every draw, combined by Rubin's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ..cohorts import Cohorts, Status
from ..imputation import Imputed
from ..support.display import Summarized, Summary
from ..support.errors import HarmonizeError, listing, require_count, require_known
from ..support.progress import Progress, tracking
from ..support.threads import serial_blas
from .model_data import PERSON, STUDY, designs, event_last, levels_in, model_rows, products, shifted
from .model_fitting import MODELS, Design, fit
from .model_formula import Formula
from .model_notes import between_studies, cautions, description, left_out, on_products
from .rubin import combine


@dataclass(frozen=True, repr=False, eq=False)
class Pooled(Summarized):
    """The result of `pool`.

    Attributes
    ----------
    table : polars.DataFrame
        Each term's estimate, standard error, 95% interval, p-value, degrees of freedom and fraction of
        missing information. A logistic model's estimates are log odds ratios.
    notes : list of str
        What was fitted, and what a reader should know of it.
    dropped : list of str
        The studies that gave the model no row.
    """

    cohorts: Cohorts
    settings: Mapping[str, Any]
    table: pl.DataFrame
    notes: list[str]
    dropped: list[str]

    def summary(self) -> Summary:
        return Summary(f"Pooled: {self.settings['formula']}", self.notes, {"Coefficients": self.table})


def pool(
    imputed: Imputed | Cohorts,
    formula: str,
    m: int = 20,
    *,
    model: str = "auto",
    adjust: bool = True,
    where: str | None = None,
    shift: Mapping[str, float] | None = None,
    censored: str | None = None,
    threads: int | None = None,
    progress: Progress = True,
) -> Pooled:
    """Fit a regression to `m` draws and combine the fits, so that intervals allow for what was imputed.

    Parameters
    ----------
    imputed : Imputed, or Cohorts to fit the complete cases
    formula : str
        Such as "y ~ x + z", "y ~ x * sex + I(age**2)" or "I(dx == 'AD') ~ log(abeta)".
    m : int
    model : {"auto", "linear", "logistic", "gee", "mixed"}
        "auto" is logistic for a yes/no outcome, and otherwise linear.
    adjust : bool
        Whether each study gets its own intercept. Repeated visits are always allowed for.
    where : str, optional
        A condition on the rows, such as "age > 70". It is applied to each draw.
    shift : dict of variable to number, optional
        Added to that variable's imputed values, for a sensitivity analysis.
    censored : {"bound", "drop"}, optional
        Needed when the model uses censored values.
    threads : int, optional
    progress : bool or function of (done, total, label)

    Returns
    -------
    Pooled

    Examples
    --------
    >>> import relate_harmonize as rh
    >>> from relate_harmonize.simulate.workloads import missing_confounder
    >>> imputed = rh.impute(rh.Cohorts.from_frame(missing_confounder(seed=0), study="cohort"))
    >>> pool(imputed, "y ~ x + z + w").table["term"].to_list()
    ['Intercept', 'x', 'z', 'w']
    """
    if not isinstance(imputed, Imputed | Cohorts):
        raise HarmonizeError(f"pool takes the result of rh.impute, not a {type(imputed).__name__}.")
    cohorts = imputed.cohorts if isinstance(imputed, Imputed) else imputed
    require_count(m, "m", least=2)
    require_known([model], MODELS, "model")
    require_known([censored or "bound"], ("bound", "drop"), "way to treat censored values")
    if not isinstance(where, str | None):
        raise HarmonizeError("Write where as text, such as 'age > 70'.")
    if shift is not None and not isinstance(shift, Mapping):
        raise HarmonizeError("shift gives an amount for each variable, such as {'z': 0.5}.")
    if shift and not isinstance(imputed, Imputed):
        raise HarmonizeError(
            "shift moves imputed values, and complete cases have none. Pass the result of rh.impute."
        )
    parsed = Formula.parse(formula, cohorts.frame.columns)
    # Faults in the settings show on the best guesses, before the user has waited for the draws.
    first = imputed.filled if isinstance(imputed, Imputed) else cohorts
    _refuse_guesses(cohorts, parsed.names)
    offered = [model_rows(cohorts, first.frame, first.status, parsed.names, where, censored)]
    on_draws = []
    if isinstance(imputed, Imputed):
        shifted(cohorts, first.frame, first.status, shift or {})
        terms = products(cohorts, parsed, where)
        on_draws = [*on_products(imputed, terms), *cautions(imputed, parsed.names)]
        completed = imputed.with_terms(terms).each_draw(m, threads=threads, progress=progress)
        completed = (shifted(cohorts, *draw, shift) if shift else draw for draw in completed)
        offered = [model_rows(cohorts, *draw, parsed.names, where, censored) for draw in completed]
    tables = [table.drop_nulls() for table in offered]
    if any(table.is_empty() for table in tables):
        raise HarmonizeError(
            f"No row{f' where {where}' if where else ''} has all of {listing(parsed.names)}. "
            "Drop a term, loosen the condition, or impute with groups that give each variable a donor."
        )

    matrices = list(designs(cohorts, parsed, tables))
    binary = _is_binary(matrices, model, parsed.outcome[0])
    by_study, by_person = adjust and not parsed.has_study_term, tables[0][PERSON].is_duplicated().any()
    if binary and by_study:
        matrices = [_without_uniform_studies(design) for design in matrices]
    with serial_blas(), tracking(progress, len(matrices), "Fitting") as advance:
        fits = []
        for design in matrices:
            fits.append(fit(design, model, binary, by_study, by_person))
            advance()
    pooled = combine(
        [f.values for f in fits], [f.variances for f in fits], np.min([f.df for f in fits], axis=0)
    )

    uniform = np.setdiff1d(tables[0][STUDY], matrices[0].study).tolist()
    used = tables[0].filter(~pl.col(STUDY).is_in(uniform))
    dropped = sorted(set(offered[0][STUDY]) - set(used[STUDY]))
    notes = [
        description(model, binary, by_study, by_person, used, len(tables)),
        *left_out(cohorts, offered[0], uniform, isinstance(imputed, Imputed)),
        *on_draws,
    ]
    if parsed.has_plain_outcome and (levels := levels_in(cohorts, parsed.outcome[0], tables)):
        measure = "odds are those" if binary else "outcome is the probability"
        notes.insert(1, f"The {measure} of {parsed.outcome[0]} being {event_last(levels)[-1]!r}.")
    if not adjust and (by_person or model != "mixed"):
        notes += between_studies(matrices[0])
    settings = {"formula": formula, "m": len(tables), "model": model, "adjust": adjust, "where": where}
    settings |= {"shift": dict(shift or {}), "censored": censored}
    settings["imputation"] = dict(imputed.settings) if isinstance(imputed, Imputed) else None
    table = pooled.insert_column(0, pl.Series("term", matrices[0].terms))
    return Pooled(cohorts, settings, table, notes, [cohorts.studies[k] for k in dropped])


def _refuse_guesses(cohorts: Cohorts, names: Sequence[str]) -> None:
    if guessed := [name for name in names if (cohorts.status[name] == Status.IMPUTED.value).any()]:
        raise HarmonizeError(
            f"This table holds best guesses of {listing(guessed)}, which a model would take for measurements. "
            "Pass the result of rh.impute itself, so that draws are used."
        )


def _is_binary(matrices: Sequence[Design], model: str, outcome: str) -> bool:
    binary = all(np.isin(design.y, (0, 1)).all() for design in matrices)
    if model == "logistic" and not binary:
        raise HarmonizeError(
            f"A logistic model needs a yes/no outcome, and {outcome!r} has other values than 0 and 1. "
            f"Declare it a category, or compare it with a value: I({outcome} > 1)."
        )
    if model == "mixed" and binary:
        raise HarmonizeError(f"A mixed model needs a number, and {outcome!r} is yes/no. Choose model='gee'.")
    if any(np.ptp(design.y) == 0 for design in matrices):
        raise HarmonizeError(
            f"The outcome {outcome!r} is the same in every row. Keep more rows, or choose another."
        )
    return binary and model != "linear"


def _without_uniform_studies(design: Design) -> Design:
    """A study in which nobody, or everybody, has the outcome says nothing about odds ratios within studies."""
    share = np.bincount(design.study, design.y)[design.study] / np.bincount(design.study)[design.study]
    kept = (share > 0) & (share < 1)
    return Design(design.y[kept], design.x[kept], design.terms, design.study[kept], design.person[kept])
