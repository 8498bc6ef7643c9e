"""From a suite's entries to validated plugins: grids, labels, inherited settings and paths."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from bench.api import InputError, Plugin, RecipeChanges
from bench.registry import Registry, plugin_fields, suggestion
from bench.registry.blame import explained
from bench.suite.faults import Faults
from bench.suite.nodes import Node

MAX_GRID = 256
MAX_LABEL = 200
_ENTRY_KEYS = ("use", "label", "grid", "note")

P = TypeVar("P", bound=Plugin)
M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Entry(Generic[P]):
    label: str
    plugin: P
    place: str
    note: str = ""
    series: str = ""
    """The label without the grid's values."""
    point: dict[str, Any] = field(default_factory=dict)
    """Its place in the grid."""


@dataclass(frozen=True)
class Draft:
    """One point of an entry's grid, before validation."""

    node: Node
    name: str
    label: str
    series: str
    point: dict[str, Node]
    parameters: Node
    note: str


def drafts(node: Node) -> list[Draft]:
    given = node.mapping("an entry") if isinstance(node.value, dict) else {"use": node}
    if "use" not in given:
        raise node.error("an entry needs `use`, as in {use: NAME, PARAMETER: VALUE}")
    name = given["use"].word("a plugin's name").lower()
    own = {key: value for key, value in given.items() if key not in _ENTRY_KEYS}
    axes = given.get("grid", node.holding({})).mapping("grid")
    grid = {key: axis.items() for key, axis in axes.items()}
    for key, axis in grid.items():
        if not axis or key in own:
            raise given["grid"].error(f"{key} " + ("is set beside its grid" if axis else "has no values"))
    if (size := math.prod(map(len, grid.values()))) > MAX_GRID:
        raise given["grid"].error(f"this grid has {size:,} points; the limit is {MAX_GRID}")
    series = " ".join([name, *_spelled(own)])
    if "label" in given and len(series := given["label"].word("label")) > MAX_LABEL:
        raise given["label"].error(f"a label may have at most {MAX_LABEL} characters")
    note = given["note"].word("note") if "note" in given else ""

    found = []
    for values in itertools.product(*grid.values()):
        point, parameters = dict(zip(grid, values, strict=True)), node.holding(own)
        for path, value in point.items():
            for key in reversed(axes[path].key.split(".")):
                value = value.holding({key: value})
            parameters = parameters.merged(value)
        found.append(Draft(node, name, " ".join([series, *_spelled(point)]), series, point, parameters, note))
    return found


def _spelled(parameters: dict[str, Node], prefix: str = "") -> list[str]:
    words = []
    for key, node in parameters.items():
        if isinstance(node.value, dict):
            words += _spelled(node.value, f"{prefix}{key}.")
        elif isinstance(node.value, list):
            items = (
                item.text or "(" + " ".join(_spelled({"": item}, "")).lstrip(".=") + ")"
                for item in node.value
            )
            words.append(f"{prefix}{key}={','.join(items)}")
        else:
            words.append(f"{prefix[:-1] if key == 'use' and prefix else prefix + key}={node.text}")
    return words


class Builder:
    """Builds plugins. An entry beats the `settings` for its label, which beat those for its plugin."""

    def __init__(self, registry: Registry, settings: dict[str, Node]) -> None:
        self.registry = registry
        self.settings = settings

    def entries(self, kind: str, listed: Node) -> list[Entry[Any]]:
        entries: dict[str, Entry[Any]] = {}
        faults = Faults()
        for draft in (draft for node in listed.items() for draft in drafts(node)):
            if (earlier := entries.get(draft.label.lower())) is not None:
                raise draft.node.error(
                    f"{draft.label!r} is also at {earlier.place}; give one another `label`"
                )
            point = {key: node.plain() for key, node in draft.point.items()}
            with faults.noted():
                entries[draft.label.lower()] = Entry(
                    draft.label, self._plugin(kind, draft), draft.node.place, draft.note, draft.series, point
                )
        faults.raise_any()
        if not entries:
            raise listed.error(f"the suite lists no {kind}")
        return list(entries.values())

    def single(self, kind: str, node: Node, depth: int = 0) -> Any:
        if depth > 8:
            raise node.error(f"this {kind} contains itself")
        if isinstance(node.value, dict) and "grid" in node.value:
            raise node.error(
                f"this {kind} takes no grid; put it on the entry, as in grid: {{{kind}.KEY: [...]}}"
            )
        return self._plugin(kind, drafts(node)[0], depth)

    def _plugin(self, kind: str, draft: Draft, depth: int = 0) -> Plugin:
        try:
            plugin_class = self.registry.load(kind, draft.name)
        except InputError as error:
            raise draft.node.error(str(error)) from error
        defaults = {name: declared.default for name, declared in plugin_class.model_fields.items()}
        groups = {name: group for name, group in defaults.items() if isinstance(group, RecipeChanges)}
        node = draft.node.holding(
            {name: group.model_dump(exclude_unset=True) for name, group in groups.items()}
        )
        for key in dict.fromkeys(name.lower() for name in (draft.name, draft.series, draft.label)):
            # A label may happen to be another plugin's name, whose settings are not for it.
            if key in self.settings and (key == draft.name or key not in self.registry.names()):
                node = node.merged(node.holding(self.settings[key].mapping(f"the settings of {key}")))
        node = node.merged(draft.parameters)

        values = _as_declared(node, plugin_class)
        for name, inner in plugin_fields(plugin_class).items():
            default = self._as_entry(defaults[name])
            given, key = node.holding(default), name.lower()
            given = given.merged(node.value[key]) if key in node.value else given
            if isinstance(given.value, list):
                values[key] = [self.single(inner, item, depth + 1) for item in given.value]
            elif given.value is not None:
                values[key] = self.single(inner, given, depth + 1)
        return validated(plugin_class, node, draft.name, values)

    def _as_entry(self, default: Any) -> Any:
        """A default plugin as an entry, so that `settings` reach it too."""
        if isinstance(default, list | tuple):
            return [self._as_entry(item) for item in default]
        if not isinstance(default, Plugin):
            return None
        described = self.registry.describe(default)
        return {key: described[key] for key in ("use", *default.model_fields_set)}


def _as_declared(node: Node, annotation: Any) -> Any:
    """Plain values. A path is relative to the file that gives it, and a dict's keys keep their case."""
    types = list(_types_in(annotation))
    if isinstance(node.value, list):
        return [_as_declared(item, annotation) for item in node.value]
    if not isinstance(node.value, dict):
        # In a list that may hold other text too, there is no telling which item is a path.
        is_path = Path in (annotation, *get_args(annotation)) and get_origin(annotation) not in (list, tuple)
        if node.value is not None and (
            is_path or (Path in types and not any(each in types for each in (str, int, float)))
        ):
            return (node.folder / Path(node.word(node.key or "a path")).expanduser()).absolute()
        return node.value
    mapping = next((each for each in types if get_origin(each) in (dict, Mapping)), None)
    if mapping is not None:
        return {item.key: _as_declared(item, get_args(mapping)[1]) for item in node.value.values()}
    if (model := _model_in(annotation)) is None:
        return node.plain(as_typed=True)
    fields = {name.lower(): field.annotation for name, field in model.model_fields.items()}
    return {key: _as_declared(item, fields.get(key)) for key, item in node.value.items()}


def _types_in(annotation: Any) -> Iterator[Any]:
    yield annotation
    for inner in get_args(annotation):
        yield from _types_in(inner)


def validated(model: type[M], node: Node, what: str, values: Any = None) -> M:
    try:
        return model.model_validate(node.plain() if values is None else values)
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(
            "\n".join(_explain(problem, model, node, what) for problem in problems[:3])
        ) from error
    except (Exception, SystemExit) as error:  # from a plugin's own validator
        raise node.error(f"{what} raised {explained(error)}") from error


def _explain(problem: Any, model: type[BaseModel], node: Node, what: str) -> str:
    path = problem["loc"]
    place, name = node.find(path).place, ".".join([what, *map(str, path)]).strip(".")
    if problem["type"] == "extra_forbidden":
        for step in path[:-1]:
            declared = model.model_fields.get(step)
            model = (_model_in(declared.annotation) if declared else None) or model
        if path[-1] == "use":  # a bare word where a group of settings belongs
            return f"{place}: {name.rpartition('.')[0]} must be a mapping of keys to values"
        owner = name.rpartition(".")[0]
        return f"{place}: {owner} has no key {path[-1]!r}. {suggestion(path[-1], model.model_fields)}"
    if problem["type"] == "missing":
        return f"{place}: {name} is required"
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "model_type":
        message = "expected a mapping of keys to values"
    return f"{place}: {name} is {repr(problem['input'])[:60]}: {message[0].lower()}{message[1:]}"


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
