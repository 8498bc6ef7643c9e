"""What the features of a row stand for, and how to change a row so that it stays valid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bench.api.errors import NotApplicable

if TYPE_CHECKING:
    from pandas import DataFrame

Array = NDArray[Any]
"""A NumPy array."""

Rows: TypeAlias = "Array | DataFrame"
"""What a target is asked about: features as in `Samples.x`, or cells as from `AttackContext.cells`."""

ColumnKind = Literal["number", "boolean", "date", "category", "text", "embedding"]

NO_CELLS = "it changes cells or words, and these records have no named columns or plain texts"

_ROWS_READ = 20_000
_FEWEST_WORDS = 32


@dataclass(frozen=True)
class Column:
    """One column of a table, and the features of `Samples.x` that were made from it."""

    name: str
    """The column's name among the cells."""
    kind: ColumnKind
    """A `number`, `boolean` or `date` has one feature, and a second that marks missing cells if it has any.
    A `category` has one for each common value. A `text` has one for each hashed word, and an `embedding` is
    a text as a sentence encoder sees it."""
    start: int
    """The position of its first feature."""
    stop: int
    """The position after its last feature."""


@dataclass(eq=False)
class Schema:
    """What each column of a table is. A plugin finds it in `ctx.spec.schema`.

    Examples
    --------
    ```py
    schema = Schema([Column("age", "number", 0, 1), Column("town", "category", 1, 3)])
    x = np.array([[30, 1, 0], [50, 0, 1]])
    schema.mixed(x, x[::-1], is_taken=np.array([[False, True]] * 2))  # [[30, 0, 1], [50, 1, 0]]
    ```
    """

    columns: Sequence[Column] = ()
    """In the order of their features. Images have none."""
    has_cells = False
    """Whether an attack can get the records' cells, by the need `cells`."""

    @classmethod
    def guess(cls, x: Array, names: Sequence[str] | None = None) -> "Schema":
        """Guess the columns of a bare array, whose true ones nobody has named.

        Parameters
        ----------
        x
            Images, or N×D features.
        names
            A name for each feature. By default, features go by their positions.

        Returns
        -------
        Schema
            Each run of 0/1 features of which no row has two is one category. A wide run of mostly empty
            features is a text, if the values there are equal within each row.
        """
        if x.ndim != 2:
            return Schema()
        return Schema(_guessed_columns(x, names or list(map(str, range(x.shape[1])))))

    @cached_property
    def parts(self) -> Array:
        """For each feature, the number of the part that it changes with: its column, or its own word."""
        starts_a_part = [
            feature == column.start or column.kind in ("text", "embedding")
            for column in self.columns
            for feature in range(column.start, column.stop)
        ]
        return np.cumsum(starts_a_part, dtype=np.int64) - 1

    @property
    def feature_names(self) -> list[str]:
        """For each feature, the name of its column."""
        return [column.name for column in self.columns for _ in range(column.start, column.stop)]

    @property
    def part_count(self) -> int:
        """How many parts of a row can change by themselves."""
        return int(self.parts.max(initial=-1)) + 1

    def measurements(self, x: Array, *, with_words: bool = False) -> Array:
        """Find the features that can change by a little, as an age can and a category cannot.

        Parameters
        ----------
        x
            Some rows. A feature that has only two values among them is no measurement.
        with_words
            Whether the weight of a word counts too.

        Returns
        -------
        Array
            A boolean for each feature.
        """
        is_amount = self._features_of("number", "date", "embedding", width=x.shape[1])
        if with_words:
            is_amount |= self._features_of("text", width=x.shape[1])
        has_a_third_value = ((x != x.min(axis=0)) & (x != x.max(axis=0))).any(axis=0)
        return np.asarray(is_amount & has_a_third_value)

    def scales(self, x: Array) -> Array:
        """Find what to divide each feature by, so that distances between rows make sense.

        Parameters
        ----------
        x
            Some rows.

        Returns
        -------
        Array
            Each feature's standard deviation, but 1 for words, for constants and for features of 0 and 1.
        """
        spread = x.std(axis=0, dtype=np.float64)
        is_unscaled = _are_flags(x) | self._features_of("text", width=x.shape[1]) | (spread == 0)
        return np.where(is_unscaled, 1, spread).astype(np.float32)

    def mixed(self, x: Array, others: Array, is_taken: Array) -> Array:
        """Make valid rows, each from two.

        Parameters
        ----------
        x
            The rows to change.
        others
            As many other rows.
        is_taken
            [rows, `part_count`] booleans, true where a part comes from `others`.

        Returns
        -------
        Array
            The changed rows.
        """
        rows = x.copy()
        width = len(self.parts)
        np.copyto(rows[:, :width], others[:, :width], where=is_taken.take(self.parts, axis=1))
        return rows

    def view(self, x: Array, share: float, rng: np.random.Generator) -> Array:
        """Make a valid copy of each row, with some cells or words from one other random row.

        Parameters
        ----------
        x
            The rows to change.
        share
            The chance that each part changes.
        rng
            The source of randomness.

        Returns
        -------
        Array
            The changed rows.
        """
        is_taken = rng.random((len(x), self.part_count), dtype=np.float32) < share
        return self.mixed(x, x[rng.permutation(len(x))], is_taken)

    def encode(self, cells: "DataFrame") -> Array:
        """Turn cells into features.

        Parameters
        ----------
        cells
            Rows as from `AttackContext.cells`, which may have been changed.

        Returns
        -------
        Array
            Their float32 features. Raises `NotApplicable` if the records have no cells.
        """
        raise NotApplicable(NO_CELLS)

    def decode(self, queries: Rows) -> Any:
        """Turn queries into the form that an audited model takes. The host does this for each changed one.

        Parameters
        ----------
        queries
            Features or cells.

        Returns
        -------
        Any
            Rows in the user's own container and types. Raises `NotApplicable` where none can be built.
        """
        raise NotApplicable("it sends changed queries, which cannot be built for this kind of input")

    def cells(self, rows: Any) -> "DataFrame":
        """Turn rows in their own form into cells. An attack calls `AttackContext.cells` instead.

        Parameters
        ----------
        rows
            As the user or the dataset gave them.

        Returns
        -------
        DataFrame
            It has the names of `columns`, and its rows are counted from 0.
        """
        raise NotApplicable(NO_CELLS)

    def _features_of(self, *kinds: ColumnKind, width: int) -> Array:
        is_of_kind = np.zeros(width, dtype=bool)
        for column in self.columns:
            is_of_kind[column.start : column.stop] = column.kind in kinds
        return is_of_kind


def _are_flags(x: Array) -> Array:
    return np.asarray(((x == 0) | (x == 1)).all(axis=0))


def _guessed_columns(x: Array, names: Sequence[str]) -> list[Column]:
    is_flag = _are_flags(x)
    x = x[:: 1 + len(x) // _ROWS_READ]
    text = _bag_of_words(x, is_flag, names)
    if text:
        is_flag[text.start : text.stop] = False
    is_on = np.ascontiguousarray((x != 0).T)
    stops = [_end_of_category(is_on, is_flag, start) for start in range(len(names))]
    is_complete = [is_on[start:stop].any(axis=0).all() for start, stop in enumerate(stops)]
    columns: list[Column] = []
    start = 0
    while start < len(names):
        stop = stops[start]
        if text and start == text.start:
            columns.append(text)
        elif is_flag[start]:
            if not is_complete[start]:
                # A rare flag may never meet the first level of the next category, and is still no part of it.
                stop = next((other for other in range(start + 1, stop) if is_complete[other]), stop)
            columns.append(Column(names[start], "category", start, stop))
        else:
            if _marks_its_gaps(x, is_flag, start) and not is_complete[start + 1]:
                stop += 1
            columns.append(Column(names[start], "number", start, stop))
        start = columns[-1].stop
    return columns


def _bag_of_words(x: Array, is_flag: Array, names: Sequence[str]) -> Column | None:
    """The longest run of mostly empty features, if each row's values there are equal."""
    is_empty = x == 0
    may_be_a_word = (x >= 0).all(axis=0) & (is_empty.mean(axis=0) > 0.1) & (~is_flag | is_empty.all(axis=0))
    runs = np.split(np.arange(x.shape[1]), np.flatnonzero(np.diff(may_be_a_word)) + 1)
    run = max(runs, key=lambda features: len(features) * may_be_a_word[features[0]])
    words = x[:, run]
    if len(run) < _FEWEST_WORDS or not may_be_a_word[run[0]] or not words.any():
        return None
    has_equal_values = np.allclose(words, (words != 0) * words.max(axis=1, keepdims=True), rtol=1e-4)
    return Column(names[run[0]], "text", int(run[0]), int(run[-1]) + 1) if has_equal_values else None


def _end_of_category(is_on: Array, is_flag: Array, start: int) -> int:
    """Where the run of 0/1 features ends, of which no row has two."""
    end = start + 1
    has_a_level = is_on[start].copy()
    while is_flag[start] and end < len(is_on) and is_flag[end] and not (has_a_level & is_on[end]).any():
        has_a_level |= is_on[end]
        end += 1
    return end


def _marks_its_gaps(x: Array, is_flag: Array, feature: int) -> bool:
    """Whether the next feature is a flag, under which this one always has the same value."""
    if feature + 1 == x.shape[1] or not is_flag[feature + 1]:
        return False
    filled = x[x[:, feature + 1] == 1, feature]
    return len(filled) > 0 and bool(np.ptp(filled) == 0)
