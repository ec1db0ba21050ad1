"""From a harmonized cell back to its file, row and rule."""

import polars as pl

from ..cohorts import Cohorts
from ..cohorts.table import require_cohorts
from ..support.errors import HarmonizeError, require_known
from .running import Outcome

OFFERS_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("source", "variable"), pl.String()),
        "offer": pl.UInt16(),
        "rule_row": pl.Int64(),
        **dict.fromkeys(("file", "column"), pl.String()),
    }
)


def origins(outcome: Outcome) -> dict[str, pl.DataFrame]:
    """What `trace` needs, for a step's `rows`. Variables from one table share their columns' memory."""
    offers = [
        (study.source, name, number, *offer)
        for study in outcome.studies
        for name, own in study.offers.items()
        for number, offer in enumerate(own)
    ]
    table, names = outcome.table, list(outcome.variables)
    return {
        "file_rows": table.rows[names],
        "offer_numbers": table.offers[names],
        "sources": table.sources.to_frame("source"),
        "offers": pl.DataFrame(offers, OFFERS_SCHEMA, orient="row"),
    }


def trace(
    cohorts: Cohorts,
    variable: str,
    study: str | None = None,
    participant: str | int | None = None,
    visit: str | int | None = None,
) -> pl.DataFrame:
    """Where a variable's cells came from, as `harmonize` left them. This shows participants' rows.

    Parameters
    ----------
    cohorts : Cohorts
        From `harmonize`, or made from such.
    variable : str
    study, participant, visit : optional
        Which visits to show; all by default.

    Returns
    -------
    polars.DataFrame
        The keys, `value` and `status`; then the `file`, its `row` and `column`, and the map's `rule_row`; or
        else the `formula` that gave the value. A carried value shows the row that it was taken from.

    Examples
    --------
    >>> import relate_harmonize as rh
    >>> rules = [{"variable": "age", "source": "AGE"}]
    >>> vmap = {"variables": [{"name": "age", "type": "integer"}], "rules": rules}
    >>> cohorts = rh.harmonize(vmap, {"A": {"demog": pl.DataFrame({"AGE": [70, 81]})}})
    >>> trace(cohorts, "age").select("value", "file", "row", "column", "rule_row").row(1)
    (81, 'demog', 2, 'AGE', 2)
    """
    require_cohorts(cohorts, "trace")
    while cohorts.parent is not None:
        cohorts = cohorts.parent
    if len(cohorts.steps) != 1 or "offers" not in (kept := cohorts.steps[0].rows):
        raise HarmonizeError(
            "These cohorts were not made by rh.harmonize, so their cells have no files or rules."
        )
    require_known([variable], cohorts.variables, "variable")
    cells = cohorts.frame[cohorts.keys].with_columns(
        value=cohorts.frame[variable],
        status=cohorts.status[variable],
        row=kept["file_rows"][variable],
        offer=kept["offer_numbers"][variable],
        source=kept["sources"]["source"].cast(pl.String),
    )
    for key, wanted in {"study": study, "participant": participant, "visit": visit}.items():
        if wanted is not None:
            require_known([key], cohorts.keys, "key")
            cells = cells.filter(pl.col(key) == str(wanted))
            if not cells.height:
                raise HarmonizeError(
                    f"No visit has the {key} {wanted!r}. Check its spelling; 0870 is not 870."
                )
    offers = kept["offers"].filter(pl.col("variable") == variable)
    cells = cells.join(offers, on=["source", "offer"], how="left", maintain_order="left")
    return _with_formula(cells, cohorts, variable).select(
        *cohorts.keys, "value", "status", "file", "row", "column", "rule_row", "formula"
    )


def _with_formula(cells: pl.DataFrame, cohorts: Cohorts, variable: str) -> pl.DataFrame:
    """A cell with no row in a file has no rule either; if it has a value, that was computed."""
    declared = cohorts.steps[0].tables["variables"].filter(pl.col("name") == variable)
    formula = declared["formula"][0] if declared.height and "formula" in declared else None
    if source := cohorts.variables[variable].rate_of:
        formula = f"change in {source} per month since the previous measured visit"
    from_file = pl.col("row").is_not_null()
    return cells.with_columns(
        pl.when(from_file).then(pl.col("file", "column", "rule_row")),
        formula=pl.when(~from_file & pl.col("value").is_not_null()).then(pl.lit(formula, pl.String)),
    )
