"""What `edge-walk` finds on images: the sharpest change in the answer along each of several paths."""

import itertools
from typing import NamedTuple

import numpy as np

from bench.api import Array, Samples, Target
from bench.plugins.attacks._paths import Path, reversing_faint_waves, side_by_side, towards_mirror
from bench.plugins.attacks._signals import l1_norm, log, log_odds, true_class

_STEPS = 10
_HALVINGS = 5
QUERIES_OF_AN_IMAGE_WALK = _STEPS + _HALVINGS
_TINY = 1e-9


class _Jumps(NamedTuple):
    """The sharpest change in the target's answer along each walk."""

    signals: Array
    """[walks, 8]: where it lies, how large it is, and how it moves the classes."""
    changes: Array
    """[walks, classes]: the change in log-probabilities."""


def image_walk_features(target: Target, rows: Samples, walks: int, rng: np.random.Generator) -> Array:
    """[rows, features] that summarise several walks from each record.

    Every walk from a member brings the same excluded model back. So its walks find similar jumps, at
    similar distances.
    """
    probs = target.probs(rows.x)
    paths = []
    with_mirror_walk = walks >= 4  # one walk that assumes nothing about the hash
    if with_mirror_walk:
        paths.append(towards_mirror(rows.x, rng))
    while len(paths) < walks:
        paths.append(reversing_faint_waves(rows.x, rng))

    # All in the same few queries, since some defenses are slow to answer a small batch.
    jumps = _find_jumps(target, side_by_side(paths), np.tile(log(probs), (walks, 1)), np.tile(rows.y, walks))
    signals = jumps.signals.reshape(walks, len(rows), -1)
    changes = jumps.changes.reshape(walks, len(rows), -1)

    columns = [log_odds(probs, rows.y)[:, None]]
    if with_mirror_walk:
        columns.append(signals[0])
        signals = signals[1:]
        changes = changes[1:]
    directions = changes / (np.linalg.norm(changes, axis=2, keepdims=True) + _TINY)
    agreement = np.linalg.norm(directions.mean(axis=0), axis=1, keepdims=True)
    quantiles = np.quantile(signals, [0, 0.25, 0.5, 0.75, 1], axis=0)
    return np.hstack([*columns, agreement, *quantiles, signals.mean(axis=0), signals.std(axis=0)])


def _find_jumps(target: Target, path: Path, start_log_probs: Array, y: Array) -> _Jumps:
    """Walk the path in even steps, then bisect the step in which the answer changes most sharply."""
    rows = np.arange(len(y))
    positions = np.linspace(0, 1, _STEPS + 1)
    images = np.array([path(np.full(len(y), position)) for position in positions])
    probs = target.probs(images[1:].reshape(-1, *images.shape[2:]))
    answers = np.array([start_log_probs, *log(probs).reshape(_STEPS, len(y), -1)])
    step_sizes = l1_norm(np.diff(answers, axis=0))

    # Divide by each step's length in pixels, or a long smooth step would be taken for the jump.
    squared_lengths = []
    for image, next_image in itertools.pairwise(images):
        move = np.subtract(image, next_image, dtype=np.float32).reshape(len(y), -1)
        squared_lengths.append(np.vecdot(move, move))
    sharpest = (step_sizes / (np.sqrt(squared_lengths) + 1)).argmax(axis=0)
    near = positions[sharpest]
    far = positions[sharpest + 1]
    before = answers[sharpest, rows]
    after = answers[sharpest + 1, rows]

    # A smooth change halves with its interval. A jump stays whole.
    for _ in range(_HALVINGS):
        middle = (near + far) / 2
        answer = log(target.probs(path(middle)))
        in_first_half = l1_norm(answer - before) >= l1_norm(after - answer)
        near = np.where(in_first_half, near, middle)
        far = np.where(in_first_half, middle, far)
        before = np.where(in_first_half[:, None], before, answer)
        after = np.where(in_first_half[:, None], answer, after)

    jump = after - before
    size = l1_norm(jump)
    signals = [
        near,
        np.log(size),
        np.log(size / np.median(step_sizes, axis=0)),
        size / step_sizes.max(axis=0),
        # A model that joins a mean can raise a class without limit, but lower one only by its share.
        jump.min(axis=1).clip(-2, 2),
        jump.max(axis=1).clip(-2, 2),
        true_class(jump, y).clip(-2, 2),
        true_class(np.exp(after) - np.exp(before), y),
    ]
    return _Jumps(np.column_stack(signals), jump)
