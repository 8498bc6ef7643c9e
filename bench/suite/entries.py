"""From a suite's entries to plugins, with the settings that they inherit."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from bench.api import InputError, Model, Plugin, RecipeChanges
from bench.registry import Registry, plugin_fields
from bench.suite.faults import Faults
from bench.suite.grids import Draft, drafts, is_tune, label_words, points
from bench.suite.nodes import Node
from bench.suite.validation import as_declared, validated

P = TypeVar("P", bound=Plugin)

_MAX_NESTING = 8


@dataclass(frozen=True)
class Entry(Generic[P]):
    """One plugin as a suite lists it: a dataset, or a row or column of the tables."""

    label: str
    plugin: P
    place: str
    """Where it is written, such as `suite.yaml:3`."""
    note: str = ""
    series: str = ""
    """The label without the grid's values."""
    point: dict[str, Any] = field(default_factory=dict)
    """Its values of the grid's parameters."""
    model: Model | None = None
    """A defense's own model, which replaces the suite's."""
    trials: tuple["Entry[P]", ...] = ()
    """What `tune` chooses among, each labelled by its values."""
    name: str = ""
    """The plugin's name, as `use` gives it."""
    family: str = ""
    """The label that it was given, or else `name`."""

    def described(self, registry: Registry, needs: Iterable[str]) -> dict[str, Any]:
        """The entry as JSON, for a run's folder."""
        about = inspect.cleandoc(type(self.plugin).__doc__ or "").partition("\n\n")[0]
        return {
            "label": self.label,
            "note": self.note,
            "series": self.series,
            "point": self.point,
            "about": about,
            "plugin": registry.describe(self.plugin, folders=False),
            "needs": sorted(needs),
        }


class Builder:
    """Builds plugins. An entry beats the `settings` for its label, which beat those for its plugin."""

    def __init__(self, registry: Registry, settings: dict[str, Node]) -> None:
        self.registry = registry
        self.settings = settings

    def entries(self, kind: str, listed: Node, model: Node | None = None) -> list[Entry[Any]]:
        """The entries of a list of plugins of one kind, with their grids expanded.

        `model` is the suite's model, given for defenses. Only their entries may have `model` and `tune`.
        """
        entries: dict[str, Entry[Any]] = {}
        faults = Faults()
        for draft in (draft for node in listed.items() for draft in drafts(node)):
            earlier = entries.get(draft.label.lower())
            if earlier is not None:
                raise draft.node.error(
                    f"{draft.label!r} is also at {earlier.place}; give one another `label`"
                )
            point = {key: node.plain() for key, node in draft.point.items()}
            with faults.noted():
                trials = self._trials(self._class_of(kind, draft), draft, model)
                entries[draft.label.lower()] = replace(
                    trials[0],
                    name=draft.name,
                    family=draft.series if draft.has_a_label else draft.name,
                    label=draft.label,
                    note=draft.note,
                    series=draft.series,
                    point=point,
                    trials=tuple(trial for trial in trials if trial.label),
                )
        faults.raise_any()
        if not entries:
            raise listed.error(f"the suite lists no {kind}")
        return list(entries.values())

    def defense_alone(self, node: Node, model: Node) -> tuple[Any, Model | None]:
        """One defense, and the model that it brings, if any."""
        given = node.value if isinstance(node.value, dict) else {}
        if "grid" in given or any(is_tune(key, value) for key, value in given.items()):
            raise node.error("this defense takes no grid and no tune; compare the values in a suite")
        (entry,) = self.entries("defense", node.holding([node]), model)
        return entry.plugin, entry.model

    def _trials(self, plugin_class: type[Plugin], draft: Draft, model: Node | None) -> list[Entry[Any]]:
        """An entry for each point of the draft's `tune`. Without `tune` there is one, with no label."""
        node = self._with_settings(plugin_class, draft)
        is_defense = model is not None
        axes = node.value["tune"] if is_defense and "tune" in node.value else node.holding({})
        trials = []
        for point in points(axes, node, "tune", draft.point):
            parameters = dict(point.parameters.value)
            own_model = None
            if model is not None:
                parameters.pop("tune", None)
                changes = parameters.pop("model", None)
                if changes is not None and changes.value:
                    own_model = self.single("model", model.merged(changes))
            plugin = self._built(plugin_class, point.parameters.holding(parameters), draft.name, 0)
            label = " ".join(label_words(point.values))
            trials.append(Entry(label, plugin, draft.node.place, model=own_model))
        return trials

    def single(self, kind: str, node: Node, depth: int = 0) -> Any:
        """The plugin of an entry that has no grid. `depth` counts the plugins that it lies inside."""
        if depth > _MAX_NESTING:
            raise node.error(f"this {kind} contains itself")
        if isinstance(node.value, dict) and "grid" in node.value:
            raise node.error(
                f"this {kind} takes no grid; put it on the entry, as in grid: {{{kind}.KEY: [...]}}"
            )
        draft = drafts(node)[0]
        plugin_class = self._class_of(kind, draft)
        return self._built(plugin_class, self._with_settings(plugin_class, draft), draft.name, depth)

    def _class_of(self, kind: str, draft: Draft) -> type[Plugin]:
        try:
            return self.registry.load(kind, draft.name)
        except InputError as error:
            raise draft.node.error(str(error)) from error

    def _with_settings(self, plugin_class: type[Plugin], draft: Draft) -> Node:
        """A draft's parameters, on top of the suite's `settings` and the plugin's own training recipe."""
        defaults = {name: declared.default for name, declared in plugin_class.model_fields.items()}
        groups = {name: group for name, group in defaults.items() if isinstance(group, RecipeChanges)}
        node = draft.node.holding(
            {name: group.model_dump(exclude_unset=True) for name, group in groups.items()}
        )
        for key in dict.fromkeys(name.lower() for name in (draft.name, draft.series, draft.label)):
            # A label may happen to be another plugin's name, whose settings are not for it.
            if key in self.settings and (key == draft.name or key not in self.registry.names()):
                node = node.merged(node.holding(self.settings[key].mapping(f"the settings of {key}")))
        return node.merged(draft.parameters)

    def _built(self, plugin_class: type[Plugin], node: Node, what: str, depth: int) -> Plugin:
        """Validate the parameters into a plugin, after building the plugins among them."""
        values = as_declared(node, plugin_class)
        for name, inner in plugin_fields(plugin_class).items():
            default = self._as_entry(plugin_class.model_fields[name].default)
            key = name.lower()
            given = node.holding(default)
            if key in node.value:
                given = given.merged(node.value[key])
            if isinstance(given.value, list):
                values[key] = [self.single(inner, item, depth + 1) for item in given.value]
            elif given.value is not None:
                values[key] = self.single(inner, given, depth + 1)
        return validated(plugin_class, node, what, values)

    def _as_entry(self, default: Any) -> Any:
        """A default plugin as an entry, so that `settings` reach it too."""
        if isinstance(default, list | tuple):
            return [self._as_entry(item) for item in default]
        if not isinstance(default, Plugin):
            return None
        described = self.registry.describe(default)
        return {key: described[key] for key in ("use", *default.model_fields_set)}
