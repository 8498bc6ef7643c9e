"""Delimited text, as people and spreadsheets save it. pandas reads the rows, once their form is known."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from bench.api import InputError
from bench.tables.cells import Notation, plain
from bench.tables.sheet import Column, Sheet, named_sheet

_SEPARATORS = "\t;|, "  # a comma may also be a decimal mark, and a space part of a value
_SAMPLED_LINES, _LINES_ABOVE = 1000, 50
MAX_BYTES = 1 << 30
_UNPACKERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_FENCE = "```"  # below a table that was copied from a chat
_NUMBER = re.compile(r"\s*[-+]?\d*[.,]?\d+\s*")


class Delimited:
    def __init__(self, path: Path, notation: Notation, narrowest: int) -> None:
        self.path, self.notation, self.separator, self.above = path, notation, ",", 0
        self._offset = 0
        self._narrowest, self._unpacked = narrowest, _unpacked(path)

    def _bytes(self) -> IO[bytes]:
        """From the first row of data."""
        raw: IO[bytes] = self.path.open("rb") if self._unpacked is None else io.BytesIO(self._unpacked)
        raw.seek(self._offset)
        return raw

    def _lines(self) -> IO[str]:
        return io.TextIOWrapper(self._bytes(), encoding="utf-8", newline="")

    def read(self, header: bool, anchors: Collection[str], verbatim: Collection[Column]) -> Sheet:
        with self._lines() as lines:
            written = list(itertools.islice(lines, _SAMPLED_LINES))
        sample = [line.removeprefix("\ufeff").rstrip("\r\n") + "\n" for line in written]
        names = self._find_start(sample, header, set(map(plain, anchors)))
        self._offset = len("".join(written[: self.above]).encode())
        rows = [_cells(line, self.separator) for line in sample[self.above :]]
        width, keys = max(map(len, [names, *rows])), list(map(plain, names))
        texts = [place for place, key in enumerate(keys) if {place, place - len(keys), key} & _keys(verbatim)]
        self._find_decimal_mark(
            [[cell for place, cell in enumerate(row) if place not in texts] for row in rows]
        )
        frame = self._parse(width, len(names), texts)
        if not frame.iloc[:, len(names) :].isna().all(axis=None) or frame[len(names) - 1].isna().any():
            self._check_rows(len(names))  # pandas fills a short row in silence
        frame = frame.iloc[:, : len(names)]
        self._check_quotes(frame)
        return named_sheet(self.path, frame.reset_index(drop=True), names, self.notation, self._place)

    def _find_start(self, sample: list[str], header: bool, anchors: set[str]) -> list[str]:
        """Sets the separator and the lines above the data, and gives the columns' names."""
        if not "".join(sample).strip():
            raise InputError(f"{self.path} is empty")
        for separator in _SEPARATORS:
            rows = {number: _cells(line, separator) for number, line in enumerate(sample[: 2 * _LINES_ABOVE])}
            rows = {number: cells for number, cells in rows.items() if "".join(cells).strip()}
            width, count = max(
                Counter(map(len, rows.values())).items(), key=lambda each: each[::-1], default=(0, 0)
            )
            if not (header and anchors) and _commas_divide_more(list(rows.values()), separator):
                continue
            for number, cells in rows.items():
                filled = [place for place, cell in enumerate(cells) if cell.strip()]
                if header and anchors:
                    found = len(filled) > 1 and bool(anchors & set(map(plain, cells))) and width > 1
                else:  # a title is narrower than the rows, even when it is padded to their width
                    is_row = 2 * len(filled) > width or (not header and any(map(_NUMBER.fullmatch, cells)))
                    found = len(cells) == width > 1 and 2 * count > len(rows) and is_row
                if found:
                    self.separator, self.above = separator, number + header
                    return self._names(cells[: filled[-1] + 1], header, anchors, list(rows.values()))
        if self._narrowest == 1 and plain(sample[0]).strip('"') in anchors:
            self.separator, self.above = ";", 1  # so that a decimal comma stays whole
            return [sample[0].strip().strip('"')]
        wanted = (
            f"header that names {' or '.join(map(repr, sorted(anchors)))}"
            if header and anchors
            else "columns"
        )
        raise InputError(
            f"{self.path} has no {wanted}; it starts {sample[0].strip()[:80]!r}."
            + " If it has no header, set `header: false` and give columns by position"
            * (header and self._narrowest > 1)
        )

    def _names(self, cells: list[str], header: bool, anchors: set[str], rows: list[list[str]]) -> list[str]:
        if not header:
            width = max(place for row in rows for place, cell in enumerate(row) if cell.strip()) + 1
            return [f"column {place}" for place in range(min(width, max(len(cells), len(rows[-1]))))]
        numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
        counted = all(int(cell) == place for place, cell in enumerate(numbers) if cell.strip().isdigit())
        if not anchors and numbers and not (counted and all(cell.strip().isdigit() for cell in numbers)):
            raise InputError(
                f"{self.path}:{self.above}: this line holds numbers, so it may be no header. "
                "Set `header: false`, or give `label_column` by name"
            )
        return cells

    def _find_decimal_mark(self, rows: list[list[str]]) -> None:
        if self.notation.decimal or self.separator in ", ":
            return
        used: dict[str, str] = {}
        certain: set[str] = set()
        for line, cells in enumerate(rows, self.above + 1):
            for cell in map(str.strip, cells):
                if found := re.fullmatch(
                    r"[-+]?(\d+[., \u00a0\u202f](?=\d{3}[.,]))*\d*([.,])\d+(e[-+]?\d+)?", cell, re.I
                ):
                    used.setdefault(found[2], f"{self.path}:{line}: {cell!r}")
                    if not re.fullmatch(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+", cell):
                        certain.add(found[2])
        if len(used) > 1 or used.keys() - certain:
            raise InputError(
                f"{used[min(used, key=certain.__contains__)]} may have a thousands separator or a decimal "
                'mark. Set `decimal` to "." or ","'
            )
        if certain:
            self.notation = replace(self.notation, decimal="," if "," in certain else ".")

    def _parse(self, width: int, named: int, texts: list[int]) -> pd.DataFrame:
        tokens = [
            form(token) for token in ("", *self.notation.missing) for form in (str, str.lower, str.upper)
        ]
        missing: Any = {place: [""] if place in texts else tokens for place in range(width)}
        try:
            with self._bytes() as lines, warnings.catch_warnings():
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # mixed columns are read cell by cell
                frame: pd.DataFrame = pd.read_csv(
                    lines,
                    sep=r"\s+" if self.separator == " " else self.separator,
                    names=range(width),
                    header=None,
                    dtype=dict.fromkeys(texts, str),
                    skipinitialspace=True,
                    keep_default_na=False,
                    na_values=missing,
                    decimal=self.notation.decimal or ".",
                )
        except pd.errors.ParserError:
            self._check_rows(named)
            raise
        if len(frame) and str(frame.iloc[-1, 0]).strip() == _FENCE:
            frame = frame[:-1]
        return frame.dropna(how="all") if frame[0].isna().any() else frame

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Those that are not empty, each with its first line."""
        with self._lines() as lines:
            stripped = (line.strip() + "\n" for line in lines) if self.separator == " " else lines
            reader, start = csv.reader(stripped, delimiter=self.separator, skipinitialspace=True), 0
            try:
                for cells in reader:
                    if any(cells) and cells != [_FENCE]:
                        yield self.above + start + 1, cells
                    start = reader.line_num
            except csv.Error as error:  # a cell of over 128 KB
                raise self._stray_quote(self.above + start + 1) from error

    def _place(self, row: int) -> str:
        line, _ = next(itertools.islice(self._rows(), row, None), ("?", None))
        return f"{self.path}:{line}"

    def _check_rows(self, width: int) -> None:
        for line, cells in self._rows():
            if "\n" in cells[-1] and (cells[-1].endswith("\n") or self._swallows(cells[-1], width)):
                raise self._stray_quote(line)
            if len(cells) < width or any(map(str.strip, cells[width:])):
                raise InputError(
                    f"{self.path}:{line}: this row has {len(cells)} cells, and the header {width}"
                )

    def _check_quotes(self, frame: pd.DataFrame) -> None:
        """Two stray quotes make one cell of all the rows between them."""
        for place, column in frame.select_dtypes(exclude=["number", "bool"]).items():
            end = 0 if place == frame.columns[-1] else -1
            for row in np.flatnonzero(column.astype("string").str.contains("\n", regex=False, na=False)):
                cell = column.iloc[row]
                ends = [line.split(self.separator)[end].strip() for line in cell.split("\n")[1:-1]]
                if self._swallows(cell, frame.shape[1]) and _could_hold(frame.iloc[:, end], ends):
                    raise self._stray_quote(self._place(int(row)).rpartition(":")[2])

    def _swallows(self, cell: str, width: int) -> bool:
        """Whether its lines after the first all look like rows. Prose may have a comma in two or three."""
        lines = cell.split("\n")[1:]
        return len(lines) * (width - 1) > 2 and all(
            line.count(self.separator) >= width - 1 for line in lines[:-1] or lines
        )

    def _stray_quote(self, line: object) -> InputError:
        return InputError(
            f"{self.path}:{line}: a quote opens here and is not closed, so it swallows the rows below. "
            "Remove it, or put the cell in quotes and double it"
        )


def _commas_divide_more(rows: list[list[str]], separator: str) -> bool:
    """As in `4,2,red|blue,0`. Decimal commas do not count, and prose has no fixed number of commas."""
    if separator in ", " or not rows:
        return False
    commas = Counter(sum(cell.count(",") for cell in row) for row in rows).most_common(1)[0][1]
    more = sum(
        sum(cell.count(",") for cell in row if not _NUMBER.fullmatch(cell)) >= len(row) for row in rows
    )
    return min(commas, more) > 0.9 * len(rows)


def _could_hold(column: "pd.Series[Any]", cells: list[str]) -> bool:
    """False if most cells are strangers to a column of a few values, such as the labels."""
    values = set(column.astype("string").str.strip().dropna())
    known = sum(cell in values or bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return 2 * len(values) > len(column) or 2 * known >= len(cells)


def _keys(columns: Collection[Column]) -> set[Column]:
    return {plain(column) if isinstance(column, str) else column for column in columns}


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line.rstrip("\n")
    return next(csv.reader([line[: 1 << 22]], delimiter=separator, skipinitialspace=True), [])


def _unpacked(path: Path) -> bytes | None:
    if (suffix := path.suffix.lower()) == ".zip":
        with zipfile.ZipFile(path) as archive:
            if len(names := [name for name in archive.namelist() if not name.startswith("__MACOSX")]) != 1:
                raise InputError(f"{path} holds {len(names)} files; unpack the one to read")
            with archive.open(names[0]) as file:
                data = file.read(MAX_BYTES + 1)
    elif suffix in _UNPACKERS:
        with _UNPACKERS[suffix](path) as file:
            data = file.read(MAX_BYTES + 1)
    else:
        return None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_BYTES >> 30} GB once unpacked")
    return bytes(data)
