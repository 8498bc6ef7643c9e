"""Digests of source code, for cache keys.

Code counts as its syntax tree, without comments and docstrings. A digest is given only where the files
hold the code that this process runs. Otherwise an `InputError` asks for a restart of Python.
"""

import ast
import hashlib
import os
import struct
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from bench._imports import WATCHING_SINCE_NS, ImportRecord, Stamp, record_import, records_of
from bench.api import InputError
from bench.seeds import digest

_NS_PER_SECOND = 10**9


@dataclass(frozen=True)
class _Code:
    """What counts of one module's text."""

    digest: str
    imports: tuple[str, ...]
    """Every name that it imports and that may be a module's."""


@dataclass(frozen=True)
class _Module:
    """A module whose file holds the code that it runs, or will run once it is imported."""

    file: str
    code: _Code
    had_other_code: bool
    """Whether this process imported other code from the file, before the module left `sys.modules`."""


def look_again() -> None:
    """Have the next digests read the files anew. Until this is called, each file is read only once."""
    source_digest.cache_clear()
    _with_own_imports.cache_clear()
    _checked_module.cache_clear()


@cache
def source_digest(module: str) -> str:
    """The digest of a module's code, with all that it imports from its own package or from beside it.

    Raises `InputError` if the code in one of those files has changed since it was imported.
    """
    digests = {name: each.code.digest for name, each in _with_own_imports(module).items()}
    # Without the module's own name, because a plugin file's name changes with its comments.
    return digest(digests.pop(module), digests)


def class_digest(cls: type) -> str:
    """The digest of a class's module. Raises `InputError` for a class left over from an earlier import."""
    modules = _with_own_imports(cls.__module__)
    if any(module.had_other_code for module in modules.values()):
        current: object = sys.modules.get(cls.__module__)
        for name in cls.__qualname__.split("."):
            current = getattr(current, name, None)
        if current is not cls:
            raise _changed(modules[cls.__module__].file)
    return source_digest(cls.__module__)


def _changed(file: str) -> InputError:
    return InputError(f"{file} has changed since it was imported; restart Python to use its new code")


@cache
def _with_own_imports(module: str) -> dict[str, _Module]:
    """A module and, by name, all that it imports from its own package or from beside it."""
    package = module.partition(".")[0]
    top = sys.modules[package]
    is_package = hasattr(top, "__path__")
    location = next(iter(top.__path__)) if is_package else str(getattr(top, "__file__", None))
    root = Path(location).parent
    # Beside a package lie other distributions, which `libraries` covers. Beside a lone file lie its helpers.
    is_lone_file = not is_package and not root.name.endswith("-packages")

    def is_own(name: str) -> bool:
        if name == package:
            return True
        return is_lone_file and ((root / f"{name}.py").is_file() or (root / name).is_dir())

    found: dict[str, _Module] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name in found or not is_own(name.partition(".")[0]):
            continue
        checked = _checked_module(name, root)
        if checked is not None:
            found[name] = checked
            waiting += checked.code.imports
    if module not in found:
        raise OSError(f"the source of {module} is not in a file, so its results cannot be cached")
    if any(each.had_other_code for each in found.values()):
        _check_import_order(found)
    return found


def _check_import_order(modules: dict[str, _Module]) -> None:
    """Refuse where a module was imported anew and its importer was not, and so may hold the old one."""
    # Python moves a module to the end of `sys.modules` when its import finishes.
    finished = {name: position for position, name in enumerate(list(sys.modules))}
    for importer in modules.keys() & finished.keys():
        for name in modules.keys() & modules[importer].code.imports:
            module = modules[name]
            is_replaced = module.had_other_code or len(records_of(name, module.file)) > 1
            if is_replaced and finished.get(name, len(finished)) > finished[importer]:
                raise _changed(module.file)


@cache
def _checked_module(name: str, root: Path) -> _Module | None:
    """Compare a module's file with each import of it. None if no Python file has that name."""
    file = _file_of(name, root)
    if file is None:
        return None
    try:
        text = Path(file).read_bytes()
        stamp = Stamp.of(file)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}. If it has moved, restart Python") from error
    package = name if Path(file).name == "__init__.py" else name.rpartition(".")[0]

    def has_same_code(record: ImportRecord) -> bool:
        if record.text is None and record.stamp == stamp:
            record.text = text
        if record.text is None:
            return False
        with suppress(SyntaxError, ValueError):  # one of the two texts is not valid Python
            return _parse(record.text, file, package) == _parse(text, file, package)
        return False

    module = sys.modules.get(name)
    if module is not None and not has_same_code(_current_record(name, file, module)):
        raise _changed(file)
    records = records_of(name, file)
    had_other_code = not all(map(has_same_code, records))
    # A reload keeps the names that the new code no longer binds, and one that fails keeps old code too.
    if had_other_code and any(record.is_reload for record in records):
        raise _changed(file)
    return _Module(file, _parse(text, file, package), had_other_code)


def _current_record(name: str, file: str, module: ModuleType) -> ImportRecord:
    """The record of the import that gave a module its code."""
    matching = [record for record in records_of(name, file) if record.spec is module.__spec__]
    # A module that was loaded by hand has passed no finder.
    record = matching[-1] if matching else record_import(name, file, module.__spec__, is_late=True)
    doubt = _doubt_about(record)
    if doubt:
        raise InputError(f"{file} {doubt}")
    return record


@cache  # another process may replace the evidence
def _doubt_about(record: ImportRecord) -> str | None:
    """Why the recorded text may not be the one that ran, judging by the module's bytecode file."""
    bytecode = _bytecode_file(record)
    modified = record.stamp.modified_ns
    second = modified // _NS_PER_SECOND
    header = struct.pack("<3I", 0, second % 2**32, record.stamp.size)  # PEP 552

    if bytecode is not None and bytecode.read_bytes()[4:16] == header:
        if second * _NS_PER_SECOND < bytecode.stat().st_mtime_ns < modified:
            return "was saved twice in one second, so its old code may run; save it again and restart Python"
    elif record.is_late:
        # An import would have brought the bytecode up to date, so an edit came after it.
        is_kept_current = (
            bytecode is not None and not sys.dont_write_bytecode and os.access(bytecode.parent, os.W_OK)
        )
        if is_kept_current or WATCHING_SINCE_NS < modified <= time.time_ns():
            return "may have changed since it was imported; restart Python"
    return None


def _bytecode_file(record: ImportRecord) -> Path | None:
    """The module's `.pyc`, if it has one of the usual kind, which holds its source's time and size."""
    spec = record.spec
    if spec is None or spec.cached is None or not isinstance(spec.loader, SourceFileLoader):
        return None
    with suppress(OSError):
        if Path(spec.cached).read_bytes()[4:8] == bytes(4):
            return Path(spec.cached)
    return None


@lru_cache(maxsize=1024)
def _parse(text: bytes, file: str, package: str) -> _Code:
    tree = ast.parse(text, file)
    imports: list[str] = []
    for node in ast.walk(tree):
        body = getattr(node, "body", None)
        if isinstance(body, list):
            body[:] = [statement for statement in body if not _does_nothing(statement)]
        elif isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            origin = _imported_from(node, package)
            imports.append(origin)
            imports += [f"{origin}.{alias.name}" for alias in node.names]
    return _Code(hashlib.sha256(ast.dump(tree).encode()).hexdigest(), tuple(imports))


def _does_nothing(statement: ast.AST) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or isinstance(statement, ast.Pass)


def _imported_from(node: ast.ImportFrom, package: str) -> str:
    """The full name of the module after `from`."""
    package_parts = package.split(".")
    parts = package_parts[: len(package_parts) - node.level + 1] if node.level else []
    if node.module:
        parts.append(node.module)
    return ".".join(parts)


def _file_of(module: str, root: Path) -> str | None:
    """Find a module's Python file without importing it, through its nearest imported package."""
    location: str | None = getattr(sys.modules.get(module), "__file__", None)
    if location:
        return location if location.endswith(".py") else None
    parent, _, name = module.rpartition(".")
    if not parent:
        folders = [root]
    elif hasattr(sys.modules.get(parent), "__path__"):
        folders = [Path(folder) for folder in sys.modules[parent].__path__]
    else:
        parent_file = Path(_file_of(parent, root) or "")
        folders = [parent_file.parent] if parent_file.name == "__init__.py" else []
    for folder in folders:
        for file in (folder / f"{name}.py", folder / name / "__init__.py"):
            if file.is_file():
                return str(file)
    return None
