"""Which class each of a model's columns stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bench.api import Array, InputError


@dataclass(frozen=True)
class Classes:
    columns: list[Any]
    """The label of each of the audited model's columns."""
    labels: list[Any]
    """Those, and then any label that the model lacks. A record's class is its label's index here."""
    codes: list[Any] | None = None
    """What the model itself calls its columns, if it says."""

    @classmethod
    def of_model(
        cls, width: int, codes: list[Any] | None, given: Sequence[Any] | None, labels: Array, members: Array
    ) -> "Classes":
        """`given` is the user's `classes=`."""
        listed = codes if given is None else list(given)
        if listed is None:
            columns = _unlisted_columns(width, labels[members], labels, "model")
        else:
            columns = _checked(listed, width, labels[members])
        return cls(columns, list(dict.fromkeys([*columns, *np.unique(labels).tolist()])), codes)

    @property
    def names(self) -> list[str]:
        return [str(int(label) if isinstance(label, float) else label) for label in self.labels]

    def numbered(self, labels: Any) -> Array:
        return np.asarray(pd.Index(self.labels, dtype=object).get_indexer(pd.Index(labels, dtype=object)))

    def labels_of(self, numbers: Array) -> Array:
        return np.asarray(np.array(self.labels)[numbers])

    def of_predictions(self, predicted: Array, codes: list[Any] | None, column_classes: Array) -> Array:
        """The class of each of a model's [rows, 1] labels, or -1. It may call a column by its own code."""
        if predicted.shape[1] > 1:
            return np.full(len(predicted), -1)
        values, places = np.unique(predicted[:, 0], return_inverse=True)
        numbers = dict(zip(self.labels, range(len(self.labels)), strict=True))
        numbers |= dict(zip(codes or (), column_classes, strict=False))
        return np.asarray(np.array([numbers.get(value, -1) for value in values.tolist()])[places])

    def columns_of_reference(self, width: int, codes: list[Any] | None, trained_on: Array) -> list[Any]:
        """A reference names its columns as the model does, but may never have seen some class."""
        if codes is None:
            seen = set(trained_on.tolist())
            for columns in (self.columns, [label for label in self.columns if label in seen]):
                if len(columns) == width:
                    return columns
            codes = _unlisted_columns(width, trained_on, np.array(self.labels), "a reference")
        elif self.codes is not None and not set(codes) <= set(self.labels):
            label_of = dict(zip(self.codes, self.columns, strict=True))
            codes = [label_of.get(code, code) for code in codes]
        if unknown := [label for label in codes if label not in self.labels]:
            raise InputError(f"a reference has the class {unknown[0]!r}, which the model and the labels lack")
        return codes


def _checked(listed: list[Any], width: int, trained_on: Array) -> list[Any]:
    if len(listed) != width or len(set(listed)) < width:
        raise InputError(f"classes must name each of the {width} columns that model gives")
    if unknown := set(np.unique(trained_on).tolist()) - set(listed):
        raise InputError(
            f"members has the label {min(unknown)!r}, but model has the classes {listed[:10]}; pass classes="
        )
    return listed


def _unlisted_columns(width: int, trained_on: Array, every_label: Array, what: str) -> list[Any]:
    """Labels that can be column numbers are taken as such, and any others in sorted order."""
    if trained_on.dtype.kind in "biuf" and trained_on.min() >= 0 and trained_on.max() < width:
        return list(range(width))
    for labels in (trained_on, every_label):
        distinct = np.unique(labels)
        if len(distinct) == width:
            return list(distinct.tolist())
    raise InputError(
        f"{what} gives {width} columns for {len(np.unique(every_label))} classes; "
        "pass classes=, in their order"
    )
