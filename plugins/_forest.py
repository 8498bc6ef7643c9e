"""A random forest kept as plain arrays, so that a saved one outlives scikit-learn's versions."""

from dataclasses import replace

import numpy as np

from bench.api import Array, State, Trees


def fit_forest(
    x: Array, y: Array, classes: int, rng: np.random.Generator, *, trees: int, depth: int | None = None
) -> State:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(trees, max_depth=depth, random_state=int(rng.integers(2**31)))
    fitted = [estimator.tree_ for estimator in forest.fit(x.reshape(len(x), -1), y).estimators_]
    joined = Trees.joined(
        [
            Trees.of_one(
                np.c_[tree.children_left, tree.children_right],
                tree.feature,
                tree.threshold,
                tree.value[:, 0].astype(np.float32),
            )
            for tree in fitted
        ]
    )
    in_every_class = np.zeros((len(joined.votes), classes), dtype=np.float32)
    in_every_class[:, forest.classes_] = joined.votes
    return vars(replace(joined, votes=in_every_class))


def forest_probs(forest: State, x: Array) -> Array:
    return Trees(**forest).total(x.reshape(len(x), -1).astype(np.float32)) / len(forest["roots"])
