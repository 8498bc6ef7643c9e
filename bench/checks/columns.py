"""Columns that are not what they are taken for: ids, amounts as labels, and flags of a few records."""

from collections.abc import Sequence

import numpy as np

from bench.api import Array

FEWEST_RECORDS_NAMED = 10
"""The name of a smaller class, group or category would tell of single records, and is never shared."""
POOL_OF_RARE_VALUES = "(rare values, pooled)"
"""What the smaller classes, or the smaller groups of one kind, are called when they are tested together."""

_FEWEST_ROWS_FOR_AN_ID = 50
_FEWEST_AMOUNTS = 20


def identifier_columns(x: Array) -> list[int]:
    """The columns of whole numbers that never repeat, and are in order or evenly spread."""
    if x.ndim != 2 or len(x) < _FEWEST_ROWS_FOR_AN_ID:
        return []
    starts_whole = (x[:_FEWEST_ROWS_FOR_AN_ID] % 1 == 0).all(axis=0)
    return [int(index) for index in np.flatnonzero(starts_whole) if _is_identifier(x[:, index])]


def _is_identifier(column: Array) -> bool:
    column = column.astype(np.float64)
    values = np.unique(column)
    if (column % 1).any() or len(values) < 0.999 * len(column):
        return False
    steps = np.diff(column)
    is_in_order = (steps >= 0).all() or (steps <= 0).all()
    evenly_spread = np.linspace(values[0], values[-1], len(values))
    return bool(is_in_order or np.abs(values - evenly_spread).max() < 0.1 * np.ptp(values))


def are_amounts(class_names: Sequence[str], y: Array) -> bool:
    """Whether the labels are many numbers that look like measurements, and not like codes."""
    try:
        values = np.array(class_names, dtype=float)
    except ValueError:
        return False
    counts = np.bincount(y, minlength=len(values))[np.argsort(values)]
    if (counts > 0).sum() < _FEWEST_AMOUNTS:
        return False
    has_few_rows_each = np.median(counts[counts > 0]) < 5
    is_a_histogram = counts.max() > 5 * counts.min() and np.corrcoef(counts[1:], counts[:-1])[0, 1] > 0.7
    is_a_range = values.min() > 1 and np.ptp(values) < 2 * len(values)  # such as ages; codes start at 0 or 1
    return bool(has_few_rows_each or is_a_histogram or is_a_range)


def flags_a_few(column: Array) -> bool:
    """Whether it is 1 for a few records and 0 for the rest, as the one-hot column of a rare category is."""
    flagged = column[column != 0]
    return 0 < len(flagged) < FEWEST_RECORDS_NAMED and bool((flagged == 1).all())
