"""One use of each kind of plugin on the made-up rows, as the host would make it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench.api import (
    Array,
    Attack,
    AttackContext,
    Dataset,
    Defense,
    Model,
    NotApplicable,
    Oracle,
    Queries,
    Recipe,
    Samples,
    Shards,
    Spec,
    State,
    Target,
)
from bench.engine.defender import Defender
from bench.process import seeded
from bench.protocol.attack import run_attack
from bench.protocol.needs import ThreatModel
from bench.protocol.pool import Pool
from bench.protocol.split import HALVES, Split
from bench.protocol.subject import Subject, TrainedReference
from bench.protocol.target import ContractError, Deployed
from bench.store.cache import Cache
from bench.testing.world import Dense, MadeUpLanguageModel, NearestMean, OneNetwork, made_up
from bench.training import Network
from bench.training.hardware import Hardware

_SHARDS = 3
_REFERENCES = 4
_QUERIES = 48
_BAREST = ThreatModel(answers={"labels"}, has_known_rows=False, has_spare_rows=False)


@dataclass(eq=False)
class Result:
    output: Array
    changed: list[str] = field(default_factory=list)
    """The inputs that the plugin wrote into."""
    member: Array = field(default_factory=lambda: np.arange(0))
    state: State = field(default_factory=dict)
    ask: Callable[[State], Array] = lambda state: np.arange(0)
    model: Model = field(default_factory=Dense)
    spec: Spec = field(default_factory=lambda: made_up(images=True).records.spec)
    reports_epsilon: bool = False


class _Watch:
    """Keeps a copy of each array that a plugin gets, to see whether it writes into one."""

    def __init__(self) -> None:
        self._arrays: list[tuple[str, Array, Array]] = []

    def array(self, name: str, array: Array) -> Array:
        self._arrays.append((name, array, array.copy()))
        return array

    def rows(self, name: str, rows: Samples) -> Samples:
        self.array(f"{name}.x", rows.x)
        self.array(f"{name}.y", rows.y)
        return rows

    def changed(self) -> list[str]:
        return sorted({name for name, now, before in self._arrays if not np.array_equal(now, before)})


def _context(
    split: Split, model: Model, recipe: Recipe, cache: Cache, spare: bool, watch: _Watch
) -> Defender:
    rows = watch.rows("ctx.rows", split.records.samples(split.train))
    others = watch.rows("ctx.spare", split.records.samples(split.spare if spare else split.spare[:0]))
    calibration = split.training_positions(split.calibration)
    return Defender(split.records.spec, rows, calibration, others, recipe, model, Hardware(), cache, (0,))


def _attack(plugin: Attack, cache: Cache, data_dir: Path, images: bool, spare: bool) -> Result:
    images = images and "cells" not in plugin.required()
    split = made_up(images=images, with_cells="cells" in {*plugin.required(), *plugin.may_use})
    watch = _Watch()

    class Watched(Attack):
        needs = (ThreatModel(has_cells=not images) if spare else _BAREST).granted(plugin)

        def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
            if "known" in self.needs:
                watch.rows("ctx.known", ctx.known[0])
            if "spare" in self.needs:
                watch.rows("ctx.spare", ctx.spare)
            return plugin.score(target, watch.rows("candidates", candidates), ctx)

    trainer = _context(split, Dense(), Recipe(epochs=3), cache, True, watch)

    def fitted(rows: Samples) -> Subject:
        if "tokens" in Watched.needs:
            return MadeUpLanguageModel()
        if "weights" in Watched.needs:
            return Deployed(OneNetwork(), {"network": trainer.train(rows)}, split.records.spec)
        return NearestMean.of(rows, split.records.spec)

    # The target ignores its training rows; the references do learn theirs.
    training_sets = [split.reference(0, index).train for index in range(_REFERENCES)]
    references = [
        TrainedReference(fitted(split.records.samples(train)), train, HALVES.round_of(index))
        for index, train in enumerate(training_sets)
    ]
    stranger = fitted(split.records.samples(split.spare))
    scores = run_attack(Watched(subset=plugin.subset), stranger, split, references, own_training=trainer)
    return Result(scores.score, watch.changed(), scores.member)


def _defense(plugin: Defense, cache: Cache, data_dir: Path, images: bool, spare: bool) -> Result:
    split = made_up(images=images)
    watch = _Watch()
    ctx = _context(split, Dense(), Recipe(epochs=3), cache, spare, watch)
    state = ctx.fit(plugin)
    x = split.records.x[split.candidates[:_QUERIES]]

    @seeded(1)
    def ask(state: State) -> Array:
        return Deployed(plugin, state, split.records.spec).probs(x)

    probs = ask(state)
    with seeded(1):
        labels = Deployed(plugin, state, split.records.spec).labels(x)
    if (probs[np.arange(len(x)), labels] < probs.max(axis=1)).any():
        raise ContractError("labels must give the class that probs ranks first; leave it out to get that")
    if not isinstance(plugin.released_network(state), Network | None):
        raise ContractError("released_network must return a network from ctx.train, or None")
    Deployed(plugin, state, split.records.spec).probs(x[:1])
    plugin.probs(state, watch.array("x", x.copy()))
    return Result(probs, watch.changed(), state=state, ask=ask, reports_epsilon="epsilon" in ctx.facts)


def _oracle(plugin: Oracle, cache: Cache, data_dir: Path, images: bool, spare: bool) -> Result:
    split = made_up(images=images)
    watch = _Watch()
    ctx = _context(split, Dense(), Recipe(epochs=3), cache, spare, watch)
    homes = np.arange(len(ctx.rows))[:, None] % _SHARDS == np.arange(_SHARDS)
    models = [NearestMean.of(ctx.rows[own], split.records.spec) for own in homes.T]

    def shard_probs(x: Array) -> Array:
        return np.stack([model.probs(x) for model in models], axis=1)

    @seeded(1)
    def ask(state: State, count: int = _QUERIES) -> Array:
        queries = Queries(watch.array("queries.x", split.records.x[split.candidates[:count]]), shard_probs)
        watch.array("queries.probs", queries.probs)
        mask = np.asarray(plugin.exclude(state, queries))
        if mask.dtype != bool or mask.shape != (count, _SHARDS):
            raise ContractError(
                f"exclude must return a bool mask of shape {(count, _SHARDS)}, not {mask.dtype} {mask.shape}"
            )
        return mask

    state = plugin.fit(Shards(watch.array("shards.homes", homes), shard_probs), ctx)
    if not isinstance(state, dict):
        raise ContractError(f"fit must return a dict, not {type(state).__name__}")
    mask = ask(state)
    if not all(np.array_equal(ask(state, count), mask[:count]) for count in (1, _QUERIES // 2)):
        raise ContractError("a query's mask changes with the rest of its batch; decide on each row by itself")
    return Result(mask, watch.changed(), state=state, ask=ask)


def _model(plugin: Model, cache: Cache, data_dir: Path, images: bool, spare: bool) -> Result:
    split = made_up(images=images)
    watch = _Watch()
    rows = watch.rows("its input", split.records.samples(split.train[:16]))
    recipe = Recipe(epochs=1, lr=0.01)
    network = Defender(
        split.records.spec, rows, rows.y[:0], rows, recipe, plugin, Hardware(), cache, (0,)
    ).train(rows)
    cache.clear()  # so that a second run trains again
    return Result(network.probs(rows.x), watch.changed())


def _dataset(plugin: Dataset, cache: Cache, data_dir: Path, images: bool, spare: bool) -> Result:
    if not plugin.is_local(data_dir):
        raise NotApplicable(f"its data is not in {data_dir}, and a check downloads nothing")
    return Result(np.array(Pool.of(plugin.load(data_dir)).digest))


EXERCISES: dict[str, Callable[[Any, Cache, Path, bool, bool], Result]] = {
    "attack": _attack,
    "defense": _defense,
    "oracle": _oracle,
    "model": _model,
    "dataset": _dataset,
}
