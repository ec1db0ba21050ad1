"""How long evaluate takes, on two threads: `python -m benchmarks.evaluate_speed`."""

from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import relate_harmonize as rh
from relate_harmonize.simulate.workloads import CATEGORICAL, memory_cohorts

evaluate = partial(rh.evaluate, threads=2, progress=False)


def memory_table(scale: float = 1.0) -> rh.Cohorts:
    gaps = memory_cohorts(0, scale)[1]
    return rh.Cohorts.from_frame(gaps, participant="pid", time="months", categorical=CATEGORICAL)


def first_validation(cohorts: rh.Cohorts, replicates: int) -> None:
    """Paper 002's design: each replicate tests both studies, with donors from each, so it makes four fits."""
    evaluate(cohorts, "t2", equal_donors=True, replicates=replicates, draws=0)


def print_row(job: str, work: Callable[[], object]) -> None:
    wall, cpu = perf_counter(), process_time()
    work()
    print(f"| {job} | {perf_counter() - wall:.1f} | {process_time() - cpu:.1f} |", flush=True)


def main() -> None:
    with TemporaryDirectory() as folder:
        files = rh.example_studies(folder)
        example = rh.harmonize(rh.read_map(files.map_path), files.sources, progress=False)
    # The first call compiles or loads the kernels.
    evaluate(example, "lm2", replicates=1)
    tables = {scale: memory_table(scale) for scale in (1, 10)}
    print("| Job | Seconds | CPU seconds |\n|---|---|---|")
    print_row(
        "First validation, 100 replicates in both directions", partial(first_validation, tables[1], 100)
    )
    print_row("evaluate(cohorts) on the example", partial(evaluate, example))
    for table in tables.values():
        size = f"{table.frame.height:,} visits"
        print_row(f"First validation, 4 replicates, {size}", partial(first_validation, table, 4))
        print_row(f"Table 1, {size}", partial(rh.table_one, table))


if __name__ == "__main__":
    main()
