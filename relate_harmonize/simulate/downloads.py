"""Example studies: simulated files shaped like the AIBL and ADNI downloads, with their map and truth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ..support.display import Summarized, Summary
from ..support.errors import require_count, require_known
from ..support.files import PathLike, replacing
from .ageing import ADNI, AIBL, TRIALS, simulate_study
from .layouts import adni_tables, aibl_tables

RAVLT = [*TRIALS, "ravlt_immediate", "ravlt_learning", "ravlt_forgetting", "ravlt_delayed"]
CVLT = ["cvlt_immediate", "cvlt_short_delay", "cvlt_delayed"]
DIGITS = ["span_forward", "span_backward", "digit_span", "digit_symbol"]
ONLY_IN_FILES = ["birth", "school_years", "span_forward", "span_backward", *TRIALS]


@dataclass(frozen=True, repr=False, eq=False)
class ExampleStudies(Summarized):
    """Simulated studies on disk.

    Attributes
    ----------
    sources : dict of study to folder
    map_path : Path
        A folder with a copy of the ready AIBL/ADNI map.
    truth : polars.DataFrame
        Every visit under the map's names, with no gap: it has the tests that a study never gave.
    recorded : polars.DataFrame
        `truth` with the gaps of the files, before the map carries a diagnosis or excludes a visit.
    """

    sources: dict[str, Path]
    map_path: Path
    truth: pl.DataFrame
    recorded: pl.DataFrame

    def summary(self) -> Summary:
        studies = self.truth.group_by("study", maintain_order=True).agg(
            participants=pl.col("participant").n_unique(), visits=pl.len()
        )
        note = "No real person is in these files. AIBL has the CVLT-II, and ADNI the RAVLT."
        return Summary("Simulated studies shaped like AIBL and ADNI", [note], {"Studies": studies})


def aibl_adni_map() -> Path:
    """The folder of the ready AIBL/ADNI map, for `rh.read_map`.

    Examples
    --------
    >>> sorted(file.name for file in aibl_adni_map().iterdir())
    ['rules.csv', 'settings.csv', 'variables.csv']
    """
    package = Path(__file__).parents[1]
    # A wheel holds the schemas inside the package, and a checkout beside it.
    return (package if (package / "schemas").is_dir() else package.parent) / "schemas" / "aibl_adni"


def example_studies(
    folder: PathLike, seed: int = 0, participants: int = 400, adni_layout: str = "current"
) -> ExampleStudies:
    """Write two simulated studies, laid out like the AIBL and ADNI downloads, and the map that joins them.

    Parameters
    ----------
    folder : path
        Gets the folders `AIBL`, `ADNI` and `map`. Only files that end in `_simulated.csv` are replaced,
        so a map that you have edited is kept.
    seed : int
    participants : int
        In each study.
    adni_layout : "current" or "old"
        Older downloads spell the diagnosis, the genotype and some dates differently.

    Examples
    --------
    >>> example = example_studies(getfixture("tmp_path"), participants=30)
    >>> list(example.sources), example.truth["ravlt_immediate"].null_count()
    (['AIBL', 'ADNI'], 0)
    """
    require_count(seed, "seed", 0)
    require_count(participants, "participants", 10)
    require_known([adni_layout], ("current", "old"), "ADNI layout")
    rng, root = np.random.default_rng(seed), Path(folder).expanduser().absolute()
    truth = [simulate_study(design, participants, rng) for design in (AIBL, ADNI)]
    aibl, adni = _recorded(truth[0], RAVLT, 0.05, rng), _recorded(truth[1], CVLT, 0.7, rng)
    studies = {"AIBL": aibl_tables(aibl, rng), "ADNI": adni_tables(adni, rng, adni_layout == "old")}
    for study, tables in studies.items():
        files = {root / study / f"{name}_simulated.csv": table for name, table in tables.items()}
        for path, table in files.items():
            with replacing(path) as scratch:
                table.write_csv(scratch)
        # The other layout's diagnosis table would match the same rules.
        for stale in set((root / study).glob("DXSUM*_simulated.csv")) - set(files):
            stale.unlink()
    for sheet in aibl_adni_map().glob("*.csv"):
        if not (copy := root / "map" / sheet.name).exists():
            with replacing(copy) as scratch:
                scratch.write_bytes(sheet.read_bytes())
    return ExampleStudies(
        {study: root / study for study in studies},
        root / "map",
        pl.concat(truth).drop(ONLY_IN_FILES),
        pl.concat([aibl, adni]).drop(ONLY_IN_FILES),
    )


def _recorded(
    visits: pl.DataFrame, never_given: list[str], without_digits: float, rng: np.random.Generator
) -> pl.DataFrame:
    """Add the gaps. People with dementia skip more tests, and a few visits are cut short."""

    def some(share: float | np.ndarray) -> np.ndarray:
        return rng.random(visits.height) < share

    skipping = 0.02 + 0.05 * (visits["diagnosis"] == "AD").to_numpy()
    cut_short = some(0.02 * (visits["visit"] != "bl").to_numpy())
    gaps = [
        (["diagnosis"], some(0.04)),
        (["cdr"], some(0.02)),
        (["mmse"], some(0.01)),
        *((test, some(skipping) | cut_short) for test in (["lm1", "lm2"], ["bnt"], RAVLT, CVLT)),
        (DIGITS, some(without_digits) | cut_short),
        (["centiloids"], some(0.4)),
        (never_given, some(1)),
    ]
    for names, empty in gaps:
        visits = visits.with_columns(pl.when(pl.Series(~empty)).then(pl.col(names)).name.keep())
    return visits
