"""Who the rows of a model belong to, and the choice of donors."""

from dataclasses import dataclass

import numpy as np

from .block import Block, run_numbers, run_starts

FOLDS = 5
DONOR_ROWS = 12_000
DONOR_ROWS_PER_STUDY = 300


@dataclass(frozen=True)
class Sample:
    """`person` numbers the runs of visits. `donor` numbers the people that a model learnt from, or is -1.

    In a bootstrap sample one donor can be several persons, and chance differences are twice as large in
    variance: that is `inflation`. In draws, `doubt` scales each row's residual for the predictors that it lacks.
    """

    study: np.ndarray
    person: np.ndarray
    donor: np.ndarray
    months: np.ndarray
    inflation: int = 1
    doubt: np.ndarray | float = 1.0

    @property
    def fold(self) -> np.ndarray:
        return self.donor % FOLDS

    @property
    def starts(self) -> np.ndarray:
        return np.append(np.flatnonzero(run_starts(self.person)), len(self.person))

    def take(self, rows: np.ndarray) -> "Sample":
        person, doubt = run_numbers(self.person[rows]), np.broadcast_to(self.doubt, len(self.person))[rows]
        return Sample(self.study[rows], person, self.donor[rows], self.months[rows], self.inflation, doubt)

    def resampled(self, rng: np.random.Generator) -> tuple[np.ndarray, "Sample"]:
        """A bootstrap of people within each study, and its rows."""
        starts = self.starts
        study = run_numbers(self.study[starts[:-1]])
        people = np.bincount(study)
        drawn = np.sort((np.cumsum(people) - people)[study] + rng.integers(people[study]))
        visits = np.diff(starts)[drawn]
        person = np.repeat(np.arange(len(drawn)), visits)
        rows = np.arange(len(person)) + (starts[drawn] - np.cumsum(visits) + visits)[person]
        return rows, Sample(self.study[rows], person, self.donor[rows], self.months[rows], 2)

    def evidence(self, gains: np.ndarray) -> float:
        """The t statistic of a sum over rows, with donors as the independent units."""
        by_donor = np.bincount(self.donor, gains)
        return float(by_donor.sum() / np.sqrt(((by_donor - by_donor.mean()) ** 2).sum() + 1e-300))


def choose_donors(
    block: Block, target: int, receivers: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """The rows to learn from. Past a cap they are a random choice of people, the receivers' own first."""
    rows = block.known_rows(target)
    cap = DONOR_ROWS + DONOR_ROWS_PER_STUDY * len(receivers)
    if len(rows) <= cap:
        return rows
    starts, person = run_starts(block.person[rows]), run_numbers(block.person[rows])
    study = run_numbers(block.study[rows[starts]])
    # Scaling by the study's size takes people evenly from each study, so that small ones keep all theirs.
    turn = rng.random(len(study)) * np.bincount(study)[study]
    queue = np.lexsort((turn, ~np.isin(block.study[rows[starts]], receivers)))
    before = np.cumsum(np.bincount(person)[queue]) - np.bincount(person)[queue]
    return rows[np.isin(person, queue[before < cap])]
