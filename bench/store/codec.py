"""A state as a JSON tree and named arrays. Nothing is pickled."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bench.api import Array, State
from bench.store.array_classifiers import ArrayClassifier

Restore = Callable[[State], Any]
"""Makes a network from its `weights`, `group_norm` and `facts`."""


def encode(state: State, *, learner_only_predicts: bool = False) -> tuple[Any, dict[str, Array]]:
    """Split a state into a JSON tree and the arrays that the tree names. The option is as in `Learner`."""
    arrays: dict[str, Array] = {}

    def add_array(array: Array) -> str:
        name = str(len(arrays))
        arrays[name] = np.asarray(array, order="C")
        return name

    def convert(value: Any, where: str, as_arrays: bool = False) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind in "buif":
            return {"array": add_array(value)}
        if isinstance(value, list | tuple):
            items = [convert(item, f"{where}[{index}]", as_arrays) for index, item in enumerate(value)]
            return {"tuple": items} if isinstance(value, tuple) else items
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {
                "dict": {key: convert(item, f"{where}[{key!r}]", as_arrays) for key, item in value.items()}
            }
        if type(value).__module__.startswith("sklearn."):
            from bench.store import estimators

            packed = estimators.pack(value, where)
            if as_arrays and (classifier := estimators.as_verified_arrays(value, packed)):
                return convert(classifier, where)
            return {"estimator": add_array(np.frombuffer(packed, np.uint8))}
        if isinstance(value, ArrayClassifier):
            return {"classifier": convert(value.as_state(), where)}
        from bench.store import modules
        from bench.training import Network
        from bench.training.learned import Learned

        if isinstance(value, Network):
            parts = {"weights": dict(value.weights), "group_norm": value.group_norm, "facts": value.facts}
            learned = {"learned": value.learned} if isinstance(value, Learned) else {}
            return {"network": convert(parts | learned, where, learner_only_predicts)}
        if modules.is_module_or_tensor(value):
            return {"torch": convert(modules.flatten(value, where), where)}
        raise TypeError(
            f"{where} is a {type(value).__name__}. A state holds numeric arrays, networks from ctx.train, "
            "torch modules, scikit-learn estimators and JSON values, in lists and in dicts with text keys"
        )

    tree = {"dict": {key: convert(value, key) for key, value in state.items()}}
    return tree, arrays


def decode(
    tree: Any, arrays: Mapping[str, Array], restore: Restore, *, learner_only_predicts: bool = False
) -> Any:
    """The inverse of `encode`. `restore` makes each network."""

    def convert(part: Any, only_predicts: bool) -> Any:
        if isinstance(part, list):
            return [convert(item, only_predicts) for item in part]
        if not isinstance(part, dict):
            return part
        ((tag, value),) = part.items()
        match tag:
            case "float":
                return float(value)
            case "array":
                return arrays[value]
            case "tuple":
                return tuple(convert(value, only_predicts))
            case "dict":
                return {key: convert(item, only_predicts) for key, item in value.items()}
            case "network":
                return restore(convert(value, learner_only_predicts))
            case "classifier":
                return ArrayClassifier.from_state(convert(value, only_predicts))
            case "torch":
                from bench.store import modules

                return modules.rebuild(convert(value, only_predicts))
            case "estimator":
                from bench.store import estimators

                return estimators.unpack(arrays[value].tobytes(), only_predicts=only_predicts)
        raise ValueError(f"unknown kind of stored value: {tag}")

    return convert(tree, False)
