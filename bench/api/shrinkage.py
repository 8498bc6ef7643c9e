"""A record's two likely signals, as a member and as a non-member, estimated from very few references."""

from dataclasses import dataclass

import numpy as np

from bench.api.data import Array

_PRIOR_DEGREES = 8
_NEIGHBOURS, _FEWEST_NEIGHBOURS = 0.05, 50
_PENALTY, _CLIP = 30, 3


@dataclass(frozen=True, eq=False)
class Estimate:
    """Each of [2, records]: first as a member, then as a non-member."""

    centre: Array
    spread: Array
    z: Array
    """The target's distance from each centre."""
    degrees: int

    @property
    def log_ratio(self) -> Array:
        """Of two Student's t likelihoods."""
        inside, outside = -(self.degrees + 1) / 2 * np.log(self.degrees + self.z**2) - np.log(self.spread)
        return np.asarray(inside - outside)


def by_side(references: Array, members: Array) -> Array:
    """[2, pairs, records] of [references, records]: each pair's member, and then its non-member."""
    first, second = references[::2], references[1::2]
    return np.array([np.where(members[::2], first, second), np.where(members[::2], second, first)])


def shrunk(signals: Array, members: Array, tie_break: Array) -> Estimate:
    """Pull each record's gap and variances towards those of records that are about as easy."""
    from scipy.ndimage import uniform_filter1d

    sides, pairs = by_side(signals[1:], members), len(members) // 2
    means, tiny = sides.mean(axis=1), 1e-6 * signals[1:].var() + 1e-12
    order = np.lexsort((tie_break, means.sum(axis=0)))
    window = min(len(order), max(_FEWEST_NEIGHBOURS, int(_NEIGHBOURS * len(order))))

    def typical(values: Array) -> Array:
        smooth = np.empty_like(values)
        smooth[..., order] = uniform_filter1d(values[..., order], window)
        return smooth

    excess = (gap := means[0] - means[1]) - typical(gap)
    scatter = typical(excess**2).clip(0) + tiny
    if pairs == 1:
        noise = scatter
        own = usual = np.array([noise / 2, noise / 2])
    else:
        noise = typical((sides[0] - sides[1]).var(axis=0, ddof=1)).clip(0) / pairs
        usual = typical(own := sides.var(axis=1, ddof=1)).clip(0) + tiny
    pull = np.minimum(1, noise / scatter) * excess / usual.sum(axis=0)
    centre = means + np.array([[-1], [1]]) * pull * usual
    degrees = _PRIOR_DEGREES + 2 * (pairs - 1)
    # One factor for both sides: with one each, four references did worse than two.
    factor = (1 + 1 / pairs) * (_PRIOR_DEGREES + (pairs - 1) * (own / usual).sum(axis=0)) / degrees
    spread = np.sqrt(usual * factor)
    return Estimate(centre, spread, (signals[0] - centre) / spread, degrees)


def aligned(signals: Array, members: Array, y: Array, likeness: Array, tie_break: Array) -> Estimate:
    """Take from each model the error that it shares among like records, then shrink again."""
    first = shrunk(signals, members, tie_break)
    inside = np.vstack([(1 + np.tanh(first.log_ratio / 2)) / 2, members])  # the target's side is a guess
    scale = np.sqrt((first.spread**2).mean(axis=0))
    expected = inside * first.centre[0] + (1 - inside) * first.centre[1]
    errors = ((signals - expected) / scale).clip(-_CLIP, _CLIP)
    shared = np.zeros_like(errors)
    for label in np.unique(y):
        rows = np.flatnonzero(y == label)
        shared[:, rows] = _from_the_others(likeness[rows], errors[:, rows].T).T
    return shrunk(signals - shared * scale, members, tie_break)


def _from_the_others(likeness: Array, errors: Array) -> Array:
    """Ridge regression's prediction for each record, with that record left out."""
    standard = (likeness - likeness.mean(axis=0)) / (likeness.std(axis=0) + 1e-9)
    design = np.column_stack([standard, np.ones(len(standard))])
    return ridge_left_out(design, errors, _PENALTY)


def ridge_left_out(design: Array, targets: Array, penalty: float) -> Array:
    """Each row's prediction from a fit to all the other rows, in closed form."""
    weights = np.linalg.solve(design.T @ design + penalty * np.eye(design.shape[1]), design.T)
    leverage = (design * weights.T).sum(axis=1, keepdims=True)
    return np.asarray((design @ (weights @ targets) - leverage * targets) / (1 - leverage))
