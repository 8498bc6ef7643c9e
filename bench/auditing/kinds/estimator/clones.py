"""Unfitted copies of an estimator, with its settings."""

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


def unfitted_clone(estimator: Any, seed: int) -> Any:
    fresh = _unfitted(estimator)
    if any(type(part).__name__ == "FrozenEstimator" for part in parts_of(fresh)) or fresh is estimator:
        raise NotApplicable("it would keep the fitted model, which has seen the members")
    seeds = [name for name in fresh.get_params() if name.rpartition("__")[2] in _SEEDS]
    return fresh.set_params(**dict.fromkeys(seeds, seed))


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
