"""Estimates from measured and imputed data."""

from .baseline import TableOne, table_one

__all__ = ["TableOne", "table_one"]
