"""The kinds of learner that may stand in for a model which cannot be trained again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from bench.api import Array, logistic_regression
from bench.records.tables import as_frame

_TREES = 100
_TREES_OF_A_SKETCH = 20
_MOST_ROWS_WITHOUT_SKETCHES = 5000
_BINS_OF_BOOSTED_TREES = 255
_MOST_ROWS_FOR_KERNELS = 5000
_MOST_SPLITS_FOR_BOOSTING = 3000  # features times trees in a round
_MOST_FEATURES_FOR_FULL_FORESTS = 300
_FAST_BOOSTING = {"learning_rate": 0.3, "max_depth": 6, "min_samples_leaf": 5, "l2_regularization": 2}


@dataclass(frozen=True)
class Family:
    name: str
    build: Callable[[float], Any]
    """An unfitted estimator, from a capacity: how closely it should fit its rows, where 1 is usual."""
    takes_user_rows: bool = False
    """Otherwise it takes the features that attacks see."""
    most_capacity: float = 8
    is_the_models_own: bool = False
    """Such a family is always refined, and any other only if its usual capacity is among the closest."""
    is_a_variant: bool = False
    """Such a family answers much like another, so it takes no place among the closest from a third."""
    sketch: Callable[[float], Any] | None = None
    """A cheaper `build` that answers much alike. It serves for the search, and never for references."""
    before_weighted_fit: Callable[[Array], Array] = np.asarray
    """What to do to the features before a fit with sample weights."""


def for_a_table(rows: int, features: int, classes: int | None) -> list[Family]:
    """Without `classes`, they are regressors."""
    task = "Classifier" if classes else "Regressor"
    forests = partial(_forests, task, rows, features)
    boosting = partial(_boosting, task)

    def scaled(learner: Any) -> Any:
        pipeline = make_pipeline(StandardScaler(), learner)
        return pipeline if classes else TransformedTargetRegressor(pipeline, transformer=StandardScaler())

    def network(layers: tuple[int, ...], epochs: float) -> Any:
        return scaled(getattr(neural_network, f"MLP{task}")(layers, max_iter=math.ceil(epochs)))

    def linear(penalty: float) -> Any:
        return scaled(logistic_regression(penalty, max_iter=300) if classes else linear_model.Ridge(penalty))

    def kernel(c: float) -> Any:
        return scaled(CalibratedClassifierCV(svm.SVC(C=c), cv=3, ensemble=False) if classes else svm.SVR(C=c))

    def single_tree(capacity: float) -> Any:
        return getattr(tree, f"DecisionTree{task}")(max_depth=_depth(capacity))

    found = [
        Family("linear models", lambda capacity: linear(capacity**-2)),
        forests("random forests", "RandomForest", "min_samples_leaf", _leaf),
        forests("shallow forests", "RandomForest", "max_depth", _depth),
        forests("extra trees", "ExtraTrees", "min_samples_leaf", _leaf),
        Family("single trees", single_tree),
        Family("small networks", lambda capacity: network((100,), 50 * capacity)),
        Family("networks of two layers", lambda capacity: network((64, 64), 25 * capacity)),
    ]
    # Ranked at its usual capacity alone, a model's own family is passed over if the model was held back.
    variants = [
        forests("forests with large leaves", "RandomForest", "min_samples_leaf", _large_leaf),
        forests("extra trees with large leaves", "ExtraTrees", "min_samples_leaf", _large_leaf),
    ]
    if classes is None or features * (1 if classes == 2 else classes) <= _MOST_SPLITS_FOR_BOOSTING:
        found += [
            boosting("boosted trees", 100),
            boosting("boosted shallow trees", 100, max_depth=3, min_samples_leaf=5),
            boosting("fast-boosted trees", 50, **_FAST_BOOSTING),
        ]
        variants += [boosting("boosted trees", 25), boosting("fast-boosted trees", 12.5, **_FAST_BOOSTING)]
    if rows <= _MOST_ROWS_FOR_KERNELS:
        nearest = getattr(neighbors, f"KNeighbors{task}")
        found += [
            Family("nearest neighbours", lambda capacity: scaled(nearest(math.ceil(5 / capacity)))),
            Family("kernel machines", lambda capacity: kernel(capacity**2)),
        ]
    return [*found, *(replace(family, is_a_variant=True) for family in variants)]


def _forests(
    task: str,
    rows: int,
    features: int,
    name: str,
    learner: str,
    setting: str,
    value_at: Callable[[float], int],
) -> Family:
    """`value_at` gives the learner's `setting` from a capacity."""

    def build(trees: int, capacity: float) -> Any:
        options: dict[str, Any] = {setting: value_at(capacity)}
        if features > _MOST_FEATURES_FOR_FULL_FORESTS:  # a regressor's tree tries every feature
            options["max_features"] = "sqrt"
        return getattr(ensemble, learner + task)(trees, **options)

    sketch = partial(build, _TREES_OF_A_SKETCH) if rows > _MOST_ROWS_WITHOUT_SKETCHES else None
    return Family(name, partial(build, _TREES), sketch=sketch)


def _boosting(task: str, name: str, rounds: float, **options: Any) -> Family:
    """`rounds` are those at the usual capacity."""

    def build(capacity: float) -> Any:
        learner = getattr(ensemble, f"HistGradientBoosting{task}")
        return learner(max_iter=math.ceil(rounds * capacity), early_stopping=False, **options)

    return Family(name, build, before_weighted_fit=rounded_to_bins)


def rounded_to_bins(x: Array) -> Array:
    """A column with more values than boosted trees have bins is rounded to that many of its quantiles.

    With sample weights, scikit-learn 1.9 takes thirty times as long to find the bins of such a column.
    """
    shares = (np.arange(_BINS_OF_BOOSTED_TREES) + 0.5) / _BINS_OF_BOOSTED_TREES
    rounded = x.copy()
    for column in rounded.T:
        if len(np.unique(column)) > _BINS_OF_BOOSTED_TREES:
            levels = np.quantile(column, shares, method="nearest")
            column[:] = levels[np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, column)]
    return rounded


def for_texts() -> list[Family]:
    def on_words(name: str, learner: Callable[[float], Any]) -> Family:
        def build(capacity: float) -> Any:
            words = TfidfVectorizer(token_pattern=r"\w+", max_features=20_000)
            as_texts = FunctionTransformer(_as_texts).set_output(transform="default")
            return make_pipeline(as_texts, words, learner(capacity))

        return Family(f"{name} of words", build, takes_user_rows=True)

    def forest(capacity: float) -> Any:
        return ensemble.RandomForestClassifier(_TREES, min_samples_leaf=_leaf(capacity))

    def network(capacity: float) -> Any:
        return neural_network.MLPClassifier((64,), max_iter=math.ceil(8 * capacity), learning_rate_init=0.005)

    return [
        on_words("linear models", lambda capacity: logistic_regression(0.25 / capacity**2, max_iter=200)),
        on_words("naive Bayes models", lambda capacity: MultinomialNB(alpha=0.25 / capacity**2)),
        on_words("forests", forest),
        on_words("small networks", network),
    ]


def _as_texts(rows: Any) -> list[str]:
    return [" ".join(map(str, cells)) for cells in as_frame(rows).to_numpy()]


def _leaf(capacity: float) -> int:
    return max(1, round(capacity**-1.6))


def _large_leaf(capacity: float) -> int:
    return math.ceil(5 / capacity)


def _depth(capacity: float) -> int:
    return max(1, round(8 * math.sqrt(capacity)))
