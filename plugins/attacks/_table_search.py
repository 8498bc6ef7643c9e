"""The distance to a decision boundary in a table, by bisection towards records labelled otherwise."""

import numpy as np

from bench.api import Array, Samples, Schema, Target

_BISECTIONS = 8
_MOST_DIRECTIONS = 32


def distances_in_a_table(
    target: Target, rows: Samples, schema: Schema, predicted: Array, budget: int, rng: np.random.Generator
) -> Array:
    """Each row's distance to the nearest point found that the target labels differently.

    If there are measurements or weighted words, only they move, and distance is in their standard deviations.
    `predicted` holds the target's labels for the rows. HopSkipJump is of no use here, because trees have no
    gradient.
    """
    movable = schema.measurements(rows.x, with_words=True)
    if not movable.any():
        return _columns_to_change(target, rows, schema, predicted, budget, rng)
    spread = np.where(movable, rows.x.std(axis=0), 1)
    correct = np.flatnonzero(predicted == rows.y)
    x = rows.x[correct]
    y = rows.y[correct]
    nearest = np.full(len(correct), np.inf)
    for _ in range(min(_MOST_DIRECTIONS, budget // (1 + _BISECTIONS))):
        partner = _labelled_otherwise(correct, predicted, rng)
        span = (rows.x[partner] - x) * movable
        length = np.linalg.norm(span / spread, axis=1).clip(1e-12)
        # Only a crossing nearer than the best so far is worth finding.
        near = np.zeros(len(x))
        far = np.minimum(1, nearest / length)
        crosses = np.flatnonzero(target.labels(x + far[:, None] * span) != y)
        for _ in range(_BISECTIONS):
            middle = (near[crosses] + far[crosses]) / 2
            wrong = target.labels(x[crosses] + middle[:, None] * span[crosses]) != y[crosses]
            far[crosses[wrong]] = middle[wrong]
            near[crosses[~wrong]] = middle[~wrong]
        nearest[crosses] = (far * length)[crosses]
    return _for_every_row(nearest, correct, len(rows))


def _columns_to_change(
    target: Target, rows: Samples, schema: Schema, predicted: Array, budget: int, rng: np.random.Generator
) -> Array:
    """In a table of only categories, a row takes a partner's columns one by one until its label changes."""
    correct = np.flatnonzero(predicted == rows.y)
    x = rows.x[correct]
    directions = min(_MOST_DIRECTIONS, budget // _BISECTIONS)
    changed = np.zeros(len(correct))
    for _ in range(directions):
        partners = rows.x[_labelled_otherwise(correct, predicted, rng)]
        turn = rng.random((len(x), schema.part_count))
        near = np.zeros(len(x))
        far = np.ones(len(x))
        for _ in range(_BISECTIONS):
            middle = (near + far) / 2
            wrong = target.labels(schema.mixed(x, partners, turn < middle[:, None])) != rows.y[correct]
            near = np.where(wrong, near, middle)
            far = np.where(wrong, middle, far)
        # The least of these counts would be 1 or 2 for most rows, so their mean tells more.
        changed += (schema.mixed(x, partners, turn < far[:, None]) != x).sum(axis=1) / directions
    return _for_every_row(changed, correct, len(rows))


def _labelled_otherwise(rows: Array, predicted: Array, rng: np.random.Generator) -> Array:
    """For each of these rows, a random one that the target labels otherwise, or else itself."""
    partner = rows.copy()
    for label in np.unique(predicted[rows]):
        others = np.flatnonzero(predicted != label)
        if len(others):
            has_label = predicted[rows] == label
            partner[has_label] = rng.choice(others, has_label.sum())
    return partner


def _for_every_row(nearest: Array, correct: Array, rows: int) -> Array:
    beyond_all_found = 1 + nearest.max(where=np.isfinite(nearest), initial=0)
    distance = np.zeros(rows)  # a misclassified record is already past the boundary
    distance[correct] = np.minimum(nearest, beyond_all_found)
    return distance
