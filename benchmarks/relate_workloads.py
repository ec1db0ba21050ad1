"""Simulated tables with known populations, beyond the ten cohorts of the relate paper."""

from collections.abc import Callable

import numpy as np
import polars as pl

from relate_harmonize import Cohorts
from relate_harmonize.simulate.workloads import CASES, SIZES, memory_cohorts, ten_cohorts

NOMINAL = ["x14", "x15"]
Workload = tuple[Cohorts, list[int]]


def paper_table(case: int, scenario: int, seed: int, sizes: list[int] | None = None) -> Workload:
    table, populations = ten_cohorts(case, scenario, seed, sizes)
    return Cohorts.from_frame(table, study="cohort", categorical=NOMINAL), populations


def many_cohorts(
    case: int, scenario: int, seed: int, size: int | None = None, doubled: bool = False
) -> Workload:
    """69 cohorts of 100 or more, from seven of the paper's tables. `doubled` gives 30 variables."""
    rng, parts = np.random.default_rng(seed), []
    for part in range(7):
        sizes = [size] * 10 if size else rng.choice(SIZES[2:], 10).tolist()
        table = pl.from_pandas(ten_cohorts(case, scenario, 14 * seed + part, sizes)[0])
        if doubled:
            more = pl.from_pandas(ten_cohorts(case, scenario, 14 * seed + 7 + part, sizes)[0]).drop("cohort")
            table = table.hstack(more.rename(lambda name: f"{name}b"))
        parts.append(table.with_columns(pl.col("cohort") + 10 * part))
    table = pl.concat(parts).filter(pl.col("cohort") <= 69)
    nominal = [name for name in table.columns if name.removesuffix("b") in NOMINAL]
    return Cohorts.from_frame(table, study="cohort", categorical=nominal), (CASES[case] * 7)[:69]


MARGINS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "normal": lambda z, rng: z,
    "skewed": lambda z, rng: np.exp(1.5 * z),
    "heavy-tailed": lambda z, rng: z / np.sqrt(rng.chisquare(3, (len(z), 1))),
    "binary": lambda z, rng: 1.0 * (z > np.linspace(0, 2.2, z.shape[1])),
    "tied": lambda z, rng: np.clip(np.round(z * np.linspace(0.4, 1.5, z.shape[1])), -2, 2),
    "mostly zero": lambda z, rng: np.maximum(z - np.linspace(0, 1.6, z.shape[1]), 0),
}


def one_population(margin: str, sizes: list[int], seed: int) -> Workload:
    """Twelve variables with one common factor, 10% gaps, and two variables absent from every third cohort."""
    rng = np.random.default_rng(seed)
    study, loading = np.repeat(np.arange(len(sizes)), sizes), rng.uniform(-0.3, 0.95, 12)
    z = rng.normal(size=(len(study), 1)) * loading + rng.normal(size=(len(study), 12)) * np.sqrt(
        1 - loading**2
    )
    values = np.where(rng.random(z.shape) < 0.1, np.nan, MARGINS[margin](z, rng))
    for k in range(0, len(sizes), 3):
        values[np.ix_(study == k, rng.choice(12, 2, replace=False))] = np.nan
    return Cohorts.from_frame(pl.DataFrame(values).with_columns(study=study)), [0] * len(sizes)


def repeated_visits(seed: int) -> Workload:
    """One ageing cohort dealt into six, which follow their participants for 0 to 15 years."""
    table = pl.from_pandas(memory_cohorts(seed, scale=0.5)[1]).filter(study="B")
    dealt = table.with_columns(study=pl.col("pid").str.slice(1).cast(pl.Int64) % 6)
    followed = dealt.filter(pl.col("months") <= 36 * pl.col("study"))
    return Cohorts.from_frame(followed, participant="pid", categorical=["sex", "dx"]), [0] * 6
