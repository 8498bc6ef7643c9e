"""Scikit-learn's trees, forests, boosters and linear classifiers as plain arrays.

Each is a sum of an intercept, a linear term and the votes of trees, and then a link to probabilities.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy.special import expit, logit, softmax

from bench.api import Array, State, Trees
from bench.store.packed_attributes import Packed

Link = Literal["identity", "softmax", "one-against-the-rest", "huber"]


@dataclass(frozen=True, eq=False)
class ArrayClassifier:
    """It answers by the names that scikit-learn uses."""

    classes_: Array
    link: Link
    intercept: Array
    """With two classes, any link but `identity` has one output, which is the second's."""
    weights: Array | None = None
    """[outputs, features]."""
    trees: Trees | None = None

    def decision_function(self, x: Array) -> Array:
        margins = self._margins(x)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def predict_proba(self, x: Array) -> Array:
        margins = self._margins(x)
        if self.link == "identity":
            return margins
        if self.link == "softmax" and margins.shape[1] > 1:
            return np.asarray(softmax(margins, axis=1))
        probs = (margins.clip(-1, 1) + 1) / 2 if self.link == "huber" else expit(margins)
        if probs.shape[1] == 1:
            return np.hstack([1 - probs, probs])
        probs[~probs.any(axis=1)] = 1
        return np.asarray(probs / probs.sum(axis=1, keepdims=True))

    def predict(self, x: Array) -> Array:
        return np.asarray(self.classes_[self.predict_proba(x).argmax(axis=1)])

    def _margins(self, x: Array) -> Array:
        margins = np.tile(self.intercept.astype(float), (len(x), 1))
        if self.weights is not None:
            margins += x @ self.weights.T
        if self.trees is not None:
            margins += self.trees.total(x)
        return margins

    def as_state(self) -> State:
        return vars(self) | {"trees": self.trees and vars(self.trees)}

    @classmethod
    def from_state(cls, state: State) -> "ArrayClassifier":
        parts: State = state | {"trees": state["trees"] and Trees(**state["trees"])}
        return cls(**parts)


def as_arrays(estimator: Any) -> ArrayClassifier | None:
    """From a `Packed` one. None for any other kind, or one whose attributes are not the known ones."""
    try:
        return _CONVERTERS[estimator.class_name](estimator)
    except (KeyError, AttributeError, TypeError, ValueError, IndexError):
        return None


def _tree(estimator: Packed, values_of: Callable[[Array], Array]) -> Trees:
    """`values_of` makes the votes from the nodes' own values."""
    nodes = estimator["tree_"]["nodes"]
    children = np.column_stack([nodes["left_child"], nodes["right_child"]])
    return Trees.of_one(
        children, nodes["feature"], nodes["threshold"], values_of(estimator["tree_"]["values"][:, 0])
    )


def _shares(values: Array) -> Array:
    return np.asarray(values / values.sum(axis=1, keepdims=True).clip(1e-300))


def _forest(estimator: Packed) -> ArrayClassifier:
    members = estimator.attributes.get("estimators_", [estimator])
    trees = Trees.joined([_tree(each, lambda values: _shares(values) / len(members)) for each in members])
    return ArrayClassifier(
        estimator["classes_"], "identity", np.zeros(len(estimator["classes_"])), trees=trees
    )


def _in_its_output(tree: Trees, output: int, outputs: int) -> Trees:
    """A booster grows one tree for each output in a round."""
    return replace(tree, votes=tree.votes * np.eye(outputs)[output])


def _gradient_boosting(estimator: Packed) -> ArrayClassifier:
    classes = estimator["classes_"]
    outputs = 1 if len(classes) == 2 else len(classes)
    rate = estimator["learning_rate"] * (2 if estimator["loss"] == "exponential" else 1)
    intercept = np.zeros(outputs)
    if estimator["init_"] != "zero":
        prior = estimator["init_"]["class_prior_"]
        intercept = logit(prior[1:]) if outputs == 1 else np.log(prior)
    stages = np.array(estimator["estimators_"], dtype=object).ravel()
    trees = [
        _in_its_output(_tree(stage, lambda values: rate * values), number % outputs, outputs)
        for number, stage in enumerate(stages)
    ]
    return ArrayClassifier(classes, "softmax", intercept, trees=Trees.joined(trees))


def _histogram_boosting(estimator: Packed) -> ArrayClassifier:
    if estimator.attributes.get("is_categorical_") is not None:
        raise ValueError("its splits on categories are no thresholds")
    intercept = np.ravel(estimator["_baseline_prediction"])
    trees = []
    for one_round in estimator["_predictors"]:
        for output, predictor in enumerate(one_round):
            nodes = predictor["nodes"]
            children = np.column_stack([nodes["left"], nodes["right"]])
            tree = Trees.of_one(
                children, nodes["feature_idx"], nodes["num_threshold"], nodes["value"][:, None]
            )
            trees.append(_in_its_output(tree, output, len(intercept)))
    return ArrayClassifier(estimator["classes_"], "softmax", intercept, trees=Trees.joined(trees))


def _adaboost(estimator: Packed) -> ArrayClassifier:
    classes = estimator["classes_"]
    count = len(classes)
    weights = estimator["estimator_weights_"]

    def votes(values: Array, weight: float) -> Array:
        if estimator.attributes.get("algorithm") == "SAMME.R":  # the default until 1.6
            log_shares = np.log(_shares(values).clip(np.finfo(float).eps))
            return np.asarray((log_shares - log_shares.mean(axis=1, keepdims=True)) / weights.sum())
        is_chosen = values.argmax(axis=1)[:, None] == np.arange(count)
        return np.asarray(np.where(is_chosen, 1, -1 / (count - 1)) * weight / weights.sum() / (count - 1))

    trees = [
        _tree(member, partial(votes, weight=weight))
        for member, weight in zip(estimator["estimators_"], weights, strict=False)
    ]
    return ArrayClassifier(classes, "softmax", np.zeros(count), trees=Trees.joined(trees))


def _linear(estimator: Packed) -> ArrayClassifier:
    settings = estimator.attributes
    weights = np.atleast_2d(estimator["coef_"]).astype(float)
    intercept = np.broadcast_to(estimator["intercept_"], len(weights)).astype(float)
    link: Link = "softmax"
    is_by_liblinear = settings.get("solver") == "liblinear"
    if settings.get("multi_class") == "multinomial" and len(weights) == 1:  # a softmax over -d and d
        weights = 2 * weights
        intercept = 2 * intercept
    elif estimator.class_name.startswith("LogisticRegression"):
        link = "one-against-the-rest" if is_by_liblinear or settings.get("multi_class") == "ovr" else link
    elif settings.get("loss") == "log_loss":
        link = "one-against-the-rest"
    elif settings.get("loss") == "modified_huber":
        link = "huber"
    return ArrayClassifier(estimator["classes_"], link, intercept, weights)


_FORESTS = ("DecisionTreeClassifier", "ExtraTreeClassifier", "RandomForestClassifier", "ExtraTreesClassifier")
_LINEAR = (
    *("LogisticRegression", "LogisticRegressionCV", "RidgeClassifier", "RidgeClassifierCV", "SGDClassifier"),
    *("LinearSVC", "Perceptron", "PassiveAggressiveClassifier", "LinearDiscriminantAnalysis"),
)
_CONVERTERS: dict[str, Callable[[Packed], ArrayClassifier]] = {
    **dict.fromkeys(_FORESTS, _forest),
    **dict.fromkeys(_LINEAR, _linear),
    "GradientBoostingClassifier": _gradient_boosting,
    "HistGradientBoostingClassifier": _histogram_boosting,
    "AdaBoostClassifier": _adaboost,
}
