"""The Map panel: a grid of variables by studies, an editor for one row, findings and proposals."""

from .panel import MapPanel

__all__ = ["MapPanel"]
