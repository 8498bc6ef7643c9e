"""Choosing how each column of a table is encoded, and making the features."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from bench.api import MAX_DATA_BYTES, Array, Column, InputError, Schema
from bench.tables import cells, dates
from bench.tables.cells import ColumnError, Levels, Notation, plain
from bench.tables.numbers import as_numbers
from bench.tables.text import Words, share_cut_short, text_features, text_width

MOST_LEVELS = 100
_FEW_LEVELS = 20
READERS = {"number": as_numbers, "boolean": cells.as_booleans, "date": dates.as_days}
_NUMBER_LIKE = re.compile(r"[$€£]? ?[-+\u2212]?[\d.,' ]+(e[-+]?\d+)? ?[%€]?")
_VERSION = re.compile(r"(?!\d{1,3}(\.\d{3})+$)\d+(\.\d+){2,}")
_ADVICE = "Mend it, name it under `missing`, or list the column under `categories`, `text` or `ignore`"

Kind = Literal["number", "boolean", "date", "category", "text", "left-out"]

Describe = Callable[[str, ColumnError], str]
"""A column's fault as a message."""


@dataclass(frozen=True)
class ColumnEncoding:
    """How one column becomes features. Saved defenses store these fields by name."""

    name: str
    kind: Kind
    levels: list[str] = field(default_factory=list)
    """A category's levels. The empty one is for missing cells."""
    fill: float = 0
    """What replaces a missing number, boolean or date."""
    marks_missing: bool = False
    """Whether a second feature says which cells were missing."""
    dates: Any = None
    """`day-first` or `month-first`, for dates that have their year last."""
    low: float | None = None
    high: float | None = None
    """Where a number or a date is clipped, if anywhere."""
    centre: float = 0
    spread: float = 1
    """Its feature is its distance from `centre`, in units of `spread`."""
    first_year: int | None = None
    """As in `Notation`."""
    left_out_because: str = ""

    def read(self, values: "pd.Series[Any]", notation: Notation) -> Array:
        """A number for each cell of a column whose kind is among `READERS`, or NaN if it is missing."""
        return READERS[self.kind](values, replace(notation, dates=self.dates, first_year=self.first_year))

    def __str__(self) -> str:
        if self.kind == "left-out":
            return f"left out, {self.left_out_because}"
        if self.kind == "category":
            return f"category of {len(self.levels)}"
        return f"{self.kind}, with missing values filled and marked" if self.marks_missing else self.kind


@dataclass(frozen=True)
class Encoding:
    """How each column becomes features."""

    columns: list[ColumnEncoding]
    """How each column is encoded."""
    notation: Notation
    """How the table writes its values."""
    encoder: str | None = None
    """A sentence encoder for texts. Without one, their words are hashed."""
    is_scaled: bool = False
    """Whether its features are already scaled, so that a network need not scale them."""
    device: str | None = None
    """Where the encoder runs. It is not stored."""
    words: Words = "any-script"
    """How hashed text is cut into words."""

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
        fewest_of_a_level: int = 1,
    ) -> "Encoding":
        """Choose each column's encoding, or raise `InputError` with every faulty column.

        Parameters
        ----------
        frame
            The table. The kinds of its columns come from every row.
        notation
            How it writes its values.
        describe
            From a column's name and its fault, to a message, as `Sheet.fault` does.
        text, categories
            The columns that are of these kinds, whatever they look like.
        encoder
            A sentence encoder for texts. By default their words are hashed.
        public
            The rows from which levels and fills come.
        any_text
            Whether a lone column of unique values is taken for text.
        fewest_of_a_level
            How many of those rows must have a level for it to be kept.

        Returns
        -------
        Encoding
            It can make the features of any table with these columns.
        """
        columns = []
        faults = []
        may_be_text = any_text and frame.shape[1] == 1
        for name in frame.columns:
            try:
                if name in text:
                    column = ColumnEncoding(name, "text")
                elif name in categories:
                    column = ColumnEncoding(name, "category")
                else:
                    column = _with_its_kind(name, frame[name], notation, may_be_text)
                columns.append(_fitted_column(column, frame[name], notation, public, fewest_of_a_level))
            except ColumnError as error:
                faults.append(describe(name, error))
        if faults:
            raise InputError("\n".join(faults))
        return cls(columns, notation, encoder)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Encoding":
        """Read what `as_json` gave, in this release or an earlier one.

        Parameters
        ----------
        stored
            The JSON value.

        Returns
        -------
        Encoding
            It makes the features that it made then.
        """
        columns = [dict(column) for column in stored["columns"]]
        for column in columns:
            if column["kind"] not in get_args(Kind):  # up to format 3, it was the reason for leaving one out
                column |= {"kind": "left-out", "left_out_because": column["kind"].removeprefix("left out, ")}
        return TypeAdapter(cls).validate_python({"words": "spaced"} | stored | {"columns": columns})

    def as_json(self) -> dict[str, Any]:
        """Give all of it but its `device`, as a JSON value."""
        return {name: value for name, value in asdict(self).items() if name != "device"}

    @property
    def encoder_in_use(self) -> str | None:
        """The `encoder`, if any column is a text."""
        return self.encoder if any(column.kind == "text" for column in self.columns) else None

    def feature_names(self) -> list[str]:
        """Give a name to each feature, such as `town=Oslo`."""
        return [name for column in self.columns for name in self._names(column)]

    def schema(self) -> Schema:
        """Say what the features stand for, for `Data.schema`.

        Returns
        -------
        Schema
            It has a column for each one that is not left out, and can encode changed cells.
        """
        columns = []
        start = 0
        for column in self.columns:
            stop = start + len(self._names(column))
            if column.kind == "text" and self.encoder:
                columns.append(Column(column.name, "embedding", start, stop))
            elif column.kind != "left-out":
                columns.append(Column(column.name, column.kind, start, stop))
            start = stop
        return EncodedSchema(self, columns)

    def _names(self, column: ColumnEncoding) -> list[str]:
        if column.kind == "text":
            return [f"{column.name} {index}" for index in range(text_width(self.encoder, self.device))]
        if column.kind in READERS:
            return [column.name, f"{column.name} missing"] if column.marks_missing else [column.name]
        return [f"{column.name}={level}" for level in column.levels]

    def features(
        self,
        frame: pd.DataFrame,
        describe: Describe,
        folder: Path | None = None,
        numbers: Mapping[str, Array] | None = None,
    ) -> Array:
        """Encode a table. A level that was not seen sets none of its column's features.

        Parameters
        ----------
        frame, describe
            As for `fit`.
        folder
            Where embeddings of text are kept, if anywhere.
        numbers
            By name, any columns of numbers, booleans or dates that have already been read.

        Returns
        -------
        Array
            [rows, features] in float32.
        """
        width = len(self.feature_names())
        if not width:
            raise InputError("no column is left as a feature; list a column of free text under `text`")
        check_size(len(frame), width)
        x = np.empty((len(frame), width), dtype=np.float32, order="F")
        start = 0
        for column in self.columns:
            try:
                for block in self._blocks(column, frame, folder, (numbers or {}).get(column.name)):
                    x[:, start : start + block.shape[1]] = block
                    start += block.shape[1]
            except ColumnError as error:
                raise InputError(describe(column.name, error)) from error
        return x

    def cut_texts(self, frame: pd.DataFrame) -> dict[str, str]:
        """Find the columns whose texts are longer than the encoder reads.

        Parameters
        ----------
        frame
            The table.

        Returns
        -------
        dict[str, str]
            What to tell of each, by its name.
        """
        told = {}
        for column in self.columns:
            if column.kind == "text" and self.encoder:
                share = share_cut_short(self._texts(frame[column.name]), self.encoder, self.device)
                if share:
                    told[column.name] = f"text, of which the encoder cuts {share:.1%} short"
        return told

    def _texts(self, values: "pd.Series[Any]") -> list[str]:
        write = cells.text_whatever_the_type if self.notation.ignores_types else str
        texts = [write(cell) for cell in values.astype(object).mask(values.isna(), "")]
        return [text.strip() if self.encoder else plain(text) for text in texts]

    def _blocks(
        self, column: ColumnEncoding, frame: pd.DataFrame, folder: Path | None, read: Array | None
    ) -> Iterator[Array]:
        """One column's features, as arrays of shape [rows, some features]."""
        if column.kind == "text":
            yield text_features(
                self._texts(frame[column.name]), self.encoder, folder, self.device, self.words
            )
        elif column.kind == "category":
            levels = Levels.of(frame[column.name], self.notation)
            feature_of = {name: index for index, name in enumerate(column.levels)}
            # A missing cell's code is -1, which picks the empty name at the end.
            level_features = np.array([feature_of.get(name, -1) for name in (*levels.names, "")])
            yield level_features[levels.codes, None] == np.arange(len(feature_of))
        elif column.kind in READERS:
            numbers = (column.read(frame[column.name], self.notation) if read is None else read)[:, None]
            filled = np.where(np.isnan(numbers), column.fill, numbers)
            if column.low is not None:
                filled = (filled.clip(column.low, column.high) - column.centre) / column.spread
            yield filled
            if column.marks_missing:
                yield np.isnan(numbers)


class EncodedSchema(Schema):
    """The schema of a table whose model takes the features of an `Encoding`."""

    has_cells = True

    def __init__(self, encoding: Encoding, columns: Sequence[Column]) -> None:
        super().__init__(columns)
        self.encoding = encoding

    def cells(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[[column.name for column in self.columns]].reset_index(drop=True)

    def encode(self, cells: pd.DataFrame) -> Array:
        return self.encoding.features(cells, lambda name, error: f"the query's column {name!r} {error}")


def check_size(rows: int, features: int) -> None:
    if rows * features * 4 > MAX_DATA_BYTES:
        raise InputError(
            f"{rows:,} rows of {features:,} features are past the limit of {MAX_DATA_BYTES >> 30} GB; "
            "use a sample"
        )


def _fitted_column(
    unfitted: ColumnEncoding,
    column: "pd.Series[Any]",
    notation: Notation,
    public: Array | slice,
    fewest_of_a_level: int,
) -> ColumnEncoding:
    kind = unfitted.kind
    if kind == "category":
        levels = Levels.of(column.iloc[public], notation)
        counts = dict(zip(levels.names, levels.counts, strict=True)) | {"": (levels.codes < 0).sum()}
        common = [level for level in counts if counts[level] >= fewest_of_a_level]
        common.sort(key=lambda level: (-counts[level], level))
        if len(common) > _FEW_LEVELS:  # a level of one row among many would be that row's name
            common = [level for level in common if counts[level] > 1]
        return replace(unfitted, levels=sorted(common[:MOST_LEVELS]))
    if kind not in READERS:
        return unfitted
    if kind == "date" and not pd.api.types.is_datetime64_any_dtype(column):
        levels = Levels.of(column, notation)
        notation = replace(
            notation, dates=dates.date_order(levels, notation), first_year=dates.first_year(levels)
        )
    try:
        values = READERS[kind](column, notation)[public]
    except ColumnError as error:
        raise ColumnError(str(error), error.row, error.setting or _ADVICE) from error
    is_missing = np.isnan(values)
    sample = values[~is_missing][:: 1 + len(values) // 100_000]
    fill = float(np.median(sample)) if len(sample) else 0
    return replace(
        unfitted,
        fill=fill,
        marks_missing=bool(is_missing.any()),
        dates=notation.dates,
        first_year=notation.first_year,
    )


def _with_its_kind(
    name: str, column: "pd.Series[Any]", notation: Notation, may_be_text: bool
) -> ColumnEncoding:
    """The kind that its type states, or else the one that its cells spell."""
    if column.isna().all():
        return ColumnEncoding(name, "left-out", left_out_because="being empty")
    declared = cells.declared_kind(column)
    if declared in ("boolean", "number", "date"):
        return ColumnEncoding(name, declared)
    levels = Levels.of(column, notation)
    if declared is None:
        if cells.are_booleans(levels):
            return ColumnEncoding(name, "boolean")
        if dates.are_dates(levels):
            return ColumnEncoding(name, "date")
        if _are_meant_as_numbers(levels):
            return ColumnEncoding(name, "number")
    if len(levels.counts) <= max(_FEW_LEVELS, levels.counts.sum() / 2):
        return ColumnEncoding(name, "category")
    if may_be_text:
        return ColumnEncoding(name, "text")
    reason = "being unique to most rows; list it under `text` or `id`"
    return ColumnEncoding(name, "left-out", left_out_because=reason)


def _are_meant_as_numbers(levels: Levels) -> bool:
    """A typing slip or a unit among numbers is a fault to show. A word that recurs among few is a level."""
    counts = levels.counts
    is_no_number = np.array(
        [not _NUMBER_LIKE.fullmatch(name) or bool(_VERSION.fullmatch(name)) for name in levels.names]
    )
    is_level = len(counts) <= _FEW_LEVELS and is_no_number.any() and counts[is_no_number].min() >= 5
    are_rare = counts[is_no_number].sum() <= max(1, 0.1 * counts.sum())
    are_few = is_no_number.sum() <= 3 and (~is_no_number).sum() > _FEW_LEVELS  # such as "unknown" among ages
    return bool((are_rare or are_few) and not is_no_number.all() and not is_level)
