"""Rows of data, as plugins exchange them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bench.api.schema import Array, Schema

if TYPE_CHECKING:
    from pandas import DataFrame

Signal = Literal["log-odds", "loss", "error"]

State = dict[str, Any]
"""What fitting produced: arrays, networks, scikit-learn estimators and JSON values, in dicts and lists."""


@dataclass(frozen=True, eq=False)
class Samples:
    """Inputs and labels. Images are uint8, N×H×W×C; tables are float32, N×D; labels count from 0."""

    x: Array
    """The inputs. `Spec.schema` says what the features of a table stand for."""
    y: Array
    """The classes. For a model without classes, the band that each true answer lies in."""
    unit: Array | None = None
    """Whose each row is, as a number that a person's rows share. None if the data has no persons."""
    groups: Array | None = None
    """[N, kinds of group]: the number of each row's value of each kind, such as its sex, if there are any."""
    answer_key: Array | None = None
    """An opaque number for each row, which tells no side. By it the host finds the row's own cells and, for
    a model without classes, its true answer."""

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array | slice) -> "Samples":
        def part(values: Array | None) -> Array | None:
            return None if values is None else values[rows]

        return Samples(self.x[rows], self.y[rows], part(self.unit), part(self.groups), part(self.answer_key))

    def __add__(self, other: "Samples") -> "Samples":
        def joined(first: Array | None, second: Array | None) -> Array | None:
            return None if first is None or second is None else np.concatenate([first, second])

        return Samples(
            np.concatenate([self.x, other.x]),
            np.concatenate([self.y, other.y]),
            _joined_units(self, other),
            joined(self.groups, other.groups),
            joined(self.answer_key, other.answer_key),
        )

    def unit_numbers(self) -> Array:
        """Each row's person, counted from 0 with no gaps. Without persons, each row is a unit of its own."""
        if self.unit is None:
            return np.arange(len(self))
        return np.asarray(np.unique(self.unit, return_inverse=True)[1])


def _joined_units(first: Samples, second: Samples) -> Array | None:
    """Where only one part has units, each row of the other gets a new one."""
    known = [part.unit for part in (first, second) if part.unit is not None]
    if not known:
        return None
    unused = known[0].max(initial=0) + 1
    units = [unused + np.arange(len(part)) if part.unit is None else part.unit for part in (first, second)]
    return np.concatenate(units)


@dataclass(frozen=True, eq=False)
class Data:
    """A whole dataset."""

    train: Samples
    """All the rows, or the official training part."""
    test: Samples | None = None
    """The official test part, if there is one."""
    classes: Sequence[str] | None = None
    """The name of each class, for reports."""
    ids: Array | None = None
    """The owner's name for each row, through the training part and then the test part."""
    groups: Mapping[str, Array] = field(default_factory=dict)
    """Such as `sex`, with a value for each row. Leaks are also looked for within each value."""
    columns: Sequence[str] | None = None
    """The name of each feature of a table."""
    persons: Array | None = None
    """Whose each row is, if `Samples.unit` does not say. The verdict is then about persons."""
    reading: Mapping[str, str] = field(default_factory=dict)
    """What was made of each column of a file, for `bench plan` and the report."""
    outside_data: str = ""
    """The pretrained model that made the features, if any."""
    schema: Schema | None = None
    """What the features of a table stand for. Without it they are guessed from their values."""
    cells: "DataFrame | None" = None
    """The table itself, if `schema` comes from `Encoding.schema`. Attacks can then change its cells."""
    remarks: Sequence[str] = ()
    """Sentences to show under the results, such as that a column was left out."""


@dataclass(frozen=True)
class Spec:
    """What one record looks like, and the number of classes."""

    shape: tuple[int, ...]
    """(H, W, C) or (D,)."""
    classes: int
    """How many there are."""
    signal: Signal = "log-odds"
    """What `Target.signal` is made from. An `error` is the size of a regressor's."""
    schema: Schema = field(default_factory=Schema, compare=False, repr=False)
    """What each column of a table is."""

    @property
    def is_image(self) -> bool:
        """Whether a record is an image, and not a row of a table."""
        return len(self.shape) == 3

    def as_queries(self, x: Array) -> Array:
        """Bring queries to the dataset's type, as a service would.

        Parameters
        ----------
        x
            A batch of records of this shape.

        Returns
        -------
        Array
            A copy: images rounded and clipped to uint8, or a float32 table.
        """
        x = np.asarray(x)
        if x.shape[1:] != self.shape:
            raise ValueError(f"queries must have shape (N, {', '.join(map(str, self.shape))}), not {x.shape}")
        if x.dtype.kind == "f" and not np.isfinite(x).all():
            raise ValueError("a query holds NaN or infinity")
        if not self.is_image:
            return x.astype(np.float32, order="C")
        if x.dtype != np.uint8:
            x = np.rint(x).clip(0, 255)
        return x.astype(np.uint8, order="C")
