"""Limiting an encoder to the categories that many training rows hold, so that it stores no rare one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.auditing.kinds.estimator.clones import fitted_clone, unfitted_clone


@dataclass(frozen=True)
class HeldBy:
    """Stands for an encoder's `categories` until the training rows are known."""

    rows: int

    def __repr__(self) -> str:
        return f"(those of {self.rows} rows or more)"


def fitted_with(estimator: Any, settings: Mapping[str, Any], x: Any, y: Any, seed: int | None) -> Any:
    """A clone with these settings. Each finds its categories in its own rows, as a reference must."""
    pending = {name: value for name, value in settings.items() if isinstance(value, HeldBy)}
    clone = unfitted_clone(estimator, None)
    clone.set_params(**{name: value for name, value in settings.items() if name not in pending})
    for name, held_by in pending.items():
        given = _input_of(name.rpartition("__")[0], clone, x, y)
        clone.set_params(**{name: _common_categories(given, held_by.rows)})
    return fitted_clone(clone, x, y, seed)


class _Reached(Exception):
    """Its argument is the rows that reached the step."""


def _input_of(step: str, estimator: Any, x: Any, y: Any) -> Any:
    """Other steps may come before it, so the estimator is fitted as far as that one."""
    from sklearn.preprocessing import FunctionTransformer

    probe = unfitted_clone(estimator, None).set_params(**{step: FunctionTransformer(_stop_at)})
    try:
        probe.fit(x, y)
    except _Reached as reached:
        return reached.args[0]
    return np.empty((0, 0))  # it has no columns, and is never fitted


def _stop_at(rows: Any) -> Any:
    raise _Reached(rows)


def _common_categories(rows: Any, fewest: int) -> list[list[Any]]:
    from sklearn.preprocessing import OrdinalEncoder

    if not np.size(rows):
        return []
    counter = OrdinalEncoder(min_frequency=fewest).fit(rows)
    columns = []
    for every, rare in zip(counter.categories_, counter.infrequent_categories_, strict=True):
        rare_texts = set() if rare is None else set(map(repr, rare.tolist()))  # NaN does not equal itself
        common = [value for value in every.tolist() if repr(value) not in rare_texts]
        placeholder = "" if every.dtype.kind in "OU" else 0  # an encoder refuses an empty list
        columns.append(common or [placeholder])
    return columns
