"""Files to tables, with their labels and user-missing codes, and tables to files."""

from .inferring import read_table
from .sources import SUFFIXES, open_source, read_labelled, read_sheets
from .table import LabelledTable, SourceTable
from .writing import write_table

__all__ = [
    "SUFFIXES",
    "LabelledTable",
    "SourceTable",
    "open_source",
    "read_labelled",
    "read_sheets",
    "read_table",
    "write_table",
]
