from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.api import Data, Dataset, InputError, Samples, as_labels, numbered
from bench.plugins.datasets._csv import read_csv


class CsvTable(Dataset):
    """Your table: a header, one column of labels, and numbers in the others."""

    path: Path
    """The .csv file."""
    label_column: str = "label"
    """The column of classes, as numbers or text."""
    ignore: tuple[str, ...] = ()
    """Columns that are no features, such as an id."""

    def load(self, data_dir: Path) -> Data:
        rows, columns, spelled = read_csv(self.path, self.label_column, self.ignore)
        where = f"{self.path}: the column {self.label_column!r}"
        labels = as_labels(rows.y, len(rows), where)
        if (classes := len(np.unique(labels))) > max(2, len(rows) // 2):
            raise InputError(f"{where} has {classes:,} values in {len(rows):,} rows, so it holds no classes")
        data = numbered(Samples(rows.x, labels))
        return replace(
            data, classes=[spelled.get(name, name) for name in data.classes or ()], columns=columns
        )
