"""Cells as numbers. Every number that is written as text goes through `_parsed`."""

import re
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from bench.api import Array
from bench.tables.cells import TEXT, ColumnError, Levels, Notation

_PLAIN_NUMBER = r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity)"
_FRACTION = r"\s*[-+]?(\d+[.,   ](\d{3}[.,   ])*\d{3}|\d*)[MARK]\d+([eE][-+]?\d+)?\s*"
MAYBE_THOUSANDS = r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*"
_IN_DOUBT = "may have a thousands separator or a decimal mark"
_SET_DECIMAL = 'Set `decimal` in a suite, or --decimal, to "." or ","'
_CELLS_TRIED_FIRST = 100


def _parsed(texts: "pd.Series[Any]", notation: Notation) -> Array:
    """Raises ValueError unless each text is missing or a plain number."""
    numbers = _with_decimal_points(texts, notation).astype("float64[pyarrow]")
    return numbers.to_numpy(float, na_value=np.nan)


def _with_decimal_points(texts: "pd.Series[Any]", notation: Notation) -> "pd.Series[Any]":
    if notation.decimal != ",":
        return texts
    return texts.str.replace(".", "'", regex=False).str.replace(",", ".", regex=False)


def numbers_if_plain(column: "pd.Series[Any]", notation: Notation) -> "pd.Series[Any]":
    """A column of text as numbers, if all its cells are plain ones. Any other column stays as it is."""
    if column.dtype != TEXT:
        return column
    try:
        first = column[:_CELLS_TRIED_FIRST]
        _parsed(first.mask(first.isin(notation.missing)), notation)  # a long cast that fails is slow
        try:
            numbers = _parsed(column, notation)
        except ValueError:
            numbers = _parsed(column.mask(column.isin(notation.missing)), notation)
    except ValueError:
        return column
    are_whole = (numbers == numbers.round()).all() and (np.abs(numbers) < 2**53).all()
    return pd.Series(numbers.astype(np.int64) if are_whole else numbers, copy=False)


def decimal_mark(frame: pd.DataFrame) -> Literal[".", ","] | None:
    """The mark that a table of text uses on all its lines. None if it has no fractions."""
    marks: tuple[Literal[".", ","], ...] = (".", ",")
    first_use: dict[str, ColumnError] = {}
    certain = []
    for mark in marks:
        for _, column in frame.items():
            marked = column[column.str.contains(mark, regex=False, na=False)]
            fractions = marked[marked.str.fullmatch(_FRACTION.replace("MARK", mark))]
            fractions = fractions[fractions.str.count(f"[{mark}]") == 1]
            if len(fractions):
                first_use.setdefault(
                    mark, ColumnError(f"{fractions.iloc[0]!r} {_IN_DOUBT}", fractions.index[0], _SET_DECIMAL)
                )
            if not fractions.str.fullmatch(MAYBE_THOUSANDS).all():
                certain.append(mark)
                break
    doubtful = [mark for mark in first_use if mark not in certain]
    if doubtful or len(certain) > 1:
        raise first_use[(doubtful or certain)[0]]
    return certain[0] if certain else None


def level_numbers(levels: Levels, notation: Notation) -> Array:
    """Each level as a number, or NaN if it is none."""
    texts = pd.Series(levels.names, dtype=object).str.replace("\u2212", "-")
    mark = notation.decimal or "."
    other = "," if mark == "." else "."
    grouped = texts.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{other} ']\d{{3}})+([{mark}]\d*)?").astype(bool)
    doubtful = texts.str.fullmatch(rf"[-+]?\d+[{other}]\d{{3}}").astype(bool) & grouped
    shows_its_mark = texts.str.contains(".", regex=False).any() or (grouped & ~doubtful).any()
    if notation.decimal is None and doubtful.any() and not shows_its_mark:
        raise levels.error(int(doubtful.argmax()), f"which {_IN_DOUBT}", _SET_DECIMAL)
    texts = texts.mask(grouped, texts.str.replace(f"[{other} ']", "", regex=True)).astype(TEXT)
    return _parsed(texts.where(_with_decimal_points(texts, notation).str.fullmatch(_PLAIN_NUMBER)), notation)


def as_any_numbers(column: "pd.Series[Any]", notation: Notation) -> Array:
    """Each row's number, which may be infinite, or NaN where the cell is missing."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(dtype=float, na_value=np.nan)
        codes = _codes_for_gaps(tuple(notation.missing))
        return np.where(np.isin(values, codes), np.nan, values) if len(codes) else values
    levels = Levels.of(column, notation)
    numbers = level_numbers(levels, notation)
    if np.isnan(numbers).any():
        stray = int(np.isnan(numbers).argmax())
        has_a_decimal_comma = not notation.decimal and re.fullmatch(
            _FRACTION.replace("MARK", ","), levels.names[stray]
        )
        raise levels.error(stray, "which is not a plain number", _SET_DECIMAL if has_a_decimal_comma else "")
    return levels.spread(numbers)


def as_numbers(column: "pd.Series[Any]", notation: Notation) -> Array:
    """Read a column as numbers, or raise `ColumnError`.

    Parameters
    ----------
    column
        Its cells.
    notation
        How its file writes values.

    Returns
    -------
    Array
        Each row's number, or NaN where the cell is missing.
    """
    values = as_any_numbers(column, notation)
    huge = np.abs(values) > np.finfo(np.float32).max
    if huge.any():
        raise ColumnError(f"holds {values[huge][0]:g}, which is infinite or too large", int(huge.argmax()))
    return values


@cache
def _codes_for_gaps(missing: tuple[str, ...]) -> Array:
    """The numbers among the words for a missing value, such as -999."""
    codes = level_numbers(Levels.of(pd.Series(missing), Notation(missing=())), Notation(decimal="."))
    return np.asarray(codes[~np.isnan(codes)])
