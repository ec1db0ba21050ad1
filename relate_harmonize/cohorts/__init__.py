"""The one table type that flows through every stage."""

from .status import GAPS, STATUS, Status
from .table import Cohorts, Step
from .variable import KEYS, Variable, ancestors

__all__ = ["GAPS", "KEYS", "STATUS", "Cohorts", "Status", "Step", "Variable", "ancestors"]
