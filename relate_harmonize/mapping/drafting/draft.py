"""`draft_map`, and the `Draft` whose proposals become a map when accepted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from ...cohorts import KEYS
from ...cohorts.declaring import VARIABLE_COLUMNS, as_row, declare
from ...cohorts.lists import code_key, join_list, number_text, split_list
from ...reading import open_source
from ...support.display import Summarized, Summary
from ...support.errors import HarmonizeError, listing
from ...support.progress import Progress, tracking
from .. import VariableMap, read_map
from ..format import FIRST_ROW
from .matching import Naming
from .proposing import NEAREST, Target, find_targets, key_proposals, new_targets, rule_proposals
from .shapes import survey

RULE_COLUMNS = ["variable", "study", "table", "source", "where", "visit", "missing", "recode", "unit"]
PROPOSAL = dict.fromkeys(RULE_COLUMNS, pl.String) | {
    "score": pl.Float64,
    "rank": pl.Int64,
    "reason": pl.String,
}
CONFIDENT = 0.8


@dataclass(frozen=True, repr=False, eq=False)
class Draft(Summarized):
    """Proposed rules, none of which is in a map until it is accepted.

    Attributes
    ----------
    proposals : polars.DataFrame
        `id`, the columns of a rule, a `score` from 0 to 1, a `rank` among the columns that could give that
        variable in that study, and a `reason`. The score orders proposals; it is not a probability.
    variables : polars.DataFrame
        The new variables that proposals refer to, as rows of a map.
    unmatched : polars.DataFrame
        Each variable and study with neither a rule nor a proposal.
    base : VariableMap or None
        The map that accepted proposals are added to.
    """

    proposals: pl.DataFrame
    variables: pl.DataFrame
    unmatched: pl.DataFrame
    base: VariableMap | None = None

    def accept(self, ids: Iterable[int] | float | None = None, min_score: float | None = None) -> VariableMap:
        """The map with these proposals added.

        Parameters
        ----------
        ids : list of int, optional
            Proposals to accept, whatever their score.
        min_score : float, optional
            Also accept each first-ranked proposal with at least this score, unless `ids` has chosen another
            column for its variable and study. With neither argument, it is 0.8.
        """
        if isinstance(ids, float):
            ids, min_score = None, ids
        if ids is None and min_score is None:
            min_score = CONFIDENT
        wanted = [ids] if isinstance(ids, int) else [] if ids is None else list(ids)
        if unknown := [id_ for id_ in wanted if id_ not in range(1, self.proposals.height + 1)]:
            raise HarmonizeError(f"There is no proposal {listing(unknown)}. Take ids from .proposals['id'].")
        if min_score is not None and not (isinstance(min_score, int | float) and 0 <= min_score <= 1):
            raise HarmonizeError(f"min_score is {min_score!r}. Give a number from 0 to 1.")
        chosen = pl.col("id").is_in(pl.Series(wanted, dtype=pl.Int64).implode())
        if min_score is not None:
            overruled = (chosen & (pl.col("rank") > 1)).any().over("variable", "study")
            chosen |= (pl.col("rank") == 1) & (pl.col("score") >= min_score) & ~overruled
        return self._with(self.proposals.filter(chosen))

    def _with(self, accepted: pl.DataFrame) -> VariableMap:
        # Studies that agree share a row: a list, not `*`, so that a study added later is looked at afresh.
        alike = [column for column in RULE_COLUMNS if column != "study"]
        rules = accepted.group_by(alike, maintain_order=True).agg("study")
        rules = rules.with_columns(
            study=pl.Series([join_list(s) for s in rules["study"].to_list()], dtype=pl.String)
        )
        variables = self.variables.filter(pl.col("name").is_in(accepted["variable"].implode()))
        base = self.base or VariableMap(variables.clear(), rules.clear().select(RULE_COLUMNS))
        nearest = (
            accepted.filter(pl.col("reason").str.ends_with(NEAREST))
            .group_by("study", maintain_order=True)
            .agg("table")
        )
        settings = [
            {"setting": "nearest_date", "value": join_list(tables), "study": join_list([study])}
            for study, tables in nearest.iter_rows()
        ]
        added = {
            "variables": variables,
            "rules": rules.select(RULE_COLUMNS),
            "settings": pl.DataFrame(settings),
        }
        return VariableMap(
            **{
                name: pl.concat([sheet, added[name]], how="diagonal") if added[name].height else sheet
                for name, sheet in base.sheets.items()
            }
        )

    def summary(self) -> Summary:
        first = self.proposals.filter(rank=1)
        doubtful = first.filter(pl.col("score") < CONFIDENT)
        note = (
            f"{first.height - doubtful.height:,} score at least {CONFIDENT}, and .accept() takes those. "
            f"{doubtful.height:,} need a closer look; .proposals has them all, with their reasons."
        )
        # Reasons and recodes quote cell values, so they stay out of a display that may be saved.
        shown = first.sort("score", maintain_order=True).select(
            "id", "variable", "study", "table", "source", "score"
        )
        return Summary(f"Draft: {first.height:,} proposed rules", [note], {"Least certain first": shown})


def draft_map(sources: Mapping[str, Any], vmap: Any = None, progress: Progress = True) -> Draft:
    """Propose where each study keeps each variable, from names, labels and values.

    Parameters
    ----------
    sources : dict of study name to file, folder, frame or dict of tables
    vmap : VariableMap or path, optional
        Proposals are for its variables and keys, in the studies where they have no rule yet. With no map, or
        one with no variables, columns that look like one thing become new variables.
    progress : bool or callable

    Examples
    --------
    >>> north = pl.DataFrame({"id": [1, 2], "sex": ["Male", "Female"], "weight_kg": [81.5, 64.0]})
    >>> south = pl.DataFrame({"ID": [1, 2], "Gender": ["F", "M"], "weight_lbs": [140.0, 176.5]})
    >>> rules = draft_map({"North": north, "South": south}).accept().rules
    >>> rules.filter(study="South").select("variable", "source", "recode", "unit").rows()
    [('participant', 'ID', None, None), ('sex', 'Gender', 'F=Female; M=Male', None),
     ('weight', 'weight_lbs', None, 'lb')]
    """
    if not isinstance(sources, Mapping) or not sources:
        raise HarmonizeError("Give the studies as a dict of name to source, such as {'North': 'north.csv'}.")
    base = None if vmap is None else read_map(vmap)
    with tracking(progress, 2 * len(sources) + 1, "Drafting") as advance:
        studies = {}
        for name, source in sources.items():
            studies[str(name)] = survey(str(name), open_source(source), len(sources) == 1, advance)
            advance()
        ruled = _ruled(base, list(studies))
        if base is not None and base.rows("variables"):
            targets = _declared_targets(base, ruled)
            find_targets(targets, list(studies.values()), advance)
        else:
            targets = new_targets(list(studies.values()), advance)
        rows: list[dict[str, Any]] = []
        for study in studies.values():
            rows += key_proposals(study, [key for key in KEYS if study.name in ruled.get(key, ())])
        for target in targets:
            rows += rule_proposals(target, studies)
            advance(0)
        advance()
    proposals = pl.DataFrame(rows, PROPOSAL)
    unmatched = [
        (target.variable.name, study)
        for target in targets
        for study in studies
        if study not in target.matches and study not in target.settled and not target.variable.formula
    ]
    return Draft(
        proposals.select(pl.int_range(1, pl.len() + 1).alias("id"), pl.all()),
        pl.DataFrame(
            [{**as_row(t.variable), "rate": None} for t in targets if t.is_new],
            dict.fromkeys(VARIABLE_COLUMNS, pl.String),
        ),
        pl.DataFrame(unmatched, {"variable": pl.String, "study": pl.String}, orient="row"),
        base,
    )


def _ruled(vmap: VariableMap | None, studies: list[str]) -> dict[str, set[str]]:
    """The studies in which each variable and key already has a rule."""
    ruled: dict[str, set[str]] = {}
    for rule in vmap.rules.iter_rows(named=True) if vmap else ():
        named = set(map(code_key, split_list(rule.get("study")))) or {"*"}
        covered = (study for study in studies if named & {"*", code_key(study)})
        ruled.setdefault(code_key(rule.get("variable") or ""), set()).update(covered)
    return ruled


def _declared_targets(vmap: VariableMap, ruled: Mapping[str, set[str]]) -> list[Target]:
    rows = vmap.rows("variables")
    variables, flaws = declare(rows)
    if flaws:
        raise HarmonizeError(f"Row {flaws[0].row} of the map's variables: {flaws[0].message}")
    spellings: dict[str, dict[str, None]] = {}
    for rule in vmap.rules.iter_rows(named=True):
        if rule.get("source") and not rule.get("where"):
            spellings.setdefault(code_key(rule.get("variable") or ""), {})[rule["source"]] = None
    targets = []
    for number, row in rows.items():
        variable = variables[str(row["name"])]
        key, note = code_key(variable.name), vmap.variables.row(number - FIRST_ROW, named=True).get("note")
        levels = [level if isinstance(level, str) else number_text(level) for level in variable.levels]
        # A note such as `1=Male; 2=Female` says what numbered levels mean.
        pairs = (item.partition("=") for item in (note or "").split(";"))
        meanings = {code.strip(): text.strip() for code, _, text in pairs if text and code.strip() in levels}
        own = Naming(variable.name, variable.label or "", answers=tuple(meanings.values() or levels))
        namings = [own, *map(Naming, spellings.get(key, ()))]
        targets.append(Target(variable, namings, meanings, ruled.get(key, ())))
    return targets
