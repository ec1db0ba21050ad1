"""The Workbench, and its panels, each of which also works alone in a notebook cell."""

from .analysing import AnalysePanel, EvaluatePanel
from .exporting import ExportPanel
from .imputing import ImputePanel
from .joining import JoinPanel
from .mapping import MapPanel
from .relating import RelatePanel
from .studies import StudiesPanel
from .workbench import Workbench

__all__ = [
    "AnalysePanel",
    "EvaluatePanel",
    "ExportPanel",
    "ImputePanel",
    "JoinPanel",
    "MapPanel",
    "RelatePanel",
    "StudiesPanel",
    "Workbench",
]
