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
    series = " ".join([name, *spelled({key: value for key, value in own.items() if not is_tune(key, value)})])
    if "label" in given and len(series := given["label"].word("label")) > MAX_LABEL:
        raise given["label"].error(f"a label may have at most {MAX_LABEL} characters")
    note = given["note"].word("note") if "note" in given else ""

    found = points(given.get("grid", node.holding({})), node.holding(own), "grid", own)
    return [
        Draft(node, name, " ".join([series, *spelled(at)]), series, at, merged, note) for at, merged in found
    ]


def is_tune(key: str, value: Node) -> bool:
    return key == "tune" and isinstance(value.value, dict)


def points(
    axes: Node, base: Node, what: str, beside: Collection[str] = ()
) -> list[tuple[dict[str, Node], Node]]:
    """Every combination of the values, and the parameters there."""
    named = axes.mapping(what)
    grid = {key: axis.items() for key, axis in named.items()}
    for key, axis in grid.items():
        if not axis or key in beside:
            raise axes.error(f"{key} " + (f"is set beside its {what}" if axis else "has no values"))
    if (size := math.prod(map(len, grid.values()))) > MAX_GRID:
        raise axes.error(f"this {what} has {size:,} points; the limit is {MAX_GRID}")
    found = []
    for values in itertools.product(*grid.values()):
        point, parameters = dict(zip(grid, values, strict=True)), base
        for path, value in point.items():
            for key in reversed(named[path].key.split(".")):
                value = value.holding({key: value})
            parameters = parameters.merged(value)
        found.append((point, parameters))
    return found


def spelled(parameters: dict[str, Node], prefix: str = "") -> list[str]:
    words = []
    for key, node in parameters.items():
        if isinstance(node.value, dict):
            words += spelled(node.value, f"{prefix}{key}.")
        elif isinstance(node.value, list):
            items = (
                item.text or "(" + " ".join(spelled({"": item}, "")).lstrip(".=") + ")" for item in node.value
            )
            words.append(f"{prefix}{key}={','.join(items)}")
        else:
            words.append(f"{prefix[:-1] if key == 'use' and prefix else prefix + key}={node.text}")
    return words
