"""Columns of numbers, truth values or dates as features, and back. A wide table's are handled in bulk."""

from functools import cached_property

import numpy as np
import pandas as pd

from bench.api import Array
from bench.api.schema import ColumnKind
from bench.records.columns import Codec, Series
from bench.records.records import fingerprints_of

_FAINT_CHANGE = 1e-3
_LARGEST_FEATURE = float(np.finfo(np.float32).max)


class NumberCodec(Codec):
    """A missing value gets its column's median, and a mark in a second feature.

    Several columns share one codec only if they have the same NumPy type.
    """

    def __init__(self, cells: pd.DataFrame, kind: ColumnKind) -> None:
        self.kind = kind
        self._cells = cells
        self._dtype = cells.dtypes.iloc[0]
        numbers = self._as_numbers(cells)
        is_gap = np.isnan(numbers)
        self._has_gaps = is_gap.any(axis=0)
        self._first_gap = is_gap.argmax(axis=0)
        widths = np.where(self._has_gaps, 2, 1)
        self.widths = widths.tolist()
        self._value_features = widths.cumsum() - widths
        self._gap_features = self._value_features[self._has_gaps] + 1
        is_plain_float = isinstance(self._dtype, np.dtype) and self._dtype.kind == "f"
        self._features_are_cells = is_plain_float and (_as_float32(numbers) == numbers).all()

    def identities(self) -> Array:
        if self._cells.shape[1] > 1:
            return fingerprints_of(self._cells.to_numpy())
        return np.asarray(pd.factorize(self._cells.iloc[:, 0])[0])

    def encode(self, cells: pd.DataFrame) -> Array:
        numbers = self._as_numbers(cells)
        is_finite = np.isfinite(numbers)
        block = np.empty((len(cells), sum(self.widths)), dtype=np.float32)
        filled = numbers if is_finite.all() else np.where(is_finite, numbers, self._medians)
        block[:, self._value_features] = _as_float32(filled)
        block[:, self._gap_features] = np.isnan(numbers[:, self._has_gaps])
        return block

    def decode(self, block: Array) -> pd.DataFrame:
        if self._features_are_cells:
            return pd.DataFrame(block.astype(self._dtype))
        known = self._known
        wanted = block[:, self._value_features]
        nearest = known.nearest(wanted)
        is_new = wanted != known.values[nearest]
        if self._dtype.kind != "f":
            # Rounding would undo a faint change, so that becomes the least step that the column has seen.
            is_faint = is_new & np.isclose(wanted, known.values[nearest], rtol=1e-6, atol=_FAINT_CHANGE)
            nearest = np.where(is_faint, known.neighbours(nearest), nearest)
            is_new &= ~is_faint
        is_gap = np.tile(known.is_empty, (len(block), 1))
        is_gap[:, self._has_gaps] |= block[:, self._gap_features] > 0.5
        is_new &= ~is_gap
        rows = np.where(is_gap, self._first_gap, known.rows[nearest])
        cells = self._cells_at(rows)
        if self._dtype.kind in "fiu" and is_new.any():  # truth values and dates keep to those that occur
            cells = self._with_new_numbers(cells, is_new.ravel(), wanted[is_new].astype(np.float64))
        return cells.to_frame() if rows.shape[1] == 1 else pd.DataFrame(cells.to_numpy().reshape(rows.shape))

    def _as_numbers(self, cells: pd.DataFrame) -> Array:
        if self.kind == "date":
            days = (cells.iloc[:, 0] - self._cells.iloc[:, 0].min()) / pd.Timedelta(days=1)
            cells = days.to_frame()
        return np.asarray(cells.to_numpy(np.float64, na_value=np.nan))

    @cached_property
    def _medians(self) -> Array:
        numbers = pd.DataFrame(self._as_numbers(self._cells))
        return numbers.where(np.isfinite(numbers)).median().fillna(0).to_numpy()

    @cached_property
    def _known(self) -> "_KnownValues":
        return _KnownValues(self._as_numbers(self._cells))

    def _cells_at(self, rows: Array) -> Series:
        """From each column the cell in each of its `rows`, row after row."""
        if rows.shape[1] == 1:
            return self._cells.iloc[rows[:, 0], 0].reset_index(drop=True)
        return pd.Series(np.take_along_axis(self._cells.to_numpy(), rows, axis=0).ravel())

    def _with_new_numbers(self, cells: Series, is_new: Array, numbers: Array) -> Series:
        dtype = self._dtype
        if dtype.kind != "f":
            limits = np.iinfo(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
            numbers = np.rint(numbers).clip(limits.min, limits.max).astype(limits.dtype)
        values = cells.to_numpy(dtype if isinstance(dtype, np.dtype) else object, copy=True)
        values[is_new] = numbers
        return pd.Series(values).astype(dtype)


class _KnownValues:
    """The distinct finite values of several columns, sorted by column and then by value.

    Its methods take and give [rows, columns] arrays.
    """

    def __init__(self, numbers: Array) -> None:
        is_finite = np.isfinite(numbers)
        self.is_empty = ~is_finite.any(axis=0)
        # Any other cell repeats a finite one of its column, or is 0 if there is none.
        rows = np.where(is_finite, np.arange(len(numbers))[:, None], is_finite.argmax(axis=0))
        values = np.where(self.is_empty, 0, _as_float32(np.take_along_axis(numbers, rows, axis=0)))
        self._keys, first = np.unique(_sort_keys(values), return_index=True)
        self.values = values.ravel()[first]
        self.rows = rows.ravel()[first].astype(np.int32)
        """A row that has each value."""
        counts = np.bincount(first % numbers.shape[1])
        self._last = counts.cumsum() - 1
        self._first = counts.cumsum() - counts

    def nearest(self, wanted: Array) -> Array:
        # Column after column, the search stays within the processor's cache.
        above = np.searchsorted(self._keys, _sort_keys(wanted).T).T.clip(max=self._last)
        below = (above - 1).clip(self._first)
        return np.where(wanted - self.values[below] < self.values[above] - wanted, below, above)

    def neighbours(self, positions: Array) -> Array:
        return np.where(positions < self._last, positions + 1, (positions - 1).clip(self._first))


def _as_float32(numbers: Array) -> Array:
    return np.asarray(numbers.clip(-_LARGEST_FEATURE, _LARGEST_FEATURE), dtype=np.float32)


def _sort_keys(values: Array) -> Array:
    """Whole numbers that order [rows, columns] float32 values by their column, and then by their size."""
    bits = values.view(np.int32)
    # A float's bits rise with its size, but its sign is a bit of its own.
    in_order = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
    return np.asarray((np.arange(values.shape[1], dtype=np.int64) << 32) + in_order)
