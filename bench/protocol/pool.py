"""A dataset's rows, checked and pooled."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bench.api import Array, Data, InputError, Samples, Schema
from bench.records import Names, Records
from bench.seeds import digest

_MOST_PERSONS_LINKED = 10


@dataclass(frozen=True, eq=False)
class Pool:
    records: Records
    """The training part, then the test part."""
    first_test: int | None
    representative: Array
    """For each record, the first of its person or its input, whose side it takes."""
    digest: str

    @property
    def distinct(self) -> Array:
        """The records that can be drawn. No copy of one then lands on the other side."""
        return np.flatnonzero(self.representative == np.arange(len(self.records)))

    @classmethod
    def of(cls, data: Data) -> "Pool":
        if not isinstance(data, Data):
            raise InputError(f"the dataset must return bench.api.Data, not {type(data).__name__}")
        rows = data.train if data.test is None else data.train + data.test
        _check_rows(rows.x, rows.y)
        rows = replace(rows, y=rows.y.astype(np.int64))
        classes = int(rows.y.max()) + 1
        names = _checked_names(data, rows, classes)
        schema = data.schema or Schema.guess(rows.x, names.features)
        _check_schema(schema, data, rows)
        records = Records.of_samples(Samples(rows.x, rows.y), classes, schema, data.cells)

        unit = pd.factorize(records.fingerprints)[0]
        if names.persons is not None:
            unit = _linked_persons(pd.factorize(names.persons, use_na_sentinel=False)[0], unit)
        _, first, inverse = np.unique(unit, return_index=True, return_inverse=True)
        representative = first[inverse]
        first_test = None if data.test is None else len(data.train)
        content = [rows.x, rows.y, first_test]
        if names.persons is not None:  # otherwise the representatives follow from x
            content.append(representative)
            records = replace(records, unit=representative)
        return cls(records.with_names(names), first_test, representative, digest(*content))


def _check_rows(x: Array, y: Array) -> None:
    if (x.ndim, x.dtype.name) not in ((4, "uint8"), (2, "float32")):
        raise InputError(f"inputs must be uint8 N×H×W×C or float32 N×D, not {x.dtype} {x.shape}")
    if x.ndim == 2 and not np.isfinite(x).all():
        raise InputError("the inputs hold NaN or infinity")
    if y.dtype.kind not in "iu" or y.shape != x.shape[:1] or (y < 0).any():
        raise InputError("labels must be one whole number from 0 for each row")
    if len(np.unique(y)) < 2:
        raise InputError("the data has fewer than two classes")


def _check_schema(schema: Schema, data: Data, rows: Samples) -> None:
    features = [feature for column in schema.columns for feature in range(column.start, column.stop)]
    if features != list(range(rows.x.shape[1] if rows.x.ndim == 2 else 0)):
        raise InputError("the schema's columns must cover each feature of a table once, and in order")
    if schema.has_cells and (data.cells is None or len(data.cells) != len(rows)):
        raise InputError(f"with an encoding's schema, cells must be the table of all {len(rows):,} rows")


def _checked_names(data: Data, rows: Samples, class_count: int) -> Names:
    classes = list(map(str, range(class_count) if data.classes is None else data.classes))
    if len(set(classes)) < max(len(classes), class_count):
        raise InputError(f"classes must give a different name to each of the {class_count} classes")
    for name, values in ({"ids": data.ids, "persons": data.persons} | dict(data.groups)).items():
        if values is not None and np.shape(values) != (len(rows),):
            raise InputError(f"{name} must have one value for each of the {len(rows):,} rows")
    if data.columns is not None and (len(data.columns),) != rows.x.shape[1:]:
        raise InputError("columns must give one name to each feature of a table")
    return Names(
        classes,
        ids=None if data.ids is None else np.asarray(data.ids),
        persons=rows.unit if data.persons is None else np.asarray(data.persons),
        groups={name: np.asarray(values) for name, values in data.groups.items()},
        features=None if data.columns is None else list(map(str, data.columns)),
    )


def _linked_persons(person: Array, content: Array) -> Array:
    """Persons who share an input may be one person entered twice, so they become one unit.

    An input that many persons have links nobody, and nor does a chain through many: those are strangers.
    """
    from scipy.sparse import coo_array, csgraph

    def persons_with_the_same(key: Array) -> Array:
        return np.asarray(pd.Series(person).groupby(key).transform("nunique"))

    rows = len(person)
    is_a_link = persons_with_the_same(content) <= _MOST_PERSONS_LINKED
    ends = (person[is_a_link], rows + content[is_a_link])
    links = coo_array((np.ones(is_a_link.sum(), dtype=bool), ends), shape=(2 * rows, 2 * rows))
    linked = csgraph.connected_components(links, directed=False)[1][person]
    return np.where(persons_with_the_same(linked) <= _MOST_PERSONS_LINKED, rows + linked, person)
