"""What a user asks an audit to do, and the attacks that this calls for."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from bench.api import Attack, InputError, ReferenceAttack
from bench.auditing.pilots import Pilot
from bench.engine.plugin_checks import check_plugin
from bench.protocol.metric import Scorer, checked_metric_name
from bench.protocol.needs import ThreatModel
from bench.registry import Registry
from bench.results.manifest import DEFAULT_PRIOR
from bench.suite import Entry
from bench.suite.entries import Builder
from bench.suite.grids import MAX_LABEL
from bench.suite.nodes import Node, parse_yaml

Train = Callable[[Any, Any, int], Any]
"""train(x, y, seed) gives a new model, from rows in the user's own form."""
Loss = Callable[[Any, Any, Any], Any]
"""loss(model, x, y) gives one number for each row."""
Values = tuple[Any, Any]
"""A value for each member, and one for each non-member."""


@cache
def shipped(key: str) -> Node:
    """A part of `_audit.yaml`. The names of plugins are data there, since the host knows none."""
    source = resources.files("bench.suites").joinpath("_audit.yaml").read_bytes()
    return parse_yaml(source, "_audit.yaml").mapping("the file")[key]


@dataclass(frozen=True, eq=False)
class AttackList:
    registry: Registry
    asked_for: list[Entry[Attack]]
    """Under `attacks`, or else by a plugin file. One that cannot apply reads `n/a`."""
    by_default: list[Entry[Attack]]
    """One that cannot apply is left out."""
    changing_queries: list[Entry[Attack]]
    """Further default ones, for a model that answers changed queries."""
    pilots: Mapping[str, list[Pilot]]
    """For default ones, by label. Empty if every attack runs in full."""

    @classmethod
    def of(cls, attacks: Any, plugins: str | Path | Iterable[str | Path]) -> "AttackList":
        """`attacks` is None, or entries as in a suite."""
        registry = Registry.discover(plugins)
        builder = Builder(registry, {})
        wants_the_defaults = attacks is None
        if wants_the_defaults:
            attacks = registry.offered_by_files("attack")
            serves_a_repair = registry.offered_by_files("defense") or registry.files_offer_ladders
            if registry.files and not attacks and not serves_a_repair:
                raise InputError("the plugin files offer no attack, and no defense or ladder for a repair")
        asked_for = []
        if attacks or not wants_the_defaults:
            asked_for = builder.entries("attack", Node(None, "attacks").holding(attacks))
        for entry in asked_for:
            check_plugin(entry.plugin, registry, f"attacks: {entry.label}")
            if isinstance(entry.plugin, ReferenceAttack) and entry.plugin.imitate is not None:
                raise InputError(f"attacks: {entry.label} cannot `imitate` in an audit; pass train= instead")
        pilots = {label: list(map(Pilot, each)) for label, each in shipped("pilots").plain().items()}
        listed = cls(registry, asked_for, [], [], pilots)
        return listed.with_the_defaults() if wants_the_defaults else listed

    def with_the_defaults(self) -> "AttackList":
        """Every default attack, and beside them those that the user asked for."""
        builder = Builder(self.registry, {})
        by_default = builder.entries("attack", shipped("attacks"))
        changing_queries = builder.entries("attack", shipped("changed_queries"))
        plugins = {entry.label: entry.plugin for entry in [*by_default, *changing_queries]}
        further = [
            replace(entry, label=f"{entry.label} as given") if entry.label in plugins else entry
            for entry in self.asked_for
            if plugins.get(entry.label) != entry.plugin
        ]
        return replace(self, asked_for=further, by_default=by_default, changing_queries=changing_queries)

    def in_full(self) -> "AttackList":
        """With no pilots, and with every attack on every record."""

        def unbounded(entry: Entry[Attack]) -> Entry[Attack]:
            changes = shipped("in_full").plain().get(entry.label, {}) if self.is_default(entry) else {}
            return replace(entry, plugin=entry.plugin.model_copy(update=changes | {"subset": None}))

        return AttackList(
            self.registry,
            list(map(unbounded, self.asked_for)),
            list(map(unbounded, self.by_default)),
            list(map(unbounded, self.changing_queries)),
            {},
        )

    def is_default(self, entry: Entry[Attack]) -> bool:
        return entry.label not in (each.label for each in self.asked_for)

    def pilots_of(self, entry: Entry[Attack]) -> list[Pilot]:
        """An attack that the user names always runs in full."""
        return self.pilots.get(entry.label, []) if self.is_default(entry) else []

    def suitable(self, threat_model: ThreatModel, *, changed_queries: bool) -> list[Entry[Attack]]:
        defaults = [*self.by_default, *(self.changing_queries if changed_queries else ())]
        met = [entry for entry in defaults if not threat_model.unmet_need(entry.plugin, self.registry)]
        return [*met, *self.asked_for]


@dataclass(frozen=True, eq=False)
class AuditRequest:
    """The arguments of `bench.audit`. The command gives both sides as `members`, in `SideFiles`."""

    model: Any
    members: Any
    non_members: Any
    attacks: AttackList
    name: str | None
    references: int | None
    """None leaves the number to the audit."""
    started: float
    """By `time.perf_counter`."""
    train: Train | None = None
    loss: Loss | None = None
    ids: str | Values | None = None
    persons: str | Values | None = None
    groups: Sequence[str] | Mapping[str, str | Values] = ()
    base: Any = None
    tokenizer: Any = None
    classes: Sequence[Any] | None = None
    metric: str | Scorer | None = None
    prior: float = DEFAULT_PRIOR
    max_length: int | None = None
    in_full: bool = False
    scheduler: str | None = None
    train_a_clone: Train | None = None
    """For a repaired estimator, whose clones must each find their own common categories."""
    progress: bool = True


def checked_metric(metric: str | Scorer | None, option: str) -> str | Scorer | None:
    if isinstance(metric, str):
        try:
            return checked_metric_name(metric)
        except InputError as error:
            raise InputError(f"{option}: {error}") from error
    is_a_bare_function = getattr(metric, "__module__", "").startswith("sklearn.") and inspect.isfunction(
        metric
    )
    if is_a_bare_function or not (metric is None or callable(metric)):
        raise InputError(
            f"{option} must be the name of a scikit-learn scorer, or a scorer, as make_scorer gives"
        )
    return metric


def checked_max_length(max_length: object, option: str) -> int | None:
    if max_length is None:
        return None
    if not isinstance(max_length, Integral) or int(max_length) < 2:
        raise InputError(f"{option} is {max_length!r}; expected a whole number of tokens, from 2")
    return int(max_length)


def checked_prior(prior: object, option: str) -> float:
    if not isinstance(prior, Real) or not 0 < float(prior) < 1:
        raise InputError(f"{option} is {prior!r}; expected a share between 0 and 1, such as 0.1")
    return float(prior)


def checked_name(name: object, option: str) -> str:
    """An audited model's label."""
    label = " ".join(name.split()) if isinstance(name, str) else ""
    if not 0 < len(label) <= MAX_LABEL:
        raise InputError(f"{option} is {repr(name)[:60]}; expected a text of 1 to {MAX_LABEL} characters")
    return label
