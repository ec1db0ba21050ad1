"""`Related`: the groups, the evidence for them, and what they mean for imputing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ..cohorts import Cohorts
from ..support.display import Summarized, Summary
from ..support.errors import HarmonizeError, listing, require_known
from ..support.threads import serial_blas
from .advice import advice
from .baseline import take_baseline
from .explaining import donor_table, group_differences

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_PER_GROUP = 3


@dataclass(frozen=True, repr=False, eq=False)
class Related(Summarized):
    """Which studies are alike. Pass it to `impute` as `groups=`.

    Attributes
    ----------
    groups : list of lists of str
        Every study once. Tables number the groups from 1, in this order.
    distances : polars.DataFrame
        The studies' names, then a column per study: the mean forest distance, from 0 to 1.
    linkage : array
        The Ward dendrogram of `cohorts.studies`, in scipy's form.
    tests : polars.DataFrame
        Every comparison with its sides, sizes, variables, p-values, largest effect and verdict. `node` is a
        row of `linkage`. The step `final` repeats those between the groups that relate found.
    differences : polars.DataFrame
        What sets each group apart from all other studies, largest first.
    tolerances : polars.DataFrame
        The groups that larger tolerances give, and how many of `donors`' gaps each leaves `stranded`.
    participants : dict
        How many each study has.
    left_out : dict
        The variables that were not compared, each with the reason.
    stability : polars.DataFrame or None
        Like `distances`: the share of resamples in which two studies were in one group.
    """

    cohorts: Cohorts
    settings: Mapping[str, Any]
    groups: list[list[str]]
    distances: pl.DataFrame
    linkage: np.ndarray
    tests: pl.DataFrame
    differences: pl.DataFrame
    tolerances: pl.DataFrame
    participants: Mapping[str, int]
    left_out: Mapping[str, str]
    stability: pl.DataFrame | None = None

    @cached_property
    def donors(self) -> pl.DataFrame:
        """For each variable that a study lacks: its `donors`, and who has it in `other_groups`."""
        distances = self.distances[self.cohorts.studies].to_numpy()
        return donor_table(self.cohorts, self.groups, distances, self.settings["max_missing"])

    def move(self, study: str, to: str | None = None) -> Related:
        """A copy with `study` in the group of the study `to` or, without one, in a group of its own.

        Examples
        --------
        >>> from relate_harmonize import relate
        >>> df = pl.DataFrame({"study": np.repeat(["A", "B", "C"], 30), "age": np.arange(90.0)})
        >>> relate(Cohorts.from_frame(df), progress=False).move("C", to="A").groups
        [['A', 'C'], ['B']]
        """
        study = str(study)
        host = study if to is None else str(to)
        require_known([study, host], self.cohorts.studies, "study")
        groups = [[s for s in group if s != study] for group in self.groups]
        for before, after in zip(self.groups, groups, strict=True):
            if to is not None and host in before:
                after.append(study)
        return self.regroup([*groups, [study]] if to is None else groups)

    def regroup(self, groups: Sequence[Sequence[str]]) -> Related:
        """A copy with these groups, and their differences and donors. `settings` keeps what relate found."""
        studies = self.cohorts.studies
        if any(isinstance(group, str) or not hasattr(group, "__iter__") for group in groups):
            raise HarmonizeError('Give groups as lists of studies, such as [["A", "B"], ["C"]].')
        named = [str(study) for group in groups for study in group]
        require_known(named, studies, "study")
        if wrong := [study for study in studies if named.count(study) != 1]:
            raise HarmonizeError(f"Each study must be in exactly one group. Correct {listing(wrong)}.")
        numbered = sorted(
            tuple(sorted(studies.index(str(s)) for s in group)) for group in groups if len(group)
        )
        chosen = [[studies[k] for k in group] for group in numbered]
        settings = dict(self.settings)
        if (found := settings.pop("found_groups", self.groups)) != chosen:
            settings["found_groups"] = found
        baseline = take_baseline(
            self.cohorts, settings["variables"], settings["max_missing"], settings["seed"]
        )
        with serial_blas():
            return replace(
                self, settings=settings, groups=chosen, differences=group_differences(baseline, numbered)
            )

    def plot(self) -> Figure:
        """The dendrogram, coloured by group, with the p-value of the test at each node."""
        from ..figures.dendrogram import dendrogram

        return dendrogram(self.linkage, self.cohorts.studies, self.groups, self.tests)

    def figures(self) -> dict[str, Figure]:
        from ..figures.likeness import likeness_map
        from ..figures.missingness import missingness_map

        figures = {
            "Dendrogram": self.plot(),
            "Distances between studies": likeness_map(
                self.distances, self.groups, "Forest distance", near="low"
            ),
            "Missingness by group": missingness_map(self.cohorts.missingness, self.groups),
        }
        if self.stability is not None:
            figures["Stability"] = likeness_map(
                self.stability, self.groups, "Share in one group", near="high"
            )
        return figures

    def summary(self) -> Summary:
        groups = pl.DataFrame(
            {
                "group": range(1, len(self.groups) + 1),
                "studies": self.groups,
                "participants": [sum(self.participants[s] for s in group) for group in self.groups],
            }
        )
        if self.stability is not None:
            groups = groups.with_columns(
                stability=pl.Series([self._steadiness(group) for group in self.groups])
            )
        final = self.tests.filter(step="final").sort("effect", nulls_last=True, maintain_order=True)
        tables = {
            "Groups": groups,
            "What sets each group apart": self.differences.filter(
                pl.int_range(pl.len()).over("group") < SHOWN_PER_GROUP
            ),
            "Between the groups found, closest first": final[
                "left", "right", "p_adjusted", "effect", "largest", "verdict"
            ],
            "With a tolerance": self.tolerances.with_columns(pl.col("groups").list.len()),
            "Donors for what a study lacks": self.donors.sort(
                pl.col("donors").list.len() > 0, maintain_order=True
            ),
        }
        count = len(self.groups)
        title = f"Related: {len(self.participants)} studies in {count} group{'s' * (count > 1)}"
        return Summary(title, advice(self), {name: table for name, table in tables.items() if table.height})

    def _steadiness(self, group: list[str]) -> float:
        """The least share of resamples in which a pair with one of these studies was as it is now."""
        assert self.stability is not None
        together = self.stability[group].to_numpy()
        return float(np.where(np.isin(self.cohorts.studies, group)[:, None], together, 1 - together).min())
