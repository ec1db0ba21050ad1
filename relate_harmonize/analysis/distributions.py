"""The distribution of each variable's imputed values beside that of its observed ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ..cohorts import Cohorts, Status, Variable
from ..imputation import Imputed
from ..support.display import Summarized, Summary
from ..support.errors import HarmonizeError, as_list, require_known
from ..support.progress import Progress
from .participants import FEWEST, MOST_LEVELS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BINS = 20
PERCENTILES = {"p5": 5, "q1": 25, "median": 50, "q3": 75, "p95": 95}
DESCRIPTION = {"n": pl.Int64, **dict.fromkeys(("mean", "sd", *PERCENTILES), pl.Float64)}
SOURCE = {"variable": pl.String, "source": pl.String}
SHARES = {**SOURCE, "level": pl.String, **dict.fromkeys(("low", "high", "share"), pl.Float64)}

MANY_CELLS = 50_000


@dataclass(frozen=True, repr=False, eq=False)
class Distributions(Summarized):
    """Observed against imputed values: `table` describes them, and `shares` holds their histograms."""

    cohorts: Cohorts
    settings: Mapping[str, Any]
    table: pl.DataFrame
    shares: pl.DataFrame

    def summary(self) -> Summary:
        note = (
            f"Imputed values are from {self.settings['m']} draws. They may rightly differ from the observed "
            "ones where the participants with gaps differ from the others."
        )
        return Summary("Observed and imputed values", [note], {"Values": self.table.drop("p5", "p95")})

    def figures(self) -> dict[str, Figure]:
        """The figures, by title; none when nothing was imputed."""
        from ..figures.distributions import histograms

        if self.shares.is_empty():
            return {}
        return {"Observed and imputed values": histograms(self.shares.rename({"variable": "panel"}))}


def compare_distributions(
    imputed: Imputed, variables: Sequence[str] | None = None, m: int | None = None, progress: Progress = True
) -> Distributions:
    """Compare imputed with observed values, from draws: best guesses would look too narrow.

    Parameters
    ----------
    imputed : Imputed
    variables : list of str, optional
        By default all that were imputed, except rates, with the most imputed first.
    m : int, optional
        The number of draws: by default 5, or 2 for a table of 50,000 cells or more.

    Examples
    --------
    >>> import relate_harmonize as rh
    >>> df = pl.DataFrame({"x": range(60), "y": [*range(50), *[None] * 10]})
    >>> imputed = rh.impute(rh.Cohorts.from_frame(df))
    >>> compare_distributions(imputed, m=2).table.select("variable", "source", "n").rows()
    [('y', 'observed', 50), ('y', 'imputed', 10)]
    """
    require_imputed(imputed, "compare_distributions")
    cohorts = imputed.cohorts
    usable = [name for name, variable in cohorts.variables.items() if variable.is_modelled]
    if variables is None:
        counts = {name: int(sources(imputed, name)["imputed"].sum()) for name in usable}
        filled = [name for name in usable if counts[name] and not cohorts.variables[name].rate_of]
        variables = sorted(filled, key=lambda name: -counts[name])
    names = as_list(variables)
    require_known(names, usable, "imputable variable")
    if m is None:
        m = 5 if imputed.best_guess.height * imputed.best_guess.width < MANY_CELLS else 2
    draws = imputed.draws(m, progress=progress) if names else []
    described, shares = [], list[dict[str, Any]]()
    for name in names:
        variable = cohorts.variables[name]
        values = np.array([variable.encode(draw[name]) for draw in draws])
        samples = {source: values[:, cells] for source, cells in sources(imputed, name).items()}
        for source, sample in samples.items():
            summary = describe(sample) if variable.is_number else {"n": sample.shape[1]}
            described.append({"variable": name, "source": source, **summary})
        shares += _shares(variable, samples)
    table = pl.DataFrame(described, schema=SOURCE | DESCRIPTION)
    return Distributions(
        cohorts, {"variables": names, "m": int(m)}, table, pl.DataFrame(shares, schema=SHARES)
    )


def require_imputed(value: object, caller: str) -> None:
    if not isinstance(value, Imputed):
        raise HarmonizeError(f"{caller} takes the result of rh.impute(...), not a {type(value).__name__}.")


def sources(imputed: Imputed, name: str) -> dict[str, np.ndarray]:
    """Row masks for the observed and for the imputed cells of a variable."""
    filled = (imputed.status[name] == Status.IMPUTED.value).to_numpy()
    return {"observed": imputed.cohorts.frame[name].is_not_null().to_numpy() & ~filled, "imputed": filled}


def describe(sample: np.ndarray) -> dict[str, Any]:
    """The size, mean, SD and percentiles of values that have a row per draw."""
    if (~np.isnan(sample)).sum(axis=1).min() < FEWEST:
        return {"n": sample.shape[1]}
    percentiles = np.nanpercentile(sample, list(PERCENTILES.values()))
    sd = np.sqrt(np.nanvar(sample, axis=1, ddof=1).mean())
    moments = {"n": sample.shape[1], "mean": np.nanmean(sample), "sd": sd}
    return moments | dict(zip(PERCENTILES, percentiles, strict=True))


def _shares(variable: Variable, samples: Mapping[str, np.ndarray]) -> Iterator[dict[str, Any]]:
    pooled = {source: sample[~np.isnan(sample)] for source, sample in samples.items()}
    if samples["observed"].shape[1] < FEWEST or len(variable.levels) > MOST_LEVELS:
        return
    if variable.levels:
        codes = np.arange(len(variable.levels)) if variable.is_category else np.array(variable.levels)
        bins: list[dict[str, Any]] = [{"level": str(level)} for level in variable.levels]
        counts = {source: (values[:, None] == codes).sum(axis=0) for source, values in pooled.items()}
    else:
        edges = _edges(np.concatenate(list(pooled.values())), variable.type == "integer")
        bins = [{"low": low, "high": high} for low, high in pairwise(edges)]
        counts = {s: np.histogram(values.clip(edges[0], edges[-1]), edges)[0] for s, values in pooled.items()}
    for source, values in pooled.items():
        for where, count in zip(bins, counts[source], strict=True):
            if len(values):
                yield {"variable": variable.name, "source": source, **where, "share": count / len(values)}


def _edges(values: np.ndarray, whole: bool) -> np.ndarray:
    """Bins whose outer two take in the extremes. Each spans equally many whole numbers, or it would comb."""
    low, high = np.percentile(values, [0.5, 99.5])
    if not whole:
        return np.histogram_bin_edges([low, high], BINS)
    width = np.ceil((high - low + 1) / BINS)
    return np.arange(np.floor(low) - 0.5, high + width, width)
