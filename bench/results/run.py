"""A finished run, and its folder."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from bench.api import InputError

FORMAT = 1
_TEXT_COLUMNS = ("dataset", "defense", "attack", "status", "reason", "profile", "notes")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


@dataclass(frozen=True, eq=False)
class Run:
    results: pd.DataFrame
    scores: pd.DataFrame
    about: dict[str, Any]

    @property
    def failed(self) -> bool:
        return bool((self.results["status"] == "failed").any())

    @classmethod
    def read(cls, folder: Path, *, scores: bool = True) -> "Run":
        """Without `scores`, the folder needs only `results.csv` and `run.json`."""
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
            return cls(
                results, pd.read_parquet(folder / "scores.parquet") if scores else pd.DataFrame(), about
            )
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"cannot read the run in {folder}: {cause}") from error

    def write(self, folder: Path) -> None:
        text = self.results.select_dtypes(exclude="number").map(_as_text)
        self.results.assign(**{str(name): column for name, column in text.items()}).to_csv(
            folder / "results.csv", index=False, encoding="utf-8"
        )
        (folder / "scores.parquet").touch(mode=0o600)  # it says who is a member
        self.scores.to_parquet(folder / "scores.parquet", index=False)
        about = json.dumps({"format": FORMAT} | self.about, indent=1, allow_nan=False)
        (folder / "run.json").write_text(about + "\n", encoding="utf-8")


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def check_writable(folder: Path, option: str) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{option}: {nearest} is not a folder that can be written to")


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """A draft folder whose files take their place once all are written. Those that they displace are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as draft:
        yield Path(draft)
        with FileLock(folder / ".lock"):
            _swap_in(Path(draft), folder)


def _swap_in(draft: Path, folder: Path) -> None:
    """Old files leave before a new one arrives, `run.json` first and last, so that two runs never mix."""
    names = sorted((path.name for path in draft.iterdir()), key=lambda name: name == "run.json")
    taken = [int(path.name) for path in (folder / "earlier").glob("*") if path.name.isdecimal()]
    earlier = folder / "earlier" / str(max(taken, default=0) + 1)
    moves = [(folder / name, earlier / name) for name in reversed(names) if (folder / name).exists()]
    if moves:
        earlier.mkdir(parents=True)
    moves += [(draft / name, folder / name) for name in names]
    with ExitStack() as undo:
        for source, target in moves:
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()
