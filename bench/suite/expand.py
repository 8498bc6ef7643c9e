"""A suite with its profile applied, its grids expanded and every value validated."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PositiveInt, field_validator

from bench.api import Attack, Dataset, Defense, Model, Plugin, Recipe, Settings
from bench.api.sizes import Canaries, CanaryKind, SplitSizes
from bench.metrics.limits import share_of_members
from bench.registry import Registry, did_you_mean
from bench.suite import layers
from bench.suite.entries import Builder, Entry
from bench.suite.faults import Faults
from bench.suite.grids import drafts
from bench.suite.layers import Layer
from bench.suite.nodes import Node, read_yaml
from bench.suite.validation import validated

__all__ = ["Entry", "Experiment", "Suite", "load_plugin", "load_suite"]

MAX_CELLS = 20_000


class Conditions(Settings):
    """A suite's values other than its plugins."""

    training: Recipe = Recipe()
    split: SplitSizes = SplitSizes()
    references: int = Field(default=8, ge=2, le=1024, multiple_of=2)
    """Reruns of each defense, trained only if an attack needs them."""
    panel: int | None = Field(default=None, ge=4, le=1024, multiple_of=2)
    """Models of each defense, of which each is the target in turn. It takes the place of `references`."""
    metric: str | None = None
    """A scikit-learn scorer. By default `accuracy`, or `roc_auc` if the commonest class has over 70%."""
    release: Literal["probs", "labels"] = "probs"
    """What the deployed defense answers with."""
    budget: PositiveInt | None = None
    """Queries that an attack may make for each record that it scores or learns from."""
    canaries: Canaries | None = None
    measure_changed_queries: bool = False
    """Also measure accuracy and oracles on the changed copies that attacks ask about."""
    frontier: bool = False
    """Add training and prediction cost, and the Pareto front, to the comparison."""
    limit: Annotated[float | str, AfterValidator(partial(share_of_members, option="it"))] | None = None
    """Rank each defense by its best setting within this TPR at 1% FPR, such as `5%`."""
    paper_plots: bool = False
    """Also draw the plots of MIAShield's paper: each cost against AUC, and a sweep along each grid."""
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**63)], ...] = (0,)

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if not seeds or len(set(seeds)) < len(seeds):
            raise ValueError("expected one or more different seeds")
        return seeds

    @property
    def references_of_a_target(self) -> int:
        """In a panel, they are all its models but the target's own pair."""
        return self.panel - 2 if self.panel else self.references


@dataclass(frozen=True)
class Experiment:
    """Everything that runs on one dataset."""

    dataset: Entry[Dataset]
    model: Model
    conditions: Conditions
    defenses: list[Entry[Defense]]
    attacks: list[Entry[Attack]]
    split_place: str
    """Where the split's sizes are written, for errors."""
    metric_place: str
    compare: list[list[str]]
    """Pairs of defenses, by label."""
    confirm: Entry[Attack] | None = None
    """The attack that meets only the rows on which the recommendation depends."""
    screening: Sequence[Entry[Attack]] = ()
    """With a `limit`, the attacks that screen the settings."""

    def all_attacks(self) -> list[Entry[Attack]]:
        return [*self.attacks, self.confirm] if self.confirm else self.attacks

    def model_of(self, defense: Entry[Defense]) -> Model:
        return defense.model or self.model

    def models(self) -> list[Model]:
        """The models that the defenses use, each once."""
        used = [self.model_of(each) for defense in self.defenses for each in defense.trials or [defense]]
        return [model for index, model in enumerate(used) if model not in used[:index]]

    def populations(self) -> dict[str, CanaryKind | None]:
        """The names that results are reported under, each with the kind of canary that it stands for.

        Canaries are attacked and reported apart, as if they were a dataset of their own.
        """
        names: dict[str, CanaryKind | None] = {self.dataset.label: None}
        kinds = self.conditions.canaries.kind if self.conditions.canaries else ()
        for kind in kinds:
            canaries = f"{kind} canaries" if len(kinds) > 1 else "canaries"
            names[f"{self.dataset.label} ({canaries})"] = kind
        return names


@dataclass(frozen=True)
class Suite:
    """A validated suite, with one experiment for each dataset."""

    name: str
    title: str
    profile: str
    experiments: list[Experiment]
    source: str = ""
    """What `bench run` takes to run it again: a shipped name, or a file's name without its folder."""


def load_suite(
    source: str | Path | Mapping[str, Any],
    registry: Registry,
    profile: str | None = None,
    overrides: Sequence[str] = (),
) -> Suite:
    """Read and validate a suite, given as a path, a shipped name or a dict.

    `overrides` are the KEY=VALUE texts of `--set`. A fault raises an `InputError` that says where it is.
    """
    if isinstance(source, Mapping):
        path = Path("suite")
        root = Node(None, "suite").holding(source)
    else:
        path = layers.locate(str(source))
        root = read_yaml(path)
    profile = (profile or layers.DEFAULT_PROFILE).strip().lower()
    files = layers.read_files(root, (path.resolve(),))
    # Defaults are data, in a shipped file: the host knows no plugin by name.
    defaults = layers.read_files(read_yaml(layers.DEFAULTS))
    stack = [*defaults, *layers.with_profile(files, profile), *map(layers.override, overrides)]
    everywhere = [*stack, *(layer for file in files for layer in layers.profiles_of(file).values())]
    _check_names(everywhere, registry)

    shared = layers.flattened(stack)
    for key in ("defenses", "attacks"):
        if key not in shared:
            raise root.error(f"the suite needs a list of {key}; `bench list` shows them")
    datasets = _builder(shared, registry).entries("dataset", shared["datasets"])
    experiments = []
    cells = 0
    for dataset in datasets:
        keys = dict.fromkeys([dataset.name, dataset.label.lower()])
        experiment = _experiment(dataset, layers.flattened(stack, list(keys)), root, registry)
        cells += sum(len(defense.trials) for defense in experiment.defenses)
        cells += len(experiment.defenses) * len(experiment.attacks) * len(experiment.conditions.seeds)
        if cells > MAX_CELLS:
            raise root.error(f"the suite has more than {MAX_CELLS:,} cells; divide it")
        experiments.append(experiment)
    names = [name for experiment in experiments for name in experiment.populations()]
    if len(set(names)) < len(names):
        raise shared["datasets"].error("a label that ends in (canaries) repeats another dataset's; change it")
    title = path.stem
    if "title" in shared and shared["title"].value is not None:
        title = shared["title"].word("title")
    rerun_by = "" if isinstance(source, Mapping) else _name_to_rerun(path)
    return Suite(path.stem, title, profile, experiments, rerun_by)


def _name_to_rerun(path: Path) -> str:
    is_shipped = path.resolve() in {shipped.resolve() for shipped in layers.shipped_suites().values()}
    return path.stem if is_shipped else path.name


def load_plugin(kind: str, name: str, registry: Registry, assignments: Sequence[str] = ()) -> Plugin:
    """One plugin, with parameters given as KEY=VALUE."""
    node = Node(None, name).holding({"use": name})
    for assignment in assignments:
        node = node.merged(layers.assigned(assignment))
    plugin: Plugin = Builder(registry, {}).single(kind, node)
    return plugin


def _builder(flat: Layer, registry: Registry) -> Builder:
    return Builder(registry, flat["settings"].mapping("settings") if "settings" in flat else {})


def _experiment(dataset: Entry[Dataset], flat: Layer, root: Node, registry: Registry) -> Experiment:
    given = {
        key: node for key, node in flat.items() if key in Conditions.model_fields and node.value is not None
    }
    if "seeds" in given:
        given["seeds"] = given["seeds"].holding(given["seeds"].items())
    builder = _builder(flat, registry)
    faults = Faults()
    with faults.noted():
        conditions = validated(Conditions, root.holding(given), "")
    with faults.noted():
        model = builder.single("model", flat["model"])
    with faults.noted():
        defenses = builder.entries("defense", flat["defenses"], flat["model"])
    with faults.noted():
        attacks = builder.entries("attack", flat["attacks"])
        confirm = _confirm(flat.get("confirm"), attacks, builder)
    faults.raise_any()
    screening = []
    if conditions.limit is not None:
        screening = _for_the_release("attacks", conditions, registry)
        attacks = _with_the_strongest(attacks, conditions, registry)
        confirm = _confirm(flat.get("confirm"), attacks, builder)
    if conditions.canaries and conditions.split.evaluate == "validation":
        raise given["canaries"].error(
            "canaries replace candidates, which split.evaluate: validation leaves alone"
        )
    if conditions.panel and conditions.split.boundary == "official":
        raise given["panel"].error(
            "a panel draws each model's members at random, so it cannot keep split.boundary: official"
        )
    split_place = next((flat[key].place for key in ("split", "canaries") if key in flat), dataset.place)
    metric_place = flat["metric"].place if "metric" in flat else dataset.place
    compare = [_pair(node, defenses) for node in flat["compare"].items()] if "compare" in flat else []
    return Experiment(
        dataset, model, conditions, defenses, attacks, split_place, metric_place, compare, confirm, screening
    )


def _for_the_release(key: str, conditions: Conditions, registry: Registry) -> list[Entry[Attack]]:
    """The attacks under that key of `_screening.yaml` which compare what is released with references."""
    return [
        entry
        for entry in Builder(registry, {}).entries("attack", layers.screening(key))
        if "references" in entry.plugin.required()
        and ("labels" in entry.plugin.required()) == (conditions.release == "labels")
    ]


def _with_the_strongest(
    attacks: list[Entry[Attack]], conditions: Conditions, registry: Registry
) -> list[Entry[Attack]]:
    (added,) = _for_the_release("for_a_ranking", conditions, registry)
    if any(entry.name == added.name for entry in attacks):
        return attacks
    is_taken = any(entry.label.lower() == added.label for entry in attacks)
    return [*attacks, replace(added, label=f"{added.label} (limit)") if is_taken else added]


def _confirm(node: Node | None, attacks: list[Entry[Attack]], builder: Builder) -> Entry[Attack] | None:
    """None if there is none, or if every row already meets that attack."""
    if node is None or node.value is None:
        return None
    entries = builder.entries("attack", node)
    if len(entries) > 1:
        raise node.error("confirm takes one attack, with no grid")
    confirm: Entry[Attack] = entries[0]
    if any(attack.name == confirm.name and attack.plugin.subset is None for attack in attacks):
        return None
    if any(attack.label.lower() == confirm.label.lower() for attack in attacks):
        return replace(confirm, label=f"{confirm.label} (confirm)")
    return confirm


def _pair(node: Node, defenses: list[Entry[Defense]]) -> list[str]:
    """The labels of the two defenses that an item of `compare` names."""
    labels = {defense.label.lower(): defense.label for defense in defenses}
    names = [item.word("a defense's label").lower() for item in node.items()]
    if len(set(names)) != 2 or len(names) != 2:
        raise node.error("compare takes pairs of defenses, as in compare: [[none, miashield]]")
    for name in names:
        if name not in labels:
            hint = did_you_mean(name, labels)
            raise node.error(f"compare names {name!r}, which the suite does not list. {hint}")
    return [labels[name] for name in names]


def _check_names(everywhere: Sequence[Layer], registry: Registry) -> None:
    """Refuse a key under `settings` or `per_dataset` that names nothing, and so would be ignored."""

    def labels(keys: Iterable[str]) -> set[str]:
        nodes = (node for layer in everywhere for key in keys if key in layer for node in layer[key].items())
        return {
            name.lower() for node in nodes for draft in drafts(node) for name in (draft.label, draft.series)
        }

    datasets = labels(["datasets"]) | set(registry.offers["dataset"])
    plugins = labels(["defenses", "attacks", "confirm"]) | registry.names()
    for layer in everywhere:
        parts = [layer]
        if "per_dataset" in layer:
            for node in layers.checked(layer["per_dataset"], datasets, "per_dataset").values():
                parts.append(layers.checked(node, layers.DATASET_KEYS, "per_dataset"))
        for part in parts:
            if "settings" in part:
                layers.checked(part["settings"], plugins, "settings")
