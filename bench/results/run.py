"""A finished run, and the files that hold what it measured."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from bench.api import Array, InputError
from bench.results.folder import private

FORMAT = 2
OPTIONAL_FILES = ("scores.parquet", "rows.parquet", "pictures.parquet")
GROUP_PREFIX = "group:"
COLUMNS = [
    *("dataset", "defense", "attack", "seed", "status", "reason", "profile", "train_rows", "members"),
    *("test_accuracy", "member_accuracy", "generalization_gap", "oracle_accuracy", "auc", "advantage"),
    *("tpr_at_1pct_fpr", "fpr_reached_1pct", "tpr_at_0.1pct_fpr", "fpr_reached_0.1pct", "queries"),
    *("auc_low", "auc_high", "epsilon_lower", "epsilon", "delta", "notes"),
]
_TEXT_COLUMNS = ("dataset", "defense", "attack", "status", "reason", "profile", "notes")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_RECORD_TYPES: dict[str, Any] = {"dataset": str, "seed": "int64", "record": "int64"}
_SCORE_TYPES: dict[str, Any] = {"dataset": str, "defense": str, "attack": str} | _RECORD_TYPES

Place = tuple[str, int, int]
"""A dataset, a seed and a record."""


def as_results(rows: list[dict[str, Any]]) -> pd.DataFrame:
    results = pd.DataFrame(rows)
    results = results.reindex(columns=[*COLUMNS, *sorted(set(results.columns) - set(COLUMNS))])
    return results.astype({"members": "Int64", "queries": "Int64", "notes": object}).fillna({"notes": ""})


def named_rows(
    dataset: str,
    seed: int,
    record: Array,
    ids: Array | None,
    labels: Array | None,
    groups: Mapping[str, Array],
) -> pd.DataFrame:
    """Some of `Run.rows`. A record without an id goes by its number."""
    columns = {"id": record if ids is None else ids} | ({} if labels is None else {"label": labels})
    columns |= {GROUP_PREFIX + name: values for name, values in groups.items()}
    frame = pd.DataFrame({"dataset": dataset, "seed": seed, "record": record} | columns)
    return frame.astype(dict.fromkeys(columns, str)).sort_values("record")


def no_scores() -> pd.DataFrame:
    return _empty(_SCORE_TYPES | {"member": "bool", "score": "float64"})


def no_rows() -> pd.DataFrame:
    return _empty(_RECORD_TYPES | {"id": str, "label": str})


def no_picture(place: Place) -> bytes | None:
    return None


def _empty(types: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(columns=list(types)).astype(types)


@dataclass(frozen=True, eq=False)
class Run:
    results: pd.DataFrame
    scores: pd.DataFrame
    about: dict[str, Any]
    rows: pd.DataFrame = field(default_factory=no_rows)
    """The id, label and groups of each scored record."""
    picture: Callable[[Place], bytes | None] = no_picture
    """A record's image, as a PNG."""

    @property
    def failed(self) -> bool:
        return bool((self.results["status"] == "failed").any())

    @classmethod
    def read(cls, folder: Path) -> "Run":
        """The folder needs only `results.csv` and `run.json`."""
        try:
            about = json.loads((folder / "run.json").read_bytes())
            if (version := about.pop("format")) > FORMAT:
                raise InputError(
                    f"its format is {version}, and this MemberBench reads up to {FORMAT}; upgrade it"
                )
            results = pd.read_csv(
                folder / "results.csv",
                dtype=dict.fromkeys(_TEXT_COLUMNS, str),
                keep_default_na=False,
                na_values=[""],
            )
            for name in _TEXT_COLUMNS:
                results[name] = results[name].fillna("").str.removeprefix("'")
            if "tuned" in results:
                results["tuned"] = results["tuned"].astype("string").str.removeprefix("'")
            found = {
                name: pd.read_parquet(folder / name) for name in OPTIONAL_FILES if (folder / name).exists()
            }
            stored: Any = found["pictures.parquet"].to_numpy() if "pictures.parquet" in found else []
            pictures = {(dataset, seed, record): png for dataset, seed, record, png in stored}
            scores, rows = found.get("scores.parquet", no_scores()), found.get("rows.parquet", no_rows())
            return cls(results, scores, about, rows, pictures.get)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"cannot read the run in {folder}: {cause}") from error

    def write(self, folder: Path, pictured: Iterable[Place] = ()) -> None:
        write_csv(self.results, folder / "results.csv")
        pictures = [(*place, png) for place in dict.fromkeys(pictured) if (png := self.picture(place))]
        frames = self.scores, self.rows, pd.DataFrame(pictures, columns=[*_RECORD_TYPES, "png"])
        for name, frame in zip(OPTIONAL_FILES, frames, strict=True):
            # A run in which nothing was scored still has its file of scores, though empty.
            if len(frame) or (frame is self.scores and not (self.results["status"] == "ok").any()):
                frame.to_parquet(private(folder / name), index=False)
        about = json.dumps({"format": FORMAT} | self.about, indent=1, allow_nan=False)
        (folder / "run.json").write_text(about + "\n", encoding="utf-8")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    text = frame.select_dtypes(exclude="number").map(_as_text)
    frame = frame.assign(**{str(name): column for name, column in text.items()})
    frame.rename(columns=_as_text).to_csv(path, index=False, encoding="utf-8")


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
