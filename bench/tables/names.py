"""Cells that name something: classes, groups, ids and persons. None of them passes through a float."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from bench.api import Array
from bench.tables.bands import band_names, rounded_edges
from bench.tables.cells import ColumnError, Levels, Notation, plain
from bench.tables.numbers import MAYBE_THOUSANDS, level_numbers

_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})([.,][0-9]+(e[-+]?[0-9]{1,2})?)?")
_ROUNDED_ID = r"\d(\.\d+)?[eE]\+\d\d|\d{16,}\.0"
_MOST_GROUPS = 100
_MOST_UNBANDED_NUMBERS = 20


def class_labels(column: "pd.Series[Any]", notation: Notation) -> tuple[Array, list[str]]:
    """Read a column as classes, or raise `ColumnError`.

    Where every label is a whole number, 1 and 1.0 are one class, and the classes are in the order of their
    values. Any other labels stay as they are typed, in alphabetical order.

    Parameters
    ----------
    column, notation
        As for `as_numbers`.

    Returns
    -------
    tuple[Array, list[str]]
        Each row's class, or -1 if it is missing, and the classes' names.
    """
    levels = Levels.of(column, notation, as_typed=True)
    whole = [_whole_number(name) for name in levels.names]
    values = sorted({number for number in whole if number is not None})
    if None not in whole:
        class_of = {value: position for position, value in enumerate(values)}
        classes = [class_of[number] for number in whole if number is not None]
        return np.array([*classes, -1])[levels.codes], [str(value) for value in values]
    first_spelling: dict[int | str, int] = {}
    for level, name in enumerate(levels.names):
        number = whole[level]
        twin = first_spelling.setdefault(name.removesuffix(".") if number is None else number, level)
        if twin != level:  # as 250.0 beside 250, or "yes." beside "yes"
            raise levels.error(
                level, f"which may be one class with {levels.spelled[twin]!r}. Mend or rename one"
            )
    ordered = sorted(
        range(len(levels.names)), key=lambda level: (plain(levels.names[level]), levels.names[level])
    )
    return np.append(np.argsort(ordered), -1)[levels.codes], [levels.spelled[level] for level in ordered]


def numbered_by(classes: Any, labels: Any) -> Array:
    """Each label's position among the classes, or -1."""
    return np.asarray(pd.Index(classes, dtype=object).get_indexer(pd.Index(labels, dtype=object)))


def _whole_number(name: str) -> int | None:
    """None for anything else, such as the code 038, or 1,000, which may be one or a thousand."""
    if not _NUMBER.fullmatch(name) or re.fullmatch(MAYBE_THOUSANDS, name):
        return None
    value = Decimal(name.replace(",", "."))
    return int(value) if value == int(value) else None


def are_fractions(classes: list[str]) -> bool:
    """Tell amounts from the names of classes.

    Parameters
    ----------
    classes
        The names.

    Returns
    -------
    bool
        Whether some are fractions, and all the others are numbers.
    """
    are_numbers = all(re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", plain(name)) for name in classes)
    return are_numbers and any(re.search(r"[.,]\d*[1-9]", name) for name in classes)


def identifiers(column: "pd.Series[Any]", notation: Notation) -> Array:
    """Read a column as ids or persons, or raise `ColumnError`.

    Parameters
    ----------
    column, notation
        As for `as_numbers`.

    Returns
    -------
    Array
        Each row's, as it is typed, or "" where the cell is missing.
    """
    names = column.astype("string").str.strip().fillna("").reset_index(drop=True)
    names = names.mask(names.str.lower().isin([plain(word) for word in notation.missing]), "")
    is_rounded = names.str.fullmatch(_ROUNDED_ID).to_numpy(bool)
    if is_rounded.any():
        row = int(is_rounded.argmax())
        raise ColumnError(
            f"holds {names[row]!r}, a long number that was rounded when it was saved, so different ones "
            "may have become one. Save the column again as text",
            row,
        )
    if names.str.fullmatch(r"(-?\d+(\.0)?)?").all():  # one empty cell makes pandas save 7 as 7.0
        names = names.str.removesuffix(".0")
    return names.to_numpy(object)


def group_names(column: "pd.Series[Any]", notation: Notation) -> Array:
    """Read a column as groups, or raise `ColumnError`. One of many different numbers is cut at its quartiles.

    Parameters
    ----------
    column, notation
        As for `as_numbers`.

    Returns
    -------
    Array
        The name of each row's group.
    """
    levels = Levels.of(column, notation)
    names = np.array([*levels.spelled, "missing"], dtype=object)
    numbers = level_numbers(levels, notation) if len(levels.names) > _MOST_UNBANDED_NUMBERS else None
    if numbers is not None and np.isfinite(numbers).all():
        edges = rounded_edges(np.nanquantile(levels.spread(numbers), [0.25, 0.5, 0.75], method="lower"))
        names[:-1] = np.array(band_names(edges), dtype=object)[np.searchsorted(edges, numbers)]
    elif len(levels.names) > _MOST_GROUPS:
        raise ColumnError(f"has {len(levels.names):,} values, and a column of groups may have {_MOST_GROUPS}")
    return np.asarray(names[levels.codes])
