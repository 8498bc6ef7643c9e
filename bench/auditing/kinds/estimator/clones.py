"""Unfitted copies of an estimator in scikit-learn's style."""

import copy
import math
from collections.abc import Iterator
from typing import Any

from bench.api import NotApplicable

_SEEDS = ("random_state", "random_seed")
_LENGTHS_OF_TRAINING = ("max_iter", "n_estimators", "max_epochs", "epochs", "iterations")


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


def parts_by_prefix(estimator: Any) -> dict[str, Any]:
    """It and every estimator inside it, by what `set_params` wants before the name of one's setting."""
    inner = {f"{name}__": part for name, part in estimator.get_params().items() if is_estimator(part)}
    return {"": estimator} | inner


def unfitted_clone(estimator: Any, seed: int | None) -> Any:
    """With None, it keeps the estimator's own seeds."""
    fresh = _unfitted(estimator)
    if any(type(part).__name__ == "FrozenEstimator" for part in parts_of(fresh)) or fresh is estimator:
        raise NotApplicable("it would keep the fitted model, which has seen the members")
    changes = in_place_of_early_stopping(estimator)
    if seed is not None:
        changes |= {name: seed for name in fresh.get_params() if name.rpartition("__")[2] in _SEEDS}
    return fresh.set_params(**changes)


def fitted_clone(estimator: Any, x: Any, y: Any, seed: int | None) -> Any:
    clone = unfitted_clone(estimator, seed)
    clone.fit(x, y)
    return clone


def in_place_of_early_stopping(estimator: Any) -> dict[str, Any]:
    return {
        prefix + name: value
        for prefix, part in parts_by_prefix(estimator).items()
        if "n_estimators" in part.get_params()
        for name, value in _length_after_early_stopping(part).items()
    }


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
