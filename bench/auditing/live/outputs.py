"""What a model's outputs are: probabilities, logits, labels or amounts. Where that is in doubt, a refusal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import softmax

from bench.api import Array, InputError
from bench.auditing.live.model import LiveModel
from bench.auditing.probabilities import as_probabilities
from bench.checks.columns import are_amounts
from bench.tables.names import numbered_by

_MOST_VALUES_OF_A_SCALE = 20
_ROUNDING_OF_HALF_PRECISION = 0.01


def output_widths(y: Array, classes: Sequence[Any] | None) -> frozenset[int]:
    """How many outputs a model of these true answers may have."""
    if y.size > len(y):
        return frozenset([y.size // len(y)])
    distinct = np.unique(y.astype(str) if y.dtype == object else y)
    if classes is not None or y.dtype.kind not in "iuf":
        class_count = len(distinct if classes is None else classes)
        return frozenset([1, 2] if class_count == 2 else [class_count])
    if not np.isfinite(distinct).all() or (distinct % 1).any():
        return frozenset([1])
    return frozenset([1, len(distinct), int(distinct.max()) + 1])


def has_several_labels_a_row(y: Array) -> bool:
    if y.ndim != 2 or y.shape[1] == 1 or y.dtype.kind not in "biuf":
        return False
    return bool(np.isin(y, (0, 1)).all() and (y.sum(axis=1) != 1).any())


def gives_amounts(model: LiveModel, outputs: Array, y: Array) -> bool:
    """Whether it is a regressor. `outputs` is [records, outputs]."""
    if model.task in ("regressor", "classifier"):
        return model.task == "regressor"
    names_its_classes = model.listed_classes() is not None and model.output_names is None
    if names_its_classes:
        return False
    if y.dtype.kind not in "iuf" or outputs.dtype.kind not in "iuf" or outputs.size != y.size:
        return False
    y = y.reshape(outputs.shape)
    values, codes = np.unique(y, return_inverse=True)
    if len(values) <= 2:
        return False
    if outputs.shape[1] > 1:
        are_soft_labels = y.min() >= 0 and np.allclose(y.sum(axis=1), 1)
        return not are_soft_labels
    if (y % 1).any():
        return True
    if not (outputs % 1).any():  # labels, or the amounts of a tree
        labels_look_continuous = are_amounts(list(map(str, values)), codes.ravel())
        outputs_are_labels = np.isin(outputs, values).mean() > 0.9
        return labels_look_continuous or not outputs_are_labels
    # Ratings from 1 to 5 may be amounts or classes. Only a regressor's outputs lie near them.
    return len(values) > _MOST_VALUES_OF_A_SCALE or bool(np.mean((outputs - y) ** 2) < y.var())


@dataclass(frozen=True)
class ClassReader:
    """Turns one model's outputs into probabilities."""

    what: str
    kind: Literal["probabilities", "logits", "labels"]
    codes: list[Any] | None
    """The class of each column of the probabilities, as the model calls it, if it says."""

    @classmethod
    def of(
        cls, model: LiveModel, outputs: Array, labels: Array, given: Sequence[Any] | None
    ) -> "ClassReader":
        """From its outputs on all the records, their labels, and the user's `classes=`."""
        if _are_labels(model, outputs):
            return cls(model.what, "labels", _label_codes(model.what, outputs, labels, given))
        if outputs.dtype.kind not in "biuf":
            raise InputError(
                f"{model.what} must give numbers or one label for each record, not {outputs.dtype}"
            )
        listed = model.listed_classes() or _named_by_its_config(model.model, labels)
        if listed is not None and len(listed) == outputs.shape[1] == 1 and (outputs == 1).all():
            return cls(model.what, "probabilities", listed)  # it has seen one class alone
        if outputs.shape[1] == 1 and len(np.unique(labels)) > 2:
            raise InputError(
                f"{model.what} gives one number for each record, but there are {len(np.unique(labels)):,} "
                "classes. Give a probability for every class; or, for a regressor, pass loss="
            )
        codes = listed if listed is not None and len(listed) == max(2, outputs.shape[1]) else None
        return cls(
            model.what, _kind_of_a_module(outputs) if model.may_give_logits else "probabilities", codes
        )

    def probs(self, outputs: Array, row_numbers: Array | None = None) -> Array:
        """[rows, its own columns]. Errors name a row by its number in `row_numbers`."""
        if self.kind == "labels":
            return _one_hot(outputs[:, 0], self.codes or [])
        values = outputs.astype(np.float64)
        what = f"the answer of {self.what}"
        if self.kind == "logits":
            values = softmax(np.hstack([0 * values, values]) if values.shape[1] == 1 else values, axis=1)
        elif values.shape[1] == 1 and len(self.codes or ()) != 1:
            if values.min() < -1e-6 or values.max() > 1 + 1e-6:
                raise InputError(
                    f"{what} spans {values.min():g} to {values.max():g}, so it is no probability. Apply a "
                    "sigmoid to a logit, or divide a percentage by 100; for a regressor, pass loss="
                )
            values = np.hstack([1 - values, values])
        numbers = np.arange(len(values)) if row_numbers is None else row_numbers
        return as_probabilities(values, what, lambda row: f"row {numbers[row]}")


def _are_labels(model: LiveModel, outputs: Array) -> bool:
    if outputs.shape[1] > 1 or hasattr(model.model, "predict_proba"):
        return False
    if outputs.dtype.kind != "f":
        return True
    return bool(np.isfinite(outputs).all() and not (outputs % 1).any())


def _label_codes(what: str, outputs: Array, labels: Array, given: Sequence[Any] | None) -> list[Any]:
    """Every label that it may give. With `classes=`, its labels may also be positions in that list."""
    predicted = np.unique(outputs).tolist()
    known = np.unique(labels).tolist() if given is None else list(given)
    if set(predicted) & set(known):
        return list(dict.fromkeys([*known, *predicted]))
    if given is not None and set(predicted) <= set(range(len(known))):
        return list(range(len(known)))
    raise InputError(
        f"{what} gives labels such as {predicted[0]!r}, but y has labels such as {known[0]!r}. Give both in "
        "one form; or, if the model gives class numbers, pass classes=, in their order"
    )


def _one_hot(predicted: Array, codes: list[Any]) -> Array:
    """A label that no record had, which a changed query may get, favours no class."""
    column = numbered_by(codes, predicted)
    is_chosen = (column[:, None] == np.arange(len(codes))) | (column[:, None] < 0)
    return np.asarray(is_chosen / is_chosen.sum(axis=1, keepdims=True))


def _named_by_its_config(model: Any, labels: Array) -> list[Any] | None:
    """A Hugging Face model's names for its classes, if the labels use them."""
    names = getattr(getattr(model, "config", None), "id2label", None)
    if not isinstance(names, dict) or not set(np.unique(labels).tolist()) <= set(names.values()):
        return None
    return [names[number] for number in sorted(names)]


def _kind_of_a_module(outputs: Array) -> Literal["logits", "probabilities"]:
    """Whether it already ends in a sigmoid or a softmax."""
    if not (outputs.min() >= 0 and outputs.max() <= 1):
        return "logits"
    sums = outputs.sum(axis=1, dtype=np.float64)
    if outputs.shape[1] == 1 or np.abs(sums - 1).max() <= _ROUNDING_OF_HALF_PRECISION:
        return "probabilities"
    raise InputError(
        "the module's outputs lie between 0 and 1 and do not sum to 1, as after a sigmoid for each class. "
        "Pass the module without that last layer, or pass loss="
    )
