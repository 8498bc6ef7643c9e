"""A table's file, in whichever format, with its faults as clear errors."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pandas as pd
from python_calamine import CalamineError

from bench.api import InputError
from bench.tables.cells import TEXT, ColumnError, Notation, plain
from bench.tables.delimited import Delimited
from bench.tables.numbers import decimal_mark, numbers_if_plain
from bench.tables.sheet import Cells, Column, Sheet, named_sheet
from bench.tables.source import MAX_BYTES, Source
from bench.tables.totals import without_totals
from bench.tables.typed_formats import read_json_lines, read_parquet, read_workbook

_NOT_TABLES = (".pkl", ".pickle", ".joblib", ".npz", ".npy", ".pt", ".pth", ".h5", ".feather", ".json")
_FAULTS_OF_A_FILE = (OSError, ValueError, EOFError, LookupError, csv.Error, CalamineError, ParseError)
_FAULTS_OF_AN_ARCHIVE = (lzma.LZMAError, zlib.error, zipfile.BadZipFile)


def read_table(
    path: Path,
    notation: Notation,
    *,
    header: bool = True,
    anchors: Collection[str] = (),
    verbatim: Collection[Column] = (),
    narrowest: int = 2,
    encoding: str | None = None,
    worksheet: str | None = None,
) -> Sheet:
    """Read delimited text, JSON Lines, a workbook or Parquet. Any fault raises `InputError`.

    Parameters
    ----------
    path
        The file.
    notation
        How it writes its values, as far as that is known.
    header
        Whether it names its columns.
    anchors
        Names that it should have. The header is the first line with one of them, or else the first full line.
    verbatim
        The columns that stay text.
    narrowest
        The least number of columns that it may have.
    encoding
        That of a text file. The default is UTF-8.
    worksheet
        The one to read, where a workbook leaves that in doubt.

    Returns
    -------
    Sheet
        The table, which can name the place of a fault.

    Examples
    --------
    ```py
    sheet = read_table(Path("visits.csv"), Notation(), anchors=["label"])
    y, classes = class_labels(sheet.frame["label"], sheet.notation)
    ```
    """
    source = Source(path, encoding, header, set(map(plain, anchors)), narrowest, worksheet)
    with _clear_errors(path, encoding):
        cells = _read_cells(source, notation)
    if cells.frame.empty:
        raise InputError(f"{path} has no rows")
    sheet = named_sheet(path, cells, notation)
    as_typed = sheet.names_among(verbatim)
    if cells.may_have_decimal_commas and not notation.decimal:
        sheet = _with_its_decimal_mark(sheet, as_typed)
    columns = {
        name: _as_typed(column) if name in as_typed else numbers_if_plain(column, sheet.notation)
        for name, column in sheet.frame.items()
    }
    return without_totals(replace(sheet, frame=pd.DataFrame(columns, copy=False)))


def read_lines(path: Path, encoding: str | None) -> Sheet:
    """A table whose one column, `text`, holds the file's lines that are not blank."""
    source = Source(path, encoding)
    with _clear_errors(path, encoding):
        source.checked_size()
        with source.text() as text:
            lines = {number: line.rstrip("\r\n") for number, line in enumerate(text, 1) if line.strip()}
    numbers = list(lines)
    frame = pd.DataFrame({"text": list(lines.values())})
    return Sheet(path, frame, Notation(), lambda row: f"{path}:{numbers[row]}", row_numbers=[])


@contextmanager
def _clear_errors(path: Path, encoding: str | None) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text. Name its encoding, such as cp1252 or utf-16, with "
            "`encoding` in a suite or with --encoding"
        ) from error
    except InputError:
        raise
    except (*_FAULTS_OF_A_FILE, *_FAULTS_OF_AN_ARCHIVE) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _read_cells(source: Source, notation: Notation) -> Cells:
    path = source.path
    suffix = source.unpacked_name.suffix.lower()
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_BYTES >> 30} GB; use a sample of it")
    if path.is_dir() or suffix in (".parquet", ".pq"):
        return read_parquet(source)
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return read_workbook(source, notation)
    if suffix in (".jsonl", ".ndjson"):
        return read_json_lines(source, notation)
    if suffix in _NOT_TABLES:
        raise InputError(
            f"{path}: a {suffix} file is not read; save the table as CSV, Parquet or JSON Lines (.jsonl)"
        )
    usual_limit = csv.field_size_limit(MAX_BYTES)  # it holds for the whole process
    try:
        return Delimited(source).read()
    finally:
        csv.field_size_limit(usual_limit)


def _with_its_decimal_mark(sheet: Sheet, as_typed: Collection[str]) -> Sheet:
    try:
        mark = decimal_mark(sheet.frame.drop(columns=list(as_typed)))
    except ColumnError as error:
        raise InputError(f"{sheet.place(error.row or 0)}: {error}. {error.setting}") from error
    return replace(sheet, notation=replace(sheet.notation, decimal=mark))


def _as_typed(column: pd.Series) -> pd.Series:
    return column.astype("string").astype(TEXT) if column.dtype.kind in "iuf" else column
