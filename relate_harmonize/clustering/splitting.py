"""Where a group might divide, if it hides two populations that the dendrogram interleaved."""

from collections.abc import Callable, Iterator

import numpy as np

from .comparing import Group
from .moments import Moments, StudyMoments, ratio


def candidate_splits(moments: StudyMoments, group: Group) -> list[tuple[Group, Group]]:
    """For means, spreads and correlations: the best cut on their main axis, and on the most uneven one."""
    splits = []
    for values, weights in _summaries(moments, group):
        gaps = values - ratio((values * weights).sum(axis=0), weights.sum(axis=0))
        standard = gaps * np.sqrt(weights)
        if standard.any():
            axis = np.linalg.eigh(standard @ standard.T)[1][:, -1] @ standard
            uneven = np.arange(len(axis)) == (standard**2).sum(axis=0).argmax()
            splits += [
                _cut(group, gaps * weights @ along, weights @ along**2) for along in (axis, 1.0 * uneven)
            ]
    return splits


def _summaries(moments: StudyMoments, group: Group) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Studies by statistics, with the inverse of each one's sampling variance."""
    pooled, studies = moments.of(group), [moments.studies[k] for k in group]

    def stack(statistic: Callable[[Moments], np.ndarray]) -> np.ndarray:
        return np.array([statistic(study) for study in studies])

    yield stack(lambda s: s.mean), ratio(stack(lambda s: s.count), pooled.variance)
    excess = (np.maximum(pooled.cokurtosis.diagonal(), 3) - 1) * (moments.distinct > 2)
    yield ratio(stack(lambda s: s.variance), pooled.variance), ratio(stack(lambda s: s.freedom), excess)
    paired = moments.columns.owner[:, None] < moments.columns.owner
    freedom = stack(lambda s: (s.pair_freedom * (s.scale > 0))[paired])
    yield stack(lambda s: s.correlation[paired]), freedom / pooled.correlation_variance[paired]


def _cut(group: Group, sums: np.ndarray, weights: np.ndarray) -> tuple[Group, Group]:
    """Order the studies by `sums / weights`, and cut where the two sides differ most."""
    order = np.argsort(ratio(sums, weights), kind="stable")
    below, total = np.cumsum(weights[order])[:-1], weights.sum()
    cut = 1 + ratio(np.cumsum(sums[order])[:-1] ** 2, below * (total - below)).argmax()
    return tuple(sorted(group[k] for k in order[:cut])), tuple(sorted(group[k] for k in order[cut:]))
