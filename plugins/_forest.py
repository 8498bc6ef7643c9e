"""A random forest kept as plain arrays, so that a saved one outlives scikit-learn's versions."""

import numpy as np

from bench.api import Array, State


def fit_forest(
    x: Array, y: Array, classes: int, rng: np.random.Generator, *, trees: int, depth: int | None = None
) -> State:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(trees, max_depth=depth, random_state=int(rng.integers(2**31)))
    fitted = [estimator.tree_ for estimator in forest.fit(x.reshape(len(x), -1), y).estimators_]
    roots = np.cumsum([0] + [tree.node_count for tree in fitted[:-1]])
    children = np.concatenate(
        [
            np.c_[tree.children_left, tree.children_right] + root
            for tree, root in zip(fitted, roots, strict=True)
        ]
    )
    is_leaf = np.concatenate([tree.children_left < 0 for tree in fitted])

    # Most leaves are pure, so few distinct votes need storing.
    votes: dict[bytes, int] = {}
    vote_of = np.full(len(is_leaf), -1, dtype=np.int32)
    vote_of[is_leaf] = [
        votes.setdefault(shares.tobytes(), len(votes))
        for tree in fitted
        for shares in tree.value[tree.children_left < 0, 0].astype(np.float32)
    ]
    table = np.zeros((len(votes), classes), dtype=np.float32)
    table[:, forest.classes_] = np.frombuffer(b"".join(votes), np.float32).reshape(len(votes), -1)
    return {
        "roots": roots.astype(np.int32),
        "children": children.astype(np.int32),
        "feature": np.concatenate([tree.feature for tree in fitted]).astype(np.int32),
        "threshold": np.concatenate([tree.threshold for tree in fitted]),
        "vote_of": vote_of,
        "votes": table,
    }


def forest_probs(forest: State, x: Array) -> Array:
    """Walk every tree for every row at once, dropping each walk as it reaches its leaf."""
    values = x.reshape(len(x), -1).astype(np.float32)
    trees, children = len(forest["roots"]), forest["children"].ravel()
    node = np.repeat(forest["roots"], len(x))
    row_start = np.tile(np.arange(len(x)) * values.shape[1], trees)
    walking = np.flatnonzero(forest["vote_of"][node] < 0)
    while len(walking):
        at = node[walking]
        right = values.take(row_start[walking] + forest["feature"].take(at)) > forest["threshold"].take(at)
        node[walking] = at = children.take(2 * at + right)
        walking = walking[forest["vote_of"].take(at) < 0]
    total = np.zeros((len(x), forest["votes"].shape[1]))
    for leaves in forest["vote_of"][node].reshape(trees, len(x)):
        total += forest["votes"][leaves]
    return total / trees
