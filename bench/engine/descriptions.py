"""Plugins and data, as `run.json` describes them."""

from collections.abc import Iterable
from typing import Any

from bench.api import Array, Attack, Data, Defense, Oracle, Plugin
from bench.checks.columns import are_amounts, flags_a_few, identifier_columns
from bench.protocol.needs import ThreatModel
from bench.records import Records
from bench.registry import Registry, with_inner
from bench.results.manifest import AttackEntry, DataDescription, DefenseEntry, PluginEntry, Sizes
from bench.store.identity import outside_identity
from bench.suite import Entry, Experiment


def describe_attack(
    entry: Entry[Attack],
    registry: Registry,
    threat_model: ThreatModel,
    references: int,
    *,
    confirms: bool = False,
) -> AttackEntry:
    return AttackEntry(
        **entry.described(registry, threat_model.granted(entry.plugin)),
        files=_file_digests([entry.plugin]),
        adaptive=bool(entry.plugin.adaptive),
        walks=bool(entry.plugin.walks),
        references=references if "references" in entry.plugin.required() else None,
        confirms=confirms,
    )


def describe_defense(entry: Entry[Defense], experiment: Experiment, registry: Registry) -> DefenseEntry:
    trials = entry.trials or [entry]
    models = [experiment.model_of(trial) for trial in trials]
    model_names = (f"{registry.name_of(model)} {model.outside_data()}".strip() for model in models)
    return DefenseEntry(
        **entry.described(registry, entry.plugin.required()),
        files=_file_digests([entry.plugin, experiment.model_of(entry)]),
        model=registry.describe(models[0], folders=False),
        model_name=" or ".join(dict.fromkeys(model_names)),
        training=experiment.conditions.training.model_dump(mode="json"),
        outside_data=any(model.outside_data() for model in models),
        tune=[trial.label for trial in entry.trials],
        family=entry.family,
        # A subclass inherits the flag, and may well defend.
        is_undefended=bool(vars(type(entry.plugin)).get("is_undefended")),
        has_oracle=any(has_oracle(trial.plugin) for trial in trials),
    )


def describe_dataset(entry: Entry[Any], registry: Registry) -> PluginEntry:
    """Its files get no digest here, since its rows have one of their own."""
    return PluginEntry(**entry.described(registry, entry.plugin.required()))


def describe_data(records: Records, features: Array, digest: str, sizes: Sizes) -> DataDescription:
    """With the checks of the labels, and of these features. Those of each split are added later."""
    names = records.names
    identifiers = [
        repr(names.features[index]) if names.features else f"column {index}"
        for index in identifier_columns(features)
    ]
    return DataDescription(
        digest=digest,
        unit="record" if names.persons is None else "person",
        shape=list(features.shape[1:]),
        has_cells=records.spec.schema.has_cells,
        classes=records.spec.classes if names.classes else 0,
        sizes=sizes,
        identifiers=identifiers,
        labels_are_amounts=bool(names.classes) and are_amounts(names.classes, records.y),
    )


def shareable_reading(data: Data, x: Array) -> dict[str, str]:
    """A column that flags a few records is named after a rare category, so it goes by its number."""
    feature_of = {str(name): index for index, name in enumerate(() if data.columns is None else data.columns)}
    reading = {}
    for number, (name, made) in enumerate(data.reading.items(), 1):
        is_rare = name in feature_of and flags_a_few(x[:, feature_of[name]])
        reading[f"(column {number}, a rare flag)" if is_rare else str(name)] = str(made)
    return reading


def has_oracle(defense: Defense) -> bool:
    holds_one = any(isinstance(part, Oracle) for part in with_inner(defense))
    return holds_one or type(defense).excluded is not Defense.excluded


def _file_digests(plugins: Iterable[Plugin]) -> list[str]:
    """Short digests of the files that they name, by which a merge tells two of one name apart."""
    return [str(found)[:12] for plugin in plugins for found in outside_identity(plugin)[1]]
