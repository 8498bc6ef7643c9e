"""From a suite to its plan. Every fault of the suite or its data shows here, before any training."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from bench.api import Data, InputError
from bench.checks import splits
from bench.engine.backlog import Turn, turn_of
from bench.engine.cell_planner import CellPlanner
from bench.engine.descriptions import describe_data, shareable_reading
from bench.engine.jobs import AttackJob, Job, Measurement
from bench.engine.plan import Plan, PlannedSplit
from bench.engine.plugin_checks import check_model, check_plugin
from bench.engine.worker import Worker
from bench.protocol import drawing
from bench.protocol.drawing import Planted, draw, resolve_sizes
from bench.protocol.metric import Metric, checked_metric_name
from bench.protocol.pool import Pool
from bench.registry import Registry
from bench.registry.blame import blamed_on
from bench.results.manifest import DataDescription, Sizes
from bench.seeds import digest
from bench.store.identity import library_version
from bench.store.sources import source_digest
from bench.suite import Entry, Experiment, Suite
from bench.tables.frames import storable

Counts = dict[str, int]


def make_plan(
    suite: Suite, worker: Worker, data_dir: Path, *, store: bool, trials_have_run: bool = False
) -> Plan:
    """With `store`, also download missing data, and put each split in the cache for the workers."""
    plan = Plan(suite)
    for experiment in suite.experiments:
        _check_plugins(experiment, worker.registry)
        with blamed_on(f"{experiment.dataset.place}: {experiment.dataset.label}"):
            would_download = not store and not experiment.dataset.plugin.is_local(data_dir)
        if would_download:
            plan.not_downloaded.append(experiment)
            continue

        data, pool = _load(experiment, data_dir)
        with _errors_at(experiment.split_place, experiment):
            sizes, planted = _sizes(experiment, pool)
        with _errors_at(experiment.metric_place, experiment):
            named = experiment.conditions.metric
            metric = Metric.of_a_classifier(named and checked_metric_name(named), pool.records)
        with _errors_at(experiment.dataset.place, experiment):
            for model in experiment.models():
                check_model(model, pool.records.spec, worker.registry)
        for dataset, canaries in experiment.populations().items():
            plan.data[dataset] = _describe(data, pool, _beside_canaries(sizes, planted, bool(canaries)))

        sides_are_given = experiment.conditions.split.boundary != "pooled"
        rows_key = _rows_key(experiment, pool, planted)
        for seed in experiment.conditions.seeds:
            key = digest(rows_key, seed)
            checks_key = digest(
                "checks", key, source_digest(splits.__name__), library_version("scikit-learn")
            )
            if store and not worker.cache.has(key):
                drawn = draw(pool, experiment.conditions.split, seed)
                worker.cache.fetch(key, (drawing.plant(drawn, planted, seed) if planted else drawn).as_state)
            for dataset, canaries in experiment.populations().items():
                split = PlannedSplit(
                    dataset, seed, key, checks_key, pool.records.names, sides_are_given, canaries
                )
                plan.splits.append(split)
                planner = CellPlanner(plan, worker, experiment, split, metric, trials_have_run)
                for defense in experiment.defenses:
                    planner.add_row(defense)
    return plan


def pending(wanted: Iterable[Measurement], worker: Worker) -> list[Job]:
    """The jobs that the cache cannot answer, fits first."""
    missing = [job for job in wanted if not worker.cache.has(job.key)]
    fits = {fit.key: fit for job in missing for fit in job.fits}
    # An attack meets every defense in turn, while shared networks still remember its queries.
    turns: dict[Turn, list[Job]] = {}
    for job in missing:
        turns.setdefault(turn_of(job), []).append(job)
    # The longest go first, or one worker would finish them while the others wait.
    ordered = sorted(turns.values(), key=lambda jobs: -_queries_per_record(jobs[0], worker.registry))
    return [*(fit for key, fit in fits.items() if not worker.cache.has(key)), *chain(*ordered)]


def _queries_per_record(job: Job, registry: Registry) -> int:
    return registry.create("attack", job.attack).queries_per_record() if isinstance(job, AttackJob) else 1


def _check_plugins(experiment: Experiment, registry: Registry) -> None:
    entries: list[Entry[Any]] = [*experiment.defenses, *experiment.all_attacks()]
    entries += [replace(trial, label=entry.label) for entry in entries for trial in entry.trials]
    for entry in entries:
        check_plugin(entry.plugin, registry, f"{entry.place}: {entry.label}")
    for model in experiment.models():
        check_plugin(model, registry, "the model")


def _load(experiment: Experiment, data_dir: Path) -> tuple[Data, Pool]:
    dataset = experiment.dataset
    try:
        data = dataset.plugin.load(data_dir)
        return data, Pool.of(data)
    except InputError as error:
        raise InputError(f"{dataset.place}: {error}") from error
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{dataset.place}: cannot load {dataset.label}: {type(error).__name__}: {error}"
        ) from error


@contextmanager
def _errors_at(place: str, experiment: Experiment) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {experiment.dataset.label}: {error}") from error


def _sizes(experiment: Experiment, pool: Pool) -> tuple[Counts, Planted | None]:
    """The size of each part, and how many canaries are planted in them."""
    conditions = experiment.conditions
    sizes = resolve_sizes(conditions.split, pool)
    if not sizes["validation"] and any(defense.trials for defense in experiment.defenses):
        raise InputError("`tune` needs validation rows, and the split has none")
    return sizes, drawing.canary_sizes(conditions.canaries, sizes) if conditions.canaries else None


def _beside_canaries(sizes: Counts, planted: Planted | None, on_canaries: bool) -> Sizes:
    """The sizes that an attack on the canaries, or on the other candidates, meets."""
    if planted is None:
        return Sizes(**sizes)
    changed = {"train": sizes["train"] + planted.twins}
    for part, count in {"candidates": planted.candidates, "known": planted.known}.items():
        changed[part] = count if on_canaries else sizes[part] - count * len(planted.kinds)
    return Sizes(**(sizes | changed))


def _describe(data: Data, pool: Pool, sizes: Sizes) -> DataDescription:
    # An id may start again in the test part, so only the training part is checked for one.
    x = pool.records.x[: pool.first_test]
    from_the_dataset = {
        "repeats_kept": len(pool.records) - len(pool.distinct),
        "reading": shareable_reading(data, x),
        "remarks": list(map(str, data.remarks)),
        "outside_data": str(data.outside_data),
    }
    return describe_data(pool.records, x, pool.digest, sizes).model_copy(update=from_the_dataset)


def _rows_key(experiment: Experiment, pool: Pool, planted: Planted | None) -> str:
    """All that a split depends on but its seed."""
    code = source_digest(drawing.__name__)
    records = pool.records
    cells = None
    if records.spec.schema.has_cells:
        cells = pd.util.hash_pandas_object(storable(records.spec.schema.cells(records.given_x))).to_numpy()
    described = records[pool.distinct[:0]].as_state()  # its schema
    sizes = [experiment.conditions.split.model_dump(), planted and asdict(planted)]
    return digest(code, pool.digest, records.groups, described, cells, sizes)
