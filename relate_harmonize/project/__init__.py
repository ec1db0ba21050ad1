"""Projects that rerun to the same result, and results that save and load whole."""

from .definition import SUFFIX, Project
from .results import Results
from .saving import load, save

__all__ = ["SUFFIX", "Project", "Results", "load", "save"]
