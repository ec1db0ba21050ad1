"""Harmonizing against a hand-written polars script, on simulated files.

    python -m benchmarks.harmonize_speed [visits]

Each job runs in a process of its own, after a small warm-up, so that imports count for neither side. The
sides take turns five times, and the median counts. Memory is the rise of the peak over the size before the job.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import relate_harmonize as rh
from relate_harmonize.harmonization import open_studies, preview_rule
from relate_harmonize.mapping import VariableMap

from .common import print_table, timed

NUMBERS, SCORES, CODES = (
    [f"{kind}{k}" for k in range(n)] for kind, n in (("lab", 25), ("score", 15), ("code", 10))
)
CONVERTED, RATES = NUMBERS[:5], SCORES[:5]
LEVELS = {1: "never", 2: "former", 3: "current"}
KEYS = {"participant": "RID", "visit": "VISCODE", "date": "EXAMDATE"}


def simulated_study(visits, rng):
    """Five visits a person, in random order, with 5% of cells coded -4 and 5% empty."""
    person, visit = np.divmod(rng.permutation(visits), 5)
    days = 14_000 + person % 900 + visit * 365 + rng.integers(30, size=visits)
    keys = {
        "RID": person,
        "VISCODE": "m" + pl.Series(visit * 12).cast(str),
        "EXAMDATE": pl.Series(days).cast(pl.Date),
    }
    values = {name: rng.normal(100, 10, visits).round(2) for name in NUMBERS}
    values |= {name: rng.integers(0, 31, visits) for name in SCORES} | {
        name: rng.integers(1, 4, visits) for name in CODES
    }
    for name, column in values.items():
        luck = rng.random(visits)
        values[name] = pl.Series(np.where(luck < 0.05, -4, column)).set(pl.Series(luck > 0.95), None)
    return pl.DataFrame(keys | values)


def variable_map():
    variables = [{"name": name, "type": "continuous", "unit": "cm", "min": 0, "max": 900} for name in NUMBERS]
    variables += [
        {"name": name, "type": "integer", "min": 0, "max": 30, "rate": name in RATES} for name in SCORES
    ]
    variables += [{"name": name, "type": "nominal", "levels": list(LEVELS.values())} for name in CODES]
    recode = "; ".join(f"{code}={level}" for code, level in LEVELS.items())
    rules = [{"variable": key, "source": column} for key, column in KEYS.items()]
    for name in NUMBERS + SCORES + CODES:
        extra = {"unit": "in"} if name in CONVERTED else {"recode": recode} if name in CODES else {}
        rules.append({"variable": name, "source": name, "missing": "-4", **extra})
    return VariableMap(variables, rules)


def with_map(files):
    return rh.harmonize(variable_map(), files, progress=False).frame


def by_hand(files):
    """The same values, with a range check and a check for repeated visits, but no status or provenance."""
    person = ["study", "participant"]
    types = {"RID": pl.String, "EXAMDATE": pl.Date}
    scans = [
        (
            pl.scan_csv(path, schema_overrides=types) if path.suffix == ".csv" else pl.scan_parquet(path)
        ).select(
            pl.lit(study).alias("study"),
            *(pl.col(column).cast(types.get(column, pl.String)).alias(key) for key, column in KEYS.items()),
            *(
                pl.when(pl.col(n) != -4).then(pl.col(n) * 2.54 if n in CONVERTED else n)
                for n in NUMBERS + SCORES
            ),
            pl.col(CODES).replace_strict(LEVELS | {-4: None}, return_dtype=pl.Enum(list(LEVELS.values()))),
        )
        for study, path in files.items()
    ]

    def rate(name):
        def since_measured(column):
            return column - pl.when(pl.col(name).is_not_null()).then(column).forward_fill().shift()

        change = since_measured(pl.col(name)) / since_measured(pl.col("months"))
        return pl.when(since_measured(pl.col("person")) == 0).then(change).alias(f"{name}_rate")

    frame = (
        pl.concat(scans)
        .sort(*person, "date")
        .with_columns(person=pl.struct(person).rle_id())
        .with_columns(months=(pl.col("date") - pl.col("date").min().over("person")).dt.total_days() / 30.4375)
        .with_columns(map(rate, RATES))
        .collect()
    )
    assert all(
        frame.select(pl.col(NUMBERS).is_between(0, 900).all(), pl.col(SCORES).is_between(0, 30).all()).row(0)
    )
    assert not frame.select("person", "visit").is_duplicated().any()
    return frame.drop("person")


def measure(job, files, small):
    job(small)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    cpu = time.process_time()
    seconds, frame = timed(lambda: job(files))
    cpu, peak = time.process_time() - cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    sums = frame.select(pl.selectors.numeric().sum(), pl.col(CODES).eq("former").sum())
    return seconds, cpu, (peak - before) / 1024, sums.row(0, named=True)


def alone(job, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def write(path, visits, seed, unused_columns=0):
    frame = simulated_study(visits, np.random.default_rng(seed))
    frame = frame.with_columns(pl.col(SCORES[k % 15]).alias(f"other{k}") for k in range(unused_columns))
    frame.write_csv(path) if path.suffix == ".csv" else frame.write_parquet(path)
    return path


def write_studies(folder, suffix, studies, visits, unused_columns=0):
    name = f"{studies}-{visits}-{unused_columns}"
    return {
        f"s{k}": write(folder / f"{name}-{k}{suffix}", visits // studies, k, unused_columns)
        for k in range(studies)
    }


def against_script(folder, visits):
    for suffix, studies, size in [
        (".csv", 10, visits // 10),
        (".csv", 10, visits),
        (".csv", 1, visits),
        (".parquet", 10, visits),
    ]:
        files, small = (alone(write_studies, folder, suffix, *shape) for shape in ((studies, size), (1, 100)))
        runs = [[alone(measure, job, files, small) for job in (with_map, by_hand)] for _ in range(5)]
        ours, theirs = (sorted(side, key=lambda run: run[0])[2] for side in zip(*runs, strict=True))
        assert all(np.isclose(ours[3][name], total) for name, total in theirs[3].items())
        row = {"files": f"{studies} {suffix}", "visits": size}
        for k, unit in enumerate(("s", "CPU s", "MB")):
            row |= {
                f"map {unit}": f"{ours[k]:.2f}",
                f"script {unit}": f"{theirs[k]:.2f}",
                f"ratio {unit}": f"{ours[k] / max(theirs[k], 1e-9):.2f}",
            }
        yield row


def fastest(work, repeats=3):
    """The least wall and CPU seconds."""
    runs = []
    for _ in range(repeats):
        cpu = time.process_time()
        runs.append((timed(work)[0], time.process_time() - cpu))
    return dict(zip(("s", "CPU s"), map(min, zip(*runs, strict=True)), strict=True))


def wide_tables(folder):
    for suffix in (".csv", ".parquet"):
        narrow, wide = (write_studies(folder, suffix, 1, 10_000, unused) for unused in (0, 4947))
        for job, columns, files in [(with_map, 53, narrow), (with_map, 5000, wide), (by_hand, 5000, wide)]:
            yield {
                "10,000 rows": suffix,
                "job": job.__name__,
                "columns": columns,
                **fastest(partial(job, files)),
            }


def one_rule(folder):
    """70 studies of 500 variables, as a panel checks them."""
    names = [f"other{k}" for k in range(450)]
    base = variable_map()
    vmap = VariableMap(
        base.variables.to_dicts() + [{"name": name, "type": "integer"} for name in names],
        base.rules.to_dicts() + [{"variable": name, "source": name, "missing": "-4"} for name in names],
    )
    studies = open_studies(write_studies(folder, ".csv", 70, 70_000, len(names)))
    jobs = {"first preview, which reads the files": (partial(preview_rule, vmap, studies, 6), 1)}
    for kind, row in {"number with a unit": 5, "score": 30, "recode": 45, "date key": 4}.items():
        jobs[f"preview_rule, {kind}"] = partial(preview_rule, vmap, studies, row), 3
    jobs["check_map of 50 of the variables"] = partial(rh.check_map, base, studies, progress=False), 1
    for name, job in jobs.items():
        yield {"70 studies, 500 variables": name, **fastest(*job)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print_table(list(against_script(Path(name), int(sys.argv[1]) if sys.argv[1:] else 1_000_000)))
        print_table(list(wide_tables(Path(name))))
        print_table(list(one_rule(Path(name))))
