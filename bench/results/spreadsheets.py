"""CSV files whose text stays text. A spreadsheet would run a cell that starts like a formula."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    text = frame.select_dtypes(exclude="number").map(_as_text)
    frame = frame.assign(**{str(name): column for name, column in text.items()})
    frame.rename(columns=_as_text).to_csv(path, index=False, encoding="utf-8")


def read_csv(path: Path, text_columns: Sequence[str]) -> pd.DataFrame:
    """The inverse of `write_csv`. Only an empty cell is missing."""

    def read(dtype: Any) -> pd.DataFrame:
        return pd.read_csv(path, dtype=dtype, keep_default_na=False, na_values=[""])

    frame = read(dict.fromkeys(text_columns, str))
    # The parser of pandas before 3.1 loses a number's last digits, and `astype` does not.
    floats = frame.select_dtypes("float").columns
    frame[floats] = read(str)[floats].astype(float)
    for name in frame.columns.intersection(list(text_columns)):
        frame[name] = frame[name].str.removeprefix("'")
    return frame


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
