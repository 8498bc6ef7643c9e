"""Each record's risk: the chance that an attack finds it if it is trained on, at 1% FPR for that record.

The measure is that of Knolle et al. (2026). Here `signals` is [references, records], with no target.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from bench.api import Array
from bench.calibration.membership import other_rounds, round_size, side_means, sides_of
from bench.calibration.shrinkage import Estimate, shrunk

_FPR = 0.01
_MOST_ROUNDS_HELD_OUT = 4
_WEIGHT_OF_THE_SHARE_FOUND = 0.3


def risks(signals: Array, members: Array) -> Array:
    """By the formula, drawn towards the share of like records that are really found in the panel.

    That share alone would be too low, since it is found with the other rounds as the only references.
    """
    from sklearn.isotonic import IsotonicRegression

    # A defense may be less sure of its members. One record's gap that points the other way is mostly noise.
    if np.subtract(*side_means(signals, members)).mean() < 0:
        signals = -signals
    by_formula = _by_formula(_estimate(signals, members), members)
    size = round_size(members)
    if size == len(members):
        return by_formula
    predicted = []
    z_scores = []
    held_out = range(min(len(members), size * _MOST_ROUNDS_HELD_OUT))
    for first in held_out[::size]:
        references = other_rounds(first, len(members), size)
        estimate = _estimate(signals[references], members[references])
        predicted.append(_by_formula(estimate, members[references]))
        z_scores += list((signals[first : first + size] - estimate.centre[1]) / estimate.spread[1])
    z = np.array(z_scores)
    is_inside = members[held_out]
    is_found = is_inside & (z > np.quantile(z[~is_inside], 1 - _FPR))
    # The models of a round share a record's prediction, so they count as one weighted point.
    times_found, times_inside = (
        each.reshape(len(predicted), size, -1).sum(axis=1).ravel() for each in (is_found, is_inside)
    )
    share_found = IsotonicRegression(out_of_bounds="clip")
    share_found.fit(np.concatenate(predicted), times_found / times_inside, sample_weight=times_inside)
    return np.asarray(
        by_formula + _WEIGHT_OF_THE_SHARE_FOUND * (share_found.predict(by_formula) - by_formula)
    )


def _estimate(signals: Array, members: Array) -> Estimate:
    usual = signals.mean(axis=0)
    return shrunk(np.vstack([usual, signals]), members, usual)


def _by_formula(estimate: Estimate, members: Array) -> Array:
    """Φ((μ₁ − μ₀ − 2.326 σ₀) / σ₁), widened by the doubt in σ₀."""
    # An estimate's spreads include the noise of its centres, which an attacker with more models would lack.
    inside, outside = estimate.spread / np.sqrt(1 + 1 / sides_of(members).sum(axis=1).clip(1))
    threshold = ndtri(1 - _FPR) * outside
    gap = estimate.centre[0] - estimate.centre[1]
    return np.asarray(ndtr((gap - threshold) / np.sqrt(inside**2 + threshold**2 / (2 * estimate.degrees))))
