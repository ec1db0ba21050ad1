"""Whether imputed values separate the diagnoses as well as observed values do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ..cohorts import Cohorts, ancestors
from ..cohorts.table import require_cohorts
from ..imputation import impute
from ..support.display import Summarized, Summary
from ..support.errors import HarmonizeError, as_list, listing, require_count, require_known
from ..support.progress import Progress
from .distributions import DESCRIPTION, SOURCE, describe, sources
from .participants import FEWEST, MOST_LEVELS, first_rows, grouping
from .rubin import combine

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CONTRASTS = {
    **SOURCE,
    **dict.fromkeys(("first", "second"), pl.String),
    **dict.fromkeys(("difference", "p_value", "cohens_d", "ci_low", "ci_high"), pl.Float64),
}


@dataclass(frozen=True, repr=False, eq=False)
class GroupComparison(Summarized):
    """Observed and imputed values by group.

    Attributes
    ----------
    table : polars.DataFrame
        Size, mean, SD and percentiles, for each variable, source and level.
    contrasts : polars.DataFrame
        For each two levels: the first's mean less the second's, its t-test, and Cohen's d with a 95%
        interval.
    """

    cohorts: Cohorts
    settings: Mapping[str, Any]
    table: pl.DataFrame
    contrasts: pl.DataFrame

    def summary(self) -> Summary:
        by, m = self.settings["by"], self.settings["m"]
        note = (
            f"Values were imputed without {by}, so that the comparison is not circular; this shrinks the "
            f"imputed differences by whatever only {by} could have told. Each participant counts once per "
            f"source, at their first such visit. Imputed figures are pooled over {m} draws."
        )
        tables = {"Values": self.table.drop("p5", "p95"), "Differences": self.contrasts}
        return Summary(f"Observed and imputed values by {by}", [note], tables)

    def figures(self) -> dict[str, Figure]:
        """The figures, by title."""
        from ..figures.distributions import box_plots

        boxes, by = self.table.drop_nulls().rename({"variable": "panel"}), self.settings["by"]
        title = f"Observed and imputed values by {by}: median, quartiles, and 5th and 95th percentiles"
        return {title: box_plots(boxes, by)} if boxes.height else {}


def compare_groups(
    cohorts: Cohorts,
    variables: Sequence[str],
    by: str,
    m: int = 20,
    progress: Progress = True,
    **imputing: Any,
) -> GroupComparison:
    """Impute without a grouping, such as the diagnosis, and see whether the values still reflect it.

    Parameters
    ----------
    cohorts : Cohorts
        The table before imputation.
    variables : list of str
        Numbers that have gaps.
    by : str
        The grouping. Neither it nor anything derived from it predicts.
    m : int
        The number of draws.
    **imputing
        Keywords of `impute`, such as `groups` or `seed`.

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> df = pl.DataFrame({"study": [*"AB"] * 100, "x": x, "dx": np.where(x > 0, "CN", "MCI")})
    >>> df = df.with_columns(score=pl.when(study="A").then(x + noise / 3))
    >>> compared = compare_groups(Cohorts.from_frame(df), ["score"], by="dx", m=5)
    >>> compared.contrasts.select("source", pl.col("cohens_d") > 1).rows()
    [('observed', True), ('imputed', True)]
    """
    require_cohorts(cohorts, "compare_groups")
    require_count(m, "m", 2)
    names = as_list(variables)
    require_known(names, [v.name for v in cohorts.variables.values() if v.is_number], "number variable")
    levels, group = grouping(cohorts, by)
    if len(levels) > MOST_LEVELS:
        raise HarmonizeError(f"{by!r} has {len(levels)} levels. Choose a grouping of up to {MOST_LEVELS}.")
    imputed = impute(_blinded(cohorts, by, names, imputing), targets=names, progress=progress, **imputing)
    draws = imputed.draws(m, progress=progress)
    described, contrasts = [], []
    for name in names:
        values = np.array([cohorts.variables[name].encode(draw[name]) for draw in draws])
        for source, cells in sources(imputed, name).items():
            rows = first_rows(cohorts, cells & (group >= 0) & ~np.isnan(values).any(axis=0))
            samples = {level: values[:, rows[group[rows] == k]] for k, level in enumerate(levels)}
            labels = {"variable": name, "source": source}
            described += [{**labels, "level": level, **describe(each)} for level, each in samples.items()]
            contrasts += [labels | contrast for contrast in _contrasts(samples)]
    return GroupComparison(
        cohorts,
        {"variables": names, "by": by, "m": int(m), "imputation": imputed.settings},
        pl.DataFrame(described, schema=SOURCE | {"level": pl.String} | DESCRIPTION),
        pl.DataFrame(contrasts, schema=CONTRASTS),
    )


def _blinded(cohorts: Cohorts, by: str, names: list[str], imputing: Mapping[str, Any]) -> Cohorts:
    """The table with the grouping, and all that is derived from it, barred from predicting."""
    barred = {name for name in cohorts.variables if by in {name, *ancestors(name, cohorts.variables)}}
    asked = {*names, imputing.get("within"), *as_list(imputing.get("predictors") or ())}
    if clash := sorted(barred & asked):
        raise HarmonizeError(
            f"Using {listing(clash)} would make the comparison by {by!r} circular. Leave it out."
        )
    carried = {name: replace(cohorts.variables[name], role="carry") for name in barred}
    return replace(cohorts, variables={**cohorts.variables, **carried})


def _contrasts(samples: Mapping[str, np.ndarray]) -> Iterator[dict[str, Any]]:
    """Student's t-test and Cohen's d for each two levels. Observed values are the same in every draw."""
    usable = {level: sample for level, sample in samples.items() if sample.shape[1] >= FEWEST}
    for (first, a), (second, b) in combinations(usable.items(), 2):
        sizes = a.shape[1], b.shape[1]
        df, scale = sum(sizes) - 2, 1 / sizes[0] + 1 / sizes[1]
        variance = (a.var(axis=1) * sizes[0] + b.var(axis=1) * sizes[1]) / df
        if (variance > 0).all():
            gaps = a.mean(axis=1) - b.mean(axis=1)
            d = gaps / np.sqrt(variance)
            test = combine(gaps, variance * scale, df).select("p_value", difference="estimate")
            effect = combine(d, scale + d**2 / (2 * sum(sizes)), df).select(
                "ci_low", "ci_high", cohens_d="estimate"
            )
            yield {"first": first, "second": second, **test.row(0, named=True), **effect.row(0, named=True)}
