"""What is made of each column, and the features that follow."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.api import MAX_DATA_BYTES, Array, InputError
from bench.tables import cells
from bench.tables.cells import ColumnError, Levels, Notation, plain
from bench.tables.text import text_features, text_width

_MOST_LEVELS, _FEW_LEVELS = 100, 20
_READERS = {"number": cells.as_numbers, "boolean": cells.as_booleans, "date": cells.as_days}
_ADVICE = ". Mend it, name it under `missing`, or list the column under `categories`, `text` or `ignore`"

Describe = Callable[[str, ColumnError], str]
"""A column's fault as a message."""


@dataclass(frozen=True)
class Made:
    name: str
    kind: str
    """`number`, `boolean`, `date`, `category`, `text`, or why it is left out."""
    levels: list[str] = field(default_factory=list)
    """Of a category. The empty one is for missing cells."""
    fill: float = 0
    marks_missing: bool = False
    dates: Any = None

    def __str__(self) -> str:
        if self.kind == "category":
            return f"category of {len(self.levels)}"
        return self.kind + ", with gaps filled and marked" * self.marks_missing


@dataclass(frozen=True)
class Encoding:
    """How each column becomes features."""

    columns: list[Made]
    notation: Notation
    encoder: str | None = None

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        notation: Notation,
        describe: Describe,
        *,
        text: Collection[str] = (),
        categories: Collection[str] = (),
        encoder: str | None = None,
        public: Array | slice = slice(None),
        any_text: bool = True,
    ) -> "Encoding":
        """Kinds come from every row; levels and fills only from the `public` ones.

        With `any_text`, a lone column of unique values is taken for text.
        """
        made, faults = [], []
        for name in frame.columns:
            kind = "text" if name in text else "category" if name in categories else None
            try:
                made.append(
                    _fit_column(
                        name, frame[name], notation, kind, public, alone=any_text and frame.shape[1] == 1
                    )
                )
            except ColumnError as error:
                faults.append(describe(name, error))
        if faults:
            raise InputError("\n".join(faults))
        return cls(made, notation, encoder)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Encoding":
        return cls(
            [Made(**made) for made in stored["columns"]], Notation(**stored["notation"]), stored["encoder"]
        )

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def feature_names(self) -> list[str]:
        return [name for made in self.columns for name in self._names(made)]

    def _names(self, made: Made) -> list[str]:
        if made.kind == "text":
            return [f"{made.name} {place}" for place in range(text_width(self.encoder))]
        if made.kind in _READERS:
            return [made.name, *[f"{made.name} missing"] * made.marks_missing]
        return [f"{made.name}={level}" for level in made.levels]

    def features(self, frame: pd.DataFrame, describe: Describe, folder: Path | None = None) -> Array:
        """A level that was not seen sets none of its column's features."""
        if not (width := len(self.feature_names())):
            raise InputError("no column is left as a feature; list a column of free text under `text`")
        if len(frame) * width * 4 > MAX_DATA_BYTES:
            raise InputError(
                f"{len(frame):,} rows of {width:,} features are past the limit of {MAX_DATA_BYTES >> 30} GB"
            )
        x, start = np.empty((len(frame), width), dtype=np.float32, order="F"), 0
        for made in self.columns:
            try:
                for block in self._blocks(made, frame[made.name], folder):
                    x[:, start : start + block.shape[1]] = block
                    start += block.shape[1]
            except ColumnError as error:
                raise InputError(describe(made.name, error)) from error
        return x

    def _blocks(self, made: Made, column: "pd.Series[Any]", folder: Path | None) -> Iterator[Array]:
        if made.kind == "text":
            texts = [
                plain(str(cell)) if self.encoder is None else str(cell).strip()
                for cell in column.astype(object).fillna("")
            ]
            yield text_features(texts, self.encoder, folder)
        elif made.kind == "category":
            levels, places = (
                Levels.of(column, self.notation),
                {name: at for at, name in enumerate(made.levels)},
            )
            yield np.array([places.get(name, -1) for name in (*levels.names, "")])[
                levels.codes, None
            ] == np.arange(len(places))
        elif made.kind in _READERS:
            values = _READERS[made.kind](column, replace(self.notation, dates=made.dates))[:, None]
            yield np.where(np.isnan(values), made.fill, values)
            if made.marks_missing:
                yield np.isnan(values)


def _fit_column(
    name: str,
    column: "pd.Series[Any]",
    notation: Notation,
    kind: str | None,
    public: Array | slice,
    *,
    alone: bool,
) -> Made:
    kind = kind or _kind_of(column, notation, alone)
    if kind == "category":
        levels = Levels.of(column.iloc[public], notation)
        counts = dict(zip(levels.names, levels.counts, strict=True)) | {"": (levels.codes < 0).sum()}
        common = sorted(
            (level for level in counts if counts[level]), key=lambda level: (-counts[level], level)
        )
        # A level of one row among many would be that row's name.
        common = [level for level in common if counts[level] > 1 or len(common) <= _FEW_LEVELS]
        return Made(name, kind, sorted(common[:_MOST_LEVELS]))
    if kind not in _READERS:
        return Made(name, kind)
    dates = cells.date_order(Levels.of(column, notation), notation) if kind == "date" else None
    try:
        values = _READERS[kind](column, replace(notation, dates=dates))[public]
    except ColumnError as error:
        raise ColumnError(f"{error}{_ADVICE}", error.row) from error
    gaps = np.isnan(values)
    sample = values[~gaps][:: 1 + len(values) // 100_000]
    return Made(name, kind, [], float(np.median(sample)) if len(sample) else 0, bool(gaps.any()), dates)


def _kind_of(column: "pd.Series[Any]", notation: Notation, alone: bool) -> str:
    if column.isna().all():
        return "left out, being empty"
    if pd.api.types.is_bool_dtype(column):
        return "boolean"
    if pd.api.types.is_numeric_dtype(column):
        return "number"
    if pd.api.types.is_datetime64_any_dtype(column):
        return "date"
    levels = Levels.of(column, notation)
    counts = levels.counts
    if not isinstance(column.dtype, pd.CategoricalDtype):
        if cells.are_booleans(levels):
            return "boolean"
        if np.mean([bool(cells.DATE.fullmatch(name)) for name in levels.names[:200]]) > 0.5:
            return "date"
        # A typing slip or a unit among numbers is a fault to show. A word that recurs among few is a level.
        strays = np.array(
            [
                not re.fullmatch(r"[$€£]? ?[-+\u2212]?[\d.,' ]+(e[-+]?\d+)? ?[%€]?", name)
                for name in levels.names
            ]
        )
        is_level = len(counts) <= _FEW_LEVELS and strays.any() and counts[strays].min() >= 5
        are_rare = counts[strays].sum() <= max(1, 0.1 * counts.sum())
        are_few = strays.sum() <= 3 and (~strays).sum() > _FEW_LEVELS  # such as "unknown" among ages
        if (are_rare or are_few) and not strays.all() and not is_level:
            return "number"
    if len(counts) > max(_FEW_LEVELS, counts.sum() / 2):
        return "text" if alone else "left out, being unique to most rows; list it under `text` or `id`"
    return "category"
