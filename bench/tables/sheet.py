"""A table that has been read: its columns by name, and where its rows stand in the file."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bench.api import InputError
from bench.tables.cells import ColumnError, Notation, plain

_UNNAMED = re.compile(r"(unnamed: \d+(\.\d+)?|__index_level_\d+__)?")

Column = str | int
"""A name, or a position from 0 or from the end."""


@dataclass(frozen=True, eq=False)
class Cells:
    """What the reader of one format gives."""

    frame: pd.DataFrame
    names: list[str]
    """As the header has them."""
    place: Callable[[int], str]
    may_have_decimal_commas: bool = False


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table as it was read, which can name the place of a fault."""

    path: Path
    """Its file."""
    frame: pd.DataFrame
    """Its cells."""
    notation: Notation
    """How it writes its values."""
    place: Callable[[int], str]
    """Where a row stands in the file."""
    row_numbers: list[str]
    """The columns that are only a saved index."""
    has_dropped_totals: bool = False
    """Whether a row of totals was left out."""

    def names_among(self, columns: Collection[Column]) -> list[str]:
        """Find those of some columns that the table has.

        Parameters
        ----------
        columns
            Names in any letter case, or positions.

        Returns
        -------
        list[str]
            Their names in `frame`.
        """
        wanted = {plain(column) if isinstance(column, str) else column for column in columns}
        names = list(self.frame.columns)
        return [name for at, name in enumerate(names) if wanted & {plain(name), at, at - len(names)}]

    def name(self, column: Column, purpose: str) -> str:
        """Find one column, or raise `InputError`.

        Parameters
        ----------
        column
            A name in any letter case, or a position.
        purpose
            What it is wanted for, which goes into the error.

        Returns
        -------
        str
            Its name in `frame`.
        """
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
        """Word a column's fault.

        Parameters
        ----------
        name
            The column.
        error
            What is wrong with it.

        Returns
        -------
        str
            A message that starts with its place in the file.
        """
        place = self.path if error.row is None else self.place(error.row)
        return f"{place}: column {name!r} {error}" + (f". {error.setting}" if error.setting else "")


def named_sheet(path: Path, cells: Cells, notation: Notation) -> Sheet:
    """Blank names of columns are filled in, and repeated ones numbered."""
    names = []
    row_numbers = []
    seen = Counter[str]()
    for position, written in enumerate(cells.names):
        name = " ".join(written.split())
        if _UNNAMED.fullmatch(plain(name)):
            name = f"column {position}"
            if _is_saved_index(cells.frame, position):
                row_numbers.append(name)
        seen[plain(name)] += 1
        count = seen[plain(name)]
        names.append(name if count == 1 else f"{name} ({count})")
    return Sheet(path, cells.frame.set_axis(names, axis=1), notation, cells.place, row_numbers)


def _is_saved_index(frame: pd.DataFrame, position: int) -> bool:
    """Whether a column that has no name only numbers or names the rows."""
    column = frame.iloc[:, position]
    is_whole = bool(column.astype("string").str.fullmatch(r"\s*-?\d+\s*", na=False).all())
    if position == 0:  # its numbers may repeat, as after pandas.concat
        return is_whole or column.is_unique
    return is_whole and column.is_unique
