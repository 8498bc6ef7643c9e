"""A user's DataFrame: its columns matched by name, and encoded."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from bench.api import InputError
from bench.tables.cells import ColumnError
from bench.tables.encoding import Encoding, Kind

_KINDS_OF_POLARS: dict[str, Kind] = {
    "Boolean": "boolean",
    "Date": "date",
    "Datetime": "date",
    "Categorical": "category",
    "Enum": "category",
}


def is_polars(x: Any) -> bool:
    """Without importing polars: whoever made a frame has done that."""
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(x, polars.DataFrame | polars.Series)


def from_polars(x: Any) -> Any:
    """A polars frame or series as a pandas one. Anything else stays as it is."""
    if not is_polars(x):
        return x
    converted = x.to_pandas()
    if not isinstance(converted, pd.DataFrame):
        return converted
    # One null would make a column of objects of these.
    return converted.astype(
        {name: "boolean" for name, kind in declared_kinds(x).items() if kind == "boolean"}
    )


def declared_kinds(x: Any) -> dict[str, Kind]:
    """Of the columns whose type was stated. Pandas infers most of its types, and one cell can change them."""
    if isinstance(x, pd.DataFrame):
        return {str(name): "category" for name, dtype in x.dtypes.items() if dtype == "category"}
    if isinstance(x, np.ndarray) and x.ndim == 2 and x.dtype.kind in "biuf":
        return dict.fromkeys(map(str, range(x.shape[1])), "boolean" if x.dtype == bool else "number")
    kinds: dict[str, Kind] = {}
    for name, dtype in getattr(x, "schema", {}).items() if is_polars(x) else ():
        if kind := "number" if dtype.is_numeric() else _KINDS_OF_POLARS.get(dtype.base_type().__name__):
            kinds[name] = kind
    return kinds


def column_names(x: Any) -> list[str] | None:
    """The names of x's columns. None for an array, and for a DataFrame whose columns are only numbered."""
    names = list(getattr(x, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def are_cells(queries: Any) -> TypeGuard[pd.DataFrame]:
    """Whether an attack's queries are named cells, and not features."""
    return isinstance(queries, pd.DataFrame) and column_names(queries) is not None


def in_order(x: Any, wanted: Sequence[str] | None, where: str) -> Any:
    """The wanted columns of x. Where either side has no names, positions count."""
    names = column_names(x)
    if wanted is None or names is None or names == list(wanted):
        return x
    missing = [name for name in wanted if name not in names]
    if missing:
        raise InputError(
            f"{where} lacks the columns {', '.join(map(repr, missing[:10]))} of the training rows"
        )
    counts = Counter(names) | Counter(wanted)
    repeated = [name for name in wanted if counts[name] > 1]
    if repeated:
        raise InputError(f"{where}: two columns are named {repeated[0]!r}, so keep the training rows' order")
    return x[list(wanted)]


def needs_encoding(x: Any) -> bool:
    """Whether it is a DataFrame with anything but numbers, or with missing values."""
    if not isinstance(x, pd.DataFrame):
        return False
    is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in x.dtypes)
    return not is_numeric or bool(x.isna().any(axis=None))


def named(x: Any, names: Sequence[str] | None, where: str) -> pd.DataFrame:
    """x as a DataFrame whose columns are `names`, or else its own names as text."""
    frame = pd.DataFrame(in_order(from_polars(x), names, where))
    if names is not None and frame.shape[1] != len(names):
        raise InputError(f"{where} has {frame.shape[1]} columns; expected {len(names)}")
    found = list(map(str, frame.columns if names is None else names))
    if len(set(found)) < len(found):
        raise InputError(f"{where}: two columns have one name")
    return frame.set_axis(found, axis=1).reset_index(drop=True)


def describe_fault(name: str, error: ColumnError) -> str:
    position = "" if error.row is None else f", at position {error.row},"
    remedy = '. Convert it with pd.to_numeric, pd.to_datetime or .astype("category"), or drop it'
    return f"column {name!r}{position} {error}{remedy if error.setting else ''}"


def encoded(x: Any, encoding: Encoding, where: str) -> Any:
    """The features of a user's rows. `where` names the rows in errors."""
    frame = named(x, [column.name for column in encoding.columns], where)
    return encoding.features(frame, describe_fault)


def owner_names(owners: Any) -> "pd.Series[str]":
    """Ids or persons, as text. A row without one is an owner of its own."""
    values = owners.tolist() if hasattr(owners, "tolist") else list(owners)
    # A missing value in one part alone turns its 7 into 7.0, which must still match another part's 7.
    whole = [int(each) if isinstance(each, float) and each.is_integer() else each for each in values]
    names = pd.Series(whole, dtype=object).astype("string").str.strip().fillna("")
    return names.mask(names == "", "(row " + pd.Series(names.index + 1).astype(str) + ")")


def storable(frame: pd.DataFrame) -> pd.DataFrame:
    """With only the types that Parquet can hold."""

    def converted(column: "pd.Series[Any]") -> "pd.Series[Any]":
        if isinstance(column.dtype, pd.SparseDtype):
            column = pd.Series(column.to_numpy(), column.index)
        if isinstance(column.dtype, pd.CategoricalDtype):
            return column.astype("string").astype("category")
        return column.astype("string") if column.dtype.name in ("object", "interval") else column

    return frame.apply(converted)
