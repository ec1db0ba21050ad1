"""What to fill from what, best guesses and draws."""

from .entry import impute
from .result import Imputed
from .settings import METHODS

__all__ = ["METHODS", "Imputed", "impute"]
