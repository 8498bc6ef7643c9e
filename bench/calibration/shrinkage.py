"""A record's two likely signals, as a member and as a non-member, estimated from very few references.

Throughout, `signals` is [1 + references, records] with the target's first, and `members` is
[references, records].
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.api import Array
from bench.calibration.membership import side_means, side_means_by_round, sides_of

_PRIOR_DEGREES = 8
_SHARE_OF_NEIGHBOURS = 0.05
_FEWEST_NEIGHBOURS = 50
_RIDGE_PENALTY = 30
_LARGEST_ERROR = 3
_MOST_VARIANCE_OF_A_LONE_MODEL = 2
"""Relative to the other side's. With more, a smooth model's few large gaps would be taken for noise."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Two Student's t distributions for each record. Arrays are [2, records]: member, then non-member."""

    centre: Array
    spread: Array
    z: Array
    """The target's distance from each centre, in spreads."""
    degrees: Array

    @property
    def log_ratio(self) -> Array:
        """How much likelier the target's signal is for a member than for a non-member."""
        inside, outside = -(self.degrees + 1) / 2 * np.log(self.degrees + self.z**2) - np.log(self.spread)
        return np.asarray(inside - outside)


def shrunk(signals: Array, members: Array, tie_break: Array) -> Estimate:
    """Pull each record's gap between the sides, and its variances, towards those of equally easy records."""
    from scipy.ndimage import uniform_filter1d

    sides = sides_of(members)
    counts = sides.sum(axis=1).clip(1)
    means = side_means(signals[1:], members)
    least_variance = 1e-6 * signals[1:].var() + 1e-12
    by_ease = np.lexsort((tie_break, means.sum(axis=0)))
    place_by_ease = np.empty_like(by_ease)
    place_by_ease[by_ease] = np.arange(len(by_ease))
    window = min(len(by_ease), max(_FEWEST_NEIGHBOURS, int(_SHARE_OF_NEIGHBOURS * len(by_ease))))

    def among_neighbours(values: Array) -> Array:
        smooth = uniform_filter1d(values.take(by_ease, axis=-1), window, output=float)
        return np.asarray(smooth.take(place_by_ease, axis=-1))

    gap = means[0] - means[1]
    excess_gap = gap - among_neighbours(gap)
    gap_variance = among_neighbours(excess_gap**2).clip(0) + least_variance
    deviations = signals[1:] - np.where(members, means[0], means[1])
    squares = np.einsum("ij,sij->sj", deviations**2, sides)
    usual_degrees = among_neighbours(counts - 1)
    shows_variance = usual_degrees > 1e-9
    usual_variance = among_neighbours(squares).clip(0) / np.where(shows_variance, usual_degrees, np.inf)
    usual_variance += least_variance
    # One model on a side shows no variance, so the excess that is left over counts as its noise.
    left_over = gap_variance - (usual_variance / counts).sum(axis=0)
    of_the_other_side = usual_variance.max(axis=0)
    from_the_other_side = left_over.clip(
        of_the_other_side, _MOST_VARIANCE_OF_A_LONE_MODEL * of_the_other_side
    )
    guessed_variance = np.where(shows_variance.any(axis=0), from_the_other_side, gap_variance / 2)
    usual_variance = np.where(shows_variance, usual_variance, guessed_variance)

    noise_of_means = usual_variance / counts
    gap_noise = (noise_of_means - shows_variance * least_variance / counts).sum(axis=0)
    gap_noise -= 2 * among_neighbours(_covariance_of_means(signals[1:], members))
    pull = (gap_noise / gap_variance).clip(0, 1) * excess_gap
    centre = means + np.array([[-1], [1]]) * pull * noise_of_means / noise_of_means.sum(axis=0)
    degrees = _PRIOR_DEGREES + (counts - 1).sum(axis=0)
    # Both sides share one factor, since a few references cannot estimate two.
    factor = (_PRIOR_DEGREES + (squares / usual_variance).sum(axis=0)) / degrees
    spread = np.sqrt(usual_variance * factor * (1 + 1 / counts))
    return Estimate(centre, spread, (signals[0] - centre) / spread, degrees)


def _covariance_of_means(reference_signals: Array, members: Array) -> Array:
    """Between a record's two means. The models of a round divide the records, so their noise is related."""
    by_round = side_means_by_round(reference_signals, members)
    rounds = by_round.shape[1]
    inside, outside = by_round - by_round.mean(axis=1, keepdims=True)
    return np.asarray((inside * outside).sum(axis=0) / max(1, rounds - 1) / rounds)


def aligned(
    readings: Sequence[Array], members: Array, y: Array, description: Array, tie_break: Array
) -> list[Estimate]:
    """Remove the error that each model shares among like records of a class, and then shrink.

    Each of the `readings` is a `signals`. `description` is [records, any], and says which records are alike.
    """
    firsts = [shrunk(signals, members, tie_break) for signals in readings]
    scales = [np.sqrt((first.spread**2).mean(axis=0)) for first in firsts]
    errors = np.vstack([_errors(*each, members) for each in zip(readings, firsts, scales, strict=True)])
    shared_errors = np.zeros_like(errors)
    by_class = np.argsort(y, kind="stable")
    for rows in np.split(by_class, np.flatnonzero(np.diff(y[by_class])) + 1):
        shared_errors[:, rows] = predicted_from_others(description[rows], errors[:, rows].T).T
    return [
        shrunk(signals - shared * scale, members, tie_break)
        for signals, shared, scale in zip(
            readings, np.split(shared_errors, len(readings)), scales, strict=True
        )
    ]


def _errors(signals: Array, estimate: Estimate, scale: Array, members: Array) -> Array:
    target_membership = (1 + np.tanh(estimate.log_ratio / 2)) / 2  # a guess
    inside = np.vstack([target_membership, members])
    expected = inside * estimate.centre[0] + (1 - inside) * estimate.centre[1]
    return np.asarray(((signals - expected) / scale).clip(-_LARGEST_ERROR, _LARGEST_ERROR))


def predicted_from_others(description: Array, errors: Array) -> Array:
    """Ridge regression's prediction of each record's errors, with that record left out."""
    standardised = (description - description.mean(axis=0)) / (description.std(axis=0) + 1e-9)
    design = np.column_stack([standardised, np.ones(len(standardised))])
    return ridge_left_out(design, errors, _RIDGE_PENALTY)


def ridge_left_out(design: Array, targets: Array, penalty: float) -> Array:
    """Each row's prediction from a fit to all the other rows, in closed form."""
    weights = np.linalg.solve(design.T @ design + penalty * np.eye(design.shape[1]), design.T)
    leverage = (design * weights.T).sum(axis=1, keepdims=True)
    return np.asarray((design @ (weights @ targets) - leverage * targets) / (1 - leverage))
