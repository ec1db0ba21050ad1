"""What the benchmarks share: timing, tables, and running the R peers."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def print_table(rows):
    """Rows of dicts, as Markdown."""
    lines = [[f"{v:.3f}" if isinstance(v, float) else str(v) for v in row.values()] for row in rows]
    for cells in [list(rows[0]), ["---"] * len(rows[0]), *lines]:
        print("|", " | ".join(cells), "|", flush=True)
    print()


def run_r(code, table, categorical=()):
    """Run R code that reads the data frame `d` and sets the data frame `out`. Returns its seconds and `out`."""
    if not shutil.which("Rscript"):
        sys.exit("Put Rscript on PATH: micromamba create -p DIR -c conda-forge r-missforest r-mice")
    factors = "".join(f"d[['{name}']] <- factor(d[['{name}']])\n" for name in categorical)
    script = f"""
        suppressMessages({{library(missForest); library(mice)}})
        d <- read.csv('in.csv'); set.seed(1)
        {factors}
        seconds <- system.time({{ {code} }})[['elapsed']]
        write.csv(out, 'out.csv', row.names = FALSE); writeLines(format(seconds), 'seconds')
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table.to_csv(folder / "in.csv", index=False)
        (folder / "run.R").write_text(script)
        subprocess.run(["Rscript", "run.R"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return float((folder / "seconds").read_text()), pd.read_csv(folder / "out.csv")


def with_rates(table, names, person, time):
    """The table with each variable's change per unit of time since it was last measured, as the peers get it."""
    rates = {}
    for name in names:
        visits = table.dropna(subset=[name]).groupby(person)
        rates[f"{name}_rate"] = visits[name].diff() / visits[time].diff()
    return table.assign(**rates)


def nrmse(truth, gaps, filled, study=None):
    """The mean over variables, for (whole-study gaps, scattered gaps); NaN for a kind that does not occur."""
    scores = []
    for name in truth.select_dtypes("number"):
        hidden = gaps[name].isna() & truth[name].notna()
        if hidden.any():
            whole = gaps[name].isna().groupby(gaps[study]).transform("all") if study else hidden & False
            squared = (pd.Series(filled[name].to_numpy(), truth.index).astype(float) - truth[name]) ** 2
            scores.append(
                [squared[hidden & kind].mean() ** 0.5 / truth[name].std() for kind in (whole, ~whole)]
            )
    return tuple(pd.DataFrame(scores).mean())
