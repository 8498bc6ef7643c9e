"""One column of a user's table as features, and changed features as cells of the same type.

An audit needs the way back to the user's cells. `tables/encoding.py` is for training instead: it cleans cells
as they were typed, is stored with a defense, and cannot be reversed.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bench.api import Array
from bench.api.schema import ColumnKind
from bench.records.records import batches_of
from bench.tables.cells import declared_kind
from bench.tables.encoding import MOST_LEVELS
from bench.tables.text import HASHED_WORDS

Series: TypeAlias = "pd.Series[Any]"

_FAINT_CHANGE = 1e-3
_LARGEST_FEATURE = float(np.finfo(np.float32).max)


def codec_for(values: Series, *, is_alone: bool) -> "ColumnCodec":
    """The model reads the cells as they are, so strings stay strings even where they spell numbers."""
    kind = "date" if values.dtype.kind == "m" else declared_kind(values)
    if kind is None and _is_prose(values, is_alone):
        return TextCodec(values, "text")
    if kind is None or kind == "category":
        return CategoryCodec(values, "category")
    return NumberCodec(values, kind)


def _is_prose(values: Series, is_alone: bool) -> bool:
    sample = values.dropna().sample(min(500, values.count()), random_state=0)
    if not all(isinstance(cell, str) for cell in sample):
        return False
    is_varied = sample.nunique() > min(len(sample) / 2, MOST_LEVELS)
    return bool(is_varied and (is_alone or sample.astype(str).str.count(" ").mean() >= 2))


class ColumnCodec(ABC):
    """Decoded cells are copies of the column's own wherever they can be, which keeps their exact type."""

    width: int
    """How many features it has."""

    def __init__(self, values: Series, kind: ColumnKind) -> None:
        self.kind = kind
        self._dtype = values.dtype
        # Sorted, so that a value's number says nothing of where it first occurs.
        self.codes: Array = pd.factorize(self._comparable(values), sort=True, use_na_sentinel=False)[0]
        """The number of each row's value among the distinct ones."""
        self._distinct = values.iloc[np.unique(self.codes, return_index=True)[1]]

    @abstractmethod
    def encode(self, values: Series) -> Array:
        """[rows, width] features."""

    @abstractmethod
    def decode(self, block: Array) -> Series:
        """A cell for each row of such features."""

    def _comparable(self, values: Series) -> Series:
        return values.astype(object).map(repr) if pd.api.types.is_object_dtype(self._dtype) else values

    def _cells(self, codes: Array) -> Series:
        return self._distinct.iloc[codes].reset_index(drop=True)


class NumberCodec(ColumnCodec):
    """Numbers, truth values and dates. A missing value gets the median, and a mark in a second feature."""

    def __init__(self, values: Series, kind: ColumnKind) -> None:
        super().__init__(values, kind)
        numbers = self._as_numbers(self._distinct)
        self._gap_codes = np.flatnonzero(np.isnan(numbers))
        self._finite_codes = np.flatnonzero(np.isfinite(numbers))
        self._finite = numbers[self._finite_codes].clip(-_LARGEST_FEATURE, _LARGEST_FEATURE).astype("f4")
        finite_cells = numbers[self.codes][np.isfinite(numbers)[self.codes]]
        self._median = np.median(finite_cells) if len(finite_cells) else 0
        self.width = 2 if len(self._gap_codes) else 1

    def encode(self, values: Series) -> Array:
        numbers = self._as_numbers(values)
        filled = np.where(np.isfinite(numbers), numbers, self._median)
        block = np.column_stack([filled.clip(-_LARGEST_FEATURE, _LARGEST_FEATURE), np.isnan(numbers)])
        return block[:, : self.width]

    def decode(self, block: Array) -> Series:
        wanted = block[:, 0]
        if not len(self._finite):
            return self._cells(np.zeros(len(block), dtype=int))
        nearest = self._nearest(wanted)
        is_new = wanted != self._finite[nearest]
        if self._dtype.kind != "f":
            # Rounding would undo a faint change, so that becomes the least step that the column has seen.
            is_faint = is_new & np.isclose(wanted, self._finite[nearest], rtol=1e-6, atol=_FAINT_CHANGE)
            neighbour = np.where(nearest + 1 < len(self._finite), nearest + 1, (nearest - 1).clip(0))
            nearest = np.where(is_faint, neighbour, nearest)
            is_new &= ~is_faint
        codes = self._finite_codes[nearest]
        if len(self._gap_codes):
            is_gap = block[:, 1] > 0.5
            codes[is_gap] = self._gap_codes[0]
            is_new &= ~is_gap
        cells = self._cells(codes)
        if (
            self._dtype.kind not in "fiu" or not is_new.any()
        ):  # truth values and dates keep to those that occur
            return cells
        return self._with_new_numbers(cells, is_new, wanted[is_new].astype(np.float64))

    def _as_numbers(self, values: Series) -> Array:
        if self.kind == "date":
            values = (values - self._distinct.min()) / pd.Timedelta(days=1)
        return np.asarray(values.to_numpy(np.float64, na_value=np.nan))

    def _nearest(self, wanted: Array) -> Array:
        above = np.searchsorted(self._finite, wanted).clip(max=len(self._finite) - 1)
        below = (above - 1).clip(0)
        return np.where(wanted - self._finite[below] < self._finite[above] - wanted, below, above)

    def _with_new_numbers(self, cells: Series, is_new: Array, numbers: Array) -> Series:
        dtype = self._dtype
        if dtype.kind != "f":
            limits = np.iinfo(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
            numbers = np.rint(numbers).clip(limits.min, limits.max).astype(limits.dtype)
        values = cells.to_numpy(dtype if isinstance(dtype, np.dtype) else object, copy=True)
        values[is_new] = numbers
        return pd.Series(values).astype(dtype)


class CategoryCodec(ColumnCodec):
    """One feature for each of the commonest values. If there are others, a last one numbers them from 1."""

    def __init__(self, values: Series, kind: ColumnKind) -> None:
        super().__init__(values, kind)
        counts = np.bincount(self.codes)
        commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        if len(counts) > MOST_LEVELS:  # an indicator of one row would be that row's name
            commonest = commonest[counts[commonest] > 1]
        self._common = np.sort(commonest)
        self._rare = np.setdiff1d(np.arange(len(counts)), self._common)
        self.width = len(self._common) + (1 if len(self._rare) else 0)

    def encode(self, values: Series) -> Array:
        codes = pd.Index(self._comparable(self._distinct)).get_indexer(pd.Index(self._comparable(values)))
        rare_number = pd.Index(self._rare).get_indexer(pd.Index(codes)) + 1
        block = np.column_stack([codes[:, None] == self._common, rare_number.astype(np.float32)])
        return block[:, : self.width]

    def decode(self, block: Array) -> Series:
        indicators = block[:, : len(self._common)]
        if not len(self._rare):
            return self._cells(self._common[indicators.argmax(axis=1)])
        codes = self._rare[np.rint(block[:, -1]).clip(1, len(self._rare)).astype(int) - 1]
        is_common = indicators.max(axis=1, initial=0) > 0.5
        if is_common.any():
            codes[is_common] = self._common[indicators[is_common].argmax(axis=1)]
        return self._cells(codes)


class TextCodec(ColumnCodec):
    """Each feature says whether the text has a word of one hash. Words are what lies between spaces."""

    width = HASHED_WORDS

    def __init__(self, values: Series, kind: ColumnKind) -> None:
        from sklearn.feature_extraction.text import HashingVectorizer

        super().__init__(values, kind)
        self._hasher = HashingVectorizer(
            n_features=HASHED_WORDS,
            token_pattern=r"\S+",
            binary=True,
            norm=None,
            alternate_sign=False,
            dtype=np.float32,
        )
        self._texts = self._distinct.fillna("").astype(str).tolist()
        self._bags = self._hasher.transform(self._texts)

    def encode(self, values: Series) -> Array:
        return np.asarray(self._hasher.transform(values.fillna("").astype(str)).toarray())

    def decode(self, block: Array) -> Series:
        """The text with the most nearly these words, less those that are off, and with those that are on."""
        wanted = block > 0.5
        codes = np.concatenate([self._nearest(part) for part in batches_of(wanted, (len(self._texts),))])
        texts = self._cells(codes).to_numpy(object, copy=True)
        for row in np.flatnonzero((block != self._bags[codes].toarray()).any(axis=1)).tolist():
            texts[row] = self._edited(self._texts[codes[row]], wanted[row])
        return pd.Series(texts, dtype=self._dtype)

    def _nearest(self, bags: Array) -> Array:
        shared_words = self._bags @ bags.T.astype(np.float32)
        return np.asarray((np.diff(self._bags.indptr)[:, None] - 2 * shared_words).argmin(axis=0))

    def _edited(self, text: str, bag: Array) -> str:
        kept = [word for word in text.split() if bag[self._features_by_word[word]]]
        lacking = set(np.flatnonzero(bag).tolist()) - {self._features_by_word[word] for word in kept}
        added = [self._words_by_feature[each] for each in sorted(lacking) if each in self._words_by_feature]
        # A change too faint to turn a word on or off becomes the least that a text can show.
        return f"{text} " if kept + added == text.split() else " ".join(kept + added)

    @cached_property
    def _features_by_word(self) -> dict[str, int]:
        """The commonest word comes last."""
        words = pd.Series(self._texts).str.split().explode().dropna().value_counts(ascending=True).index
        return dict(zip(words, self._hasher.transform(words).indices.tolist(), strict=True))

    @cached_property
    def _words_by_feature(self) -> dict[int, str]:
        return {feature: word for word, feature in self._features_by_word.items()}
