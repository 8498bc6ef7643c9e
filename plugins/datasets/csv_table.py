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
    class_labels,
    group_names,
    plain,
    read_table,
)

Columns = Annotated[
    tuple[int | str, ...], BeforeValidator(lambda given: [given] if isinstance(given, int | str) else given)
]


class CsvTable(Dataset):
    """Your table, as CSV or Parquet. Columns go by name, or by position from 0 or from the end."""

    path: Path
    """The file. CSV may be compressed."""
    label_column: int | str = "label"
    """The column of classes, as numbers or text."""
    header: bool = True
    ignore: Columns = ()
    """Columns that are no features."""
    id: int | str | None = None
    """Names each row in records.csv."""
    person: int | str | None = None
    """Rows that share it stay on one side."""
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
    """For a file that leaves it in doubt."""
    dates: Literal["day-first", "month-first"] | None = None
    """Likewise."""

    def load(self, data_dir: Path) -> Data:
        roles = {"label_column": self.label_column, "id": self.id, "person": self.person}
        given = {role: column for role, column in roles.items() if column is not None}
        sheet = read_table(
            self.path,
            Notation(self.missing, self.decimal, self.dates),
            header=self.header,
            anchors=[self.label_column] if isinstance(self.label_column, str) else (),
            verbatim=[*given.values(), *self.text, *self.categories, *self.ignore],
        )
        return self.of_sheet(
            sheet, data_dir, {role: sheet.name(column, f"for `{role}`") for role, column in given.items()}
        )

    def of_sheet(self, sheet: Sheet, data_dir: Path, roles: dict[str, str]) -> Data:
        ignored, text, categories, groups = (
            [sheet.name(column, f"for `{key}`") for column in getattr(self, key)]
            for key in ("ignore", "text", "categories", "groups")
        )
        made = dict.fromkeys(sheet.row_numbers, "left out, being row numbers") | dict.fromkeys(
            ignored, "ignored"
        )
        made |= {name: role.removesuffix("_column") for role, name in roles.items()}
        # In the order of their names, so that moving a column changes nothing.
        frame = sheet.frame[sorted((name for name in sheet.frame.columns if name not in made), key=_natural)]
        faults: list[str] = []

        def read(name: str, reader: Any) -> Any:
            try:
                return reader(sheet.frame[name], sheet.notation)
            except ColumnError as error:
                faults.append(sheet.fault(name, error))

        labels, named = (
            read(roles["label_column"], self._labels),
            {name: read(name, group_names) for name in groups},
        )
        try:
            encoding = Encoding.fit(
                frame, sheet.notation, sheet.fault, text=text, categories=categories, encoder=self.encoder
            )
        except InputError as error:
            faults.append(str(error))
        if faults:
            raise InputError("\n".join(faults))

        (y, classes), x = labels, encoding.features(frame, sheet.fault, data_dir / "embeddings")
        kept = slice(None) if (y >= 0).all() else y >= 0
        made[roles["label_column"]] = (
            f"label, {len(classes):,} classes"
            + f", {(y < 0).sum():,} rows without one dropped" * bool((y < 0).any())
        )
        made |= {column.name: str(column) for column in encoding.columns}
        return Data(
            Samples(x[kept], y[kept]),
            classes=classes,
            ids=sheet.frame[roles["id"]].astype("string").fillna("").to_numpy(object)[kept]
            if "id" in roles
            else None,
            groups={name: values[kept] for name, values in named.items()},
            columns=encoding.feature_names(),
            persons=_persons(sheet.frame[roles["person"]], self.missing)[kept] if "person" in roles else None,
            reading={name: made[name] for name in sheet.frame.columns},
            outside_data=(self.encoder or "") * any(column.kind == "text" for column in encoding.columns),
        )

    def _labels(self, column: "pd.Series[Any]", notation: Notation) -> tuple[Array, list[str]]:
        y, classes = class_labels(column, notation)
        if (y < 0).any() and self.unlabelled == "refuse":
            raise ColumnError(
                f"is empty here, and in {(y < 0).sum():,} of {len(y):,} rows. Set `unlabelled: drop` for "
                "these and for a row of totals, or `missing: []` if NA or ? is a class",
                int(np.argmax(y < 0)),
            )
        if len(classes) > max(2, len(y) // 2):
            raise ColumnError(f"has {len(classes):,} values in {len(y):,} rows, so it holds no classes")
        return y, classes


def _persons(column: "pd.Series[Any]", missing: tuple[str, ...]) -> Array:
    """A row with no person is a person of its own."""
    names = column.astype("string").str.strip().str.casefold()
    codes = pd.factorize(names.mask(names.isin(["", *map(plain, missing)])))[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), plain(name))
