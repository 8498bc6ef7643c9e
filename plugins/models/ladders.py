"""The settings that a repair tries for each family of estimators, the mildest first.

Settings rank much alike by their leak on any data (Preen and Smith 2025), so a short ladder serves. The docs
on repairs explain `a|b`, `times` and `held_by`.
"""

from typing import Any

Ladder = list[dict[str, Any]]


def _rungs(names: list[str], values: list[tuple[Any, ...]], **on_every_rung: Any) -> Ladder:
    return [dict(zip(names, each, strict=True)) | on_every_rung for each in values]


def _both_tasks(*families: str) -> list[str]:
    return [family + task for family in families for task in ("Classifier", "Regressor")]


_PENALTY_FACTORS = [3, 10, 30, 100, 300, 1000, 10_000]
_HIGHER_ALPHA = [{"alpha": {"times": factor}} for factor in _PENALTY_FACTORS]
_LOWER_C = [{"C": {"times": 1 / factor}} for factor in _PENALTY_FACTORS]

_TREE = [{"min_samples_leaf": rows} for rows in (5, 10, 20, 40, 80, 160, 320)]
# With large leaves, a tree has few splits, and needs more features to choose each from.
_FOREST = _rungs(
    ["min_samples_leaf", "max_samples", "max_features"],
    [
        *[(3, None, "sqrt"), (8, None, "sqrt"), (10, 0.5, "sqrt"), (20, 0.5, "sqrt"), (40, 0.5, "sqrt")],
        *[(10, 0.5, 0.3), (20, 0.5, 0.3), (40, 0.5, 0.3), (80, 0.5, 0.3), (160, 0.5, 0.3)],
    ],
    bootstrap=True,
)
# The depth, the rounds, the learning rate and the fewest rows in a leaf. Many shallow trees beat a few deep.
_BOOSTING = [
    *[(4, 100, 0.1, 20), (3, 100, 0.1, 40), (3, 50, 0.1, 40), (2, 200, 0.1, 40), (2, 100, 0.1, 40)],
    *[(2, 50, 0.1, 80), (1, 300, 0.2, 20), (1, 100, 0.2, 40), (1, 50, 0.15, 80), (1, 20, 0.15, 160)],
]
_XGBOOST = _rungs(
    ["max_depth", "n_estimators", "learning_rate", "min_child_weight"],
    # A row of a classifier weighs about a tenth, and one of a regressor weighs 1.
    [(depth, rounds, rate, rows // 20) for depth, rounds, rate, rows in _BOOSTING],
)
_XGBOOST_REGRESSOR = _rungs(["max_depth", "n_estimators", "learning_rate", "min_child_weight"], _BOOSTING)
_LIGHTGBM = _rungs(
    [
        "max_depth",
        "n_estimators|num_iterations|num_boost_round",
        "learning_rate",
        "min_child_samples|min_data_in_leaf",
    ],
    _BOOSTING,
)
_CATBOOST = _rungs(
    ["depth|max_depth", "iterations|n_estimators|num_boost_round|num_trees", "learning_rate|eta"],
    [rung[:3] for rung in _BOOSTING],
)
_GRADIENT_BOOSTING = _rungs(
    ["max_depth", "n_estimators|max_iter", "learning_rate", "min_samples_leaf"], _BOOSTING
)
_NETWORK = _rungs(
    ["max_iter", "alpha"],
    [(50, 0.1), (100, 1), (25, 0.1), (50, 1), (12, 0.1), (25, 1), (100, 3), (6, 0.1), (50, 10), (3, 1)],
)
_NEIGHBOURS = [{"n_neighbors": {"times": factor}, "weights": "uniform"} for factor in (2, 4, 8, 16, 32)]

_COMMON_CATEGORIES = [{"categories": {"held_by": rows}} for rows in (10, 40)]

_BY_FAMILY: list[tuple[str, list[str], Ladder]] = [
    ("sklearn", _both_tasks("DecisionTree"), _TREE),
    ("sklearn", _both_tasks("RandomForest", "ExtraTrees"), _FOREST),
    ("sklearn", _both_tasks("GradientBoosting", "HistGradientBoosting"), _GRADIENT_BOOSTING),
    ("sklearn", _both_tasks("AdaBoost"), [{"n_estimators": rounds} for rounds in (30, 15, 8, 4)]),
    ("sklearn", _both_tasks("Bagging"), [{"max_samples": share} for share in (0.5, 0.2, 0.1, 0.05, 0.02)]),
    ("sklearn", _both_tasks("MLP"), _NETWORK),
    ("sklearn", _both_tasks("KNeighbors"), _NEIGHBOURS),
    # Which of the two settings a logistic regression has depends on scikit-learn's version.
    ("sklearn", ["LogisticRegression"], [*_LOWER_C, *_HIGHER_ALPHA]),
    ("sklearn", ["LinearSVC", "LinearSVR", "SVC", "SVR"], _LOWER_C),
    ("sklearn", [*_both_tasks("SGD"), "Ridge", "RidgeClassifier", "ElasticNet"], _HIGHER_ALPHA),
    ("sklearn", ["HuberRegressor", "KernelRidge", "QuantileRegressor"], _HIGHER_ALPHA),
    ("sklearn", ["PoissonRegressor", "GammaRegressor", "TweedieRegressor"], _HIGHER_ALPHA),
    ("sklearn", ["MultinomialNB", "BernoulliNB", "ComplementNB", "CategoricalNB"], _HIGHER_ALPHA),
    ("sklearn", ["GaussianNB"], [{"var_smoothing": share} for share in (1e-6, 1e-4, 1e-2, 0.1, 1)]),
    (
        "sklearn",
        ["LinearDiscriminantAnalysis"],
        [{"solver": "lsqr", "shrinkage": share} for share in (0.1, 0.3, 0.6, 0.9)],
    ),
    ("sklearn", ["QuadraticDiscriminantAnalysis"], [{"reg_param": share} for share in (0.1, 0.3, 0.6, 0.9)]),
    ("xgboost", ["XGBClassifier"], _XGBOOST),
    ("xgboost", ["XGBRegressor"], _XGBOOST_REGRESSOR),
    ("lightgbm", _both_tasks("LGBM"), _LIGHTGBM),
    ("catboost", _both_tasks("CatBoost"), _CATBOOST),
    # With `min_frequency`, an encoder would still store every rare category.
    ("sklearn", ["OneHotEncoder"], [rung | {"handle_unknown": "ignore"} for rung in _COMMON_CATEGORIES]),
    (
        "sklearn",
        ["OrdinalEncoder"],
        [rung | {"handle_unknown": "use_encoded_value", "unknown_value": -1} for rung in _COMMON_CATEGORIES],
    ),
    ("sklearn", ["TargetEncoder"], _COMMON_CATEGORIES),
    ("sklearn", ["CountVectorizer"], [{"min_df": texts} for texts in (5, 20, 50)]),
]

LADDERS = {f"{library}.{name}": ladder for library, names, ladder in _BY_FAMILY for name in names}
