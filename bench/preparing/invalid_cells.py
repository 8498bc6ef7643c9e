"""Cells of a private table that do not fit their column. None may decide whether a model comes out."""

from typing import Any

import numpy as np
import pandas as pd

from bench.tables import ColumnError, Notation
from bench.tables.encoding import READERS, ColumnEncoding

NOTATION = Notation(decimal=".")
"""Nothing in it is left open, so that no cell's reading depends on another row."""

_LARGEST = float(np.finfo(np.float32).max)


def without_invalid_cells(values: "pd.Series[Any]", column: ColumnEncoding) -> "pd.Series[Any]":
    """A cell that cannot be read becomes missing, and a number past float32 becomes the largest that fits."""
    if column.kind not in READERS:
        return values
    if column.kind == "number" and pd.api.types.is_numeric_dtype(values):
        return pd.Series(values.to_numpy(float, na_value=np.nan).clip(-_LARGEST, _LARGEST), values.index)
    unreadable = _unreadable(values.drop_duplicates(), column)
    return values.astype(object).mask(values.isin(unreadable)) if unreadable else values


def _unreadable(values: "pd.Series[Any]", column: ColumnEncoding) -> list[Any]:
    """A reader names only its first fault, so the others are found by halving."""
    try:
        column.read(values, NOTATION)
    except ColumnError:
        if len(values) == 1:
            return values.tolist()
        half = len(values) // 2
        return [*_unreadable(values.iloc[:half], column), *_unreadable(values.iloc[half:], column)]
    return []
