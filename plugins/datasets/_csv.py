"""A table of numbers with one column of labels, as people and spreadsheets save it."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.api import Array, InputError, Samples

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_MAX_BYTES = 1 << 30
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class Table(NamedTuple):
    rows: Samples
    columns: list[str]
    spelled: dict[str, str]
    """Each text label, as the file first writes it."""


def read_csv(path: Path, label: str, ignore: Sequence[str] = ()) -> Table:
    """Every other column is a feature. The header is the first line that has the label's column."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is past the limit of {_MAX_BYTES >> 30} GB; save it as .npz")
        lines = path.read_text(encoding="utf-8-sig").split("\n")
        return _parse(lines, _plain(label), set(map(_plain, ignore)), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}") from error


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader if "".join(cells).strip())


def _find_header(lines: list[str], label: str, path: Path) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = list(map(_plain, cells))
            if label in names and sum(map(bool, names)) > 1:
                if names.count(label) > 1:
                    raise InputError(f"{path}:{number + 1}: two columns are named {label!r}")
                return number, separator, names
    raise InputError(
        f"{path} has no header that names {label!r} (the `label_column`) among its columns; "
        f"it starts {lines[0][:80]!r}"
    )


def _parse(lines: list[str], label: str, ignore: set[str], path: Path) -> Table:
    above, separator, names = _find_header(lines, label, path)
    # A column with no name is a row number or padding, never a feature.
    features = [index for index, name in enumerate(names) if name and name not in {label, *ignore}]
    if unknown := sorted(ignore - set(names)):
        raise InputError(f"{path} has no column {unknown[0]!r} to ignore")
    if not features:
        raise InputError(f"{path}: every column but the label's is ignored")
    features.sort(key=lambda index: _natural(names[index]))  # so that moving a column changes nothing
    at, last = names.index(label), max(index for index, name in enumerate(names) if name)
    numbers = _Numbers(path, [names[index] for index in features], decimal_comma=separator != ",")
    x, y, spelled = [], [], dict[str, str]()
    for offset, cells in _rows(lines[above + 1 :], separator):
        line = above + 1 + offset
        if len(cells) <= last or "".join(cells[last + 1 :]).strip():
            raise InputError(f"{path}:{line}: this row has {len(cells)} cells, and the header {last + 1}")
        if not (name := _plain(cells[at])):
            raise InputError(f"{path}:{line}: the label is missing")
        x.append(numbers.read([cells[index] for index in features], line))
        y.append(name)
        spelled.setdefault(name, " ".join(cells[at].split()))
    if not x:
        raise InputError(f"{path} has a header and no rows")
    numbers.check_unambiguous()
    try:
        labels = np.array([float(name.replace(",", ".")) for name in y])
    except ValueError:
        if twins := sorted({f"{name}." for name in y} & set(y)):
            raise InputError(
                f"{path}: the labels {twins[0]!r} and {twins[0][:-1]!r} may be one class; mend or rename one"
            ) from None
        labels = np.array(y)
    return Table(Samples(np.stack(x), labels), numbers.columns, spelled)


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


class _Numbers:
    """Reads rows of numbers, and watches that the file writes its decimals in one way."""

    def __init__(self, path: Path, columns: list[str], decimal_comma: bool) -> None:
        self.path, self.columns, self.decimal_comma = path, columns, decimal_comma
        self.first_use: dict[str, str] = {}
        self.certainly_decimal: set[str] = set()

    def read(self, cells: list[str], line: int) -> Array:
        if self.decimal_comma:
            joined = "".join(cells)
            for mark in (mark for mark in ".," if mark in joined and mark not in self.certainly_decimal):
                marked = [cell.strip() for cell in cells if mark in cell]
                self.first_use.setdefault(mark, f"{self.path}:{line}: {marked[0]!r}")
                if not all(map(_MAYBE_THOUSANDS.fullmatch, marked)):
                    self.certainly_decimal.add(mark)
        plain = [cell.replace(",", ".") for cell in cells] if self.decimal_comma else cells
        if (row := _finite(plain)) is None:
            index = next(index for index, cell in enumerate(plain) if _finite([cell]) is None)
            raise InputError(
                f"{self.path}:{line}: column {self.columns[index]!r} holds {cells[index][:40]!r}, "
                "which is not a plain number. Mend it, or list the column under `ignore`"
            )
        return row

    def check_unambiguous(self) -> None:
        for mark in sorted(self.first_use, key=self.certainly_decimal.__contains__):
            if len(self.first_use) > 1 or mark not in self.certainly_decimal:
                raise InputError(
                    f"{self.first_use[mark]} may have a thousands separator or a decimal mark. "
                    "Save the file with commas between cells, and decimal points"
                )


def _finite(cells: list[str]) -> Array | None:
    try:
        with np.errstate(over="ignore"):
            row = np.array(cells, dtype=np.float32)
    except ValueError:
        return None
    return row if np.isfinite(row).all() else None
