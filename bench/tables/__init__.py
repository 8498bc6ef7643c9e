"""Users' tables: reading a file as it was saved, and turning its columns into features. No torch."""

from bench.tables.cells import MISSING, ColumnError, Notation, as_numbers, class_labels, group_names, plain
from bench.tables.encoding import Encoding
from bench.tables.reading import Sheet, read_table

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
