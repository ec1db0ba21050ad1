"""The kernels that grow one tree and send rows down it.

A tree is two arrays with a row per node. A node's children are adjacent and come after it; a leaf has
child 0. Hot loops index with unsigned integers, which spares numba's test for negative positions.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers
from numpy import uint64 as u64

from .binning import MISSING
from .compiling import kernel
from .workspace import Workspace

CHILD, FEATURE, THRESHOLD, START, STOP = range(5)
MEAN, LEFT_SHARE = range(2)

trailing_zeros: Any = numbers.trailing_zeros

ONE, SPAN = u64(1), u64(256)
CELLS_PER_ROW = 2.5
"""In a node with fewer rows than that for its cells, marking the occupied cells beats looking at all."""

LEAF_VOTERS = 12
POSITION = (1 << 22) - 1


@kernel
def _uniform(key: np.uint64, counter: int) -> float:
    """SplitMix64: number `counter` of the stream `key`, in [0, 1)."""
    z = key + u64(counter) * u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> u64(31))) >> u64(11)) * 2.0**-53


@kernel
def _as_float(whole: np.uint64) -> np.float64:
    """Exact below 2^52. Unlike a cast, it runs on several numbers at once without AVX-512."""
    return u64(whole | u64(0x4330000000000000)).view(np.float64) - 2.0**52


@kernel
def _partition(
    column: np.ndarray, rows: np.ndarray, threshold: int, left_share: float, key: np.uint64, node: int
) -> np.uint64:
    """Put first the rows that go left, and return how many they are.

    A missing value follows a random observed row of its node, so that absence tells nothing.
    """
    kept = u64(0)
    for i in range(u64(len(rows))):
        row = rows[i]
        margin = np.int64(column[row]) - threshold - 1
        if column[row] == MISSING:
            margin = np.int64((_uniform(key, (np.int64(row + 1) << 32) + node) - left_share) * 2.0**53)
        rows[i], rows[kept] = rows[kept], row
        # The sign bit, since a comparison would compile to a branch.
        kept += u64(margin) >> u64(63)
    return kept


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
def _fill_histogram(
    bins: np.ndarray,
    rows: np.ndarray,
    tried: np.ndarray,
    sizes: np.ndarray,
    item: np.ndarray,
    work: Workspace,
) -> np.uint64:
    """Add the rows to the histogram; list its occupied cells, predictor by predictor, and return how many.

    A small node marks its cells in a bit mask, so that it never pays for the empty ones.
    """
    histogram, occupied, cells, ends = work.histogram, work.occupied, work.cells, work.ends
    tries, count = u64(len(tried)), u64(0)
    span = 0
    for feature in tried:
        span += sizes[feature]
    small = CELLS_PER_ROW * len(rows) * len(tried) <= span
    # Three predictors to a pass. Past the last one, the sums go to a spare part of the histogram.
    for k in range(u64(0), tries, u64(3)):
        first, second, third = tried[k], tried[min(k + ONE, tries - ONE)], tried[min(k + u64(2), tries - ONE)]
        at = k * SPAN
        for i in range(u64(len(rows))):
            row = rows[i]
            a, b, c = (
                at + bins[row, first],
                at + SPAN + bins[row, second],
                at + SPAN + SPAN + bins[row, third],
            )
            amount = item[row]
            histogram[a] += amount
            histogram[b] += amount
            histogram[c] += amount
            if small:
                occupied[a >> u64(6)] |= ONE << (a & u64(63))
                occupied[b >> u64(6)] |= ONE << (b & u64(63))
                occupied[c >> u64(6)] |= ONE << (c & u64(63))
    if not small:
        for k in range(tries):
            for cell in range(k * SPAN, k * SPAN + u64(sizes[tried[k]])):
                cells[count] = cell
                count += u64(histogram[cell] != 0)
            ends[k] = count
        return count
    for k in range(tries):
        occupied[k * u64(4) + u64(3)] &= ~(ONE << u64(63))
        for word in range(k * u64(4), k * u64(4) + u64((sizes[tried[k]] + 63) >> 6)):
            mask, occupied[word] = occupied[word], 0
            # Eight at a time, overshooting: a loop of varying length costs more than the spare writes.
            while True:
                for _ in range(8):
                    cells[count] = word * u64(64) + trailing_zeros(mask)
                    count += u64(mask != 0)
                    mask &= mask - ONE
                if not mask:
                    break
        ends[k] = count
    return count


@kernel
def _accumulate(histogram: np.ndarray, total: int, tries: int, work: Workspace) -> None:
    """For a split after each listed cell: the sum on its left, and the sum of all rows that have a value.

    One running sum serves every predictor, as each one's last cell takes it back to zero.
    The histogram is left empty.
    """
    cells, ends, left, whole, totals = work.cells, work.ends, work.left, work.whole, work.totals
    for k in range(u64(tries)):
        absent = k * SPAN + u64(MISSING)
        totals[k], histogram[absent] = total - histogram[absent], 0
        if totals[k]:
            histogram[cells[ends[k] - ONE]] -= totals[k]
    running = 0
    for i in range(u64(ends[tries - 1])):
        cell = cells[i]
        running += histogram[cell]
        histogram[cell], left[i], whole[i] = 0, running, totals[cell >> u64(8)]


@kernel
def _class_spread(
    bins: np.ndarray,
    rows: np.ndarray,
    tried: np.ndarray,
    item: np.ndarray,
    y: np.ndarray,
    count: int,
    work: Workspace,
) -> None:
    """Sum the squared excess on the left over the classes present in the node."""
    by_class, class_totals, present = work.by_class, work.class_totals, work.present
    spread, left_weight, whole_weight, kinds = work.spread, work.left_weight, work.whole_weight, 0
    for row in rows:
        label = u64(y[row])
        present[kinds] = label
        kinds += class_totals[label] == 0
        class_totals[label] += item[row]
        for k in range(u64(len(tried))):
            by_class[label, k * SPAN + bins[row, tried[k]]] += item[row]
    for i in range(u64(count)):
        spread[i], left_weight[i], whole_weight[i] = 0.0, work.left[i], work.whole[i]
    for label in present[:kinds]:
        _accumulate(by_class[label], class_totals[label], len(tried), work)
        class_totals[label] = 0
        for i in range(u64(count)):
            excess = work.left[i] * whole_weight[i] - left_weight[i] * work.whole[i]
            spread[i] += excess * excess


@kernel
def grow(
    bins: np.ndarray,
    sizes: np.ndarray,
    y: np.ndarray,
    classes: int,
    weight: np.ndarray,
    members: np.ndarray,
    tries: int,
    min_leaf: int,
    key: np.uint64,
    nodes: np.ndarray,
    values: np.ndarray,
    work: Workspace,
) -> int:
    """Grow a tree on `members`, which ends up ordered by leaf, and return its number of nodes.

    `y` lies in [0, 1], or holds labels. A row's weight and its outcome in fixed point share one integer,
    so a histogram takes one addition per cell. Least squares on class indicators is the Gini index, so
    one criterion serves both kinds of outcome.
    """
    item, features, stack, sums, cells = work.item, work.features, work.stack, work.sums, work.cells
    left, whole, spread = work.left, work.whole, work.spread
    left_weight, whole_weight = work.left_weight, work.whole_weight
    total, bits = 0, 1
    for row in members:
        total += weight[row]
    while total >> bits:
        bits += 1
    unit, weight_mask, sums[0] = (0 if classes else 1 << min(62 - 2 * bits, 52 - bits)), (1 << bits) - 1, 0
    for row in members:
        item[row] = weight[row] * ((np.int64(y[row] * unit + 0.5) << bits) + 1)
        sums[0] += item[row]
    width, tried = bins.shape[1], features[:tries]
    for j in range(width):
        features[j] = j
    nodes[0, START], nodes[0, STOP], stack[0] = 0, len(members), 0
    count, waiting, ticks = 1, 1, 0
    while waiting:
        waiting -= 1
        node, total = np.int64(stack[waiting]), sums[waiting]
        start, stop = u64(nodes[node, START]), u64(nodes[node, STOP])
        node_weight, node_sum = total & weight_mask, total >> bits
        nodes[node, CHILD] = nodes[node, FEATURE] = 0
        values[node, MEAN] = node_sum / (node_weight * max(unit, 1))
        mixed = 0 < node_sum < node_weight * unit
        if classes:
            for i in range(start, stop):
                mixed |= y[members[i]] != y[members[start]]
        if node_weight < 2 * min_leaf or not mixed:
            continue

        for k in range(tries):
            ticks += 1
            pick = u64(k + np.int64(_uniform(key, ticks) * (width - k)))
            features[pick], features[k] = features[k], features[pick]
        rows = members[start:stop]
        candidates = _fill_histogram(bins, rows, tried, sizes, item, work)
        _accumulate(work.histogram, total, tries, work)
        if classes:
            _class_spread(bins, rows, tried, item, y, np.int64(candidates), work)
        else:
            for i in range(candidates):
                on_left, in_all = (
                    _as_float(u64(left[i] & weight_mask)),
                    _as_float(u64(whole[i] & weight_mask)),
                )
                excess = _as_float(u64(left[i]) >> u64(bits)) * in_all
                excess -= on_left * _as_float(u64(whole[i]) >> u64(bits))
                spread[i], left_weight[i], whole_weight[i] = excess * excess, on_left, in_all
        best: Any = 0
        for i in range(candidates):
            on_left, on_right = left_weight[i], whole_weight[i] - left_weight[i]
            gain = spread[i] / (on_left * on_right * whole_weight[i])
            gain = gain if (on_left >= min_leaf) & (on_right >= min_leaf) else 0.0
            # Positive floats order as their bits do. With the position in the low bits, one maximum finds both.
            best = max(best, (np.float64(gain).view(np.int64) & ~POSITION) | np.int64(i))
        if best <= POSITION:
            continue

        best &= POSITION
        feature, threshold = (
            tried[cells[best] >> 8],
            np.int64((cells[best] & 255) + (cells[best + 1] & 255) - 1) >> 1,
        )
        share, moved_sum = left_weight[best] / whole_weight[best], total - left[best]
        kept = start + _partition(bins[:, feature], rows, threshold, share, key, node)
        if classes or whole[best] != total:  # The histogram does not tell where missing values went.
            moved_sum = 0
            for row in members[kept:stop]:
                moved_sum += item[row]
        nodes[node, CHILD], nodes[node, FEATURE], nodes[node, THRESHOLD] = count, feature, threshold
        values[node, LEFT_SHARE] = share
        nodes[count, START], nodes[count, STOP] = start, kept
        nodes[count + 1, START], nodes[count + 1, STOP] = kept, stop
        stack[waiting], sums[waiting] = count + 1, moved_sum
        stack[waiting + 1], sums[waiting + 1] = count, total - moved_sum
        count, waiting = count + 2, waiting + 2
    return count


@kernel
def descend(
    bins: np.ndarray,
    rows: np.ndarray,
    nodes: np.ndarray,
    values: np.ndarray,
    key: np.uint64,
    stack: np.ndarray,
    leaf: np.ndarray,
) -> None:
    """Set `leaf[rows]`, shuffling `rows`. `stack` has a row for each node that may wait, with its rows' span."""
    stack[0, 0], stack[0, 1], stack[0, 2], waiting = 0, 0, len(rows), ONE
    while waiting:
        waiting -= ONE
        node, start, stop = stack[waiting, 0], u64(stack[waiting, 1]), u64(stack[waiting, 2])
        child = nodes[node, CHILD]
        if not child:
            for i in range(start, stop):
                leaf[rows[i]] = node
            continue
        column, threshold = bins[:, nodes[node, FEATURE]], np.int64(nodes[node, THRESHOLD])
        share = values[node, LEFT_SHARE]
        kept = start + _partition(column, rows[start:stop], threshold, share, key, np.int64(node))
        stack[waiting, 0], stack[waiting, 1], stack[waiting, 2] = child + 1, kept, stop
        waiting += u64(kept < stop)
        stack[waiting, 0], stack[waiting, 1], stack[waiting, 2] = child, start, kept
        waiting += u64(start < kept)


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
        # A large leaf is nearly always pure, and a few of its rows speak for it.
        step = 1 + np.int64(stop - start) // LEAF_VOTERS
        share = 1 / ((np.int64(stop - start) + step - 1) // step)
        for i in range(start, stop, step):
            shares[row, u64(y[members[i]])] += share
