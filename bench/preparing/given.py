"""The arguments of `bench.fit` that describe the rows, and the rows that are made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bench.api import Array, InputError, Preparation, Samples, as_labels
from bench.records.containers import as_numpy_rows
from bench.tables import Encoding, Notation
from bench.tables.encoding import Kind
from bench.tables.frames import column_names, declared_kinds, describe_fault, from_polars, owner_names
from bench.tables.names import numbered_by

PASS_SPARE = "Pass spare=(x, y), or a share of the rows to hold out, such as spare=0.2"


@dataclass(frozen=True, eq=False)
class PublicRows:
    x: Any
    y: Any


@dataclass(frozen=True)
class Texts:
    columns: Sequence[str]
    encoder: str | None
    device: str

    def fit_encoding(
        self,
        frame: pd.DataFrame,
        notation: Notation,
        levels_from: Array | slice = slice(None),
        fewest_of_a_level: int = 1,
    ) -> Encoding:
        encoding = Encoding.fit(
            frame,
            notation,
            describe_fault,
            text=self.columns,
            encoder=self.encoder,
            public=levels_from,
            fewest_of_a_level=fewest_of_a_level,
        )
        return replace(encoding, device=self.device)


@dataclass(frozen=True, eq=False)
class GivenRows:
    x: Any
    """Without its column of persons."""
    y: Any
    unit: Array | None
    """A number for each row's person."""
    public: PublicRows | None
    """The user's `spare=(x, y)`."""
    share: float | None
    """The user's `spare`, if it is a share of the rows to hold out."""
    classes: Array | None
    texts: Texts
    declared: Mapping[str, Kind]
    """The kinds of the columns whose type no record could change."""

    @classmethod
    def of(cls, x: Any, y: Any, *, persons: Any, spare: Any, classes: Any, texts: Texts) -> "GivenRows":
        x = as_numpy_rows(x)
        declared = declared_kinds(x)
        x, unit = _without_persons(from_polars(x), as_numpy_rows(persons))
        public = None
        share = None
        if isinstance(spare, tuple | list) and len(spare) == 2:
            public = PublicRows(*(from_polars(as_numpy_rows(part)) for part in spare))
        elif isinstance(spare, int | float) and 0 <= spare < 1:
            share = float(spare)
        elif spare is not None:
            raise InputError(f"spare is {repr(spare)[:60]}. {PASS_SPARE}")
        if texts.columns and (
            unknown := [name for name in texts.columns if name not in map(str, pd.DataFrame(x).columns)]
        ):
            raise InputError(f"text names {unknown[0]!r}, which is not a column of x")
        listed = None if classes is None else _listed_classes(as_numpy_rows(classes))
        return cls(x, from_polars(as_numpy_rows(y)), unit, public, share, listed, texts, declared)

    @property
    def units(self) -> int:
        """How many records or persons there are."""
        return len(self.x) if self.unit is None else int(self.unit.max()) + 1

    @property
    def is_table(self) -> bool:
        return np.ndim(self.x) <= 2


@dataclass(frozen=True, eq=False)
class PreparedRows:
    rows: Samples
    spare: Samples
    """The labels of both are positions in `classes`."""
    classes: Array
    encoding: Encoding | None
    preparation: Preparation = field(default_factory=Preparation)


def check_listed(classes: Array, labels: Array) -> None:
    unlisted = labels[numbered_by(classes, labels) < 0]
    if len(unlisted):
        raise InputError(f"the label {unlisted.tolist()[0]!r} is not among classes")


def _listed_classes(given: Any) -> Array:
    listed = np.asarray(given)
    if listed.ndim != 1 or len(listed) < 2 or len(set(listed.tolist())) < len(listed):
        raise InputError("classes must be a list of two or more different labels")
    return as_labels(listed, len(listed), "classes")


def _without_persons(x: Any, persons: Any) -> tuple[Any, Array | None]:
    if persons is None:
        return x, None
    if isinstance(persons, str):
        if persons not in (column_names(x) or ()):
            raise InputError(f"persons names {persons!r}, which is not a column of x")
        return x.drop(columns=persons), pd.factorize(owner_names(x[persons]))[0]
    if np.shape(persons) != (len(x),):
        raise InputError(f"persons must name a column of x, or give a value for each of its {len(x):,} rows")
    return x, pd.factorize(owner_names(persons))[0]
