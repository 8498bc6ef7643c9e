"""A finished run, and the files that hold what it measured."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from bench.api import Array, InputError
from bench.results.folder import finish_a_killed_swap, private
from bench.results.manifest import FORMAT, Manifest
from bench.results.spreadsheets import read_csv, write_csv
from bench.results.upgrades import StoredRun, quotes_an_error, upgraded

SCORES_FILE = "scores.parquet"
ROWS_FILE = "rows.parquet"
RISKS_FILE = "risks.parquet"
PICTURES_FILE = "pictures.parquet"
ERRORS_FILE = "errors.txt"
OPTIONAL_FILES = (SCORES_FILE, ROWS_FILE, RISKS_FILE, PICTURES_FILE, ERRORS_FILE)
GROUP_PREFIX = "group:"
ROW_COUNT = "rows"
"""The column of `Run.rows` that says how many rows a person has."""
CELL = ["dataset", "defense", "attack", "seed"]
"""The columns that identify a row of the results."""
COLUMNS = [
    *CELL,
    *("status", "reason", "profile", "train_rows", "members"),
    *("test_accuracy", "member_accuracy", "generalization_gap", "oracle_accuracy", "auc", "advantage"),
    *("tpr_at_1pct_fpr", "fpr_reached_1pct", "tpr_at_0.1pct_fpr", "fpr_reached_0.1pct", "queries"),
    *("auc_low", "auc_high", "epsilon_lower", "epsilon", "delta", "notes"),
]
"""The first columns of the results. Any others follow by the alphabet."""
_TEXT_COLUMNS = ("dataset", "defense", "attack", "status", "reason", "profile", "notes")
_RECORD_TYPES: dict[str, Any] = {"dataset": str, "seed": "int64", "record": "int64"}
_SCORE_TYPES: dict[str, Any] = {"dataset": str, "defense": str, "attack": str} | _RECORD_TYPES


class RecordKey(NamedTuple):
    dataset: str
    seed: int
    record: int


def as_results(rows: list[dict[str, Any]] | pd.DataFrame) -> pd.DataFrame:
    """With the columns of `results.csv`, in their order."""
    results = pd.DataFrame(rows)
    results = results.reindex(
        columns=[*COLUMNS, *sorted({*results.columns, "non_members", "targets"} - set(COLUMNS))]
    )
    counts = dict.fromkeys(["targets", "members", "non_members", "queries"], "Int64")
    return results.astype(counts).astype({"notes": object}).fillna({"notes": ""})


def named_rows(
    dataset: str,
    seed: int,
    record: Array,
    ids: Array | None,
    labels: Array | None,
    groups: Mapping[str, Array],
) -> pd.DataFrame:
    """One split's part of `Run.rows`. A record without an id goes by its number.

    A person's rows have one `record`.
    """
    columns = {"id": record if ids is None else ids}
    if labels is not None:
        columns["label"] = labels
    columns |= {GROUP_PREFIX + name: values for name, values in groups.items()}
    frame = pd.DataFrame({"dataset": dataset, "seed": seed, "record": record} | columns)
    frame = frame.astype(dict.fromkeys(columns, str)).sort_values("record", kind="stable")
    if frame["record"].is_unique:
        return frame
    row_counts = frame.groupby("record")["record"].transform("size")
    return frame.assign(**{ROW_COUNT: row_counts}).drop_duplicates()


def no_scores() -> pd.DataFrame:
    return _empty(_SCORE_TYPES | {"member": "bool", "score": "float64", "target": "int64"})


def no_risks() -> pd.DataFrame:
    return _empty({"dataset": str, "defense": str} | _RECORD_TYPES | {"risk": float, "accuracy": float})


def no_rows() -> pd.DataFrame:
    return _empty(_RECORD_TYPES | {"id": str, "label": str})


def no_picture(key: RecordKey) -> bytes | None:
    return None


def _empty(types: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(columns=list(types)).astype(types)


@dataclass(frozen=True, eq=False)
class Run:
    results: pd.DataFrame
    """One row for each cell: an attack on a defense, on one dataset and seed."""
    scores: pd.DataFrame
    """One row for each record and target of each cell."""
    manifest: Manifest
    rows: pd.DataFrame = field(default_factory=no_rows)
    """The id, label and groups of each scored record. A person may have several lines."""
    risks: pd.DataFrame = field(default_factory=no_risks)
    """One row for each member of each defense that had references. Its figures are as in `Risks`."""
    picture: Callable[[RecordKey], bytes | None] = no_picture
    """Gives a record's image, as a PNG."""

    @property
    def failed(self) -> bool:
        return bool((self.results["status"] == "failed").any())

    @classmethod
    def read(cls, folder: Path) -> "Run":
        """Opens a folder of any format. It needs only `results.csv` and `run.json`."""
        try:
            finish_a_killed_swap(folder)
            return cls._read(folder)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"cannot read the run in {folder}: {cause}") from error

    @classmethod
    def _read(cls, folder: Path) -> "Run":
        stored = json.loads((folder / "run.json").read_bytes())
        if stored["format"] > FORMAT:
            raise InputError(
                f"its format is {stored['format']}, and this MemberBench reads up to {FORMAT}; upgrade it"
            )
        results = read_csv(
            folder / "results.csv", text_columns=[*_TEXT_COLUMNS, "tuned", "attack_notes", "metric"]
        )
        results = results.fillna(dict.fromkeys(_TEXT_COLUMNS, ""))
        scores = _read_if_kept(folder / SCORES_FILE, no_scores())
        rows = _read_if_kept(folder / ROWS_FILE, no_rows())
        current = upgraded(StoredRun(stored, results, scores, rows))
        stored_pictures = _read_if_kept(folder / PICTURES_FILE, pd.DataFrame()).to_numpy()
        pictures = {RecordKey(*key): png for *key, png in stored_pictures}
        manifest = Manifest.model_validate(current.manifest)
        risks = _read_if_kept(folder / RISKS_FILE, no_risks())
        return cls(current.results, current.scores, manifest, current.rows, risks, pictures.get)

    def write(self, folder: Path, pictured: Iterable[RecordKey] = ()) -> None:
        write_csv(self.results, folder / "results.csv")
        # A run in which nothing was scored still has its file of scores, though empty.
        if len(self.scores) or not (self.results["status"] == "ok").any():
            self.scores.to_parquet(private(folder / SCORES_FILE), index=False)
        for name, table in {ROWS_FILE: self.rows, RISKS_FILE: self.risks}.items():
            if len(table):
                table.to_parquet(private(folder / name), index=False)
        pictures = {key: self.picture(key) for key in pictured}
        if kept := [(*key, png) for key, png in pictures.items() if png]:
            frame = pd.DataFrame(kept, columns=[*RecordKey._fields, "png"])
            frame.to_parquet(private(folder / PICTURES_FILE), index=False)
        if errors := [f"{job.job}\n{job.traceback}" for job in self.manifest.jobs if job.traceback]:
            private(folder / ERRORS_FILE).write_text("\n".join(errors), "utf-8", "backslashreplace")
        (folder / "run.json").write_text(self.manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")


def has_unsafe_results(folder: Path) -> bool:
    """Whether the folder's `results.csv` must be written anew before it may be shared."""
    return quotes_an_error((folder / "results.csv").read_text(encoding="utf-8"))


def _read_if_kept(path: Path, otherwise: pd.DataFrame) -> pd.DataFrame:
    return pd.read_parquet(path) if path.exists() else otherwise
