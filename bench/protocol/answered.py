"""Answers that are already known, in the form of the fitted estimator that a scorer expects."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from bench.api import Array


class _Answered(BaseEstimator):  # type: ignore[misc]
    def __init__(self, x: Any, predicted: Array) -> None:
        self.x = x
        self.predicted = predicted

    def predict(self, x: Any) -> Array:
        self._check(x)
        return self.predicted

    def _check(self, x: Any) -> None:
        if x is not self.x:
            raise TypeError("a scorer must ask about x as it gets it, and choose its rows from the answers")


class AnsweredRegressor(RegressorMixin, _Answered):  # type: ignore[misc]
    pass


class AnsweredClassifier(ClassifierMixin, _Answered):  # type: ignore[misc]
    def __init__(self, x: Any, predicted: Array, probs: Array, classes_: Array) -> None:
        super().__init__(x, predicted)
        self.probs = probs
        self.classes_ = classes_

    def decision_function(self, x: Any) -> Array:
        """The log-odds, for a scorer that asks for margins."""
        log_probs = np.log(self.predict_proba(x).clip(np.finfo(float).tiny))
        return np.asarray(log_probs[:, 1] - log_probs[:, 0] if log_probs.shape[1] == 2 else log_probs)

    def predict_proba(self, x: Any) -> Array:
        self._check(x)
        return self.probs
