"""An empirical lower bound on ε: no (ε, δ)-private method allows TPR > exp(ε)·FPR + δ."""

import numpy as np
from scipy.special import betaincinv

from bench.api import Array

_THRESHOLDS = 100


def epsilon_lower_bound(score: Array, member: Array, delta: float, level: float) -> float:
    """Half of the records choose the test, and the others measure it. It errs at most `level` of the time."""
    if min(member.sum(), (~member).sum()) < 2:
        return 0.0
    # A test may flag high or low scores, as members or as non-members.
    tests = [(sign * score[side], sign * score[~side]) for sign in (1, -1) for side in (member, ~member)]
    choices = []
    for wanted, unwanted in tests:
        ordered = np.sort(wanted[::2])[::-1]
        thresholds = np.unique(ordered[np.geomspace(1, len(ordered), _THRESHOLDS).astype(int) - 1])
        bounds = _bounds(wanted[::2], unwanted[::2], thresholds, delta, level)
        choices.append((bounds.max(), thresholds[[bounds.argmax()]]))
    best = max(range(len(tests)), key=lambda index: choices[index][0])
    wanted, unwanted = tests[best]
    return max(0.0, float(_bounds(wanted[1::2], unwanted[1::2], choices[best][1], delta, level)[0]))


def _bounds(wanted: Array, unwanted: Array, thresholds: Array, delta: float, level: float) -> Array:
    hits = len(wanted) - np.searchsorted(np.sort(wanted), thresholds)
    passed_over = np.searchsorted(np.sort(unwanted), thresholds)
    least_tpr = _at_least(hits, len(wanted), level / 2)
    most_fpr = 1 - _at_least(passed_over, len(unwanted), level / 2)
    return np.asarray(np.log(np.maximum(least_tpr - delta, 1e-300) / most_fpr))


def _at_least(successes: Array, trials: int, level: float) -> Array:
    """Clopper and Pearson's lower bound."""
    return np.where(successes > 0, betaincinv(np.maximum(successes, 1), trials - successes + 1, level), 0)
