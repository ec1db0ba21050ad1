"""Drafting a map from the studies' files: proposals with a score and a reason, which wait to be accepted."""

from .draft import Draft, draft_map

__all__ = ["Draft", "draft_map"]
