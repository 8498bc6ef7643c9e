from functools import partial

import numpy as np

from bench.api import Array, logistic_regression
from bench.plugins._papers import ML_LEAKS
from bench.plugins.attacks._learned import LearnedFromProbs, cross_validated_auc

_PENALTIES = np.logspace(4, -2, 4).tolist()


class Logistic(LearnedFromProbs):
    """Logistic regression on the probabilities and the loss."""

    paper = ML_LEAKS

    def learn(self, known: Array, member: Array, unknown: Array, rng: np.random.Generator) -> Array:
        penalty = max(
            _PENALTIES, key=lambda each: cross_validated_auc(partial(_fit_and_score, each), known, member)
        )
        return _fit_and_score(penalty, known, member, unknown)


def _fit_and_score(penalty: float, x: Array, member: Array, others: Array) -> Array:
    return np.asarray(logistic_regression(penalty).fit(x, member).decision_function(others))
