"""An estimator in scikit-learn's style, alone or in a pipeline. Its references are clones."""

import copy
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import yaml

from bench.api import InputError, NotApplicable
from bench.auditing.kinds.estimator.stored_records import stored_records
from bench.auditing.live.model import Conventions, LiveModel, learner_behind
from bench.auditing.references import ReferenceTrainer
from bench.protocol.split import Split
from bench.registry import Registry
from bench.suite.entries import Builder
from bench.suite.nodes import Node

if TYPE_CHECKING:
    from bench.auditing.live.audit import LiveAudit
    from bench.auditing.live.families import Family

_LIBRARIES_THAT_SUIT_THREADS = ("sklearn", "xgboost", "lightgbm")
_SETTINGS_OF_A_DEVICE = ("device", "device_type", "task_type")
_SEEDS = ("random_state", "random_seed")
_LENGTHS_OF_TRAINING = ("max_iter", "n_estimators", "max_epochs", "epochs", "iterations")


class Estimator(LiveModel):
    order = 50

    @classmethod
    def recognises(cls, model: Any) -> bool:
        return is_estimator(learner_behind(model))

    def __init__(self, model: Any, what: str, conventions: Conventions) -> None:
        super().__init__(model, what, conventions)
        has_tags = hasattr(self.learner, "__sklearn_tags__")
        self.task = (
            self.learner.__sklearn_tags__().estimator_type
            if has_tags
            else getattr(self.learner, "_estimator_type", None)
        )
        parts = list(self.parts())
        self.trains_alike_in_threads = all(map(_suits_threads, parts))
        settings = [part.get_params(deep=False) for part in parts if is_estimator(part)]
        devices = [
            str(own[name]).lower() for own in settings for name in _SETTINGS_OF_A_DEVICE if own.get(name)
        ]
        self.device = next((device for device in devices if device.startswith(("cuda", "gpu", "mps"))), "cpu")

    def parts(self) -> Iterator[Any]:
        return parts_of(self.learner)

    def stored_records(self, split: Split) -> list[str]:
        return stored_records(self.learner, split)

    def own_trainer(self, audit: "LiveAudit") -> ReferenceTrainer:
        from bench.auditing.live.audit import FunctionTrainer

        def train(x: Any, y: Any, seed: int) -> Any:
            clone = unfitted_clone(self.learner, seed)
            clone.fit(x, y)
            return clone.predict if getattr(self.model, "__name__", "") == "predict" else clone

        return FunctionTrainer(audit, train, "clones of the model")

    def own_family(self) -> "Family":
        from bench.auditing.live.families import Family

        # A clone has the model's own form, and may be far off only in its length or its weights.
        return Family(
            "adjusted clones of the model",
            lambda capacity: adjusted_clone(self.learner, capacity),
            takes_user_rows=True,
            most_capacity=1024,
            is_the_models_own=True,
        )

    def write_into(self, suite: dict[str, Any], registry: Registry) -> str:
        """A suite can name scikit-learn's own learners, if it accepts their settings."""
        is_pipeline = hasattr(self.learner, "steps")
        estimator = self.learner.steps[-1][1] if is_pipeline else self.learner
        if not type(estimator).__module__.startswith("sklearn."):
            return super().write_into(suite, registry)
        try:
            defaults = type(estimator)().get_params(deep=False)
            options = {
                key: value
                for key, value in estimator.get_params(deep=False).items()
                if repr(value) != repr(defaults[key]) and key != "random_state"
            }
            suite["model"] |= {
                "estimator": type(estimator).__name__,
                "options": yaml.safe_load(yaml.safe_dump(options)),
            }
            Builder(registry, {}).single("model", Node(None, "model").holding(suite["model"]))
        except (TypeError, yaml.YAMLError, InputError):  # it wraps another estimator, or has such a setting
            return super().write_into(suite, registry)
        other_steps = " but not your pipeline's other steps" if is_pipeline else ""
        return f"with your {type(estimator).__name__}{other_steps}"


def _suits_threads(part: object) -> bool:
    """liblinear and libsvm keep one random generator for all threads, as an unknown library may."""
    module = type(part).__module__
    if not is_estimator(part):
        return not (isinstance(part, str) and part == "liblinear")
    return module.startswith(_LIBRARIES_THAT_SUIT_THREADS) and not module.startswith("sklearn.svm")


KIND = Estimator


def is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and hasattr(value, "fit") and not isinstance(value, type)


def parts_of(value: Any) -> Iterator[Any]:
    """An estimator, its settings, and those of every estimator inside it."""
    yield value
    if is_estimator(value):
        value = value.get_params(deep=False)
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts_of(item)


def unfitted_clone(estimator: Any, seed: int) -> Any:
    fresh = _unfitted(estimator)
    if any(type(part).__name__ == "FrozenEstimator" for part in parts_of(fresh)) or fresh is estimator:
        raise NotApplicable("it would keep the fitted model, which has seen the members")
    changes: dict[str, Any] = {
        name: seed for name in fresh.get_params() if name.rpartition("__")[2] in _SEEDS
    }
    parts = {"": estimator} | {f"{name}__": part for name, part in estimator.get_params().items()}
    for prefix, part in parts.items():
        if f"{prefix}n_estimators" in fresh.get_params():
            changes |= {prefix + name: value for name, value in _length_after_early_stopping(part).items()}
    return fresh.set_params(**changes)


def _length_after_early_stopping(booster: Any) -> dict[str, Any]:
    """The settings that train as long, without the validation rows that only its own `fit` was given."""
    if rounds := getattr(booster, "best_iteration_", None):  # LightGBM's
        stoppers = [name for name in booster.get_params() if name.startswith("early_stopping")]
        return {"n_estimators": rounds} | dict.fromkeys(stoppers, 0)
    if (last_round := getattr(booster, "best_iteration", None)) is not None:  # XGBoost's, from 0
        return {"n_estimators": last_round + 1, "early_stopping_rounds": None, "callbacks": None}
    return {}


def adjusted_clone(estimator: Any, length: float) -> Any:
    """A plain clone misses early stopping, or a loop of fits. This one trains `length` times as long."""
    clone = unfitted_clone(estimator, 0)
    changes: dict[str, Any] = {}
    for name, value in clone.get_params().items():
        parameter = name.rpartition("__")[2]
        if parameter in _LENGTHS_OF_TRAINING and isinstance(value, int) and value > 0:
            changes[name] = math.ceil(value * length)
        elif parameter == "early_stopping_rounds":  # it needs the validation rows that `fit` was given
            changes[name] = None
    return clone.set_params(**changes)


def _unfitted(value: Any) -> Any:
    """scikit-learn's `clone` refuses an estimator whose constructor copies a setting, as CatBoost's does."""
    from sklearn.base import clone

    if isinstance(value, dict):
        return {key: _unfitted(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_unfitted, value))
    if not is_estimator(value):
        return copy.deepcopy(value)
    try:
        return clone(value)
    except RuntimeError:
        return type(value)(**_unfitted(value.get_params(deep=False)))
