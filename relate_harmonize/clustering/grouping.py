"""Stage 2: from a dendrogram and a test to a partition of the studies."""

from collections.abc import Iterable
from itertools import combinations, product
from typing import NamedTuple, cast

import numpy as np

from ..support.progress import Advance
from .comparing import Comparison, Group, MomentTest, Test
from .splitting import candidate_splits

MOST_PASSES = 10
USUAL_TOLERANCES = (0.2, 0.3, 0.5, 0.8)
ALIKE, NEGLIGIBLE, DIFFERENT, NO_EVIDENCE = "alike", "within tolerance", "different", "no variable in common"


class Record(NamedTuple):
    step: str
    node: int | None
    left: Group
    right: Group
    comparison: Comparison
    verdict: str


class Grouping:
    """Makes each comparison once, and keeps a record of it."""

    def __init__(self, test: Test, alpha: float, tolerance: float, advance: Advance) -> None:
        self.test, self.alpha, self.tolerance, self.advance = test, alpha, tolerance, advance
        self.records: dict[tuple[Group, Group], Record] = {}
        self.step = "dendrogram"
        self.node: int | None = None

    def compare(self, first: Group, second: Group) -> Record:
        left, right = sorted((first, second))
        if (left, right) not in self.records:
            self.advance(0)
            found = self.test(left, right)
            self.records[left, right] = Record(self.step, self.node, left, right, found, self._verdict(found))
        return self.records[left, right]

    def _verdict(self, found: Comparison) -> str:
        if found.p_adjusted is None:
            return NO_EVIDENCE
        if found.p_adjusted >= self.alpha:
            return ALIKE
        return NEGLIGIBLE if found.effect is not None and found.effect < self.tolerance else DIFFERENT

    def _best(self, pairs: Iterable[tuple[Group, Group]]) -> Record | None:
        """The most alike of the pairs that may merge."""
        records = (self.compare(*pair) for pair in pairs)
        allowed = (record for record in records if record.verdict in (ALIKE, NEGLIGIBLE))
        return max(allowed, key=lambda record: record.comparison.likeness, default=None)

    def partition(self, linkage: np.ndarray) -> list[Group]:
        groups = self._walk(linkage)
        return self._refine(groups, self.test) if isinstance(self.test, MomentTest) else groups

    def looser(self, groups: list[Group], linkage: np.ndarray) -> dict[float, list[Group]]:
        """The partitions that the usual tolerances give, where they have fewer groups than `groups`."""
        found: dict[float, list[Group]] = {}
        effects = [self.compare(*pair).comparison.effect for pair in combinations(groups, 2)]
        least = max(min(filter(None, effects), default=np.inf), self.tolerance)
        for tolerance in USUAL_TOLERANCES if isinstance(self.test, MomentTest) else ():
            if tolerance > least:
                looser = _Unrecorded(self.test, self.alpha, tolerance, self.advance).partition(linkage)
                if len(looser) < len(groups):
                    groups = found[tolerance] = looser
        return found

    def _walk(self, linkage: np.ndarray) -> list[Group]:
        """Go up the dendrogram. At each node, groups from one branch may merge with groups from the other."""
        under: list[list[Group]] = [[(study,)] for study in range(len(linkage) + 1)]
        for node, (first, second) in enumerate(linkage[:, :2].astype(int)):
            self.node = node
            under.append(self._merge(under[first] + under[second], product(under[first], under[second])))
        return under[-1]

    def _merge(self, groups: list[Group], pairs: Iterable[tuple[Group, Group]]) -> list[Group]:
        waiting = list(pairs)
        while best := self._best(waiting):
            gone, merged = {best.left, best.right}, tuple(sorted(best.left + best.right))
            groups = [group for group in groups if group not in gone]
            waiting = [pair for pair in waiting if gone.isdisjoint(pair)] + [(merged, g) for g in groups]
            groups.append(merged)
        return sorted(groups)

    def _refine(self, groups: list[Group], test: MomentTest) -> list[Group]:
        """Undo early merges: low in the dendrogram, a small study had too little to be compared with."""
        self.step, self.node = "refinement", None
        seen: list[list[Group]] = []
        while groups not in seen and len(seen) < MOST_PASSES:
            seen.append(groups)
            for study in np.argsort(test.baseline.sizes, kind="stable"):
                groups = self._reassign(int(study), groups)
            groups = [part for group in groups for part in self._split(group, test)]
            groups = self._merge(groups, combinations(groups, 2))
        return groups

    def _reassign(self, study: int, groups: list[Group]) -> list[Group]:
        others = [rest for group in groups if (rest := tuple(k for k in group if k != study))]
        best = self._best(((study,), group) for group in others)
        if best is None:
            return sorted([*others, (study,)])
        joined = tuple(sorted(best.left + best.right))
        return sorted(joined if group in (best.left, best.right) else group for group in others)

    def _split(self, group: Group, test: MomentTest) -> list[Group]:
        if len(group) < 3:
            return [group]
        records = (self.compare(*split) for split in candidate_splits(test.moments, group))
        unlike = [record for record in records if record.verdict == DIFFERENT]
        if not unlike:
            return [group]
        worst = min(unlike, key=lambda record: record.comparison.likeness)
        return self._split(worst.left, test) + self._split(worst.right, test)

    def close(self, groups: list[Group]) -> list[Record]:
        """Every test in the order made, then those between the final groups, as the step `final`."""
        made = list(self.records.values())
        final = [self.compare(*pair)._replace(step="final", node=None) for pair in combinations(groups, 2)]
        return made + final


class _Unrecorded(Grouping):
    """Reaches the same groups sooner, by skipping the tests whose verdict is plain."""

    def _best(self, pairs: Iterable[tuple[Group, Group]]) -> Record | None:
        return super()._best(pair for pair in pairs if self._may_merge(*sorted(pair)))

    def _may_merge(self, left: Group, right: Group) -> bool:
        self.advance(0)
        return not cast(MomentTest, self.test).surely_differ(left, right, self.alpha, self.tolerance)
