"""A user's DataFrame: its columns matched by name, and encoded."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bench.api import InputError
from bench.tables.cells import ColumnError
from bench.tables.encoding import Encoding


def column_names(x: Any) -> list[str] | None:
    """None for an array, and for a DataFrame whose columns are only numbered."""
    names = list(getattr(x, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def in_order(x: Any, wanted: Sequence[str] | None, where: str) -> Any:
    """The wanted columns of x. Where either side has no names, positions count."""
    names = column_names(x)
    if wanted is None or names is None or names == list(wanted):
        return x
    if missing := [name for name in wanted if name not in names]:
        raise InputError(
            f"{where} lacks the columns {', '.join(map(repr, missing[:10]))} of the training rows"
        )
    counts = Counter(names) | Counter(wanted)
    if repeated := [name for name in wanted if counts[name] > 1]:
        raise InputError(f"{where}: two columns are named {repeated[0]!r}, so keep the training rows' order")
    return x[list(wanted)]


def needs_encoding(x: Any) -> bool:
    """Whether it is a DataFrame with anything but numbers, or with gaps."""
    if not isinstance(x, pd.DataFrame):
        return False
    return not all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in x.dtypes) or bool(
        x.isna().any(axis=None)
    )


def named(x: Any, names: Sequence[str] | None, where: str) -> pd.DataFrame:
    """As a DataFrame with text names: these, if any are given."""
    frame = pd.DataFrame(in_order(x, names, where))
    if names is not None and frame.shape[1] != len(names):
        raise InputError(f"{where} has {frame.shape[1]} columns; expected {len(names)}")
    if len(set(found := list(map(str, frame.columns if names is None else names)))) < len(found):
        raise InputError(f"{where}: two columns have one name")
    return frame.set_axis(found, axis=1).reset_index(drop=True)


def describe_fault(name: str, error: ColumnError) -> str:
    return f"column {name!r}{'' if error.row is None else f', at position {error.row},'} {error}"


def encoded(x: Any, encoding: Encoding, where: str) -> Any:
    return encoding.features(named(x, [made.name for made in encoding.columns], where), describe_fault)
