"""Estimates from measured and imputed data: Table 1, pooled models, and comparisons."""

from .baseline import TableOne, table_one
from .contrasts import GroupComparison, compare_groups
from .distributions import Distributions, compare_distributions
from .pooling import Pooled, pool
from .sensitivity import ShiftSensitivity, StrategyComparison, compare_strategies, shift_sensitivity

__all__ = [
    "Distributions",
    "GroupComparison",
    "Pooled",
    "ShiftSensitivity",
    "StrategyComparison",
    "TableOne",
    "compare_distributions",
    "compare_groups",
    "compare_strategies",
    "pool",
    "shift_sensitivity",
    "table_one",
]
