"""How often relate finds the true groups.

python -m benchmarks.relate_accuracy paper   # 5 cases by 5 scenarios, default and published test
python -m benchmarks.relate_accuracy many    # the same populations over 69 cohorts
python -m benchmarks.relate_accuracy level   # one population, which must stay whole
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

from relate_harmonize import relate
from relate_harmonize.clustering.baseline import take_baseline
from relate_harmonize.clustering.relating import USUAL_ALPHA, second_stage
from relate_harmonize.simulate.workloads import CASES, SCENARIOS
from relate_harmonize.support.threads import serial_blas

from .common import print_table
from .relate_workloads import MARGINS, Workload, many_cohorts, one_population, paper_table, repeated_visits

quietly = partial(relate, threads=1, progress=False)


def score(groups: Sequence[Sequence[int]], populations: list[int]) -> dict[str, float]:
    """A cohort is placed right if its group is the one that best matches its population, one to one."""
    counts = np.array(
        [np.bincount(np.take(populations, group), minlength=max(populations) + 1) for group in groups]
    )
    placed = counts[linear_sum_assignment(counts, maximize=True)].sum() / len(populations)
    return {
        "exact": float(placed == 1),
        "mixed": float(((counts > 0).sum(axis=1) > 1).any()),
        "placed": placed,
    }


def numbered(groups: list[list[str]]) -> list[list[int]]:
    return [[int(study) - 1 for study in group] for group in groups]


def show(scores: pl.DataFrame, by: list[str]) -> None:
    shares = pl.col("exact", "mixed", "placed").mean()
    table = scores.group_by(by, maintain_order=True).agg(pl.len().alias("tables"), shares)
    print_table(table.to_dicts())


def paper(tables: int = 100) -> None:
    rows = []
    for case, scenario, seed in product(CASES, SCENARIOS, range(tables)):
        cohorts, populations = paper_table(case, scenario, seed)
        related = quietly(cohorts)
        # The published test walks the same dendrogram, so stage 1 is not run twice.
        settings = {**related.settings, "test": "published", "alpha": USUAL_ALPHA["published"]}
        baseline = take_baseline(cohorts, None, settings["max_missing"], settings["seed"])
        with serial_blas():
            published = second_stage(baseline, settings, 1, lambda _: None).partition(related.linkage)
        for test, groups in (("default", numbered(related.groups)), ("published", published)):
            rows.append({"test": test, "case": case, "scenario": scenario, **score(groups, populations)})
    for by in (["test"], ["test", "case"], ["test", "scenario"]):
        show(pl.DataFrame(rows).sort(by), by)


def many(tables: int = 4) -> None:
    rows = []
    for case, scenario, seed in product(CASES, SCENARIOS, range(tables)):
        size = 100 if seed % 2 else None
        cohorts, populations = many_cohorts(case, scenario, seed, size)
        found = score(numbered(quietly(cohorts).groups), populations)
        rows.append({"cohort size": "100" if size else "100 to 1,200", **found})
    show(pl.DataFrame(rows), ["cohort size"])


def level(tables: int = 100) -> None:
    sizes = {"ten cohorts of 25": [25] * 10, "25 to 1,000": [25, 25, 25, 30, 50, 100, 200, 500, 1000, 1000]}
    designs: dict[str, Callable[[int], Workload]] = {
        f"{margin}, {name}": partial(one_population, margin, sizes[name])
        for margin in MARGINS
        for name in sizes
    }
    rows = []
    for name, make in (designs | {"repeated visits": repeated_visits}).items():
        split = sum(len(quietly(make(seed)[0]).groups) > 1 for seed in range(tables))
        rows.append({"one population": name, "tables": tables, "split": split})
    print_table(rows)


if __name__ == "__main__":
    studies = {"paper": paper, "many": many, "level": level}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--tables", type=int, help="per case and scenario, or per design")
    arguments = parser.parse_args()
    studies[arguments.study](*filter(None, [arguments.tables]))
