"""A user's rows, in whatever container they came: a pandas or polars frame, an array, a tensor, a list."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bench.api import Array, InputError
from bench.tables.frames import column_names, in_order, is_polars

_PANDAS_VECTORS = (pd.Series, pd.Index, pd.api.extensions.ExtensionArray)


@dataclass(frozen=True, eq=False)
class LazyRows:
    """Rows that are fetched when they are asked for, so that large images are never all copied."""

    shape: tuple[int, ...]
    fetch: Callable[[Array], Any]
    """From positions, to a new array or tensor of those rows."""


def is_tensor(value: Any) -> bool:
    """Without importing torch: whoever made a tensor has done that."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def count(rows: Any) -> int:
    if isinstance(rows, Mapping):
        return count(next(iter(rows.values()), ()))
    return int(rows.shape[0] if hasattr(rows, "shape") else len(rows))


def as_array(rows: Any) -> Array:
    """Raises `ValueError` for rows of unequal shapes."""
    if isinstance(rows, LazyRows):
        rows = rows.fetch(np.arange(count(rows)))
    if is_tensor(rows):
        is_narrow_float = rows.is_floating_point() and rows.element_size() < 4  # NumPy has no bfloat16
        return np.asarray((rows.float() if is_narrow_float else rows).detach().cpu())
    if isinstance(rows, Mapping):
        return np.column_stack([as_array(part).reshape(count(part), -1) for part in rows.values()])
    if isinstance(rows, list | tuple) and rows and is_tensor(rows[0]):
        return np.array([as_array(row) for row in rows])
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows)


def as_numpy_rows(rows: Any) -> Any:
    """A tensor as an array, and images with their channels last. Anything else stays as it is."""
    if is_tensor(rows) or (isinstance(rows, list | tuple) and rows and is_tensor(rows[0])):
        rows = as_array(rows)
    has_channels_first = (
        isinstance(rows, np.ndarray) and rows.ndim == 4 and rows.shape[1] <= 4 < rows.shape[3]
    )
    return np.ascontiguousarray(np.moveaxis(rows, 1, 3)) if has_channels_first else rows


def in_container_of(example: Any, array: Array) -> Any:
    """The inverse of `as_array`."""
    if is_tensor(example):
        return sys.modules["torch"].as_tensor(array).to(example.device, example.dtype)
    if sparse.issparse(example):
        return type(example)(array)
    if not isinstance(example, list):
        return array
    item = example[0]
    if is_tensor(item) or isinstance(item, np.ndarray):
        return [in_container_of(item, row) for row in array]
    if hasattr(item, "getpixel"):
        from PIL import Image

        return [Image.fromarray(row) for row in array]
    return array.tolist()


def taken(rows: Any, positions: Array) -> Any:
    """Always a copy, so that a model which writes into its input harms nothing."""
    if isinstance(rows, pd.DataFrame | pd.Series):
        return rows.iloc[positions].copy()
    if isinstance(rows, LazyRows):
        return rows.fetch(positions)
    if isinstance(rows, Mapping):
        return {name: taken(part, positions) for name, part in rows.items()}
    if isinstance(rows, list | tuple):
        return type(rows)(rows[position] for position in positions)
    return rows[positions]


def subset(rows: Any, positions: Array) -> Any:
    """Like `taken`, but rows that were not yet fetched stay so."""
    if isinstance(rows, LazyRows):
        return LazyRows((len(positions), *rows.shape[1:]), lambda own: rows.fetch(positions[own]))
    return None if rows is None else taken(rows, positions)


def joined(members: Any, non_members: Any, what: str) -> Any:
    """Both sides' `x`, or both sides' `y`, in the members' kind of container."""
    if isinstance(members, Mapping) and isinstance(non_members, Mapping) and set(members) == set(non_members):
        return {name: joined(members[name], non_members[name], what) for name in members}
    if column_names(members) and column_names(non_members):
        non_members = in_order(non_members, column_names(members), f"non_members' {what}")
    has_other_shape = tuple(getattr(members, "shape", ())[1:]) != tuple(getattr(non_members, "shape", ())[1:])
    lacks_columns = isinstance(members, pd.DataFrame) != isinstance(non_members, pd.DataFrame)
    has_other_type = (is_polars(members) or isinstance(members, Mapping)) and type(members) is not type(
        non_members
    )
    if has_other_shape or has_other_type or (lacks_columns and not isinstance(members, np.ndarray)):
        raise InputError(f"members and non_members must have the same kind of {what}, of one shape")
    if isinstance(members, pd.DataFrame):
        return _joined_frames(members, non_members)
    if isinstance(members, _PANDAS_VECTORS):
        return _joined_vectors(members, non_members)
    if sparse.issparse(members):
        return sparse.vstack([members, non_members], format="csr")
    if is_polars(members):
        how = "vertical_relaxed" if hasattr(members, "columns") else "vertical"
        return sys.modules["polars"].concat([members, non_members], how=how)
    if len(getattr(members, "shape", ())) > 2:  # images
        return _joined_lazily(members, non_members)
    if is_tensor(members) or isinstance(members, np.ndarray):
        return _concatenated([members, non_members])
    return (*members, *non_members) if type(members) is tuple else [*members, *non_members]


def _concatenated(parts: Sequence[Any]) -> Any:
    if is_tensor(parts[0]):
        torch = sys.modules["torch"]
        return torch.cat([torch.as_tensor(part, device=parts[0].device) for part in parts])
    library: Any = np.ma if np.ma.isMaskedArray(parts[0]) else np
    return library.concatenate(parts)


def _joined_lazily(first: Any, second: Any) -> LazyRows:
    def fetch(positions: Array) -> Any:
        is_second = positions >= count(first)
        wanted = [(first, positions[~is_second]), (second, positions[is_second] - count(first))]
        fetched = _concatenated([taken(side, own) for side, own in wanted if len(own)])
        return fetched[np.argsort(np.argsort(is_second, kind="stable"))]

    return LazyRows((count(first) + count(second), *first.shape[1:]), fetch)


def _joined_vectors(members: Any, non_members: Any) -> Any:
    both = _joined_frames(pd.Series(members).to_frame(0), pd.Series(non_members).to_frame(0))[0]
    if isinstance(members, pd.Series):
        return pd.Series(both, name=members.name)
    return pd.Index(both.array, name=members.name) if isinstance(members, pd.Index) else both.array


def _joined_frames(members: pd.DataFrame, non_members: pd.DataFrame) -> pd.DataFrame:
    """pandas gives up a column's categories if the sides' differ. The model knows the members' codes."""
    both = pd.concat([members, non_members])
    for name in members.select_dtypes("category"):
        both[name] = with_categories_of(members[name], both[name])
    return both


def with_categories_of(example: "pd.Series[Any]", values: "pd.Series[Any]") -> "pd.Categorical[Any]":
    """The values, with the example's categories in their order, and any new ones after them."""
    known = example.cat
    unseen = pd.Index(values.dropna().unique().tolist()).difference(known.categories, sort=None)
    levels = known.categories.append(unseen) if len(unseen) else known.categories
    return pd.Categorical(values.astype(object), levels, known.ordered)
