"""Reading a private table, each cell by itself. No cell may decide how another is read, or end the fit."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bench.api import Array
from bench.tables import Notation
from bench.tables.cells import Levels
from bench.tables.dates import UNAMBIGUOUS_DATE, level_days
from bench.tables.encoding import ColumnEncoding, Kind
from bench.tables.numbers import level_numbers

NOTATION = Notation(decimal=".", dates="month-first", ignores_types=True)
"""Nothing in it is left open."""
KINDS_VOTED_ON: tuple[Kind, ...] = ("number", "category", "date")
_LARGEST = float(np.finfo(np.float32).max)


def votes(values: "pd.Series[Any]") -> Array:
    """What each cell that is not missing looks like, as a position in `KINDS_VOTED_ON`."""
    if pd.api.types.is_numeric_dtype(values):
        return np.zeros(values.count(), dtype=int)
    levels = Levels.of(values, NOTATION)
    if not levels.names:
        return np.arange(0)
    is_number = ~np.isnan(level_numbers(levels, NOTATION))
    # A date with its year last needs other rows to show its order, so it does not count as one.
    is_date = np.array([bool(re.fullmatch(UNAMBIGUOUS_DATE, name)) for name in levels.names])
    return np.asarray(np.select([is_number, is_date], [0, 2], 1)[levels.codes[levels.codes >= 0]])


def numbers_of(values: "pd.Series[Any]", column: ColumnEncoding) -> Array:
    """Of a column of numbers, booleans or dates. A cell that is none counts as missing, which is NaN."""
    if column.kind != "date" and pd.api.types.is_numeric_dtype(values):
        numbers = values.to_numpy(float, na_value=np.nan)
    elif column.kind == "date" and pd.api.types.is_datetime64_any_dtype(values):
        numbers = column.read(values, NOTATION)
    else:
        levels = Levels.of(values, NOTATION)
        notation = replace(NOTATION, dates=column.dates, first_year=column.first_year)
        read = level_days if column.kind == "date" else level_numbers
        numbers = levels.spread(read(levels, notation) if levels.names else [])
    if column.kind == "boolean":
        return np.where(np.isin(numbers, (0, 1)), numbers, np.nan)
    return np.asarray(numbers.clip(-_LARGEST, _LARGEST))
