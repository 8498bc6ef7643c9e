"""Learning from the references, whose membership is known, how to combine a record's features.

A weighted sum of the scores is steady on a faint leak, and trees find the shape of a large one.
"""

import numpy as np

from bench.api import Array, logistic_regression, on_one_core

_TREE_SHARES = np.linspace(0, 0.9, 7)


def stack_scores(
    reference_features: Array, reference_membership: Array, target_features: Array, score_columns: int
) -> Array:
    """The target's log-odds of membership for each record.

    `reference_features` is [references, records, features], `reference_membership` is
    [references, records], and `target_features` is [records, features]. The first `score_columns`
    features rise with membership.
    """
    width = reference_features.shape[2]
    # Sorted by their features, so that the order in which the records came has no effect.
    order = np.lexsort(target_features.T)
    blends = np.column_stack([1 - _TREE_SHARES, _TREE_SHARES])
    # Each half of the records is scored by what the other half taught, to see how far to trust the trees.
    losses = np.zeros(len(blends))
    of_the_target = np.zeros((len(blends), len(target_features)))
    for fitted_on, held_out in ((order[::2], order[1::2]), (order[1::2], order[::2])):
        training = reference_features[:, fitted_on].reshape(-1, width)
        scored = np.vstack([reference_features[:, held_out].reshape(-1, width), target_features])
        membership = reference_membership[:, fitted_on].ravel()
        log_odds = blends @ _linear_and_trees(training, membership, scored, score_columns)
        of_references, of_this_half = np.split(log_odds, [-len(target_features)], axis=1)
        is_member = reference_membership[:, held_out].ravel()
        losses += np.logaddexp(0, np.where(is_member, -of_references, of_references)).sum(axis=1)
        of_the_target += of_this_half / 2
    return np.asarray(of_the_target[losses.argmin()])


def _linear_and_trees(training: Array, membership: Array, features: Array, score_columns: int) -> Array:
    """[2, rows of `features`]: the log-odds from a linear model, and from trees that also see those."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    summed = slice(1, score_columns)  # the first score is a mean of others
    linear = logistic_regression(10, solver="newton-cholesky").fit(training[:, summed], membership)
    training = np.c_[training, linear.decision_function(training[:, summed])]
    features = np.c_[features, linear.decision_function(features[:, summed])]
    trees = HistGradientBoostingClassifier(
        max_iter=30,
        learning_rate=0.2,
        max_depth=4,
        min_samples_leaf=100,
        early_stopping=False,
        random_state=0,
    )
    with on_one_core():
        trees.fit(training, membership)
        return np.array([features[:, -1], trees.decision_function(features)])
