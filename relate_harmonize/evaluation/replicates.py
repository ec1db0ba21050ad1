"""One replicate: hide, impute under each strategy, and reduce the outcome to sums."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ..cohorts import Cohorts
from ..imputation import impute
from ..support.jobs import job_map
from ..support.progress import Advance, Progress, tracking
from .choosing import known_cells
from .designs import Across, ByMechanism, Trial
from .hiding import take
from .scores import BLOCKS, Sums, Tally, baseline_guess, cell_sums, slope_sums
from .strategies import COMPLETE_CASES, for_table

TRUTH = ""
JOBS_IN_MEMORY = 256

Job = tuple[Across | ByMechanism, int]
"""A condition, and the number of its replicate."""

Key = tuple[tuple[str, Any], ...]
"""A row of a result table, as (column, value) pairs."""


@dataclass(frozen=True)
class Experiment:
    """What every replicate shares. It is all that a worker on another machine needs."""

    cohorts: Cohorts
    scales: Mapping[str, tuple[float, float]]
    block: np.ndarray
    strategies: Mapping[str, Mapping[str, Any]]
    relations: Sequence[Sequence[str]]
    draws: int
    seed: int

    @classmethod
    def prepare(cls, cohorts: Cohorts, settings: Mapping[str, Any]) -> "Experiment":
        cohorts = take(cohorts, cohorts.order)
        scales = {}
        for name in {*settings["variables"], *(name for pair in settings["relations"] for name in pair)}:
            values = cohorts.matrix([name])[known_cells(cohorts, name), 0]
            scales[name] = (values.mean(), values.std(ddof=1))
        shared = [settings[name] for name in ("strategies", "relations", "draws", "seed")]
        return cls(cohorts, scales, _deal_blocks(cohorts, settings["seed"]), *shared)

    def tally(self, jobs: Sequence[Job], threads: int | None, progress: Progress) -> dict[Key, Tally]:
        tallies: dict[Key, Tally] = defaultdict(Tally)
        with tracking(progress, len(jobs), "Evaluating") as advance:
            for start in range(0, len(jobs), JOBS_IN_MEMORY):
                for found in job_map(self.run, jobs[start : start + JOBS_IN_MEMORY], threads, advance):
                    for key, sums in found.items():
                        tallies[key].add(sums)
        return tallies

    def run(self, job: Job, advance: Advance) -> dict[Key, Sums]:
        design, replicate = job
        inner: dict[str, Any] = {"threads": 1, "progress": lambda *_: advance(0)}
        found: dict[Key, Sums] = {}
        seed = int(np.random.default_rng([self.seed, replicate, 3]).integers(2**31))
        for trial in design.trials(self.cohorts, self.seed, replicate):
            truth = self.cohorts.frame[trial.rows]
            found.update(self._slopes(trial, TRUTH, [truth]))
            if isinstance(design, ByMechanism):
                found.update(self._slopes(trial, COMPLETE_CASES, [trial.table.frame]))
            for strategy, options in self.strategies.items():
                keywords = for_table(options, trial.table) | inner
                imputed = impute(trial.table, targets=list(trial.scored), seed=seed, **keywords)
                draws = imputed.draws(self.draws, **inner) if self.draws else []
                found.update(self._errors(trial, strategy, [truth, imputed.best_guess, *draws]))
                found.update(self._slopes(trial, strategy, draws))
        return found

    def _standardized(self, frame: pl.DataFrame, name: str) -> np.ndarray:
        mean, sd = self.scales[name]
        return (self.cohorts.variables[name].encode(frame[name]) - mean) / sd

    def _errors(self, trial: Trial, strategy: str, frames: list[pl.DataFrame]) -> Iterator[tuple[Key, Sums]]:
        """`frames` are the truth, the best guess and then the draws."""
        for name, cells in trial.scored.items():
            variable = self.cohorts.variables[name]
            values = np.array([self._standardized(frame, name)[cells] for frame in frames])
            donors = self._standardized(trial.table.frame, name)[known_cells(trial.table, name)]
            baseline = baseline_guess(variable, donors) if len(donors) else 0.0
            sums = cell_sums(
                variable, values[0], values[1], values[2:], baseline, self.block[trial.rows[cells]]
            )
            yield (("variable", name), *trial.labels.items(), ("strategy", strategy)), sums

    def _slopes(self, trial: Trial, strategy: str, frames: list[pl.DataFrame]) -> Iterator[tuple[Key, Sums]]:
        for pair in self.relations:
            if hidden := [name for name in pair if name in trial.scored]:
                both = np.all([self.cohorts.frame[name].is_not_null() for name in pair], axis=0)
                rows = trial.tested & both[trial.rows]
                tables = [
                    np.column_stack([self._standardized(f, name)[rows] for name in pair]) for f in frames
                ]
                names = {"outcome": pair[0], "predictor": pair[1], "hidden": " and ".join(hidden)}
                key = (*names.items(), *trial.labels.items(), ("strategy", strategy))
                yield key, slope_sums(tables, self.block[trial.rows[rows]])


def _deal_blocks(cohorts: Cohorts, seed: int) -> np.ndarray:
    """Each row's block. A person stays in one block, and each study is spread evenly over them."""
    person = cohorts.person_index
    study = cohorts.study_index[np.unique(person, return_index=True)[1]]
    dealt = np.lexsort((np.random.default_rng([seed, 0, 4]).random(len(study)), study))
    return (np.argsort(dealt) % BLOCKS)[person]
