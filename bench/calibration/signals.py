"""A model's confidence in each record, as one number."""

import math
from collections.abc import Iterable

import numpy as np

from bench.api import Array, Spec

_LEAST_PROBABILITY = 1e-45
_CERTAINTY = -math.log(_LEAST_PROBABILITY)
"""The log-odds that stand for a probability of exactly 1."""


def true_class_log_odds(probs: Array, y: Array) -> Array:
    """log p / (1 − p) of each record's true class, from [records, classes] probabilities."""
    own = probs[np.arange(len(y)), y]
    # Summing the other classes keeps apart the answers that round to 1.
    others = np.where(np.arange(probs.shape[1]) == y[:, None], 0, probs).sum(axis=1)
    log_odds = np.log(own + _LEAST_PROBABILITY) - np.log(others + _LEAST_PROBABILITY)
    log_odds[others == 0] = _CERTAINTY
    log_odds[own == 0] = -_CERTAINTY
    return np.asarray(log_odds)


def comparable_signals(signals: Array, spec: Spec) -> Array:
    signals = np.asarray(signals, dtype=np.float64)
    if spec.signal == "log-odds":
        return _without_certainties(signals)
    if spec.signal == "error":  # in units of the references' usual error, and with outliers drawn in
        usual_error = np.abs(signals[1:] if len(signals) > 1 else signals).mean()
        return np.asarray(np.arcsinh(signals / (usual_error or 1)))
    losses = -signals
    if (losses < 0).any():
        return signals
    # Losses crowd near 0. The logarithm of a small cross-entropy is the log-odds again.
    floor = losses.min(where=losses > 0, initial=1) / 2
    return np.asarray(-np.log(losses.clip(floor)))


def floored_log_odds(probs: Iterable[Array], y: Array) -> Array:
    return _without_certainties(np.array([true_class_log_odds(answers, y) for answers in probs]))


def _without_certainties(log_odds: Array) -> Array:
    """Moves each certain answer to twice the odds of the references' furthest uncertain one."""
    is_certain = np.abs(log_odds) >= _CERTAINTY
    furthest = np.abs(log_odds[1:]).max(where=~is_certain[1:], initial=0)
    moved = log_odds.copy()
    moved[is_certain] = np.sign(log_odds[is_certain]) * (furthest + np.log(2))
    return moved
