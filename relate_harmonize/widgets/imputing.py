"""The Impute panel: filling the gaps, and the error to expect."""

from typing import Any

from ipywidgets import DOMWidget
from markupsafe import Markup

from ..support.progress import Progress
from .controls import split
from .fields import ALL, Chips, Choice
from .markup import result_html
from .panel import Panel

METHODS = {
    "Study-aware forest": {},
    "missForest, as published": {"method": "missforest"},
    "MICE with forests": {"method": "mice"},
    "MICE with mean matching": {"method": "pmm"},
}
STRATEGIES = {
    "All studies together": {},
    "Each group of related studies": {"groups": "related"},
    "Each study on its own": {"within": "study"},
}
DRAWS_TO_PLOT = 2


class ImputePanel(Panel):
    """`ImputePanel(cohorts)` or `ImputePanel(cohorts, related)`; the result is `.imputed`."""

    title = "Impute"
    purpose = "Fill the gaps, including what a study never measured. Measured values never change."
    makes = ("imputed",)

    def build(self) -> list[DOMWidget]:
        how = self.form("impute", Choice("Method", METHODS), Choice("Learn from", STRATEGIES))
        which = self.form(
            "impute",
            Chips("Variables to fill", "targets", self.variables, ALL),
            Chips("Variables to predict from", "predictors", self.variables, ALL),
        )
        view = self.result("impute", "imputed", "Impute", "Imputing", draw=_with_distributions)
        return [split([how, which, self.seed_field()], view.widget)]

    def advice(self) -> str:
        if self.state() == "done":
            return (
                "Read the table under the figure: imputing helps where the error is well below the baseline."
            )
        return "Press “Impute”. The usual settings suit most data."


def _with_distributions(imputed: Any, progress: Progress) -> Markup:
    from ..analysis import compare_distributions

    return result_html(
        imputed.summary(), compare_distributions(imputed, m=DRAWS_TO_PLOT, progress=progress).figures()
    )
