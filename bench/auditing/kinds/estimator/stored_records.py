"""What a fitted estimator keeps of its training records, for anyone who is handed the object to read."""

import re
from collections import Counter
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from bench.api import Array
from bench.protocol.split import Split

_ATTRIBUTES_WITH_ROWS = ("_fit_X", "support_vectors_", "X_fit_", "X_train_", "X_")
"""As scikit-learn's neighbours, support vector machines, kernel methods and label spreading name them."""
_WORD = re.compile(r"\w+")
_SHARE_THAT_MATTERS = 0.05
_FEWEST_THAT_MATTER = 10


def stored_records(estimator: Any, split: Split) -> list[str]:
    """A phrase for each kind of part that holds training rows or rare values. It quotes none of them."""
    parts = list(_fitted_parts(estimator, set()))
    found = [f"training rows in its {type(part).__name__}" for part in parts if _holds_rows(part)]
    stored_values = {value for part in parts for value in _stored_values(part)}
    if stored_values and _single_out_members(stored_values, split):
        found.append("rare values of the members in its encoder or vocabulary")
    return list(dict.fromkeys(found))


def _fitted_parts(value: Any, visited: set[int]) -> Iterator[Any]:
    """A search, an ensemble or a column transformer fits copies, which its settings do not lead to."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _fitted_parts(item, visited)
    elif _may_hold_estimators(value) and id(value) not in visited:
        visited.add(id(value))
        yield value
        yield from _fitted_parts(vars(value), visited)


def _may_hold_estimators(value: Any) -> bool:
    is_a_learner = hasattr(value, "fit") or hasattr(value, "predict_proba")
    return is_a_learner and hasattr(value, "__dict__") and not isinstance(value, type)


def _holds_rows(part: Any) -> bool:
    shapes = [getattr(vars(part).get(name), "shape", ()) for name in _ATTRIBUTES_WITH_ROWS]
    return any(len(shape) == 2 and all(shape) for shape in shapes)


def _stored_values(part: Any) -> Iterator[str]:
    for values in [vars(part).get("vocabulary_", ()), *vars(part).get("categories_", ())]:
        yield from filter(None, map(_as_text, values))


def _single_out_members(stored_values: set[str], split: Split) -> bool:
    """A list of values from a public source has the non-members' own values as often as the members'."""
    schema = split.records.spec.schema
    names = [column.name for column in schema.columns if column.kind in ("category", "text", "number")]
    if not names or not schema.has_cells:
        return False
    rows = split.scored_rows(split.candidates)
    cells = schema.cells(split.records.given_rows(rows))
    values_of_rows = [_values(row) & stored_values for row in cells[names].itertuples(index=False)]
    owners = split.representative[rows].tolist()
    held = {(value, owner) for values, owner in zip(values_of_rows, owners, strict=True) for value in values}
    holders = Counter(value for value, _ in held)
    is_singled_out: Array = np.array([any(holders[value] == 1 for value in own) for own in values_of_rows])
    is_member = split.is_member(rows)
    excess = is_singled_out[is_member].mean() - is_singled_out[~is_member].mean()
    return bool(excess > _SHARE_THAT_MATTERS and is_singled_out[is_member].sum() >= _FEWEST_THAT_MATTER)


def _values(row: tuple[object, ...]) -> set[str]:
    texts = list(filter(None, map(_as_text, row)))
    return {*texts, *(word for text in texts for word in _WORD.findall(text))}


def _as_text(value: object) -> str:
    """Empty unless it is a text or a whole number, such as a postcode."""
    if isinstance(value, Real) and float(value).is_integer():
        return str(int(float(value)))
    return value.lower() if isinstance(value, str) else ""
