"""One regression on one completed table, by statsmodels."""

import warnings
from contextlib import suppress
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from ..support.errors import HarmonizeError, listing

MODELS = ("auto", "linear", "logistic", "gee", "mixed")
SEPARATED = 1e-7

# Warning filters belong to the process: two fits that overlapped could leave them all switched off.
_one_at_a_time = Lock()


class Design(NamedTuple):
    y: np.ndarray
    x: np.ndarray
    terms: list[str]
    study: np.ndarray
    person: np.ndarray


class Estimates(NamedTuple):
    values: np.ndarray
    variances: np.ndarray
    df: np.ndarray


def fit(design: Design, model: str, binary: bool, by_study: bool, by_person: bool) -> Estimates:
    """The estimates of the formula's own terms.

    A mixed model has a random intercept per person or, where nobody returns, per study. Other models take
    studies as fixed effects, centred so that the intercept is that of the average participant's study.
    """
    # On its first import statsmodels turns its warnings on, which would undo the filter below.
    import statsmodels.api  # noqa: F401

    if not len(design.y):
        raise HarmonizeError("Within each study everyone has the same outcome. Pass adjust=False.")
    y, x, count = design.y, design.x, len(design.terms)
    if model in ("mixed", "gee") and by_person and constant_within(y[:, None], design.person).all():
        raise HarmonizeError(
            f"The outcome never changes within a person, so model={model!r} has no visits to compare. "
            "Choose model='auto', or keep one visit per person with where=."
        )
    groups = design.person if by_person or model != "mixed" else design.study
    if by_study and groups is design.person:
        indicators = design.study[:, None] == np.unique(design.study)[1:]
        x = np.hstack([x, indicators - indicators.mean(axis=0)])
    units = len(np.unique(groups))
    if len(y) <= x.shape[1] or units < 2:
        raise HarmonizeError(
            f"The model has {x.shape[1]} coefficients for {len(y)} rows from {units} participants or studies. "
            "Use fewer terms, more rows or another model."
        )
    # Terms of very different sizes, such as age and its cube, would otherwise upset the optimizers.
    size = np.sqrt((x * x).mean(axis=0)) + 1e-300
    x = x / size
    _refuse_collinear(x, design.terms)
    df = np.full(count, units - 1 if by_person else len(y) - x.shape[1])
    if model == "mixed" and not by_person:
        # A term that is constant within studies, as the intercept is, rests on the studies alone.
        between = constant_within(x, groups)
        if between.sum() >= units:
            raise HarmonizeError(
                f"The terms already tell all {units} studies apart, which leaves nothing for a random intercept. "
                "Drop a term that is constant within studies, or choose model='linear'."
            )
        df[between] = units - between.sum()
    with _one_at_a_time, warnings.catch_warnings(action="ignore"), suppress(np.linalg.LinAlgError):
        result = _regression(y, x, groups, model, binary, by_person)
        values, errors = result.params[:count] / size[:count], result.bse[:count] / size[:count]
        settled = getattr(result, "converged", True) and np.isfinite(errors).all()
        if settled and not (binary and _is_separated(x, result.fittedvalues)):
            return Estimates(values, errors**2, df)
    raise HarmonizeError(
        "The model has no stable solution. With a yes/no outcome, some term or level probably predicts "
        "it perfectly. Merge rare levels, or use fewer terms."
    )


def constant_within(x: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether each column has one value per group."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    return (x == x[first][group]).all(axis=0)


def _regression(
    y: np.ndarray, x: np.ndarray, groups: np.ndarray, model: str, binary: bool, by_person: bool
) -> Any:
    import statsmodels.api as sm

    family = sm.families.Binomial() if binary else sm.families.Gaussian()
    if model == "mixed":
        return sm.MixedLM(y, x, groups).fit(method=["bfgs", "powell"])
    if model == "gee" and by_person:
        return sm.GEE(y, x, groups, family=family, cov_struct=sm.cov_struct.Exchangeable()).fit()
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if by_person or model == "gee" else {}
    return (sm.GLM(y, x, family) if binary else sm.OLS(y, x)).fit(**robust)


def _is_separated(x: np.ndarray, chance: np.ndarray) -> bool:
    """Whether some direction of the terms rests only on rows that are fitted with certainty."""
    open_rows = x[chance * (1 - chance) > SEPARATED]
    return len(open_rows) < len(x) and np.linalg.matrix_rank(open_rows.T @ open_rows) < x.shape[1]


def _refuse_collinear(x: np.ndarray, terms: list[str]) -> None:
    variances, directions = np.linalg.eigh(x.T @ x / len(x))
    involved = abs(directions[:, variances < 1e-12]).sum(axis=1) > 1e-4
    if involved.any():
        named = listing(term for term, tangled in zip(terms, involved, strict=False) if tangled)
        fix = "Drop one of them, or merge empty levels."
        if involved[len(terms) :].any():
            fix = "They do not vary within studies: drop them, or pass adjust=False."
        raise HarmonizeError(f"The data cannot tell the effects of {named} from others in the model. {fix}")
