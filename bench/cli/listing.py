"""What `bench list` prints."""

import inspect
import json
from collections.abc import Iterator
from typing import Any

from bench.api import Plugin, Settings
from bench.registry import Registry
from bench.suite import shipped_suites


def everything(registry: Registry) -> Iterator[tuple[str, str]]:
    """Names only, so that no plugin is imported."""
    for kind, by_name in registry.offers.items():
        yield f"{kind}s", ", ".join(by_name)
    yield "suites", ", ".join(shipped_suites())


def one_plugin(registry: Registry, name: str) -> Iterator[tuple[str, str]]:
    for kind in registry.kinds_of(name):
        plugin = registry.load(kind, name)
        yield name, inspect.cleandoc(plugin.__doc__ or "")
        yield "kind", f"{kind}, from {registry.offer(kind, name).package}"
        if plugin.needs:
            yield "needs", ", ".join(sorted(plugin.needs))
        if optional := getattr(plugin, "may_use", ()):
            yield "may use", ", ".join(sorted(optional))
        if plugin.paper:
            yield "paper", plugin.paper
        for key, field in plugin.model_fields.items():
            default = field.get_default(call_default_factory=True)
            shown = "required" if field.is_required() else f"default {_spelled(default, registry)}"
            yield f"  {key}", f"{shown}. {field.description or ''}"


def _spelled(value: Any, registry: Registry) -> str:
    if isinstance(value, Plugin):
        return registry.name_of(value)
    if isinstance(value, tuple):
        return f"[{', '.join(_spelled(item, registry) for item in value)}]"
    if isinstance(value, Settings):
        value = value.model_dump(mode="json", exclude_unset=True)
    return json.dumps(value, default=str).replace('"', "")
