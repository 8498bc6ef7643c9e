"""A user's table or texts as float32 features, and back."""

import sys
import threading
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache, cachedmethod

from bench.api import Array, Column, Rows, Schema
from bench.records.columns import CategoryCodec, Codec, codec_of_strings
from bench.records.containers import as_array, in_container_of, taken, with_categories_of
from bench.records.numbers import NumberCodec
from bench.records.records import batches_of, fingerprint_of_all, fingerprints_of
from bench.tables.cells import declared_kind
from bench.tables.encoding import check_size
from bench.tables.frames import from_polars, is_polars, named

_CELLS_REMEMBERED = 1 << 24


class TableSchema(Schema):
    """The model gets every query in the container of the user's rows, with their columns and categories.

    Changed features come back in each column's own type. Changed cells keep the type that the attack gave.
    """

    def __init__(self, rows: Any) -> None:
        frame = as_frame(rows)
        self._example = named(frame[:1], None, "x")
        self._in_own_container = _container_maker(rows, frame.columns)
        self._codecs = list(_codecs_of(frame))
        widths = [width for codec in self._codecs for width in codec.widths]
        kinds = [codec.kind for codec in self._codecs for _ in codec.widths]
        stops = np.cumsum(widths).tolist()
        check_size(len(frame), stops[-1])
        self._decoded_lately = LRUCache[int, pd.DataFrame](_CELLS_REMEMBERED, lambda cells: cells.size)
        self._lock = threading.Lock()
        self.has_cells = isinstance(rows, pd.DataFrame) or not isinstance(frame.columns, pd.RangeIndex)
        self.has_cells |= not {"category", "text"}.isdisjoint(kinds)
        super().__init__(
            [
                Column(name, kind, stop - width, stop)
                for name, kind, width, stop in zip(self._example.columns, kinds, widths, stops, strict=True)
            ]
        )

    @property
    def row_identities(self) -> Array:
        """A number for each of the user's rows, which is equal only where all their cells are."""
        return fingerprints_of(np.column_stack([codec.identities() for codec in self._codecs]))

    def cells(self, rows: Any) -> pd.DataFrame:
        return named(as_frame(rows), None, "x").reindex(columns=self._example.columns)

    def encode(self, cells: pd.DataFrame) -> Array:
        cells = named(cells, list(self._example.columns), "the query")
        stops = np.cumsum([len(codec.widths) for codec in self._codecs])
        blocks = [
            codec.encode(cells.iloc[:, stop - len(codec.widths) : stop])
            for codec, stop in zip(self._codecs, stops, strict=True)
        ]
        return np.hstack(blocks, dtype=np.float32)

    def decode(self, queries: Rows) -> Any:
        if isinstance(queries, pd.DataFrame):
            cells = named(queries, list(self._example.columns), "the query")
            for name in self._example.select_dtypes("category"):
                cells[name] = with_categories_of(self._example[name], cells[name])
            return self._in_own_container(cells.copy())
        return self._in_own_container(self._decoded(queries).copy())

    # The model and each of its references get the same queries, one after another.
    @cachedmethod(
        lambda self: self._decoded_lately,
        key=lambda _, features: fingerprint_of_all(features),
        lock=lambda self: self._lock,
    )
    def _decoded(self, features: Array) -> pd.DataFrame:
        stops = np.cumsum([sum(codec.widths) for codec in self._codecs])
        blocks = np.split(features, stops, axis=1)[:-1]  # the rest only tells records apart
        columns = [codec.decode(block) for codec, block in zip(self._codecs, blocks, strict=True)]
        return pd.concat(columns, axis=1, ignore_index=True).copy()  # the copy joins its blocks


def _codecs_of(frame: pd.DataFrame) -> Iterator[Codec]:
    dtypes = frame.dtypes.tolist()

    def shared_type(position: int) -> object:
        dtype = dtypes[position]
        return dtype.str if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else position

    for _, neighbours in groupby(range(len(dtypes)), shared_type):
        for positions in batches_of(np.array(list(neighbours)), (len(frame),)):
            cells = frame.iloc[:, positions[0] : positions[-1] + 1]
            values = cells.iloc[:, 0]
            kind = "date" if values.dtype.kind == "m" else declared_kind(values)
            if kind is None:
                yield codec_of_strings(values, is_alone=len(dtypes) == 1)
            elif kind == "category":
                yield CategoryCodec(values)
            else:
                yield NumberCodec(cells, kind)


def as_frame(rows: Any) -> pd.DataFrame:
    """Rows of one value each make the column `text`. Raises `ValueError` for rows of unequal shapes."""
    rows = from_polars(rows)
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, pd.Series):
        return rows.to_frame("text")
    if isinstance(rows, list) and isinstance(rows[0], dict):
        return pd.DataFrame(rows)
    array = _as_cells(rows)
    frame = pd.DataFrame(array.reshape(len(array), -1)).infer_objects()
    return frame.set_axis(["text"], axis=1) if array.ndim == 1 else frame


def _as_cells(rows: Any) -> Array:
    """Text of a fixed width would cut a changed text short, and make text of the numbers beside it."""
    if isinstance(rows, list) and isinstance(rows[0], str):
        return np.array(rows, dtype=object)
    array = as_array(rows)
    return np.array(rows, dtype=object) if array.dtype.kind in "SU" else array


def _container_maker(rows: Any, names: "pd.Index[Any]") -> Callable[[pd.DataFrame], Any]:
    """The inverse of `as_frame`, for rows like these."""
    example = taken(rows, np.arange(1))
    if is_polars(example):
        from_pandas = sys.modules["polars"].from_pandas
        if hasattr(example, "columns"):
            return lambda frame: from_pandas(frame.set_axis(names, axis=1)).cast(example.schema)
        return lambda frame: from_pandas(frame.iloc[:, 0]).cast(example.dtype).alias(example.name)
    if isinstance(example, pd.DataFrame):
        return lambda frame: frame.set_axis(names, axis=1)
    if isinstance(example, pd.Series):
        return lambda frame: frame.set_axis([example.name], axis=1).iloc[:, 0]
    if isinstance(example, list) and isinstance(example[0], dict):
        written_gaps = {key: cell for row in rows for key, cell in row.items() if _is_gap(cell)}
        return lambda frame: _as_dicts(frame.set_axis(names, axis=1), written_gaps)
    array = _as_cells(example)
    dtype = None if isinstance(example, list) and array.dtype != object else array.dtype
    return lambda frame: in_container_of(
        example, frame.to_numpy(dtype, copy=True).reshape(-1, *array.shape[1:])
    )


def _as_dicts(frame: pd.DataFrame, written_gaps: dict[Any, Any]) -> list[dict[Any, Any]]:
    """A gap is None or NaN where the user writes it so under that key. Otherwise the key is left out."""
    return [
        {
            key: written_gaps[key] if _is_gap(cell) else cell
            for key, cell in row.items()
            if key in written_gaps or not _is_gap(cell)
        }
        for row in frame.to_dict("records")
    ]


def _is_gap(cell: Any) -> bool:
    return pd.isna(cell) is True  # for a list, it gives an array
