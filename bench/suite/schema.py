"""A JSON Schema of suites, for editors, generated from the installed plugins."""

from typing import Any

from pydantic import BaseModel

from bench.registry import KINDS, Registry, plugin_fields
from bench.suite import layers
from bench.suite.expand import Conditions

Schema = dict[str, Any]

_TEXT: Schema = {"type": ["string", "number"]}
_ENTRY: Schema = {
    "label": _TEXT | {"description": "Its name in tables."},
    "note": _TEXT | {"description": "A footnote to its row or column."},
    "grid": {"type": "object", "description": "Lists of values; every combination runs."},
}
_TUNE: Schema = {
    "type": "object",
    "description": "Lists of values; the best on validation rows runs.",
}


def suite_schema(registry: Registry) -> Schema:
    definitions: Schema = {}
    parameters: Schema = {}
    for kind in KINDS:
        for name in registry.offers[kind]:
            plugin = registry.load(kind, name)
            fields = _fields(plugin, definitions)
            for field, inner in plugin_fields(plugin).items():
                fields[field] = {"anyOf": [_one_or_more(_ref(inner)), {"type": "null"}]}
            if kind == "defense":
                fields = {"model": _ref("model"), "tune": _TUNE} | fields
            parameters[name] = _object(fields)
            definitions[f"{kind}.{name}"] = _object(fields | _ENTRY | {"use": {"const": name}})
        definitions[kind] = _entry(kind, list(registry.offers[kind]))

    keys = _fields(Conditions, definitions)
    keys |= {f"{kind}s": _one_or_more(_ref(kind)) for kind in ("dataset", "defense", "attack")}
    keys |= {"title": _TEXT, "extends": _TEXT, "model": _ref("model")}
    keys["confirm"] = {"anyOf": [_ref("attack"), {"type": "null"}]}
    keys["seeds"] = _one_or_more(keys["seeds"]["items"])
    keys["compare"] = {"type": "array", "items": {"type": "array", "minItems": 2, "maxItems": 2}}
    # Any other key of `settings` is an entry's label.
    keys["settings"] = {"type": "object", "properties": parameters}
    for name, group in (("per_dataset", layers.DATASET_KEYS), ("profiles", layers.PROFILE_KEYS)):
        keys[name] = {"type": "object", "additionalProperties": _group(group)}
    definitions["Augmentation"] = {"anyOf": [{"enum": ["none", "paper"]}, definitions["Augmentation"]]}
    canaries = definitions["Canaries"]["properties"]
    canaries["kind"] = _one_or_more(canaries["kind"]["items"])
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "MemberBench suite",
        **_group(layers.FILE_KEYS),
        "definitions": definitions | {f"key.{name}": schema for name, schema in keys.items()},
    }


def _fields(model: type[BaseModel], definitions: Schema) -> Schema:
    """The schema of each field. The definitions that those refer to are added to `definitions`.

    No field is required, since another layer of the suite may give it.
    """
    schema = model.model_json_schema(ref_template="#/definitions/{model}")
    definitions |= schema.get("$defs", {})
    return dict(schema["properties"])


def _entry(kind: str, names: list[str]) -> Schema:
    by_name = [
        {"if": {"properties": {"use": {"const": name}}, "required": ["use"]}, "then": _ref(f"{kind}.{name}")}
        for name in names
    ]
    mapping = {"type": "object", "properties": {"use": {"enum": names}}, "allOf": by_name}
    return {"anyOf": [{"enum": names}, mapping]}


def _group(keys: set[str]) -> Schema:
    return _object({key: _ref(f"key.{key}") for key in sorted(keys)})


def _object(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _one_or_more(item: Schema) -> Schema:
    return {"anyOf": [{"type": "array", "items": item}, item]}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
