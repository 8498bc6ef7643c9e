"""The one type that holds rows, for a suite and for an audit."""

import io
import math
import threading
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache, cachedmethod
from xxhash import xxh3_64_intdigest, xxh3_128_intdigest

from bench.api import Array, Column, Samples, Schema, Spec, State
from bench.api.data import Signal
from bench.records.containers import subset, taken
from bench.seeds import stream
from bench.tables.encoding import EncodedSchema, Encoding
from bench.tables.frames import storable

_VALUES_AT_ONCE = 1 << 22
_LOCK = threading.Lock()


@dataclass(frozen=True, eq=False)
class Names:
    """What the owner calls the classes, rows, groups and features. Its arrays go by `Records.number`."""

    classes: list[str] = field(default_factory=list)
    """Empty if the records have no classes."""
    ids: Array | None = None
    persons: Array | None = None
    """Whose each row is. None if the data has no persons."""
    groups: dict[str, Array] = field(default_factory=dict)
    features: list[str] | None = None


@dataclass(frozen=True, eq=False)
class Records:
    """Rows in their own form, beside the form in which plugins see them. A `Split` holds positions here."""

    x: Array
    y: Array
    """`x` and `y` are as in `Samples`."""
    spec: Spec
    number: Array
    """Each row's number in the dataset, or among the user's members and non-members."""
    unit: Array | None = None
    groups: Array | None = None
    """`unit` and `groups` are as in `Samples`."""
    given_x: Any = None
    """The rows as the user's model takes them, or as a dataset's file has them. None if that is just `x`."""
    given_y: Any = None
    """The true answers, as the user gave them."""
    names: Names = field(default_factory=Names)

    @classmethod
    def of_samples(
        cls, rows: Samples, classes: int, schema: Schema | None = None, given_x: Any = None
    ) -> "Records":
        """Without a schema they are a bare array, whose columns are guessed."""
        spec = Spec(rows.x.shape[1:], classes, schema=schema or Schema.guess(rows.x))
        return cls(rows.x, rows.y, spec, np.arange(len(rows)), rows.unit, rows.groups, given_x)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, positions: Array) -> "Records":
        rows = self.samples(positions)
        return replace(
            self,
            x=rows.x,
            y=rows.y,
            number=self.number[positions],
            unit=rows.unit,
            groups=rows.groups,
            given_x=subset(self.given_x, positions),
            given_y=subset(self.given_y, positions),
        )

    @property
    def features(self) -> Array:
        """`x`, without any features that only tell records apart."""
        return self.x if self.spec.is_image else self.x[:, : len(self.spec.schema.parts)]

    def samples(self, positions: Array) -> Samples:
        """These records as a plugin gets them."""
        return Samples(self.x, self.y, self.unit, self.groups, self.keys)[positions]

    def given_rows(self, positions: Array) -> Any:
        return taken(self.given_x, positions)

    def truths_as_given(self, positions: Array) -> Any:
        return taken(self.given_y, positions)

    def with_truths(self, y: Array, signal: Signal, classes: Sequence[str] = ()) -> "Records":
        """Once the model has shown its task. Without `classes`, `y` only says which records are alike."""
        spec = replace(self.spec, classes=len(classes) or int(y.max()) + 1, signal=signal)
        return replace(self, y=y, spec=spec, names=replace(self.names, classes=list(classes)))

    def with_names(self, names: Names) -> "Records":
        numbers = [np.unique(values.astype(str), return_inverse=True)[1] for values in names.groups.values()]
        # The groups are numbered by name, which tells of no row.
        return replace(self, names=names, groups=np.column_stack(numbers)[self.number] if numbers else None)

    @cached_property
    def keys(self) -> Array:
        """Each record's `Samples.answer_key`. They are in a random order, since a position tells the side."""
        return stream("answer keys").permutation(len(self))

    def positions_of_keys(self, rows: Samples) -> Array:
        """The record that each of a plugin's rows stands for, however its `x` was changed."""
        if rows.answer_key is None:
            raise ValueError(
                "these rows have lost their answer_key; change a query with dataclasses.replace(rows, x=...)"
            )
        return np.asarray(self._position_of_key[rows.answer_key])

    @cached_property
    def fingerprints(self) -> Array:
        return fingerprints_of(self.x)

    # A model and each of its references get the same queries.
    @cachedmethod(
        lambda self: self._found_lately, key=lambda _, x: fingerprint_of_all(x), lock=lambda _: _LOCK
    )
    def positions_of(self, x: Array) -> Array:
        """The first record that each query equals, or -1 for a changed query."""
        found = self._first_positions.index.get_indexer(pd.Index(fingerprints_of(x)))
        return np.where(found < 0, -1, self._first_positions.to_numpy()[found])

    @cached_property
    def _found_lately(self) -> LRUCache[int, Array]:
        return LRUCache(_VALUES_AT_ONCE, len)

    @cached_property
    def _position_of_key(self) -> Array:
        return np.argsort(self.keys)

    @cached_property
    def _first_positions(self) -> "pd.Series[int]":
        distinct, first_position = np.unique(self.fingerprints, return_index=True)
        return pd.Series(first_position, distinct)

    def as_state(self) -> State:
        """What a worker needs of a dataset's records, for the cache. It gets no names."""
        schema = self.spec.schema
        state: State = {name: getattr(self, name) for name in ("x", "y", "number", "unit", "groups")}
        state |= {"classes": self.spec.classes, "columns": list(map(asdict, schema.columns))}
        if self.given_x is not None and isinstance(schema, EncodedSchema):
            cells = storable(self.given_x).to_parquet(index=False)
            state |= {"cells": np.frombuffer(cells, np.uint8), "encoding": schema.encoding.as_json()}
        return state

    @classmethod
    def from_state(cls, state: State) -> "Records":
        schema = Schema([Column(**column) for column in state["columns"]])
        cells = None
        if "cells" in state:
            schema = EncodedSchema(Encoding.from_json(state["encoding"]), schema.columns)
            cells = pd.read_parquet(io.BytesIO(state["cells"].tobytes()))
        spec = Spec(state["x"].shape[1:], state["classes"], schema=schema)
        return cls(state["x"], state["y"], spec, state["number"], state["unit"], state["groups"], cells)


def fingerprints_of(rows: Array) -> Array:
    """A number for each row, which is equal for equal rows. This is the host's one rule of equality."""
    fingerprints: list[int] = []
    for batch in batches_of(rows, rows.shape[1:]):
        if batch.dtype.kind == "f":
            batch = batch + 0.0  # -0.0 and 0.0 are one value
        flat = np.ascontiguousarray(batch).reshape(len(batch), -1)
        fingerprints += map(xxh3_64_intdigest, flat.view(f"V{flat[0].nbytes}").ravel().tolist())
    return np.array(fingerprints, dtype=np.uint64).view(np.int64)


def fingerprint_of_all(rows: Array | None) -> int:
    """A quick key under which to remember what was made from these rows."""
    if rows is None:
        return 0
    return xxh3_128_intdigest(np.ascontiguousarray(rows).data) ^ hash((rows.shape, rows.dtype))


def batches_of(rows: Array, shape: tuple[int, ...]) -> list[Array]:
    """Parts of these rows or positions, each small enough to copy if a record has this shape."""
    step = max(1, _VALUES_AT_ONCE // math.prod(shape))
    return [rows[start : start + step] for start in range(0, len(rows), step)]
