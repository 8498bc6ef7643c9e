"""The columns of a user's table as features, and changed features as cells of the same type.

An audit needs the way back to the user's cells. `tables/encoding.py` is for training instead: it cleans cells
as they were typed, is stored with a defense, and cannot be reversed.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bench.api import Array
from bench.api.schema import ColumnKind
from bench.records.records import batches_of
from bench.tables.encoding import MOST_LEVELS
from bench.tables.text import HASHED_WORDS

Series: TypeAlias = "pd.Series[Any]"


class Codec(ABC):
    """Of one column, or of several neighbours of one type.

    Decoded cells are copies of the table's own wherever they can be, which keeps their exact type.
    """

    kind: ColumnKind
    widths: Sequence[int]
    """How many features each of its columns has."""

    @abstractmethod
    def identities(self) -> Array:
        """A number for each of the table's rows, which is equal only where these cells are."""

    @abstractmethod
    def encode(self, cells: pd.DataFrame) -> Array:
        """[rows, features]."""

    @abstractmethod
    def decode(self, block: Array) -> pd.DataFrame:
        """The cells for each row of such features."""


def codec_of_strings(values: Series, *, is_alone: bool) -> Codec:
    """The model reads the cells as they are, so strings stay strings even where they spell numbers."""
    sample = values.dropna().sample(min(500, values.count()), random_state=0)
    if not all(isinstance(cell, str) for cell in sample):
        return CategoryCodec(values)
    is_varied = sample.nunique() > min(len(sample) / 2, MOST_LEVELS)
    is_prose = is_varied and (is_alone or sample.astype(str).str.count(" ").mean() >= 2)
    return TextCodec(values) if is_prose else CategoryCodec(values)


class _LevelsCodec(Codec):
    """Of one column, whose distinct values are numbered."""

    def __init__(self, values: Series) -> None:
        self._dtype = values.dtype
        # Sorted, so that a value's number says nothing of where it first occurs.
        self._codes: Array = pd.factorize(self._comparable(values), sort=True, use_na_sentinel=False)[0]
        self._distinct = values.iloc[np.unique(self._codes, return_index=True)[1]]

    def identities(self) -> Array:
        return self._codes

    def _comparable(self, values: Series) -> Series:
        return values.astype(object).map(repr) if pd.api.types.is_object_dtype(self._dtype) else values

    def _cells(self, codes: Array) -> pd.DataFrame:
        return self._distinct.iloc[codes].reset_index(drop=True).to_frame()


class CategoryCodec(_LevelsCodec):
    """One feature for each of the commonest values. If there are others, a last one numbers them from 1."""

    kind = "category"

    def __init__(self, values: Series) -> None:
        super().__init__(values)
        counts = np.bincount(self._codes)
        commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        if len(counts) > MOST_LEVELS:  # an indicator of one row would be that row's name
            commonest = commonest[counts[commonest] > 1]
        self._common = np.sort(commonest)
        self._rare = np.setdiff1d(np.arange(len(counts)), self._common)
        self.widths = [len(self._common) + (1 if len(self._rare) else 0)]

    def encode(self, cells: pd.DataFrame) -> Array:
        values = cells.iloc[:, 0]
        codes = pd.Index(self._comparable(self._distinct)).get_indexer(pd.Index(self._comparable(values)))
        rare_number = pd.Index(self._rare).get_indexer(pd.Index(codes)) + 1
        block = np.column_stack([codes[:, None] == self._common, rare_number.astype(np.float32)])
        return block[:, : self.widths[0]]

    def decode(self, block: Array) -> pd.DataFrame:
        indicators = block[:, : len(self._common)]
        if not len(self._rare):
            return self._cells(self._common[indicators.argmax(axis=1)])
        codes = self._rare[np.rint(block[:, -1]).clip(1, len(self._rare)).astype(int) - 1]
        is_common = indicators.max(axis=1, initial=0) > 0.5
        if is_common.any():
            codes[is_common] = self._common[indicators[is_common].argmax(axis=1)]
        return self._cells(codes)


class TextCodec(_LevelsCodec):
    """Each feature says whether the text has a word of one hash. Words are what lies between spaces."""

    kind = "text"
    widths = (HASHED_WORDS,)

    def __init__(self, values: Series) -> None:
        from sklearn.feature_extraction.text import HashingVectorizer

        super().__init__(values)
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
        self._word_counts = np.diff(self._bags.indptr).astype(np.int16)

    def encode(self, cells: pd.DataFrame) -> Array:
        return np.asarray(self._hasher.transform(cells.iloc[:, 0].fillna("").astype(str)).toarray())

    def decode(self, block: Array) -> pd.DataFrame:
        """The text with the most nearly these words, less those that are off, and with those that are on."""
        wanted = block > 0.5
        codes = np.concatenate([self._nearest(part) for part in batches_of(wanted, (len(self._texts),))])
        texts = self._distinct.iloc[codes].to_numpy(object, copy=True)
        for row in np.flatnonzero((block != self._bags[codes].toarray()).any(axis=1)).tolist():
            texts[row] = self._edited(self._texts[codes[row]], wanted[row])
        return pd.Series(texts, dtype=self._dtype).to_frame()

    def _nearest(self, bags: Array) -> Array:
        from scipy.sparse import csr_array

        shared_words = csr_array(bags, dtype=np.int16) @ self._texts_by_feature
        return np.asarray((self._word_counts - shared_words - shared_words).argmin(axis=1))

    @cached_property
    def _texts_by_feature(self) -> Array:
        return np.asarray(self._bags.astype(np.int16).T.toarray(order="C"))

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
