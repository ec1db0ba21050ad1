"""relate: which studies come from the same population."""

from .relating import relate
from .result import Related

__all__ = ["Related", "relate"]
