"""Table 1: the participants at their first visit, by study."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from ..cohorts import Cohorts, Status, Variable
from ..cohorts.status import CENSORED
from ..cohorts.table import require_cohorts
from ..figures.printing import p_text
from ..support.display import Summarized, Summary
from ..support.errors import HarmonizeError, as_list, listing, require_known
from .differences import compare_counts, compare_numbers, count_difference, number_difference
from .participants import FEWEST, MOST_LEVELS, first_rows, grouping

SKEWNESS = 1.0
STATISTICS = {
    "variable": pl.String,
    "group": pl.String,
    "level": pl.String,
    "n": pl.Int64,
    **dict.fromkeys(("percent", "mean", "sd", "median", "q1", "q3"), pl.Float64),
}
TESTS = {"variable": pl.String, "test": pl.String, "p_value": pl.Float64, "smd": pl.Float64}


@dataclass(frozen=True, repr=False, eq=False)
class TableOne(Summarized):
    """Baseline characteristics.

    Attributes
    ----------
    table : polars.DataFrame
        As text, laid out for a paper.
    statistics : polars.DataFrame
        The numbers behind it, a row per variable, group and level. An empty group means everyone.
    tests : polars.DataFrame
        For each variable: `test`, `p_value` and `smd`, the largest standardized difference of two groups.
    """

    cohorts: Cohorts
    settings: Mapping[str, Any]
    table: pl.DataFrame
    statistics: pl.DataFrame
    tests: pl.DataFrame
    notes: tuple[str, ...]

    def summary(self) -> Summary:
        title = f"Table 1: participants by {self.settings['by']}"
        return Summary(title, self.notes, {"Characteristics at the first visit": self.table})


@dataclass(frozen=True)
class _Characteristic:
    """One variable's encoded values for everyone, then for each group."""

    variable: Variable
    values: list[np.ndarray]
    missing: list[int]
    skewed: bool

    def counts(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(values.astype(int), minlength=len(self.variable.levels))

    def statistics(self, values: np.ndarray) -> list[dict[str, Any]]:
        """A row for a number, or one for each level of a category."""
        if self.variable.is_category:
            if len(values) < FEWEST:
                return [{"level": str(level)} for level in self.variable.levels]
            counts = zip(self.variable.levels, self.counts(values).tolist(), strict=True)
            return [{"level": str(level), "n": n, "percent": 100 * n / len(values)} for level, n in counts]
        if len(values) < FEWEST:
            return [{"n": len(values)}]
        quartiles = dict(zip(("q1", "median", "q3"), np.percentile(values, [25, 50, 75]), strict=True))
        return [{"n": len(values), "mean": values.mean(), "sd": values.std(ddof=1), **quartiles}]

    def test(self) -> tuple[str | None, float | None, float | None]:
        groups = [values for values in self.values[1:] if len(values) >= FEWEST]
        if len(groups) < 2:
            return None, None, None
        if self.variable.is_number:
            return *compare_numbers(groups, self.skewed), number_difference(groups)
        counts = np.array([self.counts(values) for values in groups])
        return *compare_counts(counts), count_difference(counts)

    def lines(self) -> Iterator[list[str]]:
        """The rows of the printed table, without the test."""
        variable = self.variable
        form = "n (%)" if variable.is_category else "median [IQR]" if self.skewed else "mean (SD)"
        unit = f" ({variable.unit})" if variable.unit else ""
        heading = f"{variable.label or variable.name}{unit}, {form}"
        spread = self.values[0].std() if len(self.values[0]) else 0
        decimals = int(np.clip(1 - np.floor(np.log10(spread or 1)), 0, 10))
        for rows in zip(*map(self.statistics, self.values), strict=True):
            yield [heading, rows[0].get("level", ""), *(self._cell(row, decimals) for row in rows)]
            heading = ""
        if any(self.missing):
            yield [heading, "missing", *(f"{n:,}" for n in self.missing)]

    def _cell(self, row: dict[str, Any], decimals: int) -> str:
        if "percent" in row:
            return f"{row['n']:,} ({row['percent']:.1f})"
        if "mean" not in row:
            return "-"
        form, names = ("{} [{}, {}]", ("median", "q1", "q3")) if self.skewed else ("{} ({})", ("mean", "sd"))
        return form.format(*(f"{row[name]:z,.{decimals}f}" for name in names))


def table_one(
    cohorts: Cohorts,
    variables: Sequence[str] | None = None,
    by: str = "study",
    skewed: Sequence[str] | None = None,
) -> TableOne:
    """Describe and compare the participants of each study, at their first visit.

    Only measured values count: an imputed cell is missing here.

    Parameters
    ----------
    cohorts : Cohorts
    variables : list of str, optional
        By default every number and category, except rates and categories with over 20 levels, and then
        the number of visits and the months of follow-up.
    by : str
        The study, or a category such as the diagnosis.
    skewed : list of str, optional
        The numbers to give as medians and to compare by ranks. By default, those with censored values
        or with a skewness beyond 1 within the groups.

    Examples
    --------
    >>> df = pl.DataFrame({"study": [*"AAABBB"], "age": [70, 72, 74, 74, 76, 78]})
    >>> table_one(Cohorts.from_frame(df)).table.row(0)
    ('age, mean (SD)', '', '74.0 (2.8)', '72.0 (2.0)', '76.0 (2.0)', '0.070', 'Welch t', '2.00')
    """
    require_cohorts(cohorts, "table_one")
    names = _chosen(cohorts, variables, by)
    skewed = None if skewed is None else as_list(skewed)
    require_known(skewed or (), cohorts.variables, "variable")
    rows = first_rows(cohorts)
    labels, group = grouping(cohorts, by)
    members = [np.ones(len(rows), bool), *(group[rows] == k for k in range(len(labels)))]
    described = [_characteristic(cohorts, name, rows, members, skewed) for name in names]
    if variables is None and len(rows) < cohorts.frame.height:
        described += _follow_up(cohorts, members)
    if not described:
        raise HarmonizeError("There is no number or category to describe. Name some in variables=.")

    tests = [(each.variable.name, *each.test()) for each in described]
    statistics = [
        {"variable": each.variable.name, "group": label, **row}
        for each in described
        for label, values in zip([None, *labels], each.values, strict=True)
        for row in each.statistics(values)
    ]
    everyone = "Everyone" if "All" in labels else "All"
    headers = [f"{label} (n={m.sum():,})" for label, m in zip([everyone, *labels], members, strict=True)]
    return TableOne(
        cohorts,
        {"variables": names, "by": by, "skewed": [c.variable.name for c in described if c.skewed]},
        _printed(described, tests, headers),
        pl.DataFrame(statistics, schema=STATISTICS),
        pl.DataFrame(tests, schema=TESTS, orient="row"),
        tuple(_notes(cohorts, names, rows, int((group[rows] < 0).sum()), by)),
    )


def _chosen(cohorts: Cohorts, variables: Sequence[str] | None, by: str) -> list[str]:
    def fits(variable: Variable) -> bool:
        return variable.is_number or (variable.is_category and 0 < len(variable.levels) <= MOST_LEVELS)

    if variables is None:
        usual = [v for v in cohorts.variables.values() if v.is_modelled and not v.rate_of]
        return [v.name for v in usual if fits(v) and v.name != by]
    names = as_list(variables)
    require_known(names, cohorts.variables, "variable")
    if unfit := [name for name in names if not fits(cohorts.variables[name])]:
        raise HarmonizeError(
            f"Table 1 takes numbers, and categories with up to {MOST_LEVELS} levels. "
            f"Recode {listing(unfit)}, or leave it out."
        )
    return names


def _characteristic(
    cohorts: Cohorts, name: str, rows: np.ndarray, members: list[np.ndarray], skewed: list[str] | None
) -> _Characteristic:
    variable, status = _as_described(cohorts, name), cohorts.status[name].gather(rows)
    values = variable.encode(cohorts.frame[name].gather(rows))
    measured = ~np.isnan(values) & (status != Status.IMPUTED.value).to_numpy()
    missing = ~measured & (status != Status.NOT_APPLICABLE.value).to_numpy()
    groups = [values[member & measured] for member in members]
    by_ranks = variable.is_number and (
        status.is_in(CENSORED).any() or _is_skewed(groups[1:]) if skewed is None else name in skewed
    )
    return _Characteristic(variable, groups, [int((member & missing).sum()) for member in members], by_ranks)


def _as_described(cohorts: Cohorts, name: str) -> Variable:
    """A 0/1 code, or a number with a few declared values such as the CDR, is counted like a category."""
    variable, levels = cohorts.variables[name], cohorts.variables[name].levels
    if variable.type == "integer" and not levels and cohorts.frame[name].drop_nulls().n_unique() == 2:
        levels = tuple(cohorts.frame[name].drop_nulls().unique().sort())
    counted = variable.is_number and 0 < len(levels) <= MOST_LEVELS
    return replace(variable, type="ordinal", levels=levels) if counted else variable


def _is_skewed(groups: list[np.ndarray]) -> bool:
    centred = [group - group.mean() for group in groups if len(group) and np.ptp(group) > 0]
    return bool(centred and abs(stats.skew(np.concatenate(centred))) > SKEWNESS)


def _follow_up(cohorts: Cohorts, members: list[np.ndarray]) -> list[_Characteristic]:
    measures = {"Visits": pl.len()}
    if "months" in cohorts.keys:
        measures["Months of follow-up"] = pl.col("months").max() - pl.col("months").min()
    visits = cohorts.frame[cohorts.keys].with_columns(person=cohorts.person_index)
    people = visits.group_by("person").agg(**measures).sort("person")
    described = []
    for name in measures:
        values = Variable(name).encode(people[name])
        missing = [int(np.isnan(values[member]).sum()) for member in members]
        groups = [values[member & ~np.isnan(values)] for member in members]
        described.append(_Characteristic(Variable(name), groups, missing, skewed=True))
    return described


def _printed(described: list[_Characteristic], tests: list[tuple], headers: list[str]) -> pl.DataFrame:
    lines = []
    for each, (_, test, p_value, smd) in zip(described, tests, strict=True):
        result = [p_text(p_value), test or "", "" if smd is None else f"{smd:.2f}"]
        lines += [[*line, *(result if k == 0 else [""] * 3)] for k, line in enumerate(each.lines())]
    return pl.DataFrame(lines, schema=["Characteristic", "Level", *headers, "p", "Test", "SMD"], orient="row")


def _notes(cohorts: Cohorts, names: list[str], rows: np.ndarray, ungrouped: int, by: str) -> Iterator[str]:
    yield (
        "Measured values at each participant's first visit; percentages leave out missing values. "
        "SMD is the largest standardized difference between two groups. "
        f"A dash marks fewer than {FEWEST} values, which are neither shown nor tested."
    )
    if len(rows) < cohorts.frame.height and not {"months", "date"} & set(cohorts.keys):
        yield (
            f"With no dates, visits are taken in the order {listing(cohorts.visits, 5)}."
            if cohorts.visits
            else "The table has no time, so a random row of each participant stands for their first visit."
        )
    if ungrouped:
        yield f"{ungrouped:,} participants with no {by} at their first visit count in the total only."
    if censored := [name for name in names if cohorts.status[name].gather(rows).is_in(CENSORED).any()]:
        yield f"Values beyond a detection limit count as that limit in {listing(censored)}."
