"""The classes in a file of a model's answers: the true ones, the predicted ones, and their probabilities."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bench.api import Array, InputError
from bench.auditing.probabilities import as_probabilities
from bench.auditing.side_files import TRUTH_VALUES, ColumnReader, without_gaps
from bench.checks.columns import are_amounts
from bench.tables import ColumnError, Notation, Sheet, are_fractions, as_numbers, class_labels, plain

_CLASS_PREFIXES = ("p_", "prob_", "proba_", "probability_")
_MOST_OUT_OF_ORDER = 0.05  # a threshold for each group, or a separate calibration, leaves a few


@dataclass(frozen=True, eq=False)
class Labelled:
    """Each record's true class, as a position in `classes`, and the model's answers in the same order."""

    y: Array
    classes: list[str]
    probs: Array | None = None
    predicted: Array | None = None


def read_labels(columns: ColumnReader, other_names: "pd.Series[Any]") -> tuple[Labelled, Array]:
    """The labels, and the class of each of the `other_names`, which are numbered with them."""

    def together(column: "pd.Series[Any]", notation: Notation) -> tuple[Labelled, Array]:
        names = pd.concat([column.astype("string"), other_names.astype("string")], ignore_index=True)
        try:
            numbers, classes = class_labels(names, notation)
        except ColumnError as error:
            raise ColumnError(str(error), (error.row or 0) % len(column)) from error
        y = numbers[: len(column)]
        return Labelled(without_gaps(y, y < 0), classes), numbers[len(column) :]

    return columns.read("label", together)


def labels_if_classes(columns: ColumnReader) -> Labelled:
    """A loss needs no labels, and a regressor's are amounts."""
    unlabelled = Labelled(np.zeros(len(columns.sheet.frame), dtype=int), [])
    try:
        labelled, _ = read_labels(columns, pd.Series([]))
    except InputError:
        labelled = unlabelled
    too_many = len(labelled.classes) > len(labelled.y) // 2
    are_measured = are_fractions(labelled.classes) or are_amounts(labelled.classes, labelled.y)
    if labelled.classes and not too_many and not are_measured:
        return labelled
    columns.used -= {name for name in columns.used if plain(name) == "label"}
    return unlabelled


def with_predictions(columns: ColumnReader) -> Labelled:
    labelled, predicted = read_labels(columns, columns.read("prediction", lambda column, _: column))
    columns.read("prediction", lambda *_: without_gaps(predicted, predicted < 0))
    share_no_class = not np.isin(predicted, labelled.y).any()
    if (
        share_no_class
        or _are_spelled_apart(labelled, predicted)
        or len(labelled.classes) > max(20, len(predicted) // 2)
    ):
        raise InputError(
            f"{columns.sheet.path}: the columns 'prediction' and 'label' do not name the same classes. "
            "Write them alike; or, for amounts, give a loss"
        )
    return replace(labelled, predicted=predicted)


def _are_spelled_apart(labelled: Labelled, predicted: Array) -> bool:
    """Whether predictions that no label has are fractions, or a label without its leading zeros."""
    only_predicted = [labelled.classes[number] for number in np.setdiff1d(predicted, labelled.y)]
    only_labelled = [labelled.classes[number] for number in np.setdiff1d(labelled.y, predicted)]
    unpadded = {name.lstrip("0") for name in only_labelled}
    is_a_twin = any(name.lstrip("0") in unpadded for name in only_predicted)
    true_classes = [labelled.classes[number] for number in np.unique(labelled.y)]
    return is_a_twin or (are_fractions(only_predicted) and not are_fractions(true_classes))


def columns_by_class(sheet: Sheet) -> dict[str, str]:
    """The class that each column of probabilities names. Empty if there are not two such columns."""
    for prefix in _CLASS_PREFIXES:
        found = {name: name[len(prefix) :] for name in sheet.frame.columns if plain(name).startswith(prefix)}
        if len(found) > 1:
            return found
    return {}


def with_probabilities(columns: ColumnReader, by_class: dict[str, str]) -> Labelled:
    sheet = columns.sheet
    names = list(by_class)
    labelled, class_of_column = read_labels(columns, pd.Series(list(by_class.values())))
    if lacking := np.setdiff1d(labelled.y, class_of_column).tolist():
        label = labelled.classes[lacking[0]]
        prefix = names[0].removesuffix(by_class[names[0]])
        raise InputError(
            f"{sheet.place(int(np.argmax(labelled.y == lacking[0])))}: column 'label' holds {label!r}, but "
            f"there is no column {prefix}{label} beside {', '.join(names)[:200]}. If those are the classes' "
            "probabilities and the model lacks that class, add one of zeros; otherwise rename them"
        )
    if len(set(class_of_column)) < len(names) or (class_of_column < 0).any():
        raise InputError(f"{sheet.path}: the columns {', '.join(names)[:200]} do not each name another class")
    in_order = [names[index] for index in np.argsort(class_of_column)]
    return replace(labelled, probs=_probabilities(columns, in_order))


def with_probability_of_one(columns: ColumnReader) -> Labelled:
    path = columns.sheet.path
    labelled, _ = read_labels(columns, pd.Series([]))
    for name in labelled.classes:
        if plain(name) not in TRUTH_VALUES:
            raise InputError(
                f"{path}: 'probability' is that of class 1 of 0/1, but column 'label' holds {name!r}. "
                "Give a column p_CLASS for each class"
            )
    zero_or_one = np.array([TRUTH_VALUES[plain(name)] for name in labelled.classes])
    names = {0: "0", 1: "1"} | dict(zip(zero_or_one.tolist(), labelled.classes, strict=True))
    return Labelled(zero_or_one[labelled.y], [names[0], names[1]], _probabilities_of_two(columns))


def doubt_as_loss(columns: ColumnReader) -> Array | None:
    """Without true labels, the probability that is left for all but the likeliest class serves as a loss."""
    sheet = columns.sheet
    if by_class := columns_by_class(sheet):
        probs = _probabilities(columns, list(by_class))
    elif columns.has("probability"):
        probs = _probabilities_of_two(columns)
    else:
        return None
    return np.asarray(np.sort(probs, axis=1)[:, :-1].sum(axis=1))


def check_agreement(probability: Array, predicts_one: Array, sheet: Sheet) -> None:
    """Any threshold may lie between the two, but a higher probability must not speak against class 1."""
    of_ones = np.sort(probability[predicts_one])
    of_zeros = probability[~predicts_one]
    ones_below = np.searchsorted(of_ones, of_zeros)
    share_out_of_order = ones_below.sum() / max(1, len(of_ones) * len(of_zeros))
    is_never_under_half = probability.min() >= 0.5 and len(of_zeros) > 0
    looks_like_confidence = is_never_under_half and (share_out_of_order > 0 or not len(of_ones))
    if looks_like_confidence or share_out_of_order > _MOST_OUT_OF_ORDER:
        row = int(np.where(predicts_one, -1, probability).argmax())
        raise InputError(
            f"{sheet.place(row)}: 'probability' is {probability[row]:g}, but 'prediction' is not class 1, "
            "and the two disagree in other rows too. Give the probability of class 1, and not that of the "
            "predicted class or of the true one"
        )


def _probabilities(columns: ColumnReader, names: list[str]) -> Array:
    sheet = columns.sheet
    probs = np.column_stack([columns.read(name, _numbers) for name in names])
    return as_probabilities(probs, f"{sheet.path}: the set of p_ columns", sheet.place)


def _probabilities_of_two(columns: ColumnReader) -> Array:
    path = columns.sheet.path
    probability = columns.read("probability", _numbers)
    low = probability.min()
    high = probability.max()
    if low < 0 or high > 1:
        if low >= 0 and 20 < high <= 100:
            looks = "percentages; divide them by 100"
        elif not (probability % 1).any():
            looks = "predicted classes; name the column `prediction`"
        else:
            looks = "logits; apply a sigmoid. For a regressor, give its `loss`"
        raise InputError(f"{path}: column 'probability' spans {low:g} to {high:g}. These look like {looks}")
    return np.column_stack([1 - probability, probability])


def _numbers(column: "pd.Series[Any]", notation: Notation) -> Array:
    values = as_numbers(column, notation)
    return without_gaps(values, np.isnan(values))
