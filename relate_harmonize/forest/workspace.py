"""The scratch arrays of one thread that grows trees, allocated here because kernels compile faster without."""

from typing import NamedTuple

import numpy as np


class Workspace(NamedTuple):
    # By row, or by waiting node.
    item: np.ndarray
    stack: np.ndarray
    sums: np.ndarray
    # By predictor, or by tried predictor.
    features: np.ndarray
    ends: np.ndarray
    totals: np.ndarray
    # By cell: 256 bins for each tried predictor, and for two spare ones.
    histogram: np.ndarray
    occupied: np.ndarray
    by_class: np.ndarray
    # By candidate split.
    cells: np.ndarray
    left: np.ndarray
    whole: np.ndarray
    left_weight: np.ndarray
    whole_weight: np.ndarray
    spread: np.ndarray
    # By class.
    class_totals: np.ndarray
    present: np.ndarray


def workspace(rows: int, width: int, tries: int, classes: int) -> Workspace:
    cells = 256 * tries
    return Workspace(
        item=np.empty(rows, np.int64),
        stack=np.empty(rows + 2, np.uint32),
        sums=np.empty(rows + 2, np.int64),
        features=np.empty(width, np.uint32),
        ends=np.empty(tries, np.uint64),
        totals=np.empty(tries, np.int64),
        histogram=np.zeros(cells + 512, np.int64),
        occupied=np.zeros(4 * tries + 8, np.uint64),
        by_class=np.zeros((classes, cells), np.int64),
        cells=np.empty(cells + 1, np.uint32),
        left=np.empty(cells, np.int64),
        whole=np.empty(cells, np.int64),
        left_weight=np.empty(cells),
        whole_weight=np.empty(cells),
        spread=np.empty(cells),
        class_totals=np.zeros(classes, np.int64),
        present=np.empty(classes + 1, np.uint32),
    )
