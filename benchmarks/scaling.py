"""Every public function and command, on simulated consortia of several shapes at two sizes.

Each shape and size runs in its own process. Arguments choose shapes; `biobank` is the largest job.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import psutil

import relate_harmonize as rh

from .common import print_table, timed


class Shape(NamedTuple):
    visits: int
    variables: int = 20
    studies: int = 5
    categorical: float = 0.2
    missing: float = 0.1


SHAPES = {
    "long": Shape(20_000, variables=10),
    "wide": Shape(300, variables=120),
    "many studies": Shape(3_000, variables=12, studies=69),
    "categorical": Shape(1_000, variables=12, categorical=0.85),
    "mostly missing": Shape(2_000, variables=12, missing=0.7),
}
BIOBANK = Shape(500_000, variables=50, studies=69)


def write_consortium(shape, folder):
    """A CSV file per study, and their map. Each study lacks a fifth of the variables."""
    rng, sources = np.random.default_rng(11), {}
    names = [f"v{k}" for k in range(shape.variables)]
    categories = names[round(shape.variables * (1 - shape.categorical)) :]
    loadings = rng.normal(0, 0.6, (4, shape.variables))
    for study in range(shape.studies):
        rows = np.arange(shape.visits // shape.studies)
        factors = rng.normal(0.3 * (study % 3), 1, (len(rows), 4))[rows // 4] + rng.normal(
            0, 0.3, (len(rows), 4)
        )
        values = factors @ loadings + rng.normal(0, 0.5, (len(rows), shape.variables))
        values[:, ::3] = np.exp(values[:, ::3] / 2)
        table = {"id": rows // 4, "month": rows % 4 * 12, "dose": np.where(rows // 4 % 3, "dosed", "control")}
        for k, name in enumerate(names):
            column = (
                np.digitize(values[:, k], [-0.5, 0.5, 1.2]) if name in categories else values[:, k].round(3)
            )
            absent = 1 if k > 1 and rng.random() < 0.2 else shape.missing
            table[name] = np.where(rng.random(len(rows)) < absent, np.nan, column)
        sources[f"S{study}"] = folder / f"S{study}.csv"
        pl.DataFrame(table, nan_to_null=True).write_csv(sources[f"S{study}"])
    kinds = {
        name: ("nominal", "0; 1; 2; 3") if name in categories else ("continuous", None) for name in names
    }
    kinds["dose"] = ("nominal", "control; dosed")
    variables = [{"name": name, "type": kind, "levels": levels} for name, (kind, levels) in kinds.items()]
    columns = {"participant": "id", "months": "month"} | {name: name for name in kinds}
    rules = [{"variable": name, "study": "*", "source": source} for name, source in columns.items()]
    rh.write_map({"variables": variables, "rules": rules}, folder / "map.xlsx")
    return sources


class Meter:
    """Times calls, and samples the memory of this process while they run."""

    def __init__(self):
        self.results, self.peak = {}, 0
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        while True:
            self.peak = max(self.peak, psutil.Process().memory_info().rss)
            time.sleep(0.02)

    def __call__(self, name, work, *arguments, **options):
        self.peak = psutil.Process().memory_info().rss
        seconds, result = timed(partial(work, *arguments, **options))
        self.results[name] = (seconds, self.peak / 1e9)
        return result


def run_stages(shape, meter, folder, main_job_only=False):
    sources, quiet = write_consortium(shape, folder), {"progress": False}
    vmap = meter("read_map", rh.read_map, folder / "map.xlsx")
    cohorts = meter("harmonize", rh.harmonize, vmap, sources, **quiet)
    related = meter("relate", rh.relate, cohorts, **quiet)
    imputed = meter("impute", rh.impute, cohorts, **quiet)
    if main_job_only:
        return
    meter("2 draws", imputed.draws, 2, **quiet)
    pooled = meter("pool", rh.pool, imputed, "v0 ~ v1 + dose", 2, **quiet)
    checked = meter("evaluate", rh.evaluate, cohorts, "v0", replicates=2, **quiet)
    table_one = meter("table_one", rh.table_one, cohorts)
    meter("report", rh.report, folder / "report.html", cohorts, related, imputed, pooled, checked, table_one)
    meter("read_table", rh.read_table, sources["S0"])
    meter("draft_map", rh.draft_map, sources)
    meter("check_map", rh.check_map, vmap, sources, **quiet)
    meter("trace", rh.trace, cohorts, "v0", study="S0", participant="0")
    meter("from_frame", rh.Cohorts.from_frame, cohorts.frame)
    meter("centre_batches", rh.centre_batches, cohorts, controls="dose = 'control'")
    meter("drop_sparse", rh.drop_sparse, cohorts, 0.9, 0.9)
    meter("write_table", rh.write_table, cohorts, folder / "out.csv")
    meter("save", rh.save, imputed, folder / "imputed.zip")
    meter("load", rh.load, folder / "imputed.zip")
    imputer = rh.CohortImputer().fit(cohorts.frame[:200, :8])
    meter("CohortImputer.transform", imputer.transform, cohorts.frame[:, :8])
    rh.Project(sources, map_file=folder / "map.xlsx").save(folder / "all.rhproj")
    for command in ("check", "run"):
        line = [sys.executable, "-m", "relate_harmonize", command, folder / "all.rhproj"]
        meter(f"command: {command}", subprocess.run, line, check=True, capture_output=True)


def measure(shape, main_job_only):
    meter = Meter()
    # A tiny table first, so that imports and compilation are not timed.
    for one in (Shape(200, variables=6, studies=2), shape):
        with tempfile.TemporaryDirectory() as folder:
            run_stages(one, meter, Path(folder), main_job_only)
    print(json.dumps(meter.results))


def in_own_process(shape, main_job_only=False):
    code = f"from benchmarks.scaling import *; measure({shape!r}, {main_job_only})"
    return json.loads(subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE).stdout)


def start_up():
    def seconds(code, **variables):
        return timed(
            lambda: subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | variables)
        )[0]

    job = """if True:
        import tempfile, relate_harmonize as rh
        with tempfile.TemporaryDirectory() as folder:
            example = rh.example_studies(folder)
            cohorts = rh.harmonize(rh.read_map(example.map_path), example.sources, progress=False)
        rh.relate(cohorts, progress=False), rh.impute(cohorts, progress=False)"""
    imports = (
        "import polars, pandas",
        "import relate_harmonize",
        "from relate_harmonize import harmonize, impute",
    )
    rows = [{"Start": f"`{code}`", "Seconds": min(seconds(code) for _ in range(3))} for code in imports]
    with tempfile.TemporaryDirectory() as cache:
        for when in ("with compilation", "in a later process"):
            rows.append(
                {
                    "Start": f"The example to its imputation, {when}",
                    "Seconds": seconds(job, NUMBA_CACHE_DIR=cache),
                }
            )
    print_table(rows)


def forest_threads():
    from relate_harmonize.forest import Forest

    x = np.random.default_rng(0).normal(size=(20_000, 30))
    fit = partial(Forest.fit, x, x[:, 0] * x[:, 1] + x[:, 2], trees=200)
    one, two = (min(timed(partial(fit, threads=n))[0] for _ in range(3)) for n in (1, 2))
    print_table([{"Forest, one thread (s)": one, "Two threads (s)": two, "Faster": f"{one / two:.2f}x"}])


def main(chosen):
    rows = {}
    for name in filter(SHAPES.get, chosen):
        shape = SHAPES[name]
        small, large = (in_own_process(shape._replace(visits=shape.visits * k)) for k in (1, 10))
        for stage, (seconds, memory) in small.items():
            more_seconds, more_memory = large[stage]
            cell = f"{seconds:.2f} → {more_seconds:.2f} ({more_seconds / seconds:.1f}x)"
            rows.setdefault(stage, {"Seconds, and at ten times the rows": stage})[name] = cell
            print(name, stage, cell, f"{memory:.2f} → {more_memory:.2f} GB", file=sys.stderr)
        peaks = [max(memory for _, memory in run.values()) for run in (small, large)]
        rows.setdefault("", {"Seconds, and at ten times the rows": "Peak GB"})[name] = (
            "{:.1f} → {:.1f}".format(*peaks)
        )
    if rows:
        print_table(list(rows.values()))
    if "biobank" in chosen:
        stages = in_own_process(BIOBANK, main_job_only=True)
        print_table(
            [{"Biobank": stage, "Seconds": s, "Peak GB": memory} for stage, (s, memory) in stages.items()]
        )
    if "start" in chosen:
        start_up()
        forest_threads()


if __name__ == "__main__":
    main(sys.argv[1:] or [*SHAPES, "biobank", "start"])
