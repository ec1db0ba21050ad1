"""missForest as Stekhoven and Buhlmann published it, and the PyPI package of that name."""

from collections.abc import Sequence
from math import isqrt
from typing import Any

import numpy as np

from ..forest import Forest
from ..support.errors import HarmonizeError
from ..support.progress import Advance
from ..support.threads import thread_count
from .block import Block
from .planning import fill_order
from .problem import Fill
from .settings import Settings

TREES = 100
SWEEPS = 10
PYPI_SWEEPS = 5
STRONG = 0.85


def plain_forest(
    block: Block, j: int, used: Sequence[int], known: np.ndarray, **options: Any
) -> tuple[Forest, np.ndarray]:
    """A forest of column j on the `used` columns as they stand, and those columns in the rows of its gaps."""

    def predictors(rows: np.ndarray) -> np.ndarray:
        x = np.zeros((len(used) or 1, len(rows)))
        for column, k in zip(x, used, strict=False):
            block.values[k].take(rows, out=column, mode="clip")
        return x.T

    variable = block.columns[j].variable
    nominal = [k for k, other in enumerate(used) if block.columns[other].is_nominal]
    classes = len(variable.levels) * variable.is_category
    # Fine split points cost time, and only tell on a predictor that nearly determines the outcome.
    strong = block.associations[j, list(used)] > STRONG if len(used) else False
    options["bins"] = np.where(strong, 255, 63)
    forest = Forest.fit(
        predictors(known), block.values[j, known], classes=classes, nominal=nominal, **options
    )
    return forest, predictors(np.flatnonzero(block.gaps[j]))


def published(block: Block, settings: Settings, threads: int | None, advance: Advance) -> list[Fill]:
    """Sweep until the change between sweeps has risen for numbers and categories alike; return the sweep before."""
    order, block = fill_order(block), block.working_copy()
    values, present = block.values, block.pairs.diagonal() > 0
    is_category = np.array([column.variable.is_category for column in block.columns])
    known = {j: np.flatnonzero(~np.isnan(values[j])) for j in order}
    for j in order:
        seen = values[j, known[j]]
        values[j, block.gaps[j]] = (
            np.bincount(seen.astype(np.int64)).argmax() if is_category[j] else np.median(seen)
        )
    change = np.full(2, np.inf)
    for sweep in range(settings.sweeps or SWEEPS):
        before = values.copy()
        for j in order:
            used = [k for k in np.flatnonzero(block.may_predict & present).tolist() if k != j]
            forest, x = plain_forest(
                block,
                j,
                used,
                known[j],
                trees=settings.trees or TREES,
                tries=isqrt(len(used) + 1),
                seed=[settings.seed, sweep, j],
                threads=threads,
                advance=lambda _: advance(0),
            )
            predicted = forest.predict(x, threads=threads)
            values[j, block.gaps[j]] = predicted.argmax(axis=1) if is_category[j] else predicted
            advance()
        moved = np.nan_to_num(values - before)
        numbers = (moved[~is_category] ** 2).sum() / (np.nansum(values[~is_category] ** 2) + 1e-300)
        earlier, change = change, np.array([numbers, np.count_nonzero(moved[is_category])])
        if (change >= earlier).all():
            values = before
            break
    return _fills(block, order, values)


def from_pypi(block: Block, settings: Settings, threads: int | None, advance: Advance) -> list[Fill]:
    """The PyPI package with its own defaults, for comparison. It cannot be cancelled within a block."""
    import pandas as pd

    try:
        from lightgbm import LGBMClassifier, LGBMRegressor
        from missforest import MissForest
    except ImportError as error:
        raise HarmonizeError(
            "The method 'pypi_missforest' needs two more packages. Run: pip install missforest lightgbm"
        ) from error
    order = fill_order(block)
    used = [
        j for j in range(len(block.columns)) if j in order or (block.may_predict[j] and block.pairs[j, j])
    ]
    if not order:
        return []
    if len(used) < 2:
        raise HarmonizeError(
            "The method 'pypi_missforest' needs at least two variables. Use the default method."
        )
    table = pd.DataFrame({f"v{j}": block.values[j] for j in used})
    options: dict[str, Any] = {
        "verbosity": -1,
        "n_estimators": settings.trees or TREES,
        "random_state": settings.seed,
        "n_jobs": thread_count(threads),
        "deterministic": True,
        "force_row_wise": True,
    }
    imputer = MissForest(
        LGBMClassifier(linear_tree=True, **options),
        LGBMRegressor(linear_tree=True, **options),
        categorical=[f"v{j}" for j in used if block.columns[j].variable.is_category] or None,
        max_iter=settings.sweeps or PYPI_SWEEPS,
        verbose=0,
    )
    filled, values = imputer.fit_transform(table), block.values.copy()
    values[used] = filled[table.columns].to_numpy(float).T
    advance(len(order) * (settings.sweeps or SWEEPS))
    return _fills(block, order, values)


def _fills(block: Block, order: Sequence[int], values: np.ndarray) -> list[Fill]:
    gaps = {j: np.flatnonzero(block.gaps[j]) for j in order}
    return [Fill(j, rows, block.columns[j].domain.snap(values[j, rows])) for j, rows in gaps.items()]
