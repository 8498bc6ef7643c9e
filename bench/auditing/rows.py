"""A user's rows, in whatever container they came, and what the checks need of them."""

import sys
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bench.api import Array, InputError
from bench.tables import Encoding, Notation
from bench.tables.frames import column_names, describe_fault, in_order, named

_COMPONENTS = 48


def is_torchs(value: Any, kind: str) -> bool:
    """Without importing torch: whoever made one has done that."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor if kind == "tensor" else torch.nn.Module)


def count(rows: Any) -> int:
    return int(rows.shape[0] if hasattr(rows, "shape") else len(rows))


def as_array(rows: Any) -> Array:
    return np.asarray(rows.detach().cpu() if is_torchs(rows, "tensor") else rows)


def joined(first: Any, second: Any, where: str) -> Any:
    if isinstance(first, pd.DataFrame) and isinstance(second, pd.DataFrame):
        second = in_order(second, column_names(first), f"non_members' {where}")
    kinds = [(isinstance(side, pd.DataFrame), getattr(side, "shape", ())[1:]) for side in (first, second)]
    if kinds[0] != kinds[1] and not (isinstance(first, np.ndarray) and kinds[0][1] == kinds[1][1]):
        raise InputError(f"members and non_members must have the same kind of {where}, of one shape")
    if isinstance(first, pd.DataFrame | pd.Series) and type(second) is type(first):
        both = pd.concat([first, second])
        if isinstance(first, pd.DataFrame):  # pandas gives up a column's categories if the sides' differ
            for name in first.select_dtypes("category"):
                kind = first[name].cat  # the members' codes are the ones that the model knows
                unseen = pd.Index(both[name].dropna().unique().tolist()).difference(kind.categories)
                levels = kind.categories.append(unseen) if len(unseen) else kind.categories
                both[name] = pd.Categorical(both[name].astype(object), levels, kind.ordered)
        return both
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    if is_torchs(first, "tensor"):
        return sys.modules["torch"].cat([first, sys.modules["torch"].as_tensor(second)])
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second])
    return [*first, *second]


def taken(rows: Any, positions: Array) -> Any:
    """Always a copy, so that a model which writes into its input harms nothing."""
    if isinstance(rows, pd.DataFrame | pd.Series):
        return rows.iloc[positions].copy()
    return [rows[position] for position in positions] if isinstance(rows, list) else rows[positions]


def as_table(rows: Any) -> pd.DataFrame | None:
    """None for images, and for whatever else has no columns."""
    if sparse.issparse(rows):
        return None
    if isinstance(rows, pd.Series) or (isinstance(rows, list | np.ndarray) and isinstance(rows[0], str)):
        rows = pd.DataFrame({"text": list(rows)})
    elif isinstance(rows, list) and isinstance(rows[0], dict):
        rows = pd.DataFrame(rows)
    elif not isinstance(rows, pd.DataFrame):
        try:
            if (rows := as_array(rows)).ndim > 2:
                return None
        except ValueError:  # of unequal lengths
            return named(pd.DataFrame({"text": [" ".join(map(str, row)) for row in rows]}), None, "x")
    return named(pd.DataFrame(rows).infer_objects(), None, "x")


def text_columns(table: pd.DataFrame) -> list[str]:
    def is_prose(column: "pd.Series[Any]") -> bool:
        sample = column.dropna()[:500].astype(str)
        return bool(sample.nunique() > len(sample) / 2 and sample.str.count(" ").mean() >= 2)

    return [
        str(name) for name, column in table.select_dtypes(["object", "string"]).items() if is_prose(column)
    ]


def as_features(rows: Any, table: pd.DataFrame | None) -> tuple[Array, list[str]]:
    """Numbers for the blind check, and their names. A column that defies reading counts as categories."""
    if sparse.issparse(rows):
        from sklearn.decomposition import TruncatedSVD

        reduced = (
            rows.toarray()
            if rows.shape[1] <= _COMPONENTS
            else TruncatedSVD(_COMPONENTS, random_state=0).fit_transform(rows)
        )
        return np.nan_to_num(reduced).astype(np.float32), []
    if table is None:
        return np.nan_to_num(as_array(rows).reshape(count(rows), -1)), []
    table, made, text = table.replace([np.inf, -np.inf], np.nan), [], text_columns(table)
    for name in table.columns:
        try:
            made += Encoding.fit(
                table[[name]], Notation(), describe_fault, text=text, any_text=table.shape[1] == 1
            ).columns
        except InputError:
            table[name] = table[name].astype(str)
            made += Encoding.fit(table[[name]], Notation(), describe_fault, categories=[name]).columns
    if not (names := (encoding := Encoding(made, Notation())).feature_names()):
        return np.zeros((len(table), 0), dtype=np.float32), []
    return encoding.features(table, describe_fault), names


def fingerprints(features: Array, table: pd.DataFrame | None, y: Array) -> Array:
    """Equal for equal rows with equal labels."""
    if table is None:
        table = pd.DataFrame({"bytes": [hash(row.tobytes()) for row in features]})
    nested = [name for name, kind in table.dtypes.items() if kind.name == "object"]
    prints = pd.util.hash_pandas_object(table.astype(dict.fromkeys(nested, str)), index=False)
    return np.asarray(prints.to_numpy() + y.astype(np.uint64))
