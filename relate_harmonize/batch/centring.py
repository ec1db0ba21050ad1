"""Control-median centring, for a table or for a batch added to it later."""

from collections.abc import Sequence

import polars as pl

from ..cohorts import Cohorts, Step
from ..cohorts.table import require_cohorts
from ..support.errors import HarmonizeError, as_list, listing, require_known
from .correction import BATCH_KEY, STEP, apply_correction, batch_medians, grand_medians, with_corrections
from .selecting import Condition, batch_labels, columns_read, measurements

GIVEN_IN_CODE = "(rows chosen in code)"


def centre_batches(
    cohorts: Cohorts,
    controls: Condition | None = None,
    *,
    reference: Condition | None = None,
    method: str | None = None,
    batch: str | Sequence[str] | None = None,
    variables: str | Sequence[str] | None = None,
    without_controls: str = "stop",
    like: Cohorts | None = None,
) -> Cohorts:
    """Move every batch so that the median of its controls is the grand median of the reference controls.

    Values that this makes impossible are emptied, with status invalid. Rates and formulas are computed
    again. The last step of the result holds the tables `targets`, `corrections` and `set_aside`.

    Parameters
    ----------
    cohorts : Cohorts
    controls : SQL text, polars expression or mask
        The control rows, such as `"dose = 'control'"`.
    reference : SQL text, polars expression or mask, optional
        Which of the controls give the grand median, such as `"hours = 24"`. By default all.
    method : "shift" (default) or "ratio"
    batch : column or columns, by default "study"
    variables : list of str, optional
        By default every measured number: not codes, derived columns, or what the conditions read.
    without_controls : "stop", "keep" or "set_aside"
        What to do with a batch's values of a variable when its controls give no usable median.
    like : Cohorts, optional
        An earlier result, whose correction is applied to these raw values. A batch that it knows gets the
        same correction; a new one is centred on the same targets by its own controls.

    Examples
    --------
    >>> df = pl.DataFrame({"study": list("AAABBB"), "dose": [0, 0, 9] * 2, "urea": [4, 6, 9, 8, 10, 12]})
    >>> centred = centre_batches(Cohorts.from_frame(df), "dose = 0")
    >>> centred.frame["urea"].to_list()
    [6.0, 8.0, 11.0, 6.0, 8.0, 10.0]
    >>> later = pl.DataFrame({"study": "C", "dose": [0, 0, 9], "urea": [1, 3, 8]})
    >>> centre_batches(Cohorts.from_frame(later), like=centred).frame["urea"].to_list()
    [6.0, 8.0, 13.0]
    """
    require_cohorts(cohorts, "centre_batches")
    require_known([without_controls], ["stop", "keep", "set_aside"], "choice for without_controls")
    if like is not None:
        if any(option is not None for option in (reference, method, batch, variables)):
            raise HarmonizeError("like= fixes reference, method, batch and variables. Leave those out.")
        if any(step.name == STEP for step in cohorts.steps):
            raise HarmonizeError("This table is centred already. Apply like= to the raw values.")
        for step in centring_steps(like, "like="):
            cohorts = _centre_like(cohorts, step, controls, without_controls)
        return cohorts
    if controls is None:
        raise HarmonizeError("Say which rows are controls, such as controls=\"dose = 'control'\".")
    method, columns = method or "shift", as_list("study" if batch is None else batch)
    require_known([method], ["shift", "ratio"], "method")
    batches, is_control = batch_labels(cohorts, columns), cohorts.mask(controls)
    is_reference = is_control if reference is None else is_control & cohorts.mask(reference)
    for name, rows in (("controls", is_control), ("reference", is_reference)):
        if not rows.any():
            raise HarmonizeError(f"{name} matches no control row. Check its spelling against the table.")
    design = {*columns, *columns_read(cohorts, controls), *columns_read(cohorts, reference)}
    names = measurements(cohorts, None if variables is None else as_list(variables), design)
    targets = grand_medians(cohorts, names, is_reference)
    corrections = with_corrections(batch_medians(cohorts, names, batches, is_control), targets, method)
    settings = {
        "controls": _as_text(controls),
        "reference": _as_text(reference),
        "method": method,
        "batch": columns,
        "variables": names,
        "without_controls": without_controls,
    }
    return apply_correction(cohorts, batches, is_control, targets, corrections, settings)


def _as_text(condition: Condition | None) -> str | None:
    return condition if condition is None or isinstance(condition, str) else GIVEN_IN_CODE


def centring_steps(cohorts: Cohorts, caller: str) -> list[Step]:
    require_cohorts(cohorts, caller)
    if steps := [step for step in cohorts.steps if step.name == STEP]:
        return steps
    raise HarmonizeError(f"{caller} needs a table that was centred. Give it the result of centre_batches.")


def _centre_like(cohorts: Cohorts, step: Step, controls: Condition | None, without_controls: str) -> Cohorts:
    earlier, targets = step.settings, step.tables["targets"]
    if controls is None and earlier["controls"] == GIVEN_IN_CODE:
        raise HarmonizeError("The earlier controls were not SQL text, so they were not kept. Give controls=.")
    controls = earlier["controls"] if controls is None else controls
    present = [name for name in targets["variable"] if name in cohorts.variables]
    if not present:
        raise HarmonizeError(f"This table has none of the centred variables, {listing(targets['variable'])}.")
    names = measurements(cohorts, present)
    for name, unit in targets["variable", "unit"].iter_rows():
        if name in names and unit and (now := cohorts.variables[name].unit) and now != unit:
            raise HarmonizeError(f"{name!r} is in {now} here, but was centred in {unit}. Convert it first.")
    batches, is_control = batch_labels(cohorts, earlier["batch"]), cohorts.mask(controls)
    known = step.tables["corrections"].filter(pl.col("problem").is_null())
    found = with_corrections(batch_medians(cohorts, names, batches, is_control), targets, earlier["method"])
    corrections = pl.concat([known, found.join(known, on=BATCH_KEY, how="anti", maintain_order="left")])
    changed = {"controls": _as_text(controls), "variables": names, "without_controls": without_controls}
    return apply_correction(cohorts, batches, is_control, targets, corrections, {**earlier, **changed})
