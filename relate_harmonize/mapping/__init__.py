"""The variable map: its format, its files, and its rules applied to a table's columns."""

from .variable_map import VariableMap, read_map, write_map

__all__ = ["VariableMap", "read_map", "write_map"]
