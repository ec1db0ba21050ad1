"""Checking a variable map against the studies' files, and harmonizing them with it."""

from ..joining.studies import open_studies
from .checking import Findings, check_map
from .harmonizing import harmonize
from .previewing import RulePreview, preview_rule
from .tracing import trace

__all__ = ["Findings", "RulePreview", "check_map", "harmonize", "open_studies", "preview_rule", "trace"]
