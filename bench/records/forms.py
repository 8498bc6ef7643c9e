"""Which form a user's rows have: images, a table or texts, or rows that can only be told apart.

In each form, two records are equal in `x` only if the user's rows are. So a query that equals a record can
reach the model as the user's very own row, however much `x` has rounded it.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bench.api import Array, Samples, Schema
from bench.records.containers import as_array, taken
from bench.records.images import ImageSchema, look_like_images
from bench.records.records import Names, Records, fingerprints_of
from bench.records.tables import TableSchema, as_frame
from bench.seeds import stream

_MOST_SPARSE_CELLS = 1 << 25
_COMPONENTS = 48


def records_of_rows(rows: Any) -> Records:
    """For a model that can be asked about changed rows. The records have no answers yet."""
    if sparse.issparse(rows) and np.prod(rows.shape) > _MOST_SPARSE_CELLS:
        return _summarised(rows)
    if isinstance(rows, list) and not _have_one_shape(rows):
        return _summarised(rows)
    if look_like_images(as_array(taken(rows, np.arange(1)))):
        images = ImageSchema(rows)
        if (pixels := images.pixels(rows)) is not None:
            return _without_truths(pixels, images, rows)
    table = TableSchema(rows)
    features = table.encode(as_frame(rows))
    names = Names(features=table.feature_names)
    if not table.has_cells:  # a bare array, of which several columns may be one category
        table.columns = Schema.guess(features, names.features).columns
    return replace(_without_truths(_kept_distinct(features, table.row_identities), table, rows), names=names)


def records_without_features(identities: Array, schema: Schema, rows: Any = None) -> Records:
    """For rows that have no features, as in a file of answers. Equal rows have equal `identities`.

    Their `x` only says which record a query is: a shuffled number, and a random check that any change breaks.
    """
    codes, distinct = pd.factorize(identities)
    rng = stream("record keys")
    keys = np.column_stack([rng.permutation(len(distinct)), rng.random(len(distinct))])
    return _without_truths(keys[codes].astype(np.float32), schema, rows)


def _without_truths(x: Array, schema: Schema, rows: Any) -> Records:
    return Records.of_samples(Samples(x, np.zeros(len(x), dtype=np.int64)), 1, schema, rows)


def _have_one_shape(rows: list[Any]) -> bool:
    if isinstance(rows[0], str | dict):
        return True
    try:
        return len({tuple(np.shape(row)) for row in rows}) == 1
    except ValueError:  # a row's own parts are of unequal shapes
        return False


def _kept_distinct(features: Array, identities: Array) -> Array:
    """The features, with one more that is in no column if different rows would otherwise be equal."""
    pairs = pd.DataFrame({"features": fingerprints_of(features), "identity": identities})
    distinct = pairs.drop_duplicates()
    if distinct["features"].is_unique:
        return features
    # Numbered in a random order, since the members come first.
    distinct = distinct.iloc[stream("told apart").permutation(len(distinct))]
    distinct = distinct.assign(variant=distinct.groupby("features").cumcount())
    variant = pairs.merge(distinct, how="left")["variant"].to_numpy(np.float32)
    return np.column_stack([features, variant])


def _summarised(rows: Any) -> Records:
    """A very wide sparse matrix, or rows of unequal shapes. No changed query can be built for them."""
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction import FeatureHasher

    if sparse.issparse(rows):
        matrix = rows
        starts = rows.indptr[1:-1]
        contents = zip(np.split(rows.indices, starts), np.split(rows.data, starts), strict=True)
        identities = [hash(columns.tobytes() + values.tobytes()) for columns, values in contents]
    else:
        items = [[repr(item) for item in np.ravel(np.asarray(row, dtype=object))] for row in rows]
        matrix = FeatureHasher(1 << 12, input_type="string").transform(items)
        identities = [hash(tuple(row)) for row in items]
    components = min(_COMPONENTS, matrix.shape[1] - 1)
    summary = np.nan_to_num(TruncatedSVD(components, random_state=0).fit_transform(matrix)).astype(np.float32)
    return _without_truths(_kept_distinct(summary, np.array(identities)), Schema.guess(summary), rows)
