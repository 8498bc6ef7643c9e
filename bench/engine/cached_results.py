"""Reading what a plan's jobs left in the cache, as a finished `Run`."""

import io
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from PIL import Image

from bench.api import Plugin
from bench.checks import splits
from bench.engine.assembly import MeasuredCell, Measurements, Provenance, assemble_run, scored_rows
from bench.engine.descriptions import describe_attack, describe_dataset, describe_defense
from bench.engine.outcome import Outcome
from bench.engine.plan import Plan, PlannedCell, PlannedSplit
from bench.engine.worker import Worker, read_split
from bench.protocol.attack import Scores, references_wanted
from bench.protocol.split import Split
from bench.registry import Registry
from bench.results.manifest import ExperimentEntry, SuiteDescription
from bench.results.run import RecordKey, Run
from bench.store.cache import Cache
from bench.suite import Experiment

_PICTURE_SIDE = 96


def read_run(plan: Plan, worker: Worker, outcomes: Mapping[str, Outcome], provenance: Provenance) -> Run:
    """`outcomes` are those of the jobs that just ran, by key."""
    measurements = Measurements(_describe_suite(plan, worker.registry), _plugins(plan), dict(plan.data))
    measurements.cells = [_read_cell(cell, worker.cache, outcomes) for cell in plan.cells]
    for planned in plan.splits:
        split = read_split(worker.cache, planned.key)
        data = measurements.data[planned.dataset]
        checks = data.splits | {planned.seed: _checks(planned, split, worker.cache)}
        measurements.data[planned.dataset] = data.model_copy(update={"splits": checks})
        scored = split.of_canaries() if planned.on_canaries else split
        measurements.rows.append(scored_rows(planned.dataset, planned.seed, scored, planned.names))
    for key, outcome in outcomes.items():
        measurements.log(plan.titles[key], outcome)
    run = assemble_run(measurements, worker.registry, provenance)
    return replace(run, picture=_pictures(plan, worker.cache))


def _read_cell(cell: PlannedCell, cache: Cache, outcomes: Mapping[str, Outcome]) -> MeasuredCell:
    def unfinished(key: str) -> Outcome:
        outcome = outcomes.get(key, Outcome())
        return Outcome("failed", "it did not finish") if outcome.status == "ok" else outcome

    accuracy = cache.read(cell.accuracy_job.key) if cell.accuracy_job and not cell.is_provisional else None
    columns = dict(accuracy or {})
    if cell.tuned and not cell.is_provisional:
        columns["tuned"] = cell.tuned
    attacked = cache.read(cell.attack_job.key) if cell.attack_job else None
    scores = None
    if cell.accuracy_job is None or cell.attack_job is None:
        outcome = Outcome("n/a", cell.reason)
    elif accuracy is None:
        outcome = unfinished(cell.accuracy_job.key)
    elif attacked is None:
        outcome = unfinished(cell.attack_job.key)
    else:
        outcome = Outcome()
        scores = Scores(**attacked["scores"])
        columns |= attacked["on_changed_queries"]
    return MeasuredCell(cell.dataset, cell.defense, cell.attack, cell.seed, outcome, scores, columns)


def _checks(planned: PlannedSplit, split: Split, cache: Cache) -> splits.SplitChecks:
    stored = cache.fetch(
        planned.checks_key,
        lambda: splits.check_split(
            split, splits.Cues.of(split.records), sides_are_given=planned.sides_are_given
        ).model_dump(),
    )
    return splits.SplitChecks.model_validate(stored)


def _describe_suite(plan: Plan, registry: Registry) -> SuiteDescription:
    suite = plan.suite
    experiments = [
        _describe_experiment(experiment, dataset, plan, registry)
        for experiment in suite.experiments
        for dataset in experiment.populations()
    ]
    return SuiteDescription(
        name=suite.name,
        source=suite.source,
        title=suite.title,
        profile=suite.profile,
        experiments=experiments,
    )


def _describe_experiment(
    experiment: Experiment, dataset: str, plan: Plan, registry: Registry
) -> ExperimentEntry:
    threat_model = plan.data[dataset].threat_model(experiment.conditions.release)
    attacks = [
        describe_attack(
            entry,
            registry,
            threat_model,
            references_wanted(entry.plugin, experiment.conditions.references),
            confirms=entry is experiment.confirm,
        )
        for entry in experiment.all_attacks()
    ]
    return ExperimentEntry(
        name=dataset,
        profile=plan.suite.profile,
        dataset=describe_dataset(experiment.dataset, registry),
        defenses=[describe_defense(entry, experiment, registry) for entry in experiment.defenses],
        attacks=attacks,
        canaries_beside=experiment.dataset.label if experiment.populations()[dataset] else "",
        compare=experiment.compare,
        # The recipe stands with each defense, and the number of references with each attack.
        **experiment.conditions.model_dump(mode="json", exclude={"training", "references"}),
    )


def _plugins(plan: Plan) -> list[Plugin]:
    plugins: list[Plugin] = []
    for experiment in plan.suite.experiments:
        plugins += [*experiment.models(), experiment.dataset.plugin]
        plugins += [entry.plugin for entry in experiment.defenses]
        plugins += [entry.plugin for entry in experiment.all_attacks()]
    return plugins


def _pictures(plan: Plan, cache: Cache) -> Callable[[RecordKey], bytes | None]:
    split_keys = {(split.dataset, split.seed): split.key for split in plan.splits}
    split_at = lru_cache(maxsize=1)(partial(read_split, cache))

    @lru_cache(maxsize=4096)
    def picture(key: RecordKey) -> bytes | None:
        if len(plan.data[key.dataset].shape) != 3:
            return None
        records = split_at(split_keys[key.dataset, key.seed]).records
        pixels = records.x[np.argmax(records.number == key.record)]
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] < 3 else pixels[..., :3])
        image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
        png = io.BytesIO()
        image.save(png, "PNG")
        return png.getvalue()

    return picture
