import difflib
import importlib
from functools import cache
from typing import Any, Self

import numpy as np
from pydantic import ValidationInfo, field_validator, model_validator
from scipy.special import softmax

from bench.api import Array, Learner, State

_IGNORE_SCALE = ("sklearn.tree", "sklearn.ensemble", "sklearn.naive_bayes", "sklearn.dummy")
_MODULES_WITH_CLASSIFIERS = (
    *("calibration", "discriminant_analysis", "dummy", "ensemble", "gaussian_process", "linear_model"),
    *("model_selection", "multiclass", "multioutput", "naive_bayes", "neighbors", "neural_network"),
    *("semi_supervised", "svm", "tree"),
)


@cache
def _classifiers() -> dict[str, Any]:
    """scikit-learn's own `all_estimators` would import torch, which takes seconds."""
    from sklearn.base import ClassifierMixin

    modules = [importlib.import_module(f"sklearn.{name}") for name in _MODULES_WITH_CLASSIFIERS]
    return {
        name.lower(): kind
        for module in modules
        for name, kind in vars(module).items()
        if isinstance(kind, type)
        and issubclass(kind, ClassifierMixin)
        and not name.startswith("_")
        and hasattr(kind, "fit")
    }


def _is_fitted(info: ValidationInfo) -> bool:
    """A saved learner still answers after scikit-learn has dropped its class or one of its options."""
    return bool(info.context and info.context.get("is_fitted"))


class Sklearn(Learner):
    """Any scikit-learn classifier, on a table or on flattened images."""

    paper = "Pedregosa et al., Scikit-learn: Machine Learning in Python, JMLR 2011"
    libraries = ("scikit-learn",)
    only_predicts = True

    estimator: str = "RandomForestClassifier"
    """The name of its class."""
    options: dict[str, Any] = {}
    """Its arguments."""
    scale: bool = True
    """Standardise columns with values beyond ±10, unless it is made of trees or naive Bayes."""

    @field_validator("estimator")
    @classmethod
    def _known(cls, name: str, info: ValidationInfo) -> str:
        if _is_fitted(info):
            return name
        class_name = name.rpartition(".")[2]
        kind = _classifiers().get(class_name.lower())
        if kind is None:
            close = difflib.get_close_matches(name, [known.__name__ for known in _classifiers().values()])
            hint = f"; try {', '.join(close)}" if close else ""
            raise ValueError(f"scikit-learn has no such classifier{hint}")
        return str(kind.__name__)

    @model_validator(mode="after")
    def _takes_its_options(self, info: ValidationInfo) -> Self:
        if _is_fitted(info):
            return self
        if isinstance(self.options.get("class_weight"), dict):
            raise ValueError(
                "class_weight cannot name classes, since each shard numbers its own; use balanced"
            )
        try:
            self._unfitted(0)._validate_params()  # as `fit` would, but before any training
        except TypeError as error:
            raise ValueError(str(error)) from error
        return self

    def _unfitted(self, seed: int) -> Any:
        estimator = _classifiers()[self.estimator.lower()](**self.options)
        if estimator.get_params(deep=False).get("random_state", 0) is None:
            estimator.set_params(random_state=seed)
        return estimator

    def fit(self, x: Array, y: Array, seed: int) -> State:
        estimator = self._unfitted(seed)
        wants_scaling = self.scale and not type(estimator).__module__.startswith(_IGNORE_SCALE)
        scaled = (np.abs(x).max(axis=0) > 10) & wants_scaling
        centre = np.where(scaled, x.mean(axis=0), 0)
        spread = np.where(scaled & (np.ptp(x, axis=0) > 0), x.std(axis=0), 1)
        estimator.fit((x - centre) / spread, y)
        return {"estimator": estimator, "centre": centre, "spread": spread}

    def probs(self, state: State, x: Array) -> Array:
        estimator = state["estimator"]
        x = (x - state["centre"]) / state["spread"]
        if hasattr(estimator, "predict_proba"):
            return np.asarray(estimator.predict_proba(x))
        if not hasattr(estimator, "decision_function"):
            return np.asarray(estimator.predict(x)[:, None] == estimator.classes_, dtype=float)
        margins = estimator.decision_function(x).astype(float)
        if margins.ndim == 1:  # two classes share one margin, which is the second's
            margins = np.column_stack([np.zeros_like(margins), margins])
        return np.asarray(softmax(margins, axis=1))
