"""Columns that hold something other than what their names say. Each would give a wrong verdict."""

from pathlib import Path

import numpy as np

from bench.api import Array, InputError
from bench.auditing.kinds.file.classes import Labelled

_RUNNER_UP_IN_A_CLOSE_CALL = 2 / 3
_FEWEST_CLOSE_CALLS = 15  # a calibrated model gets them all right less than once in 2,000 times
_SMALLEST_BATCH = 4
_FEWEST_BATCHES = 5
_FEWEST_LOSSES_FOR_A_SHAPE = 50
_LEAST_SHARE_OF_EACH_SIGN = 0.3
_LEAST_RATIO_OF_THE_TAILS = 0.4


def check_labels_are_true(labelled: Labelled, path: Path) -> None:
    """A model may be right about every record, but hardly about every one of its close calls."""
    probs = labelled.probs
    if probs is None or probs.shape[1] < 2:
        return
    runner_up, highest = np.sort(probs, axis=1)[:, -2:].T
    is_the_likeliest = probs[np.arange(len(probs)), labelled.y] == highest
    is_the_prediction = labelled.predicted is not None and (labelled.predicted == labelled.y).all()
    is_close = (runner_up >= _RUNNER_UP_IN_A_CLOSE_CALL * highest) & (runner_up < highest)
    # Where most calls are close, the model is only timid, and may well be right.
    has_close_calls = _FEWEST_CLOSE_CALLS <= is_close.sum() < len(probs) / 2
    if has_close_calls and (is_the_likeliest.all() or is_the_prediction):
        raise InputError(
            f"{path}: column 'label' is the predicted class in every row, even in the {is_close.sum():,} "
            "where the model could hardly choose. Give the true class, as in --column label=NAME"
        )


def check_losses(loss: Array, member: Array, path: Path) -> None:
    # Each side may have been scored in batches of another size.
    sides = [loss[member], loss[~member]]
    for side in sides:
        if size := _batch_size(side):
            raise InputError(
                f"{path}: most values of column 'loss' occur exactly {size:,} times, so they look like the "
                "means of batches. Save each record's own loss, as with reduction='none'"
            )
    if all(map(_are_residuals, sides)):
        raise InputError(
            f"{path}: column 'loss' spreads to both sides of 0, so it looks like a signed residual. Give its "
            "absolute value or its square. If lower really is better, add a constant that makes it positive"
        )


def _batch_size(losses: Array) -> int | None:
    _, repeats = np.unique(losses, return_counts=True)
    for size, batches in zip(*np.unique(repeats, return_counts=True), strict=True):
        if size >= _SMALLEST_BATCH and batches >= _FEWEST_BATCHES and size * batches > len(losses) / 2:
            return int(size)
    return None


def _are_residuals(losses: Array) -> bool:
    """The negative logarithm of a density has both signs too, but it has no long lower tail."""
    if len(losses) < _FEWEST_LOSSES_FOR_A_SHAPE:
        return False
    low, middle, high = np.quantile(losses, [0.02, 0.5, 0.98])
    has_both_signs = min((losses < 0).sum(), (losses > 0).sum()) >= _LEAST_SHARE_OF_EACH_SIGN * len(losses)
    return bool(has_both_signs and middle - low >= _LEAST_RATIO_OF_THE_TAILS * (high - middle))
