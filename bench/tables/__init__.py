"""Users' tables: reading a file as it was saved, and turning its columns into features. No torch."""

from bench.tables.cells import MISSING, ColumnError, Notation, as_numbers, class_labels, group_names, plain
from bench.tables.encoding import Encoding
from bench.tables.reading import read_table
from bench.tables.sheet import Sheet

__all__ = [
    "MISSING",
    "ColumnError",
    "Encoding",
    "Notation",
    "Sheet",
    "as_numbers",
    "class_labels",
    "group_names",
    "plain",
    "read_table",
]
