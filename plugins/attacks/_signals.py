"""What attacks read from a vector of probabilities."""

from collections.abc import Iterable

import numpy as np

from bench.api import Array

_FLOOR = 1e-45


def log(probs: Array) -> Array:
    return np.log(probs + _FLOOR)


def true_class(values: Array, y: Array) -> Array:
    return values[np.arange(len(y)), y]


def log_odds(probs: Array, y: Array) -> Array:
    """log p/(1 − p) of the true class. Summing the other classes keeps apart answers that round to 1."""
    others = np.where(np.arange(probs.shape[1]) == y[:, None], 0, probs).sum(axis=1)
    return np.asarray(log(true_class(probs, y)) - log(others))


def floored_log_odds(probs: Iterable[Array], y: Array) -> Array:
    """[models, records] log-odds of the target and then its references.

    An answer of exactly 0 or 1 lies just past the references' furthest other one, not at infinity, where
    it would swamp every mean and variance.
    """
    found = [(log_odds(each, y), np.count_nonzero(each, axis=1), true_class(each, y) > 0) for each in probs]
    odds, classes_named, has_own = map(np.array, zip(*found, strict=True))
    exact = ~has_own | (classes_named == 1)
    limit = np.abs(odds[1:]).max(where=~exact[1:], initial=0) + np.log(2)
    return np.where(exact, np.sign(odds) * limit, odds)


def one_hot(y: Array, classes: int) -> Array:
    return np.asarray(y[:, None] == np.arange(classes), dtype=np.float64)
