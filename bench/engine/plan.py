"""From a suite to its jobs. Every fault of the suite or its data shows here, before any training."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from bench.api import InputError
from bench.engine.backlog import turn_of
from bench.engine.checks import check_model, check_plugin
from bench.engine.jobs import Audit, Job, Measure
from bench.engine.planner import Drawn, Plan, Planner
from bench.engine.worker import Worker
from bench.protocol import canaries
from bench.protocol import split as splitting
from bench.protocol.pool import Pool
from bench.protocol.seeds import digest
from bench.registry.blame import blamed_on
from bench.store.sources import source_digest
from bench.suite import Entry, Experiment, Suite
from bench.verdicts import screening


def make_plan(suite: Suite, worker: Worker, data_dir: Path, *, store: bool, tried: bool = False) -> Plan:
    """With `store`, also download missing data, and put each split in the cache for the workers.

    Once the trials have been `tried`, one with no result has failed, and is passed over.
    """
    plan = Plan(suite)
    for experiment in suite.experiments:
        entries: list[Entry[Any]] = [*experiment.defenses, *experiment.attacks]
        entries += [replace(trial, label=entry.label) for entry in entries for trial in entry.trials]
        for entry in entries:
            check_plugin(entry.plugin, worker.registry, f"{entry.place}: {entry.label}")
        for model in experiment.models():
            check_plugin(model, worker.registry, "the model")
        with blamed_on(f"{experiment.dataset.place}: {experiment.dataset.label}"):
            absent = not store and not experiment.dataset.plugin.is_local(data_dir)
        if absent:
            plan.absent.append(experiment)
            continue
        pool = _load(experiment, data_dir)
        conditions = experiment.conditions
        try:
            sizes = splitting.resolve_sizes(conditions.split, pool)
            if not sizes["validation"] and any(defense.trials for defense in experiment.defenses):
                raise InputError("`tune` needs validation rows, and the split has none")
            planted = canaries.canary_sizes(conditions.canaries, sizes) if conditions.canaries else None
        except InputError as error:
            raise InputError(f"{experiment.split_place}: {experiment.dataset.label}: {error}") from error
        try:
            for model in experiment.models():
                check_model(model, pool.spec, worker.registry)
        except InputError as error:
            raise InputError(f"{experiment.dataset.place}: {experiment.dataset.label}: {error}") from error
        for dataset, on_canaries in experiment.populations().items():
            plan.data[dataset] = {
                "digest": pool.digest,
                "shape": list(pool.spec.shape),
                "classes": pool.spec.classes,
                "repeats_dropped": 0,
                "repeats_kept": len(pool.rows) - len(pool.distinct),
                "reading": pool.names.reading,
                "outside_data": pool.names.outside_data,
                "sizes": _beside_canaries(sizes, planted, on_canaries) if planted else sizes,
                "identifiers": _identifiers(pool),
                "labels_are_amounts": screening.are_amounts(pool.names.classes, pool.rows.y),
            }
        for seed in conditions.seeds:
            key = digest(
                source_digest(canaries.__name__), pool.digest, conditions.split.model_dump(), planted, seed
            )
            if store and not worker.cache.has(key):
                split = splitting.draw(pool, conditions.split, seed)
                worker.cache.fetch(key, (canaries.plant(split, planted, seed) if planted else split).as_state)
            for dataset, on_canaries in experiment.populations().items():
                plan.splits[dataset, seed] = Drawn(
                    key, pool.names, conditions.split.boundary != "pooled", on_canaries
                )
                planner = Planner(plan, worker, experiment, pool.spec, dataset, on_canaries, key, seed)
                for defense in experiment.defenses:
                    planner.add(defense, tried=tried)
    return plan


def _identifiers(pool: Pool) -> list[str]:
    found = screening.identifier_columns(pool.rows.x[: pool.first_test])
    return [repr(pool.names.columns[index]) if pool.names.columns else f"column {index}" for index in found]


def _beside_canaries(sizes: dict[str, int], planted: dict[str, int], on_canaries: bool) -> dict[str, int]:
    """The sizes that an attack on the canaries, or on the other candidates, meets."""
    scored = {
        name: planted[name] if on_canaries else sizes[name] - planted[name]
        for name in ("candidates", "known")
    }
    return sizes | scored | {"train": sizes["train"] + planted["twins"]}


def pending(wanted: Iterable[Measure | Audit], worker: Worker) -> list[Job]:
    """The jobs that the cache cannot answer, fits first."""
    results = [job for job in wanted if not worker.cache.has(job.key)]
    fits = {fit.key: fit for job in results for fit in job.fits}
    # An attack meets every defense in turn, while shared networks still remember its queries.
    turns: dict[tuple[str, str], list[Job]] = {}
    for job in results:
        turns.setdefault(turn_of(job), []).append(job)
    # The longest go first, or one worker would finish them while the others wait.
    ordered = sorted(turns.values(), key=lambda jobs: -_queries_per_record(jobs[0], worker))
    return [*(fit for key, fit in fits.items() if not worker.cache.has(key)), *chain(*ordered)]


def _queries_per_record(job: Job, worker: Worker) -> int:
    return worker.registry.create("attack", job.attack).queries_per_record() if isinstance(job, Audit) else 1


def _load(experiment: Experiment, data_dir: Path) -> Pool:
    dataset = experiment.dataset
    try:
        return Pool.of(dataset.plugin.load(data_dir))
    except InputError as error:
        raise InputError(f"{dataset.place}: {error}") from error
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{dataset.place}: cannot load {dataset.label}: {type(error).__name__}: {error}"
        ) from error
