"""The two designs: which values to hide, and which participants to learn them from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.stats import rankdata

from ..cohorts import GAPS, Cohorts, Status
from ..cohorts.status import marked
from ..support.errors import HarmonizeError
from .choosing import known_cells
from .hiding import hide, take

OTHER_STUDIES, SAME_STUDY = "other studies", "same study"
MECHANISMS = ("MCAR", "MAR", "MNAR")
FEWEST_OUTSIDE_DONORS = 30
LOG_ODDS_RANGE = 4.0
"""Under MAR and MNAR, how much higher the log odds of being hidden are at the top than at the bottom."""


@dataclass(frozen=True)
class Trial:
    """A table with values hidden. `rows` places it in the full table; the masks are over its own rows."""

    table: Cohorts
    rows: np.ndarray
    tested: np.ndarray
    scored: dict[str, np.ndarray]
    labels: dict[str, object]


@dataclass(frozen=True)
class Across:
    """Hide a variable at every visit of some of one study's participants, and learn it from others.

    `also_lacking` lists, for each study that really lacks the variable, what else it lacks. Replicates
    take those lists in turn and hide them too, or a test would be predicted from its own subscores.
    """

    variable: str
    study: str
    hidden_share: float
    donor_share: float
    equal_donors: bool
    also_lacking: Sequence[Sequence[str]]

    def trials(self, cohorts: Cohorts, seed: int, replicate: int) -> Iterator[Trial]:
        person, known = cohorts.person_index, known_cells(cohorts, self.variable)
        at_home = cohorts.study_index == cohorts.studies.index(self.study)
        locals_ = np.unique(person[known & at_home])
        tested = _turn(locals_, self.hidden_share, seed, replicate)
        pools = {
            OTHER_STUDIES: np.unique(person[known & ~at_home]),
            SAME_STUDY: np.setdiff1d(locals_, tested),
        }
        # A handful of donors would condemn a variable that, in practice, flows the other way.
        if len(pools[OTHER_STUDIES]) < min(FEWEST_OUTSIDE_DONORS, len(pools[SAME_STUDY])):
            del pools[OTHER_STUDIES]
        pools = {donors: pool for donors, pool in pools.items() if len(pool)}
        rng = np.random.default_rng([seed, replicate, 1])
        is_tested = np.isin(person, tested)
        lacking = self.also_lacking[replicate % len(self.also_lacking)] if self.also_lacking else ()
        for donors, pool in pools.items():
            available = min(map(len, pools.values())) if self.equal_donors else len(pool)
            chosen = rng.permutation(pool)[: max(2, round(self.donor_share * available))]
            rows = np.flatnonzero(is_tested | np.isin(person, chosen))
            cells = {self.variable: is_tested[rows], **dict.fromkeys(lacking, at_home[rows])}
            yield Trial(
                self._without_donor_gaps(hide(take(cohorts, rows), cells), ~is_tested[rows]),
                rows,
                is_tested[rows],
                {self.variable: (is_tested & known)[rows]},
                {
                    "study": self.study,
                    "donors": donors,
                    "hidden_share": self.hidden_share,
                    "donor_share": self.donor_share,
                },
            )

    def _without_donor_gaps(self, table: Cohorts, donor: np.ndarray) -> Cohorts:
        """The donors' own gaps are never scored, so no model need be fitted for them."""
        status = table.status[self.variable]
        spared = marked(status, status.is_in(GAPS) & pl.Series(donor), Status.NOT_APPLICABLE)
        return replace(table, status=table.status.with_columns(spared))


def _turn(people: np.ndarray, share: float, seed: int, replicate: int) -> np.ndarray:
    """A share of the people. As in cross-validation, nobody is tested again until the others have been."""
    lap, turn = divmod(replicate, int(1 / share))
    count = max(1, round(share * len(people)))
    return np.roll(np.random.default_rng([seed, lap, 0]).permutation(people), -turn * count)[:count]


@dataclass(frozen=True)
class ByMechanism:
    """Hide a share of each variable's known cells, in a sample of `size` participants."""

    variables: Sequence[str]
    mechanism: str
    hidden_share: float
    size: int
    driver: str | None

    def trials(self, cohorts: Cohorts, seed: int, replicate: int) -> Iterator[Trial]:
        # Every mechanism and share starts from the same random numbers, so that their curves are comparable.
        rng = np.random.default_rng([seed, replicate, 2])
        person = cohorts.person_index
        rows = np.flatnonzero(np.isin(person, rng.permutation(person.max() + 1)[: self.size]))
        sample = take(cohorts, rows)
        cells = {name: self._hidden(sample, name, rng) for name in self.variables}
        if self.mechanism == "MAR":
            cells.pop(str(self.driver), None)
        labels = {"mechanism": self.mechanism, "hidden_share": self.hidden_share, "size": self.size}
        yield Trial(hide(sample, cells), rows, np.ones(len(rows), bool), cells, labels)

    def _hidden(self, sample: Cohorts, name: str, rng: np.random.Generator) -> np.ndarray:
        known = np.flatnonzero(known_cells(sample, name))
        risk = rng.logistic(size=len(known))
        if cause := {"MCAR": None, "MAR": self.driver, "MNAR": name}[self.mechanism]:
            risk += LOG_ODDS_RANGE * _percentile(sample.matrix([cause])[known, 0])
        count = min(max(1, round(self.hidden_share * len(known))), len(known) - 1)
        hidden = np.zeros(sample.frame.height, bool)
        hidden[known[np.argsort(-risk)[:count]]] = True
        return hidden


def _percentile(values: np.ndarray) -> np.ndarray:
    """Ranks between 0 and 1, with the middle for a missing value."""
    ranks = rankdata(values, nan_policy="omit") / (1 + np.count_nonzero(~np.isnan(values)))
    return np.nan_to_num(ranks, nan=0.5)


def usual_driver(cohorts: Cohorts, variables: Sequence[str], candidates: Sequence[str]) -> str:
    """The variable that drives MAR: one that is not to be hidden if any, and then the most related one."""
    usable = [name for name in candidates if [name] != list(variables)]
    if not usable:
        raise HarmonizeError("MAR needs a second variable to depend on. Pass mechanisms=['MCAR', 'MNAR'].")
    spare = [name for name in usable if name not in variables] or usable
    # Gaps sit at the middle rank, which marks down a variable that is often missing.
    ranks = np.apply_along_axis(_percentile, 0, cohorts.matrix([*spare, *variables]))
    related = np.abs(np.corrcoef(ranks.T)[: len(spare), len(spare) :]).sum(axis=1)
    return spare[int(related.argmax())]
