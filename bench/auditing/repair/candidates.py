"""What a repair could try: the user's estimator or function with other settings, or a defense."""

import inspect
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from bench.api import Array, InputError
from bench.auditing.audited import CLONES, FROM_TRAIN, FunctionTrainer, TrainableModel
from bench.auditing.kinds.estimator.clones import in_place_of_early_stopping, parts_by_prefix
from bench.auditing.live.model import as_released, learner_behind
from bench.auditing.repair.common_categories import HeldBy, fitted_with
from bench.auditing.repair.ladders import Settings, names_of_settings
from bench.auditing.request import AuditRequest, Train, shipped
from bench.auditing.trainers import Training
from bench.installation import has_torch, require_torch
from bench.process import seeded
from bench.protocol.split import Split
from bench.records import Records
from bench.records.tables import as_frame
from bench.registry import did_you_mean
from bench.suite import layers
from bench.suite.entries import Builder
from bench.suite.nodes import Node
from bench.tables.frames import named

MOST_CANDIDATES = 200
_LONGEST_VALUE_SHOWN = 60


class Candidate(FunctionTrainer):
    """The user's `train` with other settings. It trains the screening's panel, and then the model itself."""

    seed_of_the_model: int | None = 0

    def __init__(
        self, audited: TrainableModel, function: Train, settings: Settings, description: str
    ) -> None:
        super().__init__(audited, function, description)
        self.settings = settings

    @property
    def change(self) -> str:
        """In words that anyone may read."""
        return ", ".join(f"{name}={_shown(value)}" for name, value in self.settings.items())

    def fitted_on_the_members(self) -> Any:
        """In the order in which the user gave them, so that the user's own code gives the same model."""
        split = self.audited.split
        in_order = replace(split, train=split.train[np.argsort(split.records.number[split.train])])
        with seeded(0, self.device):
            return self.training(in_order, self.seed_of_the_model)()

    def request_about(self, model: Any) -> AuditRequest:
        return replace(self.audited.request_about(model), train=self.function)

    def settings_of(self, model: Any) -> dict[str, Any]:
        """Those that give this model again."""
        return dict(self.settings)


class EstimatorCandidate(Candidate):
    seed_of_the_model = None
    """It keeps the user's own."""

    def __init__(self, audited: TrainableModel, estimator: Any, settings: Settings) -> None:
        function = as_released(partial(fitted_with, estimator, settings), audited.request.model)
        super().__init__(audited, function, settings, CLONES)
        self._estimator = estimator

    def request_about(self, model: Any) -> AuditRequest:
        return replace(self.audited.request_about(model), train_a_clone=self.function)

    def settings_of(self, model: Any) -> dict[str, Any]:
        fitted = learner_behind(model).get_params()
        found = {name: fitted[name] for name, value in self.settings.items() if isinstance(value, HeldBy)}
        return in_place_of_early_stopping(self._estimator) | dict(self.settings) | found


class DefenseCandidate(Candidate):
    seed_of_the_model = None
    """A secret one, since whoever knows it could take away a private defense's noise."""

    def __init__(self, audited: TrainableModel, defense: "_Defense") -> None:
        options = {
            "model": defense.model,
            "text": _text_columns(audited.split.records),
            "plugins": audited.request.attacks.registry.files,
        }
        settings = {"defense": defense.entry} | ({"model": defense.model} if defense.model else {})
        super().__init__(audited, partial(_fitted_defense, defense.entry, options), settings, "")
        self._label = defense.label

    @property
    def change(self) -> str:
        return f"a network with the defense {self._label}"

    def training(self, split: Split, seed: Any) -> Training:
        unit = split.records.unit
        persons = None if unit is None else unit[split.train]
        function = as_released(partial(self.function, persons=persons), self.audited.request.model)  # type: ignore[call-arg]
        return self.audited.training(function, split.train, seed)

    def request_about(self, model: Any) -> AuditRequest:
        """A fitted defense knows its classes, and how to make its references."""
        return replace(
            self.audited.request_about(model), train=None, train_a_clone=None, classes=None, tokenizer=None
        )


def _text_columns(records: Records) -> list[str]:
    """As `bench.fit` names them. A plain list of texts is its column 0."""
    texts = [column.name for column in records.spec.schema.columns if column.kind == "text"]
    if not texts:
        return []
    row = records.given_rows(np.arange(1))
    names = dict(zip(map(str, as_frame(row).columns), named(row, None, "x").columns, strict=True))
    return [names[name] for name in texts]


def _fitted_defense(
    entry: Settings, options: Settings, x: Any, y: Any, seed: int | None, persons: Array | None = None
) -> Any:
    from bench.fitting import fit  # it imports torch

    return fit(entry, x, y, seed=seed, persons=persons, **options)


def _shown(value: Any) -> str:
    """A list may hold the values of records, and a function's own text holds an address."""
    is_a_list = isinstance(value, Collection) and not isinstance(value, str) and not hasattr(value, "fit")
    if is_a_list and not (isinstance(value, tuple) and all(isinstance(item, Real) for item in value)):
        return f"(a {type(value).__name__} of {len(value)})"
    if hasattr(value, "get_params"):
        return f"(a {type(value).__name__})"
    text = getattr(value, "__name__", None) or " ".join(repr(value).split())
    return text if len(text) <= _LONGEST_VALUE_SHOWN else f"{text[:_LONGEST_VALUE_SHOWN]}..."


def of_the_users_settings(audited: TrainableModel, estimator: Any, settings: object) -> list[Candidate]:
    """One for each combination. They go to the audit's `train` if it had one, and else to the estimator."""
    combinations = _combinations(settings)
    names = list(combinations[0])
    train = audited.request.train
    if train is None:
        _check_names(estimator, names)
        return [EstimatorCandidate(audited, estimator, each) for each in combinations]
    try:
        inspect.signature(train).bind("x", "y", "seed", **combinations[0])
    except TypeError as error:
        raise InputError(
            f"settings go to train, which cannot take them ({error}). "
            f"Write it as def train(x, y, seed, {', '.join(f'{name}=...' for name in names)})"
        ) from error
    return [Candidate(audited, partial(train, **each), each, FROM_TRAIN) for each in combinations]


def _combinations(settings: object) -> list[Settings]:
    example = 'as in settings={"max_depth": [4, 3, 2]}'
    if not isinstance(settings, Mapping) or not settings or not all(isinstance(key, str) for key in settings):
        raise InputError(f"settings must map each name to the values to try, {example}")
    lists = {}
    for name, values in settings.items():
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            values = [values]
        lists[name] = [value.item() if isinstance(value, np.generic) else value for value in values]
        if not lists[name]:
            raise InputError(f"settings has no value to try for {name!r}; give a list, {example}")
    count = math.prod(map(len, lists.values()))
    if count > MOST_CANDIDATES:
        raise InputError(f"settings has {count:,} combinations; a repair tries at most {MOST_CANDIDATES}")
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]


def _check_names(estimator: Any, names: Sequence[str]) -> None:
    """A booster would take a misspelt name in silence."""
    known = {
        prefix + name
        for prefix, part in parts_by_prefix(estimator).items()
        for name in names_of_settings(part)
    } | set(estimator.get_params())
    for name in names:
        if name not in known:
            with_a_prefix = sorted(each for each in known if each.endswith(f"__{name}"))
            hint = f"Did you mean {with_a_prefix[0]!r}?" if with_a_prefix else did_you_mean(name, known)
            raise InputError(f"settings: the {type(estimator).__name__} has no setting {name!r}. {hint}")


@dataclass(frozen=True)
class _Defense:
    label: str
    entry: Settings
    model: Settings | None


def takes_defenses(audited: TrainableModel) -> bool:
    return bool(audited.split.records.names.classes) and audited.request.loss is None


def of_the_users_defenses(audited: TrainableModel, defenses: object) -> list[Candidate]:
    if not takes_defenses(audited):
        raise InputError("defenses are for a classifier that is audited without loss=; give settings instead")
    require_torch("a repair with defenses")
    listed = [defenses] if isinstance(defenses, str | Mapping) else defenses
    return list(_of_defenses(audited, Node(None, "defenses").holding(listed)))


def of_the_usual_defenses(audited: TrainableModel) -> list[Candidate]:
    """On images, a defense would need a recipe of the user's own."""
    if not takes_defenses(audited) or audited.split.records.spec.is_image or not has_torch():
        return []
    return list(_of_defenses(audited, shipped("defenses_of_a_repair")))


def _of_defenses(audited: TrainableModel, listed: Node) -> Iterator[Candidate]:
    registry = audited.request.attacks.registry
    model = layers.default_model(for_a_table=not audited.split.records.spec.is_image)
    for entry in Builder(registry, {}).entries("defense", listed, Node(None, "model").holding(model)):
        if entry.trials:
            raise InputError(f"defenses: {entry.label} has `tune`; give its values as a `grid`")
        given = {"use", *entry.plugin.model_fields_set}
        described = {name: value for name, value in registry.describe(entry.plugin).items() if name in given}
        own_model = registry.describe(entry.model) if entry.model else None
        yield DefenseCandidate(audited, _Defense(entry.label, described, own_model))
