"""Values that a rule accepts, but that look like a wrong unit, a missing code or a guess."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..cohorts.syntax import strictly
from ..joining.loading import Loaded
from ..mapping.applying import Applied, apply_rule
from ..mapping.findings import Log
from ..mapping.rules import Rule
from ..support.errors import HarmonizeError, counted
from .missing_codes import report_missing_codes

MIX_UPS = {
    2.2: "kilograms and pounds",
    2.54: "centimetres and inches",
    10: "mg/L and mg/dL, or mm and cm",
    12: "years and months",
    18: "glucose in mmol/L and mg/dL",
    38.7: "cholesterol in mmol/L and mg/dL",
    88.4: "creatinine in mg/dL and µmol/L",
    100: "metres and centimetres, or a share and a percentage",
    1000: "a prefix such as milli",
}
# Real differences between studies blur the factor by about this much.
BLUR = math.log(1.15)
SAMPLE = 2000


@dataclass(frozen=True)
class Quartiles:
    low: float
    median: float
    high: float
    rule: Rule
    log: Log


class Plausibility:
    def __init__(self) -> None:
        self.quartiles: dict[str, list[Quartiles]] = {}

    def observe(self, table: Loaded, applied: Applied) -> None:
        rule, values = applied.rule, applied.cells.values
        variable = rule.variable
        if rule.formula and (strict := strictly(rule.formula)) != rule.formula:
            with suppress(HarmonizeError):  # The strict form is longer, and may pass the limit on size.
                known = apply_rule(
                    replace(rule, formula=strict), table.columns(rule), table.frame.height, applied.places
                )
                _report_unknown_conditions(values.count() - known.cells.values.count(), rule.log(table.log))
        if not values.count() or rule.name == "months":
            return
        report_missing_codes(table, applied)
        if not variable.is_number or variable.levels:
            return
        # The medians of counts and scores stand in small ratios by chance.
        if variable.type == "continuous" or variable.unit:
            sample = np.sort(values.drop_nulls().to_numpy()[:: max(1, values.count() // SAMPLE)])
            low, median, high = (float(sample[k * sample.size // 4]) for k in (1, 2, 3))
            if median > 0:
                self.quartiles.setdefault(rule.name, []).append(Quartiles(low, median, high, rule, table.log))

    def compare_studies(self) -> None:
        """Set each rule's values against those of the rule with the middle median."""
        for found in self.quartiles.values():
            usual = sorted(found, key=lambda one: (one.median, one.rule.row, one.log.place.study))[
                (len(found) - 1) // 2
            ]
            for one in found:
                _compare(one, usual)


def _report_unknown_conditions(count: int, log: Log) -> None:
    if count > 0:
        message = (
            f"In {counted(count, 'row')}, a missing input leaves a condition unknown, and the formula goes on as "
            "if it were false. Say what should happen, as in WHEN x IS NULL THEN NULL."
        )
        log.add("unknown_condition", message, "warning", column="formula", count=count)


def _compare(one: Quartiles, usual: Quartiles) -> None:
    here, there = one.log.place.study, usual.log.place.study
    # Medians that are small beside their spread differ by any factor, and so may two visits of one study.
    if max(one.low, usual.low) <= min(one.high, usual.high) or (
        here == there and one.rule.visit != usual.rule.visit
    ):
        return
    apart = abs(math.log(one.median) - math.log(usual.median))
    factor = min(MIX_UPS, key=lambda factor: abs(math.log(factor) - apart))
    if abs(math.log(factor) - apart) <= BLUR:
        message = (
            f"The median of {one.rule.name!r} is {one.median:.4g} in {here!r}, but {usual.median:.4g} in "
            f"{there!r} (row {usual.rule.row}). A factor of about {factor:,g} suggests a unit mix-up, "
            f"such as {MIX_UPS[factor]}. Check both rules' unit."
        )
        one.rule.log(one.log).add("unit_mix_up", message, "warning", column="unit")
