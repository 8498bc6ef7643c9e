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
    """A membership score for each record, from any signal of the target and its reference models.

    `signals` is [1 + references, records], the target's first, with a last axis if there are several
    views of each record. Which way the signal points is learned. `members` is [references, records], in
    the host's complementary pairs. `log_probs` is the references' [references, records, classes], and
    says which records are alike. Give `libraries = ("scikit-learn", "scipy")` to an attack that calls this.
    """
    return np.asarray(importlib.import_module(_MATHEMATICS).calibrate(signals, members, y, log_probs))


def comparable_signals(signals: Array, spec: Spec) -> Array:
    """The [models, records] values of `Target.signal`, on a scale where means and variances make sense.

    The target's come first, and then its references'.
    """
    return np.asarray(importlib.import_module(_MATHEMATICS).comparable_signals(signals, spec))


def floored_log_odds(probs: Iterable[Array], y: Array) -> Array:
    """The true class's [models, records] log-odds, from the probabilities of the target and its references.

    An answer of exactly 0 or 1 lies just past the references' furthest other one, not at infinity, where
    it would swamp every mean and variance.
    """
    return np.asarray(importlib.import_module(_MATHEMATICS).floored_log_odds(probs, y))
