"""How long relate takes, on two threads: `python -m benchmarks.relate_speed`."""

import resource
import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier

from relate_harmonize import Cohorts, relate
from relate_harmonize.simulate.workloads import SIZES

from .common import print_table, timed
from .relate_workloads import many_cohorts, paper_table

THREADS = 2


def seconds(work: Callable[[], object]) -> float:
    return min(timed(work)[0] for _ in range(3))


def relating(cohorts: Cohorts) -> float:
    # A fresh copy each time, so that no run finds the table's cached row order.
    return seconds(lambda: relate(replace(cohorts), threads=THREADS, progress=False))


def main() -> None:
    small = paper_table(3, 3, 0, SIZES)[0]
    times = {"relate, 10 cohorts": (small, relating(small))}
    for size in (145, 1450):
        large = many_cohorts(3, 3, 0, size, doubled=True)[0]
        times[f"relate, 69 cohorts of {size:,}, 30 variables"] = large, relating(large)
    spread = large.frame.with_columns(pl.col("x1", "x2", "x3") + pl.lit(large.study_index) * 0.3)
    unlike = replace(large, frame=spread)
    times["the same, with no two cohorts alike"] = unlike, relating(unlike)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    x = small.matrix(list(small.variables))
    x = np.where(np.isnan(x), np.nanmedian(x, axis=0), x)
    classifier = RandomForestClassifier(500, n_jobs=THREADS, random_state=0)
    times["scikit-learn, 500 trees, 10 cohorts"] = (
        small,
        seconds(lambda: classifier.fit(x, small.study_index)),
    )
    first = times["relate, 10 cohorts"][1]
    print_table(
        [
            {"job": job, "participants": table.frame.height, "seconds": time, "times the first": time / first}
            for job, (table, time) in times.items()
        ]
    )
    print(f"Peak memory of the process after relate's largest job: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
