"""What a cached result depends on: source code, libraries and parameters."""

import ast
import hashlib
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from bench.api import Plugin
from bench.registry import Registry, with_inner


@cache
def source_digest(module: str) -> str:
    """A module's source, with all that it imports from its own package or from beside it."""
    package = module.partition(".")[0]
    top = sys.modules[package]
    location = getattr(top, "__file__", None)
    root = Path(next(iter(top.__path__))).parent if hasattr(top, "__path__") else Path(str(location)).parent
    # Beside a package lie other distributions, which `libraries` covers. Beside a lone file lie its helpers.
    alone = not hasattr(top, "__path__") and not root.name.endswith("-packages")

    def is_own(name: str) -> bool:
        return name == package or (alone and ((root / f"{name}.py").is_file() or (root / name).is_dir()))

    found: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in found and is_own(name.partition(".")[0]) and (path := _file_of(name, root)):
            found[name], imported = _read(name, path)
            waiting += imported
    if module not in found:
        raise OSError(f"the source of {module} is not in a file, so its results cannot be cached")
    return hashlib.sha256(repr(sorted(found.items())).encode()).hexdigest()


def _file_of(module: str, root: Path) -> Path | None:
    """Find a module without importing it, through its nearest imported package."""
    if location := getattr(sys.modules.get(module), "__file__", None):
        return Path(location) if location.endswith(".py") else None
    parent, _, name = module.rpartition(".")
    if not parent:
        folders = [root]
    elif hasattr(sys.modules.get(parent), "__path__"):
        folders = [Path(folder) for folder in sys.modules[parent].__path__]
    else:
        above = _file_of(parent, root)
        folders = [above.parent] if above and above.name == "__init__.py" else []
    options = (path for folder in folders for path in (folder / f"{name}.py", folder / name / "__init__.py"))
    return next((path for path in options if path.is_file()), None)


@cache
def _read(module: str, path: Path) -> tuple[str, list[str]]:
    source = path.read_bytes()
    package = module.split(".") if path.name == "__init__.py" else module.split(".")[:-1]
    imported = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            anchor = package[: len(package) - node.level + 1] if node.level else []
            base = ".".join([*anchor, *filter(None, [node.module])])
            imported += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return hashlib.sha256(source).hexdigest(), imported


@cache
def library_version(name: str) -> str:
    return version(name)


def code_identity(settings: BaseModel) -> list[Any]:
    """The code of a plugin or objective and of its base classes, and the libraries that it names."""
    bases = [base for base in type(settings).__mro__ if issubclass(base, BaseModel) and base is not BaseModel]
    sources = [source_digest(module) for module in sorted({base.__module__ for base in bases})]
    libraries = ("numpy", "torch", *getattr(settings, "libraries", ()))
    return [type(settings).__qualname__, sources, {name: library_version(name) for name in libraries}]


def plugin_identity(plugin: Plugin, registry: Registry) -> list[Any]:
    parts = [
        [registry.offer(part.kind, registry.name_of(part)).version, code_identity(part)]
        for part in with_inner(plugin)
    ]
    return [registry.describe(plugin), parts]
