"""What a cached result depends on: code, libraries, parameters and files."""

import hashlib
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from bench.api import Plugin, Settings
from bench.registry import Registry, kind_of, with_inner
from bench.seeds import digest
from bench.store.sources import class_digest

_CLOCK_TICK_NS = 2 * 10**9  # the coarsest file times in use


@cache
def library_version(name: str) -> str:
    return version(name)


def plugin_identity(plugin: Plugin, registry: Registry) -> list[Any]:
    """What identifies a plugin: its parameters, and the code and version of every plugin in it."""
    versions = [registry.offer(kind_of(part), registry.name_of(part)).version for part in with_inner(plugin)]
    return [registry.describe(plugin), parameters(plugin), versions, code_identity(plugin)]


def identity(settings: BaseModel) -> str:
    """A digest of a model, an objective or a recipe: its parameters, its code and the files it reads."""
    return digest(parameters(settings), code_identity(settings), outside_identity(settings))


def parameters(value: Any) -> Any:
    """A value as JSON, with each array as its digest.

    pydantic's own dump would keep only the fields that a nested plugin's declared base class has.
    """
    if isinstance(value, BaseModel):
        return {name: parameters(item) for name, item in value}
    if isinstance(value, Mapping):
        return [[parameters(key), parameters(item)] for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return sorted(map(parameters, value), key=repr)
    if isinstance(value, list | tuple):
        return [parameters(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return digest(np.asarray(value))
    return to_jsonable_python(value, bytes_mode="hex")


def code_identity(settings: BaseModel) -> list[Any]:
    """The code digests and library versions of the settings' class, of nested ones and of their bases."""
    found = []
    for part in _parts(settings):
        if isinstance(part, BaseModel):
            bases = [base for base in type(part).__mro__ if _has_own_source(base)]
            libraries = ("numpy", "torch", *getattr(part, "libraries", ()))
            versions = {name: library_version(name) for name in libraries}
            found.append([type(part).__qualname__, [class_digest(base) for base in bases], versions])
            found += [_enclosed(base) for base in bases if "<locals>" in base.__qualname__]
    return found


def _enclosed(cls: type) -> list[Any]:
    """The values that a class defined inside a function takes from that function."""
    found = []
    for name, member in vars(cls).items():
        cells = getattr(member, "__closure__", None) or ()
        values = [cell.cell_contents for cell in cells]
        if not name.startswith(("_", "model_")):
            values.append(member)
        for value in values:
            with suppress(TypeError, ValueError):  # code is in the module's digest
                found.append(parameters(value.cpu().numpy() if hasattr(value, "cpu") else value))
    return found


def _has_own_source(base: type) -> bool:
    """Whether a base class's code is in the key. All is, except Python's, pydantic's and compiled code."""
    if issubclass(base, BaseModel):
        return base is not BaseModel
    location = getattr(sys.modules.get(base.__module__), "__file__", None) or ""
    return location.endswith(".py") and base.__module__.partition(".")[0] not in sys.stdlib_module_names


def outside_identity(settings: BaseModel) -> list[Any]:
    """What the settings depend on besides code and parameters.

    Gives two lists: the values from `depends_on`, and a digest of each path in those or in the parameters.
    """
    parts = list(_parts(settings))
    declared = [list(part.depends_on()) for part in parts if isinstance(part, Settings)]
    paths = [part for part in (*parts, *_parts(declared)) if isinstance(part, Path)]
    values = [[item for item in items if not isinstance(item, Path)] for items in declared]
    return [parameters(values), [contents_digest(path) for path in paths]]


def _parts(value: Any) -> Iterator[Any]:
    """A value, and every value inside it."""
    yield value
    if isinstance(value, BaseModel | Mapping):
        value = list(dict(value).items())
    elif is_dataclass(value) and not isinstance(value, type):
        value = [getattr(value, field.name) for field in fields(value)]
    elif isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)


def contents_digest(path: Path) -> str | None:
    """A digest of a file, or of all that a folder holds. None if there is neither."""
    path = path.expanduser()
    if path.is_dir():
        walked = os.walk(path, followlinks=True)
        files = (Path(folder, name) for folder, _, names in walked for name in names)
        return digest({file.relative_to(path).as_posix(): contents_digest(file) for file in files})
    if not path.is_file():
        return None
    status = path.stat()
    age = time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns)
    if age <= _CLOCK_TICK_NS:  # it may be written again with no change in its times
        return _file_digest(path)
    stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _remembered_file_digest(path.absolute(), stamp)


@lru_cache(maxsize=1 << 16)
def _remembered_file_digest(path: Path, stamp: tuple[int, ...]) -> str:
    """`stamp` is only for the memory's key, so that a changed file is read again."""
    return _file_digest(path)


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
