"""Before and after centring, as figures."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import polars as pl

from ..cohorts import Cohorts
from ..cohorts.lists import natural_key
from ..support.errors import HarmonizeError, as_list, require_known
from .centring import centring_steps
from .components import pca
from .selecting import batch_labels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_BY_DEFAULT = 6


def centring_figures(centred: Cohorts, variables: str | Sequence[str] | None = None) -> dict[str, Figure]:
    """The last centring, before and after: each batch's controls, the gaps, and the principal components.

    By default the controls are shown for the six variables whose batches differed most.

    Examples
    --------
    >>> from relate_harmonize import centre_batches
    >>> df = pl.DataFrame({"study": list("AAABBB"), "dose": [0, 0, 9] * 2, "urea": [4, 6, 9, 8, 10, 12]})
    >>> list(centring_figures(centre_batches(Cohorts.from_frame(df), "dose = 0")))
    ['Controls before and after centring']
    """
    from ..figures.batches import components_before_after, controls_before_after, gaps_before_after

    step, after = centring_steps(centred, "centring_figures")[-1], centred
    while after.parent is not None and after.steps[-1].name != step.name:
        after = after.parent
    if (before := after.parent) is None:
        raise HarmonizeError("This table no longer holds its raw values. Centre them again to see both.")
    names, batches = step.settings["variables"], batch_labels(after, step.settings["batch"])
    controls = step.rows["controls"]["control"]
    shown = _most_corrected(before, after, names) if variables is None else as_list(variables)
    require_known(shown, names, "centred variable")
    order = pl.Enum(sorted(batches.unique(), key=natural_key))
    raw, corrected = (table.frame[shown].filter(controls) for table in (before, after))
    targets = dict(step.tables["targets"]["variable", "target"].iter_rows())
    medians = controls_before_after(raw, corrected, batches.filter(controls).cast(order), targets)
    figures = {"Controls before and after centring": medians}
    if any(after.frame[name].has_nulls() for name in names):
        figures["Gaps before and after centring"] = gaps_before_after(before.frame[names], after.frame[names])
    # Without two variables that were measured together there are no components to show.
    with suppress(HarmonizeError):
        found = [pca(table, names) for table in (before, after)]
        figures["Principal components before and after centring"] = components_before_after(
            *[(c.scores, c.explained, batches.filter(c.rows).cast(order)) for c in found]
        )
    return figures


def _most_corrected(before: Cohorts, after: Cohorts, names: Sequence[str]) -> list[str]:
    def moved(name: str) -> float:
        change, spread = (after.frame[name] - before.frame[name]).std(), before.frame[name].std()
        return change / spread if isinstance(change, float) and isinstance(spread, float) and spread else 0

    return sorted(names, key=moved, reverse=True)[:SHOWN_BY_DEFAULT]
