"""Hiding known values to see how well they are imputed."""

from .checking import evaluate
from .choosing import checkable
from .result import Evaluation

__all__ = ["Evaluation", "checkable", "evaluate"]
