"""Putting a set of files in a folder, all or none."""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from bench.api import InputError

RANKING_FILE = "ranking.csv"
SHAREABLE_FILES = (
    *("verdicts.csv", RANKING_FILE, "results.csv", "groups.csv", "run.json"),
    *("table.tex", "tables.tex", "tables.md", "plots"),
)
"""Besides `report.html`. Any other file of a run's folder is written with `private`."""
FILES_OF_AN_OLDER_AUDIT = ("suite.yaml", "data.parquet")
"""Up to format 3, an audit's folder had a copy of the user's rows."""
_FILES_OF_EVERY_RUN = (
    *SHAREABLE_FILES,
    *("report.html", "records.html", "records.csv", "errors.txt"),
    *("scores.parquet", "rows.parquet", "risks.parquet", "pictures.parquet"),
)
_DRAFT = ".bench-draft"
_ARRIVING = ".bench-arriving"


def private(path: Path) -> Path:
    """A new file that only its owner can read, for what tells who is a member."""
    path.touch(mode=0o600)
    return path


def make_private(path: Path) -> None:
    """Closes a file, or a folder and all in it, to everyone but its owner."""
    for each in [path, *path.rglob("*")]:
        if each.exists() and not each.is_symlink() and each.stat().st_mode & 0o077:
            each.chmod(each.stat().st_mode & 0o700)


def check_writable(folder: Path, option: str) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{option}: {nearest} is not a folder that can be written to")


def check_run_folder(folder: Path, option: str, inputs: Iterable[Path] = ()) -> None:
    """Before any work: can a run be written there, without displacing a file that is not an earlier run's?"""
    check_writable(folder, option)
    finish_a_killed_swap(folder)
    for path in inputs:
        if path.resolve() in [(folder / name).resolve() for name in _FILES_OF_EVERY_RUN]:
            raise InputError(f"{option}: the results would replace the input {path}. Name another folder")
    _check_are_ours(folder, _FILES_OF_EVERY_RUN, option)


def _check_are_ours(folder: Path, names: Iterable[str], option: str) -> None:
    try:
        stored = json.loads((folder / "run.json").read_bytes())
        is_a_run = "format" in stored and "experiments" in stored["suite"]
    except (OSError, ValueError, TypeError, KeyError):
        is_a_run = False
    for name in names:
        if os.path.lexists(folder / name) and not is_a_run:
            raise InputError(
                f"{option}: {folder / name} is not from an earlier run, and would be replaced. "
                "Name another folder"
            )


@contextmanager
def replacing(folder: Path, outdated: Collection[str] = ()) -> Iterator[Path]:
    """A draft folder whose files move into the folder once all are written.

    Those that they displace, and the `outdated` ones, are kept under `earlier`. Only its owner can read
    that, since an older release's files may name records. Old files leave before a new one arrives, so that
    two runs never mix.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        _settle(folder)
        draft = folder / _DRAFT
        draft.mkdir(mode=0o700)
        try:
            yield draft
            _set_aside(folder, [*(path.name for path in draft.iterdir()), *outdated])
            draft.rename(folder / _ARRIVING)  # from this moment, the new run is the folder's
        finally:
            _settle(folder)


def _set_aside(folder: Path, names: list[str]) -> None:
    """Moves the earlier run's files into the draft, from where they can go back or on."""
    _check_are_ours(folder, names, "the run's folder")
    leaving = [folder / name for name in dict.fromkeys(names) if name != "plots"]
    for plot in (folder / "plots").glob("[0-9]*-*.p[nd][gf]"):
        if plot.with_suffix(".png").exists() and plot.with_suffix(".pdf").exists():  # any other is the user's
            leaving.append(plot)
    taken = [path for path in (folder / "earlier").glob("*") if path.name.isdecimal()]
    number = max((int(path.name) for path in taken), default=0) + 1
    aside = folder / _DRAFT / "earlier" / str(number)
    for path in filter(Path.exists, leaving):
        _move(path, aside / path.relative_to(folder))


def finish_a_killed_swap(folder: Path) -> None:
    if (folder / _ARRIVING).exists() or (folder / _DRAFT / "earlier").exists():
        with FileLock(folder / ".lock"):
            _settle(folder)


def _settle(folder: Path) -> None:
    """Completes a swap that got as far as `_ARRIVING`, and undoes any other. It may be cut short itself."""
    draft = folder / _DRAFT
    arriving = folder / _ARRIVING
    for source in [arriving, *(draft / "earlier").glob("*")]:
        if source.resolve() != folder.resolve() / source.relative_to(folder):
            raise InputError(f"{source} is a link; remove it")
        for path in list(filter(Path.is_file, source.rglob("*"))):
            _move(path, folder / path.relative_to(source))
    if arriving.exists():
        for earlier in (folder / "earlier").glob("[0-9]*"):
            make_private(earlier)
    for scratch in filter(Path.exists, (draft, arriving)):
        shutil.rmtree(scratch)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)
