"""What a reader of a pooled model should know of it."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import polars as pl

from ..cohorts import Cohorts, Status, ancestors
from ..imputation import Imputed
from ..support.errors import counted, listing
from .model_data import PERSON, STUDY
from .model_fitting import Design, constant_within

FEW_PARTICIPANTS = 30


def description(model: str, binary: bool, by_study: bool, by_person: bool, rows: pl.DataFrame, m: int) -> str:
    people, studies = rows[PERSON].n_unique(), rows[STUDY].n_unique()
    kind = "Logistic regression (estimates are log odds ratios)" if binary else "Linear regression"
    parts = [f"{kind} on {rows.height:,} rows of {people:,} participants in {counted(studies, 'study')}"]
    if model == "mixed" and not by_person:
        parts.append("with a random intercept for each study")
    elif by_study and studies > 1:
        parts.append("adjusted for study")
    if by_person:
        ways = {
            "mixed": "with a random intercept for each participant",
            "gee": "by GEE with exchangeable correlation within participants",
        }
        parts.append(ways.get(model, "with standard errors clustered by participant"))
    parts.append(f"pooled over {m} draws" if m > 1 else "on complete cases")
    few = " With so few participants, the intervals may be too narrow." * (
        by_person and people < FEW_PARTICIPANTS
    )
    return f"{', '.join(parts)}.{few}"


def between_studies(design: Design) -> Iterator[str]:
    """For a model with no study effect, the terms that only differ between studies."""
    only = constant_within(design.x, design.study) & (design.x != design.x[0]).any(axis=0)
    if only.any():
        terms = listing(term for term, chosen in zip(design.terms, only, strict=True) if chosen)
        yield (
            f"Only whole studies differ in {terms}, and the model allows for no other differences between studies, "
            "so the intervals may be far too narrow. With one row per person, model='mixed' allows for them."
        )


def left_out(cohorts: Cohorts, offered: pl.DataFrame, uniform: Sequence[int], imputed: bool) -> Iterator[str]:
    """Which studies and rows gave the model nothing, and why."""
    names = [name for name in offered.columns if name not in (PERSON, STUDY)]
    lacking = offered.group_by(STUDY).agg(pl.col(names).count() == 0).sort(STUDY)
    for name in names:
        if studies := [cohorts.studies[k] for k in lacking.filter(pl.col(name))[STUDY]]:
            why = "no value of it, and no donor" if imputed else "no value of it"
            yield f"Dropped for lack of {name!r}, with {why}: {listing(studies, 100)}."
    if uniform:
        studies = [cohorts.studies[k] for k in uniform]
        yield f"Dropped because everyone there has the same outcome: {listing(studies, 100)}."
    if incomplete := offered.height - offered.drop_nulls().height:
        empty = listing(name for name in names if offered[name].has_nulls())
        yield f"{incomplete:,} of {offered.height:,} rows are left out, as they have no value of {empty}."


def on_products(imputed: Imputed, terms: Sequence[tuple[str, ...]]) -> Iterator[str]:
    """How far the draws keep the model's interactions, curves and subgroup."""
    names = {name for term in terms for name in term}
    filled = {name for name in names if (imputed.status[name] == Status.IMPUTED.value).any()}
    if not filled or all(len(term) < 2 for term in terms):
        return
    if not imputed.with_terms(terms).terms:
        yield (
            f"Draws by {imputed.settings['method']} know nothing of this model's interactions, curves or subgroup, "
            "and flatten them. The default method keeps them."
        )
        return
    yield "The draws were made for this model, to keep its interactions, curves or subgroup."
    if curved := sorted(name for name in filled if any(term.count(name) > 1 for term in terms)):
        yield f"A curve in {listing(curved)}, which is partly imputed, still comes out a little too flat."


def cautions(imputed: Imputed, names: Sequence[str]) -> Iterator[str]:
    """Where the draws rest on more than the data can show."""
    cohorts, variables = imputed.cohorts, imputed.cohorts.variables
    modelled = [name for name in names if name in variables]
    behind = {*modelled, *(source for name in modelled for source in ancestors(name, variables))}
    plan = imputed.plan.filter(pl.col("variable").is_in(list(behind)) & (pl.col("donor_participants") > 0))
    for a, b in combinations(modelled, 2):
        if not (cohorts.frame[a].is_not_null() & cohorts.frame[b].is_not_null()).any():
            yield (
                f"{a!r} and {b!r} were never observed together. The draws assume that the other variables explain "
                "all of their association, and the data cannot show whether that holds."
            )
    flags = plan.select("variable", "study", "flags").explode("flags", empty_as_null=False)
    flags = flags.filter(~pl.col("flags").str.starts_with("never observed"))
    for name, flag, studies in (
        flags.group_by("variable", "flags", maintain_order=True).agg("study").iter_rows()
    ):
        detail = ", so differences between studies are not in the intervals" * (flag == "one donor study")
        yield f"{name!r} in {listing(dict.fromkeys(studies))}: {flag}{detail}."
    chosen = imputed.settings["predictors"]
    unused = [n for n in modelled if not variables[n].is_modelled or (chosen is not None and n not in chosen)]
    if unused := [name for name in unused if not plan.filter(pl.col("variable") != name).is_empty()]:
        yield (
            f"The imputation did not use {listing(unused)}, so associations of imputed values with them are "
            "pulled towards zero. Impute again with them among the predictors."
        )
