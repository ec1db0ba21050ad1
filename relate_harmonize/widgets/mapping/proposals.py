"""Proposed rules, which wait for the user's tick."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import polars as pl
from markupsafe import Markup

from ..clickable import Clickable
from ..controls import action, column, row
from ..desk import Desk
from ..markup import button, count, join, page_of, pager, rows_table, tag

if TYPE_CHECKING:
    from ...mapping.drafting import Draft

PER_PAGE = 100
DETAILS = ("where", "visit", "missing", "recode", "unit")


class Proposals:
    """The likeliest column for each cell: the doubtful first, and then those that change values."""

    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self.draft: Draft | None = None
        self.table = Clickable(desk.guard, self.toggle, self.toggle_all, self.toggle_others, self.turn)
        self.button = action(desk, "Accept the ticked", self.accept, primary=True)
        buttons = row(self.button, action(desk, "Reject all", self.reject))
        self.widget = column(self.table, buttons)

    def offer(self, draft: Draft) -> None:
        from ...mapping.drafting.draft import CONFIDENT

        if draft.proposals.is_empty():
            self.desk.say("info", "There is nothing to propose: no column fits a cell that lacks a rule.")
            return
        self.draft, self.page, self.with_others = draft, 0, False
        self.confident = set(draft.proposals.filter(pl.col("score") >= CONFIDENT, rank=1)["id"])
        self.ticked = set(self.confident)

    def toggle(self, id_: int) -> None:
        self.ticked ^= {id_}

    def toggle_all(self, ticked: bool) -> None:
        self.ticked = set(self._listed().filter(rank=1)["id"]) if ticked else set()

    def toggle_others(self) -> None:
        self.with_others = not self.with_others

    def turn(self, _: str, page: int) -> None:
        self.page = page

    def accept(self) -> None:
        assert self.draft is not None
        left = self._listed().group_by("variable", "study").agg(pl.col("id").is_in(self.ticked).any())
        self.desk.edit_map(self.draft.accept(sorted(self.ticked)))
        rest = (~left["id"]).sum()
        gaps = f" {count(int(rest), 'cell')} still with no rule will count as not collected." if rest else ""
        self.desk.say("good", f"Accepted {count(len(self.ticked), 'proposal')}.{gaps}")
        self.draft = None

    def reject(self) -> None:
        self.draft = None

    def _listed(self) -> pl.DataFrame:
        assert self.draft is not None
        proposals, cell = self.draft.proposals, ("variable", "study")
        wanted = pl.lit(self.with_others) | (pl.col("rank") == 1) | pl.col("id").is_in(self.ticked)
        is_sure = pl.col("id").is_in(self.confident).any().over(cell)
        is_plain = pl.all_horizontal(pl.col(DETAILS).is_null()).filter(pl.col("rank") == 1).all().over(cell)
        return proposals.filter(wanted).sort(is_sure, is_plain, pl.col("id").min().over(cell), "rank", "id")

    def refresh(self) -> None:
        if self.draft is None:
            return
        listed = self._listed()
        lines = map(self._line, page_of(listed, self.page, PER_PAGE).iter_rows(named=True))
        links = [
            button("Tick all", "toggle_all", True),
            button("Tick none", "toggle_all", False),
            button(f"{'Hide' if self.with_others else 'Show'} the runners-up", "toggle_others"),
        ]
        self.table.value = join(
            [
                tag("h3", f"{count(listed.height, 'proposal')}, {len(self.ticked):,} ticked"),
                tag(
                    "p",
                    "Nothing changes until you accept. Doubtful ones come first, without a tick. ",
                    *links,
                ),
                tag(
                    "div.short",
                    rows_table(["", "Variable", "Study", "Column", "Read with", "Score", "Why"], lines),
                ),
                pager("proposals", listed.height, self.page, PER_PAGE),
            ]
        )
        self.button.disabled = not self.ticked

    def _line(self, proposal: dict[str, Any]) -> list[object]:
        variable, study, source = proposal["variable"], proposal["study"], proposal["source"]
        ticked = str(proposal["id"] in self.ticked).lower()
        label = f"{variable} in {study} from {source}"
        tick = button(
            "", "toggle", proposal["id"], kind="box", role="checkbox", aria_checked=ticked, aria_label=label
        )
        column = join([source, proposal["table"] and tag("div.hint", proposal["table"])])
        details: Markup = join(tag("div", f"{name}: {proposal[name]}") for name in DETAILS if proposal[name])
        return [tick, variable, study, column, details, round(proposal["score"], 2), proposal["reason"]]
