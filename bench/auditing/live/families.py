"""The kinds of learner that may stand in for a model which cannot be trained again."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from bench.api import logistic_regression
from bench.records.tables import as_frame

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
    """Such a family is always refined, and any other only if its usual capacity is among the closest."""


def for_a_table(rows: int, features: int, classes: int | None) -> list[Family]:
    """Without `classes`, they are regressors."""
    task = "Classifier" if classes else "Regressor"

    def forest(name: str, **options: Any) -> Any:
        if features > _MOST_FEATURES_FOR_FULL_FORESTS:  # a regressor's tree tries every feature at each split
            options["max_features"] = "sqrt"
        return getattr(ensemble, name + task)(_TREES, **options)

    def boosting(rounds: float, **options: Any) -> Any:
        learner = getattr(ensemble, f"HistGradientBoosting{task}")
        return learner(max_iter=math.ceil(rounds), early_stopping=False, **options)

    def scaled(learner: Any) -> Any:
        pipeline = make_pipeline(StandardScaler(), learner)
        return pipeline if classes else TransformedTargetRegressor(pipeline, transformer=StandardScaler())

    def network(layers: tuple[int, ...], epochs: float) -> Any:
        return scaled(getattr(neural_network, f"MLP{task}")(layers, max_iter=math.ceil(epochs)))

    def linear(penalty: float) -> Any:
        return scaled(logistic_regression(penalty, max_iter=300) if classes else linear_model.Ridge(penalty))

    def kernel(c: float) -> Any:
        return scaled(CalibratedClassifierCV(svm.SVC(C=c), cv=3, ensemble=False) if classes else svm.SVR(C=c))

    builders: dict[str, Callable[[float], Any]] = {
        "linear models": lambda capacity: linear(capacity**-2),
        "random forests": lambda capacity: forest("RandomForest", min_samples_leaf=_leaf(capacity)),
        "shallow forests": lambda capacity: forest("RandomForest", max_depth=_depth(capacity)),
        "extra trees": lambda capacity: forest("ExtraTrees", min_samples_leaf=_leaf(capacity)),
        "single trees": lambda capacity: getattr(tree, f"DecisionTree{task}")(max_depth=_depth(capacity)),
        "small networks": lambda capacity: network((100,), 50 * capacity),
        "networks of two layers": lambda capacity: network((64, 64), 25 * capacity),
    }
    if classes is None or features * (1 if classes == 2 else classes) <= _MOST_SPLITS_FOR_BOOSTING:
        builders |= {
            "boosted trees": lambda capacity: boosting(100 * capacity),
            "boosted shallow trees": lambda capacity: boosting(
                100 * capacity, max_depth=3, min_samples_leaf=5
            ),
            "fast-boosted trees": lambda capacity: boosting(50 * capacity, **_FAST_BOOSTING),
        }
    if rows <= _MOST_ROWS_FOR_KERNELS:
        nearest = getattr(neighbors, f"KNeighbors{task}")
        builders["nearest neighbours"] = lambda capacity: scaled(nearest(math.ceil(5 / capacity)))
        builders["kernel machines"] = lambda capacity: kernel(capacity**2)
    return [Family(name, build) for name, build in builders.items()]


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


def _depth(capacity: float) -> int:
    return max(1, round(8 * math.sqrt(capacity)))
