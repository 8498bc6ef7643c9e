"""What `edge-walk` finds on a table: the jump in the answer along each path, and how far away it lies."""

import numpy as np

from bench.api import Array, Samples, Target
from bench.plugins.attacks._signals import l1_norm, log, log_odds, true_class
from bench.plugins.attacks._table_walks import TablePath, Terrain

_POSITIONS = np.r_[0, np.geomspace(0.02, 1, 10)]
_HALVINGS = 8
QUERIES_OF_A_TABLE_WALK = len(_POSITIONS) - 1 + _HALVINGS


def table_walk_features(
    target: Target, rows: Samples, terrain: Terrain, walks: int, rng: np.random.Generator
) -> Array:
    """[rows, features]. A member lies at the centre of its match, so all its walks jump at one distance."""
    probs = target.probs(rows.x)
    found = np.array(
        [_jump(target, terrain.path(number, rows.x, rng), log(probs), rows.y) for number in range(walks)]
    )
    columns = [log_odds(probs, rows.y)[:, None]]
    for of_one_kind in [found] if terrain.fine_columns_suffice or walks == 1 else [found[::2], found[1::2]]:
        columns += [*np.quantile(of_one_kind, [0, 0.5, 1], axis=0), of_one_kind.std(axis=0)]
    return np.hstack(columns)


def _jump(target: Target, path: TablePath, start: Array, y: Array) -> Array:
    """Walk in steps of growing length, and then halve the step that least resembles its neighbours."""
    rows = np.arange(len(y))
    steps = np.concatenate([path.rows_at(np.full(len(y), at)) for at in _POSITIONS[1:]])
    answers = np.concatenate([start, log(target.probs(steps))]).reshape(len(_POSITIONS), *start.shape)
    lengths = np.diff(_POSITIONS)[:, None, None]
    slopes = np.diff(answers, axis=0) / lengths
    # A smooth answer has much the same slope in the steps on either side. A jump stands out from both.
    turns = l1_norm(np.diff(slopes, axis=0))
    surprise = np.minimum(np.vstack([turns[:1], turns]), np.vstack([turns, turns[-1:]]))
    sharpest = surprise.argmax(axis=0)
    beside = slopes[np.where(sharpest > 0, sharpest - 1, 1), rows]

    near = _POSITIONS[sharpest]
    far = _POSITIONS[sharpest + 1]
    before = answers[sharpest, rows]
    after = answers[sharpest + 1, rows]
    for _ in range(_HALVINGS):
        middle = (near + far) / 2
        answer = log(target.probs(path.rows_at(middle)))
        smooth = beside * (middle - near)[:, None]
        in_first_half = l1_norm(answer - before - smooth) >= l1_norm(after - answer - smooth)
        near = np.where(in_first_half, near, middle)
        far = np.where(in_first_half, middle, far)
        before = np.where(in_first_half[:, None], before, answer)
        after = np.where(in_first_half[:, None], answer, after)

    jump = after - before
    true_class_along = answers[1:, rows, y] - answers[0, rows, y]
    return np.column_stack(
        [
            near * path.length,
            np.log(l1_norm(jump)),
            np.log(l1_norm(jump) / (l1_norm(beside) * (far - near))),
            true_class(jump, y).clip(-2, 2),
            true_class(np.exp(after) - np.exp(before), y),
            true_class_along.max(axis=0),
            true_class_along[:: len(true_class_along) // 3].T,
        ]
    )
