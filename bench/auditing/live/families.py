"""The kinds of learner that may stand in for a model which cannot be trained again."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from bench.records.containers import as_array

_TREES = 100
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
    """Such a family is always refined, and any other only if it is among the closest at its usual capacity."""


def for_a_table(rows: int, features: int, classes: int) -> list[Family]:
    families = [
        Family("linear models", lambda capacity: _scaled(LogisticRegression(C=capacity**2, max_iter=300))),
        Family(
            "random forests",
            lambda capacity: _forest(RandomForestClassifier, min_samples_leaf=_leaf(capacity)),
        ),
        Family(
            "shallow forests", lambda capacity: _forest(RandomForestClassifier, max_depth=_depth(capacity))
        ),
        Family(
            "extra trees", lambda capacity: _forest(ExtraTreesClassifier, min_samples_leaf=_leaf(capacity))
        ),
        Family("single trees", lambda capacity: DecisionTreeClassifier(max_depth=_depth(capacity))),
        Family("small networks", lambda capacity: _scaled(_network((100,), epochs=50 * capacity))),
        Family("networks of two layers", lambda capacity: _scaled(_network((64, 64), epochs=25 * capacity))),
    ]
    if features * (1 if classes == 2 else classes) <= _MOST_SPLITS_FOR_BOOSTING:
        families += [
            Family("boosted trees", lambda capacity: _boosting(100 * capacity)),
            Family(
                "boosted shallow trees",
                lambda capacity: _boosting(100 * capacity, max_depth=3, min_samples_leaf=5),
            ),
            Family("fast-boosted trees", lambda capacity: _boosting(50 * capacity, **_FAST_BOOSTING)),
        ]
    if rows <= _MOST_ROWS_FOR_KERNELS:
        families += [
            Family(
                "nearest neighbours", lambda capacity: _scaled(KNeighborsClassifier(math.ceil(5 / capacity)))
            ),
            Family(
                "kernel machines",
                lambda capacity: _scaled(CalibratedClassifierCV(SVC(C=capacity**2), cv=3, ensemble=False)),
            ),
        ]
    return families


def for_amounts(rows: int, features: int) -> list[Family]:
    """The same kinds, as regressors."""

    def on_scaled_amounts(regressor: Any) -> Any:
        return TransformedTargetRegressor(_scaled(regressor), transformer=StandardScaler())

    def network(layers: tuple[int, ...], epochs: float) -> Any:
        return on_scaled_amounts(MLPRegressor(layers, max_iter=math.ceil(epochs)))

    def boosting(rounds: float, **options: Any) -> Any:
        return HistGradientBoostingRegressor(max_iter=math.ceil(rounds), early_stopping=False, **options)

    builders: dict[str, Callable[[float], Any]] = {
        "linear models": lambda capacity: _scaled(Ridge(capacity**-2)),
        "random forests": lambda capacity: _forest(RandomForestRegressor, min_samples_leaf=_leaf(capacity)),
        "shallow forests": lambda capacity: _forest(RandomForestRegressor, max_depth=_depth(capacity)),
        "extra trees": lambda capacity: _forest(ExtraTreesRegressor, min_samples_leaf=_leaf(capacity)),
        "single trees": lambda capacity: DecisionTreeRegressor(max_depth=_depth(capacity)),
        "small networks": lambda capacity: network((100,), 50 * capacity),
        "networks of two layers": lambda capacity: network((64, 64), 25 * capacity),
        "boosted trees": lambda capacity: boosting(100 * capacity),
        "boosted shallow trees": lambda capacity: boosting(100 * capacity, max_depth=3, min_samples_leaf=5),
        "fast-boosted trees": lambda capacity: boosting(50 * capacity, **_FAST_BOOSTING),
    }
    if features > _MOST_FEATURES_FOR_FULL_FORESTS:  # a regressor's tree tries every feature at each split
        for name in ("random forests", "shallow forests", "extra trees"):
            builders[name] = partial(_with_fewer_features, builders[name])
    if rows <= _MOST_ROWS_FOR_KERNELS:
        builders["nearest neighbours"] = lambda capacity: _scaled(
            KNeighborsRegressor(math.ceil(5 / capacity))
        )
        builders["kernel machines"] = lambda capacity: on_scaled_amounts(SVR(C=capacity**2))
    return [Family(name, build) for name, build in builders.items()]


def _with_fewer_features(build: Callable[[float], Any], capacity: float) -> Any:
    return build(capacity).set_params(max_features="sqrt")


def for_texts() -> list[Family]:
    learners: dict[str, Callable[[float], Any]] = {
        "linear models of words": lambda capacity: LogisticRegression(C=4 * capacity**2, max_iter=200),
        "naive Bayes models of words": lambda capacity: MultinomialNB(alpha=0.25 / capacity**2),
        "forests of words": lambda capacity: _forest(
            RandomForestClassifier, min_samples_leaf=_leaf(capacity)
        ),
        "small networks of words": lambda capacity: _network(
            (64,), epochs=8 * capacity, learning_rate_init=0.005
        ),
    }

    def on_words(learner: Callable[[float], Any]) -> Callable[[float], Any]:
        def build(capacity: float) -> Any:
            words = TfidfVectorizer(token_pattern=r"\w+", max_features=20_000)
            as_texts = FunctionTransformer(_as_texts).set_output(transform="default")
            return make_pipeline(as_texts, words, learner(capacity))

        return build

    return [Family(name, on_words(learner), takes_user_rows=True) for name, learner in learners.items()]


def _as_texts(rows: Any) -> list[str]:
    cells = as_array(rows) if hasattr(rows, "shape") else rows
    return [cell if isinstance(cell, str) else " ".join(map(str, _cells_of(cell))) for cell in cells]


def _cells_of(row: Any) -> Any:
    if isinstance(row, dict):
        return row.values()
    return row if hasattr(row, "__iter__") else ()


def _scaled(estimator: Any) -> Any:
    return make_pipeline(StandardScaler(), estimator)


def _forest(kind: Any, **options: Any) -> Any:
    return kind(_TREES, **options)


def _leaf(capacity: float) -> int:
    return max(1, round(capacity**-1.6))


def _depth(capacity: float) -> int:
    return max(1, round(8 * math.sqrt(capacity)))


def _network(layers: tuple[int, ...], epochs: float, **options: Any) -> Any:
    return MLPClassifier(layers, max_iter=math.ceil(epochs), **options)


def _boosting(rounds: float, **options: Any) -> Any:
    return HistGradientBoostingClassifier(max_iter=math.ceil(rounds), early_stopping=False, **options)
