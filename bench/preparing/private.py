"""The rows for a private defense. All that is kept of them is either public, or paid for from its ε.

What only the owner may know, such as how many rows lost their label, is a warning and is never stored.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bench.api import Array, InputError, Preparation, PrivacyBudget, Samples, as_inputs, as_labels
from bench.preparing.given import GivenRows, PreparedRows, Texts, check_listed
from bench.preparing.noisy_counts import NoisyCounts
from bench.preparing.private_cells import NOTATION, numbers_of
from bench.preparing.private_columns import PrivateTable
from bench.tables import ColumnError, Encoding
from bench.tables.encoding import READERS, ColumnEncoding, Kind
from bench.tables.frames import describe_fault, encoded, named
from bench.tables.names import numbered_by

_IF_LEFT_OUT = "Pass public rows as spare=(x, y), or list it under text="
_SHARE_FOR_CLASSES = 1 / 3
_SHARE_FOR_VOTES = 0.2


@dataclass(frozen=True, eq=False)
class _Released:
    classes: Array
    encoding: Encoding | None
    cost: Preparation


def prepare_privately(
    given: GivenRows, budget: PrivacyBudget, rng: np.random.Generator, *, takes_tokens: bool
) -> PreparedRows:
    """No row is held out, since such rows would be as private as the others."""
    _check_types_are_declared(given)
    frame = named(given.x, None, "x") if given.is_table else None
    images = None if given.is_table else as_inputs(np.asarray(given.x), "x")
    labels = as_labels(np.asarray(given.y), len(given.x), "y")
    if labels.dtype.kind == "f":  # or one label's spelling, such as 1.0 or -0.0, would show in the classes
        labels = labels.astype(np.int64)
    released = _release(given, frame, labels, budget, rng, is_scaled=given.share != 0 and not takes_tokens)
    encoding = released.encoding
    x = images if frame is None or encoding is None else _features(frame, encoding)
    rows = Samples(np.asarray(x), _numbered(released.classes, labels, rng), given.unit)

    spare = replace(rows[:0], unit=None)
    if given.public:
        public_x = given.public.x if encoding is None else encoded(given.public.x, encoding, "spare x")
        public_x = as_inputs(np.asarray(public_x), "spare x")
        if public_x.shape[1:] != rows.x.shape[1:]:
            raise InputError("spare rows must have the shape of x")
        spare = Samples(public_x, numbered_by(released.classes, _public_labels(given)))
    return PreparedRows(rows, spare, released.classes, encoding, released.cost)


def _check_types_are_declared(given: GivenRows) -> None:
    """One record must not decide how all the others are read, since the model would show that."""
    labels = np.asarray(given.y, dtype=object if isinstance(given.y, list | tuple) else None)
    if labels.dtype == object and infer_dtype(labels.ravel()).startswith("mixed"):
        raise InputError("y mixes types, such as numbers and text. Give every label the same type")
    if not given.is_table and np.asarray(given.x).dtype.kind == "f" and np.max(given.x) > 1:
        raise InputError("a private defense takes images as floats in 0..1, or with a type of whole numbers")


def _release(
    given: GivenRows,
    frame: pd.DataFrame | None,
    labels: Array,
    budget: PrivacyBudget,
    rng: np.random.Generator,
    *,
    is_scaled: bool,
) -> _Released:
    one_each = _one_row_of_each_unit(given.unit, len(labels), rng)
    classes = _declared_classes(given)
    if classes is not None:
        check_listed(
            classes, np.concatenate([np.unique(labels).astype(object), _public_labels(given).astype(object)])
        )
    table = None
    if frame is not None and given.public is None:
        kinds = {**given.declared, **dict.fromkeys(given.texts.columns, "text")}
        table = PrivateTable(frame.iloc[one_each], cast(dict[str, Kind], kinds), is_scaled)

    def weight_of(table: PrivateTable | None) -> float:
        of_the_columns = table.weight if table else 0
        return of_the_columns + _class_weight(of_the_columns, classes)

    # The whole cost is fixed before any record is read. Only its division follows from the votes.
    share_for_votes = _SHARE_FOR_VOTES if table and table.undeclared else 0
    whole = NoisyCounts.within(budget, len(one_each), weight_of(table) / (1 - share_for_votes), rng)
    if table and table.undeclared:
        table = table.with_every_kind(whole.part(share_for_votes, len(table.undeclared)))
    counts = whole.part(1 - share_for_votes, weight_of(table))
    if table and table.lacks_rows_for_own_scales(counts):
        table = replace(table, has_own_scales=False)
        counts = whole.part(1 - share_for_votes, weight_of(table))
        _warn(
            "there are too few rows to scale each column privately, so all share one scale. Scale them "
            "yourself, or pass public rows as spare=(x, y)"
        )
    if classes is None:
        classes = _common_classes(
            labels[one_each], given, counts, _class_weight(table.weight if table else 0, None)
        )
    encoding = None
    if table:
        try:
            encoding = Encoding(
                table.columns(counts, rng), NOTATION, given.texts.encoder, is_scaled, given.texts.device
            )
        except ColumnError as error:
            raise InputError(f"a column of x {error}") from error
    elif frame is not None and given.public:
        encoding = _public_encoding(named(given.public.x, list(frame.columns), "spare x"), given.texts)
    return _Released(classes, encoding, whole.cost if whole.total_weight else Preparation())


def _one_row_of_each_unit(unit: Array | None, rows: int, rng: np.random.Generator) -> Array:
    if unit is None:
        return np.arange(rows)
    shuffled = rng.permutation(rows)
    return np.asarray(shuffled[np.unique(unit[shuffled], return_index=True)[1]])


def _class_weight(weight_of_columns: float, declared: Array | None) -> float:
    if declared is not None:
        return 0
    return max(1, weight_of_columns * _SHARE_FOR_CLASSES / (1 - _SHARE_FOR_CLASSES))


def _declared_classes(given: GivenRows) -> Array | None:
    """Those of `classes=`, or those that booleans and one-hot rows always have."""
    if given.classes is not None:
        return given.classes
    dtype: Any = getattr(given.y, "dtype", None)
    if (
        dtype is not None
        and dtype != "category"
        and pd.api.types.is_bool_dtype(dtype)
        and np.ndim(given.y) == 1
    ):
        return np.array([False, True])
    shape = np.shape(given.y)
    return np.arange(shape[1]) if len(shape) == 2 and shape[1] > 1 else None  # one-hot rows


def _public_labels(given: GivenRows) -> Array:
    if given.public is None:
        return np.arange(0)
    return as_labels(np.asarray(given.public.y), len(given.public.x), "spare y")


def _common_classes(labels: Array, given: GivenRows, counts: NoisyCounts, weight: float) -> Array:
    found = set(counts.frequent(labels.tolist(), weight)) | set(_public_labels(given).tolist())
    if len({isinstance(label, str) for label in found}) > 1:
        raise InputError("spare rows must have labels of the same kind as y")
    if len(found) < 2:
        raise InputError(
            f"this ε can release only a label that about {counts.threshold(weight):.0f} records have, and "
            "fewer than two classes are that common. Pass classes=, with every label that could occur"
        )
    return np.array(sorted(found))  # type: ignore[type-var]


def _numbered(classes: Array, labels: Array, rng: np.random.Generator) -> Array:
    """A row whose label was not released gets a random one. Dropping it would change the number of rows."""
    y = numbered_by(classes, labels)
    is_unreleased = y < 0
    if is_unreleased.any():
        _warn(
            f"{is_unreleased.sum():,} of {len(y):,} rows have a label too rare to release, so the model will "
            "never give it. Pass classes= if the list of labels is public"
        )
    return np.where(is_unreleased, rng.integers(len(classes), size=len(y)), y)


def _public_encoding(frame: pd.DataFrame, texts: Texts) -> Encoding:
    """From the spare rows alone. Numbers are clipped far outside their range, so that none stops training."""
    encoding = texts.fit_encoding(frame, replace(NOTATION, dates=None))

    def bounded(column: ColumnEncoding) -> ColumnEncoding:
        if column.kind not in ("number", "date"):
            return column
        column = replace(column, dates=column.dates or ("month-first" if column.kind == "date" else None))
        values = READERS[column.kind](frame[column.name], replace(NOTATION, dates=column.dates))
        low = float(np.nanmin(values))
        high = float(np.nanmax(values))
        margin = high - low or 1
        return replace(column, low=low - margin, high=high + margin)

    return replace(encoding, columns=[bounded(column) for column in encoding.columns])


def _features(frame: pd.DataFrame, encoding: Encoding) -> Array:
    numbers = {}
    for column in encoding.columns:
        values = frame[column.name]
        if column.kind in READERS:
            numbers[column.name] = numbers_of(values, column)
            if invalid := int(np.isnan(numbers[column.name]).sum() - values.isna().sum()):
                _warn(
                    f"{invalid:,} cells of column {column.name!r} are no {column.kind}, and count as missing"
                )
        if column.kind == "left-out":
            _warn(f"column {column.name!r} is {column}. {_IF_LEFT_OUT}")
    return np.ascontiguousarray(encoding.features(frame, describe_fault, numbers=numbers))


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=2)
