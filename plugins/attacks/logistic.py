import numpy as np

from bench.api import Array
from bench.plugins._papers import ML_LEAKS
from bench.plugins.attacks._learned import FOLDS, LearnedFromProbs


class Logistic(LearnedFromProbs):
    """Logistic regression on the probabilities and the loss."""

    paper = ML_LEAKS

    def learn(self, known: Array, member: Array, unknown: Array, rng: np.random.Generator) -> Array:
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import GridSearchCV

        grid = {"C": np.logspace(-4, 2, 10)}
        search = GridSearchCV(LogisticRegression(), grid, scoring="roc_auc", cv=FOLDS, error_score="raise")
        return np.asarray(search.fit(known, member).decision_function(unknown))
