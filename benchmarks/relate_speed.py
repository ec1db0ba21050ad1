"""How long relate takes, on two threads: `python -m benchmarks.relate_speed`."""

import resource
import sys
from collections.abc import Callable
from dataclasses import replace
from timeit import repeat

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from relate_harmonize import Cohorts, relate
from relate_harmonize.simulate.workloads import SIZES

from .relate_workloads import many_cohorts, paper_table

THREADS = 2


def seconds(work: Callable[[], object]) -> float:
    return min(repeat(work, number=1, repeat=3))


def relating(cohorts: Cohorts) -> float:
    # A fresh copy each time, so that no run finds the table's cached row order.
    return seconds(lambda: relate(replace(cohorts), threads=THREADS, progress=False))


def main() -> None:
    small = paper_table(3, 3, 0, SIZES)[0]
    times = {"relate, 10 cohorts": (small, relating(small))}
    for size in (145, 1450):
        large = many_cohorts(3, 3, 0, size, doubled=True)[0]
        times[f"relate, 69 cohorts of {size:,}, 30 variables"] = large, relating(large)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    x = small.matrix(list(small.variables))
    x = np.where(np.isnan(x), np.nanmedian(x, axis=0), x)
    classifier = RandomForestClassifier(500, n_jobs=THREADS, random_state=0)
    times["scikit-learn, 500 trees, 10 cohorts"] = (
        small,
        seconds(lambda: classifier.fit(x, small.study_index)),
    )
    print("| Job | Participants | Seconds | Times the first |\n|---|---|---|---|")
    for job, (cohorts, time) in times.items():
        print(
            f"| {job} | {cohorts.frame.height:,} | {time:.2f} | {time / times['relate, 10 cohorts'][1]:.1f} |"
        )
    print(f"\nPeak memory of the process after relate's largest job: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
