"""The one random forest: arrays in, arrays out."""

from .compiling import kernel
from .ensemble import Forest, Tree

__all__ = ["Forest", "Tree", "kernel"]
