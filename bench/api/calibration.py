"""The public face of `bench.calibration`.

The cache key of a network covers all that `bench.api` imports. So the mathematics is reached by name,
and an edit of it retrains nothing.
"""

import importlib
from collections.abc import Iterable

import numpy as np

from bench.api.data import Spec
from bench.api.schema import Array

_MATHEMATICS = "bench.calibration"


def calibrate(signals: Array, members: Array, y: Array, log_probs: Array | None = None) -> Array:
    """Turn any signal of the target and its references into a membership score. An attack that calls this
    declares `libraries = ("scikit-learn", "scipy")`.

    Parameters
    ----------
    signals
        [1 + references, records], the target's first, with a last axis if there are several views of each
        record. Which way the signal points is learned.
    members
        [references, records] booleans, which say who was trained on what. In the host's own order they come
        in rounds, which makes the score stronger.
    y
        Each record's class.
    log_probs
        The references' [references, records, classes], which say which records are alike.

    Returns
    -------
    Array
        A score for each record. Higher means member.

    Examples
    --------
    ```py
    models = [target, *(reference.model for reference in ctx.references)]
    signals = comparable_signals(np.array([model.signal(rows) for model in models]), ctx.spec)
    scores = calibrate(signals, np.array([each.members for each in ctx.references]), rows.y)
    ```
    """
    return np.asarray(importlib.import_module(_MATHEMATICS).calibrate(signals, members, y, log_probs))


def comparable_signals(signals: Array, spec: Spec) -> Array:
    """Put values of `Target.signal` on a scale where means and variances make sense.

    Parameters
    ----------
    signals
        [models, records]. The target's come first, and then its references'.
    spec
        It says what the signal is made from.

    Returns
    -------
    Array
        Of the same shape.
    """
    return np.asarray(importlib.import_module(_MATHEMATICS).comparable_signals(signals, spec))


def floored_log_odds(probs: Iterable[Array], y: Array) -> Array:
    """Give the log-odds of each record's true class, with none infinite.

    Parameters
    ----------
    probs
        The [records, classes] probabilities of the target, and then of each reference.
    y
        Each record's class.

    Returns
    -------
    Array
        [models, records]. An answer of exactly 0 or 1 lies just past the references' furthest other one,
        since at infinity it would swamp every mean and variance.
    """
    return np.asarray(importlib.import_module(_MATHEMATICS).floored_log_odds(probs, y))
