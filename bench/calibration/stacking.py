"""Learning from the references, whose membership is known, how to combine a record's features.

A weighted sum of the scores is steady on a faint leak, and trees find the shape of a large one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.api import Array, logistic_regression, on_one_core

_TREE_SHARES = np.linspace(0, 0.9, 7)
_BLENDS = np.column_stack([1 - _TREE_SHARES, _TREE_SHARES])


@dataclass(frozen=True, eq=False)
class _LinearAndTrees:
    """A linear model of the scores, and trees that see every feature and that model's log-odds."""

    summed: slice
    linear: Any
    trees: Any

    @classmethod
    def fit(cls, features: Array, membership: Array, score_columns: int) -> "_LinearAndTrees":
        from sklearn.ensemble import HistGradientBoostingClassifier

        summed = slice(1, score_columns)  # the first score is a mean of others
        linear = logistic_regression(10, solver="newton-cholesky").fit(features[:, summed], membership)
        trees = HistGradientBoostingClassifier(
            max_iter=30,
            learning_rate=0.2,
            max_depth=4,
            min_samples_leaf=100,
            early_stopping=False,
            random_state=0,
        )
        with on_one_core():
            trees.fit(np.c_[features, linear.decision_function(features[:, summed])], membership)
        return cls(summed, linear, trees)

    def log_odds(self, features: Array) -> Array:
        """[2, rows]: from the linear model, and then from the trees."""
        from_linear = self.linear.decision_function(features[:, self.summed])
        with on_one_core():
            return np.array([from_linear, self.trees.decision_function(np.c_[features, from_linear])])


@dataclass(frozen=True, eq=False)
class Stacker:
    """It learns from the references alone, so it serves every target that has those references."""

    of_each_half: Sequence[_LinearAndTrees]
    blend: Array
    """The weights of the linear model and of the trees."""

    @classmethod
    def fit(cls, features: Array, membership: Array, score_columns: int) -> "Stacker":
        """`features` is [references, records, features], and `membership` is [references, records].

        The first `score_columns` features rise with membership.
        """
        width = features.shape[2]
        # Sorted by their features, so that the order in which the records came has no effect.
        order = np.lexsort([*membership, *features[0].T])
        # Each half of the records is scored by what the other half taught, to see how far to trust the trees.
        losses = np.zeros(len(_BLENDS))
        of_each_half = []
        for fitted_on, held_out in ((order[::2], order[1::2]), (order[1::2], order[::2])):
            training = features[:, fitted_on].reshape(-1, width)
            models = _LinearAndTrees.fit(training, membership[:, fitted_on].ravel(), score_columns)
            log_odds = _BLENDS @ models.log_odds(features[:, held_out].reshape(-1, width))
            is_member = membership[:, held_out].ravel()
            losses += np.logaddexp(0, np.where(is_member, -log_odds, log_odds)).sum(axis=1)
            of_each_half.append(models)
        return cls(of_each_half, _BLENDS[losses.argmin()])

    def log_odds(self, features: Array) -> Array:
        """Of membership, from a target's [records, features]."""
        return np.asarray(
            np.mean([self.blend @ each.log_odds(features) for each in self.of_each_half], axis=0)
        )
