"""Named tables: read from DATA_DIR, plain or compressed, or else downloaded. Either way they are checked."""

import gzip
import hashlib
import tarfile
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from bench.api import Data, Dataset, InputError, Samples
from bench.plugins.datasets._download import fetch
from bench.plugins.datasets.csv_table import CsvTable
from bench.tables import Notation, read_table

_ADULT_COLUMNS = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex "
    "capital-gain capital-loss hours-per-week native-country income"
)


class _PublicTable(Dataset):
    url: ClassVar[str]
    file: ClassVar[str]
    sha256: ClassVar[str]

    def is_local(self, data_dir: Path) -> bool:
        return any((data_dir / name).exists() for name in (self.file, f"{self.file}.gz"))

    def _checked(self, data_dir: Path) -> Path:
        packed = data_dir / f"{self.file}.gz"
        if not packed.exists():
            return fetch(self.url, f"sha256:{self.sha256}", data_dir / self.file, packed.name)
        with gzip.open(packed) as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != self.sha256:
                raise InputError(
                    f"{packed} fails its sha256 checksum. Replace it with {self.url}, or delete it"
                )
        return packed


class Adult(_PublicTable):
    """UCI Adult: does each of 32,561 people in the 1994 US census earn over $50,000? Groups: sex and race."""

    paper = "Becker and Kohavi, Adult, UCI Machine Learning Repository, 1996; CC BY 4.0"
    url = "https://archive.ics.uci.edu/ml/machine-learning-databases/adult/adult.data"
    file = "adult.data"
    sha256 = "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d"

    def load(self, data_dir: Path) -> Data:
        sheet = read_table(self._checked(data_dir), Notation(), header=False)
        sheet = replace(sheet, frame=sheet.frame.set_axis(_ADULT_COLUMNS.split(), axis=1))
        table = CsvTable(path=sheet.path, groups=("sex", "race"))
        return table.of_sheet(sheet, data_dir, {"label_column": "income"})


class Banking77(_PublicTable):
    """banking77: 10,003 customers' questions, in 77 classes."""

    paper = "Casanueva et al., Efficient Intent Detection with Dual Sentence Encoders, 2020; CC BY 4.0"
    url = "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/57ec275/banking_data/train.csv"
    file = "banking77-train.csv"
    sha256 = "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b"

    encoder: str | None = None
    """A sentence encoder on the hub. By default the words are hashed."""

    def load(self, data_dir: Path) -> Data:
        table = CsvTable(
            path=self._checked(data_dir), label_column="category", text=("text",), encoder=self.encoder
        )
        return table.load(data_dir)


class Location30(_PublicTable):
    """Location-30: 446 flags for the kinds of place that each of 5,010 people visited, in 30 classes."""

    paper = "Shokri et al., Membership Inference Attacks against Machine Learning Models, IEEE S&P 2017"
    url = (
        "https://raw.githubusercontent.com/privacytrustlab/datasets/"
        "169de9de00de049dd2e571cf7279e64698ac046a/dataset_location.tgz"
    )
    file = "dataset_location.tgz"
    sha256 = "927203f85a868f8ee17a0ded1dc61699efe602167beabe34fbf45b4b1de94b33"

    def load(self, data_dir: Path) -> Data:
        with tarfile.open(self._checked(data_dir)) as archive:
            lines = archive.extractfile("bangkok")
            assert lines  # the archive has passed its checksum
            table = np.loadtxt(lines, dtype=np.int64, delimiter=",", quotechar='"')
        labels, y = np.unique(table[:, 0], return_inverse=True)
        return Data(Samples(table[:, 1:].astype(np.float32), y), classes=list(map(str, labels)))
