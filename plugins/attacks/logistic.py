import numpy as np

from bench.api import Array, logistic_regression
from bench.plugins._papers import ML_LEAKS
from bench.plugins.attacks._learned import FOLDS, LearnedFromProbs


class Logistic(LearnedFromProbs):
    """Logistic regression on the probabilities and the loss."""

    paper = ML_LEAKS

    def learn(self, known: Array, member: Array, unknown: Array, rng: np.random.Generator) -> Array:
        from sklearn.model_selection import GridSearchCV
        from sklearn.pipeline import Pipeline

        learners = [logistic_regression(penalty) for penalty in np.logspace(4, -2, 10)]
        pipeline = Pipeline([("learner", learners[0])])
        search = GridSearchCV(
            pipeline, {"learner": learners}, scoring="roc_auc", cv=FOLDS, error_score="raise"
        )
        return np.asarray(search.fit(known, member).decision_function(unknown))
