"""One column's cells as levels or booleans, and how a file writes its values."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from bench.api import Array
from bench.api.schema import ColumnKind

MISSING = ("?", "NA", "N/A", "NaN", "null", "#N/A")
"""What stands for a missing value by default, besides an empty cell."""
_TRUTHS_AS_NUMBERS = {"true": "1", "false": "0"}
_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
TEXT = pd.ArrowDtype(pa.string())
"""The type of a file's cells, before any is read as a number."""


@dataclass(frozen=True)
class Notation:
    """How a file writes its values, where its owner or the file itself has made that clear."""

    missing: tuple[str, ...] = MISSING
    """What stands for a missing value, besides an empty cell."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    dates: Literal["day-first", "month-first"] | None = None
    """The order of day and month, in dates that have their year last."""
    first_year: int | None = None
    """The first of the hundred years that a year of two digits may stand for."""
    ignores_types: bool = False
    """Whether a cell reads the same whatever its column's type. True is then 1, and a list is a text."""


class ColumnError(Exception):
    """What is wrong with a column.

    Parameters
    ----------
    cause
        Words that follow the column's name.
    row
        The first row that shows it.
    setting
        A remedy by one of the settings that a file has, and a DataFrame lacks.
    """

    def __init__(self, cause: str, row: int | None = None, setting: str = "") -> None:
        super().__init__(cause)
        self.row = row
        self.setting = setting


def plain(text: str) -> str:
    """Bring text to the form in which it is compared.

    Parameters
    ----------
    text
        A cell or a name.

    Returns
    -------
    str
        Without regard to letter case, spacing or Unicode's variants.
    """
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


@dataclass(frozen=True, eq=False)
class Levels:
    """A column by its distinct values, so that each is read once. A missing cell has the code -1."""

    codes: Array
    """For each row, the index of its level."""
    names: list[str]
    """Each level as it is compared: see `plain`."""
    spelled: list[str]
    """Each level as it is first written."""

    @classmethod
    def of(cls, column: "pd.Series[Any]", notation: Notation, *, as_typed: bool = False) -> "Levels":
        """Unless they are to stay `as_typed`, 1 and 1.0 are one level."""
        codes, values = _distinct_values(column, notation)
        missing = {"", *map(plain, notation.missing)}
        level_of: dict[str, int] = {}
        spelled = []
        value_levels = []
        for value in values:
            text = " ".join(str(value).split())
            name = plain(text) if as_typed else re.sub(r"^([-+]?\d+)[.,]0{0,2}$", r"\1", plain(text))
            if as_typed and len(text) == 1 and text.isalpha():  # the letters a and A may be two classes
                name = text
            if notation.ignores_types:
                name = _TRUTHS_AS_NUMBERS.get(name, name)
            if name not in missing and name not in level_of:
                level_of[name] = len(level_of)
                spelled.append(name if name.lstrip("+-").isdigit() else unicodedata.normalize("NFC", text))
            value_levels.append(level_of.get(name, -1))
        return cls(np.array([*value_levels, -1])[codes], list(level_of), spelled)

    @property
    def counts(self) -> Array:
        """How many rows have each level."""
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    def spread(self, values: Any) -> Array:
        """From one number for each level to one for each row, with NaN where the cell is missing."""
        return np.asarray(np.append(np.asarray(values, dtype=float), np.nan)[self.codes])

    def error(self, level: int, cause: str, setting: str = "") -> ColumnError:
        """An error that quotes a level and names the first row that has it."""
        first_row = int(np.argmax(self.codes == level))
        return ColumnError(f"holds {self.spelled[level][:40]!r}, {cause}", first_row, setting)


def _distinct_values(column: "pd.Series[Any]", notation: Notation) -> tuple[Array, list[Any]]:
    """As `pd.factorize`, which alone would take True for 1, and may end a text at a NUL."""
    write = text_whatever_the_type if notation.ignores_types else str
    holds_objects = column.dtype == object or getattr(column.dtype, "storage", None) == "python"
    if not holds_objects:
        with suppress(TypeError, NotImplementedError):
            codes, values = pd.factorize(column)
            return codes, list(map(write, values.tolist()))
    cells = column.astype(object)
    is_present = cells.notna().to_numpy()
    present = cells[is_present].tolist()
    if not notation.ignores_types and any(
        isinstance(cell, list | dict | set | np.ndarray) for cell in present
    ):
        raise ColumnError("holds lists or other nested values", setting="List it under `ignore`")
    number_of: dict[str, int] = {}
    codes = np.full(len(cells), -1)
    codes[is_present] = [number_of.setdefault(write(cell), len(number_of)) for cell in present]
    return codes, list(number_of)


def text_whatever_the_type(cell: Any) -> str:
    """One missing cell turns a column's whole numbers into floats, so those are written alike."""
    if isinstance(cell, float | np.floating):
        cell = int(cell) if float(cell).is_integer() else float(cell)
    return str(cell).encode("utf-8", "replace").decode()


def declared_kind(column: "pd.Series[Any]") -> ColumnKind | None:
    """The kind that a column's type states, without reading a cell. None for strings and other objects."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if pd.api.types.is_bool_dtype(column.dtype):
        return "boolean"
    if pd.api.types.is_numeric_dtype(column.dtype):
        return "number"
    return "date" if pd.api.types.is_datetime64_any_dtype(column.dtype) else None


def are_booleans(levels: Levels) -> bool:
    return set(levels.names) <= _TRUTHS.keys()


def as_booleans(column: "pd.Series[Any]", notation: Notation) -> Array:
    """Each row's 1 or 0, or NaN where the cell is missing."""
    levels = Levels.of(column, notation)
    truths = _TRUTHS | {"1": 1.0, "0": 0.0}
    for level, name in enumerate(levels.names):
        if name not in truths:
            raise levels.error(level, "which is neither true nor false")
    return levels.spread([truths[name] for name in levels.names])
