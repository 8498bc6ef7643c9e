"""A digest of the code that would really run: as it was imported, less comments and docstrings."""

import ast
import hashlib
import inspect
import marshal
import struct
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import bench
from bench.protocol.seeds import digest

_PLAIN = (bool, int, float, str, bytes, tuple, type(None))


class _Source:
    """One text of one module."""

    def __init__(self, package: str, path: Path, text: bytes) -> None:
        tree = ast.parse(text, path)
        self.codes = set(_nested(compile(tree, path, "exec", dont_inherit=True)))
        self.imports: list[str] = []
        bindings = Counter[str]()
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                self.imports += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = _imported_from(node, package)
                self.imports += [base, *(f"{base}.{alias.name}" for alias in node.names)]
            elif isinstance(getattr(node, "body", None), list):
                node.body = [line for line in node.body if not _does_nothing(line)]  # type: ignore[attr-defined]
            bindings.update(_bound_by(node))
        self.digest = hashlib.sha256(ast.dump(tree).encode()).hexdigest()
        self.fixed = {name for name, count in bindings.items() if count == 1}
        """The names that the module never binds anew."""
        self.constants = {name: value for name, value in _literals(tree) if name in self.fixed}
        self.borrowed = [
            (alias.asname or alias.name, _imported_from(node, package), alias.name)
            for node in tree.body
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
            if (alias.asname or alias.name) in self.fixed
        ]


_parsed = lru_cache(maxsize=1024)(_Source)
_as_imported: WeakKeyDictionary[ModuleType, tuple[object, _Source, list[str]]] = WeakKeyDictionary()


def look_again() -> None:
    """Notice what has been edited or reloaded since the last digest."""
    source_digest.cache_clear()
    _module_state.cache_clear()


@cache
def source_digest(module: str) -> str:
    """A module's code, with all that it imports from its own package or from beside it."""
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
        if name not in found and is_own(name.partition(".")[0]) and (state := _module_state(name, root)):
            found[name], imported = state
            waiting += imported
    if module not in found:
        raise OSError(f"the source of {module} is not in a file, so its results cannot be cached")
    return digest(found.pop(module), found)  # a plugin file's own name changes with its comments


def class_digest(cls: type) -> str:
    """Its module's digest, and any method that the class keeps from before that module was reloaded."""
    module = sys.modules[cls.__module__]
    current = source_digest(cls.__module__)
    return digest(current, _outdated(cls, module, _imported_source(module)))


@cache
def _module_state(name: str, root: Path) -> tuple[str, list[str]] | None:
    if (path := _file_of(name, root)) is None:
        return None
    if (module := sys.modules.get(name)) is None:
        source = _read(name, path)
        return digest(source.digest, []), source.imports
    source = _imported_source(module)
    return digest(source.digest, list(_departures(module, source))), source.imports


def _read(name: str, path: Path) -> _Source:
    return _parsed(name if path.name == "__init__.py" else name.rpartition(".")[0], path, path.read_bytes())


def _imported_source(module: ModuleType) -> _Source:
    """An edit counts only once the module is reloaded, which gives it a new spec."""
    if module not in _as_imported or _as_imported[module][0] is not module.__spec__:
        _as_imported[module] = (
            module.__spec__,
            _read(module.__name__, Path(str(module.__file__))),
            _older_text(module),
        )
    return _as_imported[module][1]


def _older_text(module: ModuleType) -> list[str]:
    """The digest of its bytecode file, if the text was edited in this process's time, after that was made."""
    with suppress(OSError, TypeError, AttributeError):
        about, compiled = Path(str(module.__file__)).stat(), Path(module.__spec__.cached).read_bytes()  # type: ignore[union-attr,arg-type]
        flags, *stamp = struct.unpack("<3I", compiled[4:16])  # PEP 552
        if (
            about.st_mtime > bench._IMPORTED_AT
            and not flags
            and stamp != [int(about.st_mtime), about.st_size]
        ):
            return [hashlib.sha256(compiled).hexdigest()]
    return []


def _departures(module: ModuleType, source: _Source) -> Iterator[Any]:
    """Where the live module is not what its text gives: it was edited after its import, or half reloaded."""
    live = vars(module)
    yield from _as_imported[module][2]
    for name in sorted(source.fixed & live.keys()):
        yield from _outdated(live[name], module, source)
    for name, value in source.constants.items():
        if repr(live.get(name, value)) != repr(value):
            yield name, repr(live[name])
    for name, origin, original in source.borrowed:
        lender = sys.modules.get(origin)
        if lender and name in live and live[name] is not vars(lender).get(original, live[name]):
            with suppress(OSError, SyntaxError, ValueError):  # a compiled library has no text
                if original in _imported_source(lender).fixed:
                    yield name, [_code_digest(code) for code in _codes(live[name])] or repr(live[name])


def _outdated(value: Any, module: ModuleType, source: _Source) -> list[str]:
    own = (code for code in _codes(value) if code.co_filename == module.__file__)
    return [_code_digest(code) for code in own if code not in source.codes]


def _codes(value: Any) -> Iterator[CodeType]:
    """Of a function, or of a class's methods."""
    for member in vars(value).values() if isinstance(value, type) else [value]:
        member = member.fget if isinstance(member, property) else member
        if inspect.isroutine(member) and isinstance(function := inspect.unwrap(member), FunctionType):
            yield function.__code__


def _code_digest(code: CodeType) -> str:
    return hashlib.sha256(marshal.dumps(code, 2)).hexdigest()  # later versions vary with reference counts


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _does_nothing(line: ast.AST) -> bool:
    return isinstance(line, ast.Pass) or (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))


def _bound_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name, ast.Store()) | ast.FunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.alias(name, other):
            return [other or name]
        case ast.Global(names):
            return names * 2
    return []


def _literals(tree: ast.Module) -> Iterator[tuple[str, Any]]:
    for line in tree.body:
        match line:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                with suppress(ValueError, TypeError):
                    if isinstance(literal := ast.literal_eval(value), _PLAIN):
                        hash(literal)  # a tuple that holds a list may change
                        yield name, literal


def _imported_from(node: ast.ImportFrom, package: str) -> str:
    parts = package.split(".")
    anchor = parts[: len(parts) - node.level + 1] if node.level else []
    return ".".join([*anchor, *filter(None, [node.module])])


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
