"""A table that has been read: its columns by name, and where its rows stand in the file."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bench.api import InputError
from bench.tables.cells import ColumnError, Notation, plain

_UNNAMED = re.compile(r"(unnamed: \d+(\.\d+)?|__index_level_\d+__)?")

Column = str | int
"""A name, or a position from 0 or from the end."""


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table as it was read, which can name the place of a fault."""

    path: Path
    frame: pd.DataFrame
    notation: Notation
    place: Callable[[int], str]
    """Where a row stands in the file."""
    row_numbers: list[str]
    """The columns that are only a saved index."""

    def name(self, column: Column, purpose: str) -> str:
        names = list(self.frame.columns)
        if isinstance(column, int) and -len(names) <= column < len(names):
            return names[column]
        found = [name for name in names if plain(name) == plain(str(column))]
        if not found:
            raise InputError(
                f"{self.path} has no column {column!r} {purpose}; it has {', '.join(names)[:200]}"
            )
        if f"{found[0]} (2)" in names:
            raise InputError(f"{self.path}: two columns are named {found[0]!r}")
        return found[0]

    def fault(self, name: str, error: ColumnError) -> str:
        return f"{self.path if error.row is None else self.place(error.row)}: column {name!r} {error}"


def named_sheet(
    path: Path, frame: pd.DataFrame, given: list[str], notation: Notation, place: Callable[[int], str]
) -> Sheet:
    names, seen, row_numbers = [], Counter[str](), []
    for position, name in enumerate(" ".join(name.split()) for name in given):
        if _UNNAMED.fullmatch(plain(name)):
            name, column = f"column {position}", frame.iloc[:, position]
            counts = column.dtype.kind in "iu"  # a first one may repeat, as after pandas.concat
            if (counts and column.is_unique) or (position == 0 and (counts or column.is_unique)):
                row_numbers.append(name)
        seen[plain(name)] += 1
        names.append(name + f" ({seen[plain(name)]})" * (seen[plain(name)] > 1))
    return Sheet(path, frame.set_axis(names, axis=1), notation, place, row_numbers)
