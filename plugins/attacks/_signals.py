"""What attacks read from a vector of probabilities, or from a batch of rows."""

from collections.abc import Callable, Iterator

import numpy as np

from bench.api import Array, Samples, Spec, Target

_FLOOR = 1e-45
_VALUES_AT_ONCE = 1 << 23
_PROBABILITIES_AT_ONCE = 1 << 20


def log(probs: Array) -> Array:
    return np.log(probs + _FLOOR)


def true_class(values: Array, y: Array) -> Array:
    return values[np.arange(len(y)), y]


def log_odds(probs: Array, y: Array) -> Array:
    """log p/(1 − p) of the true class. Summing the other classes keeps apart answers that round to 1."""
    others = np.where(np.arange(probs.shape[1]) == y[:, None], 0, probs).sum(axis=1)
    return np.asarray(log(true_class(probs, y)) - log(others))


def l1_norm(change: Array) -> Array:
    """Over the last axis, and never quite 0."""
    return np.asarray(np.abs(change).sum(axis=-1) + 1e-9)


def one_hot(y: Array, classes: int) -> Array:
    return np.asarray(y[:, None] == np.arange(classes), dtype=np.float64)


def in_batches(rows: Samples) -> Iterator[Samples]:
    """Images a few at a time, so that their changed copies need little memory. A table comes whole."""
    size = len(rows) if rows.x.ndim == 2 else max(1, _VALUES_AT_ONCE // rows.x[0].size)
    for start in range(0, len(rows), size):
        yield rows[start : start + size]


def read_from_probs(read: Callable[[Array, Array], Array], model: Target, rows: Samples, spec: Spec) -> Array:
    """`read(probs, y)` for all these rows. With many classes, their probabilities come a part at a time."""
    size = max(1, _PROBABILITIES_AT_ONCE // spec.classes)
    parts = (rows[start : start + size] for start in range(0, len(rows), size))
    return np.concatenate([read(model.probs(part.x), part.y) for part in parts])
