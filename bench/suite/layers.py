"""The layers of a suite, weakest first: the files that it extends, their profiles, and `--set`."""

from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from bench.api import InputError
from bench.registry import did_you_mean
from bench.suite.nodes import Node, parse_yaml, read_yaml

_SHIPPED = Path(str(resources.files("bench.suites")))
DEFAULTS = _SHIPPED / "_defaults.yaml"
DEFAULT_PROFILE = "quick"
DATASET_KEYS = {
    "model",
    "training",
    "split",
    "settings",
    "references",
    "panel",
    "metric",
    "release",
    "budget",
    "canaries",
    "measure_changed_queries",
    "frontier",
    "limit",
    "paper_plots",
}
PROFILE_KEYS = DATASET_KEYS | {
    "title",
    "datasets",
    "defenses",
    "attacks",
    "confirm",
    "seeds",
    "compare",
    "per_dataset",
}
FILE_KEYS = PROFILE_KEYS | {"extends", "profiles"}

Layer = dict[str, Node]


def shipped_suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("[!_]*.yaml"))}


def default_model(*, for_a_table: bool) -> Any:
    """The entry that a suite gets for a table, or else for images."""
    defaults = read_yaml(DEFAULTS).plain()
    return defaults["per_dataset"]["table"]["model"] if for_a_table else defaults["model"]


def screening(key: str) -> Node:
    return read_yaml(_SHIPPED / "_screening.yaml").mapping("the file")[key]


def locate(name: str, folder: Path = Path()) -> Path:
    """The file of a suite that is given as a path or as a shipped suite's name."""
    path = folder / Path(name).expanduser()
    shipped = shipped_suites()
    if path.is_file():
        return path
    if name.lower() in shipped:
        return shipped[name.lower()]
    raise InputError(
        f"there is no suite file {path}, nor such a shipped suite. {did_you_mean(path.stem, shipped)}"
    )


def checked(node: Node, keys: Iterable[str], what: str) -> Layer:
    """A mapping that may hold only these keys."""
    layer = node.mapping(what)
    for key, value in layer.items():
        if key not in keys:
            raise value.error(f"unknown key {key!r} in {what}. {did_you_mean(key, keys)}")
    return layer


def read_files(root: Node, seen: tuple[Path, ...] = ()) -> list[Layer]:
    """A layer for each file that the suite extends, and last the suite's own."""
    layer = checked(root, FILE_KEYS, "a suite")
    parent = layer.get("extends")
    if parent is None:
        return [layer]
    name = parent.word("extends")
    try:
        path = locate(name, parent.folder)
    except InputError as error:
        raise parent.error(str(error)) from error
    if path.resolve() in seen:
        raise parent.error(f"{path} extends itself")
    return [*read_files(read_yaml(path), (*seen, path.resolve())), layer]


def profiles_of(file: Layer) -> dict[str, Layer]:
    profiles = file["profiles"].mapping("profiles") if "profiles" in file else {}
    return {name: checked(node, PROFILE_KEYS, f"the profile {name}") for name, node in profiles.items()}


def with_profile(files: Sequence[Layer], profile: str) -> list[Layer]:
    """Each file's layer, followed by that file's layer for the profile."""
    offered = {DEFAULT_PROFILE}.union(*(profiles_of(file) for file in files))
    if profile not in offered:
        raise InputError(f"--profile: the suite has no profile {profile!r}. {did_you_mean(profile, offered)}")
    return [layer for file in files for layer in (file, profiles_of(file).get(profile, {}))]


def override(assignment: str) -> Layer:
    """`--set a.b=value` as a layer."""
    return checked(assigned(assignment), PROFILE_KEYS, "a suite")


def assigned(assignment: str) -> Node:
    """`a.b=value` as nested mappings."""
    path, equals, text = assignment.partition("=")
    if not equals or not path.strip():
        raise InputError(f"--set {assignment}: expected KEY=VALUE, such as training.epochs=5")
    node = parse_yaml(text, f"--set {path}")
    for key in reversed(path.split(".")):
        node = node.holding({key.strip(): node})
    return node


def per_dataset(layer: Layer) -> dict[str, Node]:
    return layer["per_dataset"].mapping("per_dataset") if "per_dataset" in layer else {}


def flattened(layers: Iterable[Layer], dataset: Sequence[str] = ()) -> Layer:
    """Merge layers into one, in which later layers win.

    `dataset` holds a dataset's name and then its label. Within a layer, `per_dataset` wins for those.
    """
    flat: Layer = {}
    for layer in layers:
        special = [per_dataset(layer)[name] for name in dataset if name in per_dataset(layer)]
        for part in (layer, *(checked(node, DATASET_KEYS, "per_dataset") for node in special)):
            for key, node in part.items():
                flat[key] = flat[key].merged(node) if key in flat else node
    return flat
