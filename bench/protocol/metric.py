"""What a model is worth: its metric and, for a classifier, its accuracy, ROC AUC and log loss."""

import difflib
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bench.api import Array, InputError
from bench.metrics.intervals import auc_spread
from bench.metrics.roc import relative_ranks
from bench.records import Records

Scorer = Callable[[Any, Any, Any], float]
"""As in scikit-learn: scorer(model, x, y), where higher is better."""

ACCURACY = "accuracy"
ROC_AUC = "roc_auc"
_USUAL_NAMES = [ACCURACY, ROC_AUC, "f1_macro", "r2", "neg_root_mean_squared_error"]
_SHARE_OF_A_DOMINANT_CLASS = 0.7
_DECIMALS_THAT_RANK = 4
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's answers for some records, beside the true ones. Classes go by their numbers."""

    truths: Array
    predicted: Array
    classes: int
    """0 for a regressor."""
    probs: Array | None = None
    """[records, classes], if it gives any."""
    x: Any = None
    """The rows in the user's own form, for a scorer that reads them."""

    @property
    def accuracy(self) -> float:
        return float((self.predicted == self.truths).mean())

    @property
    def roc_auc(self) -> float:
        """The mean over the classes that occur, each against the rest."""
        if self.probs is None:
            return _Ranking.of_labels(self.truths, self.predicted).auc
        return _Ranking.of_scores(self.truths, self.probs).auc

    @property
    def log_loss(self) -> float:
        assert self.probs is not None
        of_the_truths = self.probs[np.arange(len(self.truths)), self.truths]
        return float(-np.log(of_the_truths.clip(_LEAST_PROBABILITY)).mean())

    @property
    def ranking_z(self) -> float:
        """How many standard errors better than chance it ranks. A classifier's labels count too.

        Unscaled inputs drive every probability to 0 or 1. What is left of their order there does not count.
        """
        if not self.classes:  # a test of the ranks' correlation, over all of a regressor's outputs
            truths, predicted = (pd.DataFrame(each).rank() for each in (self.truths, self.predicted))
            products = (truths - truths.mean()) * (predicted - predicted.mean())
            return float(products.sum().sum() / (np.sqrt((products.sum(axis=1) ** 2).sum()) + 1e-12))
        by_labels = _Ranking.of_labels(self.truths, self.predicted).z
        if self.probs is None:
            return by_labels
        return max(by_labels, _Ranking.of_scores(self.truths, self.probs.round(_DECIMALS_THAT_RANK)).z)

    def ignoring_the_input(self) -> "Predictions":
        """Those of a model that always gives the classes' shares, or the mean."""
        if not self.classes:
            return replace(self, predicted=np.broadcast_to(self.truths.mean(axis=0), self.truths.shape))
        shares = np.bincount(self.truths, minlength=self.classes) / len(self.truths)
        probs = None if self.probs is None else np.broadcast_to(shares, self.probs.shape)
        return replace(self, predicted=np.full(len(self.truths), shares.argmax()), probs=probs)


@dataclass(frozen=True)
class _Ranking:
    """Of each class that occurs against the rest."""

    auc: float = math.nan
    z: float = 0

    @classmethod
    def of_scores(cls, truths: Array, scores: Array) -> "_Ranking":
        present, counts = np.unique(truths, return_counts=True)
        mean_ranks = np.array([relative_ranks(scores[:, each])[truths == each].mean() for each in present])
        return cls._of_aucs(0.5 + (mean_ranks - 0.5) * len(truths) / (len(truths) - counts).clip(1), counts)

    @classmethod
    def of_labels(cls, truths: Array, predicted: Array) -> "_Ranking":
        present, counts = np.unique(truths, return_counts=True)
        right, wrong = (
            np.bincount(predicted[rows & (predicted >= 0)], minlength=truths.max() + 1)[present]
            for rows in (predicted == truths, predicted != truths)
        )
        return cls._of_aucs(0.5 + (right / counts - wrong / (len(truths) - counts).clip(1)) / 2, counts)

    @classmethod
    def _of_aucs(cls, aucs: Array, counts: Array) -> "_Ranking":
        if len(counts) < 2:
            return cls()
        # Each class counts as far as its records can show its AUC. Two classes have only one between them.
        weights = np.array([auc_spread(count, counts.sum() - count) for count in counts]) ** -2.0
        overlap = len(counts) / (len(counts) - 1)
        return cls(float(aucs.mean()), float(weights @ (aucs - 0.5) / math.sqrt(overlap * weights.sum())))


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    scorer: Scorer | None = None
    """None for the two defaults, which need no import of scikit-learn."""
    labels: Sequence[Any] = ()
    """What the scorer calls each class."""

    @classmethod
    def of_a_classifier(
        cls, given: str | Scorer | None, records: Records, own_labels: Sequence[Any] | None = None
    ) -> "Metric":
        """`own_labels` are the classes as the user's model has them."""
        counts = np.bincount(records.y, minlength=records.spec.classes)
        if given is None:
            given = ROC_AUC if counts.max() > _SHARE_OF_A_DOMINANT_CLASS * counts.sum() else ACCURACY
        if given in (ACCURACY, ROC_AUC):
            return cls(str(given))
        labels = list(own_labels or range(len(counts)))
        if isinstance(given, str) and len(counts) == 2:
            # A named scorer takes 1 for the positive class. Where no class is called so, it is the rarer.
            is_positive = [name in ("1", "True") for name in records.names.classes]
            positive = is_positive.index(True) if any(is_positive) else counts.argmin()
            labels = [int(number == positive) for number in range(2)]
        metric = cls(_name_of(given), _scorer_of(given), labels)
        some = np.r_[np.unique(records.y, return_index=True)[1], np.arange(min(len(records), 100))]
        return metric._tried_on(
            Predictions(records.y[some], records.y[some], len(counts), x=given_x(records, some))
        )

    @classmethod
    def of_a_regressor(cls, given: str | Scorer, predictions: Predictions) -> "Metric":
        return cls(_name_of(given), _scorer_of(given))._tried_on(predictions)

    def figures(self, predictions: Predictions) -> dict[str, Any]:
        """As columns of the results."""
        return {
            "metric": self.name,
            "metric_value": self.value(predictions),
            "metric_baseline": self.value(predictions.ignoring_the_input()),
        }

    def value(self, predictions: Predictions) -> float:
        """NaN where these records do not allow it, as when they lack a class."""
        if self.scorer is None:
            return predictions.accuracy if self.name == ACCURACY else predictions.roc_auc
        try:
            return self._scored(predictions)
        except ValueError:
            return math.nan

    def _tried_on(self, predictions: Predictions) -> "Metric":
        try:
            value = self._scored(predictions)
        except Exception as error:
            raise InputError(f"the metric {self.name} does not suit this model: {error}") from error
        if math.isnan(value):
            raise InputError(f"the metric {self.name} gives NaN for this model")
        return self

    def _scored(self, predictions: Predictions) -> float:
        from bench.protocol.answered import AnsweredClassifier, AnsweredRegressor  # they import scikit-learn

        assert self.scorer
        labels = np.array(self.labels)
        model: AnsweredRegressor | AnsweredClassifier
        if not predictions.classes:
            model = AnsweredRegressor(predictions.x, predictions.predicted)
            truths = predictions.truths
        else:
            order = np.argsort(labels)
            probs = (
                (predictions.predicted[:, None] == order) * 1.0
                if predictions.probs is None
                else predictions.probs[:, order]
            )
            model = AnsweredClassifier(predictions.x, labels[predictions.predicted], probs, labels[order])
            truths = labels[predictions.truths]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the baseline never predicts most classes
            return float(self.scorer(model, predictions.x, truths))


def given_x(records: Records, positions: Array) -> Any:
    """What a scorer gets as x. Images would be copied for nothing."""
    if records.spec.is_image:
        return positions
    return records.x[positions] if records.given_x is None else records.given_rows(positions)


def checked_metric_name(name: str) -> str:
    name = name.strip().lower()
    if name in (ACCURACY, ROC_AUC):
        return name
    from sklearn.metrics import get_scorer_names

    if name not in get_scorer_names():
        close = difflib.get_close_matches(name, get_scorer_names(), cutoff=0.5) or _USUAL_NAMES
        raise InputError(f"scikit-learn has no scorer {name!r}; try {', '.join(close)}")
    return name


def _scorer_of(given: str | Scorer) -> Scorer:
    from sklearn.metrics import get_scorer

    scorer: Scorer = get_scorer(given)
    return scorer


def _name_of(given: str | Scorer) -> str:
    if isinstance(given, str):
        return given
    # `make_scorer` keeps its function, and the sign that makes higher better.
    function = getattr(given, "_score_func", given)
    name = str(getattr(function, "__name__", "score")).strip("<>").removesuffix("_score")
    if name in (ACCURACY, ROC_AUC):  # its options may make it another figure than the usual one
        name += "_scorer"
    return f"neg_{name}" if getattr(given, "_sign", 1) < 0 else name
