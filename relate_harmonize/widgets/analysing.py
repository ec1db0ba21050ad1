"""The Evaluate and Analyse panels: can the imputation be trusted, and what do the pooled data say."""

import re
from keyword import iskeyword

from ipywidgets import DOMWidget

from ..support.errors import HarmonizeError
from .controls import split
from .fields import ALL, Chips, Choice, Entry, Settings
from .imputing import METHODS, STRATEGIES
from .panel import Panel

DESIGNS = {
    "What suits these studies": {},
    "A variable in part of one study": {"design": "across"},
    "Scattered cells": {"design": "mechanism"},
}
MODELS = {
    "What suits the outcome": {},
    "Linear": {"model": "linear"},
    "Logistic": {"model": "logistic"},
    "GEE": {"model": "gee"},
    "Mixed": {"model": "mixed"},
}
CENSORED = {
    "Stop if there are any": {},
    "Use the limit": {"censored": "bound"},
    "Drop the row": {"censored": "drop"},
}
DATA = {"Imputed draws": {}, "Complete cases only": {"complete_cases": True}}


class EvaluatePanel(Panel):
    """`EvaluatePanel(cohorts)`; the result is `.checked`."""

    title = "Evaluate"
    purpose = "Hide values that are known, impute them, and see how close they come."
    makes = ("checked",)

    def build(self) -> list[DOMWidget]:
        rivals = STRATEGIES | {name: method for name, method in METHODS.items() if method}
        settings = self.form(
            "evaluate",
            Choice("What to hide", DESIGNS),
            Entry("Repeats", "replicates", "4", int),
            Chips("Variables to hide", "variables", self._hideable, "those with the most gaps"),
            Chips("Ways of imputing to compare", "strategies", lambda: rivals, "as set in Impute"),
        )
        view = self.result("evaluate", "checked", "Evaluate", "Evaluating")
        return [split([settings], view.widget)]

    def _hideable(self) -> list[str]:
        return self.variables(lambda variable: not variable.formula)

    def advice(self) -> str:
        if self.state() == "done":
            return (
                "If this advises against imputing a variable, leave it out in Impute. Then go on to Analyse."
            )
        return "Press “Evaluate” to get evidence for your reviewers, or skip this step."


class AnalysePanel(Panel):
    """`AnalysePanel(cohorts)` or `AnalysePanel(imputed)`; the results are `.table_one` and `.pooled`."""

    title = "Analyse"
    purpose = "Describe the participants, and fit one model to all studies."
    makes = ("table_one", "pooled")

    def build(self) -> list[DOMWidget]:
        describing = self.form(
            "table_one",
            Choice("Columns of Table 1", self._groupings),
            Chips("Rows", "variables", self.variables, ALL),
        )
        table = self.result("table_one", "table_one", "Make Table 1", "Describing the participants")
        terms = self.fields(
            lambda: terms_of(self.desk.settings("pool").get("formula", "")),
            self._set_terms,
            Choice(
                "Outcome of the model",
                lambda: {"Choose…": {}} | {name: {"outcome": _term(name)} for name in self.variables()},
            ),
            Chips("Predictors besides study", "predictors", self._predictors, opened=True),
        )
        options = self.form(
            "pool",
            Entry("Formula, to add interactions", "formula", "outcome ~ age * sex"),
            Choice("Model", MODELS),
            Choice("Data", DATA),
            Entry("Only rows where", "where", "age >= 65"),
            Entry("Draws", "m", "20", int),
            Choice("Values beyond a limit, like <0.5", CENSORED),
        )
        model = self.result(
            "pool", "pooled", "Fit the model", "Fitting the model", ready=self._require_outcome
        )
        return [
            split([describing], table.widget),
            split([terms, options], model.widget).add_class("rh-apart"),
        ]

    def _require_outcome(self) -> None:
        if "outcome" not in terms_of(self.desk.settings("pool").get("formula", "")):
            raise HarmonizeError("The model has no outcome. Join the studies, and then choose one.")

    def _groupings(self) -> dict[str, Settings]:
        categories = self.variables(lambda variable: variable.is_category)
        return {"By study": {}} | {f"By {name}": {"by": name} for name in categories}

    def _predictors(self) -> list[str]:
        cohorts = self.desk.results.cohorts
        return [*map(_term, self.variables())] + ["months"] * bool(cohorts and "months" in cohorts.keys)

    def _set_terms(self, terms: Settings) -> None:
        outcome = terms.get("outcome", "")
        predictors = " + ".join(name for name in terms.get("predictors", ()) if name != outcome)
        self.desk.configure(
            "pool", {**self.desk.settings("pool"), "formula": f"{outcome} ~ {predictors or 1}"}
        )

    def advice(self) -> str:
        if self.state() == "done":
            return "Go on to Export: the report includes what you make here."
        return "Make Table 1, choose an outcome and its predictors, or skip this step."


def _term(name: str) -> str:
    return name if name.isidentifier() and not iskeyword(name) else f"`{name}`"


def terms_of(formula: str) -> Settings:
    """A formula's outcome and its added terms, such as `age` or `age * sex`."""
    outcome, _, right = (part.strip() for part in formula.partition("~"))
    terms = [term.strip() for term in re.split(r"\+(?![^(]*\))", right) if term.strip() not in ("", "1")]
    return {key: part for key, part in (("outcome", outcome), ("predictors", terms)) if part}
