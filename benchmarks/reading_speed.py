"""Reading large CSV files, against polars' own reader, which checks neither ragged rows nor leading zeros."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import relate_harmonize as rh
from relate_harmonize.reading import open_source

from .common import print_table, timed


def long_table(rows):
    rng = np.random.default_rng(0)
    numbers = {
        f"x{k}": rng.normal(100, 15, rows).round(2) if k % 2 else rng.integers(0, 31, rows) for k in range(48)
    }
    return pl.DataFrame({"id": np.arange(rows) // 4, "sex": rng.choice(["Male", "Female"], rows), **numbers})


def compare(name, path, columns=None, **dialect):
    table = open_source(path)[path.name]
    numbers = [column for column in columns or table.columns if column not in ("id", "sex")]
    ways = {
        "polars, s": lambda: pl.read_csv(path, columns=columns, **dialect),
        "as harmonize reads, s": lambda: table.read(columns, numbers),
        "read_table, s": lambda: rh.read_table(path, columns),
    }
    return {"file": name} | {way: min(timed(read)[0] for _ in range(2)) for way, read in ways.items()}


def cases(path):
    for rows in (100_000, 1_000_000):
        (table := long_table(rows)).write_csv(path)
        yield compare(f"{rows:,} rows by 50", path)
    table.write_csv(path, quote_style="non_numeric")
    yield compare("the same, text in quotes as R writes it", path)
    european = {"separator": ";", "decimal_comma": True}
    table.write_csv(path, **european)
    yield compare("the same, semicolons and decimal commas", path, **european)
    pl.DataFrame(np.random.default_rng(0).normal(100, 15, (5000, 5000)).round(1)).write_csv(path)
    yield compare("3 columns of 5,000, 5,000 rows", path, ["column_1", "column_70", "column_4000"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_table(list(cases(Path(folder) / "table.csv")))
