"""The distance to a decision boundary in a table, by bisection towards records labelled otherwise."""

import numpy as np

from bench.api import Array, Samples, Target
from bench.plugins.attacks._signals import measurements

_BISECTIONS, _MOST_DIRECTIONS = 8, 32


def distances_in_a_table(
    target: Target, rows: Samples, predicted: Array, budget: int, rng: np.random.Generator
) -> Array:
    """In deviations of the measurements, which alone move. Trees have no gradient for HopSkipJump to find."""
    moves = measurements(rows.x)
    spread = np.where(moves, rows.x.std(axis=0), 1)
    right = np.flatnonzero(predicted == rows.y)
    x, y, nearest = rows.x[right], rows.y[right], np.full(len(right), np.inf)
    for _ in range(min(_MOST_DIRECTIONS, budget // (1 + _BISECTIONS))):
        partner = right.copy()
        for label in np.unique(y):
            if len(others := np.flatnonzero(predicted != label)):
                partner[y == label] = rng.choice(others, (y == label).sum())
        span = (rows.x[partner] - x) * moves
        length = np.linalg.norm(span / spread, axis=1).clip(1e-12)
        # Only a crossing nearer than the best so far is worth finding.
        near, far = np.zeros(len(x)), np.minimum(1, nearest / length)
        crosses = np.flatnonzero(target.labels(x + far[:, None] * span) != y)
        for _ in range(_BISECTIONS):
            middle = (near[crosses] + far[crosses]) / 2
            wrong = target.labels(x[crosses] + middle[:, None] * span[crosses]) != y[crosses]
            far[crosses[wrong]], near[crosses[~wrong]] = middle[wrong], middle[~wrong]
        nearest[crosses] = (far * length)[crosses]
    distance = np.zeros(len(rows))  # a misclassified record is already past the boundary
    distance[right] = np.minimum(nearest, 1 + nearest.max(where=np.isfinite(nearest), initial=0))
    return distance
