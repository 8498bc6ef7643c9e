import re
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from bench.api import Array, Data, Dataset, InputError, Samples
from bench.tables import (
    MISSING,
    ColumnError,
    Encoding,
    Notation,
    Sheet,
    are_fractions,
    class_labels,
    group_names,
    identifiers,
    plain,
    read_table,
)

_MOST_FRACTIONS = 20  # more of them are likelier amounts than codes


def _one_or_many(given: Any) -> Any:
    return [given] if isinstance(given, int | str) else given


Columns = Annotated[tuple[int | str, ...], BeforeValidator(_one_or_many)]


class CsvTable(Dataset):
    """Your table, as CSV, Excel, JSON Lines or Parquet. Columns go by name, or by position."""

    path: Path
    """The file. Text may be compressed, and Parquet may be a folder."""
    encoding: str | None = None
    """The encoding of a text file, such as cp1252. It is UTF-8 by default."""
    sheet: str | None = None
    """The worksheet, for a workbook in which several could be the table."""
    label_column: int | str = "label"
    """The column of classes, as numbers or text."""
    header: bool = True
    ignore: Columns = ()
    """Columns that are no features."""
    id: int | str | None = None
    """Names each row in records.csv."""
    person: int | str | None = None
    """Rows that share it are one person, and the verdict is about persons."""
    groups: Columns = ()
    """Leaks are also looked for within each value of these."""
    text: Columns = ()
    """Columns of free text."""
    encoder: str | None = None
    """A sentence encoder on the hub, for the text. By default its words are hashed."""
    categories: Columns = ()
    """Columns that are categories though they look like numbers."""
    missing: tuple[str, ...] = MISSING
    """What stands for a missing value, besides an empty cell."""
    unlabelled: Literal["refuse", "drop"] = "refuse"
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a file that leaves it in doubt."""
    dates: Literal["day-first", "month-first"] | None = None
    """The order of day and month, for a file that leaves it in doubt."""

    def load(self, data_dir: Path) -> Data:
        roles = {"label_column": self.label_column, "id": self.id, "person": self.person}
        given = {role: column for role, column in roles.items() if column is not None}
        sheet = read_table(
            self.path,
            Notation(self.missing, self.decimal, self.dates),
            header=self.header,
            anchors=[self.label_column] if isinstance(self.label_column, str) else (),
            verbatim=[*given.values(), *self.text, *self.categories, *self.ignore],
            encoding=self.encoding,
            worksheet=self.sheet,
        )
        names = {role: sheet.name(column, f"for `{role}`") for role, column in given.items()}
        return self.of_sheet(sheet, data_dir, names)

    def of_sheet(self, sheet: Sheet, data_dir: Path, roles: dict[str, str]) -> Data:
        """Encode a table that has been read. `roles` names the `label_column`, and any `id` and `person`."""
        ignored = _column_names(sheet, self.ignore, "ignore")
        text = _column_names(sheet, self.text, "text")
        categories = _column_names(sheet, self.categories, "categories")
        group_columns = _column_names(sheet, self.groups, "groups")

        # How each column was read, for the report. So far it holds the columns that are no features.
        left_out = dict.fromkeys(sheet.row_numbers, "left out, being row numbers")
        reading = dict(left_out)
        reading |= dict.fromkeys(ignored, "ignored")
        reading |= {name: role.removesuffix("_column") for role, name in roles.items()}
        feature_columns = [name for name in sheet.frame.columns if name not in reading]
        # In the order of their names, so that moving a column changes nothing.
        frame = sheet.frame[sorted(feature_columns, key=_natural_order)]

        faults: list[str] = []  # collected, so that one message names every faulty column

        def read(name: str, reader: Any) -> Any:
            try:
                return reader(sheet.frame[name], sheet.notation)
            except ColumnError as error:
                faults.append(sheet.fault(name, error))

        labels = read(roles["label_column"], self._labels)
        groups = {name: read(name, group_names) for name in group_columns}
        owners = {role: read(roles[role], identifiers) for role in ("id", "person") if role in roles}
        try:
            encoding = Encoding.fit(
                frame, sheet.notation, sheet.fault, text=text, categories=categories, encoder=self.encoder
            )
        except InputError as error:
            faults.append(str(error))
        if faults:
            raise InputError("\n".join(faults))

        y, classes = labels
        x = encoding.features(frame, sheet.fault, data_dir / "embeddings")
        unlabelled = y < 0
        kept = ~unlabelled if unlabelled.any() else slice(None)  # a slice spares a copy
        label_reading = f"label, {len(classes):,} classes"
        if unlabelled.any():
            label_reading += f", {unlabelled.sum():,} rows without one dropped"
        if sheet.has_dropped_totals:
            label_reading += ", a row of totals dropped"
        reading[roles["label_column"]] = label_reading
        reading |= {column.name: str(column) for column in encoding.columns} | encoding.cut_texts(frame)
        left_out |= {column.name: str(column) for column in encoding.columns if column.kind == "left-out"}
        if unlabelled.any() or sheet.has_dropped_totals:
            left_out[roles["label_column"]] = label_reading

        return Data(
            Samples(x[kept], y[kept]),
            classes=classes,
            ids=owners["id"][kept] if "id" in owners else None,
            groups={name: values[kept] for name, values in groups.items()},
            columns=encoding.feature_names(),
            persons=_persons(owners["person"])[kept] if "person" in owners else None,
            reading={name: reading[name] for name in sheet.frame.columns},
            outside_data=encoding.encoder_in_use or "",
            schema=encoding.schema(),
            cells=frame[kept],
            remarks=[f"{name}: {told}." for name, told in left_out.items() if reading[name] == told],
        )

    def _labels(self, column: "pd.Series[Any]", notation: Notation) -> tuple[Array, list[str]]:
        y, classes = class_labels(column, notation)
        if (y < 0).any() and self.unlabelled == "refuse":
            raise ColumnError(
                f"is empty here, and in {(y < 0).sum():,} of {len(y):,} rows. Set `unlabelled: drop`, "
                "or `missing: []` if NA or ? is a class",
                int(np.argmax(y < 0)),
            )
        if (
            len(classes) > _MOST_FRACTIONS
            and are_fractions(classes)
            and self.label_column not in self.categories
        ):
            raise ColumnError(
                "holds fractions, but labels must be classes. For codes, list it under `categories`"
            )
        if len(classes) > max(2, len(y) // 2):
            raise ColumnError(f"has {len(classes):,} values in {len(y):,} rows, so it holds no classes")
        return y, classes


def _column_names(sheet: Sheet, columns: tuple[int | str, ...], setting: str) -> list[str]:
    return [sheet.name(column, f"for `{setting}`") for column in columns]


def _persons(names: Array) -> Array:
    """Each row's person, as first spelled. A row with no person is a person of its own."""
    spelled = pd.Series(names, dtype="string")
    if (spelled == "").mean() > 0.5:
        raise InputError("most rows have no `person`. Name the person in each of their rows")
    first_spelling = spelled.groupby(spelled.str.casefold()).transform("first")
    return first_spelling.mask(spelled == "", "(row " + (spelled.index + 1).astype(str) + ")").to_numpy(
        object
    )


def _natural_order(name: str) -> str:
    """A sort key that puts x2 before x10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), plain(name))
