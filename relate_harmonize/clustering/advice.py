"""What the groups mean for someone who must decide how to impute, in plain words."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from ..support.errors import listing
from .baseline import FEWEST_PARTICIPANTS
from .explaining import stranded
from .grouping import ALIKE, DIFFERENT, NEGLIGIBLE

if TYPE_CHECKING:
    from .result import Related

FEW_STUDIES = 4
FEW_VARIABLES = 2


def advice(related: Related) -> list[str]:
    return [*_choice(related), *_donors(related), *_thin_evidence(related), *_scope(related)]


def _choice(related: Related) -> list[str]:
    if found := related.settings.get("found_groups"):
        groups = "; ".join(", ".join(group) for group in found)
        return [f"The user chose these groups. The tests belong to those that relate found: {groups}."]
    if len(related.groups) == 1:
        lenient = (related.tests["verdict"] == NEGLIGIBLE).any()
        return [
            f"No difference {'passes the tolerance' if lenient else 'was found'}: pool all studies to impute."
        ]
    notes = []
    apart = related.tests.filter(step="final", verdict=DIFFERENT).sort("effect", maintain_order=True)
    if apart.height:
        closest = apart.row(0, named=True)
        notes.append(
            f"The closest groups are {listing(closest['left'], 3)} against {listing(closest['right'], 3)}. "
            f"Their largest difference is {closest['effect']:.2f}, in the {closest['largest']}."
        )
    if related.tolerances.height:
        options = [
            f"{len(groups)} at {tolerance:g}" for tolerance, groups, _ in related.tolerances.iter_rows()
        ]
        notes.append(
            "A tolerance merges studies despite differences up to its size: 0.2 is small, and 0.8 large. "
            f"The number of groups is then {', '.join(options)}."
        )
    if apart.height and len(related.participants) <= FEW_STUDIES:
        notes.append(
            "So few studies leave little choice of donors. Studies that recruited different people can still "
            "impute each other well, if their variables relate in the same way: evaluate measures that."
        )
    return notes


def _donors(related: Related) -> list[str]:
    left = stranded(related.donors)
    if left.is_empty():
        served = (related.donors["donors"].list.len() > 0).all() and related.donors.height
        return ["Every variable that a study lacks has a donor in its group."] if served else []
    gaps = [f"{variable} in {study}" for study, variable in left["study", "variable"].iter_rows()]
    return [
        f"No donor in the group: {listing(gaps, 6)}. Imputing within these groups leaves such a variable "
        "empty, or fills it from the few values that the group has. If your analysis needs it, move the "
        "study to a group that has it, or impute with all studies pooled."
    ]


def _thin_evidence(related: Related) -> list[str]:
    notes = []
    tiny = [study for study, size in related.participants.items() if size < FEWEST_PARTICIPANTS]
    if tiny:
        notes.append(
            f"Left alone, with under {FEWEST_PARTICIPANTS} participants to compare: {listing(tiny)}."
        )
    made = related.tests.filter(pl.col("p_value").is_not_null())
    compared = {*made["left"].explode(), *made["right"].explode()}
    if unseen := [study for study in related.participants if study not in compared and study not in tiny]:
        notes.append(f"Left alone, with no variable in common with another study: {listing(unseen)}.")
    alike = made.filter(pl.col("verdict").is_in([ALIKE, NEGLIGIBLE]))
    sides = pl.concat(
        alike.select(study=side, shared=pl.col("variables").list.len()) for side in ("left", "right")
    )
    most = dict(sides.explode("study").group_by("study").agg(pl.col("shared").max()).iter_rows())
    grouped = [study for group in related.groups if len(group) > 1 for study in group]
    if weak := [study for study in grouped if 0 < most.get(study, 0) <= FEW_VARIABLES]:
        notes.append(f"Grouped on the evidence of only one or two shared variables: {listing(weak)}.")
    return notes


def _scope(related: Related) -> list[str]:
    notes = []
    if sum(related.participants.values()) < related.cohorts.frame.height:
        timed = {"months", "date", "visit"} & set(related.cohorts.keys)
        untimed = "a random visit. Give the table a time, or longer follow-up can set a study apart"
        notes.append(f"Each participant counts once, at {'entry' if timed else untimed}.")
    for reason in dict.fromkeys(related.left_out.values()):
        names = [name for name, why in related.left_out.items() if why == reason]
        notes.append(f"Not compared ({reason}): {listing(names)}.")
    return notes
