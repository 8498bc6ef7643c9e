"""The true and the predicted classes in a file of a model's answers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bench.api import Array, InputError
from bench.auditing.side_files import ColumnReader, without_gaps
from bench.checks.columns import are_amounts
from bench.tables import ColumnError, Notation, are_fractions, class_labels, plain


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
