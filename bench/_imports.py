"""A record of each module's file as it was when Python imported it.

Python keeps none, and the cache needs one: a result must be stored under the code that made it, which
after an edit is not the code in the file. `bench.store.sources` reads these records.

It also times imports, so that the first fit of a process does not seem to be the slowest.
"""

import builtins
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

WATCHING_SINCE_NS = time.time_ns()


@dataclass(frozen=True)
class Stamp:
    """What shows that a file was written again, without reading it."""

    modified_ns: int
    size: int

    @classmethod
    def of(cls, file: str) -> "Stamp":
        status = Path(file).stat()
        return cls(status.st_mtime_ns, status.st_size)


@dataclass(eq=False)
class ImportRecord:
    """One import of one file."""

    spec: ModuleSpec | None
    """Python makes a new one for each import and each reload."""
    stamp: Stamp
    text: bytes | None
    """None for an installed package's file until it is needed. Reading them all would slow every import."""
    is_late: bool = False
    """Whether the record was made only some time after the import."""
    is_reload: bool = False


_records: dict[tuple[str, str], list[ImportRecord]] = {}


def records_of(name: str, file: str) -> list[ImportRecord]:
    """Every import of this file under this module name, oldest first. A new record is appended to it."""
    return _records.setdefault((name, file), [])


def record_import(
    name: str, file: str, spec: ModuleSpec | None, *, is_late: bool = False, is_reload: bool = False
) -> ImportRecord:
    """Record a module's file as it is now."""
    stamp = Stamp.of(file)
    is_installed = f"-packages{os.sep}" in file
    text = None if is_installed else Path(file).read_bytes()
    record = ImportRecord(spec, stamp, text, is_late, is_reload)
    records_of(name, file).append(record)
    return record


def watch_imports() -> None:
    """Record the modules that are imported already, and from now on each one as it is imported."""
    for name, module in list(sys.modules.items()):
        with suppress(AttributeError, OSError):
            # Any ordinary look at a lazily loaded module would load it.
            attributes = object.__getattribute__(module, "__dict__")
            file = attributes.get("__file__")
            if isinstance(file, str) and _is_worth_recording(name, file):
                record_import(name, file, attributes.get("__spec__"), is_late=True)
    sys.meta_path.insert(0, _RecordingFinder())


def _is_worth_recording(name: str, file: str) -> bool:
    return file.endswith(".py") and name.partition(".")[0] not in sys.stdlib_module_names


class _RecordingFinder:
    """Records what Python's other finders find, and hands it on unchanged."""

    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._searching:  # the search below comes back here, and so may another finder's
            return None
        self._searching.add(name)
        try:
            spec = _first_spec(name, path, target)
        finally:
            self._searching.discard(name)
        if spec is not None and isinstance(spec.origin, str) and _is_worth_recording(name, spec.origin):
            with suppress(OSError):  # as for a file inside an archive
                record_import(name, spec.origin, spec, is_reload=target is not None)
        return spec


def _first_spec(name: str, path: Sequence[str] | None, target: ModuleType | None) -> ModuleSpec | None:
    for finder in sys.meta_path:
        spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
        if spec is not None:
            return spec
    return None


@dataclass
class _ImportTimer:
    seconds: float = 0
    is_running: bool = False


_timer = _ImportTimer()


def clock_without_imports() -> float:
    """Seconds, which stand still during an import inside `timing_imports`."""
    return time.perf_counter() - _timer.seconds


@contextmanager
def timing_imports() -> Iterator[None]:
    """torch imports much of itself only when an optimizer is first made, and plugins import lazily too."""
    plain_import = builtins.__import__
    thread = threading.get_ident()

    def timed_import(*arguments: Any, **options: Any) -> ModuleType:
        if _timer.is_running or threading.get_ident() != thread:
            return plain_import(*arguments, **options)
        _timer.is_running = True
        started = time.perf_counter()
        try:
            return plain_import(*arguments, **options)
        finally:
            _timer.seconds += time.perf_counter() - started
            _timer.is_running = False

    builtins.__import__ = timed_import
    try:
        yield
    finally:
        builtins.__import__ = plain_import
