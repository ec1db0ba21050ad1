"""The kernels that grow one tree and send rows down it.

A tree is two arrays with a row per node. A node's children are adjacent and come after it; a leaf has
child 0. Hot loops index with unsigned integers, which spares numba's test for negative positions.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import uint64 as u64

from .binning import MISSING
from .compiling import kernel

CHILD, FEATURE, THRESHOLD, START, STOP = range(5)
MEAN, LEFT_SHARE = range(2)


@kernel
def _uniform(key: np.uint64, counter: int) -> float:
    """SplitMix64: number `counter` of the stream `key`, in [0, 1)."""
    z = key + u64(counter) * u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> u64(31))) >> u64(11)) * 2.0**-53


@kernel
def _goes_right(value: int, threshold: int, left_share: float, key: np.uint64, row: int, node: int) -> bool:
    """A missing value follows a random observed row of its node, so that absence tells nothing."""
    if value == MISSING:
        return _uniform(key, (np.int64(row + 1) << 32) + node) >= left_share
    return value > threshold


@kernel
def bootstrap(
    key: np.uint64,
    draws: int,
    cluster: np.ndarray,
    counts: np.ndarray,
    members: np.ndarray,
    weight: np.ndarray,
) -> int:
    """Resample clusters into `counts`; list the drawn rows in `members`, and return how many."""
    for draw in range(draws):
        counts[u64(_uniform(key, -1 - draw) * len(counts))] += 1
    size = 0
    for row in range(len(cluster)):
        count = counts[u64(cluster[row])]
        members[u64(size)], weight[row] = row, count
        size += count > 0
    return size


@kernel
def grow(
    bins: np.ndarray,
    sizes: np.ndarray,
    y: np.ndarray,
    classes: int,
    weight: np.ndarray,
    members: np.ndarray,
    tries: int,
    min_leaf: float,
    key: np.uint64,
    nodes: np.ndarray,
    values: np.ndarray,
    scratch: np.ndarray,
    indices: np.ndarray,
    histogram: np.ndarray,
    occupied: np.ndarray,
) -> int:
    """Grow a tree on `members`, which ends up ordered by leaf, and return its number of nodes.

    Least squares on class indicators is the Gini index, so one criterion serves both kinds of outcome.
    A histogram row holds a bin's weight, then its outcome sum or the weight of each class in the node.
    Only occupied bins are visited, through a bit mask, which is what makes small nodes cheap.
    """
    row_weight, row_value, total, left, centre = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    features, stack, slot_of_class, row_slot, spill = (
        indices[0],
        indices[1],
        indices[2],
        indices[3],
        indices[4],
    )
    width = bins.shape[1]
    for j in range(width):
        features[j] = j
    nodes[0, START], nodes[0, STOP], stack[0] = 0, len(members), 0
    count, waiting, ticks = 1, 1, 0
    while waiting:
        waiting -= 1
        node = np.int64(stack[waiting])
        start, size = u64(nodes[node, START]), u64(nodes[node, STOP] - nodes[node, START])
        nodes[node, CHILD] = nodes[node, FEATURE] = 0
        node_weight, node_sum, mixed, first = 0.0, 0.0, False, y[members[start]]
        for i in range(size):
            row = members[start + i]
            row_weight[i], row_value[i] = weight[row], weight[row] * y[row]
            node_weight += row_weight[i]
            node_sum += row_value[i]
            mixed |= y[row] != first
        values[node, MEAN] = node_sum / node_weight
        if not mixed or node_weight < 2 * min_leaf:
            continue

        slots, total[1] = 1, node_sum
        if classes:
            slots = 0
            for i in range(size):
                slot_of_class[u64(y[members[start + i]])] = 0
            for i in range(size):
                label = u64(y[members[start + i]])
                if slot_of_class[label] == 0:
                    slots += 1
                    slot_of_class[label], total[slots] = slots, 0.0
                row_slot[i] = slot_of_class[label]
                total[row_slot[i]] += row_weight[i]
        stride, one = u64(slots + 1), u64(1)
        absent = u64(MISSING) * stride

        best_gain, best_feature, best_low, best_high, best_share = 0.0, -1, 0, 0, 0.0
        for attempt in range(tries):
            ticks += 1
            pick = attempt + np.int64(_uniform(key, ticks) * (width - attempt))
            feature = features[pick]
            features[pick], features[attempt] = features[attempt], feature
            words, mask = (sizes[feature] + 63) >> 6, u64(0)
            for i in range(size):
                b = u64(bins[members[start + i], feature])
                histogram[b * stride] += row_weight[i]
                if classes:
                    histogram[b * stride + u64(row_slot[i])] += row_weight[i]
                else:
                    histogram[b * stride + one] += row_value[i]
                if words == 1:
                    mask |= u64(b < u64(64)) << (b & u64(63))
                else:
                    occupied[b >> u64(6)] |= u64(b != u64(MISSING)) << (b & u64(63))
            occupied[0] |= mask
            seen = node_weight - histogram[absent]
            histogram[absent] = 0.0
            for slot in range(one, stride):
                centre[slot] = (total[slot] - histogram[absent + slot]) / seen
                histogram[absent + slot] = left[slot] = 0.0

            gain, low, high, low_weight = 0.0, 0, 0, 0.0
            left_weight, left_sum, spread, previous, mean = 0.0, 0.0, 0.0, 0, centre[1]
            for word in range(words):
                mask, occupied[word] = occupied[word], 0
                while mask:
                    position = word * 64 + np.int64(trailing_zeros(mask))
                    mask &= mask - one
                    right_weight = seen - left_weight
                    allowed = (left_weight >= min_leaf) & (right_weight >= min_leaf)
                    candidate = spread / (left_weight * right_weight)
                    if allowed & (candidate > gain):
                        gain, low, high, low_weight = candidate, previous, position, left_weight
                    at, previous = u64(position) * stride, position
                    left_weight += histogram[at]
                    histogram[at] = 0.0
                    if classes:
                        spread = 0.0
                        for slot in range(one, stride):
                            left[slot] += histogram[at + slot]
                            histogram[at + slot] = 0.0
                            excess = left[slot] - left_weight * centre[slot]
                            spread += excess * excess
                    else:
                        left_sum += histogram[at + one]
                        histogram[at + one] = 0.0
                        excess = left_sum - left_weight * mean
                        spread = excess * excess
            if gain * seen > best_gain:
                best_gain, best_feature, best_low, best_high = gain * seen, np.int64(feature), low, high
                best_share = low_weight / seen
        if best_feature < 0:
            continue

        threshold = (best_low + best_high - 1) >> 1
        kept, moved = start, u64(0)
        for i in range(size):
            row = members[start + i]
            right = _goes_right(bins[row, u64(best_feature)], threshold, best_share, key, row, node)
            members[kept] = spill[moved] = row
            kept += u64(not right)
            moved += u64(right)
        for i in range(moved):
            members[kept + i] = spill[i]
        nodes[node, CHILD], nodes[node, FEATURE], nodes[node, THRESHOLD] = count, best_feature, threshold
        values[node, LEFT_SHARE] = best_share
        nodes[count, START], nodes[count, STOP] = start, kept
        nodes[count + 1, START], nodes[count + 1, STOP] = kept, start + size
        stack[waiting], stack[waiting + 1] = count + 1, count
        count, waiting = count + 2, waiting + 2
    return count


@kernel
def descend(
    bins: np.ndarray,
    rows: np.ndarray,
    nodes: np.ndarray,
    values: np.ndarray,
    key: np.uint64,
    leaf: np.ndarray,
) -> None:
    """Move `leaf[rows]` from the root to each row's leaf, using up `rows`.

    All rows take one step at a time, so that their memory reads overlap.
    """
    active = len(rows) if nodes[0, CHILD] else 0
    while active:
        remaining = u64(0)
        for i in range(active):
            row = rows[i]
            node = leaf[row]
            value, threshold = bins[row, nodes[node, FEATURE]], np.int64(nodes[node, THRESHOLD])
            right = _goes_right(value, threshold, values[node, LEFT_SHARE], key, row, np.int64(node))
            child = u64(nodes[node, CHILD]) + u64(right)
            leaf[row], rows[remaining] = child, row
            remaining += u64(nodes[child, CHILD] != 0)
        active = np.int64(remaining)


@kernel
def add_class_shares(
    rows: np.ndarray,
    leaf: np.ndarray,
    nodes: np.ndarray,
    members: np.ndarray,
    y: np.ndarray,
    shares: np.ndarray,
) -> None:
    for row in rows:
        start, stop = nodes[leaf[row], START], nodes[leaf[row], STOP]
        for i in range(start, stop):
            shares[row, u64(y[members[i]])] += 1 / (stop - start)
