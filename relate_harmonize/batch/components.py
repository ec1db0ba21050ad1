"""Principal components, to see whether batches or treatments shape the data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ..cohorts import Cohorts
from ..cohorts.lists import natural_key
from ..cohorts.table import require_cohorts
from ..support.display import Summarized, Summary
from ..support.errors import HarmonizeError, as_list, listing, require_known
from ..support.threads import serial_blas
from .selecting import measurements

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_ROWS = 3
KEPT_COMPONENTS = 5


@dataclass(frozen=True, repr=False, eq=False)
class Components(Summarized):
    """The first principal components of the standardized measurements.

    `rows` marks the complete rows of `cohorts.frame`, and `scores` has a row for each of those. `explained`
    is each component's share of the variance.
    """

    cohorts: Cohorts
    settings: Mapping[str, Any]
    rows: np.ndarray
    scores: np.ndarray
    explained: np.ndarray
    loadings: pl.DataFrame

    def plot(self, colour_by: str = "study") -> Figure:
        """The first two components, coloured by the study or by any variable."""
        from ..figures.batches import component_scores

        variables = [name for name, variable in self.cohorts.variables.items() if variable.is_modelled]
        keys = [key for key in self.cohorts.keys if key in ("study", "visit", "months")]
        require_known([colour_by], [*keys, *variables], "column to colour by")
        column = self.cohorts.frame[colour_by].filter(self.rows)
        if column.dtype == pl.String:
            column = column.cast(pl.Enum(sorted(column.drop_nulls().unique(), key=natural_key)))
        return component_scores(self.scores, self.explained, column)

    def figures(self) -> dict[str, Figure]:
        return {"Principal components by study": self.plot()}

    def summary(self) -> Summary:
        title = (
            f"Principal components of {self.loadings.height} variables, on {len(self.scores):,} complete rows"
        )
        notes = ["Variance explained: " + ", ".join(f"{share:.0%}" for share in self.explained) + "."]
        if left_out := self.settings["left_out"]:
            notes.append(f"Left out as constant, or to keep half of the rows complete: {listing(left_out)}.")
        return Summary(title, notes, {"Loadings": self.loadings})


def pca(cohorts: Cohorts, variables: Sequence[str] | None = None) -> Components:
    """Principal components of the complete rows, with every variable scaled to unit variance.

    Of `variables`, by default all measured numbers, the emptiest are left out until half of the rows are
    complete.

    Examples
    --------
    >>> df = pl.DataFrame({"alt": [1.0, 2.5, 3.0, 4.5], "ast": [2.0, 5.0, 6.0, 9.0]})
    >>> pca(Cohorts.from_frame(df)).explained.round(3).tolist()
    [1.0, 0.0]
    """
    require_cohorts(cohorts, "pca")
    names = measurements(cohorts, None if variables is None else as_list(variables))
    values = cohorts.matrix(names)
    kept, rows = _complete_block(values)
    if len(kept) < 2:
        raise HarmonizeError(
            f"PCA needs two variables that vary together in at least {FEWEST_ROWS} rows, and there are none "
            f"among {listing(names)}. Choose others with variables=, or impute first."
        )
    block = values[rows][:, kept]
    block = (block - block.mean(axis=0)) / block.std(axis=0)
    with serial_blas():
        roots, axes = np.linalg.eigh(block.T @ block / len(block))
        roots, axes = np.maximum(roots[::-1][:KEPT_COMPONENTS], 0), axes[:, ::-1][:, :KEPT_COMPONENTS]
        # An axis has no sign of its own. Fixing one keeps figures of similar tables alike.
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])])
        scores = block @ axes
    used = [names[j] for j in kept]
    loadings = pl.DataFrame({"variable": used, **{f"PC{k}": axis for k, axis in enumerate(axes.T, 1)}})
    settings = {"variables": used, "left_out": [name for name in names if name not in used]}
    return Components(cohorts, settings, rows, scores, roots / len(kept), loadings)


def _complete_block(values: np.ndarray) -> tuple[list[int], np.ndarray]:
    seen = ~np.isnan(values)
    rows = np.ones(len(values), bool)
    kept: list[int] = []
    for j in np.argsort(-seen.sum(axis=0), kind="stable"):
        remaining = rows & seen[:, j]
        enough = max(FEWEST_ROWS, len(values) / 2 if len(kept) >= 2 else 0)
        if remaining.sum() >= enough and np.ptp(values[remaining, j]) > 0:
            rows, kept = remaining, [*kept, int(j)]
    return [j for j in sorted(kept) if np.ptp(values[rows, j]) > 0], rows
