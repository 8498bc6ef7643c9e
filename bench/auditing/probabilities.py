"""Checking that a model's answers are probabilities, in the order of its classes."""

from collections.abc import Callable

import numpy as np

from bench.api import Array, InputError

_ROUNDING_OF_A_SUM = 0.01  # enough for bfloat16


def as_probabilities(probs: Array, what: str, name_row: Callable[[int], str] = "row {}".format) -> Array:
    """Rows that sum to exactly 1, from rows that do so within their rounding."""
    with np.errstate(invalid="ignore"):
        sums = probs.sum(axis=1)
    has_gap = ~np.isfinite(sums)
    if has_gap.any():
        raise InputError(
            f"{what} has a missing or infinite value, first at {name_row(int(has_gap.argmax()))}"
        )
    low = probs.min()
    high = probs.max()
    if low < -1e-6 or high > 1 + 1e-6:
        are_percentages = low >= 0 and np.allclose(sums, 100, atol=0.5 * probs.shape[1])
        advice = "percentages; divide them by 100" if are_percentages else "logits or scores; apply a softmax"
        raise InputError(
            f"{what} spans {low:g} to {high:g}, so these are not probabilities. They look like {advice}"
        )
    is_off = np.abs(sums - 1) > _ROUNDING_OF_A_SUM
    if is_off.any():
        is_off = np.abs(sums - 1) > min(0.5, _ROUNDING_OF_A_SUM + probs.shape[1] * _rounding_error(probs))
    if is_off.any():
        row = int(is_off.argmax())
        raise InputError(
            f"{what} sums to {sums[row]:.4g}, not 1, at {name_row(row)}. Give a column for every class; "
            "or, for a multi-label model, give its loss"
        )
    if low < 0:
        probs = probs.clip(0)
        sums = probs.sum(axis=1)
    return np.asarray(probs / sums[:, None])


def _rounding_error(probs: Array) -> float:
    for decimals in (1, 2, 3):
        if np.allclose(probs, probs.round(decimals), rtol=0, atol=1e-7):
            return 0.5 * 10.0**-decimals
    return 0.5e-4


def seems_misordered(probs: Array, y: Array) -> bool:
    """Whether the model is far more accurate with its columns in another order.

    Half of the rows choose that order, and the other half test it.
    """
    from scipy.optimize import linear_sum_assignment

    if len(y) < 2:
        return False
    predicted = probs.argmax(axis=1)
    confusion = 1e-3 * np.eye(probs.shape[1])  # a tie keeps the order
    np.add.at(confusion, (predicted[::2], y[::2]), 1)
    best_order = linear_sum_assignment(confusion, maximize=True)[1]
    right_if_reordered = best_order[predicted[1::2]] == y[1::2]
    right_as_it_is = predicted[1::2] == y[1::2]
    beats_a_constant = right_if_reordered.mean() > np.bincount(y).max() / len(y) + 0.05
    gain = right_if_reordered.sum() - right_as_it_is.sum()
    gain_by_luck = 4 * np.sqrt((right_if_reordered != right_as_it_is).sum())
    return bool(beats_a_constant and gain > max(0.15 * len(right_as_it_is), gain_by_luck))
