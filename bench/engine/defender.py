"""Fitting a defense: its trainer, and the host's `DefenseContext`, which trains through the cache."""

import itertools
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from filelock import Timeout

from bench._imports import clock_without_imports
from bench.api import (
    Array,
    Defense,
    Learner,
    Model,
    NotApplicable,
    Preparation,
    Recipe,
    RecipeChanges,
    Samples,
    Spec,
    State,
)
from bench.api.plugins import NO_GRADIENTS
from bench.protocol.split import Split
from bench.protocol.subject import Trainer
from bench.protocol.target import ContractError, Deployed
from bench.seeds import cryptographic_stream, derived_seed, digest, is_secret, stream, whole_seed
from bench.store.cache import Cache
from bench.store.identity import identity, parameters
from bench.store.sources import source_digest
from bench.training import Network, Objective, loop
from bench.training.hardware import Hardware
from bench.training.learned import learn, restored
from bench.training.trunk import trunk_of

UNSCALED = "the features are not scaled, for want of spare rows"


@dataclass(eq=False)
class _CachedCheckpoint:
    """The latest epoch of one training, with the time that it has taken over all its attempts."""

    cache: Cache
    key: str
    started: float

    @property
    def seconds(self) -> float:
        return clock_without_imports() - self.started

    def read(self) -> State | None:
        state = self.cache.read(self.key)
        if state is not None:
            self.started -= state["seconds"]
        return state

    def write(self, state: State) -> None:
        self.cache.write(self.key, state | {"seconds": self.seconds})


@dataclass(eq=False)
class Defender:
    spec: Spec
    rows: Samples
    calibration: Array
    spare: Samples
    recipe: Recipe
    _model: Model
    _hardware: Hardware
    _cache: Cache
    _seed: tuple[Any, ...]
    _unused: Array | None = None
    """Non-members that nobody is scored on, which scale a table's columns if there are no spare rows."""
    preparation: Preparation = field(default_factory=Preparation)
    facts: dict[str, float | str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    trained: int = 0
    """Networks that were not in the cache."""
    borrowed_seconds: float = 0
    """What its networks took to train, less the time spent here on getting them."""
    _recipes_used: list[Recipe] = field(default_factory=list)

    def fit(self, defense: Defense) -> State:
        """Fit a defense with its own changes to the recipe. `facts` and `notes` then hold its report."""
        given = self.recipe
        self.recipe = given.changed(defense.training)
        state = defense.fit(self)
        if overrides := _overrides(given, self._recipes_used, defense):
            self.note(f"its own recipe overrides `training`, with {', '.join(overrides)}")
        if not isinstance(state, dict):
            raise ContractError(f"fit must return a dict, not {type(state).__name__}")
        if "epsilon" in self.facts and self.facts.setdefault("unit", "record") not in ("record", "person"):
            raise ContractError('the unit of a reported epsilon must be "record" or "person"')
        return state

    @property
    def has_trunk(self) -> bool:
        return trunk_of(self._model, self.spec, self._hardware.device) is not None

    @property
    def has_gradients(self) -> bool:
        return not isinstance(self._model, Learner)

    def rng(self, purpose: str) -> np.random.Generator:
        return stream(*self._seed, "defense", purpose)

    def report(self, **facts: float | str) -> None:
        self.facts |= {
            name: value if isinstance(value, str) else float(value) for name, value in facts.items()
        }

    def note(self, text: str) -> None:
        self.notes.append(str(text))

    def train(
        self,
        rows: Samples,
        *,
        name: str = "main",
        recipe: Recipe | None = None,
        objective: Objective | None = None,
        teachers: Sequence[Network] = (),
    ) -> Network:
        return self.train_each({name: rows}, recipe=recipe, objective=objective, teachers=teachers)[0]

    def train_each(
        self,
        parts: Mapping[str, Samples],
        *,
        recipe: Recipe | None = None,
        objective: Objective | None = None,
        teachers: Sequence[Network] = (),
    ) -> list[Network]:
        started = clock_without_imports()
        recipe = recipe or self.recipe
        objective = objective or Objective()
        if not self.has_gradients:
            if type(objective) is not Objective:
                raise NotApplicable(NO_GRADIENTS)
            recipe = Recipe()  # a learner has its own settings
            teachers = ()
        else:
            self._recipes_used.append(recipe)
        entries: dict[str, State] = {}
        # First take what no other worker is training, then wait for the rest.
        for wait in (False, True):
            for name in [name for name in parts if name not in entries]:
                with suppress(Timeout):
                    entries[name] = self._fetch(name, parts[name], recipe, objective, teachers, wait)
        training_seconds = sum(entry["seconds"] for entry in entries.values())
        self.borrowed_seconds += training_seconds - (clock_without_imports() - started)
        return [entries[name]["network"] for name in parts]

    def _scale_by(self) -> Array | None:
        """The rows that scale a table's columns. The training rows' statistics would leak past any ε."""
        if (self.spec.is_image and not self.has_trunk) or not self.has_gradients:
            return None
        if len(self.spare):
            return self.spare.x
        if self._unused is not None and len(self._unused):
            return self._unused
        if UNSCALED not in self.notes:
            self.note(UNSCALED)
        return None

    def _fetch(
        self,
        name: str,
        rows: Samples,
        recipe: Recipe,
        objective: Objective,
        teachers: Sequence[Network],
        wait: bool,
    ) -> State:
        seed = derived_seed(*self._seed, "network", name, parameters(objective))
        # Private runs that shared their noise could be subtracted from one another.
        settings = [[type(part).__name__, parameters(part)] for part in (self._model, objective, recipe)]
        secret = whole_seed(*self._seed, "secret", name, settings)
        spare = self.spare if objective.uses_spare else self.spare[:0]
        scale_by = self._scale_by()
        method = [identity(part) for part in (self._model, objective, recipe)]
        key = digest(
            [
                source_digest(loop.__name__),
                source_digest(learn.__module__),
                self._hardware.device_type,
                self._hardware.precision,
                seed,
                secret,
            ],
            [method, self.spec.classes, rows.x, rows.y, rows.unit, spare.x, spare.y, scale_by],
            [[identity(teacher.model), teacher.group_norm, dict(teacher.weights)] for teacher in teachers],
        )

        def compute() -> State:
            checkpoint = _CachedCheckpoint(self._cache, digest("checkpoint", key), clock_without_imports())
            network: Network
            if isinstance(self._model, Learner):
                network = learn(self._model, self.spec, rows, self._hardware.device, seed)
            else:
                given = self._model, self.spec, rows, spare, recipe, objective, self._hardware, seed, teachers
                if is_secret(*self._seed):  # the state of its noise must never reach a disk
                    network = loop.train(*given, scale_by=scale_by, secret=cryptographic_stream(secret))
                else:
                    network = loop.train(*given, scale_by=scale_by, secret=secret, checkpoint=checkpoint)
            self._cache.discard(checkpoint.key)
            self.trained += 1
            return {"network": network, "seconds": checkpoint.seconds}

        def restore(parts: State) -> Network:
            return restored(parts, self._model, self.spec, self._hardware.device)

        trained_before = self.trained
        entry = self._cache.fetch(key, compute, restore, wait=wait)
        if self.trained > trained_before and method != [
            identity(part) for part in (self._model, objective, recipe)
        ]:
            self._cache.discard(key)  # a file changed meanwhile
        return entry


def _overrides(given: Recipe, used: Sequence[Recipe], defense: Defense) -> list[str]:
    """What the user set for all defenses, and this one changed without being told to."""
    asked_of_it = [
        (name, value)
        for group, changes in defense
        if isinstance(changes, RecipeChanges)
        for name, value in changes
        if value != getattr(type(defense).model_fields[group].default, name, None)
    ]
    usual = Recipe()
    overrides = []
    for name, value in itertools.chain(*used):
        theirs = getattr(given, name)
        was_set = theirs != getattr(usual, name)
        if was_set and value != theirs and (name, value) not in asked_of_it:
            style = ".3g" if isinstance(value, float) else ""
            overrides.append(f"{name} {value:{style}} for {theirs:{style}}")
    return list(dict.fromkeys(overrides))


@dataclass(eq=False)
class DefenseTrainer(Trainer):
    """Fits a defense: in a suite, for `bench.fit`, and as a reference of a fitted one."""

    defense: Defense
    model: Model
    recipe: Recipe
    hardware: Hardware
    cache: Cache | None = None
    """Without one, networks pass through a folder that is then deleted, so a user's rows leave no trace."""
    role: tuple[Any, ...] = ()
    """What else sets this fit's random streams apart, such as the number of a reference."""
    preparation: Preparation = field(default_factory=Preparation)
    latest: Defender = field(init=False)
    """The context of its latest fit, which counts the networks that were trained."""

    def train(self, split: Split, seed: int) -> Deployed:
        with ExitStack() as cleanup:
            cache = self.cache
            if cache is None:
                cache = Cache(Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
                cache.prepare()
            context = self.context(split, seed, cache)
            return Deployed(
                self.defense, context.fit(self.defense), context.spec, context.facts, context.notes
            )

    def context(self, split: Split, seed: int, cache: Cache) -> Defender:
        records = split.records
        self.latest = Defender(
            records.spec,
            records.samples(split.train),
            split.training_positions(split.calibration[split.is_member(split.calibration)]),
            records.samples(split.spare),
            self.recipe,
            self.model,
            self.hardware,
            cache,
            (seed, *self.role),
            records.x[split.unused],
            self.preparation,
        )
        return self.latest
