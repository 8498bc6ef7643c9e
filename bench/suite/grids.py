"""An entry as it is written: its label, and the points of its `grid` or `tune`."""

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass

from bench.suite.nodes import Node

MAX_GRID = 256
MAX_LABEL = 200
_ENTRY_KEYS = ("use", "label", "grid", "note")


@dataclass(frozen=True)
class Draft:
    """One point of an entry's grid, before validation."""

    node: Node
    """The whole entry."""
    name: str
    """The plugin's name."""
    label: str
    series: str
    """The label without the grid's values."""
    point: dict[str, Node]
    """The grid's values here."""
    parameters: Node
    note: str
    has_a_label: bool


@dataclass(frozen=True)
class Point:
    """One combination of the values of a `grid` or a `tune`."""

    values: dict[str, Node]
    parameters: Node
    """The entry's parameters, with those values set."""


def drafts(node: Node) -> list[Draft]:
    """An entry's drafts: one for each point of its grid, or just one if it has no grid."""
    given = node.mapping("an entry") if isinstance(node.value, dict) else {"use": node}
    if "use" not in given:
        raise node.error("an entry needs `use`, as in {use: NAME, PARAMETER: VALUE}")
    name = given["use"].word("a plugin's name").lower()
    parameters = {key: value for key, value in given.items() if key not in _ENTRY_KEYS}
    if "label" in given:
        series = given["label"].word("label")
        if len(series) > MAX_LABEL:
            raise given["label"].error(f"a label may have at most {MAX_LABEL} characters")
    else:
        fixed = {key: value for key, value in parameters.items() if not is_tune(key, value)}
        series = " ".join([name, *label_words(fixed)])
    note = given["note"].word("note") if "note" in given else ""

    found = []
    grid = given.get("grid", node.holding({}))
    for point in points(grid, node.holding(parameters), "grid", parameters):
        label = " ".join([series, *label_words(point.values)])
        found.append(Draft(node, name, label, series, point.values, point.parameters, note, "label" in given))
    return found


def is_tune(key: str, value: Node) -> bool:
    return key == "tune" and isinstance(value.value, dict)


def points(axes: Node, base: Node, what: str, already_set: Collection[str] = ()) -> list[Point]:
    """Every combination of the values in `axes`, each set on top of the parameters in `base`.

    `what` is `grid` or `tune`, for errors. No axis may be among the keys in `already_set`.
    """
    axis_nodes = axes.mapping(what)
    grid = {key: axis.items() for key, axis in axis_nodes.items()}
    for key, axis in grid.items():
        if not axis:
            raise axes.error(f"{key} has no values")
        if key in already_set:
            raise axes.error(f"{key} is set beside its {what}")
    size = math.prod(map(len, grid.values()))
    if size > MAX_GRID:
        raise axes.error(f"this {what} has {size:,} points; the limit is {MAX_GRID}")
    found = []
    for combination in itertools.product(*grid.values()):
        values = dict(zip(grid, combination, strict=True))
        parameters = base
        for path, value in values.items():
            for key in reversed(axis_nodes[path].key.split(".")):
                value = value.holding({key: value})
            parameters = parameters.merged(value)
        found.append(Point(values, parameters))
    return found


def label_words(parameters: dict[str, Node], prefix: str = "") -> list[str]:
    """Parameters as the words of a label, such as `oracle=ase` and `oracle.radius=6`."""
    words = []
    for key, node in parameters.items():
        if isinstance(node.value, dict):
            words += label_words(node.value, f"{prefix}{key}.")
        elif isinstance(node.value, list):
            words.append(f"{prefix}{key}={','.join(map(_item_in_label, node.value))}")
        elif key == "use" and prefix:
            words.append(f"{prefix.removesuffix('.')}={node.text}")
        else:
            words.append(f"{prefix}{key}={node.text}")
    return words


def _item_in_label(item: Node) -> str:
    """A list's item as it was typed, or in brackets if it is a mapping or a list."""
    if item.text:
        return item.text
    words = " ".join(label_words({"": item}))
    return f"({words.lstrip('.=')})"
