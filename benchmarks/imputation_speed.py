"""Time, memory and error on `memory_cohorts`, beside R missForest and R mice, all on two threads.

Arguments choose the jobs: guess, sweeps and draws. R runs once; our shorter times are the median of three.
"""

import resource
import sys
from dataclasses import replace
from functools import partial

import relate_harmonize as rh
from relate_harmonize.simulate.workloads import CATEGORICAL, TESTS, memory_cohorts

from .common import nrmse, print_table, run_r, timed, with_rates

THREADS = 2
SWEEPS = 2
DRAWS = 10


def typical(work):
    return sorted((timed(work) for _ in range(3)), key=lambda run: run[0])[1]


def main(jobs):
    truth, gaps = memory_cohorts(0)
    rated = with_rates(gaps, TESTS, "pid", "months")
    wrap = partial(rh.Cohorts.from_frame, participant="pid", categorical=CATEGORICAL)
    impute = partial(rh.impute, threads=THREADS, progress=False)
    # Compile, or load what was compiled.
    impute(wrap(memory_cohorts(1, scale=0.05)[1]), trees=2).draws(1, progress=False)
    rows = []

    def record(job, who, seconds, filled, against=None):
        whole, scattered = nrmse(truth, gaps, filled, "study")
        ratio = f"{against / seconds:.1f}x" if against else ""
        rows.append(
            {
                "Job": job,
                "By": who,
                "Seconds": seconds,
                "Faster": ratio,
                "Whole-study": whole,
                "Scattered": scattered,
            }
        )

    def in_r(job, who, code, table):
        seconds, filled = run_r(code, table.drop(columns=["study", "pid"]), CATEGORICAL)
        record(job, who, seconds, filled)
        return seconds, filled

    if "guess" in jobs:
        ours = typical(lambda: impute(wrap(gaps)).best_guess)
        print(
            f"Peak memory after the default impute: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB\n"
        )
        seconds, _ = in_r(
            "Best guess", "R missForest", f"out <- missForest(d, num.threads = {THREADS})$ximp", rated
        )
        record("Best guess", "default", *ours, seconds)

    if "sweeps" in jobs:
        cohorts = wrap(rated)
        job = f"{SWEEPS} sweeps"
        seconds, filled = in_r(
            job, "R missForest", f"out <- missForest(d, {SWEEPS}, num.threads = {THREADS})$ximp", rated
        )
        steps = {name: 0.5 if name == "t1" else 1 for name in TESTS}
        rounded = filled.assign(
            **{name: (filled[name] / step).round() * step for name, step in steps.items()}
        )
        record(job, "R missForest, rounded to possible scores", seconds, rounded)
        record(
            job,
            "missforest",
            *typical(lambda: impute(cohorts, method="missforest", sweeps=SWEEPS).best_guess),
            seconds,
        )

    if "draws" in jobs:
        job = f"{DRAWS} draws of {SWEEPS} sweeps"
        code = f"out <- complete(mice(d, {DRAWS}, 'rf', maxit = {SWEEPS}, printFlag = FALSE, num.threads = {THREADS}))"
        seconds, _ = in_r(job, "R mice rf", code, gaps)
        for method in ("default", "mice"):
            imputed = impute(wrap(gaps), method=method, sweeps=SWEEPS)
            spent, draws = typical(
                lambda imputed=imputed: replace(imputed, drawn=[]).draws(
                    DRAWS, threads=THREADS, progress=False
                )
            )
            record(job, method, spent, draws[0], seconds)
    print_table(rows)


if __name__ == "__main__":
    main(sys.argv[1:] or ["guess", "sweeps", "draws"])
