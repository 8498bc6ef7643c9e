"""Delimited text, as people and spreadsheets save it. Every cell is read as text."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bench.api import InputError
from bench.tables.cells import TEXT, plain
from bench.tables.header import LINES_SEARCHED, NUMBER, FirstLines, Start
from bench.tables.sheet import Cells
from bench.tables.source import Source

_SEPARATORS = "\t;|, "  # a comma may also be a decimal mark, and a space part of a value
_NO_SEPARATOR = "\x1f"  # for a single column, whose commas are part of its values
_FENCE = "```"  # below a table that was copied from a chat


@dataclass(frozen=True)
class _Row:
    line: int
    """The number of its first line in the file."""
    cells: list[str]


class Delimited:
    """A reader of one file."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.path = source.path
        self.size = source.checked_size()
        with source.text() as text:
            first_lines = list(itertools.islice(text, LINES_SEARCHED))
        self.separator, self.start = _find_start(source, first_lines)

    def read(self) -> Cells:
        named = len(self.start.names)
        first_row = next(self._rows(), None)
        try:
            frame = self._parse(max(named, len(first_row.cells) if first_row else 0))
        except pd.errors.ParserError:  # perhaps only for empty cells at the end of some rows
            frame = self._parse(self._check_rows())
        if frame.iloc[:, named:].notna().any(axis=None) or frame[named - 1].isna().any():
            self._check_rows()  # pandas fills a short row in silence
        frame = frame.iloc[:, :named].reset_index(drop=True)
        self._check_quotes(frame)
        return Cells(frame, self.start.names, self._place, may_have_decimal_commas=self.separator not in ", ")

    def _parse(self, width: int) -> pd.DataFrame:
        """The rows, in `width` numbered columns."""
        if self.size.lines * width > 10 * self.size.characters + 1_000_000:
            raise InputError(
                f"{self.path} has a line of {width:,} cells, far more than its other lines. Remove the "
                "separators at its end"
            )
        frame: pd.DataFrame = pd.read_csv(
            self.path,
            encoding=self.source.encoding,
            skiprows=self.start.lines_above,
            sep=r"\s+" if self.separator == " " else self.separator,
            names=range(width),
            header=None,
            dtype=TEXT,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
        )
        if len(frame) and str(frame.iloc[-1, 0]).strip() == _FENCE:
            frame = frame[:-1]
        return frame.dropna(how="all") if frame[0].isna().any() else frame

    def _rows(self, *, even_empty: bool = False) -> Iterator[_Row]:
        with self.source.text() as text:
            lines = itertools.islice(text, self.start.lines_above, None)
            stripped = (line.strip() + "\n" for line in lines) if self.separator == " " else lines
            reader = csv.reader(stripped, delimiter=self.separator, skipinitialspace=True)
            lines_read = 0
            for cells in reader:
                if (even_empty or any(cells)) and cells != [_FENCE]:
                    yield _Row(self.start.lines_above + lines_read + 1, cells)
                lines_read = reader.line_num

    def _line_of(self, position: int) -> str:
        """The number of the line on which a row starts."""
        row = next(itertools.islice(self._rows(), position, None), None)
        return "?" if row is None else str(row.line)

    def _place(self, position: int) -> str:
        return f"{self.path}:{self._line_of(position)}"

    def _check_rows(self) -> int:
        """Refuses a row with an unclosed quote, or too few or many cells. Gives the greatest width."""
        named = len(self.start.names)
        widest = named
        for row in self._rows(even_empty=True):
            widest = max(widest, len(row.cells))
            if not any(row.cells):
                continue
            last = row.cells[-1]
            if "\n" in last and (last.endswith("\n") or self._swallows(last, named)):
                raise self._stray_quote(row.line)
            if len(row.cells) < named or any(map(str.strip, row.cells[named:])):
                raise InputError(
                    f"{self.path}:{row.line}: this row has {len(row.cells)} cells, and the header {named}"
                )
        return widest

    def _check_quotes(self, frame: pd.DataFrame) -> None:
        """Refuse two stray quotes, which make one cell of all the rows between them."""
        if len(frame) + self.start.lines_above >= self.size.lines:  # no cell spans lines
            return
        for position, column in frame.items():
            end = 0 if position == frame.columns[-1] else -1
            for row in np.flatnonzero(column.str.contains("\n", regex=False, na=False)):
                cell = column.iloc[row]
                ends = [line.split(self.separator)[end].strip() for line in cell.split("\n")[1:-1]]
                if self._swallows(cell, frame.shape[1]) and _could_hold(frame.iloc[:, end], ends):
                    raise self._stray_quote(self._line_of(int(row)))

    def _swallows(self, cell: str, width: int) -> bool:
        """Whether a cell's lines after the first all look like rows of the table."""
        lines = cell.split("\n")[1:]
        if len(lines) * (width - 1) <= 2:  # prose may have that many commas
            return False
        whole_lines = lines[:-1] or lines
        return all(line.count(self.separator) >= width - 1 for line in whole_lines)

    def _stray_quote(self, line: object) -> InputError:
        return InputError(
            f"{self.path}:{line}: a quote opens here and is not closed, so it swallows the rows below. "
            "Remove it, or put the cell in quotes and double it"
        )


def _find_start(source: Source, lines: list[str]) -> tuple[str, Start]:
    """The separator, and where the table starts."""
    if not "".join(lines).strip():
        raise InputError(f"{source.path} is empty")
    divided = {each: FirstLines([_cells(line, each) for line in lines]) for each in _SEPARATORS}
    if source.header:
        if source.narrowest == 1 and plain(lines[0]).strip('"') in source.anchors:
            return _NO_SEPARATOR, Start(1, [lines[0].strip().strip('"')])
        for separator, first_lines in divided.items():
            if start := first_lines.header_that_names(source.anchors):
                return separator, start
    for separator, first_lines in divided.items():
        if _commas_divide_more(list(first_lines.rows.values()), separator):
            continue
        if start := first_lines.first_full_line(str(source.path), is_header=source.header):
            return separator, start
    if source.narrowest == 1 and source.header:
        return _NO_SEPARATOR, Start(1, [lines[0].strip().strip('"')])
    raise InputError(f"{source.path} has no columns; it starts {lines[0].strip()[:80]!r}")


def _commas_divide_more(rows: list[list[str]], separator: str) -> bool:
    """Whether commas are the true separator, as in `4,2,red|blue,0`.

    Nearly all rows must have one number of commas, which prose does not, and more than decimal marks give.
    """
    if separator in ", " or not rows:
        return False
    comma_counts = Counter(sum(cell.count(",") for cell in row) for row in rows)
    rows_alike = max(comma_counts.values())
    rows_with_more = 0
    for row in rows:
        commas = sum(cell.count(",") for cell in row if not NUMBER.fullmatch(cell))
        if commas >= len(row):
            rows_with_more += 1
    return min(rows_alike, rows_with_more) > 0.9 * len(rows)


def _could_hold(column: "pd.Series[Any]", cells: list[str]) -> bool:
    """Whether the cells could belong to a column. Not if it has few values, and most cells are others."""
    values = set(column.astype("string").str.strip().dropna())
    known = sum(cell in values or bool(NUMBER.fullmatch(cell)) for cell in cells)
    return 2 * len(values) > len(column) or 2 * known >= len(cells)


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line.rstrip("\r\n")
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
