"""Finding plugins through entry points, and turning plain descriptions into plugins and back."""

import difflib
import inspect
import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

import pluggy
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from bench.api import Attack, Dataset, Defense, InputError, Model, Oracle, Plugin
from bench.installation import saying_what_to_install
from bench.registry import hookspecs
from bench.registry.files import import_file

KINDS: dict[str, type[Plugin]] = {base.kind: base for base in (Dataset, Model, Oracle, Defense, Attack)}

Description = dict[str, Any]
"""A plugin as JSON: its name under `use`, and every parameter."""

# For each kind, the names that no parameter may have, and what they mean instead.
_RESERVED = {kind: {"use": "the word that names a plugin"} for kind in KINDS}
_RESERVED["defense"] |= {
    "model": "the word that gives a defense its own model",
    "tune": "the word that lists the values to tune",
}
_RESERVED["model"] |= {
    "trunk": "the name of a method of every model",
    "outside_data": "the name of a method of every model",
}


def kind_of(plugin: Plugin) -> str:
    """A plugin's kind, such as `attack`. Its class decides, since a parameter may be named `kind` too."""
    return next(kind for kind, base in KINDS.items() if isinstance(plugin, base))


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence for an unknown word: the closest choice, or else all of them."""
    choices = sorted(choices)
    close = difflib.get_close_matches(word, choices, n=1)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices) or 'nothing'}."


def _is_among(module: str, files: tuple[Path, ...]) -> bool:
    spec = find_spec(module) if files else None
    return bool(spec and spec.origin and Path(spec.origin).resolve() in files)


@dataclass(frozen=True)
class Offer:
    """One package's plugin under one name."""

    target: type | str
    package: str
    version: str

    @property
    def path(self) -> str:
        if isinstance(self.target, str):
            return self.target
        return f"{self.target.__module__}:{self.target.__qualname__}"


class Registry:
    """The plugins on offer, by kind and name."""

    def __init__(self) -> None:
        self.offers: dict[str, dict[str, list[Offer]]] = {kind: {} for kind in KINDS}
        self.ladders: dict[str, list[Mapping[str, Any]]] = {}
        """As `bench_ladders` gives them. Those of several packages for one class are joined."""
        self.files_offer_ladders = False
        self.problems: list[str] = []
        self.files: tuple[Path, ...] = ()

    @classmethod
    def discover(cls, files: str | Path | Iterable[str | Path] = ()) -> "Registry":
        """Find the installed plugins and those in `files`. A broken package is only noted in `problems`."""
        registry = cls()
        files = [files] if isinstance(files, str | Path) else files
        registry.files = tuple(dict.fromkeys(Path(file).expanduser().resolve() for file in files))
        for point in entry_points(group=hookspecs.PROJECT):
            package = point.dist.name if point.dist else point.name
            version = point.dist.version if point.dist else ""
            try:
                # A file that is installed too would otherwise clash with itself.
                if not _is_among(point.module, registry.files):
                    registry.add(point.load(), package, version)
            except (Exception, SystemExit) as error:
                registry.problems.append(f"{package} failed to load: {type(error).__name__}: {error}")
        for file in registry.files:
            registry._add_file(file)
        return registry

    def _add_file(self, file: Path) -> None:
        """Add a plugin file. It was asked for by name, so its failure stops the command."""
        if file.suffix != ".py" or not file.is_file():
            raise InputError(f"--plugin: there is no Python file {file}")
        try:
            offered = self.add(import_file(file), file.name)
        except (Exception, SystemExit) as error:
            raise InputError(f"--plugin: {file} failed to load: {type(error).__name__}: {error}") from error
        if not offered:
            raise InputError(f"--plugin: {file} offers no plugin; add a @hookimpl such as bench_attacks")

    def add(self, hooks: object, package: str, version: str = "") -> int:
        """Add the plugins that a module's hooks offer, and return how many they are."""
        count = 0
        manager = pluggy.PluginManager(hookspecs.PROJECT)
        manager.add_hookspecs(hookspecs)
        manager.register(hooks)
        manager.check_pending()
        for kind, by_name in self.offers.items():
            for offered in getattr(manager.hook, f"bench_{kind}s")():
                for name, target in offered.items():
                    by_name.setdefault(name.lower(), []).append(Offer(target, package, version))
                    count += 1
        for offered in manager.hook.bench_ladders():
            for name, rungs in offered.items():
                self.ladders.setdefault(name, []).extend(rungs)
                self.files_offer_ladders |= package in (file.name for file in self.files)
                count += 1
        return count

    def offered_by_files(self, kind: str) -> list[str]:
        file_names = {file.name for file in self.files}
        return [name for name, offers in self.offers[kind].items() if offers[-1].package in file_names]

    def names(self) -> set[str]:
        return {name for by_name in self.offers.values() for name in by_name}

    def kinds_of(self, name: str) -> list[str]:
        kinds = [kind for kind in KINDS if name in self.offers[kind]]
        if kinds:
            return kinds
        raise self._missing("plugin", name, did_you_mean(name, self.names()))

    def _missing(self, kind: str, name: str, hint: str) -> InputError:
        advice = self.problems or [
            "A plugin of your own must be installed, or its file given as --plugin or plugins=."
        ]
        return InputError("\n".join([f"there is no {kind} {name!r}. {hint}", *advice]))

    def offer(self, kind: str, name: str) -> Offer:
        offers = self.offers[kind].get(name)
        if not offers:
            elsewhere = [other for other in KINDS if name in self.offers[other]]
            hint = f"It is among the {elsewhere[0]}s." if elsewhere else did_you_mean(name, self.offers[kind])
            raise self._missing(kind, name, hint)
        if len({offer.path for offer in offers}) > 1:
            packages = " and ".join(offer.package for offer in offers)
            raise InputError(f"the {kind} {name!r} is offered by both {packages}; remove or rename one")
        return offers[0]

    def load(self, kind: str, name: str) -> type[Plugin]:
        """Import a plugin's class, and check that it can be used."""
        offer = self.offer(kind, name)
        what = f"the {kind} {name!r} from {offer.package}"
        try:
            with saying_what_to_install(f"the {kind} {name!r}"):
                found = pkgutil.resolve_name(offer.target) if isinstance(offer.target, str) else offer.target
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"{what} failed to load: {type(error).__name__}: {error}") from error
        if not (isinstance(found, type) and issubclass(found, KINDS[kind])):
            raise InputError(f"{what} must subclass bench.api.{KINDS[kind].__name__}")
        if inspect.isabstract(found):
            raise InputError(f"{what} must define {', '.join(sorted(found.__abstractmethods__))}")
        for parameter in found.model_fields:
            meaning = _RESERVED[kind].get(parameter.lower())  # a suite's keys may be in any letter case
            if meaning:
                raise InputError(f"{what} has a parameter `{parameter}`, {meaning}; rename it")
        return found

    def name_of(self, plugin: Plugin) -> str:
        """The name that a plugin's class is offered under."""
        path = Offer(type(plugin), "", "").path
        kind = kind_of(plugin)
        by_name = self.offers[kind]
        for name, offers in by_name.items():
            if any(offer.path == path for offer in offers):
                return name
        for name, offers in by_name.items():  # a lazy string may name a re-export
            has_same_name = offers[0].path.endswith(type(plugin).__name__)
            if has_same_name and self.load(kind, name) is type(plugin):
                return name
        raise InputError(f"{path} is not offered by any bench_{kind}s hook")

    def describe(self, plugin: Plugin, *, folders: bool = True) -> Description:
        """A plugin as JSON. Without `folders`, a path keeps only its last part, for others to read."""

        def plain(value: Any) -> Any:
            if isinstance(value, Plugin):
                return self.describe(value, folders=folders)
            if isinstance(value, set | frozenset):
                value = sorted(value)
            if isinstance(value, list | tuple):
                return [plain(item) for item in value]
            if not folders and isinstance(value, Path):
                return value.name
            if not folders and isinstance(value, BaseModel | dict):
                return {str(key): plain(item) for key, item in dict(value).items()}
            return to_jsonable_python(value)

        return {"use": self.name_of(plugin)} | {name: plain(value) for name, value in plugin}

    def create(self, kind: str, description: Mapping[str, Any], *, is_fitted: bool = False) -> Any:
        """The inverse of `describe`. Validators find `is_fitted` in their context, for a saved defense."""
        plugin_class = self.load(kind, description["use"])
        parameters = {name: value for name, value in description.items() if name != "use"}
        for name, inner in plugin_fields(plugin_class).items():
            value = parameters.get(name)
            if isinstance(value, list):
                parameters[name] = [self.create(inner, item) for item in value]
            elif value is not None:
                parameters[name] = self.create(inner, value)
        return plugin_class.model_validate(parameters, context={"is_fitted": is_fitted})


def plugin_fields(plugin_class: type[Plugin]) -> dict[str, str]:
    """The parameters that hold other plugins, and their kind."""
    return {
        name: kind
        for name, field in plugin_class.model_fields.items()
        for kind, base in KINDS.items()
        if base in (field.annotation, *get_args(field.annotation))
    }


def with_inner(plugin: Plugin) -> list[Plugin]:
    """A plugin and every plugin among its parameters."""
    found = [plugin]
    for _, value in plugin:
        items = value if isinstance(value, list | tuple) else [value]
        for item in items:
            if isinstance(item, Plugin):
                found += with_inner(item)
    return found
