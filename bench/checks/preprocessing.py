"""Whether a shift may be the mark of a step that was fitted on the members, outside the audited model.

That step is then what leaks. A panel redraws rows that it has already changed, and so cannot see that.
"""

import math

import numpy as np

from bench.api import Array
from bench.metrics.intervals import auc_spread
from bench.metrics.roc import Roc

_MOST_ROWS = 5000
_MOST_FEATURES = 1000
_CLEAR_ABOVE_Z = 4.5
_SHARE_WITH_A_STOCK_VALUE = 0.03
_TIMES_RARER_AMONG_MEMBERS = 5


def may_come_from_preprocessing(members: Array, non_members: Array) -> bool:
    """Each side's features are in the order in which the user gave them."""
    if members.ndim != 2 or not members.size:
        return False
    members, non_members = (
        side[:: math.ceil(len(side) / _MOST_ROWS), :_MOST_FEATURES] for side in (members, non_members)
    )
    has_marks = _has_a_stock_value(members, non_members) or _lie_nearer_the_centre(members, non_members)
    return has_marks and not _follows_time(members, non_members)


def _has_a_stock_value(members: Array, non_members: Array) -> bool:
    """An encoder gives one value to every category that it has not seen."""
    for inside, outside in zip(members.T, non_members.T, strict=True):
        values, counts = np.unique(outside, return_counts=True)
        common = counts > max(10, _SHARE_WITH_A_STOCK_VALUE * len(outside))
        shares_inside = (inside[:, None] == values[common]).mean(axis=0)
        if (_TIMES_RARER_AMONG_MEMBERS * shares_inside < counts[common] / len(outside)).any():
            return True
    return False


def _lie_nearer_the_centre(members: Array, non_members: Array) -> bool:
    """A vocabulary, or axes that were fitted to the members, keeps less of any other row."""
    both = np.concatenate([members, non_members], dtype=float)
    standardised = (both - members.mean(axis=0)) / (members.std(axis=0) + 1e-12)
    auc = Roc.of(np.linalg.norm(standardised, axis=1), np.arange(len(both)) < len(members)).auc
    return (auc - 0.5) / auc_spread(len(members), len(non_members)) > _CLEAR_ABOVE_Z


def _follows_time(members: Array, non_members: Array) -> bool:
    """Some feature divides the sides as a date does, or drifts from the first members to the last."""
    if (members.max(axis=0) <= non_members.min(axis=0))[np.ptp(members, axis=0) > 0].any():
        return True
    order = np.linspace(-1, 1, len(members))
    centred = members - members.mean(axis=0, dtype=float)
    z = order @ centred / (np.sqrt(order**2 @ centred**2) + 1e-12)
    return bool(np.abs(z).max() > _CLEAR_ABOVE_Z)
