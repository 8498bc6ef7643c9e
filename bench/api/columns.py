"""Matching a DataFrame's columns by name."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from bench.api.errors import InputError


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
